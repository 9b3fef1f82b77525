"""Tries draft measures and checks on a published log, and writes the SQL that their menus stand for."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Literal

import pyarrow as pa

from tracemill import duck
from tracemill.analysis.process.columns import LogColumn
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.selection import Row
from tracemill.duck import quote_identifier, quote_identifiers, quote_literal
from tracemill.errors import SettingsError
from tracemill.pipelines.calendars import Calendar
from tracemill.pipelines.eventlog.conformance.tables import assume_no_alignments
from tracemill.pipelines.eventlog.desktop_data import independent_of
from tracemill.pipelines.eventlog.kpis.builder import KpiBuilder
from tracemill.pipelines.eventlog.kpis.metadata import KpiMetadata, describe_kpis
from tracemill.pipelines.eventlog.kpis.settings import Keys, KpiSettings
from tracemill.pipelines.eventlog.kpis.spans import is_any_of
from tracemill.pipelines.eventlog.kpis.warnings import kpi_warnings, newest_past_event
from tracemill.pipelines.eventlog.kpis.working_time import registered, working_days
from tracemill.store import sql_sandbox

SAMPLE_CASES = 20_000
_EXAMPLES = 5

Operator = Literal["is", "is not", "is at least", "is over", "is under", "starts with", "contains", "is empty"]
Aggregate = Literal["sum", "mean", "least", "greatest", "first", "last", "distinct"]

_COMPARISONS = {"is at least": ">=", "is over": ">", "is under": "<"}
_AGGREGATES = {
    "sum": "sum({})",
    "mean": "avg({})",
    "least": "min({})",
    "greatest": "max({})",
    "first": "arg_min({}, seq)",
    "last": "arg_max({}, seq)",
    "distinct": "count(distinct {})",
}


def condition_sql(column: LogColumn, operator: Operator, value: str) -> str:
    """Returns the SQL for a condition that was chosen from menus."""
    if operator == "is empty":
        return f"{_as_text(column)} is null"
    if not (value := value.strip()):
        raise SettingsError(f"The condition on {column.name} has no value. Type one, or choose no column.")
    if operator in ("is", "is not"):
        return f"{column.is_one_of([value])}{' is not true' * (operator == 'is not')}"
    if operator in ("starts with", "contains"):
        return f"{operator.replace(' ', '_')}(lower({_as_text(column)}), {quote_literal(value.lower())})"
    try:
        return f"{column.as_number} {_COMPARISONS[operator]} {Decimal(value):f}"
    except InvalidOperation:
        raise SettingsError(f"{value!r} is not a number. Write it like 1000 or 12.5.") from None


def _as_text(column: LogColumn) -> str:
    """Like `LogColumn.as_text`, but short enough to read in a settings file."""
    return f"nullif(trim({column.sql}::varchar), '')"


def both_sql(*conditions: str) -> str:
    """Returns SQL that holds where all the conditions do. Empty ones are left out."""
    given = [condition.strip() for condition in conditions if condition.strip()]
    return given[0] if len(given) == 1 else " and ".join(f"({condition})" for condition in given)


def aggregate_sql(aggregate: Aggregate, column: LogColumn, activities: Sequence[str]) -> str:
    """Returns the SQL for an aggregate over a case's events. Text that is no number fails the run, with its value."""
    is_numeric = aggregate in ("sum", "mean", "least", "greatest") and column.is_text
    call = _AGGREGATES[aggregate].format(f"{_as_text(column)}::double" if is_numeric else column.sql)
    return f"{call} filter ({is_any_of('activity', activities)})" if activities else call


@dataclass(frozen=True)
class ColumnPreview:
    name: str
    numbers: Row | None = None
    """`count`, `least`, `median`, `mean` and `most`, for a column of numbers."""
    values: list[Row] = field(default_factory=list)
    """`value` and `case_count` of the commonest values, for any other column."""
    examples: list[Row] = field(default_factory=list)
    """`case_id`, with a `value` or with the `reason` of a violation."""


@dataclass(frozen=True)
class Preview:
    case_count: int
    is_sample: bool
    metadata: KpiMetadata
    columns: list[ColumnPreview]
    warnings: list[str]


