"""Writes the proposed settings as commented YAML, with notes on what to check."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from tracemill import duck
from tracemill.duck import quote_identifier
from tracemill.pipelines.eventlog.lifecycles import COMPLETIONS
from tracemill.project.settings_file.yaml_text import one_line
from tracemill.project.starter.columns import NO_TIME, Profile, profile, proven_date_order
from tracemill.project.starter.numbers import number_settings
from tracemill.project.starter.origins import Origin, Table
from tracemill.project.starter.recordings import recording_caution, recording_settings
from tracemill.project.starter.roles import CaseRows, EventRows, Moment, find_cursor, find_events, step_name
from tracemill.settings import DateOrder
from tracemill.timetext.names import words_of

# Columns that an event log's tables have of their own.
_OF_EVENTS = {"case_id", "seq", "activity", "time", "start", "resource", "origin", "previous_activity", "wait_seconds"}
_OF_CASES = {"case_id", "started_at", "ended_at", "duration_seconds", "event_count", "variant_id"}


@dataclass
class Proposal:
    text: str = ""
    notes: list[str] = field(default_factory=list)
    """Sentences that say what was proposed."""
    cautions: list[str] = field(default_factory=list)
    """Sentences that say what could not be made out, or what limits the meaning of the results."""


@dataclass(frozen=True)
class _ProfiledTable:
    name: str
    table: Table
    columns: list[Profile]
    events: EventRows | CaseRows | None

    @property
    def date_order(self) -> DateOrder | None:
        return proven_date_order(self.columns)

    def attributes(self, used: Iterable[Profile | None], reserved: set[str], notes: list[str]) -> dict[str, str]:
        """Returns the unused columns by their names in the log. A name that the log needs for itself is changed."""
        skipped = {column.name for column in used if column}
        taken = reserved | {column.name.casefold() for column in self.columns}
        attributes = {}
        for column in (column.name for column in self.columns if column.name not in skipped):
            name = column
            if column.casefold() in reserved or column.startswith("__"):
                numbered = (f"{column.lstrip('_') or 'column'}_{number}" for number in itertools.count(2))
                name = next(new for new in numbered if new.casefold() not in taken)
                taken.add(name.casefold())
                notes.append(f"The event log reserves the name {column!r}, so that column is called {name!r} in it.")
            attributes[name] = column
        return attributes


def propose(origin: Origin) -> Proposal:
    proposal = Proposal()
    lines = [
        "# Proposed from the first rows of the data. Check it, then `tracemill run`.",
        "version: 1",
        "timezone: UTC  # of times that are written without a zone, such as Europe/Berlin",
        "# date_order: day-first  # or month-first or year-first. Needed where 04/01/24 could be any of them",
        "",
        "sources:",
        f"  data: {one_line(origin.source)}",
        "",
        "pipelines:",
    ]
    tables: list[_ProfiledTable] = []
    for found in origin.tables:
        name, columns = _free_name(found.title, tables), profile(found.sample, found.origin)
        tables.append(_ProfiledTable(name, found, columns, find_events(columns, found.primary_key)))
    if tables:
        lines += [*_extract(origin, tables, proposal), "", *_event_log(tables, proposal), ""]
    for number, recording in enumerate(origin.recordings, 1):
        lines += [*_task_mining(f"desktop_{number}" if number > 1 else "desktop", recording, proposal), ""]
    proposal.text = "\n".join(lines)
    return proposal


def _extract(origin: Origin, tables: list[_ProfiledTable], proposal: Proposal) -> list[str]:
    proposal.notes.append(f"The pipeline `raw` loads: {', '.join(table.name for table in tables)}.")
    lines = ["  raw:", "    type: extract", "    source: data", "    tables:"]
    if not origin.has_files:
        lines.append("      # With a cursor, later runs read only what changed. Without one, they replace the table.")
    for table in tables:
        settings = _file_settings(table, proposal) if origin.has_files else _table_settings(table, proposal.notes)
        proposal.cautions += filter(None, [recording_caution(table.table), *_year_cautions(table)])
        if table.date_order:
            settings["date_order"] = table.date_order
        lines.append(f"      {one_line(table.name)}: {one_line(settings)}")
    return lines


def _year_cautions(table: _ProfiledTable) -> list[str]:
    return [caution for column in table.columns if (caution := column.year_caution(table.table.origin))]


def _task_mining(name: str, recording: Table, proposal: Proposal) -> list[str]:
    settings = {"type": "taskmining", "source": "data", **_reading(recording, proposal.notes)}
    settings |= recording_settings(recording, proposal.cautions)
    proposal.notes.append(
        f"{recording.origin} records desktop work, so the task mining pipeline `{name}` reads it. It stores people "
        "as pseudonyms, and shows viewers only totals of several people. Check its `privacy` before the first run."
    )
    return [
        f"  {name}:",
        *(f"    {key}: {one_line(value)}" for key, value in settings.items()),
        "    # privacy: {deny: {ProcessName: keepass}, retain_days: 90}  # what is never stored, and for how long",
    ]


def _free_name(title: str, tables: list[_ProfiledTable]) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", words_of(title.lower())).strip("_")[:50]
    name = name if name[:1].isalpha() else f"data_{name}".rstrip("_")
    with duck.connect() as db:
        if duck.value(db, f"from duckdb_keywords() where keyword_name = '{name}' and keyword_category <> 'unreserved'"):
            name += "_data"
    return f"{name}_{len(tables) + 1}" if any(table.name == name for table in tables) else name


def _reading(table: Table, notes: list[str]) -> dict[str, object]:
    """Returns the settings that find a table's files and open them."""
    assert table.files
    settings: dict[str, object] = {"from": table.origin}
    if table.files.format.encoding != "utf-8":
        settings["encoding"] = table.files.format.encoding
    if sheet := table.files.format.sheet:
        settings["sheet"] = sheet
        notes.append(f"Of the sheets of {table.origin}, {sheet!r} seems to hold the data. `sheet` chooses another.")
    return settings


