"""A delta of 10,000 desktop events on two sizes of history, and memory at 100 million events."""

import itertools
from pathlib import Path

from benchmarks.harness import Contender, agree, answer, empty, race, target, tracemill
from benchmarks.taskmining import loaded, write_events


def run(scale: float) -> None:
    sizes = [int(10_000_000 * scale), int(100_000_000 * scale)]
    folders = [loaded(f"taskmining-{size}", size) for size in sizes]
    deltas = {f"a delta on {size:,}": _delta(folder, size) for size, folder in zip(sizes, folders, strict=True)}
    short, long = race(deltas)
    target("time on ten times the history", long.seconds / short.seconds, at_most=1.5)
    (full,) = race({"tracemill run --full on the larger": Contender(tracemill(folders[1], "run", "--full"))}, repeats=1)
    agree("events", answer(folders[1], "select count(*) from desk.TM_Labeled_Data"), [sizes[1] + 29_000])
    target("megabytes", full.megabytes, at_most=2000)
    for folder in folders:
        empty(folder)


def _delta(folder: Path, size: int) -> Contender:
    """Each starts in the middle of a stored session, and the first also repeats 1,000 events."""
    firsts = itertools.count(size - 1000, 10_000)

    def arrive() -> None:
        first = next(firsts)
        write_events(folder / f"in/{first}.parquet", first, first + 10_000)

    return Contender(tracemill(folder, "run"), arrive)
