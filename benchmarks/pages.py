"""The process explorer's pages and a dashboard over HTTP, on a log and on one ten times as large."""

import json
import re
import statistics
import time
from collections import defaultdict

import psutil

from benchmarks.eventlog import LOG, SETTINGS
from benchmarks.harness import REPEATS, Contender, agree, answer, measure, peer, project, race, target, tracemill
from tests.scratch import Scratch
from tests.serving import Server
from tracemill import duck
from tracemill.duck import quote_literal

VIEWS = ("", "/variants", "/times", "/cases")
DASHBOARD = """
dashboards:
  overview:
    log: flow
    tiles:
      - {title: Cases, number: count(*)}
      - {title: Events, number: sum(event_count)}
      - {title: Duration, number: median(duration_seconds)}
      - {title: By month, chart: median(duration_seconds), by: month}
      - {title: By length, chart: count(*), by: event_count}
      - {title: Process, map: true}
"""
MAP, OVERVIEW = "process/flow", "dashboards/overview"
# No two requests have the same filter, so none gains from what another left behind.
ON_CASES = {
    "map of a twentieth of the cases": (MAP, {"has": "Activity 15"}),
    "map of nine tenths of the cases": (MAP, {"path": ["Activity 1", "Activity 2"]}),
    "map of the slower half": (MAP, {"column": "duration_seconds", "low": 18 * 3600}),
    "variants of nine tenths": (f"{MAP}/variants", {"has": "Activity 3"}),
    "times of nine tenths": (f"{MAP}/times", {"has": "Activity 4"}),
    "cases of nine tenths": (f"{MAP}/cases", {"has": "Activity 5"}),
    "dashboard of a twentieth": (OVERVIEW, {"has": "Activity 16"}),
    "dashboard of nine tenths": (OVERVIEW, {"has": "Activity 6"}),
}
ON_EVENTS = {
    "map without an activity": (MAP, {"drop_events": {"activity": ["Activity 3"]}}),
    "map between two activities": (MAP, {"trim": ["Activity 1", "Activity 8"]}),
    "map with a merged group": (MAP, {"group": {"Both": ["Activity 1", "Activity 2"]}, "merge_repeats": True}),
    "map of cases by their events' times": (MAP, {"follows": ["Activity 1", "Activity 5"], "within": "8h"}),
    "times without an activity": (f"{MAP}/times", {"drop_events": {"activity": ["Activity 4"]}}),
    "dashboard without an activity": (OVERVIEW, {"drop_events": {"activity": ["Activity 5"]}}),
}
UNSEEN = "map of nine tenths, of a run that nobody has opened"
# The figure that a page shows, and SQL that counts it in the input.
EXPECTED = {
    "map of a twentieth of the cases": ("Cases", "count(distinct case_id) from raw.log where activity = 'Activity 15'"),
    "map without an activity": ("Events", "count(*) from raw.log where activity <> 'Activity 3'"),
}


def run(scale: float) -> None:
    events = int(10_000_000 * scale)
    warm, small, large = (_log(f"pages-{n}", size) for n, size in enumerate((1000, events // 10, events)))
    seconds, pages, megabytes = defaultdict(list), {}, 0.0
    for _ in range(REPEATS):
        # A new server remembers nothing. The tiny log takes the cost of loading code and templates.
        with Server(warm, small, large) as server:
            for room in (warm, small, large):
                for view in VIEWS:
                    for visit in ("first", "later"):
                        seconds[room, view, visit].append(_timed(server, room, MAP + view)[0])
            _timed(server, warm, OVERVIEW)
            for name, request in (ON_CASES | ON_EVENTS).items():
                took, pages[name] = _timed(server, large, *request)
                seconds[name].append(took)
                megabytes = max(megabytes, psutil.Process(server.process.pid).memory_info().rss / 1e6)
        with Server(warm, large) as server:
            for room in (warm, large):
                took, _ = _timed(server, room, *ON_CASES["map of nine tenths of the cases"])
            seconds[UNSEEN].append(took)
    for name, (figure, sql) in EXPECTED.items():
        shown = int(re.search(rf"<dt>{figure}</dt>\s*<dd>([\d,]+)", pages[name])[1].replace(",", ""))
        agree(name, [shown], answer(large.folder, f"select {sql}"))
    median = {key: statistics.median(times) for key, times in seconds.items()}
    (pm4py,) = race({"pm4py on Polars": Contender(peer("pm4py_on_polars.py", large.folder / "log.parquet"))})
    print(f"  the server held up to {megabytes:.0f} MB between requests")
    for name in (*ON_CASES, UNSEEN, *ON_EVENTS):
        what = f"{name}, {median[name]:.2f} s, in hundredths of pm4py's time"
        target(what, 100 * median[name] / pm4py.seconds, at_most=5 if name in ON_EVENTS else 1)
    for view in VIEWS:
        for visit in ("first", "later"):
            before, after = median[small, view, visit], median[large, view, visit]
            what = f"{view[1:] or 'map'}, {visit} visit, {before:.3f} s and {after:.3f} s at ten times the events"
            target(what, after / before, at_most=1.5)


def _log(name: str, events: int) -> Scratch:
    folder = project(name, SETTINGS + DASHBOARD)
    with duck.connect() as db:
        db.execute(f"copy ({LOG.format(events=events)}) to {quote_literal(folder / 'log.parquet')}")
    measure(tracemill(folder, "run"))
    return Scratch(folder)


def _timed(server: Server, room: Scratch, page: str, *filters: dict) -> tuple[float, str]:
    """Asks once the server is at rest, as it is when an analyst has read the page before."""
    caller, address = server.caller("viewer", room), f"{server.url}/rooms/{room.folder.name}/{page}"
    used = None
    while used != (used := round(_cpu_seconds(psutil.Process(server.process.pid)), 1)):
        time.sleep(0.2)
    began = time.perf_counter()
    text = caller.get(address, params={"f": list(map(json.dumps, filters))}).raise_for_status().text
    took = time.perf_counter() - began
    agree(f"failed tiles of {page}", text.count("notice bad"), 0)
    return took, text


def _cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children()))
