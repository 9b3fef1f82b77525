"""Order, map, times and variants of an event log, beside pm4py on Polars."""

import json

from benchmarks.harness import Contender, agree, answer, measure, peer, project, race, target, tracemill
from tracemill import duck
from tracemill.duck import quote_literal

SETTINGS = """
sources: {drop: {type: files, path: .}}
pipelines:
  raw: {type: extract, source: drop, tables: {log: {from: log.parquet}}}
  flow:
    type: eventlog
    events: [{table: raw.log, case: case_id, activity: activity, time: time}]
"""
# Ten events a case, a tenth of them off the usual path. Cases overlap, and the file is in order of time.
LOG = """
    select 'case-' || (i // 10) as case_id,
        'Activity ' || if(hash(i) % 10 = 0, hash(-i) % 20, i % 10) as activity,
        timestamptz '2024-01-01' + to_seconds(i // 10 * 30 + i % 10 * 7200 + (hash(i, 1) % 7200)::bigint) as time
    from range({events}) events(i) order by time"""
FILTERED_MAP = """
    select previous_activity, activity, count(*) as count, avg(wait_seconds) as mean_seconds from flow.events
    where seq > 1 and case_id in (select case_id from flow.events where activity = 'Activity 15') group by all"""


def run(scale: float) -> None:
    events, folder = int(10_000_000 * scale), project("eventlog", SETTINGS)
    with duck.connect() as db:
        db.execute(f"copy ({LOG.format(events=events)}) to {quote_literal(folder / 'log.parquet')}")
    measure(tracemill(folder, "run"))
    ours, pm4py, filtered = race(
        {
            f"tracemill, {events:,} events, all tables written": Contender(tracemill(folder, "run", "flow", "--full")),
            "pm4py on Polars, nothing written": Contender(peer("pm4py_on_polars.py", folder / "log.parquet")),
            "tracemill sql, the map of a twentieth of the cases": Contender(tracemill(folder, "sql", FILTERED_MAP)),
        }
    )
    counts = "select (select count(*) from flow.variants) as variants, count(*) as edges, sum(count) from flow.edges"
    agree("variants, edges and their counts", answer(folder, counts), json.loads(pm4py.output.splitlines()[-1]))
    target("speed against pm4py", pm4py.seconds / ours.seconds, at_least=2.5)
    target("a filtered map's time against pm4py's", filtered.seconds / pm4py.seconds, at_most=0.1)
