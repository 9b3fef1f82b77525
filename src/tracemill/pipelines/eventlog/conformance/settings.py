"""The setting `model` of an event log."""

import hashlib
from pathlib import Path
from typing import Annotated

from pydantic import Field, model_validator

from tracemill.errors import SettingsError
from tracemill.settings import Names, Settings

MAX_BYTES = 10_000_000


class ModelSettings(Settings):
    file: str = Field(min_length=1)
    ignore: Names = ()
    """Activities of the log and labels of the model that are never a deviation."""
    activities: dict[str, Annotated[Names, Field(min_length=1)]] = {}
    """The activities that stand for a step, by its label or its id."""
    pool: Names = ()
    """The pools that cases follow, by name or id. By default they follow all."""

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, given: object) -> object:
        return {"file": given} if isinstance(given, str) else given

    def read_file(self, folder: Path) -> bytes:
        """Returns the file's content. Of a file that is too large, it returns just enough to show that."""
        try:
            with (folder / self.file).open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            raise SettingsError(f"The model {self.file} cannot be read: {error.strerror}.") from None

    def file_hash(self, folder: Path) -> str | None:
        """Returns a hash of the file's content, or None if it cannot be read."""
        try:
            return hashlib.sha256(self.read_file(folder)).hexdigest()[:16]
        except SettingsError:
            return None
