"""A log's events under filters. Only the published ones are stored, and each use filters them block by block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill.analysis.process.index import arrays
from tracemill.analysis.process.index.arrays import (
    THREADS,
    Cases,
    Events,
    Flags,
    Occurrences,
    Variants,
    block_limits,
    first_positions,
    packed,
    unpacked,
)

T = TypeVar("T")
Change = Callable[[Events], Events]


@dataclass(frozen=True)
class EventBlocks:
    published: Events
    names: pa.StringArray
    """The activities that the codes stand for after the changes."""
    changes: tuple[Change, ...] = ()

    def then(self, change: Change, names: pa.StringArray | None = None) -> "EventBlocks":
        return replace(self, changes=(*self.changes, change), names=self.names if names is None else names)

    def of_cases(self, kept: Flags) -> "EventBlocks":
        return self.then(lambda events: events.only(np.repeat(kept[events.cases], events.lengths)))

    def map(self, work: Callable[[Events], T]) -> list[T]:
        """Returns what `work` gives for each block of whole cases. It is called on several threads."""
        whole = self.published
        limits = block_limits(whole.lengths, arrays.BLOCK)
        firsts = np.append(0, np.cumsum(whole.lengths))[limits]

        def on_block(cases: tuple[int, int], events: tuple[int, int]) -> T:
            block = whole.part(whole.cases[slice(*cases)], whole.lengths[slice(*cases)], slice(*events))
            for change in self.changes:
                block = change(block)
            return work(block)

        return list(THREADS.map(on_block, pairwise(limits), pairwise(firsts)))

    def cases(self) -> Cases:
        """Returns the cases of these events. Their variants are ranked as a build ranks them."""
        count, code = len(self.published.cases), np.min_scalar_type(len(self.names))
        present, started, ended = np.zeros(count, np.bool_), np.zeros(count, np.int64), np.zeros(count, np.int64)
        # With the high byte first, the bytes of two variants compare as their lists of names do.
        high_first = code.newbyteorder(">")

        def paths_of(events: Events) -> pa.Array:
            firsts, present[events.cases] = first_positions(events.lengths), True
            started[events.cases] = np.minimum.reduceat(np.minimum(events.began, events.time), firsts)
            ended[events.cases] = np.maximum.reduceat(np.maximum(events.began, events.time), firsts)
            return packed(events.activity.astype(high_first), events.lengths)

        paths = pa.concat_arrays(self.map(paths_of)).dictionary_encode()
        unranked = paths.indices.to_numpy()
        counted = pa.table({"count": np.bincount(unranked), "path": paths.dictionary})
        ranking = pc.sort_indices(counted, [("count", "descending"), ("path", "ascending")]).to_numpy()
        rank, variant = np.empty(len(ranking), np.int32), np.zeros(count, np.int32)
        rank[ranking] = np.arange(len(ranking))
        variant[present] = rank[unranked]
        steps, lengths = unpacked(paths.dictionary.take(ranking), high_first)
        variants = Variants(self.names, steps.astype(code), lengths)
        return Cases(present, variant, started, ended, variants, Occurrences.of(variants))
