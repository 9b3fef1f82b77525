"""What a run records about the columns that its settings defined, so that readers need no settings."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from tracemill.pipelines.eventlog.kpis.checks import either, times, written_limit
from tracemill.pipelines.eventlog.kpis.settings import Check, Format, KpiSettings, Measure, Occurrence
from tracemill.store.catalog.publications import State
from tracemill.store.sql_parsing import expression_parts

STATE_KEY = "kpis"
TIME = "time"
"""The input of every column that measures time."""
MODEL = "model"
"""The input of every column that comes from aligning the cases with a model."""

_TIME_COLUMNS = {"time", "start", "wait_seconds", "working_wait_seconds", "ended_at", "duration_seconds"}


class KpiColumn(BaseModel, frozen=True, defer_build=True):
    kind: Literal["measure", "check", "state"]
    """A state is `is_open`."""
    description: str
    format: Format = "number"
    inputs: frozenset[str] = frozenset()
    """What it is computed from, also through other columns: TIME, MODEL, `activity:NAME` and `column:name`."""


class KpiMetadata(BaseModel, frozen=True, defer_build=True):
    columns: dict[str, KpiColumn] = {}
    """The defined columns of `cases`."""
    event_columns: tuple[str, ...] = ()
    calendar: str | None = None
    closed_by: tuple[str, ...] = ()
    rework: tuple[str, ...] = ()
    model: str | None = None
    """The name of the model's file."""
    as_of: datetime | None = None
    """The time up to which ages and pending checks are counted."""

    @classmethod
    def of(cls, state: State) -> "KpiMetadata":
        return cls.model_validate(state.get(STATE_KEY, {}))

    def as_state(self) -> State:
        return {STATE_KEY: self.model_dump(mode="json")} if self.columns else {}

    def named(self, kind: str) -> dict[str, KpiColumn]:
        return {name: column for name, column in self.columns.items() if column.kind == kind}

    def inputs(self, column: str) -> frozenset[str]:
        """A column of the cases or the events, and all that it is computed from."""
        defined = next(
            (one.inputs for name, one in self.columns.items() if name.lower() == column.lower()), frozenset()
        )
        own = (
            {TIME}
            if column.lower() in _TIME_COLUMNS
            else set()
            if column.lower() == "activity"
            else {f"column:{column.lower()}"}
        )
        return defined | own


def activity_inputs(activities: tuple[str, ...] | list[str]) -> frozenset[str]:
    return frozenset(f"activity:{name}" for name in activities)


def describe_kpis(settings: KpiSettings, as_of: datetime) -> KpiMetadata:
    metadata = KpiMetadata(
        columns={},
        event_columns=tuple(name for _, name in settings.event_columns()),
        calendar=settings.calendar,
        closed_by=settings.closed_by or (),
        rework=settings.rework or (),
        model=settings.model.file if settings.model else None,
        as_of=as_of,
    )
    for name, column in _columns(settings, metadata):
        metadata.columns[name] = column
    return metadata


def measure_in_words(measure: Measure) -> str:
    if measure.source and measure.target:
        clock = f"Working time ({measure.calendar})" if measure.calendar else "Time"
        return f"{clock} from {_occurrence(measure.source)} to {_occurrence(measure.target)}"
    return f"How often {either(measure.count)} happens" if measure.count else measure.events or measure.sql or ""


def check_in_words(check: Check) -> str:
    subject = either(check.subject)
    if check.sql:
        words = check.sql
    elif check.activities:
        words = f"{' and '.join(map(either, check.activities))} have a different {check.different}"
    elif other := check.preceded_by or check.followed_by:
        words = f"{subject} is {'preceded' if check.preceded_by else 'followed'} by {either(other)}"
        words += "" if check.within is None else f" within {written_limit(check)}"
        words += f" of working time ({check.calendar})" if check.calendar else ""
    elif check.always or check.never:
        words = f"{subject} {'always' if check.always else 'never'} happens"
    else:
        limits = {"at least": check.at_least, "at most": check.at_most}
        words = f"{subject} happens " + " and ".join(f"{end} {times(n)}" for end, n in limits.items() if n is not None)
    return f"{words}, where {check.where}" if check.where else words


def _columns(settings: KpiSettings, so_far: KpiMetadata) -> Iterator[tuple[str, KpiColumn]]:
    def of_sql(expression: str | None) -> frozenset[str]:
        columns, texts = expression_parts(expression) if expression else ([], [])
        return activity_inputs(texts).union(*map(so_far.inputs, columns))

    def measure(description: str, format: Format, inputs: frozenset[str]) -> KpiColumn:
        return KpiColumn(kind="measure", description=description, format=format, inputs=inputs)

    time, closings = frozenset({TIME}), activity_inputs(settings.closed_by or ())
    if settings.calendar is not None:
        yield "working_seconds", measure(f"Working time ({settings.calendar}) from start to end", "duration", time)
    if settings.closed_by:
        yield "is_open", KpiColumn(kind="state", description=f"No {either(settings.closed_by)} yet", inputs=closings)
        yield "age_seconds", measure("Age of an open case", "duration", closings | time | so_far.inputs("started_at"))
    if settings.rework is not None:
        yield "rework_count", measure("Events that are rework", "number", activity_inputs(settings.rework))
    if settings.automated:
        inputs = of_sql(settings.automated) | so_far.inputs("automated")
        yield "automated_share", measure("Share of events that are automated", "percent", inputs)
    if settings.model:
        aligned = frozenset({MODEL})
        yield "deviation_count", measure("Extra and skipped steps, against the model", "number", aligned)
        yield "fitness", measure("How closely the case follows the model", "percent", aligned)
    for name, one in settings.measures.items():
        inputs = (
            activity_inputs(one.named_activities()) | of_sql(one.events or one.sql) | (time if one.source else set())
        )
        format: Format = one.format or ("duration" if one.source else "number")
        yield name, measure(one.description or measure_in_words(one), format, inputs)
    for name, check in settings.checks.items():
        inputs = activity_inputs(check.named_activities()) | (set() if check.within is None else time)
        inputs |= of_sql(check.sql) | (so_far.inputs(check.different) if check.different else set())
        yield name, KpiColumn(kind="check", description=check.description or check_in_words(check), inputs=inputs)


def _occurrence(end: Occurrence) -> str:
    return f"{'the last ' if end.last else ''}{either(end.activities)}"
