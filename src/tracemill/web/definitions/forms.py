"""The forms for definitions. Each is filled from the settings, and writes itself back into their document."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, Json

from tracemill.analysis.definitions import Aggregate, Operator, aggregate_sql, both_sql, condition_sql
from tracemill.analysis.process.columns import Level
from tracemill.analysis.process.published import PublishedLog
from tracemill.errors import SettingsError
from tracemill.pipelines.calendars import MINUTES_A_DAY, WEEKDAYS, Calendar
from tracemill.pipelines.eventlog.kpis.checks import written_limit
from tracemill.pipelines.eventlog.kpis.settings import Check, Format, KpiSettings, Measure
from tracemill.server.bodies import Body

Mapping = dict[str, Any]
Activities = Json[list[str]]
"""A form sends the activities that are ticked in one list as JSON."""


class DefinitionForm(Body):
    revision: str | None = None

    @abstractmethod
    def apply(self, document: Mapping, log: PublishedLog) -> None:
        """Writes the definition into the settings document."""

    def previewed_columns(self, draft: KpiSettings) -> list[str]:
        """Returns the columns of `cases` that the preview sums up."""
        return []

    def typed_sql(self) -> list[str]:
        """Returns the SQL that `apply` takes as it was typed."""
        return []


class _WithCondition(DefinitionForm):
    """A condition that is chosen from menus, written as SQL, or both."""

    column: str = ""
    operator: Operator = "is"
    value: str = ""
    condition: str = ""

    def typed_sql(self) -> list[str]:
        return [self.condition]

    def _condition(self, log: PublishedLog, table: Level) -> str:
        chosen = condition_sql(log.column(self.column, table), self.operator, self.value) if self.column else ""
        return both_sql(self.condition, chosen)


class _Named(DefinitionForm):
    noun: ClassVar[str]

    name: str = ""
    old_name: str = ""

    def previewed_columns(self, draft: KpiSettings) -> list[str]:
        return [self.name.strip()]

    def _put(self, parent: Mapping, definition: Mapping) -> None:
        """Keeps a renamed definition in its place, since a measure can use only those above it."""
        name, section = self.name.strip(), f"{self.noun}s"
        present = parent.get(section) or {}
        if not name:
            raise SettingsError(f"Give the {self.noun} a name.")
        if name != self.old_name and name in present:
            raise SettingsError(f"There is a {self.noun} {name!r} already. Choose another name.")
        kept = {name if key == self.old_name else key: value for key, value in present.items()}
        parent[section] = kept | {
            name: {key: value for key, value in definition.items() if value not in (None, "", [])}
        }


class MeasureForm(_Named):
    noun = "measure"

    kind: Literal["span", "count", "aggregate", "events", "sql"] = "span"
    source: Activities = Field(default_factory=list)
    source_end: Literal["first", "last"] = "first"
    target: Activities = Field(default_factory=list)
    target_end: Literal["first", "last"] = "first"
    calendar: str = ""
    counted: Activities = Field(default_factory=list)
    aggregate: Aggregate = "sum"
    aggregated: str = ""
    among: Activities = Field(default_factory=list)
    events: str = ""
    sql: str = ""
    format: Format | Literal[""] = ""
    description: str = ""

    @classmethod
    def showing(cls, name: str, measure: Measure) -> Self:
        fields: Mapping = {
            key: getattr(measure, key) or "" for key in ("calendar", "events", "sql", "format", "description")
        }
        for key, end in {"source": measure.source, "target": measure.target}.items():
            fields |= {key: list(end.activities), f"{key}_end": "last" if end.last else "first"} if end else {}
        kind = "span" if measure.source else "count" if measure.count else "events" if measure.events else "sql"
        return cls().model_copy(
            update=fields | {"name": name, "old_name": name, "kind": kind, "counted": list(measure.count or ())}
        )

    def apply(self, document: Mapping, log: PublishedLog) -> None:
        definition = self._definition(log) | {"format": self.format, "description": self.description.strip()}
        self._put(document["pipelines"][log.name], definition)

    def typed_sql(self) -> list[str]:
        return [getattr(self, self.kind)] if self.kind in ("events", "sql") else []

    def _definition(self, log: PublishedLog) -> Mapping:
        match self.kind:
            case "span":
                source, target = _chosen(self.source, "to measure from"), _chosen(self.target, "to measure to")
                return {
                    "from": {"last": source} if self.source_end == "last" else source,
                    "to": {"last": target} if self.target_end == "last" else target,
                    "calendar": self.calendar,
                }
            case "count":
                return {"count": _chosen(self.counted, "to count")}
            case "aggregate":
                return {"events": aggregate_sql(self.aggregate, log.column(self.aggregated, "events"), self.among)}
        if not (expression := getattr(self, self.kind).strip()):
            raise SettingsError("Write the measure's SQL, or choose another kind of measure.")
        return {self.kind: expression}


class CheckForm(_Named, _WithCondition):
    noun = "check"

    kind: Literal["followed_by", "preceded_by", "always", "never", "count", "different", "sql"] = "followed_by"
    activity: Activities = Field(default_factory=list)
    other: Activities = Field(default_factory=list)
    at_least: str = ""
    at_most: str = ""
    within: str = ""
    unit: Literal["s", "m", "h", "d"] = "d"
    calendar: str = ""
    different: str = "resource"
    sql: str = ""
    description: str = ""

    @classmethod
    def showing(cls, name: str, check: Check) -> Self:
        kinds = (
            kind
            for kind in ("followed_by", "preceded_by", "always", "never", "different", "sql")
            if getattr(check, kind)
        )
        activity, other, *_ = check.activities or (check.subject, check.followed_by or check.preceded_by or ())
        limit = written_limit(check) or "d"
        counts = {key: str(count) for key in ("at_least", "at_most") if (count := getattr(check, key)) is not None}
        texts = {key: text for key in ("calendar", "different", "sql", "description") if (text := getattr(check, key))}
        fields = {"name": name, "old_name": name, "kind": next(kinds, "count"), "condition": check.where or ""}
        lists = {"activity": list(activity), "other": list(other)}
        return cls().model_copy(update={**fields, **lists, **counts, **texts, "within": limit[:-1], "unit": limit[-1]})

    def apply(self, document: Mapping, log: PublishedLog) -> None:
        pipeline = document["pipelines"][log.name]
        rule = self._rule((pipeline.get("checks") or {}).get(self.old_name, {}))
        self._put(pipeline, rule | {"where": self._condition(log, "cases"), "description": self.description.strip()})

    def typed_sql(self) -> list[str]:
        return [self.condition, self.sql] if self.kind == "sql" else [self.condition]

    def _rule(self, saved: Mapping) -> Mapping:
        if self.kind == "sql":
            return {"sql": self.sql.strip()}
        activity = _chosen(self.activity, "to check")
        if self.kind in ("always", "never"):
            return {self.kind: activity}
        if self.kind == "count":
            limits = {key: getattr(self, key).strip() for key in ("at_least", "at_most")}
            if not any(limits.values()):
                raise SettingsError("Say how often it must happen at least, or how often it may at most.")
            return {"activity": activity} | {
                key: int(text) if text.isdecimal() else text for key, text in limits.items()
            }
        other = _chosen(self.other, "to compare it with")
        if self.kind == "different":
            # The form has two activities. Any further ones in the file stay.
            return {"activities": [activity, other, *saved.get("activities", ())[2:]], "different": self.different}
        if self.within.strip() and self.calendar and self.unit == "d":
            raise SettingsError(
                "Give a limit in working time in hours, since working days differ in length. "
                "Three working days of 8 hours are 24 hours."
            )
        limit = {"within": self.within.strip() + self.unit, "calendar": self.calendar} if self.within.strip() else {}
        return {"activity": activity, self.kind: other} | limit


class BasicsForm(_WithCondition):
    """The log's own calendar, its closing activities, its rework and its automated events."""

    calendar: str = ""
    closed_by: Activities = Field(default_factory=list)
    rework: Activities = Field(default_factory=list)

    @classmethod
    def showing(cls, settings: KpiSettings) -> Self:
        lists = {"closed_by": list(settings.closed_by or ()), "rework": list(settings.rework or ())}
        return cls(calendar=settings.calendar or "", condition=settings.automated or "").model_copy(update=lists)

    def apply(self, document: Mapping, log: PublishedLog) -> None:
        pipeline = document["pipelines"][log.name]
        values = {"calendar": self.calendar, "closed_by": self.closed_by, "rework": self.rework}
        for key, value in (values | {"automated": self._condition(log, "events")}).items():
            if value:
                pipeline[key] = value
            elif pipeline.get(key):
                del pipeline[key]

    def previewed_columns(self, draft: KpiSettings) -> list[str]:
        return [name for keys, name in draft.case_columns() if len(keys) == 1]


