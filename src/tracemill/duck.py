"""DuckDB as tracemill uses it: offline, in UTC, with names and values quoted."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from tracemill.quoting import quote_identifier, quote_identifiers, quote_literal

__all__ = [
    "Connection",
    "connect",
    "quote_identifier",
    "quote_identifiers",
    "quote_literal",
    "rows",
    "single_threaded",
    "value",
]

Connection = duckdb.DuckDBPyConnection


def connect(*, spill: Path | None = None, memory_limit: str | None = None) -> Connection:
    """Opens an in-memory database, which spills to the folder `spill` whatever does not fit in memory."""
    config: dict[str, Any] = {
        # Users' hosts are often offline.
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        # Otherwise a table's name could resolve to a Python variable.
        "python_enable_replacements": False,
        "temp_directory": str(spill or ""),
    }
    if memory_limit:
        config["memory_limit"] = memory_limit
    db = duckdb.connect(config=config)
    db.execute("set global TimeZone = 'UTC'; set enable_progress_bar = false")
    return db


@contextmanager
def single_threaded(db: Connection) -> Iterator[None]:
    """Keeps a result in the order of its input. Several threads reorder that of a join, as of a long IN list."""
    threads = value(db, "select current_setting('threads')")
    db.execute("set threads = 1")
    yield
    db.execute(f"set threads = {threads}")


def rows(db: Connection, query: str) -> list[dict[str, Any]]:
    """Returns a small result as dicts. It goes through Arrow, because DuckDB's own fetch needs pytz for time zones."""
    result: list[dict[str, Any]] = db.sql(query).to_arrow_table().to_pylist()
    return result


def value(db: Connection, query: str) -> Any:
    """Returns the first cell of a query's result, or None if the result has no rows."""
    found = rows(db, query)
    return next(iter(found[0].values())) if found else None
