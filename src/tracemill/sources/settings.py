"""The `sources` section. Each kind opens itself, and imports its drivers only then."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from tracemill.secrets import expand
from tracemill.settings import Settings, Zone
from tracemill.sources.protocol import Source


class SqlSettings(Settings):
    type: Literal["sql"]
    url: str = Field(repr=False)
    timezone: Zone | None = None

    def open(self, folder: Path) -> Source:
        from tracemill.sources.sql import open_database

        return open_database(self.url, folder)


class FilesSettings(Settings):
    type: Literal["files"]
    path: str
    timezone: Zone | None = None

    def open(self, folder: Path) -> Source:
        from tracemill.sources.files import Folder

        return Folder(folder / Path(expand(self.path)).expanduser())


SourceSettings = Annotated[SqlSettings | FilesSettings, Field(discriminator="type")]
