"""A log's tables in their usual order, and the rankings that the explorer shows."""

from dataclasses import replace
from typing import Literal

from tracemill.analysis.process.selection import Row, Selection
from tracemill.analysis.process.timing import Timing, average_of, measures
from tracemill.duck import quote_literal

PublishedTable = Literal["cases", "events", "variants", "edges", "activities", "totals", "violations", "deviations"]
CaseOrder = Literal["latest", "earliest", "longest", "shortest", "busiest"]

TABLES: dict[PublishedTable, str] = {
    "cases": "from cases order by case_id",
    "events": "from events order by case_id, seq",
    "variants": "from variants order by case_count desc, variant_id",
    "edges": "from edges order by count desc, source, target",
    "activities": "from activities order by count desc, activity",
    "totals": "from totals",
    "violations": "from violations order by case_id, check_name, seq",
    "deviations": "from deviations order by case_id, seq, kind desc, activity, element_id",
}
_CASE_ORDERS: dict[CaseOrder, str] = {
    "latest": "ended_at desc",
    "earliest": "started_at",
    "longest": "{value} desc",
    "shortest": "{value}",
    "busiest": "event_count desc",
}


def totals(selection: Selection) -> Row:
    return selection.rows(TABLES["totals"], "totals")[0]


def case_count(selection: Selection) -> int:
    return int(selection.rows("select count(*) as count from cases", "cases")[0]["count"])


def averages_of_measures(selection: Selection) -> dict[str, float | None]:
    """Returns the median or mean of each measure, over the cases that the selection's timing counts."""
    if not (names := measures(selection.log)):
        return {}
    averages = (f"{average_of(selection.log, name)}({replace(selection.timing, measure=name).value})" for name in names)
    (row,) = selection.rows(f"select [{', '.join(averages)}] as averages from cases", "cases")
    return dict(zip(names, row["averages"], strict=True))


def measured_counts(selection: Selection) -> Row:
    """Returns how many cases are `measured`, and so count in the medians, and how many are `open`."""
    is_open = "is_open" if selection.log.kpis.closed_by else "false"
    query = f"select count({selection.timing.value}) as measured, count(*) filter ({is_open}) as open from cases"
    return selection.rows(query, "cases")[0]


def activities(selection: Selection, count: int = 1000) -> list[Row]:
    """Returns the most frequent activities."""
    return selection.rows(f"{TABLES['activities']} limit {count:d}", "activities")


def variants(selection: Selection, first: int, count: int) -> list[Row]:
    """Returns one page of the variants, most frequent first."""
    # A whole log's variants are numbered in that order, so only their part of the file is read.
    part = "" if selection.filters else f"where variant_id <= {first + count:d}"
    query = f"from variants {part} order by case_count desc, variant_id limit {count:d} offset {first:d}"
    return selection.rows(query, "variants")


def variant_steps(selection: Selection, variant_id: int) -> list[str]:
    found = selection.rows(f"select activities from variants where variant_id = {variant_id:d}", "variants")
    return list(found[0]["activities"]) if found else []


def rework(selection: Selection, count: int) -> list[Row]:
    """Returns the activities that the most cases repeat, with the number of `repeats`."""
    query = "select *, count - case_count as repeats from activities where repeats > 0"
    return selection.rows(f"{query} order by rework_case_count desc, activity limit {count:d}", "activities")


def slowest_paths(selection: Selection, count: int) -> list[Row]:
    """Returns the paths that cause the most waiting in all, since one rare long wait matters little."""
    query = "select *, count * mean_seconds as total_seconds from edges where total_seconds > 0"
    return selection.rows(f"{query} order by total_seconds desc, source, target limit {count:d}", "edges")


def case_order(order: CaseOrder, timing: Timing, wanted_id: str = "") -> str:
    """Returns an ORDER BY clause for `cases`, which puts the case with `wanted_id` first."""
    exact = f"lower(case_id) = lower({quote_literal(wanted_id)}) desc, " if wanted_id else ""
    return f"order by {exact}{_CASE_ORDERS[order].format(value=timing.value)}, case_id"


def cases(selection: Selection, order: CaseOrder, wanted_id: str, first: int, count: int) -> list[Row]:
    """Returns one page of the cases. `attributes` is a list of text, and `value` is what the timing measures.

    An open case has an `open_seconds`, and the activity that it is `waiting_after`.
    """
    log, timing = selection.log, selection.timing
    attributes = ", ".join(column.as_text for column in log.case_attributes)
    query = f"""
        select case_id, started_at, ended_at, {replace(timing, closed_only=False).value} as value, event_count,
            variant_id, {"age_seconds" if log.kpis.closed_by else "null"} as open_seconds,
            [{attributes}]::varchar[] as attributes
        from (from cases {case_order(order, timing, wanted_id)} limit {count:d} offset {first:d})"""
    rows = selection.rows(query, "cases")
    if not (waiting := sorted({row["variant_id"] for row in rows if row["open_seconds"] is not None})):
        return rows
    query = f"select variant_id, activities[-1] as activity from variants where variant_id in {waiting}"
    last = {row["variant_id"]: row["activity"] for row in selection.rows(query, "variants")}
    return [row | {"waiting_after": last.get(row["variant_id"])} for row in rows]
