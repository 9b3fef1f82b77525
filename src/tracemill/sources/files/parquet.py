"""Reads Parquet, and maps each type to one that Delta can store."""

import bisect
import io
import itertools
import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tracemill import duck
from tracemill.errors import DataError
from tracemill.sources.files.cells import Cells, InputFile, without_problems
from tracemill.sources.protocol import FILE_COLUMN, PROBLEM_COLUMN, ROW_COLUMN, Column

MAX_UNPACKED_BYTES = 500_000_000

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def read(file: InputFile) -> Cells:
    stream = _seekable(file)
    with _as_data_errors(file):
        parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")
        schema = parquet.schema_arrow
    names = file.column_names(schema.names)
    columns = tuple(map(_column, names, schema.types))

    def batches() -> Iterator[pa.Table]:
        cut: Counter[str] = Counter()
        row = file.rows.start + 1 if file.rows else 1
        with _as_data_errors(file):
            for batch in _batches(parquet, file.rows):
                parts = _isolate_bad_rows(batch, columns, cut, row)
                if file.format.lenient:
                    yield pa.concat_tables(parts).combine_chunks()
                else:
                    yield from (_require_valid(file, part) for part in parts)
                row += batch.num_rows
        for name, count in cut.items():
            if count:
                file.warn_once(f"{file.name}, column {name!r}: {count:,} times lost their nanoseconds.")

    return Cells(columns, batches, lambda row: f"row {row}")


def row_ranges(path: Path, multiple: int) -> list[range]:
    """Cuts a file's rows into ranges that begin at a `multiple`, and are worth reading apart. A bad file gives none."""
    try:
        sizes = _row_group_sizes(pq.read_metadata(path))
    except (pa.ArrowException, OSError, UnicodeError):
        return []
    # A range's reader decodes the rows before it in its first row group for nothing.
    step, total = multiple * max(1, math.ceil(max(sizes, default=0) / multiple)), sum(sizes)
    return [range(start, min(start + step, total)) for start in range(0, total, step)]


def _row_group_sizes(footer: pq.FileMetaData) -> list[int]:
    return [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]


def _batches(parquet: pq.ParquetFile, rows: range | None) -> Iterator[pa.RecordBatch]:
    read = partial(parquet.iter_batches, batch_size=32_768, use_threads=False)
    if rows is None:
        yield from read()
        return
    starts = [0, *itertools.accumulate(_row_group_sizes(parquet.metadata))]
    first = bisect.bisect_right(starts, rows.start) - 1
    position = starts[first]
    for batch in read(row_groups=range(first, parquet.num_row_groups)):
        if len(wanted := batch[max(rows.start - position, 0) : rows.stop - position]):
            yield wanted
        if (position := position + len(batch)) >= rows.stop:
            return


def arrow_tables(table: pa.Table, place: str) -> Iterator[pa.Table]:
    """Reads a table in memory as a Parquet file is read leniently. A row that has a `_problem` keeps it."""
    if len(table) and _is_stored_as_it_is(table.schema.serialize().to_pybytes()) and _is_valid(table):
        yield without_problems(table.replace_schema_metadata().combine_chunks())
        return
    folded = Counter(name.casefold() for name in table.column_names)
    if repeated := [name for name in table.column_names if folded[name.casefold()] > 1]:
        raise DataError(f"{place}: it has several columns called {repeated[0]!r}. Rename or drop all but one.")
    names = [name for name in table.column_names if name.lower() not in ("", FILE_COLUMN, ROW_COLUMN, PROBLEM_COLUMN)]
    columns = tuple(_column(name, table[name].type) for name in names)
    row = 1
    try:
        for batch in table.combine_chunks().to_batches():
            rows = pa.concat_tables(_isolate_bad_rows(batch.select(names), columns, Counter(), row)).combine_chunks()
            if PROBLEM_COLUMN in batch.column_names:
                problems = pc.coalesce(batch[PROBLEM_COLUMN].cast(pa.string()), rows[PROBLEM_COLUMN])
                rows = rows.drop_columns(PROBLEM_COLUMN).append_column(PROBLEM_COLUMN, problems)
            yield rows
            row += len(batch)
    except pa.ArrowException as error:
        raise DataError(f"{place}: a column cannot be read ({error}). Send it as text.") from error


@lru_cache(16)  # Uploads come by the hundred each second, nearly all with the same columns.
def _is_stored_as_it_is(serialized_schema: bytes) -> bool:
    """Returns whether `arrow_tables` would keep each column, with its name and its type."""
    schema = pa.ipc.read_schema(pa.py_buffer(serialized_schema))
    names = {name.casefold() for name in schema.names} - {"", FILE_COLUMN, ROW_COLUMN, PROBLEM_COLUMN}
    stored = pa.schema((field.name, _column(field.name, field.type).type) for field in schema)
    return len(names) == len(schema) and stored == schema


