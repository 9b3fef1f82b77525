"""Finds the columns that give a table's events or its cursor. Where two fit equally well, neither is taken."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from tracemill.project.starter.columns import Profile
from tracemill.project.starter.lifecycle import find_lifecycle, is_lifecycle, lifecycle_caution
from tracemill.project.starter.vocabulary import (
    BUSINESS_OBJECT,
    ID_WORD,
    OTHER_PERFORMER,
    PERFORMER,
    names_a_code,
    names_a_measure,
    names_an_entity,
)
from tracemill.timetext.names import names_a_time_of_day, without_time_words

# Patterns for names with their words run together, the plainest first.
CASE = (
    "caseconceptname",
    f"(case|trace|fall|processinstance){ID_WORD}?",
    f"vorgangs?{ID_WORD}?",
    f"{BUSINESS_OBJECT}{ID_WORD}?",
)
ACTIVITY = (
    "conceptname",
    "(activity|aktivitaet)(name)?",
    "activityen",
    "activityde",
)
LIKELY_ACTIVITY = (
    "(event|step|task|action|ereignis|(prozess|arbeits)?schritt|taetigkeit|aktion)(name|type)?",
    "(operation|arbeitsgang)(name)?",
)
STATE = ("(new|neuer)?(status|state)",)
END = (
    "timetimestamp",
    "(complete|completed|completion|end|ended|finish|finished|stop|to|until|out|fin|ende|bis|abschluss)(at|on|am)?",
    "(event|activity|ereignis)?",
)
START = ("(start|started|begin|beginn|from|in|debut|anfang|von)(at|on|am)?",)
RESOURCE = (
    "orgresource",
    "ress?ource",
    f"{PERFORMER}(name|id)?|(performed|done|changed)by",
    "orggroup",
    "orgrole",
)
SORTING = ("sorting",)
CHANGED = ("(last)?(updated?|modified|changed?)(at|on|date|time|ts)?|(zuletzt)?geaendert(am)?|aenderungsdatum",)
CREATED = ("(created?|inserted|creation)(at|on|date|time|ts)?|(erstellt|angelegt)(am)?",)
# Patterns that are searched for in a name's words.
_INTENDED = re.compile(
    r"\b(due(?! diligence)|deadline|sla\b|target|valid(?!at)|expected|required|promised|estimated|(est|eta|etd)\b"
    r"|forecast|desired|wanted|latest|earliest|next|expir\w+|soll|ziel|plan(?!t\b|ted))|planned|geplant|^scheduled"
    r"|\b(requested|confirmed) (deliv|ship)|\b(need|needed|ship|deliver|pay|respond|resolve|complete) by"
    r"|(due|required)date|birth|\bdob\b|geburt|faellig|frist|gueltig|wunsch|voraussichtlich"
)
_ONLY_TIME_WORDS = r"( (at|on|date|time|timestamp|datetime|ts|dt|utc))*$"
# `import date` dates the record, but `import cleared at` and `last mile delivered at` are steps.
_RECORD_KEEPING = re.compile(
    r"^(sys|etl|dwh?|meta)\b|modified|updated?\b|lastupdate|modstamp|geaendert|aenderung|\bas of\b|^load (date|time|ts)"
    rf"|^(system|row|record|audit)( (created?|creation|changed?|loaded|added|written))?{_ONLY_TIME_WORDS}"
    rf"|^last( \w+)?{_ONLY_TIME_WORDS}"
    rf"|\b(extract(ed|ion)?|ingest(ed|ion)|import(ed)?|export|sync(ed)?|snapshot|refresh(ed)?|inserted){_ONLY_TIME_WORDS}"
)


@dataclass(frozen=True)
class Moment:
    """A point in time, held in one column or in a date column and a time-of-day column."""

    columns: tuple[Profile, ...]

    @property
    def setting(self) -> str | list[str]:
        names = [column.name for column in self.columns]
        return names if len(names) > 1 else names[0]

    @property
    def is_intended(self) -> bool:
        """Tells whether the time says when something should happen, and not when it did."""
        return _is_intended(self.columns[0])

    @property
    def is_record_keeping(self) -> bool:
        """Tells whether the time says when the row was written or copied."""
        column = self.columns[0]
        return column.name.startswith("_") or bool(_RECORD_KEEPING.search(column.words)) or self.is_named(CHANGED[0])

    def is_named(self, pattern: str) -> bool:
        return self.columns[-1].is_named(pattern) or re.fullmatch(pattern, _stem(self.columns[-1])) is not None


Named = TypeVar("Named", Profile, Moment)


@dataclass(frozen=True)
class EventRows:
    """A table with a row for each event."""

    case: Profile
    activity: Profile
    time: Moment | None
    """None if the table plainly has no times."""
    start: Moment | None
    resource: Profile | None
    lifecycle: Profile | None
    sorting: Profile | None
    cautions: tuple[str, ...]
    """Sentences about the choices that are doubtful."""


@dataclass(frozen=True)
class CaseRows:
    """A table with a row for each case and a time for each step."""

    case: Profile
    steps: tuple[Moment, ...]
    other_times: tuple[Moment, ...]


def find_events(columns: list[Profile], primary_key: tuple[str, ...]) -> EventRows | CaseRows | None:
    """Returns the roles of a table's columns, or None if the user has to name them."""
    plain = [column for column in columns if column.kind == "other"]
    of_events = [column for column in columns if not column.name.startswith("case:")]
    moments = _moments(of_events) or [Moment((column,)) for column in of_events if column.awaits_times]
    actual = [moment for moment in moments if not moment.is_intended]
    steps = tuple(moment for moment in actual if not moment.is_record_keeping)
    activity = _activity(plain)
    case = find_named(plain, CASE) or (_only_id(plain, activity) if activity else None)
    if case and not case.is_unique and not activity:
        activity = find_named(plain, STATE)
    # In a history of changes, the time of the change is that of the event.
    is_named = any(step.is_named(pattern) for step in steps for pattern in (*START, *END))
    candidates = list(steps) if is_named else actual
    has_unread_times = any(column.kind == "clock" or column.unread_time for column in of_events)
    if not candidates:
        candidates = _numbers_as_times(c for c in of_events if c not in (case, activity)) or moments
    start, time = _start_and_end(candidates)
    has_no_times = not candidates and not has_unread_times
    if case and activity and (time or has_no_times) and not (case.is_unique and len(steps) > 2):
        resource, sorting = (find_named(plain, patterns) for patterns in (RESOURCE, SORTING))
        free = [column for column in plain if column in of_events and column not in (case, activity, resource, sorting)]
        lifecycle = find_lifecycle(free, case, activity)
        cautions = (
            _case_caution(case),
            _time_caution(time, start, of_events) if time else None,
            None if lifecycle or start else lifecycle_caution(free, case, activity),
        )
        return EventRows(case, activity, time, start, resource, lifecycle, sorting, tuple(filter(None, cautions)))
    # The start and the end of an activity are not two steps, and its row's id is not a case.
    if (activity or (case and not case.is_unique)) and start and len(steps) <= 2:
        return None
    unique = [column for column in plain if column.is_unique and column.is_complete]
    key = next((column for column in plain if (column.name,) == primary_key), None)
    key = key or find_named(unique, (*CASE, ID_WORD))
    return CaseRows(key, steps, tuple(m for m in moments if m not in steps)) if key and len(steps) > 1 else None


