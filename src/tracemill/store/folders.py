"""The layout of a project's data folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from tracemill.errors import SettingsError
from tracemill.store.tables.delta import DeltaFolder
from tracemill.system.filenames import path_for

DATA_FOLDER = ".tracemill"


@dataclass(frozen=True)
class Folders:
    """The paths of the files and folders inside the data folder `root`."""

    root: Path

    def __post_init__(self) -> None:
        if escape := re.search(r"%[0-9A-Fa-f]{2}", str(self.root)):
            raise SettingsError(
                f"The path {self.root} holds {escape[0]}, which Delta Lake reads as an escape. Rename that folder."
            )

    @property
    def catalog_file(self) -> Path:
        return self.root / "catalog.db"

    @property
    def id_file(self) -> Path:
        return self.root / "id"

    @property
    def last_runs(self) -> Path:
        return self.root / "last-runs"

    @property
    def readers(self) -> Path:
        return self.root / "readers"

    @property
    def tables(self) -> Path:
        return self.root / "tables"

    @property
    def staging(self) -> Path:
        return self.root / "staging"

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def exchange(self) -> Path:
        """The folder through which the server passes agents' blocks of rows to runs."""
        return self.root / "exchange"

    @property
    def reserve(self) -> Path:
        """A file that takes up some space, which can be freed when the disk is full."""
        return self.root / "reserve"

    def last_run(self, pipeline: str) -> Path:
        return path_for(pipeline, self.last_runs)

    def uploads(self, pipeline: str) -> Path:
        return path_for(pipeline, self.inbox)

    def pipeline(self, pipeline: str) -> Path:
        return path_for(pipeline, self.tables)

    def table(self, pipeline: str, table: str) -> DeltaFolder:
        return DeltaFolder(path_for(table, self.pipeline(pipeline)))

    def tables_of(self, pipeline: str) -> list[DeltaFolder]:
        """Returns the folders of the pipeline's tables, including those that no run has published."""
        return [DeltaFolder(path) for path in sorted(self.pipeline(pipeline).glob("*")) if path.is_dir()]
