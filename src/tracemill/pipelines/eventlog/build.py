"""Builds an event log, by a delta where it can."""

from dataclasses import dataclass, replace
from functools import partial

from tracemill import duck
from tracemill.pipelines.eventlog import desktop_data
from tracemill.pipelines.eventlog.cases import AttributeRows, names_of
from tracemill.pipelines.eventlog.delta.baseline import BASELINE_KEY, Baseline, FileChanges, or_rebuild
from tracemill.pipelines.eventlog.delta.changes import Changes
from tracemill.pipelines.eventlog.delta.fingerprints import FINGERPRINTS, fingerprints
from tracemill.pipelines.eventlog.desktop_data import DesktopData, WithoutDesktops
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.pipelines.eventlog.inputs import Inputs
from tracemill.pipelines.eventlog.kpis.working_time import in_files, working_days
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.eventlog.tables import LogTables
from tracemill.pipelines.protocol import PipelineContext
from tracemill.settings import short_hash
from tracemill.store.catalog.publications import State
from tracemill.store.runs.run import Run
from tracemill.store.snapshot import TableName


def build(log: EventLog, run: Run, context: PipelineContext) -> State:
    """Stages the log's tables, and returns what the run records about them."""
    with run.step("read"):
        model_file = log.model.read_file(context.folder) if log.model else b""
        inputs = Inputs(log, run.db, context, run.published)
        entries, changes = _read(inputs, run)
        attributes = inputs.case_attributes()
        reads_desktops = desktop_data.reads_desktops(log.inputs(), context, run.published)
        mixed = _separate_desktop_data(log, run, context, entries, attributes) if reads_desktops else None
        last = WithoutDesktops.of(run.state)
        # That decides which tables there are without desktops, and their events, columns and alignments.
        if changes and (mixed and mixed.desktop) != (last and last.desktop_data):
            run.rebuild("what it takes from desktops changed")
            changes = None
        rejected = _stage_rejected(run, entries, changes)
        for entry in changes.entries if changes else entries:
            for warning in filter(None, [entry.case_warning, *entry.start_warnings()]):
                run.warn(warning)
        days = {name: working_days(context.calendars[name], context.timezone) for name in log.calendars().values()}
        calendars = in_files(days, run.scratch)
    tables = LogTables(run, context, calendars, model_file, log, changes)
    metadata = tables.stage(entries, attributes)
    run.count_read(run.tables["events"].name, run.tables["events"].rows_written + (0 if changes else rejected))
    state = metadata.as_state() | {BASELINE_KEY: Baseline.of(entries, run.published).model_dump(mode="json")}
    if reads_desktops:
        state[desktop_data.STATE_KEY] = mixed and _build_without_desktops(tables, mixed).model_dump(mode="json")
    return state


def _read(inputs: Inputs, run: Run) -> tuple[list[MappedEntry], Changes | None]:
    """Returns the entries and, unless this is a full run or must become one, what changed in them."""
    baseline = None if run.full else Baseline.model_validate(run.state[BASELINE_KEY])
    files: dict[TableName, FileChanges] = {}
    with or_rebuild(run):
        files = baseline.changed_files(run.published) if baseline else {}
    entries = inputs.entries(baseline, files)
    if untracked := [entry for entry in entries if not entry.tracked_table]:
        run.replace(FINGERPRINTS).write_query(fingerprints(untracked))
    with or_rebuild(run):
        if baseline and not run.full:
            return entries, Changes(run, baseline, files, entries)
    return entries, None


def _stage_rejected(run: Run, entries: list[MappedEntry], changes: Changes | None) -> int:
    """Stages the rows that give no event and returns their number, or raises DataError for an unreadable time."""
    rejected = run.replace("rejected")
    rejected.write_query(changes.rejected() if changes else " union all ".join(entry.rejected() for entry in entries))
    reasons = f"select entry, origin, reason, count(*) from {rejected.new_rows} group by all order by all"
    found = run.db.sql(reasons).fetchall()
    for entry in changes.new_rows if changes else entries:
        # A row whose time cannot be read is among the rejected, so most entries need not be read again.
        if entry.has_start or any(number == entry.number + 1 for number, *_ in found):
            entry.refuse_unreadable_times()
    for number, origin, reason, count in found:
        run.warn(f"events entry {number}: {count:,} rows of {origin} are in {rejected.name}: {reason}.")
    return rejected.rows


@dataclass(frozen=True)
class _Mixed:
    """What came from desktops in a log that has other events too, and those other inputs."""

    desktop: DesktopData
    hidden: set[str]
    """The activities of the desktop events."""
    entries: list[MappedEntry]
    attributes: list[AttributeRows]


def _separate_desktop_data(
    log: EventLog, run: Run, context: PipelineContext, entries: list[MappedEntry], attributes: list[AttributeRows]
) -> _Mixed | None:
    """Returns None if all the entries read desktop data."""
    from_desktops = partial(desktop_data.is_from_desktops, log=log, context=context, published=run.published)
    kept = [entry for entry, rows in zip(entries, log.events, strict=True) if not from_desktops(rows)]
    if not kept:
        return None
    dropped = [entry for entry in entries if entry not in kept]
    found = _activities_and_origins(run.db, dropped)
    named = desktop_data.named_activities(log, names := {name for row in found for name in row})
    if patterns := named - names:
        # A name that the other entries give is no pattern, though "Pay" is a part of "Check payment".
        named -= patterns & {name for row in _activities_and_origins(run.db, kept) for name in row}
    hidden = {activity for activity, _ in found}
    shared = {name.lower() for entry in kept for name in entry.attributes}
    desktop = DesktopData(
        entries=tuple(entry.number for entry in dropped),
        case_attributes=tuple(name for given in attributes if from_desktops(given[0]) for name in names_of(*given)),
        event_attributes=tuple(name for entry in dropped for name in entry.attributes if name.lower() not in shared),
        activities=tuple(sorted(named)),
        excused=short_hash(sorted(hidden)) if log.model else "",
    )
    return _Mixed(desktop, hidden, kept, [given for given in attributes if not from_desktops(given[0])])


def _build_without_desktops(tables: LogTables, mixed: _Mixed) -> WithoutDesktops:
    """Stages the log again, from the entries that read no desktop data."""
    log, desktop = tables.log, mixed.desktop
    rest = replace(tables, log=desktop_data.independent_of(desktop, log), suffix=desktop_data.TABLE_SUFFIX)
    metadata = rest.stage(mixed.entries, mixed.attributes, mixed.hidden)
    defined = [name for _, name in (*log.case_columns(), *log.event_columns())]
    lost = [name for name in defined if name not in (*metadata.columns, *metadata.event_columns)]
    left_out = dict.fromkeys([*lost, *desktop.case_attributes, *desktop.event_attributes])
    return WithoutDesktops(desktop_data=desktop, kpis=metadata, left_out=tuple(left_out))


def _activities_and_origins(db: duck.Connection, entries: list[MappedEntry]) -> list[tuple[str, str]]:
    queries = (f"select distinct activity, origin from ({entry.events()})" for entry in entries)
    return [row for query in queries for row in db.sql(query).fetchall()]
