"""The tables of the schema `meta`, which show the catalog's runs, leases and audit log to SQL."""

from dataclasses import asdict

import pyarrow as pa
import sqlalchemy as sa

from tracemill.store.catalog import run_history
from tracemill.store.catalog.database import audit
from tracemill.store.catalog.lease import holders
from tracemill.store.tables.types import INSTANT

_RUNS = pa.schema(
    [
        *((column, pa.string()) for column in ("run_id", "pipeline", "mode", "trigger", "status")),
        *((column, INSTANT) for column in ("started_at", "ended_at")),
        *((column, pa.int64()) for column in ("rows_read", "rows_written")),
        ("error", pa.string()),
        ("warnings", pa.list_(pa.string())),
        ("timings", pa.map_(pa.string(), pa.float64())),
        ("rolled_back_at", INSTANT),
        ("full_reason", pa.string()),
    ]
)
_LOCKS = pa.schema(
    [
        *((column, pa.string()) for column in ("pipeline", "run_id", "purpose", "host")),
        ("pid", pa.int64()),
        *((column, INSTANT) for column in ("acquired_at", "heartbeat_at")),
        ("cancel_requested", pa.bool_()),
    ]
)
_AUDIT = pa.schema(
    [("recorded_at", INSTANT), *((column, pa.string()) for column in ("account", "action", "pipeline", "detail"))]
)


def meta_tables(connection: sa.Connection) -> dict[str, pa.Table]:
    """Returns the tables of the schema `meta` by name: the runs, the current leases and the audit log."""
    runs = [asdict(record) for record in reversed(run_history.latest(connection))]
    locks = [{**asdict(holder), "run_id": holder.token} for holder in holders(connection).values() if not holder.died]
    entries = [dict(entry) for entry in connection.execute(audit.select().order_by(audit.c.id)).mappings()]
    return {
        "runs": pa.Table.from_pylist(runs, _RUNS),
        "locks": pa.Table.from_pylist(locks, _LOCKS),
        "audit": pa.Table.from_pylist(entries, _AUDIT),
    }