def likely_roles(columns: list[Profile]) -> tuple[dict[str, Profile | Moment], list[Moment]]:
    """Returns each role of an event that some column fits, and the times that may be steps.

    It serves a form, where half a guess is a help. `find_events` gives all roles or none.
    """
    plain = [column for column in columns if column.kind == "other"]
    actual = [moment for moment in _moments(columns) if not moment.is_intended]
    steps = [moment for moment in actual if not moment.is_record_keeping] or actual
    start, time = _start_and_end(steps)
    unread = [Moment((column,)) for column in columns if column.unread_time]
    roles: dict[str, Profile | Moment | None] = {
        "case": find_named(plain, CASE),
        "activity": _activity(plain),
        "time": time or next(iter(steps or unread), None),
        "start": start if time else None,
        "resource": find_named(plain, RESOURCE),
    }
    return {role: found for role, found in roles.items() if found}, steps


def _activity(columns: list[Profile]) -> Profile | None:
    """Returns the activity's column. One that holds starts and completions counts only if no other fits."""
    others = [column for column in columns if not is_lifecycle(column) or any(map(column.is_named, ACTIVITY))]
    patterns = (*ACTIVITY, *LIKELY_ACTIVITY)
    return find_named(others, patterns) or find_named(columns, patterns)


def _numbers_as_times(columns: Iterable[Profile]) -> list[Moment]:
    other_meanings = (names_a_code, names_an_entity, names_a_measure)
    return [
        Moment((column,))
        for column in columns
        if column.numbers_read_as_times and not any(fits(column.words) for fits in other_meanings)
    ]


