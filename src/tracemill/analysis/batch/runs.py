"""Whole runs as trees of tasks, with the times and critical paths of one forecast mode."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from tracemill import duck
from tracemill.pipelines.workload import critical_path, graph

Mode = Literal["optimistic", "realistic", "pessimistic"]
ENDS: dict[Mode, str] = {"optimistic": "optimistic_end", "realistic": "expected_end", "pessimistic": "pessimistic_end"}
_SECONDS: dict[Mode, str] = {"optimistic": "min_seconds", "realistic": "expected_seconds", "pessimistic": "max_seconds"}

RUN = "(client, workflow, workflow_run, due_at)"
"""What all rows of a run share. As one value it also matches where a part is NULL."""
LABEL = "concat(name, ' [' || instance || ']')"


@dataclass(eq=False, slots=True)
class Task:
    task_id: str
    parent_id: str | None
    workflow_run: str | None
    name: str
    type: str | None
    definition: str | None
    phase: str
    status: str
    source_status: str | None
    attempt: int
    is_latest: bool
    is_critical: bool
    """Whether the task is on its parent's critical path."""
    has_started: bool
    due: float | None
    start: float | None
    end: float | None
    """The real end, or the forecast one if the task has not ended. The same holds for `start`."""
    optimistic_end: float | None
    expected_end: float | None
    pessimistic_end: float | None
    usual_seconds: float | None
    usual_wait: float
    deadline: float | None
    deadline_state: str | None
    awaits_external: bool
    is_awaited_externally: bool
    """Whether a task of another run waits for this one. That run need not be among the loaded ones."""
    parent: "Task | None" = None
    children: list["Task"] = field(default_factory=list)
    after: list[tuple["Task", bool]] = field(default_factory=list)
    """The task's predecessors, each with whether the dependency is external."""

    @property
    def seconds(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start

    @property
    def lineage(self) -> list["Task"]:
        """The task's ancestors from its run down, and then the task itself."""
        return [*self.parent.lineage, self] if self.parent else [self]

    def family(self) -> Iterator["Task"]:
        """Yields the task and all its descendants, each parent before its children."""
        yield self
        for child in self.children:
            yield from child.family()


def run_of(task_ids: str) -> str:
    """Returns a query for the `RUN` of each task that `task_ids` selects or lists."""
    return f"select {RUN} as run from con where task_id in ({task_ids})"


def load(db: duck.Connection, runs: str, mode: Mode = "realistic") -> dict[str, Task]:
    """Returns all tasks of the runs that the query `runs` selects, by id and in the order of their starts."""
    db.execute(f"create or replace table _loaded as from con where {RUN} in ({runs})")
    if mode != "realistic" and duck.value(db, "select bool_or(phase <> 'past') from _loaded"):
        with db.cursor() as own:  # Its temporary tables go with it.
            _retime(own, mode)
    rows = db.sql(f"""
        with external as (select from_id, to_id from dep where kind = 'external')
        select task_id, if(depth > 0, parent_id, null), workflow_run, {LABEL}, type, definition, phase, status,
            source_status, coalesce(attempt, 1), is_latest, on_critical_path, started_at is not null, epoch(due_at),
            epoch(coalesce(started_at, expected_start)) as start, epoch(coalesce(ended_at, {ENDS[mode]})) as "end",
            epoch(optimistic_end), epoch(expected_end), epoch(pessimistic_end),
            coalesce(usual.expected_seconds, _loaded.expected_seconds), coalesce(wait_seconds, 0),
            deadline, state, task_id in (select to_id from external), task_id in (select from_id from external)
        from _loaded left join runtimes usual using (definition)
        left join (select task_id, epoch(due_at) as deadline, state from deadlines) using (task_id)
        order by coalesce(start, "end"), "end", name, instance, task_id
    """).fetchall()
    tasks = {row[0]: Task(*row) for row in rows}
    for task in tasks.values():
        if task.parent_id in tasks:
            task.parent = tasks[task.parent_id]
            task.parent.children.append(task)
    links = "select from_id, to_id, kind = 'external' from dep where to_id in (select task_id from _loaded)"
    for source, target, is_external in db.sql(f"{links} order by all").fetchall():
        if source in tasks:
            tasks[target].after.append((tasks[source], is_external))
    return tasks


def first_starts(tasks: Iterable[Task]) -> dict[Task, float]:
    """Returns when the first attempt started, for each task that took several."""
    starts: defaultdict[object, list[float]] = defaultdict(list)
    found = {}
    for task in tasks:
        earlier = starts[task.parent_id, task.workflow_run, task.name]
        if not task.is_latest and task.start is not None:
            earlier.append(task.start)
        elif task.attempt > 1 and earlier:
            found[task] = earlier[0]
    return found


def _retime(db: duck.Connection, mode: Mode) -> None:
    """Derives a mode's starts and critical paths from its ends, since `con` has them only for the realistic mode."""
    db.execute(f"""
        create temp table _tasks as
        select * exclude (depth) from _loaded where {RUN} in (select {RUN} from _loaded where phase <> 'past');

        create temp table _deps as from dep where to_id in (select task_id from _tasks)
    """)
    graph.build(db, "_loaded", lambda _already_reported: None)
    db.execute(f"""
        create temp table _forecast as
        select rowid as n, {ENDS[mode]} as expected_end,
            coalesce(started_at, to_timestamp(epoch({ENDS[mode]}) - coalesce({_SECONDS[mode]}, 0))) as start
        from _tasks where phase <> 'past'
    """)
    critical_path.find(db)
    db.execute("""
        with first_children as (
            select unnest(lineage) as n, start from _forecast join _nodes using (n)
            join _parents on _parents.n = parent where not has_children
        ),
        retimed as (
            select task_id, n in (from _critical) as is_critical, case
                    when not has_children then _forecast.start
                    when node.depth = 0 and n not in (select target from _edges) then expected_start
                    else first_child
                end as start
            from _nodes node join _tasks on _tasks.rowid = n left join _forecast using (n)
            left join (select n, min(start) as first_child from first_children group by n) using (n)
        )
        update _loaded set on_critical_path = is_critical, expected_start = coalesce(start, expected_start)
        from retimed where retimed.task_id = _loaded.task_id
    """)
