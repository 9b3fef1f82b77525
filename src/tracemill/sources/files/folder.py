"""Lists a folder's files, and takes one from its format's reader to the sink."""

import codecs
import fnmatch
import gzip
import itertools
import os
import re
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

import duckdb
import pyarrow as pa

from tracemill import duck
from tracemill.errors import DataError, RunCancelledError, SettingsError, SourceError, SourceUnavailableError
from tracemill.sources.conditions import Condition, Verbatim
from tracemill.sources.files import jsonfile, jsonlines, parquet, workbook, xes
from tracemill.sources.files.cells import Cells, InputFile, without_problems
from tracemill.sources.files.csv import delimited
from tracemill.sources.files.declared import check_types, typed_batches, typed_layout
from tracemill.sources.protocol import (
    FILE_COLUMN,
    PROBLEM_COLUMN,
    ROW_COLUMN,
    Column,
    FileFormat,
    Selection,
    Sink,
    SourceFile,
    TableLayout,
    TableSummary,
)
from tracemill.sources.quotes import among, withholding

_READERS: dict[str, Callable[[InputFile], Cells]] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".json": jsonfile.read,
    ".jsonl": jsonlines.read,
    ".ndjson": jsonlines.read,
    ".parquet": parquet.read,
    ".xlsx": workbook.read,
    ".xes": xes.read,
}
_LINE_BY_LINE = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
# Hidden files, and the lock files of Office.
_IGNORED = (".", "~$")
_BEFORE_ANY_ROW = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Folder:
    def __init__(self, path: Path, *, rows: range | None = None) -> None:
        """With `rows`, one of a file's `row_ranges`, a read gives only those."""
        self.path = Path(path)
        self._rows = rows
        self._interrupted = threading.Event()

    def files(self, pattern: str) -> list[SourceFile]:
        root = self._root()
        if Path(pattern).anchor or ".." in Path(pattern).parts or not Path(pattern).parts:
            raise SettingsError(f"{pattern!r} is not inside the folder {self.path}. Change the source's `path`.")
        try:
            paths = [root / pattern] if os.path.isfile(root / pattern) else root.glob(_glob(pattern))  # noqa: PTH113
            names = {path.relative_to(root).as_posix() for path in paths if _is_visible_file(path, root)}
            found = [_source_file(name, root / name) for name in names]
        except OSError as error:
            raise SourceUnavailableError(f"The folder {self.path} cannot be listed: {error}.") from None
        return sorted(found, key=lambda file: (file.modified_at, file.name))

    def tables(self, pattern: str = "*") -> list[TableSummary]:
        names = sorted(file.name for file in self.files("**/*") if _extension(file.name) in _READERS)
        return [
            TableSummary(name) for name in names if name == pattern or fnmatch.fnmatch(name.lower(), pattern.lower())
        ]

    def describe(self, table: str, file_format: FileFormat | None = None) -> TableLayout:
        """Returns the file's own columns, without `_file` and `_row`."""
        with self._open(table, file_format or FileFormat(), lambda _: None) as (file, cells):
            if file.format.lenient and not cells.columns:
                # Only the rows tell, and the first ones stand for all.
                first = next(_lenient_batches(cells)).drop_columns(PROBLEM_COLUMN)
                return TableLayout(table, tuple(map(Column, first.column_names, first.schema.types)))
            return typed_layout(file, cells)

    def read(self, selection: Selection, sink: Sink) -> None:
        for chunk in self._chunks(selection, sink.warn):
            sink.write(chunk)

    def streamed_bytes(self, name: str) -> int | None:
        """Returns the size of a file that a lenient read takes a piece at a time, and None for any other."""
        if _extension(name) in _LINE_BY_LINE or name.lower().endswith(".parquet"):
            with suppress(OSError):
                return (self.path / name).stat().st_size
        return None

    def row_ranges(self, name: str, multiple: int) -> list[range]:
        """Returns ranges of rows that can be read apart, each beginning at a `multiple`. Only Parquet has them."""
        return parquet.row_ranges(self.path / name, multiple) if name.lower().endswith(".parquet") else []

    def row_bytes(self, name: str, file_format: FileFormat) -> float:
        """Returns the mean size in memory of a file's first rows, or 0 if they cannot be read."""
        with suppress(DataError, SourceError), self._open(name, file_format, lambda _: None) as (_, cells):
            first = next(_lenient_batches(cells))
            return float(first.nbytes / max(first.num_rows, 1))
        return 0

    def interrupt(self) -> None:
        self._interrupted.set()

    def close(self) -> None:
        """Does nothing, because no file stays open between reads."""

    def _chunks(self, selection: Selection, warn: Callable[[str], None]) -> Iterator[pa.Table]:
        """Yields the file's chunks.

        It is a generator so that what the sink raises is not taken for a fault of the file.
        """
        with (
            withholding(among(selection.private)),
            self._open(selection.table, selection.file_format, warn) as (file, cells),
        ):
            if file.format.lenient:
                yield from self._lenient_chunks(selection, cells)
                return
            layout = typed_layout(file, cells)
            added = pa.schema([(FILE_COLUMN, pa.string()), (ROW_COLUMN, pa.int64())])
            every = [column.name for column in layout.columns]
            wanted = [name for name in selection.columns or every if name.casefold() not in added.names]
            schema = pa.schema([*layout.schema(wanted), *added])
            batches = _filtered(self._numbered(file.name, typed_batches(file, cells)), selection.condition, file.name)
            yield from _rechunked((batch.select(schema.names) for batch in batches), schema, selection.chunk_rows)

    def _lenient_chunks(self, selection: Selection, cells: Cells) -> Iterator[pa.Table]:
        if selection.condition:
            raise SettingsError(f"{selection.table}: a lenient read takes no `where`.")
        wanted = {name.casefold() for name in (*(selection.columns or ()), PROBLEM_COLUMN, FILE_COLUMN, ROW_COLUMN)}
        batches = (
            batch.select([name for name in batch.column_names if not selection.columns or name.casefold() in wanted])
            for batch in self._numbered(selection.table, _lenient_batches(cells))
        )
        for schema, alike in itertools.groupby(batches, lambda batch: batch.schema):
            yield from _rechunked(alike, schema, selection.chunk_rows)

    def _numbered(self, name: str, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        first = self._rows.start + 1 if self._rows else 1
        for batch in batches:
            if self._interrupted.is_set():
                raise RunCancelledError(f"Reading {name} was stopped.")
            rows = batch.num_rows
            yield batch.append_column(FILE_COLUMN, pa.repeat(name, rows)).append_column(
                ROW_COLUMN, pa.arange(first, first + rows)
            )
            first += rows

    def _root(self) -> Path:
        if not self.path.is_dir():
            raise SourceError(f"There is no folder {self.path}. Create it, or correct the source's `path`.")
        return self.path.resolve()

    @contextmanager
    def _open(
        self, name: str, file_format: FileFormat, warn: Callable[[str], None]
    ) -> Iterator[tuple[InputFile, Cells]]:
        root = self._root()
        path = root / name
        if not _is_visible_file(path, root):
            raise SourceError(f"The folder {self.path} has no file {name!r}. Check the name and the source's `path`.")
        with ExitStack() as cleanup:
            file_format = replace(file_format, types={}) if file_format.lenient else file_format
            file = InputFile(name, path, file_format, warn, cleanup, self._rows)
            if _extension(name) not in _READERS:
                file.refuse(None, f"the name must end in one of {', '.join(_READERS)}, with or without .gz.")
            check_types(file)
            try:
                before = _source_file(name, path)
                if not path.stat().st_size:
                    file.refuse(None, "it is empty. Export it again, or remove it.")
                try:
                    yield file, _READERS[_extension(name)](file)
                except UnicodeError:
                    file.refuse_encoding(_undecodable_line(file))
                if _source_file(name, path) != before:
                    raise SourceUnavailableError(f"{name} changed while it was read. Run again once it is complete.")
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                file.refuse(None, f"the gzip data is cut off or damaged ({error}). Copy the file again.")
            except OSError as error:
                raise SourceError(f"{name} cannot be read: {error}. Check that this user may read it.") from None


def _lenient_batches(cells: Cells) -> Iterator[pa.Table]:
    """Yields at least one batch. Each has the columns that the file names, even if no row could be read."""
    named = without_problems(pa.schema([(column.name, column.type) for column in cells.columns]).empty_table())
    batches = cells.batches()
    for batch in itertools.chain([next(batches, named)], batches):
        yield pa.concat_tables([named, batch], promote_options="default") if cells.columns else batch


def _extension(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def _glob(pattern: str) -> str:
    """Makes the extension match in any letter case, and `**` mean the same in every version of Python."""
    parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in Path(pattern).parts]
    path = "/".join([*parts, "*"] if parts[-1] == "**" else parts)
    extension = r"(?i)\.[a-z]+(\.gz)?$"
    return re.sub(extension, lambda found: "".join(f"[{c.lower()}{c.upper()}]" for c in found[0]), path)


def _is_visible_file(path: Path, root: Path) -> bool:
    if not (path.is_relative_to(root) and path.is_file() and path.resolve().is_relative_to(root)):
        return False
    return not any(part.startswith(_IGNORED) for part in path.relative_to(root).parts)


def _source_file(name: str, path: Path) -> SourceFile:
    status = path.stat()
    fingerprint = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    if _extension(name) == ".xes":
        # Tables that were loaded before traces got unique names must be read again.
        fingerprint += "-2"
    return SourceFile(name, datetime.fromtimestamp(status.st_mtime, UTC), fingerprint)


def _undecodable_line(file: InputFile) -> int:
    decoder = codecs.getincrementaldecoder(file.format.encoding)()
    line = 1
    with file.binary() as stream:
        try:
            while piece := stream.readline(1 << 20):
                line += decoder.decode(piece).count("\n")
        except UnicodeError:
            pass
    return line


def _filtered(batches: Iterator[pa.Table], condition: Condition | None, name: str) -> Iterator[pa.Table]:
    if condition is None:
        yield from batches
        return
    if not isinstance(condition, Verbatim):
        raise SettingsError(f"{name}: files are filtered by `where` only, not by a cursor or a parent.")
    with duck.connect() as db:
        db.execute("set enable_external_access = false; set lock_configuration = true")
        for batch in batches:
            db.register("batch", batch)
            try:
                kept = db.sql(f"select * from batch where ({condition.text}\n)").to_arrow_table()
            except duckdb.Error as error:
                failure = SourceError(f"{name}: `where` failed. Cells are text unless `types` names them. {error}")
                raise failure if isinstance(error, _BEFORE_ANY_ROW) else failure.quoting(str(error)) from None
            yield kept.cast(batch.schema)


def _rechunked(batches: Iterable[pa.Table], schema: pa.Schema, rows: int) -> Iterator[pa.Table]:
    """Yields full chunks and then the rest, and always at least one chunk."""
    pending, delivered = schema.empty_table(), False
    for batch in batches:
        if batch.num_rows:
            pending = pa.concat_tables([pending, batch])
        while pending.num_rows >= rows:
            yield pending.slice(0, rows)
            pending, delivered = pending.slice(rows), True
    if pending.num_rows or not delivered:
        yield pending
