"""Guesses the entries that a table gives to an event log. The user can overrule each part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tracemill.project.builder.draft import Mapping
from tracemill.project.builder.empty_dates import has_happened
from tracemill.project.builder.wording import without_settings
from tracemill.project.starter.columns import NO_TIME, Profile, joined_words
from tracemill.project.starter.roles import (
    CASE,
    CHANGED,
    CREATED,
    CaseRows,
    EventRows,
    Moment,
    find_events,
    find_named,
    likely_roles,
    step_name,
)
from tracemill.project.starter.vocabulary import ID_WORD
from tracemill.timetext.names import without_time_words, words_of


@dataclass(frozen=True)
class Neighbours:
    """What the draft has already, which a further table should fit."""

    table: str = ""
    """The title of the draft's first table."""
    case: Sequence[str] = ()
    """The columns that name the case in that table."""
    activities: Sequence[str] = ()
    columns: Sequence[str] = ()
    """All the columns of that table."""


@dataclass
class Guess:
    shape: str
    """What a row is: one of the `events`, a case with several `steps`, or only `attributes` of a case."""
    case: list[str]
    event: Mapping
    """The entry for the shape `events`. It is given for any shape, so that the user can switch."""
    steps: list[Mapping]
    cautions: list[str]
    holds_the_cases: bool
    """True if the first table refers to this one's rows as its cases, as `invoices.order_id` does to `orders`."""


def guess(title: str, columns: list[Profile], key: Sequence[str], neighbours: Neighbours) -> Guess:
    found = find_events(columns, tuple(key))
    roles, moments = likely_roles(columns)
    if isinstance(found, EventRows):
        named = {**vars(found), "order": found.sorting}
        wanted = ("case", "activity", "time", "start", "resource", "lifecycle", "order")
        roles = {role: named[role] for role in wanted if named[role]}
    elif isinstance(found, CaseRows):
        roles["case"], moments = found.case, list(found.steps)
    event: Mapping = {role: c.setting if isinstance(c, Moment) else c.name for role, c in roles.items()}
    own_case = [event.pop("case")] if "case" in event else list(key)
    referred = _referred_id(title, columns, neighbours)
    case = linked = _shared_case(columns, neighbours) or referred
    is_unrelated = bool(neighbours.case and not linked) and {c.name for c in columns} != set(neighbours.columns)
    # The ids of unrelated tables would match by chance, and join rows that have nothing to do with each other.
    if not linked and not (is_unrelated and re.fullmatch(ID_WORD, joined_words(" ".join(own_case)))):
        case = own_case
    steps = [_step(title, moment, neighbours) for moment in moments]
    cautions = [
        f"{column.name!r} seems to be a time, but values such as {column.unread_time!r} cannot be read as one."
        for column in columns
        if column.unread_time
    ]
    if is_unrelated:
        cautions.append(
            f"No column is named like the case of {neighbours.table}. "
            f"The case must hold the same ids as its {' and '.join(neighbours.case)}."
        )
    if isinstance(found, EventRows):
        shape = "events"
        event.setdefault("time", {"value": NO_TIME})
        cautions += map(without_settings, found.cautions)
    elif isinstance(found, CaseRows) or (steps and "activity" not in event and (key or neighbours.case)):
        shape = "steps"
    else:
        shape = "attributes" if neighbours.case and "time" not in event else "events"
    return Guess(shape, case, event, steps, cautions, holds_the_cases=shape == "steps" and case == referred != [])


def _shared_case(columns: list[Profile], neighbours: Neighbours) -> list[str]:
    """Returns the columns that refer to the first table's case, as `order_id` does to the `id` of `orders`."""
    found = []
    for name in map(joined_words, neighbours.case):
        own = [] if re.fullmatch(ID_WORD, name) else [re.escape(name)]
        thing = re.escape(joined_words(_singular(neighbours.table)))
        if not (column := find_named(columns, [*own, f"{thing}s?{re.escape(name)}", f"{thing}{ID_WORD}?"])):
            return []
        found.append(column.name)
    return found


def _referred_id(title: str, columns: list[Profile], neighbours: Neighbours) -> list[str]:
    """Returns this table's id, if a column of the first table names it as a case, as `order_id` names `orders`."""
    thing = re.escape(joined_words(_singular(title)))
    names = [name for name in map(joined_words, neighbours.columns) if re.fullmatch(f"{thing}s?{ID_WORD}", name)]
    is_case = set(names) & set(map(joined_words, neighbours.case)) or any(
        re.fullmatch(pattern, name) for pattern in CASE for name in names
    )
    if not is_case or {column.name for column in columns} == set(neighbours.columns):
        return []
    own = find_named([column for column in columns if column.is_unique], [*map(re.escape, names), ID_WORD])
    return [own.name] if own else []


def _step(title: str, moment: Moment, neighbours: Neighbours) -> Mapping:
    name, thing = step_name(moment), _singular(title).capitalize()
    if not without_time_words(moment.columns[-1].words):
        name = thing
    elif name in neighbours.activities or (neighbours.case and any(map(moment.is_named, (*CREATED, *CHANGED)))):
        name = f"{thing} {name.lower()}"
    return {"activity": {"value": name}, "time": moment.setting, "where": has_happened(moment.columns[0])}


def _singular(title: str) -> str:
    return re.sub("(?<!s)s$", "", re.sub("ies$", "y", words_of(title.partition(".")[0])))
