"""The inductive miner with a noise threshold (IMf), after Leemans, Fahland and van der Aalst.

It finds the operator that divides the activities, divides the traces likewise, and goes on with each part.
"""

import re
from collections import Counter
from collections.abc import Mapping

from tracemill.analysis.process.discovery.cuts import Cut, find_cut
from tracemill.analysis.process.discovery.follows import (
    FIRST_ACTIVITY,
    FollowsGraph,
    Traces,
    count_pairs,
    frequent_pairs,
    graphs_without_each,
)
from tracemill.analysis.process.discovery.splitting import split
from tracemill.analysis.process.discovery.trees import Operator, Tree, block

Variant = tuple[str, ...]
Division = tuple[Operator, list[Traces]]
"""An operator, and the traces of each of its children."""


def mine(variants: Mapping[Variant, int], noise: float) -> Tree:
    """Returns a tree for variants with their counts of cases. With no noise, it allows each of them."""
    frequency: Counter[str] = Counter()
    for variant, count in variants.items():
        for activity in set(variant):
            frequency[activity] += count
    # Ties go by character, so frequent activities come first, whatever the order of the variants.
    ranked = sorted(frequency, key=lambda activity: (-frequency[activity], activity))
    characters = {activity: chr(FIRST_ACTIVITY + rank) for rank, activity in enumerate(ranked)}
    whole = Counter({"".join(map(characters.__getitem__, variant)): count for variant, count in variants.items()})

    # A tree can be deeper than Python's stack. An operator waits here, with its number of children, for them.
    pending: list[Traces | tuple[Operator, int]] = [whole]
    done: list[Tree] = []
    while pending:
        work = pending.pop()
        if isinstance(work, tuple):
            operator, count = work
            done[-count:] = [block(operator, done[-count:])]
        elif len(work) <= 1 and len(only := next(iter(work), "")) <= 1:
            done.append(ranked[ord(only) - FIRST_ACTIVITY] if only else None)
        else:
            operator, parts = _divide(work, noise)
            parts = [part for part in parts if part]
            pending += [(operator, len(parts)), *reversed(parts)]
    return done[0]


def _divide(traces: Traces, noise: float) -> Division:
    rare = noise * traces.total()
    if "" in traces:
        rest = Counter({trace: count for trace, count in traces.items() if trace})
        return "choice", [rest] if traces[""] <= rare else [rest, _once("")]
    activities = set("".join(traces))
    if len(activities) == 1:
        (activity,) = activities
        repeating = traces.total() - traces[activity]
        return "loop", [_once(activity)] if repeating <= rare else [_once(activity), _once("")]
    pairs = count_pairs(traces)
    graph = FollowsGraph(activities, pairs)
    cut = find_cut(graph)
    if not cut and noise:
        cut = find_cut(FollowsGraph(activities, frequent_pairs(pairs, noise)))
    if cut := cut or _activity_in_parallel(traces, graph):
        return cut[0], split(traces, cut)
    return _silent_loop(traces, graph) or ("loop", [_once(""), *map(_once, sorted(activities))])


def _activity_in_parallel(traces: Traces, graph: FollowsGraph) -> Cut | None:
    """Sets apart an activity that occurs once in each trace, or else one without which the others have a cut."""
    for activity in sorted(graph.activities):
        if all(trace.count(activity) == 1 for trace in traces):
            return "parallel", [graph.activities - {activity}, {activity}]
    for activity, rest in graphs_without_each(traces, graph):
        if find_cut(rest):
            return "parallel", [rest.activities, {activity}]
    return None


def _silent_loop(traces: Traces, graph: FollowsGraph) -> Division | None:
    """Starts a new round wherever a start activity follows an end activity, or else wherever one occurs at all."""
    starts, ends = "".join(graph.starts), "".join(graph.ends)
    for boundary in (f"(?<=[{ends}])(?=[{starts}])", f"(?<=.)(?=[{starts}])"):
        rounds: Traces = Counter()
        for trace, count in traces.items():
            for piece in re.split(boundary, trace):
                rounds[piece] += count
        if rounds.total() > traces.total():
            return "loop", [rounds, _once("")]
    return None


def _once(trace: str) -> Traces:
    return Counter([trace])
