"""Durations in groups, such as the waits on each path, and their exact means and medians for any set of cases."""

import threading
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tracemill.analysis.process.index import arrays
from tracemill.analysis.process.index.arrays import THREADS, Flags, Integers, block_limits, first_positions

# Smaller groups are sorted together, since a call for each would cost more.
_LARGE_GROUP = 32


class Figures(NamedTuple):
    """They cover only the groups that have a duration."""

    group: Integers
    size: Integers
    mean_seconds: npt.NDArray[np.float64]
    median_seconds: npt.NDArray[np.float64]


@dataclass(frozen=True)
class Durations:
    """Microseconds, one group after another."""

    sizes: Integers
    micros: Integers
    case: Integers
    """The row in the published `cases` that each duration belongs to."""

    def figures(self, kept: Flags) -> Figures:
        """Returns the figures of each group over the cases that are `kept`."""
        groups = np.flatnonzero(self.sizes)
        sizes = self.sizes[groups]
        firsts, keeps_all = np.append(0, np.cumsum(sizes)), kept.all()

        def of_block(limits: tuple[int, int]) -> Figures:
            block, values = slice(*limits), slice(*firsts[list(limits)])
            if keeps_all:
                return _figures(groups[block], sizes[block], self.micros[values].copy())
            counts = kept.take(self.case[values])
            left = np.add.reduceat(counts, firsts[block] - values.start, dtype=np.int32)
            return _figures(groups[block][left > 0], left[left > 0].astype(np.int64), self.micros[values][counts])

        blocks = THREADS.map(of_block, pairwise(block_limits(sizes, arrays.BLOCK)))
        return Figures(*map(np.concatenate, zip(*blocks, strict=True)))


class Grouping:
    """Fills `durations` from several threads, given how many each group will get."""

    def __init__(self, sizes: Integers) -> None:
        self.durations = Durations(sizes, np.empty(sizes.sum(), np.int64), np.empty(sizes.sum(), np.int32))
        self._next = first_positions(sizes)
        self._lock = threading.Lock()

    def add(self, micros: Integers, group: Integers, case: Integers) -> None:
        """Groups are numbered from 0. Durations in the group after the last are left out."""
        counts = np.bincount(group, minlength=len(self._next))[: len(self._next)]
        with self._lock:
            destinations, self._next = self._next, self._next + counts
        order = np.argsort(group, kind="stable")[: counts.sum()]
        places = np.repeat(destinations - first_positions(counts), counts) + np.arange(len(order))
        self.durations.micros[places], self.durations.case[places] = micros[order], case[order]


def mean_seconds(micros: Integers, firsts: Integers, sizes: Integers) -> npt.NDArray[np.float64]:
    """Returns the mean of each run. Its sum may exceed 64 bits, so the high halves are summed apart."""
    high = np.add.reduceat(micros >> 32, firsts)
    low = np.add.reduceat(micros, firsts) - (high << 32)
    return np.asarray((high * 2.0**32 + low) / sizes / 1e6)


def quantile_seconds(micros: Integers, firsts: Integers, sizes: Integers, share: float) -> npt.NDArray[Any]:
    """Returns the quantile of each run, whose values around that rank must be in their sorted places."""
    beyond, rank = np.modf((sizes - 1) * share)
    below = firsts + rank.astype(np.int64)
    return np.asarray(micros[below] / 1e6 * (1 - beyond) + micros[below + (beyond > 0)] / 1e6 * beyond)


def _figures(groups: Integers, sizes: Integers, micros: Integers) -> Figures:
    """Reorders `micros` within each group."""
    firsts, is_large = first_positions(sizes), sizes >= _LARGE_GROUP
    for first, size in zip(firsts[is_large].tolist(), sizes[is_large].tolist(), strict=True):
        values = micros[first : first + size]
        values.partition(middle := size // 2)
        highest = values[:middle].argmax()
        values[highest], values[middle - 1] = values[middle - 1], values[highest]
    if not is_large.all():
        small = np.flatnonzero(np.repeat(~is_large, sizes))
        micros[small] = micros[small[np.lexsort((micros[small], np.repeat(firsts[~is_large], sizes[~is_large])))]]
    return Figures(groups, sizes, mean_seconds(micros, firsts, sizes), quantile_seconds(micros, firsts, sizes, 0.5))
