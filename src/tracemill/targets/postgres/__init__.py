"""Mirrors a pipeline's published tables to PostgreSQL, all in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tracemill.errors import SettingsError, TargetError
from tracemill.secrets import redact
from tracemill.sources.sql.urls import libpq_uri, place, resolve
from tracemill.store.store import Store

try:
    import psycopg
except ImportError as error:
    raise SettingsError(
        "A PostgreSQL target needs the library libpq. Put it on the PATH, or run: pip install psycopg-binary"
    ) from error

from tracemill.targets.postgres.ledger import Ledger
from tracemill.targets.postgres.table import MirroredTable

_TABLE_WAIT = "30s"


def mirror(store: Store, pipeline: str, url: str, schema: str, warn: Callable[[str], None]) -> int | None:
    """Updates the target to the published run. Returns the rows sent or deleted, or None if it was up to date."""
    with _connected(url, pipeline) as target, Ledger(target, schema, pipeline) as ledger:
        # The snapshot is taken under the target's lock, so that an older run can never overwrite a newer one.
        published = store.snapshot()
        if pipeline not in published.publications:
            return None
        run_id, tables = published.publications[pipeline].run_id, list(published.publications[pipeline].tables)
        last_load = ledger.last_load()
        if last_load and last_load.run_id == run_id and ledger.all_exist(tables):
            return None
        before = store.snapshot_of(pipeline, last_load.run_id) if last_load else None
        with ledger.loading(run_id, tables) as load, published.reading() as db:
            for table in tables:
                name = (pipeline, table)
                old = before.version(name) if before and name in before.pins else None
                mirrored = MirroredTable(target, db, schema, table, published.version(name), warn)
                load.rows += mirrored.update(old, published.pins[name].key)
    return load.rows


def check_target(url: str, pipeline: str) -> None:
    """Connects to the target once, and raises if that fails."""
    with _connected(url, pipeline):
        pass


@contextmanager
def _connected(template: str, pipeline: str) -> Iterator[psycopg.Connection]:
    url = resolve(template)
    if url.get_backend_name() != "postgresql":
        raise SettingsError(f"The target of {pipeline} must be a postgresql:// URL.")
    try:
        with psycopg.connect(libpq_uri(url), autocommit=True, client_encoding="utf8") as target:
            # Rows are compared as text, so no setting may round or reformat a value.
            target.execute("set timezone = 'UTC'; set datestyle = 'ISO'; set extra_float_digits = 3")
            # Readers queue behind a load that waits to alter a table. A timeout from the role or the URL is kept.
            target.execute(
                "select set_config('lock_timeout', %s, false) where current_setting('lock_timeout') = '0'",
                [_TABLE_WAIT],
            )
            if target.info.server_version >= 140000:
                # Otherwise the session of a killed load would keep waiting for a lock, and block the next load.
                with suppress(psycopg.errors.InvalidParameterValue):  # Servers on Windows do not support this setting.
                    target.execute("set client_connection_check_interval = '1s'")
            yield target
    except psycopg.Error as error:
        # The details may quote a row.
        reason = error.diag.message_primary or str(error).strip()
        if isinstance(error, psycopg.errors.LockNotAvailable):
            reason = "another session holds a lock on one of its tables. End its transaction"
        raise TargetError(
            redact(f"{pipeline} could not be mirrored to {place(url)}: {reason}. The next run catches up.")
        ) from None