def _case_caution(case: Profile) -> str | None:
    if any(map(case.is_named, CASE)):
        return None
    return f"{case.name!r} is taken as the case only because there is no other id. Check `case`."


def _time_caution(time: Moment, start: Moment | None, columns: list[Profile]) -> str | None:
    first = time.columns[0]
    if first.numbers_read_as_times:
        return f"{first.name!r} is taken as the time only because its numbers can be read as times. Check `time`."
    if time.is_intended:
        return f"{first.name!r} is the only time, but its name suggests a plan and not what happened. Check `time`."
    used = (*time.columns, *(start.columns if start else ()))
    clocks = [c for c in columns if c not in used and (c.kind == "clock" or names_a_time_of_day(c.words))]
    if first.kind == "day" and len(time.columns) == 1 and clocks:
        return (
            f"{first.name!r} has no time of day, so the events of one day keep the order of their rows. If "
            f"{clocks[0].name!r} holds times of day such as 22:10, set `time: [{first.name}, {clocks[0].name}]`."
        )
    return None


def _start_and_end(moments: list[Moment]) -> tuple[Moment | None, Moment | None]:
    start = find_named(moments, START) if len(moments) > 1 else None
    ends = [moment for moment in moments if moment != start]
    return start, ends[0] if len(ends) == 1 else find_named(ends, END)


def _only_id(columns: list[Profile], activity: Profile) -> Profile | None:
    """Returns the one id that is neither the row's own nor that of its activity or of who did the work."""
    other_roles = (
        f"(event|row|log|entry|record|activity|task|step|action|{OTHER_PERFORMER}){ID_WORD}",
        *(*RESOURCE, *STATE, *SORTING),
    )
    free = [
        column
        for column in columns
        if column != activity
        and not any(map(column.is_named, other_roles))
        and not (column.is_unique and column.is_named(ID_WORD))
    ]
    ids = [column for column in free if re.search(rf"\b{ID_WORD}$|nummer$", column.words)]
    repeated = [column for column in ids if not column.is_unique] or ids
    if len(repeated) != 1:
        return None
    # Logs tend to begin with their case, so an earlier column whose values repeat has as good a claim.
    earlier = free[: free.index(repeated[0])]
    has_rival = any(not (c.is_unique or is_lifecycle(c) or names_a_measure(c.words)) for c in earlier)
    return None if has_rival else repeated[0]


def find_cursor(columns: list[Profile]) -> list[str]:
    """Returns the columns for a `cursor`. A creation time alone will not do, as it misses every later change."""
    times = [column for column in columns if column.kind in ("instant", "day") and column.sorts_by_time]
    changed = find_named(times, CHANGED)
    return [column.name for column in (find_named(times, CREATED), changed) if column] if changed else []


def step_name(step: Moment) -> str:
    """Returns a step's activity name: `resolved_at` and `Resolved Date` both give `Resolved`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", step.columns[-1].name).strip()
    name = re.sub(r"(?i)( (at|on|am|date|time|timestamp|datum))+$|^(date|datum) (of )?", "", name)
    return name[:1].upper() + name[1:]


def find_named(columns: list[Named], patterns: Iterable[str]) -> Named | None:
    """Returns the column that matches the first pattern to match any, or None if several match that pattern."""
    for pattern in patterns:
        if found := [column for column in columns if column.is_named(pattern)]:
            return found[0] if len(found) == 1 else None
    return None


def _is_intended(column: Profile) -> bool:
    return _INTENDED.search(column.words) is not None


def _stem(column: Profile) -> str:
    return without_time_words(column.words)


def _moments(columns: list[Profile]) -> list[Moment]:
    """Returns the points in time that the columns hold, with each time of day joined to its date."""
    clocks = [column for column in columns if column.kind == "clock"]
    days = [column for column in columns if column.kind == "day"]
    actual_days = [day for day in days if not _is_intended(day) and not Moment((day,)).is_record_keeping]
    shared_day = actual_days if len(actual_days) == 1 else [day for day in days if _stem(day) in ("", "day", "tag")]
    # One date serves several times of day, as in `Date, Start time, End time`.
    dateless = [
        clock
        for clock in clocks
        if _stem(clock) not in map(_stem, days) and any(re.fullmatch(name, _stem(clock)) for name in END + START)
    ]
    moments = []
    for column in columns:
        if column.kind in ("instant", "day"):
            own = [clock for clock in clocks if _stem(clock) == _stem(column)]
            own += dateless if shared_day == [column] else []
            moments += [Moment((column, clock)) for clock in own] or [Moment((column,))]
    return moments
