"""Task mining's first load of a Parquet file, beside reprocessing the same events."""

import json
from pathlib import Path

from benchmarks import taskmining
from benchmarks.harness import Contender, agree, answer, first_run, project, race, target, tracemill


def unloaded(name: str, events: int, **settings: object) -> Path:
    folder = project(name, json.dumps(taskmining.SETTINGS | settings))
    taskmining.write_events(folder / "in/events.parquet", 0, events)
    return folder


def check(folder: Path, events: int) -> None:
    found = "select count(*), (select count(*) from desk.Sessions) from desk.TM_Labeled_Data"
    agree("events, sessions", answer(folder, found), [events, -(-events // 2000)])


def run(scale: float) -> None:
    events = int(10_000_000 * scale)
    folder = unloaded("first-load", events, memory_limit="2GB")
    first, full = race(
        {
            f"first load of {events:,} events": first_run(folder),
            "run --full": Contender(tracemill(folder, "run", "--full"), lambda: check(folder, events)),
        }
    )
    target("time against --full", first.seconds / full.seconds, at_most=2.5)
    target("megabytes", first.megabytes, at_most=1907)  # 2GB, in the unit of the peaks.
