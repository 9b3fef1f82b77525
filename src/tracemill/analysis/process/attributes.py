"""The cases that have each value of an attribute, or each band of a numeric one, and how long they take."""

from collections.abc import Sequence
from itertools import pairwise

import pyarrow as pa

from tracemill.analysis.process.columns import LogColumn
from tracemill.analysis.process.filters import Column
from tracemill.analysis.process.published import LINK_COLUMNS
from tracemill.analysis.process.selection import Selection, Table
from tracemill.duck import quote_literal

_SAMPLE = 10_000
_BANDS = 8
_CODE_DIGITS = 3
_CODE_REPEATS = 5
_MOST_VALUES_WITHOUT_BANDS = 12


def first_grouping(selection: Selection, columns: Sequence[LogColumn]) -> LogColumn:
    """Returns the first column that sorts cases into groups: it has several values, and far fewer than cases.

    The columns that the settings define come last.
    """
    columns = sorted(columns, key=lambda column: column.name in selection.log.kpis.columns)
    (totals,) = selection.rows("from totals", "totals")
    most = max(min(totals["case_count"], _SAMPLE) // 10, 20)
    return next((column for column in columns if 1 < _sampled(selection, column)["values"] <= most), columns[0])


def suits_bands(selection: Selection, column: LogColumn) -> bool:
    """Whether the column holds many different numbers."""
    if not (column.is_number or column.is_text):
        return False
    return _sampled(selection, column)["values"] > _MOST_VALUES_WITHOUT_BANDS and holds_numbers(selection, column)


def holds_numbers(selection: Selection, column: LogColumn) -> bool:
    """Whether the column holds numbers, if only as text. A leading zero shows that they are codes."""
    if not column.is_text or selection.log.non_number(column) is not None:
        return column.is_number
    sampled = _sampled(selection, column)
    return sampled["values"] > 0 and not sampled["codes"]


def holds_codes(selection: Selection, column: LogColumn) -> bool:
    """Whether a column's numbers name things, as those of plants do, so that their sum means nothing.

    Its name can show that. So can text that always has the same number of digits, and whose values keep recurring.
    """
    if column.name in LINK_COLUMNS or column.name == "resource" or column.name.lower().endswith("_id"):
        return True
    if not column.is_text:
        return False
    sampled = _sampled(selection, column)
    return sampled["digits"] >= _CODE_DIGITS and sampled["count"] >= _CODE_REPEATS * sampled["values"]


def by_value(selection: Selection, column: LogColumn, containing: str = "", count: int | None = None) -> pa.Table:
    """Returns `value, case_count, median_seconds` for the commonest values. `value_count` counts all values.

    The cases that have no value always get their row, however few they are.
    Here and in `by_band`, a rate or a count has `mean_seconds` in place of the median.
    """
    matches = f"where contains(lower(value), lower({quote_literal(containing)}))" if containing else ""
    query = f"""
        select value, count(*) as case_count, {selection.average}(measured) as {selection.average}_seconds,
            count(*) over () as value_count
        from ({_cases_with(selection, column, column.as_text)}) {matches}
        group by value order by value is not null, case_count desc, value limit {count or "all"}"""
    return selection.select(f"from ({query}) order by case_count desc, value", *_tables(column))


def by_band(selection: Selection, column: LogColumn) -> pa.Table:
    """Returns `low, high, case_count, median_seconds` for bands with round limits and about as many values each.

    The first has no `low` and the last no `high`. A row with neither holds the cases that have no value.
    """
    shares = [n / _BANDS for n in range(1, _BANDS)]
    number = f"{column.as_number}::double"
    spread = f"select quantile_disc({number}, {shares}) as limits, min({number}) as least from {column.table}"
    (found,) = selection.rows(f"{spread} where isfinite({number})", column.table)
    limits = _round_limits(found["limits"] or [], found["least"])
    bands = ", ".join(f"({n}, {low}, {high})" for n, (low, high) in enumerate(pairwise(["null", *limits, "null"])))
    # With the test that a band's filter uses, so that the two agree on a value at the limit.
    band = " + ".join(f"{column.is_in_range(Column(column=column.name, low=limit))}::int" for limit in limits)
    query = f"""
        select low::double as low, high::double as high, count(*) as case_count,
            {selection.average}(measured) as {selection.average}_seconds
        from ({_cases_with(selection, column, band)})
        left join (values {bands}) bands(value, low, high) using (value)
        group by value, low, high order by value"""
    return selection.select(query, *_tables(column))


def _round_limits(quantiles: Sequence[float], least: float | None) -> list[float]:
    """Returns the quantiles with two significant digits, or with more where that would leave too few different ones."""
    distinct = {limit for limit in quantiles if limit != least}
    for digits in range(2, 18):
        limits = {float(f"{limit:.{digits}g}") for limit in distinct}
        if len(limits) > len(distinct) * 0.7:
            return sorted(limits)
    return [least or 0]


def _cases_with(selection: Selection, column: LogColumn, value: str) -> str:
    """Returns a query for `value, measured`. A case has a row for each of its values, or one with NULL."""
    measured = f"{selection.timing.value} as measured"
    if column.table == "cases":
        return f"select {value} as value, {measured} from cases"
    values = f"select distinct case_id, {value} as value from events where {column.as_text} is not null"
    return f"""
        select value, measured from (select case_id, {measured} from cases)
        left join ({values}) using (case_id)"""


def _tables(column: LogColumn) -> list[Table]:
    return ["cases"] if column.table == "cases" else ["cases", "events"]


def _sampled(selection: Selection, column: LogColumn) -> dict[str, int]:
    sample = f"select {column.as_text} as value from {column.table} where {column.as_text} is not null limit {_SAMPLE}"
    counts = r"count(distinct value) as values, count(*) filter (regexp_matches(value, '^0\d')) as codes"
    same_length = r"bool_and(regexp_full_match(value, '\d+')) and min(length(value)) = max(length(value))"
    digits = f"if({same_length}, min(length(value)), 0) as digits"
    return selection.rows(f"select count(*) as count, {counts}, {digits} from ({sample})", column.table)[0]
