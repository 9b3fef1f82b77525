"""Divides traces among the parts of a cut. Where the cut ignored rare edges, the events that break it are dropped."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby

from tracemill.analysis.process.discovery.cuts import Cut
from tracemill.analysis.process.discovery.follows import Traces

Places = dict[str, int]
"""The number of each activity's part."""
Pieces = Iterator[tuple[int, str]]
"""Pieces of a trace, each after the number of the part that gets it."""


def split(traces: Traces, cut: Cut) -> list[Traces]:
    """Returns the traces of each part."""
    operator, parts = cut
    places = {activity: at for at, part in enumerate(parts) for activity in part}
    divided: list[Traces] = [Counter() for _ in parts]
    for trace, count in traces.items():
        for at, piece in _SPLITS[operator](trace, places, len(parts)):
            divided[at][piece] += count
    return divided


def _parallel(trace: str, places: Places, part_count: int) -> Pieces:
    pieces: list[list[str]] = [[] for _ in range(part_count)]
    for activity in trace:
        pieces[places[activity]].append(activity)
    return enumerate(map("".join, pieces))


def _choice(trace: str, places: Places, part_count: int) -> Pieces:
    yield max(_parallel(trace, places, part_count), key=lambda piece: len(piece[1]))


def _sequence(trace: str, places: Places, part_count: int) -> Pieces:
    """Keeps the most events that are in the order of the parts: a longest non-decreasing subsequence."""
    last_places: list[int] = []
    last_events: list[int] = []
    previous: list[int] = []
    for event, activity in enumerate(trace):
        length = bisect_right(last_places, places[activity])
        previous.append(last_events[length - 1] if length else -1)
        last_places[length : length + 1] = [places[activity]]
        last_events[length : length + 1] = [event]
    kept, event = [], last_events[-1]
    while event >= 0:
        kept.append(trace[event])
        event = previous[event]
    return _parallel("".join(reversed(kept)), places, part_count)


def _loop(trace: str, places: Places, part_count: int) -> Pieces:
    """Where the body is due and missing, it gets an empty trace."""
    body_is_due = True
    for at, run in groupby(trace, places.__getitem__):
        if at and body_is_due:
            yield 0, ""
        yield at, "".join(run)
        body_is_due = at > 0
    if body_is_due:
        yield 0, ""


_SPLITS: dict[str, Callable[[str, Places, int], Pieces]] = {
    "choice": _choice,
    "sequence": _sequence,
    "parallel": _parallel,
    "loop": _loop,
}
