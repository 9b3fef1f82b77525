"""A catalog in one file, for the processes of one machine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tracemill.store.catalog import LOCK_WAIT_SECONDS, now


class SqliteDatabase:
    remote = False

    def __init__(self, file: Path) -> None:
        self.place = str(file)
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
            hide_parameters=True,
            max_overflow=-1,
        )
        sa.event.listen(self._engine, "connect", _configure)

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN IMMEDIATE")

    def make_room(self, connection: sa.Connection) -> None:
        """Connecting has made the file."""

    def time(self) -> datetime:
        return now()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection


def _configure(connection: Any, _: object) -> None:
    connection.execute("pragma journal_mode = wal")
    connection.execute("pragma synchronous = full")
    connection.execute("pragma secure_delete = on")
