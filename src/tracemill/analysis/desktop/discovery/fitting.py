"""Finds the start and end actions whose instances come closest to those that segmentation found."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from tracemill.analysis.desktop.discovery.actions import Actions
from tracemill.analysis.desktop.discovery.sequence import Flags, Numbers, Spans, changes

_DEPTH = 5
_CANDIDATES = 10
_COST_OF_A_CHOICE = 0.002


@dataclass(frozen=True)
class Boundaries:
    starts: frozenset[int]
    ends: frozenset[int]
    restart: bool


@dataclass(frozen=True)
class Fit:
    boundaries: Boundaries
    instances: Spans
    score: float
    """The F1 score of the instances, each weighted by how well it overlaps with the one that was wanted."""
    intrusion: float
    """The share of the instances that reach into other tasks."""

    @property
    def quality(self) -> float:
        # What two rules both find would be counted twice, which is worse than missing it.
        return self.score - 2 * self.intrusion


class Fitter:
    def __init__(self, actions: Actions, session: Numbers) -> None:
        self._of_event, self._session = actions.of_event, session
        self._positions = cache(lambda action: np.flatnonzero(actions.selected_with(action)[actions.of_event]))

    def fit(self, wanted: Spans, others: Flags, *, may_intrude: bool = True) -> Fit | None:
        """Adds and drops starts and ends for as long as that helps. `others` marks the events of other tasks."""
        foreign = np.flatnonzero(others)
        starts, ends = self._near(wanted, wanted.first, 1), self._near(wanted, wanted.last, -1)
        pairs = product(starts[:_DEPTH], ends[:_DEPTH], (False, True))
        tried = [Boundaries(frozenset([start]), frozenset([end]), restart) for start, end, restart in pairs]
        tried += [Boundaries(self._at(wanted.first), self._at(wanted.last), restart) for restart in (False, True)]
        best = None
        while True:
            fits = (fit for boundaries in tried if (fit := self._score(boundaries, wanted, foreign)))
            better = max((fit for fit in fits if may_intrude or not fit.intrusion), key=_merit, default=None)
            if better is None or (best and _merit(better) <= _merit(best)):
                return best
            best = better
            tried = list(_variations(best.boundaries, starts, ends))

    def _at(self, edge: Numbers) -> frozenset[int]:
        """Returns the actions that are at an edge in one of twenty instances, or else the most common one."""
        (first, _), *others = Counter(self._of_event[edge].tolist()).most_common(_CANDIDATES)
        return frozenset([first, *(action for action, count in others if count > max(len(edge) / 20, 1))])

    def _near(self, wanted: Spans, edge: Numbers, inwards: int) -> list[int]:
        """Returns the actions that are most often at an edge of the instances, or close to it."""
        votes: Counter[int] = Counter()
        for depth in range(_DEPTH):
            found = self._of_event[(edge + inwards * depth)[wanted.lengths > depth]]
            for action, count in Counter(found.tolist()).items():
                votes[action] += count * 2 ** (_DEPTH - depth)
        return [action for action, _ in votes.most_common(_CANDIDATES)]

    def _score(self, boundaries: Boundaries, wanted: Spans, foreign: Numbers) -> Fit | None:
        if not (found := self._instances(boundaries)):
            return None
        middle = (found.first + found.last) // 2
        nearest = wanted[np.maximum(np.searchsorted(wanted.first, middle, side="right") - 1, 0)]
        shared = np.minimum(found.last, nearest.last) - np.maximum(found.first, nearest.first) + 1
        overlap = shared / (found.lengths + nearest.lengths - shared)
        credit = np.interp(overlap, (0.4, 0.79, 0.8, 1), (0, 0.6, 0.85, 1)).sum()
        intruding = np.searchsorted(foreign, found.first) < np.searchsorted(foreign, found.last, side="right")
        mean = (len(found) + len(wanted)) / 2
        return Fit(boundaries, found, float(credit) / mean, float(intruding.sum()) / mean)

    def _instances(self, boundaries: Boundaries) -> Spans | None:
        """Returns the complete instances as a run would find them, or None if an event would both start and end one."""
        starts, ends = (
            np.sort(np.concatenate([self._positions(action) for action in actions]))
            for actions in (boundaries.starts, boundaries.ends)
        )
        starts = starts[starts <= ends[-1]]
        closing = ends[np.searchsorted(ends, starts)]
        if (closing == starts).any():
            return None
        spans = Spans(starts, closing)[self._session[starts] == self._session[closing]]
        return spans[changes(spans.last[::-1])[::-1] if boundaries.restart else changes(spans.last)]


def _merit(fit: Fit) -> tuple[float, bool]:
    """Prefers short rules and, among equals, `restart`, with which an abandoned attempt prolongs no later instance."""
    choices = len(fit.boundaries.starts) + len(fit.boundaries.ends)
    return fit.quality - _COST_OF_A_CHOICE * choices, fit.boundaries.restart


def _variations(now: Boundaries, starts: list[int], ends: list[int]) -> Iterator[Boundaries]:
    for restart in (False, True):
        yield from (replace(now, starts=choice, restart=restart) for choice in _changed(now.starts, starts))
        yield from (replace(now, ends=choice, restart=restart) for choice in _changed(now.ends, ends))


def _changed(chosen: frozenset[int], candidates: list[int]) -> set[frozenset[int]]:
    """Returns the sets that have one candidate more, one fewer, or one in another's place."""
    fewer = {chosen - {action} for action in chosen}
    return (fewer | {rest | {action} for rest in (chosen, *fewer) for action in candidates}) - {frozenset()}
