"""Finds the core of each task: the steps that happen once in nearly every instance, and therefore alternate.

An instance runs from its first core step to its last. So it takes in whatever lies between them, such as loops,
optional steps and interruptions.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from tracemill.analysis.desktop.discovery.ordering import in_task_order, occurrences
from tracemill.analysis.desktop.discovery.sequence import (
    MIN_INSTANCES,
    REACH,
    TASK_EVENTS,
    Blocks,
    Numbers,
    Spans,
    nearly_always,
    surprise,
)

_SAMPLED_BLOCKS = 100
_MANY_ROUNDS = 6


@dataclass(frozen=True)
class _Core:
    spans: Spans
    """Each instance's first and last block."""
    own_events: float
    """How many events the core steps themselves have in an instance."""


def merge_cores(blocks: Blocks, *, farthest: int, share: float) -> Blocks:
    """Returns the sequence in which each instance of a core is one block.

    Two steps are linked if, in `share` of all cases, one follows the other within `farthest` blocks.
    """
    found = (_core(blocks, kinds) for kinds in _alternating_kinds(blocks, farthest, share))
    cores = [core for core in found if len(core.spans) >= MIN_INSTANCES]
    # A loop alternates too. The task around it is longer, and so claims it first.
    cores.sort(key=lambda core: -np.median(_events(blocks, core.spans)))
    accepted: list[Spans] = []
    inner = blocks
    for core in reversed(cores):
        if not _only_surrounds_tasks(blocks, core, inner):
            accepted.insert(0, core.spans)
            if np.median(_events(blocks, core.spans)) >= TASK_EVENTS:
                inner = blocks.merged(_numbered(blocks, accepted))
    return blocks.merged(_numbered(blocks, accepted))


def _numbered(blocks: Blocks, spans: list[Spans]) -> list[tuple[int, Spans]]:
    return list(enumerate(spans, len(blocks.counts)))


def _events(blocks: Blocks, spans: Spans) -> Numbers:
    return blocks.last[spans.last] - blocks.first[spans.first] + 1


def _alternating_kinds(blocks: Blocks, farthest: int, share: float) -> list[list[int]]:
    """Returns the groups of kinds in which each is linked to another by following it once, nearly every time."""
    counts = blocks.counts
    frequent = np.flatnonzero(counts >= MIN_INSTANCES)
    if not len(frequent):
        return []
    previous, following = np.full(len(blocks), -1), np.full(len(blocks), len(blocks))
    samples = []
    for kind in frequent.tolist():
        own = blocks.of_kind(kind)
        previous[own[1:]], following[own[:-1]] = own[:-1], own[1:]
        samples.append(own[np.linspace(0, len(own) - 1, min(len(own), _SAMPLED_BLOCKS)).astype(int)])

    left, pairs, distances = np.concatenate(samples), [], []
    for distance in range(1, farthest + 1):
        left = left[left + distance < following[left]]
        left = left[blocks.in_one_session(left, left + distance) & (blocks.between(left, left + distance) <= REACH)]
        ours, theirs = blocks.kind[left], blocks.kind[left + distance]
        alike = np.minimum(counts[ours], counts[theirs]) >= 0.8 * np.maximum(counts[ours], counts[theirs])
        pairs.append((ours * len(counts) + theirs)[alike & (previous[left + distance] < left)])
        distances.append(np.full(len(pairs[-1]), distance))

    pair, which, hits = np.unique(np.concatenate(pairs), return_inverse=True, return_counts=True)
    ours, theirs = np.divmod(pair, len(counts))
    tries, both = np.minimum(counts[ours], _SAMPLED_BLOCKS), counts[ours] + counts[theirs]
    usual_distance = 2 * np.bincount(which, np.concatenate(distances)) / hits - 1
    chance = counts[theirs] / both * -np.expm1(-usual_distance * both / len(blocks))
    linked = nearly_always(hits * counts[ours] / tries, np.maximum(counts[ours], counts[theirs]), share)
    linked &= surprise(hits, tries, chance) >= np.log(20 * len(frequent) ** 2)
    return _connected(ours[linked].tolist(), theirs[linked].tolist())


def _connected(ours: list[int], theirs: list[int]) -> list[list[int]]:
    neighbours = defaultdict(list)
    for one, other in zip(ours, theirs, strict=True):
        neighbours[one].append(other)
        neighbours[other].append(one)
    groups = []
    while neighbours:
        group, waiting = [], [next(iter(neighbours))]
        while waiting:
            if (kind := waiting.pop()) in neighbours:
                group.append(kind)
                waiting += neighbours.pop(kind)
        groups.append(group)
    return groups


def _core(blocks: Blocks, kinds: list[int]) -> _Core:
    kinds = in_task_order(blocks, kinds, pivot=int(np.argsort(blocks.counts[kinds])[len(kinds) // 2]))
    positions, ranks = occurrences(blocks, kinds)
    apart = ~blocks.in_one_session(positions[:-1], positions[1:])
    apart |= blocks.between(positions[:-1], positions[1:]) > 3 * REACH
    rank, is_apart, half = ranks.tolist(), apart.tolist(), (len(kinds) + 1) // 2
    cuts = [0]
    for index in (np.flatnonzero(apart | (np.diff(ranks) <= 0)) + 1).tolist():
        # A step back to correct a field is no new instance, since the steps after it have not been done yet.
        done, ahead = set(rank[cuts[-1] : index]), rank[index : index + half]
        begins_again = rank[index] < half and ahead[-1] >= rank[index] and 2 * sum(map(done.__contains__, ahead)) > half
        is_far_back = rank[index - 1] - rank[index] >= half or positions[index] - positions[index - 1] > 2
        if is_apart[index - 1] or begins_again or (is_far_back and rank[index] in done) or rank[index] == 0:
            cuts.append(index)
    runs = Spans(np.array(cuts), np.array([*cuts[1:], len(rank)]) - 1)
    runs = runs[runs.lengths >= len(kinds) / 2]
    return _Core(Spans(positions[runs.first], positions[runs.last]), blocks.sizes[kinds].sum())


def _only_surrounds_tasks(blocks: Blocks, core: _Core, inner: Blocks) -> bool:
    """Whether the core is little more than an opening and a closing, around many instances or varying tasks."""
    events = _events(blocks, core.spans)
    own_share = core.own_events / events.mean()
    if own_share > 0.3:
        return False
    span = np.searchsorted(blocks.first[core.spans.first], inner.first, side="right") - 1
    is_task = (
        (inner.sizes[inner.kind] >= TASK_EVENTS) & (span >= 0) & (inner.last <= blocks.last[core.spans.last][span])
    )
    if (inner.last - inner.first + 1)[is_task].sum() < 0.4 * events.sum():
        return False
    spans_with = Counter(kind for kind, _ in set(zip(inner.kind[is_task], span[is_task], strict=True)))
    repeats = own_share <= 0.15 and is_task.sum() >= _MANY_ROUNDS * len(events)
    return bool(repeats or max(spans_with.values()) < 0.8 * len(events))
