"""Finds how a directly-follows graph divides into the children of one operator."""

from collections.abc import Callable

from tracemill.analysis.process.discovery.follows import END, START, FollowsGraph, components, reachable
from tracemill.analysis.process.discovery.trees import Operator

Parts = list[set[str]]
Cut = tuple[Operator, Parts]


def find_cut(graph: FollowsGraph) -> Cut | None:
    for operator, divide in _CUTS.items():
        if len(parts := divide(graph)) > 1:
            return operator, parts
    return None


def _choice(graph: FollowsGraph) -> Parts:
    """No edge joins two parts."""
    return _connected(graph, graph.activities)


def _sequence(graph: FollowsGraph) -> Parts:
    """Each activity leads to all those of later parts, and to none of earlier ones."""

    def reach(origin: str, edges: dict[str, set[str]]) -> set[str]:
        return reachable(origin, graph.activities, lambda node, left: edges[node] & left)

    first = min(graph.activities)
    if reach(first, graph.after) == reach(first, graph.before) == graph.activities:
        return []
    later = {activity: reach(activity, graph.after) for activity in graph.activities}
    parts = components(
        graph.activities, lambda one, left: {other for other in left if (other in later[one]) == (one in later[other])}
    )
    parts.sort(key=lambda part: -len(later[min(part)] | part))
    return _with_optional_runs_joined(graph, parts)


def _with_optional_runs_joined(graph: FollowsGraph, parts: Parts) -> Parts:
    """Joins an optional part with the neighbours that never occur without it, so that they are skipped together."""
    place = {START: -1, END: len(parts)} | {activity: at for at, part in enumerate(parts) for activity in part}
    jumps = {(place[source], place[target]) for source in place for target in graph.after[source]}
    jumps.discard((place[START], place[END]))
    runs = []
    for at in range(len(parts)):
        over = [(source, target) for source, target in jumps if source < at < target] or [(at - 1, at + 1)]
        runs += [range(max(source for source, _ in over) + 1, min(target for _, target in over)), range(at, at + 1)]
    chosen: list[range] = []
    taken: set[int] = set()
    for run in sorted(runs, key=len, reverse=True):
        if taken.isdisjoint(run):
            chosen.append(run)
            taken.update(run)
    return [set().union(*parts[run.start : run.stop]) for run in sorted(chosen, key=min)]


def _parallel(graph: FollowsGraph) -> Parts:
    """Activities of different parts follow each other both ways, and each part can start and end a trace."""
    starts, ends = graph.starts, graph.ends
    parts: Parts = []
    rest: set[str] = set()
    for part in components(graph.activities, lambda node, left: left - (left & graph.after[node] & graph.before[node])):
        if part & starts and part & ends:
            parts.append(part)
        else:
            rest |= part
    if rest & starts and rest & ends:
        parts.append(rest)
    elif parts:
        parts[0] |= rest
    return parts


def _loop(graph: FollowsGraph) -> Parts:
    """The first part has all starts and ends. Each other part leads from every end, and only those, to every start."""
    starts, ends = graph.starts, graph.ends
    body = starts | ends

    def leads_back(part: set[str]) -> bool:
        entries = [entry for activity in part if (entry := graph.before[activity] & body)]
        exits = [exit for activity in part if (exit := graph.after[activity] & body)]
        return bool(entries and exits) and all(each == ends for each in entries) and all(e == starts for e in exits)

    ways_back = list(filter(leads_back, _connected(graph, graph.activities - body)))
    return [graph.activities.difference(*ways_back), *ways_back]


def _connected(graph: FollowsGraph, activities: set[str]) -> Parts:
    return components(activities, lambda node, left: (graph.after[node] & left) | (graph.before[node] & left))


_CUTS: dict[Operator, Callable[[FollowsGraph], Parts]] = {
    "choice": _choice,
    "sequence": _sequence,
    "parallel": _parallel,
    "loop": _loop,
}
