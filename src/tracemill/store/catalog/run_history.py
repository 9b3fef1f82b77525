"""Records each run in the catalog, and reads that history."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tracemill.store.catalog import key_values
from tracemill.store.catalog.database import now, runs
from tracemill.store.catalog.lease import holders

_ABANDONED = "The process ended, or stopped answering, before the run was finished."
_FORGOTTEN = "forgotten runs"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """One run of a pipeline, as a row of `meta.runs` shows it."""

    run_id: str
    pipeline: str
    mode: Literal["delta", "full"]
    trigger: str
    status: Literal["running", "succeeded", "failed", "cancelled"] = "running"
    started_at: datetime
    ended_at: datetime | None = None
    rows_read: int = 0
    rows_written: int = 0
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=dict)
    """The seconds that each step took."""
    rolled_back_at: datetime | None = None
    full_reason: str | None = None
    """Why the run was a full one although it was not asked to be, as in "its settings changed"."""

    @property
    def cut_short(self) -> bool:
        """Whether the run ended because its process did, which says nothing about how another attempt would go."""
        return self.error in (_ABANDONED, interruption(self.pipeline))


def interruption(pipeline: str) -> str:
    """Returns the error of an interrupted run. Stored runs are compared with this text, so it must not change."""
    return f"{pipeline} was interrupted."


def begin(connection: sa.Connection, record: RunRecord) -> None:
    connection.execute(runs.insert().values(asdict(record)))


def end(connection: sa.Connection, record: RunRecord) -> None:
    """Records a run's outcome, unless its own publish or a later lease holder has already closed the run."""
    still_open = (runs.c.run_id == record.run_id) & (runs.c.status == "running")
    connection.execute(runs.update().where(still_open).values(asdict(record)))


def fail_abandoned(connection: sa.Connection, pipeline: str, *, except_run: str) -> None:
    """Marks as failed the pipeline's other runs that are still recorded as running."""
    abandoned = (runs.c.pipeline == pipeline) & (runs.c.status == "running") & (runs.c.run_id != except_run)
    connection.execute(runs.update().where(abandoned).values(status="failed", ended_at=now(), error=_ABANDONED))


def add_warning(connection: sa.Connection, run_id: str, message: str) -> None:
    """Adds a warning to a run that has already ended."""
    kept = connection.scalar(sa.select(runs.c.warnings).where(runs.c.run_id == run_id))
    if kept is not None and message not in kept:
        connection.execute(runs.update().where(runs.c.run_id == run_id).values(warnings=[*kept, message]))


def mark_rolled_back(connection: sa.Connection, run_id: str) -> None:
    connection.execute(runs.update().where(runs.c.run_id == run_id).values(rolled_back_at=now()))


def forget_old(connection: sa.Connection, pipeline: str, kept: int) -> None:
    """Deletes all but the latest `kept` runs of each status and trigger.

    They are counted separately, so that frequent uploads push out no failure and no scheduled run.
    """
    of_pipeline, kind = runs.c.pipeline == pipeline, (runs.c.status, runs.c.trigger)
    over_limit = sa.select(*kind).where(of_pipeline).group_by(*kind).having(sa.func.count() > kept)
    for status, trigger in connection.execute(over_limit).all():
        alike = of_pipeline & (runs.c.status == status) & (runs.c.trigger == trigger)
        newest_expired = sa.select(runs.c.run_id).where(alike).order_by(runs.c.run_id.desc()).offset(kept).limit(1)
        deleted = connection.execute(runs.delete().where(alike, runs.c.run_id <= connection.scalar(newest_expired)))
        forgotten = key_values.get(connection, _FORGOTTEN) or {}
        by_status = forgotten.setdefault(pipeline, {})
        by_status[status] = by_status.get(status, 0) + deleted.rowcount
        key_values.put(connection, _FORGOTTEN, forgotten)


def counts(connection: sa.Connection) -> list[tuple[str, str, int]]:
    """Counts all runs that have ever ended, including deleted ones, by pipeline and status."""
    by = (runs.c.pipeline, runs.c.status)
    kept = connection.execute(sa.select(*by, sa.func.count()).where(runs.c.status != "running").group_by(*by))
    found = Counter({(pipeline, status): count for pipeline, status, count in kept})
    for pipeline, by_status in (key_values.get(connection, _FORGOTTEN) or {}).items():
        found.update({(pipeline, status): count for status, count in by_status.items()})
    return [(pipeline, status, count) for (pipeline, status), count in found.items()]


def last_succeeded_id(connection: sa.Connection, pipeline: str) -> str:
    """Returns the id of the pipeline's last successful run, or an empty string if there is none."""
    query = sa.select(sa.func.max(runs.c.run_id)).where(runs.c.pipeline == pipeline, runs.c.status == "succeeded")
    return connection.scalar(query) or ""


def last_scheduled(connection: sa.Connection, pipeline: str) -> datetime | None:
    """Returns when the last scheduled run began, ignoring runs that were cut short by the end of their process."""
    runs = latest(connection, pipeline, 10, trigger="schedule")
    return next((run.started_at for run in runs if not run.cut_short), None)


def latest(
    connection: sa.Connection, pipeline: str | None = None, limit: int | None = None, **having: str
) -> list[RunRecord]:
    """Returns runs, newest first. A run whose process has died shows as failed before the next run records that."""
    query = runs.select().filter_by(**having).order_by(runs.c.run_id.desc()).limit(limit)
    if pipeline is not None:
        query = query.where(runs.c.pipeline == pipeline)
    under_way = {holder.token for holder in holders(connection).values() if not holder.died}
    return [
        replace(record, status="failed", error=_ABANDONED)
        if record.status == "running" and record.run_id not in under_way
        else record
        for record in (RunRecord(**row) for row in connection.execute(query).mappings())
    ]
