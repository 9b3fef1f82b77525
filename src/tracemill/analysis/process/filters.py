"""Filters as typed models. Each is written as a mapping, the same in Python, YAML, the command line and HTTP.

A new filter is a model here, its SQL in `conditions` or `event_changes`, and its words in `descriptions`.
"""

import json
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    ValidationError,
    model_validator,
)

from tracemill.errors import SettingsError, suggestion
from tracemill.settings import SettingPathError, Settings, listed, parse_duration, written_duration

MAX_FILTERS = 50
MAX_VALUES = 10_000

Scalar = str | bool | int | float | None
DeviationKind = Literal["skipped", "extra", "repeated", "out_of_order"]


def _scalar(given: object) -> Scalar:
    """Returns the value as JSON can hold it."""
    match given:
        case str():
            if "\0" in given or given != given.encode(errors="replace").decode():
                raise ValueError(f"{given[:100]!a} holds a character that no text can have. Remove it")
            return given
        case None | bool():
            return given
        case int() | float() if abs(given) < 1e38 and not math.isnan(given):
            return given
        case Decimal() | date():
            return str(given)
        case timedelta():
            return given.total_seconds()
    raise ValueError(f"{ascii(given)[:100]} is not one value. Give text, a number, true, false or a date")


def _name(given: object) -> str:
    if given is None or isinstance(given, bool) or given == "":
        raise ValueError(f"{json.dumps(given)} is not a name. Give the name as text, in quotes")
    return str(_scalar(given))


def _listed(given: object) -> list[object]:
    """Wraps a single value in a list."""
    given = given.to_pylist() if hasattr(given, "to_pylist") else given
    if isinstance(given, str | bytes | Mapping | Filter) or not isinstance(given, Iterable):
        return [given]
    values = list(islice(given, MAX_VALUES + 1))
    if not 1 <= len(values) <= MAX_VALUES:
        raise ValueError(f"the list has {'too many' if values else 'no'} values. Give from 1 to {MAX_VALUES:,}")
    return values


def _pair(given: object) -> object:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError("it takes two activities, such as [Order, Pay]")
    return given


Name = Annotated[str, PlainValidator(_name)]
Value = Annotated[Scalar, PlainValidator(_scalar)]
Values = Annotated[tuple[Value, ...], BeforeValidator(_listed)]
Activities = Annotated[
    tuple[Name, ...], BeforeValidator(_listed), PlainSerializer(lambda names: names[0] if len(names) == 1 else names)
]
"""An event matches if its activity is any of these."""
Pair = Annotated[tuple[Activities, Activities], BeforeValidator(_pair)]
TimeLimit = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(written_duration)]
ValuesByColumn = Annotated[dict[Name, Values], Field(min_length=1)]


class Filter(Settings):
    """The base of all filters. The first field that a subclass adds gives the filter its name."""

    def as_mapping(self) -> dict[str, Any]:
        written = self.model_dump(mode="json", exclude_defaults=True)
        return dict(sorted(written.items(), key=lambda item: item[0] not in KINDS))

    def as_json(self) -> str:
        return json.dumps(self.as_mapping(), ensure_ascii=False, separators=(",", ":"))

    def activities(self) -> Iterable[str]:
        """The activities that the filter names."""
        return ()


class CaseFilter(Filter):
    """Keeps or drops whole cases. With `negate`, it keeps the others."""

    negate: bool = False

    def inverted(self) -> Self:
        return self.model_copy(update={"negate": not self.negate})


class EventFilter(Filter):
    """Changes the events of each case. Order, waits, durations and variants are then worked out again."""


class Has(CaseFilter):
    has: Activities

    def activities(self) -> Iterable[str]:
        return self.has


class Starts(CaseFilter):
    starts: Activities

    def activities(self) -> Iterable[str]:
        return self.starts


class Ends(CaseFilter):
    ends: Activities

    def activities(self) -> Iterable[str]:
        return self.ends


class Repeats(CaseFilter):
    repeats: Activities

    def activities(self) -> Iterable[str]:
        return self.repeats


