"""Builds an event log's tables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

from tracemill import duck
from tracemill.engine.engine import started
from tracemill.errors import TracemillError
from tracemill.pipelines.eventlog import desktop_data, quantiles, summaries
from tracemill.pipelines.eventlog.cases import AttributeRows, names_of, with_attributes
from tracemill.pipelines.eventlog.conformance.model import load_model
from tracemill.pipelines.eventlog.conformance.tables import assume_no_alignments, stage_alignments
from tracemill.pipelines.eventlog.desktop_data import DesktopData, WithoutDesktops
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.pipelines.eventlog.kpis.builder import KpiBuilder, Place
from tracemill.pipelines.eventlog.kpis.metadata import KpiMetadata, describe_kpis
from tracemill.pipelines.eventlog.kpis.warnings import kpi_warnings, newest_past_event
from tracemill.pipelines.eventlog.kpis.working_time import WORKING_DAYS, WorkingTime, in_files, registered, working_days
from tracemill.pipelines.eventlog.ordering import ordered_events
from tracemill.pipelines.eventlog.parts import order_in_database, order_in_parts, order_whole
from tracemill.pipelines.eventlog.rows import InputRows
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.eventlog.splitting import by_case, parts_needed
from tracemill.pipelines.protocol import PipelineContext
from tracemill.store.catalog.publications import State
from tracemill.store.runs.run import Run
from tracemill.store.snapshot import Snapshot, explaining_query_errors
from tracemill.store.tables.staging import StagedTable


def build(log: EventLog, run: Run, context: PipelineContext) -> State:
    """Stages the log's tables, and returns what the run records about them."""
    with run.step("read"):
        model_file = log.model.read_file(context.folder) if log.model else b""
        entries = _entries(log, run.db, context, run.published)
        for entry in entries:
            entry.refuse_unreadable_times()
            for warning in filter(None, [entry.case_warning, *entry.start_warnings()]):
                run.warn(warning)
        rejected = run.replace("rejected")
        rejected.write_query(" union all ".join(entry.rejected() for entry in entries))
        reasons = f"select entry, origin, reason, count(*) from {rejected.new_rows} group by all order by all"
        for number, origin, reason, count in run.db.sql(reasons).fetchall():
            run.warn(f"events entry {number}: {count:,} rows of {origin} are in {rejected.name}: {reason}.")
        attributes = _case_attributes(log, run.db, run.published)
        days = {name: working_days(context.calendars[name], context.timezone) for name in log.calendars().values()}
        tables = _Tables(run, context, in_files(days, run.scratch), model_file)
    metadata, events = tables.stage(log, entries, attributes)
    run.count_read(events.name, events.rows + rejected.rows)
    if not desktop_data.reads_desktops(log.inputs(), context, run.published):
        return metadata.as_state()
    without = _build_without_desktops(log, entries, attributes, tables)
    return metadata.as_state() | {desktop_data.STATE_KEY: without and without.model_dump(mode="json")}


@dataclass(frozen=True)
class _Tables:
    """Orders the events of some entries, and stages them with their summaries."""

    run: Run
    context: PipelineContext
    calendars: Mapping[str, WorkingTime]
    model_file: bytes

    def stage(
        self,
        log: EventLog,
        entries: list[MappedEntry],
        attributes: list[AttributeRows],
        suffix: str = "",
        hidden: Collection[str] = (),
    ) -> tuple[KpiMetadata, StagedTable]:
        """Returns the defined columns and the events. Tables with a `suffix` do not repeat the whole log's warnings.

        `hidden` are the activities of the entries that are left out.
        """
        run, db, place = self.run, self.run.db, _place_in(self.run.pipeline, self.context)
        warn = (lambda _: None) if suffix else run.warn

        def staged(table: str, *key: str) -> StagedTable:
            return run.replace(table + suffix, key=key)

        with run.step("read"):
            model = log.model and load_model(self.model_file, log.model, hidden=hidden, checkpoint=run.raise_if_stopped)
            kpis = KpiBuilder(db, log, self.calendars, place)
            kpis.check_against_events(ordered_events(entries, [entry.events() for entry in entries]))
        with run.step("order"), kpis.explaining_failures(), started(self.context.engine, run) as engine:
            events = staged("events", "case_id", "seq")
            columns = len({name for entry in entries for name in entry.attributes})
            parts = max(parts_needed(sum(entry.count() for entry in entries), columns, run.memory), engine.slots)
            if in_parts := parts > 1 or self.context.engine is not None:
                results = order_in_parts(run, entries, events, engine, parts, kpis)
            else:
                results = order_whole(run, entries, events, kpis)
        with run.step("summarize"), kpis.explaining_failures():
            aggregate = quantiles.in_passes if in_parts else quantiles.in_memory
            db.execute(f"create or replace temp table _variants as {summaries.ranked_variants(from_parts=in_parts)}")
            if model:
                stage_alignments(db, model, log.closed_by or (), staged, warn)
            split = partial(_split_to_fit_memory, run, suffix)
            cases = with_attributes(db, summaries.CASES, attributes, warn, split)
            metadata = describe_kpis(log, as_of := newest_past_event(db))
            staged_cases = staged("cases", "case_id")
            staged_cases.write_query(kpis.with_case_columns(cases, results, as_of))
            if log.checks:
                staged("violations").write_query(kpis.violations(staged_cases.all_rows))
            if log.calendar is not None:
                staged(WORKING_DAYS).write_query(kpis.days_of_the_log())
            for warning in kpi_warnings(db, log, place):
                warn(warning)
            staged("variants", "variant_id").write_query(summaries.VARIANTS)
            staged("edges", "source", "target").write_query(summaries.edges(aggregate))
            staged("activities", "activity").write_query(summaries.activities(aggregate, metadata.rework))
            staged("totals").write_query(summaries.totals(aggregate, metadata.rework))
            kind = "view" if in_parts else "table"
            db.execute(f"drop {kind} _events; drop {kind} _cases; drop view if exists _paths")
        return metadata, events


