"""Joins blocks that belong together without alternating: branches, shared steps, and loops at either end of a task.

A kind of block that nearly always has another kind close by is linked to it. Blocks that links connect become one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np

from tracemill.analysis.desktop.discovery.ordering import in_task_order, occurrences
from tracemill.analysis.desktop.discovery.sequence import (
    MIN_INSTANCES,
    REACH,
    TASK_EVENTS,
    Blocks,
    Numbers,
    Spans,
    changes,
    nearly_always,
    surprise,
)

_FARTHEST = 5
_SHARE = 0.7
_COMMON_TASK = 0.6
_MOST_ROUNDS = 6
_LONGEST_ROUND = 8
_ANY_TASK = -1


@dataclass(frozen=True)
class _Link:
    kind: int
    neighbour: int
    direction: int
    """1 if the neighbour comes later, and -1 if it comes earlier."""
    blocks: Numbers
    neighbours: Numbers


def join_neighbours(blocks: Blocks) -> Blocks:
    """Returns the sequence in which linked blocks are one, of the kind of the largest among them."""
    by_neighbour = defaultdict(list)
    for link in _links(blocks, blocks.kind, _FARTHEST):
        by_neighbour[link.neighbour].append(link)
    families = [_Family(blocks, links) for links in by_neighbour.values()]
    links = [link for family in families for link in family.inner_links()]
    return _joined(blocks, links, [boundary for family in families for boundary in family.boundaries()])


def join_shared_ends(blocks: Blocks) -> Blocks:
    """Adds to tasks the short blocks that are always next to some task, as endings are that several tasks share."""
    labels = np.where(blocks.sizes[blocks.kind] >= TASK_EVENTS, _ANY_TASK, blocks.kind)
    links = [link for link in _links(blocks, labels, 1) if link.neighbour == _ANY_TASK]
    # Where tasks follow each other closely, a block has one on both sides. It belongs to the less varied side.
    links.sort(key=lambda link: (len(np.unique(blocks.kind[link.neighbours])), link.direction), reverse=True)
    return _joined(blocks, list({link.kind: link for link in links}.values()), [])


def _links(blocks: Blocks, labels: Numbers, farthest: int) -> Iterator[_Link]:
    frequent = np.flatnonzero(blocks.counts >= MIN_INSTANCES)
    shares = np.bincount(labels + 1) / len(blocks)
    for kind in frequent.tolist():
        own = blocks.of_kind(kind)
        for direction in (1, -1) if labels[own[0]] == kind else ():
            places = own[:, None] + direction * np.arange(1, farthest + 1)
            inside = np.clip(places, 0, len(blocks) - 1)
            is_near = (places == inside) & blocks.in_one_session(own[:, None], inside) & (labels[inside] != kind)
            is_near = np.logical_and.accumulate(is_near, axis=1)
            seen, times = np.unique(labels[inside][is_near], return_counts=True)
            for neighbour in seen[nearly_always(times, len(own), _SHARE)].tolist():
                within = np.logical_or.accumulate(is_near & (labels[inside] == neighbour), axis=1)
                hits, chance = within.sum(axis=0), np.minimum(shares[neighbour + 1] * np.arange(1, farthest + 1), 1)
                evidence = surprise(hits, len(own), chance) * nearly_always(hits, len(own), _SHARE)
                if evidence.max() >= np.log(100 * len(frequent)):
                    has = within[:, evidence.argmax()]
                    yield _Link(kind, neighbour, direction, own[has], inside[has, within[has].argmax(axis=1)])


class _Family:
    """One kind of block, and the links that lead to it."""

    def __init__(self, blocks: Blocks, links: list[_Link]) -> None:
        self._blocks, self._links, self._kind = blocks, links, links[0].neighbour
        self._runs = _runs(blocks, self._kind)
        self._directions = Counter(link.kind for link in links)
        kinds = [self._kind, *self._directions]
        self._order = in_task_order(blocks, kinds, pivot=0)
        positions, member = occurrences(blocks, kinds)
        breaks = blocks.separation(positions, np.roll(positions, -1))
        follows_break = {1: np.roll(member, -1) == 0, -1: member == 0}
        signs = np.floor(2 * breaks)
        self._open = {side for side in (1, -1) if 2 * signs[follows_break[side]].sum() > signs.sum()}
        """The directions in which a link would come from outside the task: 1 if the kind begins it."""
        self._retries = set()
        """The kinds that lead back to this one inside an instance, as an error message does to a form."""
        for number, kind in enumerate(kinds[1:], 1):
            own = [link for link in links if link.kind == kind]
            is_enclosed = all(np.median(np.abs(link.neighbours - link.blocks)) == 1 for link in own) and not self._open
            # Were it an ending, some of the breaks in this work would follow it.
            expected = np.count_nonzero(signs) * blocks.counts[kind] / blocks.counts[self._kind]
            never_ends = expected >= 4 and not signs[(member == number) | (np.roll(member, -1) == number)].any()
            if len(own) == 2 and (is_enclosed or never_ends):
                self._retries.add(kind)

    def inner_links(self) -> Iterator[_Link]:
        """Yields the links that stay inside an instance, extended over the rounds of a loop."""
        is_short = self._blocks.sizes[self._kind] < _LONGEST_ROUND and np.median(self._runs.lengths) < _MOST_ROUNDS
        for link in filter(self._stays_inside, self._links):
            if self._is_always_linked(link.direction):
                far_ends = (self._runs.last if link.direction == 1 else self._runs.first)[self._reached(link)]
                yield replace(link, neighbours=far_ends) if is_short else link
            # A rare task often lies next to the most common one by chance.
            elif surprise(len(link.blocks), self._blocks.counts[link.kind], _COMMON_TASK) >= np.log(200):
                yield link
        for link in filterfalse(self._stays_inside, self._links):
            is_certain = len(link.blocks) + 1 >= 0.97 * self._blocks.counts[link.kind]
            if is_certain and self._open == {link.direction} and self._is_always_linked(link.direction):
                yield self._turned_around(link)

    def boundaries(self) -> Iterator[Numbers]:
        """Yields the blocks before which an instance has turned out to end."""
        for side in self._open:
            links = [link for link in self._links if link.direction == side]
            if links and not any(map(self._stays_inside, links)):
                yield self._runs.first if side == 1 else self._runs.last + 1

    def _stays_inside(self, link: _Link) -> bool:
        if link.kind in self._retries:
            return True
        # In batches of one task, the end of an instance is always next to a beginning too.
        if link.direction in self._open:
            return False
        is_before = self._order.index(link.kind) < self._order.index(self._kind)
        return self._directions[link.kind] == 1 or -link.direction in self._open or is_before == (link.direction == 1)

    def _turned_around(self, link: _Link) -> _Link:
        """Returns the link from an ending to the beginning before it, given that to the next one, or the reverse."""
        own, runs = self._blocks.of_kind(link.kind), self._runs
        run = np.clip(np.searchsorted(runs.first, own) - (link.direction == 1), 0, len(runs) - 1)
        others = (runs.last if link.direction == 1 else runs.first)[run]
        left, right = (others, own) if link.direction == 1 else (own, others)
        is_near = (
            (left < right) & self._blocks.in_one_session(left, right) & (self._blocks.between(left, right) <= REACH)
        )
        return _Link(link.kind, self._kind, -link.direction, own[is_near], others[is_near])

    def _is_always_linked(self, direction: int) -> bool:
        reached = np.concatenate([self._reached(link) for link in self._links if link.direction == direction])
        return bool(nearly_always(len(np.unique(reached)), len(self._runs), _SHARE))

    def _reached(self, link: _Link) -> Numbers:
        return np.searchsorted(self._runs.first, link.neighbours, side="right") - 1


def _runs(blocks: Blocks, kind: int) -> Spans:
    """Returns the runs of blocks of one kind."""
    own = blocks.of_kind(kind)
    starts = np.flatnonzero(changes(own - np.arange(len(own))) | changes(blocks.session[blocks.first[own]]))
    return Spans(own[starts], own[np.append(starts[1:], len(own)) - 1])


def _joined(blocks: Blocks, links: list[_Link], boundaries: list[Numbers]) -> Blocks:
    crossing = np.zeros(len(blocks) + 1, np.int64)
    for link in links:
        np.add.at(crossing, np.minimum(link.blocks, link.neighbours) + 1, 1)
        np.add.at(crossing, np.maximum(link.blocks, link.neighbours) + 1, -1)
    is_start = np.cumsum(crossing) == 0
    for boundary in boundaries:
        is_start[boundary] = True
    starts = np.flatnonzero(is_start[:-1])
    by_size = np.argsort(blocks.sizes, kind="stable")
    largest = by_size[np.maximum.reduceat(np.argsort(by_size)[blocks.kind], starts)]
    last = blocks.last[np.append(starts[1:], len(blocks)) - 1]
    return Blocks(largest, blocks.first[starts], last, blocks.session, blocks.seconds)
