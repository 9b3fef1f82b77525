"""The catalog: who runs what, what ran, and which version of each table is published."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tracemill.errors import StoreError

REVISION = "0001"
"""The stored format that this release writes: the newest file in `migrations/versions`."""

_LOCK_WAIT_SECONDS = 30


class Instant(sa.TypeDecorator[datetime]):
    """Kept as UTC with no zone, which SQLite and PostgreSQL treat alike."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = sa.MetaData()

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("pipeline", sa.Text, nullable=False),
    sa.Column("mode", sa.Text, nullable=False),
    sa.Column("trigger", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("started_at", Instant, nullable=False),
    sa.Column("ended_at", Instant),
    sa.Column("rows_read", sa.BigInteger, nullable=False),
    sa.Column("rows_written", sa.BigInteger, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("warnings", sa.JSON, nullable=False),
    sa.Column("timings", sa.JSON, nullable=False),
    sa.Column("rolled_back_at", Instant),
    sa.Index("runs_by_pipeline", "pipeline", "started_at"),
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("process_started_at", Instant, nullable=False),
    sa.Column("acquired_at", Instant, nullable=False),
    sa.Column("heartbeat_at", Instant, nullable=False),
    sa.Column("cancel_requested", sa.Boolean, nullable=False),
    sa.Column("progress", sa.JSON, nullable=False),
)

publications = sa.Table(
    "publications",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pipeline", sa.Text, nullable=False, index=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("published_at", Instant, nullable=False),
    sa.Column("replaced_at", Instant),
    sa.Column("restorable", sa.Boolean, nullable=False),
    sa.Column("erased_by", sa.Text, nullable=False),
    sa.Column("pins", sa.JSON, nullable=False),
    sa.Column("state", sa.JSON, nullable=False),
)

consumed_uploads = sa.Table(
    "consumed_uploads",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("file", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False),
)

tombstones = sa.Table(
    "tombstones",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, primary_key=True),
)

facts = sa.Table(
    "facts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.JSON, nullable=False),
)

accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("secret_hash", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("account_id", sa.Text, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("expires_at", Instant, nullable=False, index=True),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("recorded_at", Instant, nullable=False),
    sa.Column("account", sa.Text),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("pipeline", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
)

agents = sa.Table(
    "agents",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("instance", sa.Text, nullable=False),
    sa.Column("started_at", Instant, nullable=False),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("sources", sa.JSON, nullable=False),
    sa.Column("poll_seconds", sa.Float, nullable=False),
    sa.Column("seen_at", Instant, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("instance", sa.Text),
    sa.Column("call", sa.Integer, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("answer", sa.JSON(none_as_null=True)),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("process_started_at", Instant, nullable=False),
    sa.Column("heartbeat_at", Instant, nullable=False),
)

desktops = sa.Table(
    "desktops",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("machine", sa.Text, primary_key=True),
    sa.Column("account", sa.Text, primary_key=True),
    sa.Column("team", sa.Text),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("queued_events", sa.BigInteger, nullable=False),
    sa.Column("seen_at", Instant, nullable=False),
)

sent_alerts = sa.Table(
    "sent_alerts",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("sent_at", Instant, nullable=False),
)

_revisions = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


def now() -> datetime:
    return datetime.now(UTC)


class Catalog:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            connect_args={"timeout": _LOCK_WAIT_SECONDS, "isolation_level": None},
            hide_parameters=True,
            max_overflow=-1,
        )
        sa.event.listen(self._engine, "connect", _configure_sqlite)
        with self.reading() as connection:
            current = _revision(connection) == REVISION
        if not current:
            self._migrate()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent view. It never waits for a writer."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, with every other writer kept out from its first statement on."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except sa.exc.DBAPIError as error:
            raise StoreError(f"The catalog {self._file} could not be used: {error.orig}.") from error

    def _migrate(self) -> None:
        with self.writing() as connection:
            found = _revision(connection)
            if found is None:
                # Equal to running every migration, as a test checks, without the cost of importing Alembic.
                metadata.create_all(connection)
                _revisions.create(connection)
                connection.execute(_revisions.insert().values(version_num=REVISION))
            elif found > REVISION:
                raise StoreError(
                    f"{self._file} has format {found}, and this tracemill reads formats up to {REVISION}. "
                    "Upgrade tracemill."
                )
            elif found < REVISION:
                from tracemill.store.migrations import upgrade

                upgrade(connection)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_revisions.name):
        return None
    return str(connection.scalar(sa.select(_revisions.c.version_num)))


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.execute("pragma journal_mode = wal")
    connection.execute("pragma synchronous = full")
    connection.execute("pragma secure_delete = on")
