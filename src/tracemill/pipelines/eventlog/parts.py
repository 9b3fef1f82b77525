"""Orders the events, all at once or a part of the cases at a time. Both leave `_events` and `_cases`.

Both return what follows FROM to read the result of each of `KpiBuilder.event_queries`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracemill import duck
from tracemill.engine.engine import Engine
from tracemill.engine.jobs import Written
from tracemill.pipelines.eventlog import summaries
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.pipelines.eventlog.kpis.builder import KpiBuilder
from tracemill.pipelines.eventlog.ordering import ordered_events
from tracemill.pipelines.eventlog.splitting import by_case
from tracemill.store.runs.run import Run
from tracemill.store.tables import parquet
from tracemill.store.tables.staging import StagedTable

# Parquet has no exact type for the HUGEINT that `steps` is.
_RESULTS = {
    "events": "from _events",
    "cases": "select * replace (steps::decimal(38, 0) as steps) from _cases",
    "paths": f"select * replace (steps::decimal(38, 0) as steps) from ({summaries.PATHS})",
}


def order_whole(run: Run, entries: Sequence[MappedEntry], events: StagedTable, kpis: KpiBuilder) -> dict[str, str]:
    order_in_database(run.db, kpis.with_event_columns(ordered_events(entries, [entry.events() for entry in entries])))
    events.write_query("from _events")
    return {name: f"({query})" for name, query in kpis.event_queries().items()}


def order_in_parts(
    run: Run, entries: Sequence[MappedEntry], events: StagedTable, engine: Engine, parts: int, kpis: KpiBuilder
) -> dict[str, str]:
    db, prefix = run.db, events.name.partition(".")[2]  # A run may order several tables of events.
    with run.step("split"):
        split = [by_case(db, entry.events(), parts, run.scratch / f"{prefix} {n}") for n, entry in enumerate(entries)]
    results = _RESULTS | (kpi_queries := kpis.event_queries())
    jobs = [_Part(kpis.with_event_columns(ordered_events(entries, own)), results) for own in zip(*split, strict=True)]
    tables = {name: events if name == "events" else run.scratch_table(f"{prefix}_{name}") for name in results}
    with run.memory.lent_by(db):
        for written in engine.perform(jobs):
            for table, file in written:
                tables[table].adopt(file)
            run.report(events.name, events.rows)
    # One part's copy of each path. Choosing it by number keeps the lists out of an aggregate, which could not spill.
    paths = parquet.scan(tables["paths"].files, tables["paths"].schema, positions=True)
    db.execute(f"""
        create temp view _events as from {events.all_rows};
        create temp view _cases as from {tables["cases"].all_rows};
        create temp view _paths as select steps, event_count, activities from {paths} semi join (
            select steps, event_count, min({parquet.FILE_INDEX}) as {parquet.FILE_INDEX} from {paths} group by all
        ) using (steps, event_count, {parquet.FILE_INDEX})""")
    return {name: tables[name].all_rows for name in kpi_queries}


@dataclass(frozen=True)
class _Part:
    ordered: str
    results: Mapping[str, str]

    def __call__(self, db: duck.Connection, out: Path) -> Written:
        order_in_database(db, self.ordered)
        written: Written = []
        for table, query in self.results.items():
            _, files = parquet.export(db, query, out / table)
            written += [(table, file) for file in files]
        return written


def order_in_database(db: duck.Connection, ordered: str) -> None:
    db.execute(f"create temp table _events as {ordered}; create temp table _cases as {summaries.CASE_FACTS}")
