"""The sequence that segmentation shortens step by step, and the statistics that its stages share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

MIN_INSTANCES = 5
"""What happens less often is no routine."""
TASK_EVENTS = 5
"""A block of this many events could be a task by itself."""
REACH = 100
"""The most events that may usually lie between two steps of one task."""

_PAUSE_SECONDS = 300
_SESSION_WEIGHT = 3


@dataclass(frozen=True)
class Spans:
    """Runs of events that do not overlap, in order. Each is given by the positions of its first and last event."""

    first: Numbers
    last: Numbers

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, which: Flags | Numbers) -> "Spans":
        return Spans(self.first[which], self.last[which])

    def __or__(self, other: "Spans") -> "Spans":
        return Spans(np.sort(np.append(self.first, other.first)), np.sort(np.append(self.last, other.last)))

    @property
    def lengths(self) -> Numbers:
        return self.last - self.first + 1

    def members(self) -> tuple[Numbers, Numbers]:
        """Returns the position of each event inside a span, and the number of that span."""
        span = np.repeat(np.arange(len(self)), self.lengths)
        return np.arange(len(span)) + (self.last + 1 - np.cumsum(self.lengths))[span], span

    def touching(self, marked: Flags) -> Flags:
        """Marks the spans that hold a marked event."""
        before = np.concatenate([[0], np.cumsum(marked)])
        touched: Flags = before[self.last + 1] > before[self.first]
        return touched


@dataclass(frozen=True)
class Blocks:
    """Events as a sequence of blocks. A block is one action at first, and then part or all of a task's instance."""

    kind: Numbers
    first: Numbers
    last: Numbers
    action: Numbers
    """The action of each event, where `kind`, `first` and `last` have an entry for each block."""
    session: Numbers
    """The session of each event."""
    seconds: Floats
    """The time of each event."""

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def counts(self) -> Numbers:
        return np.bincount(self.kind)

    @cached_property
    def sizes(self) -> Floats:
        """The mean number of events in a block of each kind."""
        return np.bincount(self.kind, self.last - self.first + 1) / np.maximum(self.counts, 1)

    def of_kind(self, kind: int) -> Numbers:
        """Returns the positions of the blocks of one kind."""
        order, ends = self._by_kind
        return order[ends[kind] - self.counts[kind] : ends[kind]]

    def between(self, left: Numbers, right: Numbers) -> Numbers:
        """Returns how many events lie between each pair of blocks."""
        return self.first[right] - self.last[left] - 1

    def in_one_session(self, left: Numbers, right: Numbers) -> Flags:
        return np.equal(self.session[self.first[left]], self.session[self.first[right]])

    def separation(self, left: Numbers, right: Numbers) -> Floats:
        """Weighs the signs that a task ends between each pair of blocks: a new session, other work, or a pause."""
        seconds = np.abs(self.seconds[self.first[right]] - self.seconds[self.last[left]])
        other_work = np.log2(np.maximum(self.between(left, right) / REACH, 1))
        # The last term only breaks ties.
        weight = other_work + (seconds > _PAUSE_SECONDS) / 2 + np.log1p(seconds) / (100 * max(len(left), 1))
        return np.where(self.in_one_session(left, right) & (left < right), weight, _SESSION_WEIGHT)

    def merged(self, spans: list[tuple[int, Spans]]) -> "Blocks":
        """Returns the sequence in which each span of blocks is one block of the given kind. The first claim wins."""
        kind, last = self.kind.copy(), self.last.copy()
        taken, kept = np.zeros(len(self), bool), np.ones(len(self), bool)
        for new_kind, claimed in spans:
            free = claimed[~claimed.touching(taken)]
            inside, _ = free.members()
            taken[inside], kept[inside] = True, False
            kept[free.first], kind[free.first], last[free.first] = True, new_kind, self.last[free.last]
        return Blocks(kind[kept], self.first[kept], last[kept], self.action, self.session, self.seconds)

    @cached_property
    def _by_kind(self) -> tuple[Numbers, Numbers]:
        return np.argsort(self.kind, kind="stable"), np.cumsum(self.counts)


def changes(values: Numbers) -> Flags:
    """Marks the first value, and each that differs from the one before."""
    return np.not_equal(np.diff(values, prepend=-1), 0)


def nearly_always(hits: ArrayLike, tries: ArrayLike, share: float = 0.8) -> Flags:
    """Whether that share of the tries hit, with one hit to spare, since chance goes far in few tries."""
    enough: Flags = np.greater_equal(hits, np.minimum(np.multiply(tries, share) + 1, tries))
    return enough


def surprise(hits: ArrayLike, tries: ArrayLike, chance: ArrayLike) -> Floats:
    """Returns minus the logarithm of Chernoff's bound on the probability of that many hits by chance."""
    rate, expected = (np.clip(share, 1e-9, 1 - 1e-9) for share in (np.divide(hits, tries), chance))
    divergence = rate * np.log(rate / expected) + (1 - rate) * np.log((1 - rate) / (1 - expected))
    return np.where(rate > expected, np.multiply(tries, divergence), 0)
