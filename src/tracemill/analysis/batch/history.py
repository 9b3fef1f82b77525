"""One task beside its other runs and its neighbours, and every task's usual figures."""

from dataclasses import dataclass
from typing import Any, Literal

from tracemill import duck
from tracemill.analysis.batch import runs
from tracemill.analysis.batch.critical_steps import Step, critical_steps
from tracemill.analysis.batch.published import Batch
from tracemill.analysis.batch.runs import ENDS, LABEL, Mode, Task
from tracemill.duck import quote_literal
from tracemill.pipelines.workload.runtimes import RUNS_COUNTED

ATTEMPTS_SHOWN = 40
NEIGHBOURS_SHOWN = 20
TASKS_LISTED = 200

Order = Literal["longest", "slower", "name"]
_ORDERS: dict[Order, str] = {"longest": "expected_seconds desc", "slower": "over_seconds desc", "name": "name"}

Row = dict[str, Any]


@dataclass(frozen=True)
class Profile:
    task: Task
    usual: Row | None
    """The task's row of `runtimes`."""
    attempts: list[Row]
    """The task's finished attempts that are nearest to this one in time, the earliest first."""
    awaiting_seconds: float
    """The part of its runtime in which it waited for a task of another run. The usual figures leave that out."""
    critical_path: list[Step]
    predecessors: list[Row]
    successors: list[Row]


def profile(batch: Batch, task_id: str, mode: Mode) -> Profile | None:
    """Returns a task with its history and neighbours, or None if the batch has no such task."""
    db = batch.db
    task = runs.load(db, runs.run_of(quote_literal(task_id)), mode).get(task_id)
    if task is None:
        return None
    same = "false" if task.definition is None else f"definition = {quote_literal(task.definition)}"
    attempts = f"""
        select task_id, status, started_at, runtime_seconds from con where {same} and runtime_seconds is not null
        order by task_id <> {quote_literal(task_id)},
            abs(epoch(started_at) - {task.start or task.end or batch.loaded_at})
        limit {ATTEMPTS_SHOWN}
    """
    history = duck.rows(db, f"from ({attempts}) order by started_at, task_id")
    leaves = [one.task_id for one in (task, *task.children) if one.awaits_external and not one.children]
    released_at = _released_at(db, [*leaves, *(row["task_id"] for row in history if not task.children)], mode)
    for row in history:
        row["awaiting_seconds"] = max(released_at.get(row["task_id"], 0) - row["started_at"].timestamp(), 0)
    return Profile(
        task,
        usual=next(iter(duck.rows(db, f"from runtimes where {same}")), None),
        attempts=history,
        awaiting_seconds=max(released_at.get(task_id, 0) - task.start, 0) if task.start else 0,
        critical_path=critical_steps(task, released_at),
        predecessors=_neighbours(db, task_id, own="to_id", other="from_id"),
        successors=_neighbours(db, task_id, own="from_id", other="to_id"),
    )


def _released_at(db: duck.Connection, task_ids: list[str], mode: Mode) -> dict[str, float]:
    """Returns, for each of the tasks that waited for other runs, when the last thing that it waited for ended."""
    ends = f"select task_id, epoch(coalesce(ended_at, {ENDS[mode]})) as ends_at from con"
    query = f"""
        select to_id, max(awaited.ends_at) from dep
        join ({ends}) own on own.task_id = to_id join ({ends}) awaited on awaited.task_id = from_id
        where kind = 'external' and to_id in (select unnest(?::varchar[])) and awaited.ends_at <= own.ends_at
        group by to_id"""
    return dict(db.execute(query, [task_ids]).fetchall()) if task_ids else {}


def _neighbours(db: duck.Connection, task_id: str, *, own: str, other: str) -> list[Row]:
    return duck.rows(
        db,
        f"""
        select task_id, {LABEL} as name, workflow, depth, status, kind, condition, inferred, count(*) over () as total
        from dep join con on task_id = {other} where {own} = {quote_literal(task_id)}
        order by kind desc, coalesce(ended_at, expected_end) desc, task_id limit {NEIGHBOURS_SHOWN}
        """,
    )


def usual_figures(batch: Batch, search: str, order: Order) -> list[Row]:
    """Returns the tasks that match the search, each with its row of `runtimes`, recent runtimes and last id.

    A task with no such row has NULL figures. Its `recent` runtimes are those of its successes, such as retries.
    """
    return duck.rows(
        batch.db,
        f"""
        with recent as (
            select definition, arg_max(task_id, ended_at) as task_id, list(seconds order by ended_at) as recent,
                false as only_retries
            from recent_runtimes group by definition
            union all
            select definition, arg_max(task_id, (status = 'ok', coalesce(ended_at, due_at, '-infinity'), task_id)),
                list_reverse(
                    max_by(runtime_seconds, ended_at, {RUNS_COUNTED}) filter (status = 'ok' and runtime_seconds >= 0)
                ),
                bool_and(attempt > 1) filter (status = 'ok')
            from con anti join recent_runtimes using (definition) where definition is not null group by definition
        )
        select runtimes.* exclude (definition), definition, task_id, coalesce(recent, []) as recent, only_retries,
            recent[-1] - runtimes.expected_seconds as over_seconds, name, workflow, depth, count(*) over () as total
        from recent left join runtimes using (definition)
        join (select task_id, name, workflow, depth from con) using (task_id)
        where contains(lower(concat(workflow, ' ', name)), lower({quote_literal(search)}))
        order by {_ORDERS[order]}, workflow, name limit {TASKS_LISTED}
        """,
    )
