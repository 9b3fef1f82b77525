"""The proposed settings as commented YAML, with notes on what to check."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tracemill import duck
from tracemill.project.starter.columns import Profile, profile, words_of
from tracemill.project.starter.origins import Origin, Table
from tracemill.project.starter.roles import CaseRows, EventRows, Moment, find_cursor, find_events, step_name
from tracemill.project.yamltext import one_line
from tracemill.settings import DateOrder

# Columns that an event log's tables have of their own.
_OF_EVENTS = {"case_id", "seq", "activity", "time", "start", "resource", "origin", "previous_activity", "wait_seconds"}
_OF_CASES = {"case_id", "started_at", "ended_at", "duration_seconds", "event_count", "variant_id"}


@dataclass(frozen=True)
class _Examined:
    name: str
    table: Table
    columns: list[Profile]
    events: EventRows | CaseRows | None

    @property
    def date_order(self) -> DateOrder | None:
        """What some columns show, where others leave it open."""
        shown = {order for column in self.columns for order in column.date_orders}
        return shown.pop() if len(shown) == 1 and any(column.doubt for column in self.columns) else None

    def others(self, used: Iterable[Profile | None], taken: set[str]) -> list[str]:
        skipped = {column.name for column in used if column}
        return [c.name for c in self.columns if c.name not in skipped and c.name.casefold() not in taken]


def propose(origin: Origin) -> tuple[str, list[str]]:
    tables: list[_Examined] = []
    for found in origin.tables:
        name, columns = _free_name(found.title, tables), profile(found.sample, found.origin)
        tables.append(_Examined(name, found, columns, find_events(columns, found.primary_key)))
    notes = [*origin.notes, f"The pipeline `raw` loads: {', '.join(table.name for table in tables)}."]
    lines = [
        "# Proposed from the first rows of the data. Check it, then `tracemill run`.",
        "version: 1",
        "timezone: UTC  # of times that are written without a zone, such as Europe/Berlin",
        "# date_order: day-first  # or month-first. Needed where 04/01/2024 could be either",
        "",
        "sources:",
        f"  data: {one_line(origin.source)}",
        "",
        "pipelines:",
        "  raw:",
        "    type: extract",
        "    source: data",
        "    tables:",
    ]
    if not origin.has_files:
        lines.append("      # With a cursor, later runs read only what changed. Without one, they replace the table.")
    for table in tables:
        settings = _file_settings(table) if origin.has_files else _table_settings(table, notes)
        if origin.encoding not in (None, "utf-8"):
            settings["encoding"] = origin.encoding
        if table.date_order:
            settings["date_order"] = table.date_order
        lines.append(f"      {one_line(table.name)}: {one_line(settings)}")
    return "\n".join([*lines, "", *_event_log(tables, notes), ""]), notes


def _free_name(title: str, tables: list[_Examined]) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", words_of(title.lower())).strip("_")[:50]
    name = name if name[:1].isalpha() else f"data_{name}".rstrip("_")
    with duck.connect() as db:
        if duck.value(db, f"from duckdb_keywords() where keyword_name = '{name}' and keyword_category <> 'unreserved'"):
            name += "_data"
    return f"{name}_{len(tables) + 1}" if any(table.name == name for table in tables) else name


def _file_settings(table: _Examined) -> dict[str, object]:
    settings: dict[str, object] = {"from": table.table.origin}
    if isinstance(table.events, CaseRows):
        settings["key"] = [table.events.case.name]
    elif table.events and table.events.sorting and table.events.sorting.is_whole_number:
        # As text, 10 would come before 9.
        settings["types"] = {table.events.sorting.name: "bigint"}
    return settings


def _table_settings(table: _Examined, notes: list[str]) -> dict[str, object]:
    settings: dict[str, object] = {"from": table.table.origin}
    if key := table.table.primary_key:
        settings["key"] = list(key)
        if cursor := find_cursor(table.columns):
            settings |= {"cursor": cursor, "lookback": "1d"}
            notes.append(f"{table.name}: check that every change sets {cursor[-1]!r}. Deletions need `run --full`.")
    return settings


def _event_log(tables: list[_Examined], notes: list[str]) -> list[str]:
    head = ["  process:", "    type: eventlog", "    events:"]
    # Tables need not share a kind of case, so the log takes one.
    found = sorted(
        ((table, table.events) for table in tables if table.events),
        key=lambda pair: (isinstance(pair[1], CaseRows), -len(pair[0].table.sample)),
    )
    if not found:
        columns = ", ".join(repr(column.name) for column in tables[0].columns) or "not known yet"
        notes.append(
            "No columns are plainly the case, the activity and the time. Uncomment `process` in tracemill.yaml and "
            f"set `case`, `activity` and `time`. The columns of {tables[0].name} are {columns}."
        )
        entry = f"      - {{table: raw.{tables[0].name}, case: COLUMN, activity: COLUMN, time: COLUMN}}"
        return [f"  # {line[2:]}" for line in (*head, entry)]
    (table, events), *others = found
    if isinstance(events, EventRows):
        entries, moments = _event_rows(table, events, notes), [events.time, *filter(None, [events.start])]
    else:
        entries, moments = _case_rows(table, events, notes), list(events.steps)
    if not table.date_order:
        notes += [column.doubt for moment in moments for column in moment.columns if column.doubt][:1]
    notes.append("Times without a zone are taken as UTC. If they are local, set `timezone`.")
    if others:
        notes.append(f"These hold events too, and are not in the log: {', '.join(t.name for t, _ in others)}.")
    return head + entries


def _event_rows(table: _Examined, events: EventRows, notes: list[str]) -> list[str]:
    roles: dict[str, Profile | Moment | None] = {"case": events.case, "activity": events.activity}
    roles |= {"time": events.time, "start": events.start, "resource": events.resource, "order": events.sorting}
    entry = {role: c.setting if isinstance(c, Moment) else c.name for role, c in roles.items() if c}
    used = [column for c in roles.values() for column in (c.columns if isinstance(c, Moment) else [c])]
    others = table.others(used, _OF_EVENTS)
    of_case = [name for name in others if name.startswith("case:")]
    lines = [
        f"      - table: raw.{table.name}",
        *(f"        {role}: {one_line(value)}" for role, value in entry.items()),
    ]
    if attributes := [name for name in others if name not in of_case]:
        lines.append(f"        attributes: {one_line(attributes)}")
    if events.lifecycle:
        lines.append(
            f"        # lifecycle: {one_line(events.lifecycle.name)}  # makes one event of a start and its completion"
        )
    if of_case:
        values = ", ".join(f"min({duck.name(name)}) as {duck.name(name)}" for name in of_case)
        query = f"select {duck.name(events.case.name)} as case_id, {values} from raw.{table.name} group by 1"
        lines += ["    case_attributes:", f"      - sql: {one_line(query)}"]
    mapped = ", ".join(f"{role} {value!r}" for role, value in entry.items())
    notes.append(f"The event log `process` takes an event from each row of {table.name}: {mapped}.")
    return lines


def _case_rows(table: _Examined, events: CaseRows, notes: list[str]) -> list[str]:
    common = {"table": f"raw.{table.name}", "case": events.case.name}
    lines = ["      # Steps that have the same time keep this order."]
    for step in events.steps:
        happened = f"{duck.name(step.columns[0].name)} is not null"
        entry = {**common, "activity": {"value": step_name(step)}, "time": step.setting, "where": happened}
        lines.append(f"      - {one_line(entry)}")
    if others := table.others([events.case, *(column for step in events.steps for column in step.columns)], _OF_CASES):
        lines += ["    case_attributes:", f"      - {one_line({**common, 'columns': others})}"]
    notes.append(
        f"The event log `process` takes a case from each row of {table.name}, named by {events.case.name!r}, with the "
        f"steps {', '.join(map(step_name, events.steps))}. Remove any that is not a step."
    )
    return lines
