"""One case, with its system events, desktop work and batch jobs side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from tracemill import duck
from tracemill.analysis.process.columns import LogColumn
from tracemill.analysis.process.conformance.deviations import with_neighbours
from tracemill.analysis.process.published import LINK_COLUMNS
from tracemill.analysis.process.selection import Row, Selection
from tracemill.duck import quote_literal
from tracemill.store.snapshot import Snapshot

MAX_EVENTS = 2000
_MOST_DETAILED = 20
_JOBS_SHOWN = 12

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
        """The total seconds of the parts with each name, longest first."""
        spent = Counter[str]()
        for part in self.parts:
            spent[part["name"]] += (part["ended"] - part["began"]).total_seconds()
        return dict(spent.most_common())


@dataclass
class Step:
    activity: str
    time: datetime
    """The event's `time`, by which a case's events are ordered. It is the end of an event that has a start."""
    began: datetime
    ended: datetime
    wait_seconds: float | None
    usual_wait_seconds: float | None
    repeated: bool
    lane: Lane
    pipeline: str | None
    attributes: dict[str, str] = field(default_factory=dict)
    detail: Detail | None = None
    violations: list[Row] = field(default_factory=list)
    """The rows of `violations` for which this event is at fault."""
    deviation: Row | None = None
    """How the event does not fit the log's model."""

    @property
    def seconds(self) -> float:
        return (self.ended - self.began).total_seconds()

    @property
    def late(self) -> bool:
        usual, wait = self.usual_wait_seconds, self.wait_seconds
        return usual is not None and wait is not None and wait > max(3 * usual, usual + 60)


def case_timeline(selection: Selection, case_id: str, published: Snapshot) -> tuple[Row, list[Step]] | None:
    """Returns the case and its steps, or None if the log has no such case.

    The case has its `attributes`, the columns that are `defined` in the settings, its `violations`, and the
    `deviations` from the log's model.
    `published` has the desktop and batch pipelines whose details may be shown.
    """
    log, mine = selection.log, f"case_id = {quote_literal(case_id)}"
    defined, wait = log.kpis.columns, selection.timing.wait_column
    of_events = sorted(log.event_attributes, key=lambda column: column.name != "resource")
    case = f"""
        select case_id, started_at, ended_at, duration_seconds, event_count, variant_id,
            {_as_map([column for column in log.case_attributes if column.name not in defined])} as attributes,
            {_as_map([column for column in log.case_attributes if column.name in defined])} as defined
        from cases where {mine}"""
    events = f"""
        select activity, time, least(start, time) as began, greatest(start, time) as ended, wait_seconds,
            median_seconds, origin, attributes, row_number() over (partition by activity order by seq) > 1 as repeated
        from (
            select seq, activity, start, time, previous_activity, {wait} as wait_seconds, origin,
                {_as_map(of_events)} as attributes
            from events where {mine} and seq <= {MAX_EVENTS}
        ) left join edges on source = previous_activity and target = activity order by seq"""
    with published.held(), selection.reading("cases", "events", "edges") as db:
        if not (found := duck.rows(db, case)):
            return None
        steps = [_step(published, event) for event in duck.rows(db, events)]
        for step in [step for step in steps if step.lane != "system"][:_MOST_DETAILED]:
            step.detail = (_desktop_task if step.lane == "desktop" else _batch_run)(published, db, step)
    in_order = f"from violations where {mine} order by seq, check_name"
    violations = selection.rows(in_order, "violations") if log.kpis.named("check") else []
    for violation in violations:
        if violation["seq"] is not None and violation["seq"] <= len(steps):
            steps[violation["seq"] - 1].violations.append(violation)
    deviations = _deviations(selection, mine) if log.kpis.model else []
    for deviation in deviations:
        if deviation["seq"] is not None and deviation["seq"] <= len(steps):
            steps[deviation["seq"] - 1].deviation = deviation
    own = _filled(found[0]["attributes"])
    constant = {name: value for name, value in _constant(steps).items() if own.get(name, value) == value}
    results = {"defined": _filled(found[0]["defined"]), "violations": violations, "deviations": deviations}
    return {**found[0], **results, "attributes": own | constant, "unsaid": {*LINK_COLUMNS, *constant}}, steps


