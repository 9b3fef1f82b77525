"""Suggests rules for the repeated tasks that no rule describes yet. `discovery` finds them in the latest sessions."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.analysis.desktop.automation.assessment import Assessment, assess, shared_warnings
from tracemill.analysis.desktop.automation.instances import NO_WORK, of_suggested_task
from tracemill.analysis.desktop.automation.profile import Profile
from tracemill.analysis.desktop.automation.steps import kind_of
from tracemill.analysis.desktop.discovery.actions import CONTROLS, Actions
from tracemill.analysis.desktop.discovery.routines import find_routines
from tracemill.analysis.desktop.totals import Scope
from tracemill.duck import quote_identifier, quote_identifiers
from tracemill.pipelines.protocol import fingerprint
from tracemill.pipelines.taskmining.derived.batch import derive
from tracemill.pipelines.taskmining.intake.spellings import SPELLINGS
from tracemill.pipelines.taskmining.rules.settings import Rules, Task, id_of
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.pipelines.taskmining.tables import HISTORY, LABELED, LIVE, SESSION, SESSIONS

SEARCHED_EVENTS = 500_000

_SESSION = quote_identifiers(SESSION)
_LONGEST_NAME_PART = 40
_WINDOWS_ONLY = (
    "These events tell only which window is in front. With clicks and keys, as tracemill's recorder reports them, "
    "tasks inside one window would be found too, each would end at its button, and its copied fields would be known."
)
_NO_CONTROLS = (
    "These events do not name the button or field that was used, so a task can come out in parts, or merged with "
    "another. If the recorder has such a column, map it to TargetElementName or TargetElementId."
)
_OVERLAPS = (
    "Some instances overlap those of another task, as when one interrupts the other, so their time counts twice. "
    "That is at most 5% of the instances of the smaller suggestion."
)


@dataclass(frozen=True)
class Search:
    rules: list[dict[str, Any]]
    """Each is a task's settings, which can stand under `tasks` as they are."""
    events: int
    has_controls: bool
    """Whether the events name the controls or keys that were used."""
    has_input: bool = False
    """Whether the events tell of clicks or keys at all. If not, they tell only windows."""
    overlaps: bool = False
    """Whether an instance of one of the rules shares events with another task."""


@dataclass(frozen=True)
class Suggestion:
    id: int
    name: str
    rule: dict[str, Any]
    assessment: Assessment


@dataclass(frozen=True)
class Suggestions:
    tasks: list[Suggestion]
    """By total time, the longest first."""
    notes: list[str]
    """What limits the search, or why it found nothing."""

    @property
    def shared_warnings(self) -> list[str]:
        return shared_warnings([task.assessment for task in self.tasks])

    def as_dicts(self, *, with_rules: bool = True) -> list[dict[str, Any]]:
        return [
            {"name": task.name, **({"rule": task.rule} if with_rules else {}), **task.assessment.figures()}
            for task in self.tasks
        ]


def suggest(scope: Scope, pipeline: TaskMining) -> Suggestions:
    """Finds the tasks that the pipeline lacks, and assesses those that enough people did in the scope's period."""
    found, assessed = search(scope, pipeline), []
    for rule in found.rules:
        id = id_of(json.dumps(rule, sort_keys=True))
        if assessment := assess(scope, of_suggested_task(scope, Task.model_validate(rule)), id, pipeline.savings):
            assessed.append((id, rule, assessment))
    names, tasks = set(map(str.lower, pipeline.tasks)), []
    for id, rule, assessment in sorted(assessed, key=lambda task: -task[2].usage.total_seconds):
        names.add((name := _unused(_name(assessment.profile), names)).lower())
        tasks.append(Suggestion(id, name, rule, assessment))
    return Suggestions(tasks, _notes(scope, found))


def search(scope: Scope, rules: Rules) -> Search:
    """Finds the tasks that `rules` lack, once for each published run, whatever the scope's period and group."""
    scope.scan(SESSIONS)  # Refuses a pipeline that has not run.
    whole = replace(scope, min_group=1, first_day=None, last_day=None, person=None, application=None)
    known = fingerprint(rules.model_dump(mode="json", include={"labels", "tasks"}))
    return whole.remembered(("search", known), lambda: _search(whole, rules))


def _search(scope: Scope, rules: Rules) -> Search:
    events, in_tasks = _latest_work(scope, rules)
    if not len(events):
        return Search([], 0, has_controls=False)
    actions = Actions(events)
    seconds = events["TimestampUTC"].cast(pa.int64()).to_numpy() / 1e6
    found, fits = [], find_routines(actions, events["session"].to_numpy(), seconds, in_tasks)
    for fit in fits:
        rule: dict[str, Any] = {
            "start": actions.condition(fit.boundaries.starts),
            "end": actions.condition(fit.boundaries.ends),
            **({"restart": True} if fit.boundaries.restart else {}),
        }
        found.append(rule)
    has_controls = any(events[name].null_count < len(events) for name in CONTROLS if name in events.column_names)
    has_input = any(kind_of(name) != "visit" for name in pc.unique(events["EventType"]).to_pylist())
    return Search(found, len(events), has_controls, has_input, any(fit.intrusion for fit in fits))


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
    is_work = pc.invert(pc.is_in(events["EventType"], pa.array(NO_WORK)))
    return events.filter(is_work), in_tasks[is_work.to_numpy()]


def _notes(scope: Scope, found: Search) -> list[str]:
    notes = [_OVERLAPS] if found.overlaps else []
    if found.events and not found.has_controls:
        notes.append(_NO_CONTROLS if found.has_input else _WINDOWS_ONLY)
    if scope.min_group > 1:  # These would tell of work that too few people may have done.
        return notes
    if not found.rules:
        notes.insert(0, f"No repeated task that lacks a rule was found in {found.events:,} events.")
    if duck.value(scope.db, f"select coalesce(sum(EventCount), 0) from {scope.scan(SESSIONS)}") > SEARCHED_EVENTS:
        notes.append(f"The latest {SEARCHED_EVENTS:,} events were searched. The figures cover the older ones too.")
    return notes


def _name(profile: Profile) -> str:
    """Returns a name such as `Excel to CRM: Save`. It is made of the usual steps, so it tells no more than they do."""
    places = [place for use in profile.steps for place in (use.step.source, use.step.place) if place]
    if not places:
        return "Task"
    steps = [use.step for use in profile.steps]
    filling = [number for number, step in enumerate(steps) if step.action in ("copy", "type")]
    # The first click after the last field is the one that saves, and later ones only tidy up.
    closing = steps[filling[-1] :] if filling else steps[::-1]
    target, clicks = closing[0].place, [step.place.control for step in closing if step.action == "click"]
    texts = (*clicks, target.screen, target.title)
    ending = next((text for text in texts if any(map(str.isalpha, text))), "")[:_LONGEST_NAME_PART].strip()
    applications = dict.fromkeys(filter(None, (places[0].application, target.application)))
    return ": ".join(filter(None, (" to ".join(applications), ending))) or "Task"


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name} ({number})" if number > 1 else name for number in count(1))
    return next(candidate for candidate in numbered if candidate.lower() not in taken)
