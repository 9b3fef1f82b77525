"""Each run of a workflow with a deadline, and whether it will be, or was, in time."""

from collections.abc import Mapping
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa

from tracemill import duck
from tracemill.errors import suggestion
from tracemill.pipelines.workload.tables import Tables
from tracemill.store.run import Run
from tracemill.store.types import INSTANT

_CALENDAR = pa.schema([("workflow", pa.string()), ("due_at", INSTANT)])


def stage(run: Run, tables: Tables, con: str, clocks: Mapping[str, time], zone: str, now: datetime) -> None:
    db, moment = run.db, f"{duck.text(now.isoformat())}::timestamptz"
    named = f"workflow in ({', '.join(map(duck.text, clocks))})" if clocks else "false"
    db.execute(f"""
        create temp table _due as
        select client, workflow, workflow_run, task_id, status, due_at as run_due_at,
            ended_at, optimistic_end, expected_end, pessimistic_end,
            exists (
                from (from {con} where phase = 'active' and status = 'blocked' and is_latest) blocked
                where blocked.client is not distinct from top.client
                    and blocked.workflow = top.workflow and blocked.workflow_run = top.workflow_run
            ) as is_held
        from (from {con}) top where {named} and depth = 0 and is_latest and due_at is not null
        qualify row_number() over (
            partition by client, workflow, workflow_run order by parent_id nulls first, attempt desc, task_id
        ) = 1
        -- A planned run whose time has passed leaves `con`, whether or not it came.
        union all by name
        select client, workflow, workflow_run, 'skipped' as status, run_due_at from {tables.previous("deadlines")}
        where {named} and (status = 'planned' or task_id is null) and run_due_at <= {moment}
    """)
    db.register("_calendar", _calendar(db, clocks, zone))
    tables.replace(
        "deadlines",
        f"""
        select _due.*, due_at, case
                when status = 'ok' and ended_at <= due_at then 'met'
                when due_at < {moment} or ended_at > due_at then 'missed'
                when expected_end <= due_at and not is_held then 'on time'
                else 'at risk'
            end as state
        from _due asof join _calendar on _calendar.workflow = _due.workflow and run_due_at < due_at
        -- A run that was over before the missing one was due does not make up for it. A plan can be a little off.
        qualify task_id is not null or (
            max(greatest(run_due_at, ended_at, expected_end)) filter (task_id is not null)
                over (partition by client, _due.workflow, due_at) >= run_due_at - interval 5 minute
        ) is not true
        order by due_at, _due.workflow, workflow_run
        """,
    )
    found = {workflow for (workflow,) in db.sql("select distinct workflow from _due").fetchall()}
    for workflow in sorted(clocks.keys() - found):
        known = (name for (name,) in db.sql(f"select distinct workflow from {con} order by 1").fetchall() if name)
        run.warn(f"{workflow!r} has a deadline, but no top-level run has that name. {suggestion(workflow, known)}")


def _calendar(db: duck.Connection, clocks: Mapping[str, time], zone: str) -> pa.Table:
    """Of a time that comes twice, Python takes the first. One that is skipped moves on by the length of the jump."""
    days = db.sql(f"select distinct workflow, timezone({duck.text(zone)}, run_due_at)::date from _due").fetchall()
    deadlines = {
        (workflow, datetime.combine(day + timedelta(days=later), clocks[workflow], ZoneInfo(zone)).astimezone(UTC))
        for workflow, day in days
        for later in (0, 1)
    }
    return pa.Table.from_pylist([dict(zip(_CALENDAR.names, row, strict=True)) for row in deadlines], _CALENDAR)