def richest_recent_case(selection: Selection) -> str:
    """Returns a case worth showing: of the latest to end, the shortest with events from the most pipelines."""
    query = """
        select case_id from events semi join (from cases order by ended_at desc, case_id limit 200) using (case_id)
        group by case_id order by count(distinct split_part(origin, '.', 1)) desc, count(*), case_id limit 1"""
    return next((row["case_id"] for row in selection.rows(query, "cases", "events")), "")


def _deviations(selection: Selection, case: str) -> list[Row]:
    return selection.rows(f"from {with_neighbours(selection.log, case)} order by coalesce(due_seq, seq), seq, activity")


def _constant(steps: list[Step]) -> dict[str, str]:
    """Finds what all events agree on, to show it once. A flat file repeats the case's attributes in each row."""
    first, *others = (step.attributes for step in steps)
    return {
        name: value
        for name, value in first.items()
        if others and name not in LINK_COLUMNS and all(other.get(name) == value for other in others)
    }


def _as_map(columns: Sequence[LogColumn]) -> str:
    names = ", ".join(quote_literal(column.name) for column in columns)
    values = ", ".join(column.as_text for column in columns)
    return f"map([{names}]::varchar[], [{values}]::varchar[])"


def _filled(pairs: list[tuple[str, str | None]]) -> dict[str, str]:
    return {name: value for name, value in pairs if value}


def _step(published: Snapshot, event: Row) -> Step:
    pipelines, read = published.publications, event["origin"].partition(".")[0].lower()
    pipeline = next((name for name in pipelines if name.lower() == read), None)
    return Step(
        activity=event["activity"],
        time=event["time"],
        began=event["began"],
        ended=event["ended"],
        wait_seconds=event["wait_seconds"],
        usual_wait_seconds=event["median_seconds"],
        repeated=event["repeated"],
        lane=_LANES.get(pipelines[pipeline].type, "system") if pipeline else "system",
        pipeline=pipeline,
        attributes=_filled(event["attributes"]),
    )


def _desktop_task(published: Snapshot, db: duck.Connection, step: Step) -> Detail | None:
    if "EventId" not in step.attributes:
        return None
    pipeline, at = str(step.pipeline), f"{quote_literal(step.ended.isoformat())}::timestamptz"
    members, instances, screens = (
        f"(select * from {published.scan(published.find(pipeline, table))} "
        f"where SessionStartUTC between {at} - interval 7 days and {at})"
        for table in ("Tasks_Join", "Task_Instances", "Task_Steps")
    )
    parts = duck.rows(
        db,
        f"""
        with instance as (
            select InstanceId, Status from {instances} where {at} between StartUTC and EndUTC and InstanceId in (
                select InstanceId from {members} where EventId = {quote_literal(step.attributes["EventId"])}
            ) order by DurationSeconds desc, InstanceId limit 1
        )
        select TaskId, Task, Status, Step as name, StartUTC as began, false as own,
            lead(StartUTC, 1, EndUTC) over (order by Seq) as ended
        from {screens} join instance using (InstanceId) order by Seq limit 500""",
    )
    return Detail(pipeline, str(parts[0]["TaskId"]), parts[0]["Task"], parts[0]["Status"], parts) if parts else None


def _batch_run(published: Snapshot, db: duck.Connection, step: Step) -> Detail | None:
    if "task_id" not in step.attributes:
        return None
    pipeline, task = str(step.pipeline), quote_literal(step.attributes["task_id"])
    tasks = f"(select * from {published.scan(published.find(pipeline, 'con'))})"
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
