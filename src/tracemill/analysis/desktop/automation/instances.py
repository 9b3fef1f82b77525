"""The complete instances of a task, whether a run has published them or a suggested rule describes them."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from tracemill.analysis.desktop.totals import Row, Scope
from tracemill.duck import quote_identifiers, quote_literal
from tracemill.pipelines.taskmining.column_names import PAUSES
from tracemill.pipelines.taskmining.rules.settings import Task
from tracemill.pipelines.taskmining.tables import LABELED, SESSION

NO_WORK = (*PAUSES, *PAUSES.values(), "Alive")
SAMPLED_INSTANCES = 300
_SAMPLED_EVENTS = 30_000
_SESSION = quote_identifiers(SESSION)
_DRAW = f"hash({_SESSION}, FirstSeq)"


@dataclass(frozen=True)
class Instances:
    """Two queries with a row for each instance in a scope. Both have the session and `InstanceId`."""

    timed: str
    """Has `Day`, `DurationSeconds` and `ActiveSeconds`."""
    spans: str
    """Has `FirstSeq` and `LastSeq`."""


def of_defined_task(scope: Scope, task_id: int) -> Instances:
    timed = f"from {scope.rows('Task_Instances')} where TaskId = {task_id:d} and Status = 'complete'"
    spans = f"""
        select {_SESSION}, InstanceId, min(Seq) as FirstSeq, max(Seq) as LastSeq
        from {scope.scan("Tasks_Join")} semi join ({_sampled(timed)}) using (InstanceId) group by all"""
    return Instances(timed, spans)


def of_suggested_task(scope: Scope, task: Task) -> Instances:
    spans = scope.narrowed(f"""(
        select *, hash({_SESSION}, FirstSeq) as InstanceId, {scope.day_of("StartUTC")} as Day
        from ({instances_of(scope, task)}))""")
    # As for a defined task, what follows the last event does not count.
    timed = f"""
        select InstanceId, UserId, Day, DurationSeconds,
            coalesce(sum(ActiveSeconds) filter (Seq < LastSeq), 0) as ActiveSeconds
        from (select {_SESSION}, Seq, ActiveSeconds from {scope.scan(LABELED)})
        asof join (select *, FirstSeq as Seq from {spans}) using ({_SESSION}, Seq) group by all"""
    return Instances(timed, _sampled(f"from {spans}"))


def instances_of(scope: Scope, task: Task) -> str:
    """Returns a query for the complete instances of a suggested task, in all stored events.

    It gives the session, `FirstSeq`, `LastSeq`, `StartUTC` and `DurationSeconds`. A suggestion has no `max_gap`, and no
    event meets both its start and its end, so each end closes the starts since the end before it.
    """
    pick = "max" if task.restart else "min"
    return f"""
        with marks as (
            select {_SESSION}, Seq, TimestampUTC, {task.end.sql} as is_end from {scope.scan(LABELED)}
            where {task.start.sql} or {task.end.sql}
        )
        select {_SESSION}, {pick}(Seq) filter (not is_end) as FirstSeq, max(Seq) as LastSeq,
            {pick}(TimestampUTC) filter (not is_end) as StartUTC,
            epoch(max(TimestampUTC) - {pick}(TimestampUTC) filter (not is_end)) as DurationSeconds
        from (select *, count_if(is_end) over (partition by {_SESSION} order by Seq) - is_end::int as ended from marks)
        group by {_SESSION}, ended having bool_or(is_end) and not bool_and(is_end)"""


def sample_runs(scope: Scope, instances: Instances, columns: tuple[str, ...]) -> list[list[Row]]:
    """Returns the events of a fair sample of the instances, with those of `columns` that any stored event has.

    The sample depends on the instances' places alone, so a suggestion keeps its score once it is a defined task.
    """
    stored = scope.db.sql(f"from {scope.scan(LABELED)}").columns
    wanted = quote_identifiers(name for name in columns if name in stored)
    events = scope.db.sql(f"""
        with spans as (
            select *, row_number() over (order by {_DRAW}) as run, least(LastSeq - FirstSeq + 1, {_SAMPLED_EVENTS}) as n
            from ({instances.spans}) qualify sum(n) over (order by {_DRAW}) - n < {_SAMPLED_EVENTS}
        )
        select run, {wanted} from {scope.scan(LABELED)}
        join (select {_SESSION}, run, unnest(range(FirstSeq, FirstSeq + n)) as Seq from spans) using ({_SESSION}, Seq)
        where EventType not in ({", ".join(map(quote_literal, NO_WORK))}) order by run, Seq""").to_arrow_table()
    filled = events.select([name for name in events.column_names if events[name].null_count < len(events)])
    return [list(run) for _, run in groupby(filled.to_pylist(), itemgetter("run"))]


def _sampled(instances: str) -> str:
    return f"{instances} order by hash({_SESSION}, StartUTC), InstanceId limit {SAMPLED_INSTANCES}"
