"""The questions that analysts ask of a log, or of an excerpt."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

from tracemill import duck
from tracemill.pipelines.eventlog.excerpt import Excerpt
from tracemill.pipelines.eventlog.filters import within_calendar

Row = dict[str, Any]
CaseOrder = Literal["latest", "earliest", "longest", "shortest", "busiest"]

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_ROUND_SECONDS = (
    *(1, 2, 5, 10, 15, 30),
    *(n * _MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * _HOUR for n in (1, 2, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 3, 5, 7, 14, 30, 60, 90, 180, 365)),
)
_BINS = 30
_SAMPLE = 10_000
_CASE_ORDERS: dict[CaseOrder, str] = {
    "latest": "ended_at desc",
    "earliest": "started_at",
    "longest": "duration_seconds desc",
    "shortest": "duration_seconds",
    "busiest": "event_count desc",
}


def totals(log: Excerpt) -> Row:
    return log.rows("from _totals", "totals")[0]


def variants(log: Excerpt, first: int, count: int) -> list[Row]:
    """Most frequent first."""
    # A whole log's variants are numbered in that order, so only their part of the file is read.
    part = "" if log.filters else f"where variant_id <= {first + count}"
    query = f"from _variants {part} order by case_count desc, variant_id limit {count} offset {first}"
    return log.rows(query, "variants")


def activities(log: Excerpt, count: int = 1000) -> list[Row]:
    return log.rows(f"from _activities order by count desc, activity limit {count}", "activities")


def rework(log: Excerpt, count: int) -> list[Row]:
    query = "select *, count - case_count as repeats from _activities where repeats > 0"
    return log.rows(f"{query} order by rework_case_count desc, activity limit {count}", "activities")


def slowest_paths(log: Excerpt, count: int) -> list[Row]:
    """By all the waiting that they cause, since one rare long wait matters little."""
    query = "select *, count * mean_seconds as total_seconds from _edges where total_seconds > 0"
    return log.rows(f"{query} order by total_seconds desc, source, target limit {count}", "edges")


def durations(log: Excerpt) -> list[Row]:
    """A histogram with round bounds: `least`, `under` and `case_count`. The last bin takes the long tail."""
    reach = 1.5 * totals(log)["p90_seconds"]
    width = next((size for size in _ROUND_SECONDS if size * _BINS >= reach), math.ceil(reach / _BINS / _DAY) * _DAY)
    query = (
        f"select least(floor(duration_seconds / {width}), {_BINS})::int as bin, count(*) as n from _cases group by 1"
    )
    counts = {row["bin"]: row["n"] for row in log.rows(query, "cases")}
    return [
        {"least": n * width, "under": (n + 1) * width if n < _BINS else None, "case_count": counts.get(n, 0)}
        for n in range(max(counts) + 1)
    ]


def periods(log: Excerpt) -> tuple[str, list[Row]]:
    """The unit, and the cases by when they started: `first_day`, `last_day`, `case_count` and `median_seconds`."""
    (latest,) = log.rows("select max(started_at) as start from _cases", "cases")
    span = latest["start"] - totals(log)["started_at"]
    limits = {"day": 60, "week": 420, "month": 2200, "year": 36_500, "century": timedelta.max.days}
    unit = next(unit for unit, days in limits.items() if span.days <= days)
    # Every zone's offset is a whole number of quarters of an hour, and converting each case's time is slow.
    query = f"""
        with quarters as (
            select epoch_us(started_at) // 900000000 as quarter, duration_seconds from _cases
        ), calendar as (
            select quarter, date_trunc('{unit}', {log.log.day("to_timestamp(quarter * 900)")}) as begins
            from (select distinct quarter from quarters)
        ), counted as (
            select begins, count(*) as case_count, median(duration_seconds) as median_seconds
            from quarters join calendar using (quarter) group by begins
        )
        select {within_calendar("begins::date")} as first_day,
            {within_calendar(f"(begins + interval 1 {unit})::date - 1")} as last_day,
            coalesce(case_count, 0) as case_count, median_seconds
        from (select unnest(generate_series(min(begins), max(begins), interval 1 {unit})) as begins from counted)
        left join counted using (begins) order by begins"""
    return unit, log.rows(query, "cases")


def first_grouping(log: Excerpt, names: Sequence[str]) -> str:
    """The first of these attributes that sorts cases into groups: it has several values, and far fewer than cases."""
    most = max(min(totals(log)["case_count"], _SAMPLE) // 10, 20)
    for name in names:
        attribute = log.log.attribute(name)
        sample = f"select {attribute.text} as value from _{attribute.table} limit {_SAMPLE}"
        if 1 < log.rows(f"select count(distinct value) as n from ({sample})", attribute.table)[0]["n"] <= most:
            return name
    return names[0]


def by_attribute(log: Excerpt, name: str, containing: str, count: int) -> list[Row]:
    """For its commonest values, the cases that have them. A case can have several values of an event's attribute."""
    attribute = log.log.attribute(name)
    value = f"{attribute.text} as value"
    if attribute.table == "cases":
        valued, tables = f"select {value}, duration_seconds from _cases", ["cases"]
    else:
        valued = f"""
            select value, duration_seconds
            from (select distinct case_id, {value} from _events where {attribute.text} is not null)
            join (select case_id, duration_seconds from _cases) using (case_id)"""
        tables = ["cases", "events"]
    query = f"""
        select value, count(*) as case_count, median(duration_seconds) as median_seconds,
            count(*) over () as value_count,
            bool_and(try_cast(value as double) is not null or value is null) over () as numeric
        from ({valued}) where {_contains(["value"], containing)}
        group by value order by case_count desc, value limit {count}"""
    return log.rows(query, *tables)


def cases(log: Excerpt, containing: str, order: CaseOrder, first: int, count: int) -> list[Row]:
    """Those with the text in their id or an attribute, led by the one with that id. `attributes` is a list of text."""
    attributes = log.log.case_attributes
    exact = f"lower(case_id) = lower({duck.text(containing)}) desc, " if containing else ""
    query = f"""
        select case_id, started_at, ended_at, duration_seconds, event_count, variant_id,
            [{", ".join(f"{duck.name(name)}::varchar" for name in attributes)}]::varchar[] as attributes
        from _cases where {_contains(["case_id", *attributes], containing)}
        order by {exact}{_CASE_ORDERS[order]}, case_id limit {count} offset {first}"""
    return log.rows(query, "cases")


def _contains(columns: list[str], text: str) -> str:
    if not text:
        return "true"
    return " or ".join(f"contains(lower({duck.name(name)}::varchar), lower({duck.text(text)}))" for name in columns)
