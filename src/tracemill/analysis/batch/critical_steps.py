"""Splits a parent's runtime along its critical path, into parts that add up to that runtime."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from tracemill.analysis.batch.runs import Task, first_starts

Kind = Literal["waiting", "retrying", "awaiting", "running", "closing"]

_SHORTEST_PAUSE = 0.0005


@dataclass(frozen=True)
class Step:
    """A stretch of the parent's time, and the task that it is spent on.

    A task is `waiting` to start, `retrying` from its first attempt to its last, `awaiting` a task of another run as a
    sensor does, or `running`. The parent is `closing` after its last child has ended.
    """

    task: Task
    kind: Kind
    seconds: float
    overlaps: bool = False
    """Whether the task also ran outside this stretch, as when two paths tie."""


def critical_steps(parent: Task, released_at: Mapping[str, float]) -> list[Step]:
    """Returns the steps in order. `released_at` has, by id, when the task that a sensor awaited ended."""
    path = [(task, task.end) for task in parent.children if task.is_critical and task.end is not None]
    if not path or parent.start is None or parent.end is None:
        return []
    path.sort(key=lambda step: (step[1], step[0].seconds or 0))
    retried_since, steps, reached = first_starts(parent.children), [], parent.start
    for task, end in path:
        for kind, begins, ends in _stretches(task, end, retried_since.get(task), released_at.get(task.task_id)):
            seconds = max(min(ends, parent.end) - reached, 0)
            if kind == "running":
                steps.append(Step(task, kind, seconds, overlaps=ends - begins - seconds >= 1))
            elif seconds >= _SHORTEST_PAUSE:
                steps.append(Step(task, kind, seconds))
            reached += seconds
    if parent.end - reached >= _SHORTEST_PAUSE:
        steps.append(Step(parent, "closing", parent.end - reached))
    return steps


def _stretches(
    task: Task, end: float, retried_since: float | None, released_at: float | None
) -> Iterator[tuple[Kind, float, float]]:
    start = end if task.start is None else task.start
    first, working = min(retried_since or start, start), max(released_at or start, start)
    yield "waiting", first, first
    yield "retrying", first, start
    yield "awaiting", start, working
    yield "running", working, end
