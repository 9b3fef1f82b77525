"""Orders a log's events, and stages them with their summaries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tracemill.engine.engine import started
from tracemill.pipelines.eventlog import quantiles, summaries
from tracemill.pipelines.eventlog.cases import AttributeRows, with_attributes
from tracemill.pipelines.eventlog.conformance.model import load_model
from tracemill.pipelines.eventlog.conformance.tables import ALIGNED, stage_alignments
from tracemill.pipelines.eventlog.delta.changes import CHANGED_CASES, Changes
from tracemill.pipelines.eventlog.delta.merging import with_unchanged_cases, with_unchanged_results
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.pipelines.eventlog.kpis.builder import OFFENCES, KpiBuilder, place_in
from tracemill.pipelines.eventlog.kpis.metadata import KpiMetadata, describe_kpis
from tracemill.pipelines.eventlog.kpis.warnings import kpi_warnings, newest_past_event
from tracemill.pipelines.eventlog.kpis.working_time import WORKING_DAYS, WorkingTime
from tracemill.pipelines.eventlog.ordering import ordered_events
from tracemill.pipelines.eventlog.parts import drop_ordered, order_in_parts, order_whole
from tracemill.pipelines.eventlog.rows import InputRows
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.eventlog.splitting import by_case, parts_needed
from tracemill.pipelines.protocol import PipelineContext
from tracemill.store.catalog.publications import INTERNAL
from tracemill.store.runs.run import Run
from tracemill.store.tables.staging import Matching, StagedTable


@dataclass(frozen=True)
class LogTables:
    run: Run
    context: PipelineContext
    calendars: Mapping[str, WorkingTime]
    model_file: bytes
    log: EventLog
    changes: Changes | None
    """With these, only the changed cases are ordered."""
    suffix: str = ""
    """Ends the tables' names. Tables that have one do not repeat the whole log's warnings."""

    def stage(
        self, entries: list[MappedEntry], attributes: list[AttributeRows], hidden: Collection[str] = ()
    ) -> KpiMetadata:
        """Returns the defined columns. `hidden` are the activities of the entries that are left out."""
        run, db, log, place = self.run, self.run.db, self.log, place_in(self.run.pipeline, self.context)
        if self.changes:
            entries = [self.changes.entries[entry.number] for entry in entries]
        with run.step("read"):
            model = log.model and load_model(self.model_file, log.model, hidden=hidden, checkpoint=run.raise_if_stopped)
            kpis = KpiBuilder(db, log, self.calendars, place)
            kpis.check_against_events(ordered_events(entries, [entry.events() for entry in entries]))
        events = self._amended("events", key=("case_id", "seq"), found_by=("time",))
        with run.step("order"), kpis.explaining_failures():
            results, in_parts = self._order(entries, events, kpis)
            offences = {OFFENCES: self._keep_offences(results.pop(OFFENCES))} if OFFENCES in results else {}
        if self.changes:
            with run.step("merge"), kpis.explaining_failures():
                results = with_unchanged_results(run, self.suffix, results, kpis.published_names())
                with_unchanged_cases(run, self.suffix, events, self.changes.since)
        with run.step("summarize"), kpis.explaining_failures():
            is_large = in_parts or parts_needed(events.rows, 0, run.memory) > 1
            aggregate = quantiles.in_passes if is_large else quantiles.in_memory
            variants = summaries.ranked_variants(aggregate, from_paths=in_parts or bool(self.changes))
            db.execute(f"create or replace temp table _variants as {variants}")
            if model:
                earlier = run.published.scan((run.pipeline, ALIGNED + self.suffix)) if self.changes else None
                stage_alignments(db, model, log.closed_by or (), self._staged, self._warn, earlier)
            cases = with_attributes(db, summaries.CASES, attributes, self._warn, self._split_to_fit_memory)
            metadata = describe_kpis(log, as_of := newest_past_event(db))
            staged_cases = self._staged("cases", "case_id")
            staged_cases.write_query(kpis.with_case_columns(cases, results | offences, as_of))
            if log.checks:
                self._staged("violations").write_query(kpis.violations(staged_cases.all_rows))
            if log.calendar is not None:
                self._staged(WORKING_DAYS).write_query(kpis.days_of_the_log())
            for warning in kpi_warnings(db, log, place):
                self._warn(warning)
            self._staged("variants", "variant_id").write_query(summaries.VARIANTS)
            self._staged("edges", "source", "target").write_query(summaries.edges(aggregate))
            self._staged("activities", "activity").write_query(summaries.activities(aggregate, metadata.rework))
            self._staged("totals").write_query(summaries.totals(aggregate, metadata.rework))
            drop_ordered(db)
        return metadata

    def _order(self, entries: list[MappedEntry], events: StagedTable, kpis: KpiBuilder) -> tuple[dict[str, str], bool]:
        """Returns the results of the KPIs' queries on events, and whether the cases were ordered in parts."""
        run, columns = self.run, len({name for entry in entries for name in entry.attributes})
        parts = parts_needed(sum(entry.count() for entry in entries), columns, run.memory)
        # A cluster would only slow a small delta down.
        if parts == 1 and (self.context.engine is None or self.changes):
            return order_whole(run, entries, events, kpis), False
        with started(self.context.engine, run) as engine:
            return order_in_parts(run, entries, events, engine, max(parts, engine.slots), kpis), True

    def _keep_offences(self, rows: str) -> str:
        """Keeps the offences for later runs, which judge them again as time passes. Returns those of all cases."""
        table = self._amended(INTERNAL + OFFENCES)
        table.write_query(f"from {rows}")
        if self.changes:
            table.supersede(Matching(["case_id"], f"from {CHANGED_CASES}"))
        return table.all_rows

    def _staged(self, table: str, *key: str) -> StagedTable:
        return self.run.replace(table + self.suffix, key=key)

    def _amended(self, table: str, key: tuple[str, ...] = (), found_by: tuple[str, ...] = ()) -> StagedTable:
        return (self.run.amend if self.changes else self.run.replace)(table + self.suffix, key=key, found_by=found_by)

    def _warn(self, message: str) -> None:
        if not self.suffix:
            self.run.warn(message)

    def _split_to_fit_memory(self, rows: InputRows, query: str) -> list[str]:
        run = self.run
        parts = parts_needed(rows.count(), len(run.db.sql(query).columns), run.memory)
        return by_case(run.db, query, parts, run.scratch / (rows.relation + self.suffix)) if parts > 1 else [query]
