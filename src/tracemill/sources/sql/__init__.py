"""Databases as sources. `database.Database` is what they share; each kind has a module, imported on demand."""

from pathlib import Path

from tracemill.sources.protocol import Source
from tracemill.sources.sql.urls import resolve


def open_database(url: str, folder: Path) -> Source:
    """`url` is an SQLAlchemy URL that may hold `${NAME}`. An SQLite path is relative to `folder`."""
    resolved = resolve(url)
    if resolved.get_backend_name() == "postgresql":
        from tracemill.sources.sql.postgres import Postgres

        return Postgres(resolved)
    if resolved.drivername in ("mysql+pymysql", "mariadb+pymysql"):
        from tracemill.sources.sql.mysql import MySql

        return MySql(resolved)
    if resolved.drivername in ("sqlite", "sqlite+pysqlite"):
        from tracemill.sources.sql.sqlite import Sqlite

        return Sqlite(folder / Path(resolved.database or "").expanduser())
    from tracemill.sources.sql.generic import Generic

    return Generic(resolved)
