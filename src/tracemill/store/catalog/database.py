"""The catalog's tables, and the transactions that read and write them."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import Any, Protocol

import sqlalchemy as sa

from tracemill.errors import StoreError
from tracemill.secrets import redact

REVISION = "0004"
"""The stored format that this release writes: the newest file in `migrations/versions`."""

LOCK_WAIT_SECONDS = 30


class Instant(sa.TypeDecorator[datetime]):
    """A timestamp that is stored as UTC without a zone, which SQLite and PostgreSQL treat alike."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Json(sa.TypeDecorator[Any]):
    """A JSON value that is stored as text, because PostgreSQL's own JSON type refuses NaN and infinity."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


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
    sa.Column("warnings", Json, nullable=False),
    sa.Column("timings", Json, nullable=False),
    sa.Column("rolled_back_at", Instant),
    sa.Column("full_reason", sa.Text),
    sa.Index("runs_by_pipeline", "pipeline", "run_id"),
    sa.Index("runs_by_outcome", "pipeline", "status", "trigger", "run_id"),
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
    sa.Column("progress", Json, nullable=False),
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
    sa.Column("pins", Json, nullable=False),
    sa.Column("state", Json, nullable=False),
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
    sa.Column("value", Json, nullable=False),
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
    sa.Column("issuer", sa.Text),
    sa.Column("subject", sa.Text),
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
    sa.Column("recorded_at", Instant, nullable=False, index=True),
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
    sa.Column("sources", Json, nullable=False),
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
    sa.Column("request", Json, nullable=False),
    sa.Column("answer", Json),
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
    sa.Column("accepted", sa.Boolean),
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


class Database(Protocol):
    """A database that holds a catalog. Its transactions give the guarantees that `Catalog` states."""

    place: str
    """The database's location as messages show it, without a password."""
    remote: bool

    def reading(self) -> AbstractContextManager[sa.Connection]: ...

    def writing(self) -> AbstractContextManager[sa.Connection]: ...

    def create_namespace(self, connection: sa.Connection) -> None:
        """Creates whatever must exist before a new catalog's tables can be created, such as a schema."""

    def time(self) -> datetime: ...

    def purge_log(self) -> None:
        """Removes the copies of deleted rows from the database's own log, as far as it can."""

    def close(self) -> None: ...


class Catalog:
    """Gives transactions on the catalog, checks its format, and turns database errors into StoreError."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.place = database.place
        self.remote = database.remote
        """Whether the catalog is stored outside the data folder."""

    def prepare(self, fill: Callable[[sa.Connection], None]) -> bool:
        """Migrates the catalog to this release's format, and returns whether it had to be created.

        A new catalog is created and passed to `fill` in one transaction.
        """
        with self.reading() as connection:
            if self._revision(connection) == REVISION:
                return False
        with self._translating_errors(), self._database.writing() as connection:
            found = self._revision(connection)
            if found is None:
                # This equals running every migration, as a test checks, without the cost of importing Alembic.
                self._database.create_namespace(connection)
                metadata.create_all(connection)
                _revisions.create(connection)
                connection.execute(_revisions.insert().values(version_num=REVISION))
                fill(connection)
            elif found < REVISION:
                from tracemill.store.catalog.migrations import upgrade

                upgrade(connection)
        return found is None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Opens a read transaction, which sees one consistent state and never waits for a writer."""
        with self._translating_errors(), self._database.reading() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Opens a write transaction, which keeps every other writer out from its first statement on."""
        with self._translating_errors(), self._database.writing() as connection:
            # A newer release may have migrated the catalog since this process opened it.
            self._readable_revision(connection)
            yield connection

    def time(self) -> datetime:
        """Returns the time by the database's clock, which is the only clock that all hosts share."""
        with self._translating_errors():
            return self._database.time()

    def purge_log(self) -> None:
        """Removes the copies of deleted rows from the database's own log, as an erasure needs."""
        with self._translating_errors():
            self._database.purge_log()

    def close(self) -> None:
        self._database.close()

    def _revision(self, connection: sa.Connection) -> str | None:
        return self._readable_revision(connection) if sa.inspect(connection).has_table(_revisions.name) else None

    def _readable_revision(self, connection: sa.Connection) -> str:
        found = str(connection.scalar(sa.select(_revisions.c.version_num)))
        if found > REVISION:
            raise StoreError(
                f"The catalog {self.place} has format {found}, and this tracemill reads formats up to {REVISION}. "
                "Upgrade tracemill."
            )
        return found

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            reason = str(error.orig).partition("\n")[0]  # Further lines may quote a row.
            raise StoreError(redact(f"The catalog {self.place} could not be used: {reason}.")) from None
        except sa.exc.TimeoutError:
            raise StoreError(f"The catalog {self.place} was busy for {LOCK_WAIT_SECONDS} s. Try again.") from None
