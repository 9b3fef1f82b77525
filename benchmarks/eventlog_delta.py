"""An event log's delta that adds an event to each of 10,000 recent cases, beside its full build."""

import itertools
from pathlib import Path

from benchmarks.eventlog import LOG
from benchmarks.harness import Contender, Result, agree, answer, empty, measure, project, race, target, tracemill
from tracemill import Observer, Project, duck
from tracemill.duck import quote_literal
from tracemill.store.runs.run import RunOptions

CASES = 10_000
SETTINGS = """
memory_limit: {limit}
sources: {{drop: {{type: files, path: in}}}}
pipelines:
  raw: {{type: extract, source: drop, tables: {{log: {{from: "*.parquet"}}}}}}
  flow: {{type: eventlog, events: [{entry}]}}
"""
TABLE = "{table: raw.log, case: case_id, activity: activity, time: time}"
QUERY = """{sql: 'select case_id, activity, time, _row as "order" from raw.log'}"""
NEW_EVENTS = """
    select 'case-' || ({cases} - 1 - {number} * {touched} - i) as case_id, 'Activity 3' as activity,
        timestamptz '2024-01-01' + to_seconds({cases}::bigint * 30 + 100000 + i) as time
    from range({touched}) cases(i)"""
CHECKSUM = """
    select (select bit_xor(hash(events)) from flow.events) as events,
        (select bit_xor(hash(cases)) from flow.cases) as cases,
        (select bit_xor(hash(source, target, count, round(median_seconds, 5))) from flow.edges) as edges"""


def extract(folder: Path, name: str, events: str) -> None:
    with duck.connect() as db:
        db.execute(f"copy ({events}) to {quote_literal(folder / 'in' / f'{name}.parquet')}")
    with Project.open(folder) as opened:
        opened.runner(Observer()).run(["raw"], RunOptions(), rebuild=False)


def delta_and_full(events: int, entry: str, *, limit: str = "", repeats: int = 3) -> tuple[Result, Result]:
    folder, cases, numbers = (
        project("eventlog_delta", SETTINGS.format(entry=entry, limit=limit)),
        events // 10,
        itertools.count(),
    )
    empty(folder / "in")
    extract(folder, "history", LOG.format(events=events))
    (full,) = race({f"full build of {events:,} events": Contender(tracemill(folder, "run", "flow", "--full"))}, repeats)

    def add_events() -> None:
        number = next(numbers)
        extract(folder, f"new{number}", NEW_EVENTS.format(cases=cases, number=number, touched=min(CASES, cases // 4)))

    (delta,) = race({"its delta": Contender(tracemill(folder, "run", "flow"), add_events)})
    agree("the run's mode", delta.output.split()[1], "delta")
    if not limit:
        after_deltas = answer(folder, CHECKSUM)
        measure(tracemill(folder, "run", "flow", "--full"))
        agree("checksums", after_deltas, answer(folder, CHECKSUM))
    return delta, full


def run(scale: float) -> None:
    events = int(10_000_000 * scale)
    print(" an entry with `table`")
    delta, full = delta_and_full(events, TABLE)
    target("time against the full build", delta.seconds / full.seconds, at_most=0.2)
    print(" an entry with `sql`")
    of_query, full = delta_and_full(events, QUERY, repeats=1)
    target("time against the full build", of_query.seconds / full.seconds, at_most=1)
    print(" ten times the events, under memory_limit: 2GB")
    larger, full = delta_and_full(10 * events, TABLE, limit="2GB", repeats=1)
    target("time against the smaller log's delta", larger.seconds / delta.seconds, at_most=2)
    target("megabytes", max(larger.megabytes, full.megabytes), at_most=2000)
