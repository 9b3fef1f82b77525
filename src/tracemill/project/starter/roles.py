"""Which columns give a table's events, and which a cursor. Where two fit equally well, neither is taken."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from tracemill.project.starter.columns import Profile

_ID = "(id|key|no|nr|number|nummer)"
_THING = "(ticket|issue|incident|order|request|claim|application|invoice|auftrags?|bestell(ung)?|antrags?|belege?)"
# Patterns for names with their words run together, the plainest first.
CASE = ("caseconceptname", f"(case|trace|fall|processinstance){_ID}?", f"vorgangs?{_ID}?", f"{_THING}{_ID}?")
ACTIVITY = (
    "conceptname",
    "(activity|aktivitaet)(name)?",
    "activityen",
    "activityde",
    "(event|step|task|action|ereignis|(prozess|arbeits)?schritt|taetigkeit|aktion)(name|type)?",
)
STATE = ("(new|neuer)?(status|state)",)
END = (
    "timetimestamp",
    "(complete|completed|completion|end|ended|finish|finished|ende|bis|abschluss)(at|on|am)?",
    "(event|activity|ereignis)?",
)
START = ("(start|started|begin|beginn|anfang|von)(at|on|am)?",)
RESOURCE = (
    "orgresource",
    "ress?ource",
    "(user|benutzer|bearbeiter|mitarbeiter|performer|agent|employee)(name|id)?|(performed|done|changed)by",
)
LIFECYCLE = ("lifecycle(transition)?",)
SORTING = ("sorting",)
CHANGED = ("(last)?(updated?|modified|changed?)(at|on|date|time|ts)?|(zuletzt)?geaendert(am)?|aenderungsdatum",)
CREATED = ("(created?|inserted|creation)(at|on|date|time|ts)?|(erstellt|angelegt)(am)?",)
_NOT_A_STEP = re.compile(r"\b(due|deadline|sla|target|valid|expected)|plan(ned|t)|birth|geburt|faellig|frist|gueltig")
_WHEN = re.compile(r"timestamp|zeitstempel|zeitpunkt|uhrzeit|datum|date|time|zeit|utc")


@dataclass(frozen=True)
class Moment:
    """One column, or a date and its time of day."""

    columns: tuple[Profile, ...]

    @property
    def setting(self) -> str | list[str]:
        names = [column.name for column in self.columns]
        return names if len(names) > 1 else names[0]

    def is_named(self, pattern: str) -> bool:
        return self.columns[-1].is_named(pattern) or re.fullmatch(pattern, _stem(self.columns[-1])) is not None


Named = TypeVar("Named", Profile, Moment)


@dataclass(frozen=True)
class EventRows:
    """A table with a row for each event."""

    case: Profile
    activity: Profile
    time: Moment
    start: Moment | None
    resource: Profile | None
    lifecycle: Profile | None
    sorting: Profile | None


@dataclass(frozen=True)
class CaseRows:
    """A table with a row for each case and a time for each step."""

    case: Profile
    steps: tuple[Moment, ...]


def find_events(columns: list[Profile], primary_key: tuple[str, ...]) -> EventRows | CaseRows | None:
    plain = [column for column in columns if column.kind == "other"]
    moments = _moments([column for column in columns if not column.name.startswith("case:")])
    case, activity = _named(plain, CASE), _named(plain, ACTIVITY)
    if case and not case.is_unique:
        activity = activity or _named(plain, STATE)
    start = _named(moments, START) if len(moments) > 1 else None
    ends = [moment for moment in moments if moment != start]
    time = ends[0] if len(ends) == 1 else _named(ends, END)
    steps = tuple(m for m in moments if not _NOT_A_STEP.search(m.columns[0].words) and not m.is_named(CHANGED[0]))
    if case and activity and time and not (case.is_unique and len(steps) > 2):
        others = (_named(plain, patterns) for patterns in (RESOURCE, LIFECYCLE, SORTING))
        return EventRows(case, activity, time, start, *others)
    unique = [column for column in plain if column.is_unique and column.is_complete]
    key = next((column for column in plain if (column.name,) == primary_key), None)
    key = key or _named(unique, (*CASE, _ID))
    return CaseRows(key, steps) if key and len(steps) > 1 else None


def find_cursor(columns: list[Profile]) -> list[str]:
    """A creation time alone is no cursor: it would miss every later change."""
    times = [column for column in columns if column.kind in ("instant", "day") and column.sorts_by_time]
    changed = _named(times, CHANGED)
    return [column.name for column in (_named(times, CREATED), changed) if column] if changed else []


def step_name(step: Moment) -> str:
    """`resolved_at` and `Resolved Date` are both `Resolved`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", step.columns[-1].name).strip()
    name = re.sub(r"(?i)( (at|on|am|date|time|timestamp|datum))+$|^(date|datum) (of )?", "", name)
    return name[:1].upper() + name[1:]


def _named(columns: list[Named], patterns: Iterable[str]) -> Named | None:
    for pattern in patterns:
        if found := [column for column in columns if column.is_named(pattern)]:
            return found[0] if len(found) == 1 else None
    return None


def _stem(column: Profile) -> str:
    return _WHEN.sub("", column.words.replace(" ", ""))


def _moments(columns: list[Profile]) -> list[Moment]:
    clocks = [column for column in columns if column.kind == "clock"]
    days = [column for column in columns if column.kind == "day"]
    moments = []
    for column in columns:
        if column.kind in ("instant", "day"):
            own = [clock for clock in clocks if _stem(clock) == _stem(column)]
            if not own and days == [column]:
                # One date serves several times of day, as in `Date, Start time, End time`.
                own = [clock for clock in clocks if any(re.fullmatch(name, _stem(clock)) for name in END + START)]
            moments += [Moment((column, clock)) for clock in own] or [Moment((column,))]
    return moments
