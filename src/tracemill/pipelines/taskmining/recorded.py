"""What a recorder has ever reported. It tells "this never happened" from "this cannot be seen"."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tracemill import duck
from tracemill.pipelines.taskmining.columns import COPIES, PASTES, PAUSES, RAW, event_type, known_column
from tracemill.pipelines.taskmining.conditions import Predicate
from tracemill.settings import listed

_OF_FOCUS = {kind.lower() for kind in ("Active window changed", "Activated tab", "Alive", *PAUSES, *PAUSES.values())}


@dataclass(frozen=True)
class Lack:
    """What is needed, and is in no event."""

    event_types: list[str]
    columns: list[str]
    focus_only: bool
    """The recorder reports only which window is in front, as ActivityWatch does."""


def lack_for(db: duck.Connection, events: str, conditions: Iterable[Predicate]) -> Lack | None:
    """`events` is what follows FROM."""
    tests = [test for condition in conditions for test in _wanted(condition.written)]
    columns = sorted({column for column, _ in tests if column in RAW})
    named = {event_type(str(kind)) for column, test in tests if column == "EventType" for kind in _equal_to(test)}
    kinds, filled = _recorded(db, events, columns)
    absent = sorted(kind for kind in named if kind.lower() not in kinds)
    empty = [column for column in columns if column not in filled]
    return Lack(absent, empty, kinds <= _OF_FOCUS) if kinds and (absent or empty) else None


def lack_for_pastes(db: duck.Connection, events: str) -> Lack | None:
    """A flow needs a copy, and a paste that is reported as such or as keys."""
    kinds, filled = _recorded(db, events, ["KeyboardCommand"])
    absent = [
        ways[0]
        for ways, otherwise in ((COPIES, False), (PASTES, bool(filled)))
        if not otherwise and kinds.isdisjoint(map(str.lower, ways))
    ]
    return Lack(absent, [], kinds <= _OF_FOCUS) if kinds and absent else None


def _recorded(db: duck.Connection, events: str, columns: list[str]) -> tuple[set[str], set[str]]:
    """The types of event in lower case, and those of `columns` that have a value anywhere."""
    stored = set(db.sql(f"from {events}").columns).intersection(columns)
    counts = "".join(f", count({duck.name(column)}) as {duck.name(column)}" for column in stored)
    found = duck.rows(db, f"select EventType as kind {counts} from {events} group by EventType")
    return {row["kind"].lower() for row in found}, {column for column in stored if any(row[column] for row in found)}


def _wanted(written: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each column with its test, but for those under `not`."""
    for key, value in written.items():
        if key in ("any", "all"):
            for part in value if isinstance(value, list) else [value]:
                yield from _wanted(part)
        elif key != "not":
            yield known_column(key), value


def _equal_to(test: Any) -> list[object]:
    return listed(test.get("equals", []) if isinstance(test, dict) else test)
