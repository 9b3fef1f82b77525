"""Guesses the entries that a table gives to an event log. The user can overrule each part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tracemill.duck import quote_identifier
from tracemill.project.builder.draft import Mapping
from tracemill.project.starter.columns import NO_TIME, Profile, joined_words
from tracemill.project.starter.roles import (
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


@dataclass
class Guess:
    shape: str
    """What a row is: one of the `events`, a case with several `steps`, or only `attributes` of a case."""
    case: list[str]
    event: Mapping
    """The entry for the shape `events`. It is given for any shape, so that the user can switch."""
    steps: list[Mapping]
    cautions: list[str]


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
    case = _shared_case(columns, neighbours) or own_case
    steps = [_step(title, moment, neighbours) for moment in moments]
    cautions = [
        f"{column.name!r} seems to be a time, but values such as {column.unread_time!r} cannot be read as one."
        for column in columns
        if column.unread_time
    ]
    if isinstance(found, EventRows):
        shape = "events"
        event.setdefault("time", {"value": NO_TIME})
        cautions += map(_for_a_form, found.cautions)
    elif isinstance(found, CaseRows) or (steps and "activity" not in event and (key or neighbours.case)):
        shape = "steps"
    else:
        shape = "attributes" if neighbours.case and "time" not in event else "events"
    return Guess(shape, case, event, steps, cautions)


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


def _step(title: str, moment: Moment, neighbours: Neighbours) -> Mapping:
    name, thing = step_name(moment), _singular(title).capitalize()
    if not without_time_words(moment.columns[-1].words):
        name = thing
    elif name in neighbours.activities or (neighbours.case and any(map(moment.is_named, (*CREATED, *CHANGED)))):
        name = f"{thing} {name.lower()}"
    happened = f"{quote_identifier(moment.columns[0].name)} is not null"
    return {"activity": {"value": name}, "time": moment.setting, "where": happened}


def _singular(title: str) -> str:
    return re.sub("(?<!s)s$", "", re.sub("ies$", "y", words_of(title.partition(".")[0])))


def _for_a_form(caution: str) -> str:
    """Leaves out the sentences that tell which setting to write."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", caution)
    text = " ".join(sentence for sentence in sentences if "`" not in sentence) or caution
    return text[:1].upper() + text[1:]