class CalendarForm(_Named):
    noun = "calendar"

    hours: dict[str, str] = dict.fromkeys(WEEKDAYS[:5], "08:00-17:00")
    """By the name of the weekday, with commas between a day's spans."""
    holidays: str = ""
    closed: str = ""
    timezone: str = ""

    @classmethod
    def showing(cls, name: str, calendar: Calendar) -> Self:
        def clock(minutes: int) -> str:
            return "{:02}:{:02}".format(*divmod(minutes - MINUTES_A_DAY * (minutes > MINUTES_A_DAY), 60))

        shifts = calendar.shifts().items()
        hours = {WEEKDAYS[day]: ", ".join(f"{clock(begin)}-{clock(end)}" for begin, end in own) for day, own in shifts}
        optional = {"holidays": calendar.holidays or "", "timezone": calendar.timezone or ""}
        return cls(name=name, old_name=name, hours=hours, closed=", ".join(map(str, calendar.closed)), **optional)

    def apply(self, document: Mapping, log: PublishedLog) -> None:
        hours = {}
        for spans, neighbours in groupby(WEEKDAYS, lambda day: _parts(self.hours.get(day, ""))):
            first, *others = (day[:3] for day in neighbours)
            if spans:
                hours["-".join([first, *others[-1:]])] = spans[0] if len(spans) == 1 else spans
        optional = {"holidays": self.holidays.strip(), "closed": _parts(self.closed), "timezone": self.timezone.strip()}
        self._put(document, {"hours": hours} | optional)

    def previewed_columns(self, draft: KpiSettings) -> list[str]:
        return ["working_seconds"]


def _chosen(activities: Sequence[str], purpose: str) -> str | list[str]:
    if not activities:
        raise SettingsError(f"Choose an activity {purpose}.")
    return activities[0] if len(activities) == 1 else list(activities)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"[,;\n]", text) if part.strip()]
