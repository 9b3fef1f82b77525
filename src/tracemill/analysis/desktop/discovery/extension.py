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
    Flags,
    Floats,
    Numbers,
    Spans,
    changes,
    nearly_always,
    surprise,
)

_FARTHEST = 5
_FARTHEST_BRANCH = 12
_LONGEST_LOOP = 4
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
    most: Counter[tuple[int, int]] = Counter()
    for link in (found := list(_links(blocks, blocks.kind, _FARTHEST))):
        most[link.kind, link.neighbour] = max(most[link.kind, link.neighbour], len(link.blocks))
    for link in found:
        # If the neighbour is clearly more often on one side, it is on the other by chance.
        if len(link.blocks) >= 0.93 * most[link.kind, link.neighbour] - 1:
            by_neighbour[link.neighbour].append(link)
    families = [_Family(blocks, links) for links in by_neighbour.values()]
    links = [link for family in families for link in family.inner_links()]
    return _joined(blocks, links, [boundary for family in families for boundary in family.boundaries()])


def join_across_loops(blocks: Blocks) -> Blocks:
    """Joins the neighbours that only the steps of an irregular loop keep apart, and takes those in."""
    returns = np.zeros(len(blocks), bool)
    for distance in range(1, _LONGEST_ROUND + 1):
        again = blocks.kind[distance:] == blocks.kind[:-distance]
        returns[distance:] |= again
        returns[:-distance] |= again
    is_looping = np.bincount(blocks.kind, returns) > 0.5 * blocks.counts
    is_filler = ((blocks.sizes < TASK_EVENTS) & (is_looping | (blocks.counts < MIN_INSTANCES)))[blocks.kind]
    if is_filler.all():
        return blocks
    joined = join_neighbours(
        replace(blocks, kind=blocks.kind[~is_filler], first=blocks.first[~is_filler], last=blocks.last[~is_filler])
    )
    spans = Spans(np.searchsorted(blocks.first, joined.first), np.searchsorted(blocks.last, joined.last))
    is_new = spans.lengths > 1
    return blocks.merged([(kind, spans[is_new & (joined.kind == kind)]) for kind in np.unique(joined.kind[is_new])])


def join_branches(blocks: Blocks) -> Blocks:
    """Adds to a part of a task what occurs only next to it, however seldom, such as one of its endings."""
    parts = np.flatnonzero(((blocks.sizes >= 2) & (blocks.counts >= MIN_INSTANCES))[blocks.kind])
    tasks = (blocks.sizes[blocks.kind[parts]] >= TASK_EVENTS).sum()
    if not tasks:
        return blocks
    # The rounds of a loop count once, but each task of a batch counts.
    is_first_round = changes(blocks.kind[parts]) | (np.diff(parts, prepend=0) > 3)
    runs = np.bincount(blocks.kind[parts][is_first_round], minlength=len(blocks.counts))
    in_batches = (blocks.sizes >= TASK_EVENTS) & (runs > 0) & (blocks.counts > _LONGEST_LOOP * runs)
    shares = np.where(in_batches, blocks.counts, runs) / tasks
    certain, likely = list[_Link](), list[_Link]()
    for kind in np.flatnonzero((blocks.counts >= 2) & ~in_batches).tolist():
        # Two whole tasks must not join because a common one seems to be a loop.
        chances = blocks.counts / tasks if blocks.sizes[kind] >= TASK_EVENTS else shares
        sides = [_nearest_part(blocks, kind, parts, chances, direction) for direction in (-1, 1)]
        (weaker, _), (evidence, link) = sorted(sides, key=lambda side: side[0])
        if link and evidence > 2 * weaker:
            if evidence >= np.log(200):
                certain.append(link)
            elif blocks.counts[kind] < MIN_INSTANCES and evidence >= np.log(10):
                likely.append(link)
    return _joined(blocks, certain + _without_strays(blocks, likely, certain), [])


def _without_strays(blocks: Blocks, likely: list[_Link], certain: list[_Link]) -> list[_Link]:
    """Returns the likely links that pass over hardly any unlinked block. Some rare events link by chance."""
    is_stray = np.ones(len(blocks), bool)
    for link in (*likely, *certain):
        is_stray[link.blocks] = is_stray[link.neighbours] = False
    strays = np.cumsum(is_stray)
    return [link for link in likely if np.abs(strays[link.blocks] - strays[link.neighbours]).mean() <= 1]


def _nearest_part(
    blocks: Blocks, kind: int, parts: Numbers, shares: Floats, direction: int
) -> tuple[float, _Link | None]:
    """Returns how surprising it is that one part is nearly always the nearest on one side, and the link to it."""
    own, others = blocks.of_kind(kind), parts[blocks.kind[parts] != kind] if blocks.sizes[kind] >= 2 else parts
    if not len(others):
        return 0, None
    nearest = others[np.clip(np.searchsorted(others, own) - (direction < 0), 0, len(others) - 1)]
    distance = (nearest - own) * direction
    is_near = (distance > 0) & (distance <= _FARTHEST_BRANCH) & blocks.in_one_session(own, nearest)
    is_near &= blocks.between(np.minimum(own, nearest), np.maximum(own, nearest)) <= REACH
    neighbour = int(np.bincount(blocks.kind[nearest]).argmax())
    has = is_near & (blocks.kind[nearest] == neighbour)
    hits, tries = len(np.unique(nearest[has])), len(np.unique(nearest))
    are_variants = (blocks.action[blocks.first[own]] == blocks.action[blocks.first[nearest]]).mean() > 0.5
    if hits < max(0.88 * tries, 2) or has.mean() < 0.8 or are_variants:
        return 0, None
    return float(surprise(hits, tries, shares[neighbour])), _Link(kind, neighbour, direction, own[has], nearest[has])


