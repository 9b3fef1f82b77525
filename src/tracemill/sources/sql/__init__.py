"""Databases as sources. `database.Database` is what they share; each kind has a module, imported on demand."""

from importlib.util import find_spec
from pathlib import Path

from tracemill.errors import SettingsError
from tracemill.sources.protocol import Source
from tracemill.sources.sql.urls import resolve, with_stored_password
from tracemill.store.records.passwords import Passwords


def open_database(url: str, folder: Path, stored_password: str | None = None) -> Source:
    """Opens the database at an SQLAlchemy URL, which may hold `${NAME}`. An SQLite path is relative to `folder`."""
    resolved = resolve(url)
    if stored_password:
        resolved = with_stored_password(resolved, Passwords(folder), stored_password)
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


def open_jdbc(
    url: str, jars: tuple[str, ...], driver: str | None, user: str | None, password: str | None, folder: Path
) -> Source:
    """Opens a database through JDBC. Strings may hold `${NAME}`. Jars and a path in `url` are relative to `folder`."""
    if find_spec("jpype") is None:
        raise SettingsError("A JDBC source needs JPype. Install it with: pip install 'tracemill[jdbc]'")
    from tracemill.sources.sql.jdbc import address
    from tracemill.sources.sql.jdbc.source import Jdbc

    return Jdbc(address.resolve(url, jars, driver, user, password, folder))
