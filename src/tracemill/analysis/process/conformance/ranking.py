"""The deviations of some cases in words, with how many cases have each and how much longer those take."""

import json

import pyarrow as pa

from tracemill.analysis.process.conformance import deviations, published_model
from tracemill.analysis.process.selection import Row, Selection

SCHEMA = pa.schema(
    {
        "deviation": pa.string(),
        "place": pa.string(),
        "kind": pa.string(),
        "activity": pa.string(),
        "case_count": pa.int64(),
        "share": pa.float64(),
        "count": pa.int64(),
        "added_seconds": pa.float64(),
        "total_added_seconds": pa.float64(),
        "filter": pa.string(),
    }
)
# The rank-sum test's limit for 5%, on both sides.
_BEYOND_CHANCE = 1.96


def ranked_deviations(selection: Selection) -> pa.Table:
    """Returns a row for each activity and kind of deviation, those with the most cases first."""
    published_model.require_model(selection.log)

    def compute() -> pa.Table:
        with selection.reading("cases") as db:
            rows = db.sql(_query(selection)).to_arrow_table().to_pylist()
        return pa.Table.from_pylist([row | _words(row) for row in rows], SCHEMA)

    return selection.remembered("ranked deviations", compute)


def _query(selection: Selection) -> str:
    log = selection.log
    # Filters on events number the variants anew, and deviations go by the published ones.
    return f"""
        with chosen as materialized (
            select case_id, published.variant_id, own.duration_seconds,
                {"own.is_open" if log.kpis.closed_by else "false"} as is_open
            from cases own join {log.scan("cases")} published using (case_id)
            where published.deviation_count is not null
        ), found as materialized (
            from {deviations.with_neighbours(log)}
            join (select variant_id, count(*) as cases from chosen group by variant_id) using (variant_id)
        ), distinct_found as (
            select kind, activity, variant_id, cases, count(*) as times from found group by all
        ), counted as (
            select kind, activity, sum(cases) as case_count, sum(cases * times) as count
            from distinct_found group by all
        ), commonest as (
            select kind, activity, neighbour, seq < due_seq as is_early, sum(cases) as count_there from found
            group by kind, activity, neighbour, is_early
            qualify row_number() over (partition by kind, activity order by count_there desc, neighbour, is_early) = 1
        ), timed as ({_ADDED_TIME})
        select * replace (case_count::bigint as case_count, count::bigint as count),
            case_count / (select count(*) from chosen) as share, added_seconds * closed_count as total_added_seconds
        from counted join commonest using (kind, activity) left join timed using (kind, activity)
        order by case_count desc, count desc, activity, kind"""


# The closed cases are sorted once. A deviation's other cases are never listed: the n-th quickest of them has the
# position n, plus the number of the deviation's own cases that come before it.
_ADDED_TIME = f"""
    with closed as materialized (
        select variant_id, duration_seconds, count(*) over () as all_count,
            row_number() over (order by duration_seconds, case_id) as position,
            rank() over (order by duration_seconds) + (count(*) over (partition by duration_seconds) - 1) / 2 as rank
        from chosen where not is_open
    ), members as (
        select kind, activity, duration_seconds, rank, all_count,
            all_count - count(*) over (partition by kind, activity) as other_count,
            position - row_number() over (partition by kind, activity order by position) as quicker_others
        from distinct_found join closed using (variant_id)
    ), sides as (
        select kind, activity, count(*) as closed_count, median(duration_seconds) as own_median,
            (other_count + 1) // 2 + count(*) filter (quicker_others < (other_count + 1) // 2) as lower_middle,
            other_count // 2 + 1 + count(*) filter (quicker_others < other_count // 2 + 1) as upper_middle,
            (avg(rank) - (all_count + 1) / 2) / sqrt(other_count * (all_count + 1) / 12 / count(*)) as z
        from members where other_count > 0 group by kind, activity, all_count, other_count
    )
    select kind, activity, closed_count,
        own_median - (below.duration_seconds + above.duration_seconds) / 2 as added_seconds
    from sides join closed below on below.position = lower_middle join closed above on above.position = upper_middle
    where abs(z) >= {_BEYOND_CHANCE} and z * added_seconds > 0"""


def _words(row: Row) -> Row:
    spec = {"deviation": row["activity"], "kind": row["kind"]}
    return {
        "deviation": deviations.in_words(row["activity"], row["kind"]),
        "place": _place(row),
        "filter": json.dumps(spec, ensure_ascii=False),
    }


def _place(row: Row) -> str:
    """Says where in a case the deviation most often lies."""
    neighbour, part = row["neighbour"], row["count_there"] / row["count"]
    how_often = "Always" if part == 1 else "Mostly" if part > 0.5 else "Most often"
    if row["kind"] == "out_of_order":
        timing, side = ("early", "before") if row["is_early"] else ("late", "after")
        return f"{how_often} too {timing}" + (f", {side} {neighbour}" if neighbour else "")
    if row["kind"] == "skipped":
        return f"{how_often} due {f'before {neighbour}' if neighbour else 'by the end of the case'}"
    if neighbour == row["activity"]:
        return f"{how_often} twice in a row"
    return f"{how_often} {f'after {neighbour}' if neighbour else 'as the first step'}"
