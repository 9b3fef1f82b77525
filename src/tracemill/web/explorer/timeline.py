"""One case, with its system events, desktop work and batch jobs side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from fastapi import HTTPException

from tracemill import duck
from tracemill.pipelines.eventlog.excerpt import Excerpt
from tracemill.server.access import Visit

MAX_EVENTS = 2000
_MOST_DETAILED = 20
_JOBS_SHOWN = 12
_LINKING = ("origin", "EventId", "task_id")

Row = dict[str, Any]
Lane = Literal["system", "desktop", "batch"]
_LANES: dict[str, Lane] = {"taskmining": "desktop", "workload": "batch"}


@dataclass(frozen=True)
class Detail:
    """The desktop task, or the batch run, that an event lies in."""

    pipeline: str
    task_id: str
    name: str
    status: str
    parts: list[Row]
    """Each has `name`, `began`, `ended`, and `own` for the one that the event stands for."""

    @property
    def began(self) -> datetime:
        first: datetime = self.parts[0]["began"]
        return first

    @property
    def seconds(self) -> float:
        return max(float((part["ended"] - self.began).total_seconds()) for part in self.parts)

    @property
    def seconds_by_name(self) -> dict[str, float]:
        """Longest first."""
        spent = Counter[str]()
        for part in self.parts:
            spent[part["name"]] += (part["ended"] - part["began"]).total_seconds()
        return dict(spent.most_common())


@dataclass
class Step:
    activity: str
    began: datetime
    ended: datetime
    wait_seconds: float | None
    usual_wait_seconds: float | None
    repeated: bool
    lane: Lane
    pipeline: str | None
    attributes: dict[str, str] = field(default_factory=dict)
    detail: Detail | None = None

    @property
    def seconds(self) -> float:
        return (self.ended - self.began).total_seconds()

    @property
    def late(self) -> bool:
        usual, wait = self.usual_wait_seconds, self.wait_seconds
        return usual is not None and wait is not None and wait > max(3 * usual, usual + 60)


def timeline(visit: Visit, log: Excerpt, case_id: str) -> tuple[Row, list[Step]]:
    log.prepare("cases", "events", "edges")
    mine = f"case_id = {duck.text(case_id)}"
    found = duck.rows(
        log.db,
        f"select case_id, started_at, ended_at, duration_seconds, event_count, variant_id, "
        f"{_as_map(log.log.case_attributes)} as attributes from _cases where {mine}",
    )
    if not found:
        raise HTTPException(404, f"{log.name} has no case {case_id!r}.")
    events = f"""
        select activity, least(start, time) as began, greatest(start, time) as ended, wait_seconds,
            median_seconds, origin, attributes, row_number() over (partition by activity order by seq) > 1 as repeated
        from (
            select seq, activity, start, time, previous_activity, wait_seconds, origin,
                {_as_map(log.log.event_attributes)} as attributes
            from _events where {mine} and seq <= {MAX_EVENTS}
        ) left join _edges on source = previous_activity and target = activity order by seq"""
    steps = [_step(visit, event) for event in duck.rows(log.db, events)]
    beyond = [step for step in steps if step.lane != "system" and step.pipeline in visit.published.publications]
    visit.reach({str(step.pipeline) for step in beyond}, "page", "timeline")
    for step in beyond[:_MOST_DETAILED]:
        step.detail = (_desktop_task if step.lane == "desktop" else _batch_run)(visit, log.db, step)
    own = _filled(found[0]["attributes"])
    constant = {name: value for name, value in _constant(steps).items() if own.get(name, value) == value}
    return {**found[0], "attributes": own | constant, "unsaid": {*_LINKING, *constant}}, steps


def richest_recent_case(log: Excerpt) -> str:
    """Of those that ended last, the shortest one with events from the most pipelines."""
    query = """
        select case_id from _events semi join (from _cases order by ended_at desc, case_id limit 200) using (case_id)
        group by case_id order by count(distinct split_part(origin, '.', 1)) desc, count(*), case_id limit 1"""
    return next((row["case_id"] for row in log.rows(query, "cases", "events")), "")


def _constant(steps: list[Step]) -> dict[str, str]:
    """What all events agree on is said once, with the case. A flat file repeats the case's attributes in each row."""
    first, *others = (step.attributes for step in steps)
    return {
        name: value
        for name, value in first.items()
        if others and name not in _LINKING and all(other.get(name) == value for other in others)
    }


def _as_map(columns: Sequence[str]) -> str:
    names, values = (", ".join(map(spell, columns)) for spell in (duck.text, lambda n: f"{duck.name(n)}::varchar"))
    return f"map([{names}]::varchar[], [{values}]::varchar[])"


def _filled(pairs: list[tuple[str, str | None]]) -> dict[str, str]:
    return {name: value for name, value in pairs if value}


def _step(visit: Visit, event: Row) -> Step:
    pipelines, read = visit.project.settings.pipelines, event["origin"].partition(".")[0].lower()
    pipeline = next((name for name in pipelines if name.lower() == read and name not in visit.hidden), None)
    return Step(
        activity=event["activity"],
        began=event["began"],
        ended=event["ended"],
        wait_seconds=event["wait_seconds"],
        usual_wait_seconds=event["median_seconds"],
        repeated=event["repeated"],
        lane=_LANES.get(pipelines[pipeline].type, "system") if pipeline else "system",
        pipeline=pipeline,
        attributes=_filled(event["attributes"]),
    )


def _desktop_task(visit: Visit, db: duck.Connection, step: Step) -> Detail | None:
    if "EventId" not in step.attributes:
        return None
    pipeline, at = str(step.pipeline), f"{duck.text(step.ended.isoformat())}::timestamptz"
    members, instances, screens = (
        f"(select * from {visit.published.scan(visit.published.find(pipeline, table))} "
        f"where SessionStartUTC between {at} - interval 7 days and {at})"
        for table in ("Tasks_Join", "Task_Instances", "Task_Steps")
    )
    parts = duck.rows(
        db,
        f"""
        with instance as (
            select InstanceId, Status from {instances} where {at} between StartUTC and EndUTC and InstanceId in (
                select InstanceId from {members} where EventId = {duck.text(step.attributes["EventId"])}
            ) order by DurationSeconds desc, InstanceId limit 1
        )
        select TaskId, Task, Status, Step as name, StartUTC as began, false as own,
            lead(StartUTC, 1, EndUTC) over (order by Seq) as ended
        from {screens} join instance using (InstanceId) order by Seq limit 500""",
    )
    return Detail(pipeline, str(parts[0]["TaskId"]), parts[0]["Task"], parts[0]["Status"], parts) if parts else None


def _batch_run(visit: Visit, db: duck.Connection, step: Step) -> Detail | None:
    if "task_id" not in step.attributes:
        return None
    pipeline, task = str(step.pipeline), duck.text(step.attributes["task_id"])
    tasks = f"(select * from {visit.published.scan(visit.published.find(pipeline, 'con'))})"
    parts = duck.rows(
        db,
        f"""
        from (
            select workflow, name, status, started_at as began, ended_at as ended, task_id = {task} as own
            from {tasks} semi join (from {tasks} where task_id = {task}) using (workflow, workflow_run)
            where (role = 'single' or own) and began is not null and ended is not null
            order by own desc, on_critical_path desc, ended - began desc limit {_JOBS_SHOWN}
        ) order by began, name""",
    )
    own = next((part for part in parts if part["own"]), None)
    return Detail(pipeline, step.attributes["task_id"], own["workflow"], own["status"], parts) if own else None
