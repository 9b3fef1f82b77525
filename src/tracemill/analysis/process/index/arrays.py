"""The arrays that describe a log's cases and events. Times are microseconds since 1970."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Integers = npt.NDArray[np.integer[Any]]
Flags = npt.NDArray[np.bool_]

BLOCK = 1 << 17
"""How many values are worked on at a time. So many stay in the processor's cache, and need no fresh memory."""
THREADS = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "index")
"""They work on blocks. NumPy lets other threads run meanwhile."""


@dataclass(frozen=True)
class Variants:
    """The distinct sequences of activities, in the order of their ids."""

    names: pa.StringArray
    """The activities in ascending order. An activity's code is its position here."""
    steps: Integers
    """The codes of all variants' steps, one variant after another."""
    lengths: Integers

    def for_events(self, of_steps: Integers) -> Callable[[Integers], Integers]:
        """Takes a value for each of `steps`. Returns a function from cases' variants to their events' values."""
        runs = packed(of_steps, self.lengths)
        return lambda variants: unpacked(runs.take(variants), of_steps.dtype)[0]


@dataclass(frozen=True)
class Occurrences:
    """A row for each activity of each variant, with how often it occurs there."""

    variant: Integers
    activity: Integers
    count: Integers

    @classmethod
    def of(cls, variants: Variants) -> Self:
        names = max(len(variants.names), 1)
        numbers = np.arange(len(variants.lengths), dtype=np.min_scalar_type((len(variants.lengths) + 1) * names))
        distinct, count = np.unique(np.repeat(numbers * names, variants.lengths) + variants.steps, return_counts=True)
        variant, activity = np.divmod(distinct, names)
        return cls(variant.astype(np.int32), activity.astype(variants.steps.dtype), count.astype(np.int32))


@dataclass(frozen=True)
class Cases:
    """A value for each row of the published `cases`. Only those of the `present` cases have a meaning."""

    present: Flags
    variant: Integers
    """Each case's position in `variants`."""
    started: Integers
    ended: Integers
    variants: Variants
    occurrences: Occurrences


@dataclass(frozen=True)
class Events:
    """The events of some cases, one case after another and each in its order. Every case has at least one."""

    cases: Integers
    """Each case's row number in the published `cases`."""
    lengths: Integers
    """The number of events in each case."""
    rows: Integers
    """Each event's row number in the published `events`."""
    activity: Integers
    time: Integers
    began: Integers
    """The start, or the time where there is none."""
    has_start: Flags | None
    """It is None if no event can have a start."""

    def only(self, kept: Flags) -> "Events":
        lengths = np.add.reduceat(kept, first_positions(self.lengths), dtype=np.int32)
        return self.part(self.cases[lengths > 0], lengths[lengths > 0], np.flatnonzero(kept))

    def part(self, cases: Integers, lengths: Integers, events: Integers | slice) -> "Events":
        rows, activity, time = self.rows[events], self.activity[events], self.time[events]
        if self.has_start is None:
            return Events(cases, lengths, rows, activity, time, time, None)
        return Events(cases, lengths, rows, activity, time, self.began[events], self.has_start[events])


def coded(texts: pa.Array) -> tuple[pa.StringArray, Integers]:
    """Returns the distinct texts in ascending order, and each text's position among them."""
    encoded = texts.dictionary_encode()
    names = encoded.dictionary.sort()
    positions = pc.index_in(encoded.dictionary, names).to_numpy().astype(np.min_scalar_type(len(names)))
    return names, positions[encoded.indices.to_numpy()]


def is_any_of(names: pa.StringArray, activities: Iterable[str]) -> Flags:
    return np.asarray(pc.is_in(names, pa.array(activities, pa.string())))


def first_positions(lengths: Integers) -> Integers:
    """Returns where each of some adjoining runs with these lengths begins."""
    return np.cumsum(lengths, dtype=np.int64) - lengths


def block_limits(lengths: Integers, size: int) -> list[int]:
    """Returns the runs at which blocks of about `size` values begin, and lastly the number of runs."""
    return [0, *(np.flatnonzero(np.diff(first_positions(lengths) // size)) + 1).tolist(), len(lengths)]


def span_positions(is_source: Flags, is_target: Flags, lengths: Integers) -> tuple[Integers, Integers]:
    """Returns the position of each run's first source, and of its first target after that, or -1 for none."""
    firsts = first_positions(lengths)

    def first_from(begins: Integers, flags: Flags) -> Integers:
        positions = np.append(np.flatnonzero(flags), len(flags))
        found = positions[np.searchsorted(positions, begins)]
        return np.where(found < firsts + lengths, found, -1)

    source = first_from(firsts, is_source)
    return source, np.where(source < 0, -1, first_from(source + 1, is_target))


def packed(values: Integers, lengths: Integers) -> pa.LargeBinaryArray:
    """Returns each run of values as one string of bytes, which Arrow is fast to copy, hash and compare."""
    offsets = np.append(0, np.cumsum(lengths, dtype=np.int64) * values.itemsize)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers)


def unpacked(runs: pa.LargeBinaryArray, kind: np.dtype[Any]) -> tuple[Integers, Integers]:
    """Returns the values and the lengths that `packed` was given."""
    _, offsets, values = runs.buffers()
    ends = np.frombuffer(offsets, np.int64, len(runs) + 1) // kind.itemsize
    return np.frombuffer(values, kind, ends[-1]), np.diff(ends).astype(np.int32)
