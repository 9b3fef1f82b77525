"""Cuts a sequence of actions into the instances of tasks, by merging neighbours for as long as any belong together."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tracemill.analysis.desktop.discovery.cores import merge_cores
from tracemill.analysis.desktop.discovery.extension import (
    join_across_loops,
    join_branches,
    join_neighbours,
    join_shared_ends,
    join_to_variants,
)
from tracemill.analysis.desktop.discovery.sequence import MIN_INSTANCES, REACH, Blocks, Floats, Numbers, Spans, changes

_MOST_ROUNDS = 20
_JOINS = (join_neighbours, join_branches, join_across_loops, join_shared_ends, join_to_variants)

Stages = tuple[Callable[[Blocks], Blocks], ...]
# The surest come first. Steps that lie far apart alternate more easily by chance, and so must do it more strictly.
STRICT: Stages = (
    partial(merge_cores, farthest=3, share=0.8),
    partial(merge_cores, farthest=REACH, share=0.88),
    *_JOINS,
)
TOLERANT: Stages = (partial(merge_cores, farthest=25, share=0.8), *_JOINS)
"""These suit steps that are often skipped or done in another order."""


def segment(actions: Numbers, session: Numbers, seconds: Floats, stages: Stages) -> list[Spans]:
    """Returns the instances of each candidate task, given each event's action, session and time."""
    # Clicking twice is doing it once.
    starts = np.flatnonzero(changes(actions) | changes(session))
    positions = np.arange(len(starts))
    blocks = Blocks(actions[starts], positions, positions, actions[starts], session[starts], seconds[starts])
    for _ in range(_MOST_ROUNDS):
        shorter = (merged for stage in stages if len(merged := stage(blocks)) < len(blocks))
        if (found := next(shorter, None)) is None:
            break
        blocks = found
    ends = np.append(starts[1:], len(actions)) - 1
    kinds = np.flatnonzero((blocks.counts >= MIN_INSTANCES) & (blocks.sizes > 1)).tolist()
    return [Spans(starts[blocks.first[own]], ends[blocks.last[own]]) for own in map(blocks.of_kind, kinds)]
