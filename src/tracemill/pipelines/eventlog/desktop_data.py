"""Finds what came from desktops in an event log, so that the log can also be built without it.

Dropping events when the log is read would leave their traces in its order, measures and checks.
"""

import re
from collections.abc import Collection, Iterable
from typing import TypeVar

from pydantic import BaseModel

from tracemill.pipelines.eventlog.kpis.metadata import KpiMetadata
from tracemill.pipelines.eventlog.kpis.settings import KpiSettings
from tracemill.pipelines.eventlog.settings import EventLog, Rows
from tracemill.pipelines.protocol import PipelineContext
from tracemill.store.catalog.publications import ORIGINS_KEY, State
from tracemill.store.snapshot import Snapshot
from tracemill.store.sql_parsing import expression_parts, tables_read

STATE_KEY = "without desktops"
"""Its value is a `WithoutDesktops`, or None for a log that has no other events."""
TABLE_SUFFIX = "_without_desktops"

_NAMING_COLUMNS = {"activity", "previous_activity", "origin"}

KpiSettingsT = TypeVar("KpiSettingsT", bound=KpiSettings)


class DesktopData(BaseModel, frozen=True, defer_build=True):
    """What in a log comes from desktops."""

    entries: tuple[int, ...] = ()
    """The entries of `events` that read desktop data, counted from 0."""
    case_attributes: tuple[str, ...] = ()
    event_attributes: tuple[str, ...] = ()
    """Those that no other entry gives."""
    activities: tuple[str, ...] = ()
    """The words by which the log's definitions name an activity or an origin of desktop events."""
    excused: str = ""
    """In a log with a model, a hash of the desktop events' activities, for whose absence no case is blamed."""


class WithoutDesktops(BaseModel, frozen=True, defer_build=True):
    """What a run records about its tables that end in TABLE_SUFFIX."""

    desktop_data: DesktopData
    kpis: KpiMetadata
    left_out: tuple[str, ...]
    """The attributes, measures and checks that these tables lack."""

    @classmethod
    def of(cls, state: State) -> "WithoutDesktops | None":
        return cls.model_validate(state[STATE_KEY]) if state.get(STATE_KEY) else None


def reads_desktops(tables: Iterable[tuple[str, str]], context: PipelineContext, published: Snapshot) -> bool:
    """Returns whether any of the tables holds desktop data, by its pipeline's last run or by its settings."""
    names = {pipeline.lower() for pipeline, _ in tables}
    runs = (run for name, run in published.publications.items() if name.lower() in names)
    return any(run.type == "taskmining" or run.state.get(ORIGINS_KEY) for run in runs) or any(
        pipeline.takes_uploads or reads_desktops(pipeline.inputs(), context, published)
        for pipeline in map(context.pipeline, names)
    )


def is_from_desktops(rows: Rows, log: EventLog, context: PipelineContext, published: Snapshot) -> bool:
    """Returns whether an entry reads desktop data anywhere, be it only in a join or a condition."""
    queries = [rows.sql or f"select 1 where ({rows.where or 'true'}\n)", *log.views.values()]
    # The build's own tables start with an underscore, and hold the rows of the other entries.
    reads_the_build = any(name.startswith("_") for query in queries for _, name in tables_read(query, bare=True) or ())
    return reads_the_build or reads_desktops(rows.inputs(log.views), context, published)


def named_activities(settings: KpiSettings, names: Collection[str]) -> set[str]:
    """Returns the words by which the definitions name any of `names`. In SQL, a word may be a pattern for one."""
    found = {name for named in settings.named_activities().values() for name in named if name in names}
    for text in activity_patterns(settings):
        parts = filter(None, re.split(r"[%^$|]|\.\*", text.lower()))
        if any(part in name.lower() for part in parts for name in names):
            found.add(text)
    return found


def activity_patterns(settings: KpiSettings) -> set[str]:
    """Returns the texts in the definitions' SQL that may be compared with an event's activity or origin."""
    found: set[str] = set()
    for expression in filter(None, [settings.automated, *(one.events for one in settings.measures.values())]):
        columns, texts = expression_parts(expression)
        if not _NAMING_COLUMNS.isdisjoint(map(str.lower, columns)):
            found.update(filter(None, texts))
    return found


def independent_of(desktop: DesktopData, settings: KpiSettingsT) -> KpiSettingsT:
    """Returns the settings without the definitions that name desktop data, directly or through other definitions."""
    of_cases, of_events = set(map(str.lower, desktop.case_attributes)), set(map(str.lower, desktop.event_attributes))

    def names_any(activities: Iterable[str]) -> bool:
        return any(name in desktop.activities for name in activities)

    def uses(expression: str | None, lost: set[str]) -> bool:
        columns, texts = expression_parts(expression) if expression else ([], [])
        return not lost.isdisjoint(map(str.lower, columns)) or (lost is of_events and names_any(texts))

    changes: dict[str, object] = {}
    if never_closes := names_any(settings.closed_by or ()):
        changes["closed_by"] = None
        of_cases |= {"is_open", "age_seconds"}
        if settings.model:
            # Open cases would be blamed for the steps that they have yet to take.
            changes["model"] = None
            of_cases |= {"deviation_count", "fitness"}
    if names_any(settings.rework or ()):
        changes["rework"] = tuple(name for name in settings.rework or () if name not in desktop.activities)
    if uses(settings.automated, of_events):
        changes["automated"] = None
        of_events.add("automated")
        of_cases.add("automated_share")
    for name, measure in settings.measures.items():
        if names_any(measure.named_activities()) or uses(measure.events, of_events) or uses(measure.sql, of_cases):
            of_cases.add(name.lower())
    for name, check in settings.checks.items():
        # Such a check is pending while its case is open, and would seem violated without `closed_by`.
        waits = check.fewest is not None or check.followed_by
        if (
            names_any(check.named_activities())
            or (check.different or "").lower() in of_events
            or uses(check.sql, of_cases)
            or uses(check.where, of_cases)
            or (waits and never_closes)
        ):
            of_cases.add(name.lower())
    changes["measures"] = {name: one for name, one in settings.measures.items() if name.lower() not in of_cases}
    changes["checks"] = {name: one for name, one in settings.checks.items() if name.lower() not in of_cases}
    return settings.model_copy(update=changes)
