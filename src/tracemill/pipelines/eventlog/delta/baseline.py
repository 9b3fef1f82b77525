"""What a build read, and how its inputs' files have changed since. Files never change, but only come and go."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from tracemill.errors import VersionExpiredError
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.settings import short_hash
from tracemill.store.runs.run import Run
from tracemill.store.snapshot import Snapshot, TableName, explaining_query_errors
from tracemill.store.tables.parquet import DataFile

BASELINE_KEY = "baseline"


class NoDeltaError(Exception):
    """The log must be rebuilt whole. The message is the reason, which follows the word "because"."""


@dataclass(frozen=True)
class FileChanges:
    added: list[DataFile]
    removed: list[DataFile]
    kept: list[DataFile]


class Baseline(BaseModel, frozen=True, defer_build=True):
    """It is kept in the run's state."""

    signatures: tuple[str, ...]
    """The `signature` of each entry."""
    tables: dict[str, tuple[int, str]]
    """The Delta version and a hash of the file names, for each table whose changes its files show."""

    @classmethod
    def of(cls, entries: Sequence[MappedEntry], published: Snapshot) -> Self:
        names = filter(None, (entry.tracked_table for entry in entries))
        tables = {
            ".".join(name): (published.pins[name].version, _hashed(published.version(name).files)) for name in names
        }
        return cls(signatures=tuple(entry.signature for entry in entries), tables=tables)

    def changed_files(self, published: Snapshot) -> dict[TableName, FileChanges]:
        changes = {}
        for written, (version, file_names) in self.tables.items():
            name = published.named(written)
            now = before = published.version(name)
            if _hashed(now.files) != file_names:
                with reading_earlier_rows(name):
                    before = published.earlier_version(name, version)
                    # A table that was dropped and loaded again counts its versions from the start.
                    if _hashed(before.files) != file_names:
                        raise VersionExpiredError
            old, new = ({file.path for file in side.files} for side in (before, now))
            changes[name] = FileChanges(
                added=[file for file in now.files if file.path not in old],
                removed=[file for file in before.files if file.path not in new],
                kept=[file for file in now.files if file.path in old],
            )
        return changes


@contextmanager
def reading_earlier_rows(table: TableName) -> Iterator[None]:
    """Raises NoDeltaError if the block reads a version of `table` that has been cleaned away."""
    try:
        with explaining_query_errors():
            yield
    except VersionExpiredError:
        raise NoDeltaError(f"the version of {'.'.join(table)} that it last read is no longer kept") from None


@contextmanager
def or_rebuild(run: Run) -> Iterator[None]:
    """Ends the block at a NoDeltaError, and makes the run a full one."""
    try:
        yield
    except NoDeltaError as reason:
        run.rebuild(str(reason))


def _hashed(files: Sequence[DataFile]) -> str:
    return short_hash([file.path.name for file in files])
