"""The directly-follows graph of some traces.

The miner writes each activity as one character, and so a trace as a string, which Python cuts and filters quickly.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise

Traces = Counter[str]
"""How many cases took each trace."""
Pair = tuple[str, str]

START, END = "\x00", "\x01"
FIRST_ACTIVITY = 0x100
"""The code of the first character that stands for an activity. None from here on means anything to `re`."""


class FollowsGraph:
    """Which activities directly follow which. `pairs` may have START and END."""

    def __init__(self, activities: Iterable[str], pairs: Iterable[Pair]) -> None:
        self.activities = set(activities)
        self.after: dict[str, set[str]] = {node: set() for node in (START, END, *self.activities)}
        self.before: dict[str, set[str]] = {node: set() for node in self.after}
        for source, target in pairs:
            self.after[source].add(target)
            self.before[target].add(source)

    @property
    def starts(self) -> set[str]:
        return self.after[START] & self.activities

    @property
    def ends(self) -> set[str]:
        return self.before[END] & self.activities


def count_pairs(traces: Traces) -> Counter[Pair]:
    # Most variants share their count with many others, and one long string is counted much faster than many short.
    by_count = defaultdict(list)
    for trace, count in traces.items():
        by_count[count].append(f"{START}{trace}{END}")
    pairs: Counter[Pair] = Counter()
    for count, same in by_count.items():
        for pair, times in Counter(pairwise("".join(same))).items():
            pairs[pair] += count * times
    del pairs[END, START]
    return pairs


def frequent_pairs(pairs: Counter[Pair], noise: float) -> list[Pair]:
    """Returns the pairs that are more than `noise` times as frequent as the most frequent one from their source.

    Unlike IMf, it also keeps a pair by which its target is mostly reached. A rare step would else pass for a start.
    """
    most: Counter[str] = Counter()
    arrivals: Counter[str] = Counter()
    for (source, target), count in pairs.items():
        most[source] = max(most[source], count)
        arrivals[target] += count * (source != target)
    return [
        (source, target)
        for (source, target), count in pairs.items()
        if count > noise * most[source] or count == most[source] or (source != target and 2 * count > arrivals[target])
    ]


def graphs_without_each(traces: Traces, graph: FollowsGraph) -> Iterator[tuple[str, FollowsGraph]]:
    """Yields each activity, rarest first, with the graph that the traces would have without it."""
    steps = [step for step, _ in groupby("".join(f"{START}{trace}{END}" for trace in traces))]
    bridged = defaultdict(list)
    for source, left_out, target in set(zip(steps, steps[1:], steps[2:], strict=False)):
        bridged[left_out].append((source, target))
    for activity in sorted(graph.activities, reverse=True):
        rest = FollowsGraph(graph.activities - {activity}, bridged[activity])
        for node in rest.after:
            rest.after[node] |= graph.after[node] - {activity}
            rest.before[node] |= graph.before[node] - {activity}
        yield activity, rest


def reachable(origin: str, among: set[str], step: Callable[[str, set[str]], set[str]]) -> set[str]:
    """Returns `origin` and what it leads to. `step` picks a node's neighbours out of those not reached yet."""
    left, pending = among - {origin}, [origin]
    while pending and left:
        found = step(pending.pop(), left)
        left -= found
        pending += found
    return among - left


def components(nodes: set[str], step: Callable[[str, set[str]], set[str]]) -> list[set[str]]:
    """Returns the connected components, in the order of their first nodes. `step` is as for `reachable`."""
    found = []
    while nodes:
        found.append(reachable(min(nodes), nodes, step))
        nodes = nodes - found[-1]
    return found
