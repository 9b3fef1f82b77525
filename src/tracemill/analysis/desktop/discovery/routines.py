"""Turns desktop events into the routines that are worth suggesting, each with the boundaries of its rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from tracemill.analysis.desktop.discovery.actions import Actions
from tracemill.analysis.desktop.discovery.fitting import Fit, Fitter
from tracemill.analysis.desktop.discovery.segmentation import STRICT, TOLERANT, Stages, segment
from tracemill.analysis.desktop.discovery.sequence import MIN_INSTANCES, Flags, Floats, Numbers, Spans

MOST_ROUTINES = 50
_MIN_STEPS = 5
_MIN_SCORE = 0.5
_MIN_USUAL_SHARE = 0.4
_MOST_OVERLAP = 0.05
_MOST_EVENTS_SEARCHED_TWICE = 100_000
_PRICE_OF_NO_OVERLAP = 0.05


@dataclass(frozen=True, eq=False)
class Routine:
    wanted: Spans
    """The instances that segmentation found."""
    usual: frozenset[int]
    """The actions that at least half of those have."""
    fit: Fit | None

    @property
    def quality(self) -> float:
        return max(self.fit.quality, 0) if self.fit else 0


def find_routines(actions: Actions, session: Numbers, seconds: Floats, taken: Flags) -> list[Fit]:
    """Returns routines, the largest first. `intrusion` tells where one could not avoid others or `taken` events."""
    if taken.all():
        return []
    fits, free = _fits(actions, session, seconds, taken, STRICT), int((~taken).sum())
    # Careless work can defeat the strict search. A small recording affords a second, which must do clearly better.
    if free <= _MOST_EVENTS_SEARCHED_TWICE and (explained := _explained(actions, fits)) < 0.8 * free:
        others = _fits(actions, session, seconds, taken, TOLERANT)
        if _explained(actions, others) > explained + 0.04 * free:
            return others
    return fits


def _explained(actions: Actions, fits: list[Fit]) -> float:
    """Counts the events that are usual steps of the instance that they are in."""
    return sum(
        fit.score * np.isin(actions.of_event[fit.instances.members()[0]], list(_usual(actions, fit.instances))).sum()
        for fit in fits
    )


def _fits(actions: Actions, session: Numbers, seconds: Floats, taken: Flags, stages: Stages) -> list[Fit]:
    free = np.flatnonzero(~taken)
    # Work that is known already separates what lies before it from what follows, as a session's end does.
    stretch = (session + np.cumsum(taken))[free]
    found = [
        Spans(free[s.first], free[s.last]) for s in segment(actions.of_event[free], stretch, seconds[free], stages)
    ]
    found.sort(key=lambda spans: -spans.lengths.sum())
    parts = (part for spans in found for part in _by_opening(spans, actions) if _is_routine(actions, part))
    found = list(islice(parts, 2 * MOST_ROUTINES))
    fitter, claimed = Fitter(actions, session), taken | _marked(found, len(taken))

    def routine_of(spans: Spans) -> Routine:
        return Routine(spans, _usual(actions, spans), fitter.fit(spans, claimed & ~_marked([spans], len(taken))))

    # Variants come first, since one variant alone fits no rule well, and would seem better off with any other task.
    routines = _joined(map(routine_of, found), partial(_are_variants, actions), routine_of, gain=-0.05)
    routines = _joined(routines, _share_steps, routine_of, gain=0.05)

    return _kept_apart(sorted(routines, key=lambda routine: -routine.wanted.lengths.sum()), fitter, taken)


def _kept_apart(routines: list[Routine], fitter: Fitter, defined: Flags) -> list[Fit]:
    """Returns the fits that are good and hardly overlap. One that does gets another rule, if that is nearly as good."""
    taken, fits, wanted = defined, list[Fit](), list[Spans]()
    for routine in routines:
        fit = routine.fit
        if fit and fit.instances.touching(taken).any():
            fit = fitter.fit(routine.wanted, taken)
        if not fit or fit.score < _MIN_SCORE or len(fit.instances) < MIN_INSTANCES:
            continue
        if fit.instances.touching(taken).mean() <= _MOST_OVERLAP and len(fits) < MOST_ROUTINES:
            taken = taken | _marked([fit.instances], len(taken))
            fits.append(fit)
            wanted.append(routine.wanted)

    def around(fit: Fit) -> Flags:
        return defined | _marked([other.instances for other in fits if other is not fit], len(defined))

    for number, fit in enumerate(fits):
        if fit.instances.touching(others := around(fit)).any():
            exact = fitter.fit(wanted[number], others, may_intrude=False)
            if exact and exact.score >= fit.score - _PRICE_OF_NO_OVERLAP and len(exact.instances) >= MIN_INSTANCES:
                fits[number] = exact
    return [replace(fit, intrusion=float(fit.instances.touching(around(fit)).mean())) for fit in fits]


def _by_opening(spans: Spans, actions: Actions) -> list[Spans]:
    """Splits instances by how they begin, since tasks that share their longest part come out as one."""
    openings = actions.of_event[spans.first]
    common = np.flatnonzero(np.bincount(openings) >= max(MIN_INSTANCES, len(openings) / 20))
    return [spans[openings == opening] for opening in common] if len(common) > 1 else [spans]


def _marked(all_spans: list[Spans], events: int) -> Flags:
    marked = np.zeros(events, bool)
    for spans in all_spans:
        marked[spans.members()[0]] = True
    return marked


def _usual(actions: Actions, spans: Spans) -> frozenset[int]:
    positions, span = spans.members()
    instances_with = np.bincount(np.unique(span * len(actions) + actions.of_event[positions]) % len(actions))
    return frozenset(np.flatnonzero(2 * instances_with >= len(spans)).tolist())


def _is_routine(actions: Actions, spans: Spans) -> bool:
    """Whether the instances have enough usual steps, and consist largely of those. A change of window is a step."""
    usual = list(_usual(actions, spans))
    steps = len(usual) + len(set(actions.places[usual])) - 1
    return steps >= _MIN_STEPS and np.isin(actions.of_event[spans.members()[0]], usual).mean() >= _MIN_USUAL_SHARE


def _joined(
    routines: Iterable[Routine],
    are_alike: Callable[[Routine, Routine], bool],
    routine_of: Callable[[Spans], Routine],
    gain: float,
) -> list[Routine]:
    """Joins the routines that are alike, where one rule for both is better than two by more than `gain`."""
    kept: list[Routine] = []
    for routine in routines:
        for other in [other for other in kept if are_alike(other, routine)]:
            both = routine_of(other.wanted | routine.wanted)
            apart = sum(one.quality * len(one.wanted) for one in (other, routine)) / len(both.wanted)
            if both.quality > apart + gain:
                kept.remove(other)
                routine = both
        kept.append(routine)
    return kept


def _are_variants(actions: Actions, one: Routine, other: Routine) -> bool:
    openings = [np.bincount(actions.of_event[routine.wanted.first]).argmax() for routine in (one, other)]
    begin_alike = openings[0] in other.usual or openings[1] in one.usual
    shared, (fewer, more) = len(one.usual & other.usual), sorted((len(one.usual), len(other.usual)))
    # The first step can be all that differs, as when it picks a customer from a list.
    return shared >= 0.4 * fewer if begin_alike else shared >= 0.8 * more


def _share_steps(one: Routine, other: Routine) -> bool:
    """Whether the routines have a step in common. It can be all that a rule has to tell them apart by."""
    return bool(one.usual & other.usual) and min(one.quality, other.quality) < 0.95
