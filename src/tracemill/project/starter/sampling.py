"""Reads the beginning of a table or of some files, and stops there."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from tracemill.sources.files.cells import InputFile
from tracemill.sources.files.workbook import visible_sheets
from tracemill.sources.protocol import FILE_COLUMN, PROBLEM_COLUMN, ROW_COLUMN, FileFormat, Selection
from tracemill.sources.settings import FilesSettings, SqlSettings

FILE_SAMPLE_ROWS, TABLE_SAMPLE_ROWS = 50_000, 5_000


@dataclass(frozen=True)
class Files:
    """A group of files that have the same columns, with the settings that read them."""

    folder: Path
    names: tuple[str, ...]
    format: FileFormat

    def read_with(self, **settings: object) -> "Files":
        return replace(self, format=replace(self.format, **settings))  # type: ignore[arg-type]

    def sample(self, rows: int = FILE_SAMPLE_ROWS) -> pa.Table:
        """Returns the first rows of the first file."""
        found = self.numbered_rows(rows)
        added = (FILE_COLUMN, ROW_COLUMN, *([PROBLEM_COLUMN] if self.format.lenient else []))
        return found.drop_columns([name for name in added if name in found.column_names])

    def numbered_rows(self, rows: int, warn: Callable[[str], None] = lambda _: None) -> pa.Table:
        """Returns the first rows of the first file as an extract loads them, with `_file` and `_row`."""
        return sample(self._source, Selection(table=self.names[0], chunk_rows=rows, file_format=self.format), warn)

    def scan(self, columns: tuple[str, ...], take: Callable[[pa.Table], None], rows: int) -> None:
        """Passes these columns of all the files to `take`, chunk by chunk, and stops after about `rows` rows."""
        sink = _LimitedSink(take, rows)
        with closing(self._source.open(Path.cwd())) as source, suppress(_EnoughRowsError):
            for name in self.names:
                source.read(Selection(table=name, columns=columns, file_format=self.format), sink)

    def sheets(self) -> list[str]:
        """Returns the visible sheets of the first file, or none if it is not a workbook."""
        name = self.names[0]
        if not name.lower().removesuffix(".gz").endswith(".xlsx"):
            return []
        with ExitStack() as cleanup:
            return visible_sheets(InputFile(name, self.folder / name, self.format, lambda _: None, cleanup))

    @property
    def _source(self) -> FilesSettings:
        return FilesSettings(type="files", path=str(self.folder))


@dataclass(frozen=True)
class Table:
    origin: str
    """A table's name at the source, or a pattern of file names."""
    title: str
    sample: pa.Table
    primary_key: tuple[str, ...] = ()
    files: Files | None = None

    @property
    def is_whole(self) -> bool:
        """Tells whether the sample is known to hold every row."""
        return self.files is not None and len(self.files.names) == 1 and len(self.sample) < FILE_SAMPLE_ROWS


def sample(
    settings: SqlSettings | FilesSettings, selection: Selection, warn: Callable[[str], None] = lambda _: None
) -> pa.Table:
    """Returns about one chunk of rows from the start of the selection."""
    chunks: list[pa.Table] = []
    # Opened afresh, because a read that is broken off can spoil a connection.
    with closing(settings.open(Path.cwd())) as source, suppress(_EnoughRowsError):
        source.read(selection, _LimitedSink(chunks.append, selection.chunk_rows, warn))
    return pa.concat_tables(chunks, promote_options="default")


class _EnoughRowsError(Exception):
    """A sink raises this to stop a read once it has enough rows."""


@dataclass
class _LimitedSink:
    take: Callable[[pa.Table], None]
    rows_left: int
    warned: Callable[[str], None] = lambda _: None

    def write(self, chunk: pa.Table) -> None:
        self.take(chunk)
        self.rows_left -= len(chunk)
        if self.rows_left <= 0:
            raise _EnoughRowsError

    def expect(self, rows: int) -> None: ...

    def warn(self, message: str) -> None:
        self.warned(message)
