"""Runs and writes SQL on the published tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from tracemill.duck import quote_identifier
from tracemill.errors import SettingsError
from tracemill.store.snapshot import Snapshot
from tracemill.targets.exports import export_table

Parameters = Sequence[object] | Mapping[str, object]
"""Values for a query's `?` in order, or for its `$name`s."""


@contextmanager
def stream(published: Snapshot, query: str, parameters: Parameters | None = None) -> Iterator[pa.RecordBatchReader]:
    """Runs a trusted query in this process, and yields its result in batches."""
    if isinstance(parameters, str | bytes):
        raise SettingsError("Give a query's parameters as a list, for `?`, or as a dict, for `$name`.")
    values = dict(parameters) if isinstance(parameters, Mapping) else list(parameters or ())
    with published.reading() as db:
        published.expose(db, published.read_by(query))
        yield db.sql(query, params=values or None).to_arrow_reader(50_000)


def page_query(table: str, *, sort: str | None, descending: bool, offset: int, limit: int) -> str:
    """Returns the query for one page of a `pipeline.table`."""
    return f"{_in_stable_order(table, sort, descending)} limit {limit:d} offset {offset:d}"


def table_query(table: str, *, sort: str | None, descending: bool) -> str:
    """Returns a query for a whole `pipeline.table`, which a person can edit."""
    order = f"\norder by {_quote_if_needed(sort)}{' desc' * descending}" if sort else ""
    return f"select * from {'.'.join(map(_quote_if_needed, table.split('.', 1)))}{order}"


def export_sorted(published: Snapshot, table: str, file: Path, *, sort: str, descending: bool) -> None:
    """Writes a whole `pipeline.table` to a file, in the order of its pages."""
    with published.reading() as db:
        published.expose(db, [published.named(table)])
        view = quote_identifier(table)
        db.execute(f"create temporary view {view} as {_in_stable_order(table, sort, descending)}")
        export_table(db, view, file)


def _in_stable_order(table: str, sort: str | None, descending: bool) -> str:
    # Rows that tie must keep their order, or else some would be on two pages and others on none.
    return table_query(table, sort=sort, descending=descending) + (", columns(*)" if sort else "")


def _quote_if_needed(name: str) -> str:
    is_word = name.isascii() and name.isidentifier() and duckdb.tokenize(name)[0][1].name == "identifier"
    return name if is_word else quote_identifier(name)
