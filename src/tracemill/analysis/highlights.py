"""A few headline figures of each kind of pipeline, for the demo's tour."""

from typing import Any

from tracemill import duck
from tracemill.store.snapshot import Snapshot

Row = dict[str, Any]


def log_size(published: Snapshot, log: str) -> Row:
    """Returns the numbers of `cases`, `events` and `variants`, and the `median_seconds` of a case."""
    query = """
        select count(*) as cases, sum(event_count)::bigint as events, max(variant_id) as variants,
            median(duration_seconds) as median_seconds
        from {table}"""
    return _rows(published, log, "cases", query)[0]


def longest_waits(published: Snapshot, log: str, count: int) -> list[Row]:
    """Returns the rows of `edges` on which all cases together wait longest."""
    return _rows(published, log, "edges", f"from {{table}} order by count * mean_seconds desc limit {count:d}")


def conforming_share(published: Snapshot, log: str) -> float:
    """Returns the share of cases that follow the log's model."""
    query = "select coalesce(avg((deviation_count = 0)::int), 0) as share from {table}"
    return float(_rows(published, log, "cases", query)[0]["share"])


def commonest_deviations(published: Snapshot, log: str, count: int) -> list[Row]:
    """Returns the `activity` and `kind` of the deviations that the most `cases` have."""
    query = "select activity, kind, count(distinct case_id) as cases from {table} group by all order by 3 desc, 1, 2"
    return _rows(published, log, "deviations", f"{query} limit {count:d}")


def task_outcomes(published: Snapshot, pipeline: str) -> Row:
    """Returns the `people` who did tasks, the `complete` and `incomplete` instances, and the `median_seconds`."""
    query = """
        select count(distinct UserId) as people, count(*) filter (Status = 'complete') as complete,
            count(*) - complete as incomplete, median(DurationSeconds) filter (Status = 'complete') as median_seconds
        from {table}"""
    return _rows(published, pipeline, "Task_Instances", query)[0]


def busiest_paste_flow(published: Snapshot, pipeline: str) -> Row | None:
    """Returns the `FromApplication` and `ToApplication` with the most pastes, and their `count`."""
    query = """
        select FromApplication, ToApplication, sum(Count)::bigint as count
        from {table} group by all order by 3 desc limit 1"""
    return next(iter(_rows(published, pipeline, "Copy_Paste_Flows", query)), None)


def last_overrun(published: Snapshot, pipeline: str) -> Row | None:
    """Returns the latest `workflow` that ended after its deadline, with its `due_at` and `seconds_late`."""
    query = """
        select workflow, due_at, epoch(ended_at - due_at) as seconds_late
        from {table} where ended_at > due_at order by due_at desc limit 1"""
    return next(iter(_rows(published, pipeline, "deadlines", query)), None)


def next_to_end(published: Snapshot, pipeline: str) -> Row | None:
    """Returns the `name` and `seconds_left` of the running workflow that is expected to end first."""
    query = """
        select name, greatest(epoch(expected_end - now()), 0) as seconds_left
        from {table} where phase = 'active' and parent_id is null order by expected_end limit 1"""
    return next(iter(_rows(published, pipeline, "con", query)), None)


def _rows(published: Snapshot, pipeline: str, table: str, query: str) -> list[Row]:
    with published.reading() as db:
        return duck.rows(db, query.format(table=published.scan(published.find(pipeline, table))))