def _build_without_desktops(
    log: EventLog, entries: list[MappedEntry], attributes: list[AttributeRows], tables: _Tables
) -> WithoutDesktops | None:
    """Stages the log again, from the entries that read no desktop data. Returns None if it has no such events."""
    run = tables.run
    from_desktops = partial(desktop_data.is_from_desktops, log=log, context=tables.context, published=run.published)
    kept = [entry for entry, rows in zip(entries, log.events, strict=True) if not from_desktops(rows)]
    if not kept:
        return None
    dropped = [entry for entry in entries if entry not in kept]
    found = _activities_and_origins(run.db, dropped)
    named = desktop_data.named_activities(log, names := {name for row in found for name in row})
    if patterns := named - names:
        # A name that the other entries give is no pattern, though "Pay" is a part of "Check payment".
        named -= patterns & {name for row in _activities_and_origins(run.db, kept) for name in row}
    shared = {name.lower() for entry in kept for name in entry.attributes}
    desktop = DesktopData(
        case_attributes=tuple(name for given in attributes if from_desktops(given[0]) for name in names_of(*given)),
        event_attributes=tuple(name for entry in dropped for name in entry.attributes if name.lower() not in shared),
        activities=tuple(sorted(named)),
    )
    rest = desktop_data.independent_of(desktop, log)
    kept_attributes = [given for given in attributes if not from_desktops(given[0])]
    metadata, _ = tables.stage(
        rest, kept, kept_attributes, desktop_data.TABLE_SUFFIX, {activity for activity, _ in found}
    )
    defined = [name for _, name in (*log.case_columns(), *log.event_columns())]
    lost = [name for name in defined if name not in (*metadata.columns, *metadata.event_columns)]
    left_out = dict.fromkeys([*lost, *desktop.case_attributes, *desktop.event_attributes])
    return WithoutDesktops(desktop_data=desktop, kpis=metadata, left_out=tuple(left_out))


def _activities_and_origins(db: duck.Connection, entries: list[MappedEntry]) -> list[tuple[str, str]]:
    queries = (f"select distinct activity, origin from ({entry.events()})" for entry in entries)
    return [row for query in queries for row in db.sql(query).fetchall()]


def check(name: str, log: EventLog, context: PipelineContext, published: Snapshot) -> list[str]:
    """Reads the model, and tries the mappings and queries on no rows, once the inputs have run."""
    try:
        if log.model:
            for warning in load_model(log.model.read_file(context.folder), log.model).warnings:
                context.warn(f"{log.model.file}: {warning}")
        if not published.has_run(pipeline for pipeline, _ in log.inputs()):
            return []
        with published.reading() as db:
            entries = _entries(log, db, context, published, dry=True)
            days = {name: working_days(context.calendars[name], context.timezone) for name in log.calendars().values()}
            kpis = KpiBuilder(db, log, registered(db, days), _place_in(name, context))
            kpis.check_against_events(ordered := ordered_events(entries, [entry.events() for entry in entries]))
            order_in_database(db, kpis.with_event_columns(ordered))
            db.execute(f"create temp table _variants as {summaries.ranked_variants(from_parts=False)}")
            attributes = _case_attributes(log, db, published, dry=True)
            cases = with_attributes(db, summaries.CASES, attributes, lambda _: None, lambda _, query: [query])
            results = {result: f"({query})" for result, query in kpis.event_queries().items()}
            assume_no_alignments(db)
            kpis.with_case_columns(cases, results, newest_past_event(db))
    except TracemillError as error:
        return [str(error)]
    return []


def _place_in(pipeline: str, context: PipelineContext) -> Place:
    return lambda keys: context.place_of(("pipelines", pipeline, *keys))


def _entries(
    log: EventLog, db: duck.Connection, context: PipelineContext, published: Snapshot, *, dry: bool = False
) -> list[MappedEntry]:
    published.expose(db, {published.find(*table) for table in log.inputs()})
    for name, query in log.views.items():
        with explaining_query_errors(f"view {name}"):
            db.sql(query).create_view(name)
    entries = []
    for n, entry in enumerate(log.events):
        rows = InputRows(db, published, entry, log.views, relation=f"_entry{n}", place=f"events entry {n + 1}", dry=dry)
        entries.append(MappedEntry(db, rows, entry, n, entry.time_spelling(log.views, context)))
    return entries


def _case_attributes(
    log: EventLog, db: duck.Connection, published: Snapshot, *, dry: bool = False
) -> list[AttributeRows]:
    rows = partial(InputRows, db, published, views=log.views, dry=dry)
    return [
        (entry, rows(entry, relation=f"_attributes{n}", place=f"case_attributes entry {n + 1}"))
        for n, entry in enumerate(log.case_attributes)
    ]


def _split_to_fit_memory(run: Run, suffix: str, rows: InputRows, query: str) -> list[str]:
    parts = parts_needed(rows.count(), len(run.db.sql(query).columns), run.memory)
    return by_case(run.db, query, parts, run.scratch / (rows.relation + suffix)) if parts > 1 else [query]