def _file_settings(table: _ProfiledTable, proposal: Proposal) -> dict[str, object]:
    settings, events = _reading(table.table, proposal.notes), table.events
    if isinstance(events, CaseRows):
        settings["key"] = [events.case.name]
    names = [events.case] if events else []
    names += filter(None, [events.activity, events.resource]) if isinstance(events, EventRows) else []
    names += [column for moment in _moments(events) for column in moment.columns] if events else []
    others = [column for column in table.columns if column not in names and not column.unread_time]
    return settings | number_settings(table.table, others, proposal.cautions)


def _table_settings(table: _ProfiledTable, notes: list[str]) -> dict[str, object]:
    settings: dict[str, object] = {"from": table.table.origin}
    if key := table.table.primary_key:
        settings["key"] = list(key)
        if cursor := find_cursor(table.columns):
            settings |= {"cursor": cursor, "lookback": "1d"}
            notes.append(f"{table.name}: check that every change sets {cursor[-1]!r}. Deletions need `run --full`.")
    return settings


def _event_log(tables: list[_ProfiledTable], proposal: Proposal) -> list[str]:
    head = ["  process:", "    type: eventlog", "    events:"]
    # Tables need not share a kind of case, so the log takes one.
    found = sorted(
        ((table, table.events) for table in tables if table.events),
        key=lambda pair: (not _moments(pair[1]), isinstance(pair[1], CaseRows), -len(pair[0].table.sample)),
    )
    if not found:
        return [f"  # {line[2:]}" for line in (*head, _unknown_entry(tables, proposal))]
    (table, events), *others = found
    notes = proposal.notes
    entries = _event_rows(table, events, notes) if isinstance(events, EventRows) else _case_rows(table, events, notes)
    proposal.cautions += _unread_times(table)
    if isinstance(events, EventRows):
        proposal.cautions += [f"{table.table.origin}: {caution}" for caution in events.cautions]
    if moments := _moments(events):
        if not table.date_order:
            notes += [
                column.date_order_doubt for moment in moments for column in moment.columns if column.date_order_doubt
            ][:1]
        notes.append("Times without a zone are taken as UTC. If they are local, set `timezone`.")
    else:
        order = "file order" if table.table.files else "the order of the table's key or rows"
        proposal.cautions.append(
            f"{table.table.origin} does not say when its events happened, so they are taken in {order}. "
            "The map and the variants hold, but durations mean nothing."
        )
    if others:
        notes.append(f"These hold events too, and are not in the log: {', '.join(t.name for t, _ in others)}.")
    return head + entries


def _moments(events: EventRows | CaseRows) -> list[Moment]:
    return list(filter(None, [events.time, events.start] if isinstance(events, EventRows) else events.steps))


