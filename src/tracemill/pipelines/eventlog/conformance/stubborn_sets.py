"""Narrows a search to the transitions that matter for its next goal.

Parallel branches can interleave in exponentially many ways that all cost the same. A stubborn set holds the goal's
transitions, what could enable its disabled members, and what its enabled members could disturb. Any run to the goal can
be reordered to begin with an enabled member, so trying only those loses no optimum.
"""

from collections import defaultdict
from collections.abc import Iterable

from tracemill.pipelines.eventlog.conformance.net import Net, Tokens


class StubbornSets:
    """Transitions are given by their positions in the net."""

    def __init__(self, net: Net) -> None:
        self._net = net
        self._givers: dict[int, list[int]] = defaultdict(list)
        self._takers: dict[int, list[int]] = defaultdict(list)
        self._resetters: dict[int, list[int]] = defaultdict(list)
        self._inhibited: dict[int, list[int]] = defaultdict(list)
        self._disturbed: dict[int, frozenset[int]] = {}
        for n, one in enumerate(net.transitions):
            arcs = (one.gives, one.takes, one.resets, one.inhibitors)
            for places, index in zip(arcs, (self._givers, self._takers, self._resetters, self._inhibited), strict=True):
                for place in places:
                    index[place].append(n)
        self._progress = self._in_order_of_flow()

    def toward_the_end(self, tokens: Tokens) -> list[int]:
        """Returns transitions of which one must fire before the run is complete. It must not be complete yet."""
        needed = []
        for final in self._net.finals:
            place = self._furthest(place for place, _ in tokens.items() ^ final.items())
            needed += self._emptiers(place) if tokens.get(place, 0) > final.get(place, 0) else self._givers[place]
        return needed

    def enabled(self, tokens: Tokens, goal: Iterable[int]) -> tuple[list[int], int]:
        """Returns the enabled members of a stubborn set, in the net's order, and the size of the whole set."""
        members, enabled = set(goal), []
        waiting = list(members)
        while waiting:
            n = waiting.pop()
            related = self._enablers(n, tokens)
            if related is None:
                enabled.append(n)
                related = self._disturbed_by(n)
            for other in related:
                if other not in members:
                    members.add(other)
                    waiting.append(other)
        return sorted(enabled), len(members)

    def _enablers(self, n: int, tokens: Tokens) -> Iterable[int] | None:
        """Returns transitions of which one must fire before this one can, or None if it can fire now."""
        transition = self._net.transitions[n]
        for place, count in transition.takes.items():
            if tokens.get(place, 0) < count:
                return self._givers[place]
        if transition.inhibitors and (marked := transition.inhibitors.intersection(tokens)):
            return self._emptiers(self._furthest(marked))
        return None

    def _furthest(self, places: Iterable[int]) -> int:
        """Any would be correct. This one finishes a branch before the next is begun, so choices do not multiply."""
        return max(places, key=lambda place: (self._progress.get(place, len(self._progress)), place))

    def _in_order_of_flow(self) -> dict[int, int]:
        """Numbers the places breadth first, from the start."""
        order, seen = list(self._net.initial), set(self._net.initial)
        for place in order:
            for n in self._takers[place]:
                order += (new := [after for after in self._net.transitions[n].gives if after not in seen])
                seen.update(new)
        return {place: n for n, place in enumerate(order)}

    def _emptiers(self, place: int) -> list[int]:
        return self._takers[place] + self._resetters[place]

    def _disturbed_by(self, n: int) -> frozenset[int]:
        """Returns the transitions that this one could disable, or whose effect depends on which comes first."""
        if n not in self._disturbed:
            transitions = self._net.transitions
            one = transitions[n]
            found = {other for place in one.takes for other in self._emptiers(place)}
            for place in one.resets:
                found.update(self._takers[place], self._givers[place])
            for place in one.gives:
                found.update(self._resetters[place])
                # What is inhibited by a token that this one takes cannot come before it anyway.
                found.update(o for o in self._inhibited[place] if transitions[o].inhibitors.isdisjoint(one.takes))
            self._disturbed[n] = frozenset(found)
        return self._disturbed[n]
