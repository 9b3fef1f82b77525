"""Explains why a run is late: what stopped it, and where time was lost on the way to its end."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from tracemill import duck
from tracemill.analysis.batch import runs
from tracemill.analysis.batch.runs import RUN, Task
from tracemill.duck import quote_literal

_STOPPED = ("failed", "cancelled", "blocked")
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Loss:
    task: Task
    kind: Literal["started late", "waited", "retried", "ran long"]
    seconds: float


@dataclass(frozen=True)
class Delay:
    run: Task
    stopped: list[Task]
    losses: list[Loss]
    """Where time was lost, largest first. Losses under a twentieth of the largest are left out."""
    seconds_late_anyway: float
    """How late it would be with no loss at all."""


def explain(db: duck.Connection, run_ids: Collection[str]) -> dict[str, Delay]:
    """Returns the delay of each of the runs, which must be top-level rows that have a deadline."""
    if not run_ids:
        return {}
    tasks = runs.load(db, _with_upstream(run_ids))
    first_starts = runs.first_starts(tasks.values())
    return {run_id: _delay(tasks[run_id], first_starts) for run_id in run_ids}


def _with_upstream(run_ids: Collection[str]) -> str:
    """Returns a query for the runs, and for those that were still keeping them waiting once they were due."""
    return f"""
        with recursive waits as materialized (
            select waiting.run, awaited.run as awaited from dep
            join (select task_id as to_id, {RUN} as run from con) waiting using (to_id)
            join (select task_id as from_id, {RUN} as run, coalesce(ended_at, expected_end) as ends_at from con) awaited
                using (from_id)
            where kind = 'external' and ends_at > dep.due_at
        ),
        reached as (
            {runs.run_of(", ".join(map(quote_literal, run_ids)))}
            union select awaited from reached join waits using (run)
        )
        from reached
    """


def _delay(run: Task, first_starts: dict[Task, float]) -> Delay:
    late = (run.end or 0) - (run.deadline or 0)
    chain = dict(_chain(run))
    suspects = dict.fromkeys([*run.family(), *chain]) if run.status != "ok" else {}
    stopped = [task for task in suspects if _is_stopped(task) and not any(map(_is_stopped, task.children))]
    if late <= 0:
        return Delay(run, stopped, [], 0)
    losses = [loss for task, ready in chain.items() for loss in _losses(task, ready, first_starts) if loss.seconds >= 1]
    lost = sum(loss.seconds for loss in losses)
    losses.sort(key=lambda loss: -loss.seconds)
    notable = [loss for loss in losses if loss.seconds >= _LEAST_SHARE * losses[0].seconds]
    return Delay(run, stopped, notable, max(late - lost, 0))


def _is_stopped(task: Task) -> bool:
    return task.is_latest and task.status in _STOPPED


def _chain(run: Task) -> Iterator[tuple[Task, float]]:
    """Walks back from the run's end, and yields each task with the time when it could have begun.

    Unlike a critical path, it follows dependencies into other runs. A run itself stands for its own start.
    """
    task, seen = _last_within(run), set()
    while task not in seen:
        seen.add(task)
        top, *below = task.lineage
        opened, until = (top.start, task.end) if below else (top.due, top.start if top.children else top.end)
        if opened is None or until is None:
            return
        ends = {other: other.end for holder in below or [top] for other, _ in holder.after if other.end is not None}
        awaited = max((other for other in ends if opened < ends[other] <= until), key=ends.__getitem__, default=None)
        yield task, ends[awaited] if awaited else opened
        task = _last_within(awaited) if awaited else top


def _last_within(task: Task) -> Task:
    last = [child for child in task.children if child.is_critical]
    return _last_within(max(last, key=lambda child: child.end or 0)) if last else task


def _losses(task: Task, ready: float, first_starts: dict[Task, float]) -> Iterator[Loss]:
    if task.start is None or task.end is None:
        return
    # A sensor starts before it is ready.
    first, last = max(first_starts.get(task, task.start), ready), max(task.start, ready)
    yield Loss(task, "waited" if task.parent else "started late", first - ready - task.usual_wait)
    yield Loss(task, "retried", last - first)
    if not task.children and task.usual_seconds is not None:
        yield Loss(task, "ran long", task.end - last - task.usual_seconds)