def preview(
    log: PublishedLog,
    draft: KpiSettings,
    calendars: Mapping[str, Calendar],
    shown: Sequence[str],
    limits: sql_sandbox.Limits,
) -> Preview:
    """Works out all of `draft` for a sample of the published cases, and sums up the columns `shown`.

    Raises SettingsError where the build would. On a log without its desktop data, it skips what depends on that.
    """
    notices = list(filter(None, [log.desktop_notice]))
    if log.without_desktops:
        whole, draft = draft, independent_of(log.without_desktops.desktop_data, draft)
        skipped = {name for _, name in whole.case_columns()} - {name for _, name in draft.case_columns()}
        notices += [f"{name} depends on desktop data, so it has no preview." for name in shown if name in skipped]
        shown = [name for name in shown if name not in skipped]
    with log.cursor() as db, log.querying(db), _limited(db, limits):
        days = {name: working_days(calendars[name], log.zone) for name in draft.calendars().values()}
        builder = KpiBuilder(db, draft, registered(db, days), _place)
        cases, events = _sample(db, log)
        builder.check_against_events(events)
        with builder.explaining_failures():
            db.execute(f"create temp table _events as {builder.with_event_columns(events)}")
            metadata = describe_kpis(draft, as_of := newest_past_event(db, log.scan("events")))
            results = {name: f"({query})" for name, query in builder.event_queries().items()}
            db.execute(f"create temp table drafted as {builder.with_case_columns(cases, results, as_of)}")
        count = duck.value(db, "select count(*) from drafted")
        return Preview(
            case_count=count,
            is_sample=count < log.snapshot.pins[log.table("cases")].rows,
            metadata=metadata,
            columns=[_summary(db, builder, name, is_check=name in draft.checks) for name in shown],
            warnings=[*notices, *kpi_warnings(db, draft, _place)],
        )


@contextmanager
def _limited(db: duck.Connection, limits: sql_sandbox.Limits) -> Iterator[None]:
    db.execute(f"set memory_limit = '{limits.memory_bytes}B'")
    timer = threading.Timer(limits.time.total_seconds(), db.interrupt)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _place(keys: Keys) -> str:
    return f"The {keys[0].removesuffix('s')} {keys[1]!r}" if len(keys) > 1 else f"`{keys[0]}`"


def _sample(db: duck.Connection, log: PublishedLog) -> tuple[str, str]:
    """Makes `_variants`, and returns queries for some cases and their events, without the defined columns."""
    of_cases = quote_identifiers(name for name in log.columns["cases"] if name not in log.kpis.columns)
    of_events = quote_identifiers(name for name in log.columns["events"] if name not in log.kpis.event_columns)
    db.execute(f"""
        create temp view _variants as from {log.scan("variants")};
        create temp table sampled as
        select {of_cases} from {log.scan("cases")} order by hash(case_id) limit {SAMPLE_CASES}""")
    if log.kpis.model:
        db.execute(f"create temp view _alignments as from {log.scan('alignments')}")
    else:
        assume_no_alignments(db)
    return "from sampled", f"select {of_events} from {log.scan('events')} semi join sampled using (case_id)"


def _summary(db: duck.Connection, builder: KpiBuilder, name: str, *, is_check: bool) -> ColumnPreview:
    values = f"(select case_id, {quote_identifier(name)} as value from drafted)"
    examples = f"from {values} where value is not null"
    if is_check:
        examples = f"from ({builder.violations('drafted')}) where check_name = {quote_literal(name)}"
    rows = duck.rows(db, f"{examples} order by case_id limit {_EXAMPLES}")
    kind = db.sql(f"select value from {values} limit 0").to_arrow_table().schema[0].type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        figures = "min(value) as least, median(value) as median, avg(value) as mean, max(value) as most"
        (numbers,) = duck.rows(
            db, f"select count(value) as count, {figures} from (select value::double as value from {values})"
        )
        return ColumnPreview(name, numbers=numbers, examples=rows)
    counted = f"select value::varchar as value, count(*) as case_count from {values} group by 1"
    commonest = f"from (from ({counted}) order by value is not null, case_count desc, value limit 8) order by 2 desc, 1"
    return ColumnPreview(name, values=duck.rows(db, commonest), examples=rows)