class Succession(CaseFilter):
    """Keeps the cases that have a pair of events, one after the other, that meets all the conditions."""

    within: TimeLimit | None = None
    over: TimeLimit | None = None
    same: Name | None = None
    different: Name | None = None

    @property
    def reads_events(self) -> bool:
        """Whether it tests the pair's times or attributes, and not only the order of activities."""
        return self.within is not None or self.over is not None or bool(self.same or self.different)

    @property
    @abstractmethod
    def pair(self) -> Pair: ...

    def activities(self) -> Iterable[str]:
        return (*self.pair[0], *self.pair[1])

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.within is not None and self.over is not None and self.over >= self.within:
            raise ValueError("no time is `over` the one limit and `within` the other. Make `over` the shorter one")
        return self


class Path(Succession):
    path: Pair

    @property
    def pair(self) -> Pair:
        return self.path


class Follows(Succession):
    follows: Pair
    first: bool = False
    """Only one pair counts: the case's first event of the one activity, and the first of the other after it."""

    @property
    def pair(self) -> Pair:
        return self.follows


class Variant(CaseFilter):
    variant: Annotated[tuple[Name, ...], BeforeValidator(_listed)]

    def activities(self) -> Iterable[str]:
        return self.variant


def _named_activities(column: str, values: Iterable[Scalar]) -> list[str]:
    return [str(value) for value in values if value is not None] if column.lower() == "activity" else []


class Column(CaseFilter):
    """Tests a column of `cases`, or else of any of the case's events. `of` chooses where both have that name."""

    column: Name
    of: Literal["cases", "events"] | None = None
    part: Literal["month", "weekday", "hour"] | None = None
    """Tests this part of a time, as a number. January and Monday are 1."""
    values: Values | None = None
    low: Value = None
    high: Value = None
    at_most: Value = None
    """Like `high`, but includes its limit."""

    @property
    def is_range(self) -> bool:
        return (self.low, self.high, self.at_most) != (None, None, None)

    def activities(self) -> Iterable[str]:
        return _named_activities(self.column, self.values or ()) if self.of != "cases" else ()

    @model_validator(mode="after")
    def _values_or_range(self) -> Self:
        if self.high is not None and self.at_most is not None:
            raise ValueError("`high` and `at_most` are both upper limits. Keep one")
        if (self.values is not None) == self.is_range:
            raise ValueError("give either `values`, or a range with `low` and `high`")
        return self


class Search(CaseFilter):
    """Keeps the cases that have this text in their id or in one of their attributes, in any letter case."""

    search: Name


class Deviation(CaseFilter):
    """Keeps the cases that deviate from the log's model with an activity. It goes by the published events."""

    deviation: Activities
    kind: DeviationKind | None = None
    step: Annotated[str, BeforeValidator(_scalar)] | None = None
    """The id of the model's step at which the deviation is drawn. It is empty for the model's start."""


def _alternative(given: object) -> CaseFilter:
    if isinstance(given, AnyOf) or (isinstance(given, Mapping) and "any" in given):
        raise ValueError("`any` cannot stand inside `any`. List all the alternatives in one")
    if not isinstance(found := validate_filter(given), CaseFilter):
        raise ValueError("only a filter that keeps whole cases can stand inside `any`")
    return found


class AnyOf(CaseFilter):
    """Keeps the cases that pass at least one of several filters."""

    any: Annotated[
        tuple[Annotated[SerializeAsAny[CaseFilter], BeforeValidator(_alternative)], ...], BeforeValidator(_listed)
    ]

    def activities(self) -> Iterable[str]:
        return [name for spec in self.any for name in spec.activities()]


class _EventsByValue(EventFilter):
    """An event matches if each of the named columns has one of its listed values."""

    @property
    @abstractmethod
    def wanted(self) -> ValuesByColumn: ...

    def activities(self) -> Iterable[str]:
        return [name for column, values in self.wanted.items() for name in _named_activities(column, values)]


class KeepEvents(_EventsByValue):
    keep_events: ValuesByColumn

    @property
    def wanted(self) -> ValuesByColumn:
        return self.keep_events


