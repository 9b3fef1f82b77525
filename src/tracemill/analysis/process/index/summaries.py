"""A log's summaries from its arrays, with the same columns and figures as `pipelines/eventlog/summaries.py` gives.

Each covers the cases that are `kept`, which has a flag for each row of the published `cases`.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tracemill.analysis.process.filters import Pair
from tracemill.analysis.process.index.arrays import (
    Cases,
    Events,
    Flags,
    Integers,
    first_positions,
    is_any_of,
    span_positions,
)
from tracemill.analysis.process.index.durations import Durations, Grouping, mean_seconds, quantile_seconds
from tracemill.analysis.process.index.event_blocks import EventBlocks

_INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Waits:
    """The waits between events, with a group for each edge."""

    source: Integers
    target: Integers
    durations: Durations

    @classmethod
    def of(cls, cases: Cases, blocks: EventBlocks) -> Self:
        variants, count = cases.variants, len(cases.variants.names)
        pairs = np.roll(variants.steps, 1).astype(np.int64) * count + variants.steps
        pairs[first_positions(variants.lengths)] = count * count  # No edge leads to a first step.
        distinct = np.sort(pc.unique(pairs))
        edge_of_step = np.asarray(pc.index_in(pairs, pa.array(distinct))).astype(np.min_scalar_type(len(distinct)))
        sizes = np.bincount(edge_of_step, np.repeat(_case_counts(cases, cases.present), variants.lengths))
        grouping, edges_of = Grouping(sizes[:-1].astype(np.int64)), variants.for_events(edge_of_step)

        def add(events: Events) -> None:
            micros = np.maximum(events.began - np.roll(events.time, 1), 0)
            grouping.add(micros, edges_of(cases.variant[events.cases]), np.repeat(events.cases, events.lengths))

        blocks.map(add)
        return cls(distinct[:-1] // count, distinct[:-1] % count, grouping.durations)


def activity_durations(blocks: EventBlocks) -> Durations:
    """Returns how long the events that have a start took, with a group for each activity."""
    counts = blocks.map(lambda events: np.bincount(events.activity[events.has_start], minlength=len(blocks.names)))
    grouping = Grouping(np.sum(counts, axis=0))

    def add(events: Events) -> None:
        timed, case = events.has_start, np.repeat(events.cases, events.lengths)
        grouping.add(np.maximum(events.time - events.began, 0)[timed], events.activity[timed], case[timed])

    blocks.map(add)
    return grouping.durations


def edges(cases: Cases, waits: Waits, kept: Flags) -> pa.Table:
    figures, names = waits.durations.figures(kept), cases.variants.names
    table = {"source": names.take(waits.source[figures.group]), "target": names.take(waits.target[figures.group])}
    table |= {"count": figures.size, "mean_seconds": figures.mean_seconds, "median_seconds": figures.median_seconds}
    return pa.table(table).sort_by([("count", "descending")])


def activities(cases: Cases, timed: Durations | None, kept: Flags, rework: tuple[str, ...]) -> pa.Table:
    variants, found, of_variant = cases.variants, cases.occurrences, _case_counts(cases, kept)
    firsts, having = first_positions(variants.lengths), of_variant[found.variant]

    def by_activity(activity: Integers, counts: Integers) -> Integers:
        return np.bincount(activity, counts, len(variants.names)).astype(np.int64)

    medians = np.full(len(variants.names), np.nan)
    if timed:
        figures = timed.figures(kept)
        medians[figures.group] = figures.median_seconds
    table = {
        "activity": variants.names,
        "count": (count := by_activity(found.activity, having * found.count)),
        "case_count": by_activity(found.activity, having),
        "start_count": by_activity(variants.steps[firsts], of_variant),
        "end_count": by_activity(variants.steps[firsts + variants.lengths - 1], of_variant),
        "rework_case_count": by_activity(found.activity, having * _is_rework(cases, rework)),
        "median_seconds": pa.array(medians, mask=np.isnan(medians)),
    }
    return pa.table(table).filter(count > 0).sort_by([("count", "descending")])


def totals(cases: Cases, kept: Flags, rework: tuple[str, ...]) -> pa.Table:
    of_variant, started, ended = _case_counts(cases, kept), cases.started[kept], cases.ended[kept]
    (micros := ended - started).sort()
    has_rework = np.zeros(len(of_variant), np.bool_)
    has_rework[cases.occurrences.variant[_is_rework(cases, rework)]] = True
    # The cases are one run of values, or none.
    sizes = np.array([len(micros)] if len(micros) else [], np.int64)
    firsts = first_positions(sizes)

    def cell(values: npt.NDArray[Any], kind: pa.DataType) -> pa.Array:
        return pa.array(values.tolist() or [None], kind)

    return pa.table(
        {
            "case_count": [len(micros)],
            "event_count": [int(of_variant @ cases.variants.lengths)],
            "started_at": cell(np.minimum.reduceat(started, firsts), _INSTANT),
            "ended_at": cell(np.maximum.reduceat(ended, firsts), _INSTANT),
            "mean_seconds": cell(mean_seconds(micros, firsts, sizes), pa.float64()),
            "variant_count": [int(np.count_nonzero(of_variant))],
            "rework_case_count": [int(of_variant[has_rework].sum())],
            "median_seconds": cell(quantile_seconds(micros, firsts, sizes, 0.5), pa.float64()),
            "p90_seconds": cell(quantile_seconds(micros, firsts, sizes, 0.9).round(7), pa.float64()),
        }
    )


def case_durations(cases: Cases) -> Durations:
    """Returns how long the cases took, with a group for each variant."""
    rows, grouping = np.flatnonzero(cases.present), Grouping(_case_counts(cases, cases.present))
    grouping.add((cases.ended - cases.started)[rows], cases.variant[rows], rows)
    return grouping.durations


def variants(cases: Cases, durations: Durations, kept: Flags) -> pa.Table:
    figures, known = durations.figures(kept), cases.variants
    offsets = np.append(first_positions(known.lengths), len(known.steps)).astype(np.int32)
    paths = pa.ListArray.from_arrays(offsets, known.steps).take(figures.group)
    listed = pa.ListArray.from_arrays(paths.offsets, known.names.take(paths.values))
    counted = {"case_count": figures.size, "median_seconds": figures.median_seconds}
    return pa.table({"variant_id": figures.group + 1, "activities": listed, **counted})


def case_facts(cases: Cases, kept: Flags) -> pa.Table:
    """Returns what follows from the events for each row of the published `cases`, and whether it is `kept`."""
    times = {"started_at": pa.array(cases.started, _INSTANT), "ended_at": pa.array(cases.ended, _INSTANT)}
    lengths = np.append(cases.variants.lengths, np.int32(0))[cases.variant]  # There may be no variant at all.
    rows = np.arange(len(kept), dtype=np.int32)
    return pa.table({"row": rows, "kept": kept, **times, "variant": cases.variant, "length": lengths})


def spans(blocks: EventBlocks, kept: Flags, pair: Pair) -> pa.Table:
    """Returns the rows that `Stage.spans` describes."""
    is_source, is_target = (is_any_of(blocks.names, side) for side in pair)

    def seconds(events: Events) -> pa.Array:
        ends = span_positions(is_source.take(events.activity), is_target.take(events.activity), events.lengths)
        source, target = (positions[kept[events.cases] & (ends[0] >= 0)] for positions in ends)
        return pa.array(np.maximum(events.time[target] - events.time[source], 0) / 1e6, mask=target < 0)

    return pa.table({"seconds": pa.chunked_array(blocks.map(seconds))})


def _case_counts(cases: Cases, kept: Flags) -> Integers:
    return np.bincount(cases.variant[kept], minlength=len(cases.variants.lengths))


def _is_rework(cases: Cases, rework: tuple[str, ...]) -> Flags:
    return (cases.occurrences.count > 1) | is_any_of(cases.variants.names, rework)[cases.occurrences.activity]
