"""Orders the events, all at once or a part of the cases at a time.

Both leave the views `_events`, `_cases` and `_paths`. Both return what follows FROM to read the result of each of
`KpiBuilder.event_queries`.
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
from tracemill.pipelines.eventlog.ordering import CODED, enum_types, ordered_events
from tracemill.pipelines.eventlog.splitting import by_case
from tracemill.store.runs.run import Run
from tracemill.store.tables import parquet
from tracemill.store.tables.staging import StagedTable

# A delta rewrites each file that holds a changed case.
_EVENT_FILE_BYTES = "4MB"
# Parquet has no exact type for the HUGEINT that `steps` is.
_RESULTS = {
    "events": "from _ordered",
    "cases": "select * replace (steps::decimal(38, 0) as steps) from _cases",
    "paths": "select * replace (steps::decimal(38, 0) as steps) from _paths",
}


def order_whole(run: Run, entries: Sequence[MappedEntry], events: StagedTable, kpis: KpiBuilder) -> dict[str, str]:
    ordered = ordered_events(entries, [entry.events() for entry in entries], enum_types(run.db, entries))
    order_in_database(run.db, kpis.with_event_columns(ordered))
    events.write_query(_RESULTS["events"], _EVENT_FILE_BYTES)
    return {name: f"({query})" for name, query in kpis.event_queries().items()}


def order_in_parts(
    run: Run, entries: Sequence[MappedEntry], events: StagedTable, engine: Engine, parts: int, kpis: KpiBuilder
) -> dict[str, str]:
    db, prefix = run.db, events.name.partition(".")[2]  # A run may order several tables of events.
    with run.step("split"):
        split = [by_case(db, entry.events(), parts, run.scratch / f"{prefix} {n}") for n, entry in enumerate(entries)]
    results = _RESULTS | (kpi_queries := kpis.event_queries())
    enums = enum_types(db, entries)
    ordered = (ordered_events(entries, own, enums) for own in zip(*split, strict=True))
    jobs = [_Part(kpis.with_event_columns(query), results) for query in ordered]
    tables = {name: events if name == "events" else run.scratch_table(f"{prefix}_{name}") for name in results}
    with run.memory.lent_by(db):
        for written in engine.perform(jobs):
            for table, file in written:
                tables[table].adopt(file)
            run.report(events.name, events.rows)
    # One part's copy of each path. Choosing it by number keeps the lists out of an aggregate, which could not spill.
    paths = parquet.scan(tables["paths"].files, tables["paths"].schema, positions=True)
    db.execute(f"""
        create or replace temp view _events as from {events.all_rows};
        create or replace temp view _cases as from {tables["cases"].all_rows};
        create or replace temp view _paths as select steps, event_count, activities from {paths} semi join (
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
            file_bytes = _EVENT_FILE_BYTES if table == "events" else parquet.QUERY_FILE_BYTES
            _, files = parquet.export(db, query, out / table, file_bytes)
            written += [(table, file) for file in files]
        return written


def order_in_database(db: duck.Connection, ordered: str) -> None:
    copies = ", ".join(f"__{name}" for name in CODED)
    coded = ", ".join(f"__{name} as {name}" for name in CODED)
    as_text = ", ".join(f"{name}::varchar as {name}" for name in CODED)
    db.execute(f"""
        create temp table _ordered as select * exclude ({copies}) replace ({coded}) from ({ordered});
        create or replace temp view _events as select * replace ({as_text}) from _ordered;
        create temp table _case_facts as {summaries.CASE_FACTS};
        create or replace temp view _cases as from _case_facts;
        create or replace temp view _paths as {summaries.PATHS}""")


def drop_ordered(db: duck.Connection) -> None:
    """Frees the memory of `order_in_database`."""
    db.execute("drop table if exists _ordered; drop table if exists _case_facts")
