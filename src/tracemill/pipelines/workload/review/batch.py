"""One publication of a workload, open for queries."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from tracemill import duck
from tracemill.pipelines.workload.tables import COLUMNS
from tracemill.store.snapshot import Snapshot


@dataclass(frozen=True)
class Batch:
    db: duck.Connection
    """Has a view of each table, by its plain name."""
    loaded_at: float


@contextmanager
def opened(published: Snapshot, pipeline: str) -> Iterator[Batch]:
    with published.reading() as db:
        for table in COLUMNS:
            db.execute(f"create view {table} as from {published.scan((pipeline, table))}")
        yield Batch(db, datetime.fromisoformat(published.publications[pipeline].state["read_at"]).timestamp())