def _is_valid(table: pa.Table) -> bool:
    try:
        table.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _seekable(file: InputFile) -> IO[bytes]:
    """Returns a stream that can seek, because Parquet is read from its end and gzip cannot seek."""
    stream = file.cleanup.enter_context(file.binary())
    if not file.name.lower().endswith(".gz"):
        return stream
    if file.format.lenient:
        if len(content := stream.read(MAX_UNPACKED_BYTES + 1)) > MAX_UNPACKED_BYTES:
            file.refuse(None, f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. Unpack it first.")
        return io.BytesIO(content)
    unpacked = file.cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, unpacked)
    return unpacked


def _converted(batch: pa.RecordBatch, columns: tuple[Column, ...], cut: Counter[str]) -> pa.Table:
    arrays = [_convert(values, column, cut) for values, column in zip(batch.columns, columns, strict=True)]
    return pa.table(arrays, names=[column.name for column in columns])


def _require_valid(file: InputFile, part: pa.Table) -> pa.Table:
    """Removes the column of problems, and raises DataError if it holds one.

    The column is found by position, because a file that is not read leniently may have a `_problem` of its own.
    """
    last = part.num_columns - 1
    for problem in part[last].drop_null().to_pylist():
        raise DataError(f"{file.name}, {problem} Correct it, and export the file again.")
    return part.remove_column(last)


def _isolate_bad_rows(
    batch: pa.RecordBatch, columns: tuple[Column, ...], cut: Counter[str], row: int
) -> Iterator[pa.Table]:
    """Converts a batch. One that fails is halved until its bad rows stand alone, and these get a `_problem`."""
    cut_here: Counter[str] = Counter()
    try:
        table = _converted(batch, columns, cut_here)
        table.validate(full=True)
    except (pa.ArrowInvalid, duckdb.Error, UnicodeError):
        if half := batch.num_rows // 2:
            yield from _isolate_bad_rows(batch.slice(0, half), columns, cut, row)
            yield from _isolate_bad_rows(batch.slice(half), columns, cut, row + half)
        else:
            problem = f"row {row}: it holds text that is not UTF-8, or a value outside its type's range."
            empty = pa.table({each.name: pa.nulls(1, each.type) for each in columns})
            yield empty.append_column(PROBLEM_COLUMN, [[problem]])
    else:
        cut.update(cut_here)
        yield without_problems(table)


@contextmanager
def _as_data_errors(file: InputFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, duckdb.Error, OSError, UnicodeError) as error:
        reason = str(error).strip()
        file.refuse(None, f"it cannot be read as Parquet ({reason}). Export or copy it again.", reason)


@lru_cache(1000)
def _column(name: str, kind: pa.DataType) -> Column:
    if pa.types.is_dictionary(kind):
        return _column(name, kind.value_type)
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return _column(name, kind.storage_type)
    if pa.types.is_time(kind):
        return Column(name, pa.string(), str(kind), text_of="time of day")
    if pa.types.is_decimal(kind) and kind.precision > 38:
        return Column(name, pa.string(), str(kind), text_of="number")
    return Column(name, _stored_type(kind), str(kind))


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if kind in (pa.bool_(), pa.date32(), pa.binary(), pa.float32(), pa.float64()) or pa.types.is_signed_integer(kind):
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if pa.types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale)
    return pa.binary() if pa.types.is_fixed_size_binary(kind) else _WIDER.get(kind, pa.string())


def _convert(values: pa.Array, column: Column, cut: Counter[str]) -> pa.Array:
    if values.type == column.type:
        return values
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values.type, pa.BaseExtensionType) and values.type != pa.uuid():
        values = values.storage
    kind = values.type
    if getattr(kind, "unit", None) == "ns":
        ticks = values.cast(pa.int64())
        cut[column.name] += pc.sum(pc.not_equal(pc.multiply(pc.divide(ticks, 1000), 1000), ticks)).as_py() or 0
    if pa.types.is_timestamp(kind):
        return values.cast(column.type, safe=kind.unit != "ns")
    if pa.types.is_time(kind):
        clock = values.cast(pa.time64("us"), safe=False).cast(pa.string())
        return pc.replace_substring(clock, ".000000", "")
    if pa.types.is_nested(kind):
        return _as_text(values, "case when cell is not null then to_json(cell) end")
    if pa.types.is_duration(kind) or kind == pa.uuid():
        return _as_text(values, "cell")
    return values.cast(column.type)


def _as_text(values: pa.Array, expression: str) -> pa.ChunkedArray:
    with duck.connect() as db:
        db.register("cells", pa.table({"cell": values}))
        return db.sql(f"select ({expression})::varchar from cells").to_arrow_table()[0].cast(pa.string())
