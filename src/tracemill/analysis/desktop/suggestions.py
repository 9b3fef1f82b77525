"""Suggests rules for the repeated tasks that no rule describes yet. `discovery` finds them in the latest sessions."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.analysis.desktop.discovery.actions import CONTROLS, Actions
from tracemill.analysis.desktop.discovery.fitting import Fit
from tracemill.analysis.desktop.discovery.routines import find_routines
from tracemill.analysis.desktop.totals import Scope
from tracemill.duck import quote_identifier, quote_identifiers
from tracemill.pipelines.taskmining.column_names import PAUSES
from tracemill.pipelines.taskmining.derived.batch import derive
from tracemill.pipelines.taskmining.intake.spellings import SPELLINGS
from tracemill.pipelines.taskmining.rules.settings import Rules, Task
from tracemill.pipelines.taskmining.tables import HISTORY, LABELED, LIVE, SESSION, SESSIONS

SEARCHED_EVENTS = 500_000

_NO_WORK = (*PAUSES, *PAUSES.values(), "Alive")
_SESSION = quote_identifiers(SESSION)
_LONGEST_NAME_PART = 40


@dataclass(frozen=True)
class Suggestion:
    name: str
    rule: dict[str, Any]
    """A task's settings, which can stand under `tasks` as they are."""
    instances: int
    """The complete instances that the rule has in all stored events."""
    people: int
    median_seconds: float
    total_seconds: float


@dataclass(frozen=True)
class Suggestions:
    tasks: list[Suggestion]
    """By total time, the longest first."""
    searched_events: int
    has_controls: bool
    """Whether the events name the controls or keys that were used. If not, they tell little more than windows."""


def suggest(scope: Scope, rules: Rules) -> Suggestions:
    """Finds the tasks that `rules` lack, whatever the scope's period and smallest group."""
    events, in_tasks = _latest_work(scope, rules)
    if not len(events):
        return Suggestions([], 0, has_controls=False)
    actions = Actions(events)
    seconds = events["TimestampUTC"].cast(pa.int64()).to_numpy() / 1e6
    names, found = set(map(str.lower, rules.tasks)), []
    for fit in find_routines(actions, events["session"].to_numpy(), seconds, in_tasks):
        rule: dict[str, Any] = {
            "start": actions.condition(fit.boundaries.starts),
            "end": actions.condition(fit.boundaries.ends),
            **({"restart": True} if fit.boundaries.restart else {}),
        }
        names.add((name := _unused(_name(events, actions, fit), names)).lower())
        (figures,) = scope.fetch(f"""
            select count(*) as instances, count(distinct UserId) as people,
                round(median(DurationSeconds), 3) as median_seconds, round(sum(DurationSeconds), 3) as total_seconds
            from ({instances_of(scope, Task.model_validate(rule))})""")
        found.append(Suggestion(name, rule, **figures))
    has_controls = any(events[name].null_count < len(events) for name in CONTROLS if name in events.column_names)
    return Suggestions(sorted(found, key=lambda task: -task.total_seconds), len(events), has_controls)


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


def _latest_work(scope: Scope, rules: Rules) -> tuple[pa.Table, np.ndarray[Any, np.dtype[np.bool_]]]:
    """Returns the labelled events of the latest sessions with a number for each session, and which are in a task."""
    newest_first = "order by SessionStartUTC desc, UserId, SessionId"
    scope.db.execute(f"""
        create or replace temp table searched as
        select {_SESSION}, {SEARCHED_EVENTS} - sum(EventCount) over ({newest_first}) + EventCount as room
        from {scope.scan(SESSIONS)} qualify room > 0""")
    since = duck.value(scope.db, "select coalesce(min(SessionStartUTC), now())::varchar from searched")
    raw = scope.db.sql(f"""
        select events.* from (from {scope.scan(LIVE)} union all by name from {scope.scan(HISTORY)}) events
        join searched using ({_SESSION}) where Seq <= room and TimestampUTC >= '{since}'
        order by UserId, SessionStartUTC, SessionId, Seq""").to_arrow_table()
    if not len(raw):
        return raw, np.zeros(0, bool)
    spellings = scope.published.publications[scope.pipeline].state.get(SPELLINGS, {})
    derived = derive(scope.db, raw.combine_chunks(), rules, scope.zone, spellings)
    tables = dict(takewhile(lambda table: table[0] != "Active_Time", derived))
    events = tables[LABELED].append_column("session", pc.cumulative_sum(pc.equal(raw["Seq"], 1).cast(pa.int64())))
    in_tasks = np.zeros(len(events), bool)
    if "Tasks_Join" in tables:
        scope.db.register("members", tables["Tasks_Join"])
        scope.db.register("instances", tables["Task_Instances"])
        scope.db.register("numbered", raw.select([*SESSION, "Seq"]).append_column("row", pa.arange(0, len(raw))))
        rows = scope.db.sql(f"""
            select {quote_identifier("row")} from numbered join members using ({_SESSION}, Seq)
            semi join (from instances where Status = 'complete') using (InstanceId)""")
        in_tasks[rows.to_arrow_table().column(0).to_numpy()] = True
    is_work = pc.invert(pc.is_in(events["EventType"], pa.array(_NO_WORK)))
    return events.filter(is_work), in_tasks[is_work.to_numpy()]


def _name(events: pa.Table, actions: Actions, fit: Fit) -> str:
    """Returns a name such as `Excel to CRM: Save`, from where most instances begin and how they end."""
    edges = (events["Application"].take(edge).to_pylist() for edge in (fit.instances.first, fit.instances.last))
    applications = dict.fromkeys(filter(None, (Counter(edge).most_common(1)[0][0] for edge in edges)))
    ending = actions.patterns(int(np.bincount(actions.of_event[fit.instances.last]).argmax()))
    words = (str(ending[name]) for name in (*CONTROLS, "ActiveWindow") if name in ending)
    last_step = next((text for text in words if any(map(str.isalpha, text))), "")[:_LONGEST_NAME_PART].strip()
    return ": ".join(filter(None, (" to ".join(applications), last_step))) or "Task"


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name} ({number})" if number > 1 else name for number in count(1))
    return next(candidate for candidate in numbered if candidate.lower() not in taken)
