"""Cases, variants and the map, from the ordered events in `_events`."""

from tracemill.duck import quote_identifiers
from tracemill.pipelines.eventlog.cases import CASE_COLUMNS
from tracemill.pipelines.eventlog.kpis.rework import is_rework, rework_count
from tracemill.pipelines.eventlog.quantiles import Aggregation, in_memory

_MEDIAN = {"median_seconds": 0.5}

# DuckDB is slow to collect an ordered list for each of a million cases. So cases are grouped by a sum of
# 64-bit hashes of their steps, and a list is made for one case of each variant.
_STEP = "hash(xor(hash(activity), hash(seq)))"
STEPS_OF_A_VARIANT = f"list_sum(list_transform(activities, lambda activity, seq: {_STEP}))"
CASE_FACTS = f"""
    select case_id, min(least(start, time)) as started_at, max(greatest(start, time)) as ended_at,
        (epoch_us(ended_at) - epoch_us(started_at)) / 1e6 as duration_seconds,
        count(*) as event_count, sum({_STEP}) as steps
    from (select case_id, seq, activity, time, start from _events) group by case_id"""

_WITH_ACTIVITIES = """
    with examples as materialized ({examples}), listed as (
        select case_id, list_transform(list_sort(list((seq, activity))), lambda step: step[2]) as activities
        from _events semi join examples using (case_id) group by case_id
    )
    select * exclude (case_id) from examples join listed using (case_id)"""

PATHS = _WITH_ACTIVITIES.format(examples="select steps, event_count, min(case_id) as case_id from _cases group by all")

CASES = f"""
    select {quote_identifiers(CASE_COLUMNS)}
    from _cases join (select variant_id, steps, event_count from _variants) using (steps, event_count)"""

VARIANTS = "select variant_id, activities, case_count, median_seconds from _variants order by variant_id"


def ranked_variants(aggregate: Aggregation = in_memory, *, from_paths: bool = False) -> str:
    """Returns a query for the variants, the most frequent first. With `from_paths`, it does not read `_events`."""
    keys, count = ["steps", "event_count"], "count(*) as case_count"
    if from_paths:
        counted = aggregate("_cases", keys, count, "duration_seconds", _MEDIAN)
        listed = f"from ({counted}) join _paths using (steps, event_count)"
    else:
        counted = aggregate("_cases", keys, f"{count}, min(case_id) as case_id", "duration_seconds", _MEDIAN)
        listed = _WITH_ACTIVITIES.format(examples=counted)
    return f"select row_number() over (order by case_count desc, activities) as variant_id, * from ({listed})"


def edges(aggregate: Aggregation) -> str:
    steps = "(select previous_activity as source, activity as target, wait_seconds from _events where seq > 1)"
    figures = f"count(*) as count, {_mean('wait_seconds')}"
    counted = aggregate(steps, ["source", "target"], figures, "wait_seconds", _MEDIAN)
    return f"from ({counted}) order by count desc, source, target"


def activities(aggregate: Aggregation, rework: tuple[str, ...]) -> str:
    seconds = "greatest(epoch_us(time) - epoch_us(start), 0) / 1e6"
    timed = aggregate("(from _events where start is not null)", ["activity"], "count(*) as timed", seconds, _MEDIAN)
    return f"""
        with steps as (
            select variant_id, case_count, len(activities) as length,
                unnest(activities) as activity, generate_subscripts(activities, 1) as seq
            from _variants
        ), by_variant as (
            select activity, variant_id, case_count, count(*) as repeats,
                min(seq) = 1 as starts, bool_or(seq = length) as ends
            from steps group by activity, variant_id, case_count
        ), counted as (
            select activity, sum(case_count * repeats)::bigint as count, sum(case_count)::bigint as case_count,
                sum(if(starts, case_count, 0))::bigint as start_count,
                sum(if(ends, case_count, 0))::bigint as end_count,
                sum(if({is_rework(rework, "activity", "repeats")}, case_count, 0))::bigint as rework_case_count
            from by_variant group by activity
        )
        select counted.*, median_seconds from counted left join ({timed}) using (activity)
        order by count desc, activity"""


def totals(aggregate: Aggregation, rework: tuple[str, ...]) -> str:
    figures = f"""
        count(*) as case_count, coalesce(sum(event_count), 0)::bigint as event_count,
        min(started_at) as started_at, max(ended_at) as ended_at, {_mean("duration_seconds")}"""
    of_cases = aggregate("_cases", [], figures, "duration_seconds", _MEDIAN | {"p90_seconds": 0.9})
    return f"""
        with of_variants as (
            select count(*) as variant_count,
                coalesce(sum(case_count) filter ({rework_count(rework)} > 0), 0)::bigint
                    as rework_case_count
            from _variants
        )
        -- It falls on a tenth of a microsecond. Beyond that, digits depend on how the processor interpolates.
        select * exclude (median_seconds, p90_seconds), median_seconds, round(p90_seconds, 7) as p90_seconds
        from ({of_cases}), of_variants"""


def _mean(seconds: str) -> str:
    """Returns SQL for a mean. It sums whole microseconds, so the result does not depend on how the log was split."""
    return f"avg(({seconds} * 1e6)::bigint) / 1e6 as mean_seconds"
