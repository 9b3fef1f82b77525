"""Cases, variants and the map, from the ordered events in `_events`."""

from tracemill import duck
from tracemill.pipelines.eventlog.cases import CASE_COLUMNS

# DuckDB is slow to collect an ordered list for each of a million cases. So cases are grouped by a sum of
# 64-bit hashes of their steps, and a list is made for one case of each variant.
PREPARE = """
    create temp table _cases as
    select case_id, min(least(start, time)) as started_at, max(greatest(start, time)) as ended_at,
        (epoch_us(ended_at) - epoch_us(started_at)) / 1e6 as duration_seconds,
        count(*) as event_count, sum(hash(xor(hash(activity), hash(seq)))) as steps
    from _events group by case_id;

    create temp table _variants as
    with counted as (
        select steps, event_count, count(*) as case_count, min(case_id) as case_id,
            median(duration_seconds) as median_seconds
        from _cases group by all
    ), listed as (
        select case_id, list_transform(list_sort(list((seq, activity))), lambda step: step[2]) as activities
        from _events semi join counted using (case_id) group by case_id
    )
    select row_number() over (order by case_count desc, activities) as variant_id, *
    from counted join listed using (case_id);
"""

CASES = f"""
    select {duck.names(CASE_COLUMNS)}
    from _cases join (select variant_id, steps, event_count from _variants) using (steps, event_count)"""

VARIANTS = "select variant_id, activities, case_count, median_seconds from _variants order by variant_id"

EDGES = """
    select previous_activity as source, activity as target, count(*) as count,
        avg(wait_seconds) as mean_seconds, median(wait_seconds) as median_seconds
    from _events where seq > 1 group by all order by count desc, source, target"""

ACTIVITIES = """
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
            sum(if(starts, case_count, 0))::bigint as start_count, sum(if(ends, case_count, 0))::bigint as end_count,
            sum(if(repeats > 1, case_count, 0))::bigint as rework_case_count
        from by_variant group by activity
    ), timed as (
        select activity, median(greatest(epoch_us(time) - epoch_us(start), 0) / 1e6) as median_seconds
        from _events where start is not null group by activity
    )
    from counted left join timed using (activity) order by count desc, activity"""

TOTALS = """
    with of_cases as (
        select count(*) as case_count, coalesce(sum(event_count), 0)::bigint as event_count,
            min(started_at) as started_at, max(ended_at) as ended_at, avg(duration_seconds) as mean_seconds,
            quantile_cont(duration_seconds, [0.5, 0.9]) as quantiles
        from _cases
    ), of_variants as (
        select count(*) as variant_count,
            coalesce(sum(case_count) filter (list_unique(activities) < len(activities)), 0)::bigint as rework_case_count
        from _variants
    )
    select * exclude (quantiles), quantiles[1] as median_seconds, quantiles[2] as p90_seconds
    from of_cases, of_variants"""
