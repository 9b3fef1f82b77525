"""Puts the steps of a task in order. They repeat in a circle, so the question is where one instance ends."""

import numpy as np

from tracemill.analysis.desktop.discovery.sequence import Blocks, Numbers


def occurrences(blocks: Blocks, kinds: list[int]) -> tuple[Numbers, Numbers]:
    """Returns the positions of all blocks of these kinds, and the place of each one's kind in the list."""
    positions = np.concatenate([blocks.of_kind(kind) for kind in kinds])
    order = np.argsort(positions)
    return positions[order], np.repeat(np.arange(len(kinds)), blocks.counts[kinds])[order]


def in_task_order(blocks: Blocks, kinds: list[int], pivot: int) -> list[int]:
    """Returns the kinds in order. `pivot` is the place in the list of one that happens once in each instance."""
    positions, member = occurrences(blocks, kinds)
    index, pivots = np.arange(len(member)), np.flatnonzero(member == pivot)
    phase = np.interp(index, pivots, np.arange(len(pivots)), left=np.nan, right=np.nan) % 1
    known = ~np.isnan(phase)
    phases = [phase[known & (member == number)] for number in range(len(kinds))]
    circle = np.argsort([np.median(own) if len(own) else 0 for own in phases], kind="stable")
    rank = np.argsort(circle)[member]

    # Each gap, also that from the last event back to the first, counts for every cut that it passes over.
    passed = np.zeros((len(kinds), len(kinds)))
    np.add.at(passed, (rank, np.roll(rank, -1)), blocks.separation(positions, np.roll(positions, -1)))
    source, target = np.indices(passed.shape)
    steps = (target - source) % len(kinds)
    weights = [passed[(cut - source - 1) % len(kinds) < steps].sum() for cut in range(len(kinds))]
    return [kinds[number] for number in np.roll(circle, -np.argmax(weights))]
