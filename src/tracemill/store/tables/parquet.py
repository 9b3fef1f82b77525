"""Writes and inspects the Parquet files that make up a table, and builds the SQL that reads a set of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tracemill import duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.store.tables.types import duck_name, stored_as

FILE_INDEX = "__file_index"
FILE_POSITION = "__file_position"
# A delta run rewrites each file that it touches, so files are kept moderately small.
QUERY_FILE_BYTES = "32MB"


@dataclass(frozen=True)
class DataFile:
    path: Path
    rows: int
    bounds: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """The minimum and maximum of each column by which a delta run skips files."""


def write(rows: pa.Table, path: Path) -> None:
    # Building a dictionary for mostly distinct values is slow, and the writer would only discard it.
    sample = rows.slice(0, 2000)
    repetitive = [
        column.name
        for column in rows.schema
        if pa.types.is_dictionary(column.type)
        or (not column.type.num_fields and len(sample[column.name].unique()) < 0.8 * sample.num_rows)
    ]
    pq.write_table(
        rows,
        path,
        use_dictionary=repetitive,
        # The minimum and maximum of dictionary columns are slow to find, and would rule out no file.
        write_statistics=[column.name for column in rows.schema if not pa.types.is_dictionary(column.type)],
        store_schema=False,
        store_decimal_as_integer=True,
        write_batch_size=16_384,
    )


def export(db: duck.Connection, query: str, folder: Path, file_bytes: str = QUERY_FILE_BYTES) -> tuple[int, list[Path]]:
    """Writes a query's rows into a new folder, in types that Delta can store. Returns the row count and the files."""
    shape = db.sql(query)
    columns = ", ".join(
        # An ENUM is written as text, and far faster than text is.
        quote_identifier(name)
        + ("" if kind.id == "enum" else f"::{duck_name(stored_as(kind))} as {quote_identifier(name)}")
        for name, kind in zip(shape.columns, shape.types, strict=True)
    )
    options = f"format parquet, file_size_bytes '{file_bytes}', filename_pattern '{folder.name}-{{i}}'"
    ((rows,),) = db.execute(f"copy (select {columns} from ({query})) to {quote_literal(folder)} ({options})").fetchall()
    return rows, sorted(folder.glob("*.parquet"))


def inspect(path: Path, bounded: Sequence[str]) -> DataFile:
    """Reads a file's row count and bounds from its footer, which also proves that the file is complete."""
    footer = pq.read_metadata(path)
    positions = {footer.schema.column(index).path: index for index in range(footer.num_columns)}
    bounds = {}
    for column in bounded:
        if column in positions:
            groups = [footer.row_group(n).column(positions[column]).statistics for n in range(footer.num_row_groups)]
            if groups and all(group is not None and group.has_min_max for group in groups):
                with suppress(OverflowError):  # In UTC, a placeholder such as 0001-01-01 can leave Python's years.
                    bounds[column] = (min(group.min for group in groups), max(group.max for group in groups))
    return DataFile(path, footer.num_rows, bounds)


def grouped(files: Iterable[DataFile], most_rows: int) -> Iterator[list[DataFile]]:
    """Yields the files in order, in groups of up to `most_rows` rows. A larger file forms a group by itself."""
    group: list[DataFile] = []
    for file in files:
        if group and sum(member.rows for member in group) + file.rows > most_rows:
            yield group
            group = []
        group.append(file)
    if group:
        yield group


def scan(files: Iterable[DataFile], schema: pa.Schema, *, positions: bool = False) -> str:
    """Returns the SQL that reads `files` as `schema` in a FROM clause.

    The files may lack columns that were added later, and there may be no files at all. With `positions`, two more
    columns give each row's file, as an index into `files`, and the row's number in that file.
    """
    paths = ", ".join(quote_literal(_escape_glob(file.path)) for file in files)
    if not paths:
        outputs = [f"null::{duck_name(column.type)} as {quote_identifier(column.name)}" for column in schema]
        outputs += [f"0 as {FILE_INDEX}, 0 as {FILE_POSITION}"] if positions else []
        return f"(select {', '.join(outputs)} limit 0)"
    # Columns are read under numbered names, because a user's column could share a name with one of DuckDB's own.
    columns = ", ".join(
        f"{quote_literal(column.name)}: "
        f"{{name: 'c{n}', type: {quote_literal(duck_name(column.type))}, default_value: null}}"
        for n, column in enumerate(schema)
    )
    outputs = [f"c{n} as {quote_identifier(column.name)}" for n, column in enumerate(schema)]
    outputs += [f"file_index as {FILE_INDEX}, file_row_number as {FILE_POSITION}"] if positions else []
    source = f"read_parquet([{paths}], schema = map {{{columns}}}, hive_partitioning = false)"
    return f"(select {', '.join(outputs)} from {source})"


def reader(files: Iterable[Path]) -> str:
    """Returns the SQL that reads files with identical columns in a FROM clause."""
    return (
        f"read_parquet([{', '.join(quote_literal(_escape_glob(file)) for file in files)}], hive_partitioning = false)"
    )


def _escape_glob(path: Path) -> str:
    """Escapes the wildcards in `path`, because DuckDB reads every path as a glob."""
    return "".join(f"[{character}]" if character in "*?[" else character for character in str(path))


def path_forms(*folders: Path) -> set[str]:
    """Returns each path both plain and glob-escaped, which are the forms that COPY and `scan` use."""
    return {form for folder in folders for form in (str(folder), _escape_glob(folder))}
