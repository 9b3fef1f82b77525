"""Finds the mistakes in a log's settings that show without a build."""

from tracemill.errors import TracemillError
from tracemill.pipelines.eventlog import summaries
from tracemill.pipelines.eventlog.cases import with_attributes
from tracemill.pipelines.eventlog.conformance.model import load_model
from tracemill.pipelines.eventlog.conformance.tables import assume_no_alignments
from tracemill.pipelines.eventlog.inputs import Inputs
from tracemill.pipelines.eventlog.kpis.builder import KpiBuilder, place_in
from tracemill.pipelines.eventlog.kpis.warnings import newest_past_event
from tracemill.pipelines.eventlog.kpis.working_time import registered, working_days
from tracemill.pipelines.eventlog.ordering import ordered_events
from tracemill.pipelines.eventlog.parts import order_in_database
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.protocol import PipelineContext
from tracemill.store.snapshot import Snapshot


def check(name: str, log: EventLog, context: PipelineContext, published: Snapshot) -> list[str]:
    """Reads the model, and tries the mappings and queries on no rows, once the inputs have run."""
    try:
        if log.model:
            for warning in load_model(log.model.read_file(context.folder), log.model).warnings:
                context.warn(f"{log.model.file}: {warning}")
        if not published.has_run(pipeline for pipeline, _ in log.inputs()):
            return []
        with published.reading() as db:
            inputs = Inputs(log, db, context, published, dry=True)
            entries = inputs.entries()
            days = {name: working_days(context.calendars[name], context.timezone) for name in log.calendars().values()}
            kpis = KpiBuilder(db, log, registered(db, days), place_in(name, context))
            kpis.check_against_events(ordered := ordered_events(entries, [entry.events() for entry in entries]))
            order_in_database(db, kpis.with_event_columns(ordered))
            db.execute(f"create temp table _variants as {summaries.ranked_variants()}")
            attributes = inputs.case_attributes()
            cases = with_attributes(db, summaries.CASES, attributes, lambda _: None, lambda _, query: [query])
            results = {result: f"({query})" for result, query in kpis.event_queries().items()}
            assume_no_alignments(db)
            kpis.with_case_columns(cases, results, newest_past_event(db))
    except TracemillError as error:
        return [str(error)]
    return []
