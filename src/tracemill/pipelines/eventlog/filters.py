"""Conditions on whole cases. Each is a JSON list, so that it can stand in an address."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Literal, Self

from tracemill import duck
from tracemill.errors import SettingsError, suggestion

MAX_FILTERS = 50

_ARGUMENTS: dict[str, tuple[type, ...]] = {
    "activity": (str,),
    "repeats": (str,),
    "starts": (str,),
    "ends": (str,),
    "path": (str, str),
    "variant": (int,),
    "period": (date, date),
    "duration": (float, float),
    "is": (str, str),
    "between": (str, float, float),
}
# How many of the first arguments must be given, where not all.
_NEEDED = {"period": 0, "duration": 0, "is": 1, "between": 1}


@dataclass(frozen=True)
class Filter:
    kind: str
    arguments: tuple[Any, ...]
    """None is an open end of a range, or an attribute that has no value."""
    negated: bool = False

    @classmethod
    def of(cls, *parts: object) -> Self:
        """From `kind, *arguments`, which "not" may precede. Numbers and dates may be text."""
        negated = parts[:1] == ("not",)
        try:
            kind, *given = parts[negated:]
            arguments = tuple(_argument(*pair) for pair in zip(_ARGUMENTS[str(kind)], given, strict=True))
            if None in arguments[: _NEEDED.get(str(kind))]:
                raise ValueError
        except (KeyError, ValueError, TypeError, OverflowError):
            raise _unreadable(parts) from None
        return cls(str(kind), arguments, negated)

    @classmethod
    def parse(cls, written: str) -> Self:
        try:
            return cls.of(*json.loads(written))
        except (ValueError, TypeError, RecursionError):
            raise _unreadable(written) from None

    @property
    def written(self) -> str:
        parts = [*["not"] * self.negated, self.kind, *self.arguments]
        return json.dumps(parts, default=str, ensure_ascii=False, separators=(",", ":"))

    @property
    def inverse(self) -> Self:
        return replace(self, negated=not self.negated)


@dataclass(frozen=True)
class Attribute:
    table: Literal["cases", "events"]
    column: str

    @property
    def text(self) -> str:
        return f"{duck.name(self.column)}::varchar"


@dataclass(frozen=True)
class Log:
    """What a filter is applied to."""

    variants: str
    events: str
    case_attributes: Sequence[str]
    event_attributes: Sequence[str]
    zone: str

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        """By the names that filters use, which tell the events' `origin` from one that the cases have."""
        own = {name: Attribute("cases", name) for name in self.case_attributes}
        return own | {
            f"{name} (event)" if name in own else name: Attribute("events", name) for name in self.event_attributes
        }

    def attribute(self, name: str) -> Attribute:
        if name not in self.attributes:
            raise SettingsError(f"The log has no attribute {name!r}. {suggestion(name, self.attributes)}")
        return self.attributes[name]

    def day(self, instant: str) -> str:
        return within_calendar(f"timezone({duck.text(self.zone)}, {instant})::date")


def within_calendar(day: str) -> str:
    """Systems write the year 9999 for "never", and a zone or a period can take that past Python's last date."""
    return f"least(greatest({day}, date '{date.min}'), date '{date.max}')"


def condition(filters: Sequence[Filter], log: Log) -> str:
    """On `cases`. All must hold, except that of several variants, or values of one attribute, any will do."""
    if len(filters) > MAX_FILTERS:
        raise SettingsError(f"There can be {MAX_FILTERS} filters at once. Remove some.")
    groups = defaultdict[object, list[str]](list)
    for one in filters:
        sql = f"({_sql(one, log)}) is {'not true' if one.negated else 'true'}"
        alternative = one.kind in ("variant", "is") and not one.negated
        groups[(one.kind, *one.arguments[:-1]) if alternative else one].append(sql)
    return " and ".join(f"({' or '.join(group)})" for group in groups.values()) or "true"


def _sql(one: Filter, log: Log) -> str:
    def steps(test: str) -> str:
        return f"variant_id in (select variant_id from {log.variants} where {test})"

    def having(name: str, test: Callable[[str], str]) -> str:
        attribute = log.attribute(name)
        holds = test(attribute.text)
        return holds if attribute.table == "cases" else f"case_id in (select case_id from {log.events} where {holds})"

    match one.kind, *one.arguments:
        case "activity", name:
            return steps(f"list_contains(activities, {duck.text(name)})")
        case "repeats", name:
            return steps(f"len(list_filter(activities, lambda step: step = {duck.text(name)})) > 1")
        case "starts" | "ends" as end, name:
            return steps(f"activities[{1 if end == 'starts' else -1}] = {duck.text(name)}")
        case "path", source, target:
            pair = f"row({duck.text(source)}, {duck.text(target)})"
            return steps(f"list_contains(list_zip(activities, activities[2:]), {pair})")
        case "variant", number:
            return f"variant_id = {number}"
        case "period", first, last:
            return f"{log.day('started_at')} between '{first or date.min}' and '{last or date.max}'"
        case "duration", least, under:
            return f"duration_seconds >= {least or 0} and duration_seconds < '{math.inf if under is None else under}'"
        case "is", attribute, None:
            return "not " + having(attribute, lambda text: f"({text} is not null)")
        case "is", attribute, value:
            return having(attribute, lambda text: f"{text} = {duck.text(value)}")
    attribute, least, most = one.arguments
    ends = f"'{-math.inf if least is None else least}' and '{math.inf if most is None else most}'"
    return having(attribute, lambda text: f"try_cast({text} as double) between {ends}")


def _argument(kind: type, given: object) -> object:
    if given is None or (given == "" and kind is not str):
        return None
    if not isinstance(given, str | int | float | date) or b"\0" in str(given).encode():
        raise ValueError
    value = date.fromisoformat(str(given)) if kind is date else kind(str(given))
    if isinstance(value, int | float) and not abs(value) < 1e18:
        raise ValueError
    return value


def _unreadable(written: object) -> SettingsError:
    return SettingsError(f"{ascii(written)[:200]} is not a filter. Remove it from the address.")
