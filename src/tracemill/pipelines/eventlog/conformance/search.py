"""Finds the cheapest way to replay a sequence of events on a net, with Dijkstra's algorithm.

A state is a number of events done and a marking. An extra event and a skipped step cost 1 each. Ties go to the replay
that matches more events, then to the one that matches earlier events, and then by the order of the model's file. So a
result depends on nothing but the net and the sequence.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from typing import NamedTuple

from tracemill.pipelines.eventlog.conformance.net import Net, Tokens, Transition
from tracemill.pipelines.eventlog.conformance.stubborn_sets import StubbornSets

MAX_STATES = 1_000_000
"""The limit for one sequence. It is not one of time, so that the same sequences pass it on every machine."""
_MARKING_WEIGHT = 10  # Working out a marking's successors counts as this many states, and more in a large net.
_STATES_FOR_WARNINGS = 100_000
_MOST_REMEMBERED = 200_000

Goal = frozenset[str]
"""The ids of the steps that the next event could match. With no events left it is empty, and the goal is the end."""
Marking = frozenset[tuple[int, int]]
State = tuple[int, Marking]
_Firing = tuple[Marking, Transition]

_END: Goal = frozenset()


class SearchLimitError(Exception):
    """A search needs more than MAX_STATES states."""


class Move(NamedTuple):
    """Some transitions that cost nothing, and then one that is matched or skipped, or else the end."""

    fired: tuple[Transition, ...]
    marking: Marking
    matched: bool = False
    skipped: bool = False


class Search:
    def __init__(self, net: Net, required: Collection[str], checkpoint: Callable[[], None]) -> None:
        """Only the `required` steps cost anything to skip. `checkpoint` is called often, and may raise to stop."""
        self._net, self._required, self._checkpoint = net, required, checkpoint
        self._stubborn = StubbornSets(net)
        self._finals = {frozenset(final.items()) for final in net.finals}
        self._of_step: dict[str, list[int]] = defaultdict(list)
        for n, transition in enumerate(net.transitions):
            self._of_step[transition.step].append(n)
        self._moves: dict[tuple[Marking, Goal], tuple[list[Move], int]] = {}
        self._can_end: dict[Marking, bool] = {}

    def replay(self, events: Sequence[Goal], *, is_open: bool = False) -> list[Move | None] | None:
        """Returns the moves, with None for each extra event, or None if the net cannot end.

        If the sequence `is_open`, the moves stop after its last event, at a marking from which the net can still end.
        """
        if len(self._moves) > _MOST_REMEMBERED:
            self._moves.clear()
            self._can_end.clear()
        return self._search(frozenset(self._net.initial.items()), events, is_open)

    def impossible_steps(self) -> list[str]:
        """Returns required steps that no complete run holds. In a very large net, it may miss some."""
        start, possible, impossible = frozenset(self._net.initial.items()), set[str](), []
        with suppress(SearchLimitError):
            for step in self._of_step:
                if step in self._required and step not in possible:
                    run = self._search(start, [frozenset({step})], is_open=False, allows_extras=False)
                    possible.update(transition.step for move in run or () if move for transition in move.fired)
                    impossible += [step] * (run is None)
                if sum(work for _, work in self._moves.values()) > _STATES_FOR_WARNINGS:
                    break
        return impossible

    def _search(
        self, start: Marking, events: Sequence[Goal], is_open: bool, *, allows_extras: bool = True
    ) -> list[Move | None] | None:
        came_by: dict[State, tuple[State, Move | None] | None] = {}
        # Each entry has the cost, the extra events, a serial number, the state, and the way to it.
        queue: list[tuple[int, int, int, State, tuple[State, Move | None] | None]] = [(0, 0, 0, (0, start), None)]
        expanded: set[tuple[Marking, Goal]] = set()
        serial = work = 0
        while queue:
            cost, extras, _, state, way = heappop(queue)
            if state in came_by:
                continue
            came_by[state] = way
            done, marking = state
            if not len(came_by) % 4096:
                self._checkpoint()
            if done == len(events):
                if self._ends(marking) if is_open else marking in self._finals:
                    return _moves_to(state, came_by)
                if is_open:
                    continue
                key = marking, _END
            else:
                key, serial = (marking, events[done]), serial + 1
                if allows_extras:
                    heappush(queue, (cost + 1, extras + 1, serial, (done + 1, marking), (state, None)))
            moves, its_work = self._moves.get(key) or self._find_moves(*key)
            if key not in expanded:
                # Remembered moves count too, or else the limit would depend on earlier searches.
                expanded.add(key)
                work += its_work
            if serial + work > MAX_STATES:
                raise SearchLimitError
            for move in moves:
                if (after := (done + move.matched, move.marking)) not in came_by:
                    serial += 1
                    heappush(queue, (cost + move.skipped, extras, serial, after, (state, move)))
        return None

    def _ends(self, marking: Marking) -> bool:
        if marking not in self._can_end:
            self._can_end[marking] = self._search(marking, (), is_open=False) is not None
        return self._can_end[marking]

    def _find_moves(self, start: Marking, goal: Goal) -> tuple[list[Move], int]:
        """Returns the moves that lead toward `goal`, and the work of finding them, counted in states."""
        wanted = [n for step in goal for n in self._of_step[step]]
        moves: dict[tuple[Marking, bool, bool], _Firing | None] = {}
        reached: dict[Marking, _Firing | None] = {start: None}
        queue, work = [start], 0
        for marking in queue:
            self._checkpoint()
            if not goal and marking in self._finals:
                moves = {(marking, False, False): reached[marking]}
                break
            if work > MAX_STATES:
                raise SearchLimitError
            tokens: Tokens = dict(marking)
            enabled, examined = self._stubborn.enabled(
                tokens, wanted if goal else self._stubborn.toward_the_end(tokens)
            )
            work += _MARKING_WEIGHT + len(enabled) + examined // 10
            for n in enabled:
                transition = self._net.transitions[n]
                after = frozenset(transition.fired(tokens).items())
                if transition.step in goal:
                    moves.setdefault((after, True, False), (marking, transition))
                if transition.step in self._required:
                    moves.setdefault((after, False, True), (marking, transition))
                elif after not in reached:
                    reached[after] = marking, transition
                    queue.append(after)
        found = [
            Move(_fired_up_to(last, reached), after, matched, skipped)
            for (after, matched, skipped), last in moves.items()
            # Skipping a step is pointless where the model offers a way around it.
            if not (skipped and after in reached)
        ]
        self._moves[start, goal] = found, work
        return self._moves[start, goal]


def _fired_up_to(last: _Firing | None, reached: dict[Marking, _Firing | None]) -> tuple[Transition, ...]:
    fired = []
    while last:
        marking, transition = last
        fired.append(transition)
        last = reached[marking]
    return tuple(reversed(fired))


def _moves_to(state: State, came_by: dict[State, tuple[State, Move | None] | None]) -> list[Move | None]:
    moves = []
    while way := came_by[state]:
        state, move = way
        moves.append(move)
    return moves[::-1]
