"""The keys of an event log that define its measures and checks."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings
from tracemill.settings import Duration, Names, SettingPathError, Settings
from tracemill.store.sql_parsing import check_expression

Keys = tuple[str, ...]
"""The keys that lead to a setting, starting inside its event log."""
Format = Literal["number", "duration", "percent"]

MAX_DEFINITIONS = 100


def _expression(written: str) -> str:
    try:
        check_expression(written, "this")
    except SettingsError as error:
        raise ValueError(str(error)) from None
    return written


def _column_names(named: dict[str, object]) -> dict[str, object]:
    for name in named:
        if not name.strip() or name.startswith("__") or len(name) > 100 or not name.isprintable():
            raise SettingPathError((name,), "a name has 1 to 100 printable characters, and does not start with __")
    return named


Activities = Annotated[Names, Field(min_length=1)]
"""An event counts if its activity is any of these."""
Expression = Annotated[str, AfterValidator(_expression)]


class Occurrence(Settings):
    """One event of a case: the first, or the last, that has one of some activities."""

    first: Activities | None = None
    last: Activities | None = None

    @property
    def activities(self) -> tuple[str, ...]:
        return self.first or self.last or ()

    @model_validator(mode="after")
    def _first_or_last(self) -> Self:
        if (self.first is None) == (self.last is None):
            raise ValueError("give an activity, or {last: ACTIVITY}")
        return self


SpanEnd = Annotated[Occurrence, BeforeValidator(lambda given: given if isinstance(given, dict) else {"first": given})]


class _Definition(Settings):
    forms: ClassVar[tuple[tuple[set[str], set[str]], ...]]
    """Each way to write it: the keys that it needs, and those that it may have."""
    examples: ClassVar[str]

    description: str | None = None
    calendar: str | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = set(self.model_dump(by_alias=True, exclude_none=True)) - {"description", "format", "where"}
        complete = [(needed, optional) for needed, optional in self.forms if needed <= given]
        if not complete:
            raise ValueError(f"it is incomplete. Write one of: {self.examples}")
        needed, optional = min(complete, key=lambda form: len(given - form[0] - form[1]))
        for key in sorted(given - needed - optional):
            raise SettingPathError((key,), f"it does not go with `{'` and `'.join(sorted(needed))}`. Remove it")
        return self


class Measure(_Definition):
    forms = (({"from", "to"}, {"calendar"}), ({"count"}, set()), ({"events"}, set()), ({"sql"}, set()))
    examples = "{from: A, to: B}, {count: A}, {events: AGGREGATE} or {sql: EXPRESSION}"

    source: SpanEnd | None = Field(None, alias="from")
    target: SpanEnd | None = Field(None, alias="to")
    count: Activities | None = None
    events: Expression | None = None
    sql: Expression | None = None
    format: Format | None = None
    """How pages write its values. The default is a duration for a span, and otherwise a number."""

    def named_activities(self) -> tuple[str, ...]:
        ends = [end.activities for end in (self.source, self.target) if end]
        return (*(self.count or ()), *(name for end in ends for name in end))


class Check(_Definition):
    forms = (
        ({"always"}, set()),
        ({"never"}, set()),
        ({"activity", "at_most"}, {"at_least"}),
        ({"activity", "at_least"}, set()),
        ({"activity", "preceded_by"}, {"within", "calendar"}),
        ({"activity", "followed_by"}, {"within", "calendar"}),
        ({"activities", "different"}, set()),
        ({"sql"}, set()),
    )
    examples = (
        "{always: A}, {never: A}, {activity: A, at_most: 1}, {activity: A, preceded_by: B}, "
        "{activity: A, followed_by: B}, {activities: [A, B], different: resource} or {sql: CONDITION}"
    )

    always: Activities | None = None
    never: Activities | None = None
    activity: Activities | None = None
    at_least: int | None = Field(None, ge=1, le=10**9)
    at_most: int | None = Field(None, ge=0, le=10**9)
    preceded_by: Activities | None = None
    followed_by: Activities | None = None
    within: Duration | None = None
    activities: Annotated[tuple[Activities, ...], Field(min_length=2, max_length=20)] | None = None
    different: str | None = None
    sql: Expression | None = None
    """A condition on the case's columns and measures. The check is pending while it is NULL."""
    where: Expression | None = None

    @property
    def subject(self) -> tuple[str, ...]:
        """The activities whose events are counted or tested."""
        return self.always or self.never or self.activity or ()

    @property
    def fewest(self) -> int | None:
        return 1 if self.always else self.at_least

    @property
    def most(self) -> int | None:
        return 0 if self.never else self.at_most

    def named_activities(self) -> tuple[str, ...]:
        roles = (name for role in self.activities or () for name in role)
        return (*self.subject, *(self.preceded_by or self.followed_by or ()), *roles)

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.calendar and self.within is None:
            raise SettingPathError(("calendar",), "it only counts with a time limit. Add `within`, or remove it")
        if self.at_least and self.at_most is not None and self.at_least > self.at_most:
            raise SettingPathError(("at_least",), "it is more than `at_most`, so no case could pass. Lower it")
        return self


class KpiSettings(Settings):
    calendar: str | None = None
    closed_by: Activities | None = None
    rework: Names | None = None
    automated: Expression | None = None
    model: ModelSettings | None = None
    measures: Annotated[dict[str, Measure], Field(max_length=MAX_DEFINITIONS), AfterValidator(_column_names)] = {}
    checks: Annotated[dict[str, Check], Field(max_length=MAX_DEFINITIONS), AfterValidator(_column_names)] = {}

    def definitions(self) -> Iterator[tuple[Keys, Measure | Check]]:
        yield from ((("measures", name), measure) for name, measure in self.measures.items())
        yield from ((("checks", name), check) for name, check in self.checks.items())

    def calendars(self) -> dict[Keys, str]:
        """The names of the calendars that it uses, by the setting that names each."""
        named = {("calendar",): self.calendar} | {(*keys, "calendar"): one.calendar for keys, one in self.definitions()}
        return {keys: name for keys, name in named.items() if name is not None}

    def expressions(self) -> list[str]:
        """All the SQL in the definitions."""
        of_measures = (sql for measure in self.measures.values() for sql in (measure.events, measure.sql))
        of_checks = (sql for check in self.checks.values() for sql in (check.sql, check.where))
        return list(filter(None, [self.automated, *of_measures, *of_checks]))

    def named_activities(self) -> dict[Keys, tuple[str, ...]]:
        own: dict[Keys, tuple[str, ...]] = {("closed_by",): self.closed_by or (), ("rework",): self.rework or ()}
        return own | {keys: definition.named_activities() for keys, definition in self.definitions()}

    def case_columns(self) -> list[tuple[Keys, str]]:
        """The columns that these settings add to `cases`, in order, each with the setting that adds it."""
        added = [("calendar", "working_seconds"), ("closed_by", "is_open"), ("closed_by", "age_seconds")]
        added += [("rework", "rework_count"), ("automated", "automated_share")]
        added += [("model", "deviation_count"), ("model", "fitness")]
        own: list[tuple[Keys, str]] = [((key,), column) for key, column in added if getattr(self, key) is not None]
        return own + [(keys, keys[-1]) for keys, _ in self.definitions()]

    def event_columns(self) -> list[tuple[Keys, str]]:
        added = [("calendar", "working_wait_seconds"), ("automated", "automated")]
        return [((key,), column) for key, column in added if getattr(self, key) is not None]