def join_shared_ends(blocks: Blocks) -> Blocks:
    """Adds to tasks the short blocks that are always next to some task, as endings are that several tasks share."""
    labels = np.where(blocks.sizes[blocks.kind] >= TASK_EVENTS, _ANY_TASK, blocks.kind)
    links = [link for link in _links(blocks, labels, 1) if link.neighbour == _ANY_TASK]
    # Where tasks follow each other closely, a block has one on both sides. It belongs to the less varied side.
    links.sort(key=lambda link: (len(np.unique(blocks.kind[link.neighbours])), link.direction), reverse=True)
    return _joined(blocks, list({link.kind: link for link in links}.values()), [])


def join_to_variants(blocks: Blocks) -> Blocks:
    """Adds to a task the blocks that are always next to it, where its variants have come out as several kinds."""
    is_task = (blocks.sizes >= TASK_EVENTS)[blocks.kind]
    by_opening = len(blocks.counts) + blocks.action[blocks.first]
    openings, kinds = np.unique(np.unique([by_opening[is_task], blocks.kind[is_task]], axis=1)[0], return_counts=True)
    labels = np.where(is_task & np.isin(by_opening, openings[kinds > 1]), by_opening, blocks.kind)
    shares = np.bincount(labels) / max(is_task.sum(), 1)
    links = [
        link
        for link in _links(blocks, labels, 2)
        if link.neighbour >= len(blocks.counts)
        and shares[link.neighbour] <= _COMMON_TASK
        and surprise(len(link.blocks), blocks.counts[link.kind], shares[link.neighbour]) >= np.log(1000)
    ]
    return _joined(blocks, links, [])


def _is_usual(hits: Numbers, tries: int) -> Flags:
    return nearly_always(hits, tries, 0.7) & (hits >= 0.88 * tries - 1.5)


def _links(blocks: Blocks, labels: Numbers, farthest: int) -> Iterator[_Link]:
    frequent = np.flatnonzero(blocks.counts >= MIN_INSTANCES)
    shares = np.bincount(labels + 1) / len(blocks)
    for kind in frequent.tolist():
        own = blocks.of_kind(kind)
        for direction in (1, -1) if labels[own[0]] == kind else ():
            places = own[:, None] + direction * np.arange(1, farthest + 1)
            inside = np.clip(places, 0, len(blocks) - 1)
            is_near = (places == inside) & blocks.in_one_session(own[:, None], inside) & (labels[inside] != kind)
            is_near &= blocks.between(np.minimum(own[:, None], inside), np.maximum(own[:, None], inside)) <= REACH
            is_near = np.logical_and.accumulate(is_near, axis=1)
            seen, times = np.unique(labels[inside][is_near], return_counts=True)
            for neighbour in seen[_is_usual(times, len(own))].tolist():
                within = np.logical_or.accumulate(is_near & (labels[inside] == neighbour), axis=1)
                hits, chance = within.sum(axis=0), np.minimum(shares[neighbour + 1] * np.arange(1, farthest + 1), 1)
                evidence = surprise(hits, len(own), chance) * _is_usual(hits, len(own))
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
        self._positions, self._member = occurrences(blocks, kinds)
        sides = set(filter(self._is_open, (1, -1)))
        self._open = set(filter(self._is_at_edge, sides)) or sides
        """The directions in which a link would come from outside the task: 1 if the kind begins it."""
        self._retries = {kind for number, kind in enumerate(kinds) if self._is_retry(kind, number)}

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

    def _is_open(self, direction: int) -> bool:
        """Whether the kind begins the task (1) or ends it (-1), to judge by the breaks in this work."""
        blocks, positions = self._blocks, self._positions
        signs = np.floor(2 * blocks.separation(positions, np.roll(positions, -1)))
        if 2 * signs[self._is_beside(direction)].sum() <= signs.sum():
            return False
        # It can also seem so because the steps before it are not linked. Then it is never at the edge of a session.
        return self._is_at_edge(direction) or bool(self._is_close()[self._is_beside(direction)].mean() >= 0.7)

    def _is_at_edge(self, direction: int) -> bool:
        """Whether a session begins (1) or ends (-1) with the kind."""
        own = self._blocks.of_kind(self._kind)
        outer = (own - direction) % len(self._blocks)
        return bool(((np.abs(own - outer) > 1) | ~self._blocks.in_one_session(own, outer)).any())

    def _is_retry(self, kind: int, number: int) -> bool:
        """Whether a kind leads back to this one inside an instance, as an error message does to a form."""
        links = [link for link in self._links if link.kind == kind]
        if len(links) < 2:
            return False
        if not self._open and all(np.median(np.abs(link.neighbours - link.blocks)) == 1 for link in links):
            return True
        # An ending would be followed by another instance no more often than the other endings are.
        before, is_own = self._is_beside(1), self._member == number
        if not (others := self._is_close(2 * TASK_EVENTS)[before & ~is_own]).size:
            return False
        leads_back = (self._is_close() & before & is_own).sum()
        return bool(surprise(leads_back, is_own.sum(), max(others.mean(), 0.3)) >= np.log(200))

    def _is_beside(self, direction: int) -> Flags:
        """Marks, of the gaps after the family's blocks, those that lead to this kind (1) or from it (-1)."""
        return np.equal(np.roll(self._member, -1) if direction == 1 else self._member, 0)

    def _is_close(self, events: int = 2) -> Flags:
        return np.abs(self._blocks.between(self._positions, np.roll(self._positions, -1))) <= events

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
        return bool(nearly_always(len(np.unique(reached)), len(self._runs), 0.7))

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
    return Blocks(largest, blocks.first[starts], last, blocks.action, blocks.session, blocks.seconds)