class DropEvents(_EventsByValue):
    drop_events: ValuesByColumn

    @property
    def wanted(self) -> ValuesByColumn:
        return self.drop_events


class Trim(EventFilter):
    trim: Pair

    def activities(self) -> Iterable[str]:
        return (*self.trim[0], *self.trim[1])


def _one_group_each(groups: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    group_of: dict[str, str] = {}
    for group, members in groups.items():
        for member in members:
            if group_of.setdefault(member, group) != group:
                raise ValueError(f"{member!r} is in both {group_of[member]!r} and {group!r}. Leave it in one")
    return groups


class Group(EventFilter):
    group: Annotated[dict[Name, Activities], AfterValidator(_one_group_each)]
    merge_repeats: bool = False

    def activities(self) -> Iterable[str]:
        return [name for members in self.group.values() for name in members]


class Steps(EventFilter):
    steps: Name


KINDS: dict[str, type[Filter]] = {
    "has": Has,
    "starts": Starts,
    "ends": Ends,
    "repeats": Repeats,
    "path": Path,
    "follows": Follows,
    "variant": Variant,
    "column": Column,
    "search": Search,
    "deviation": Deviation,
    "any": AnyOf,
    "keep_events": KeepEvents,
    "drop_events": DropEvents,
    "trim": Trim,
    "group": Group,
    "steps": Steps,
}

FilterLike = Filter | Mapping[str, Any]


def validate_filter(given: object) -> Filter:
    """Returns the filter that a mapping describes. It raises ValueError, as a settings model's validator must."""
    if isinstance(given, Filter):
        return given
    if not isinstance(given, Mapping) or not given:
        raise ValueError('a filter is a mapping, such as {"has": "Pay invoice"}')
    kinds = [key for key in given if key in KINDS]
    if not kinds:
        raise ValueError(f"there is no filter {(key := str(next(iter(given))))!r}. {suggestion(key, KINDS)}")
    if len(kinds) > 1:
        raise ValueError(f"`{kinds[0]}` and `{kinds[1]}` are two filters. Give each a mapping of its own")
    return KINDS[kinds[0]].model_validate({str(key): value for key, value in given.items()})


def parse_filters(given: Iterable[object]) -> tuple[Filter, ...]:
    """Returns the filters, with lists among `given` flattened. Raises SettingsError for the first mistake."""
    flat = [spec for item in given for spec in listed(item)]
    refuse_too_many(flat)
    return tuple(map(_parsed, flat))


def filters_from_json(written: Iterable[str]) -> tuple[Filter, ...]:
    """Parses JSON texts, each of which holds one filter or a list of them."""
    return parse_filters(map(decoded_json, written))


def decoded_json(written: str) -> object:
    try:
        return json.loads(written, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        example = '{"has": "Pay invoice"}'
        raise SettingsError(f"The filter {ascii(written)[:200]} is not JSON. Write it like {example}.") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise SettingsError(f"A filter has the key {key!r} twice. Give it a list, or write two filters.")
    return dict(pairs)


def refuse_too_many(filters: Iterable[object]) -> None:
    if sum(len(spec.any) if isinstance(spec, AnyOf) else 1 for spec in filters) > MAX_FILTERS:
        raise SettingsError(f"There can be {MAX_FILTERS} filters at once. Remove some.")


def _parsed(given: object) -> Filter:
    try:
        return validate_filter(given)
    except ValidationError as invalid:
        problem = next(_problems(invalid))
    except ValueError as error:
        problem = str(error)
    shown = ascii(given) if "\\ud" in ascii(given) else repr(given)
    raise SettingsError(f"The filter {shown[:200]} is wrong: {problem}{'' if problem[-1] in '.?' else '.'}")


def _problems(invalid: ValidationError) -> Iterator[str]:
    for error in invalid.errors():
        cause = error.get("ctx", {}).get("error")
        keys = [*error["loc"], *(cause.keys if isinstance(cause, SettingPathError) else ())]
        place = ".".join(key for key in keys if isinstance(key, str))
        yield f"{f'`{place}`: ' if place else ''}{cause or error['msg'].replace('Input', 'this')}"
