"""How long cases take, and how long they take from one activity to another."""

import math
from collections.abc import Callable, Sequence

import pyarrow as pa

from tracemill.analysis.formatting import rounded
from tracemill.analysis.process.filters import Pair
from tracemill.analysis.process.selection import Row, Selection
from tracemill.analysis.process.timing import format_of

Select = Callable[[str], pa.Table]

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_ROUND_SECONDS = (
    *(1, 2, 5, 10, 15, 30),
    *(n * _MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * _HOUR for n in (1, 2, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 3, 5, 7, 14, 30, 60, 90, 180, 365)),
)
_BINS = 30
TAIL_SHARE = 0.2


def histogram(selection: Selection) -> list[Row]:
    """Returns bins of what the selection's timing measures, with `low`, `high` and `case_count`.

    Each includes its `low`. The bin of a long tail lacks one of its limits.
    """
    (totals,) = selection.rows("from totals", "totals")
    timing, values = selection.timing, f"select {selection.timing.value} as seconds from cases"

    def select(query: str) -> pa.Table:
        return selection.select(query, "cases")

    if timing.measure is None or totals["p90_seconds"] is None:
        return _histogram(select, values, totals["p90_seconds"], "floor({})")
    limits = _limits(selection, totals["p90_seconds"])
    counts = _counts_by_bin(select, bin_number("seconds", limits), values)
    ends = [None, *limits, None]
    return [
        {"low": ends[n], "high": ends[n + 1], "case_count": counts.get(n, 0)}
        for n in range(0 if 0 in counts else 1, max(counts) + 1)
    ]


def bin_number(value: str, limits: Sequence[float]) -> str:
    """Returns SQL for how many of the rising limits a value has reached."""
    tests = "".join(f" when {value} < {float(limit)!r}::double then {n}" for n, limit in enumerate(limits))
    return f"case {tests} else {len(limits)} end" if limits else "0"


def tail_limit(selection: Selection) -> float | None:
    """Returns a round value from which about the highest fifth of the cases lie, or None if all have the same."""
    values = f"select {selection.timing.value} as value from cases"
    # Where most cases have the least value, as with a count, the tail starts at the next one.
    query = f"""
        with measured as ({values})
        select greatest(-quantile_disc(-value, {TAIL_SHARE}), min(value) filter (value > least)) as start,
            min(value) as least, max(value) as most
        from measured, (select min(value) as least from measured)"""
    start, least, most = selection.rows(query, "cases")[0].values()
    if least == most:
        return None
    is_time = format_of(selection.log, selection.timing.column) == "duration"
    limit = round(rounded(start), 6) if is_time else float(f"{start:.3g}")
    return float(limit if least < limit <= most and abs(limit - start) <= (most - least) / 100 else start)


def time_between(selection: Selection, pair: Pair) -> pa.Table:
    """Returns one row on the time from each case's first event of one activity to the first of the other after it."""
    query = """
        select count(seconds) as case_count, count(*) - count(seconds) as unreached_case_count,
            min(seconds) as min_seconds, median(seconds) as median_seconds, avg(seconds) as mean_seconds,
            quantile_cont(seconds, 0.9) as p90_seconds, max(seconds) as max_seconds
        from spans"""
    return selection.select_spans(query, pair)


def time_between_histogram(selection: Selection, pair: Pair) -> list[Row]:
    """Like `histogram`, but each bin includes its `high`, as a filter's `within` does."""
    p90_seconds = time_between(selection, pair)["p90_seconds"][0].as_py()
    return _histogram(lambda query: selection.select_spans(query, pair), "from spans", p90_seconds, "ceil({}) - 1")


def _limits(selection: Selection, p90: float) -> list[float]:
    """Returns round limits for the bins of a measure, which may be a fraction, a count or below zero."""
    column = selection.log.column(selection.timing.column, "cases")
    spread = "min(value) as least, quantile_cont(value, 0.1) as p10, max(value) as most"
    query = f"select {spread} from (select {selection.timing.value} as value from cases)"
    least, p10, most = selection.rows(query, "cases")[0].values()
    margin = (p90 - p10) / 2 or most - least
    low, high = max(least, p10 - margin), min(most, p90 + margin)
    reach = (high - low) or abs(high) or 1
    width: float
    if format_of(selection.log, column.name) == "duration":
        width = _round_seconds(reach)
    else:
        power = 10.0 ** math.floor(math.log10(reach) - math.log10(_BINS))
        width = next(power * step for step in (1, 2, 5, 10, 20) if power * step * _BINS >= reach)
        width = max(width, 1) if pa.types.is_integer(column.type) else width
    first = math.floor(low / width)
    return sorted({float(f"{(first + n) * width:.15g}") for n in range(_BINS + 2)})


def _counts_by_bin(select: Select, number: str, seconds: str) -> dict[int, int]:
    query = f"select {number} as bin, count(*) as count from ({seconds}) where seconds is not null group by 1"
    return {row["bin"]: row["count"] for row in select(query).to_pylist()}


def _round_seconds(reach: float) -> int:
    """Returns a round width at which the bins cover this many seconds."""
    return next((size for size in _ROUND_SECONDS if size * _BINS >= reach), math.ceil(reach / _BINS / _DAY) * _DAY)


def _histogram(select: Select, seconds: str, p90_seconds: float | None, rounding: str) -> list[Row]:
    if p90_seconds is None:
        return []
    width = _round_seconds(1.5 * p90_seconds)
    number = f"least(greatest({rounding.format(f'seconds / {width}')}, 0), {_BINS})::int"
    counts = _counts_by_bin(select, number, seconds)
    return [
        {"low": n * width, "high": (n + 1) * width if n < _BINS else None, "case_count": counts.get(n, 0)}
        for n in range(max(counts) + 1)
    ]