def _unread_times(table: _ProfiledTable) -> list[str]:
    return [caution for column in table.columns if (caution := column.unread_time_caution(table.table.origin))]


def _unknown_entry(tables: list[_ProfiledTable], proposal: Proposal) -> str:
    """Returns an entry for the user to fill in, and notes whether the names or the values were the obstacle."""
    table = next((table for table in tables if _unread_times(table)), tables[0])
    remedy = "uncomment `process` in tracemill.yaml and set `case`, `activity` and `time`"
    if cautions := _unread_times(table):
        proposal.cautions += cautions
        cause = "No event log is proposed. Once the times can be read,"
    elif (kinds := {column.kind for column in table.columns}) <= {"clock", "other"} and "clock" in kinds:
        cause = "There are times of day, but no dates. Once the data have a date,"
    elif table.columns:
        cause = "No columns are plainly the case, the activity and the time, so"
    else:
        cause = "If the file records desktop work, replace `raw` with a taskmining pipeline. Else, once it is read,"
    columns = ", ".join(repr(column.name) for column in table.columns) or "not known yet"
    proposal.notes.append(f"{cause} {remedy}. The columns of {table.name} are {columns}.")
    return f"      - {{table: raw.{table.name}, case: COLUMN, activity: COLUMN, time: COLUMN}}"


def _event_rows(table: _ProfiledTable, events: EventRows, notes: list[str]) -> list[str]:
    # Pairing is slow, and does nothing where all rows are known to be completions.
    is_needless = events.lifecycle and table.table.is_whole and events.lifecycle.few_values <= set(COMPLETIONS)
    roles: dict[str, Profile | Moment | None] = {"case": events.case, "activity": events.activity}
    roles |= {"time": events.time, "start": events.start, "resource": events.resource, "order": events.sorting}
    roles["lifecycle"] = None if is_needless else events.lifecycle
    entry = {role: c.setting if isinstance(c, Moment) else c.name for role, c in roles.items() if c}
    used = [column for c in roles.values() for column in (c.columns if isinstance(c, Moment) else [c])]
    others = table.attributes(used, _OF_EVENTS, notes)
    of_case = [name for name in others if name.startswith("case:")]
    lines = [
        f"      - table: raw.{table.name}",
        *(f"        {role}: {one_line(value)}" for role, value in entry.items()),
    ]
    if not events.time:
        lines.append(f'        time: {{value: "{NO_TIME}"}}  # The rows keep their order. Durations mean nothing')
    if attributes := {name: column for name, column in others.items() if name not in of_case}:
        lines.append(f"        attributes: {one_line(_shortest(attributes))}")
    if of_case:
        rows = {"table": f"raw.{table.name}", "case": events.case.name, "columns": of_case}
        lines += ["    case_attributes:", f"      - {one_line(rows)}"]
    mapped = ", ".join(f"{role} {value!r}" for role, value in entry.items())
    notes.append(f"The event log `process` takes its events from the rows of {table.name}: {mapped}.")
    if "lifecycle" in entry:
        notes.append("A start and its completion make one event. Other transitions, such as schedule, are left out.")
    return lines


def _shortest(attributes: dict[str, str]) -> list[str] | dict[str, str]:
    """Returns the attributes as a plain list if none is renamed."""
    return list(attributes) if list(attributes) == list(attributes.values()) else attributes


def _case_rows(table: _ProfiledTable, events: CaseRows, notes: list[str]) -> list[str]:
    common = {"table": f"raw.{table.name}", "case": events.case.name}
    lines = ["      # Steps that have the same time keep this order."]
    for step in events.steps:
        happened = f"{quote_identifier(step.columns[0].name)} is not null"
        entry = {**common, "activity": {"value": step_name(step)}, "time": step.setting, "where": happened}
        lines.append(f"      - {one_line(entry)}")
    used = [events.case, *(column for step in events.steps for column in step.columns)]
    if others := table.attributes(used, _OF_CASES, notes):
        lines += ["    case_attributes:", f"      - {one_line({**common, 'columns': _shortest(others)})}"]
    notes.append(
        f"The event log `process` takes a case from each row of {table.name}, named by {events.case.name!r}, with the "
        f"steps {', '.join(map(step_name, events.steps))}. Remove any that is not a step."
    )
    if events.other_times:
        names = ", ".join(repr(moment.columns[0].name) for moment in events.other_times)
        notes.append(f"Not taken as steps, since they seem to be plans or to date the record itself: {names}.")
    return lines
