"""The filters that change events, on arrays. `event_changes.py` has the same filters as SQL."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from tracemill import duck
from tracemill.analysis.process import filters as f
from tracemill.analysis.process.event_changes import EMPTY_STEP
from tracemill.analysis.process.index import loading
from tracemill.analysis.process.index.arrays import Events, Flags, coded, first_positions, is_any_of, span_positions
from tracemill.analysis.process.index.event_blocks import EventBlocks
from tracemill.analysis.process.published import PublishedLog
from tracemill.duck import quote_literal


def columns_read(spec: f.EventFilter) -> set[str]:
    """Returns the columns that `changed` reads from the published events, in lower case."""
    names = spec.wanted if isinstance(spec, f.KeepEvents | f.DropEvents) else ()
    return set(map(str.lower, [spec.steps] if isinstance(spec, f.Steps) else names)) - {"activity"}


def changed(blocks: EventBlocks, spec: f.EventFilter, log: PublishedLog, db: duck.Connection) -> EventBlocks:
    match spec:
        case f.KeepEvents() | f.DropEvents():
            return _by_value(blocks, spec, log, db)
        case f.Trim():
            is_source, is_target = (is_any_of(blocks.names, side) for side in spec.trim)
            return blocks.then(partial(_trimmed, is_source, is_target))
        case f.Group():
            group_of = {member: group for group, members in spec.group.items() for member in members}
            blocks = _renamed(blocks, pa.array([group_of.get(name, name) for name in blocks.names.to_pylist()]))
            return blocks.then(_merged_repeats) if spec.merge_repeats else blocks
        case f.Steps():
            column = log.column(spec.steps, "events")
            name = f"coalesce({column.as_text}, {quote_literal(EMPTY_STEP)})"
            if column.name == "activity":
                return _renamed(blocks, _for_each(blocks.names, name, db))
            names, codes = loading.read_names(log, db, name)
            return blocks.then(lambda events: replace(events, activity=codes.take(events.rows)), names)
    raise TypeError(f"{type(spec).__name__} cannot be applied to arrays")


def _by_value(
    blocks: EventBlocks, spec: f.KeepEvents | f.DropEvents, log: PublishedLog, db: duck.Connection
) -> EventBlocks:
    columns = [(log.column(name, "events"), values) for name, values in spec.wanted.items()]
    on_activity = " and ".join(column.is_one_of(values) for column, values in columns if column.name == "activity")
    on_others = " and ".join(column.is_one_of(values) for column, values in columns if column.name != "activity")
    by_activity, by_row = np.asarray(_for_each(blocks.names, f"({on_activity or 'true'}) is true", db)), None
    if on_others:
        by_row = loading.matching(db, loading.numbered(log, "events"), on_others, loading.row_count(log, "events"))

    def change(events: Events) -> Events:
        matches = by_activity.take(events.activity)
        if by_row is not None:
            matches &= by_row.take(events.rows)
        return events.only(~matches if isinstance(spec, f.DropEvents) else matches)

    return blocks.then(change)


def _trimmed(is_source: Flags, is_target: Flags, events: Events) -> Events:
    source, target = span_positions(is_source.take(events.activity), is_target.take(events.activity), events.lengths)
    reached = target >= 0
    lengths = (target - source + 1)[reached]
    positions = np.repeat(source[reached] - first_positions(lengths), lengths) + np.arange(lengths.sum())
    return events.part(events.cases[reached], lengths, positions)


def _renamed(blocks: EventBlocks, new_names: pa.Array) -> EventBlocks:
    names, codes = coded(new_names)
    return blocks.then(lambda events: replace(events, activity=codes.take(events.activity)), names)


def _merged_repeats(events: Events) -> Events:
    """Neighbours of one name become one event, from the first one's start to the last one's end."""
    begins = events.activity != np.roll(events.activity, 1)
    begins[first_positions(events.lengths)] = True
    merged = events.only(begins)
    # Few events repeat, so only those are folded into the first of their streak.
    repeats = np.flatnonzero(~begins)
    streak = repeats - np.arange(1, len(repeats) + 1)
    has_start = np.zeros(len(merged.time), np.bool_) if merged.has_start is None else merged.has_start
    has_start[streak] = True
    began, earliest = merged.began.copy(), np.minimum(events.began[repeats], events.time[repeats])
    np.minimum.at(began, streak, np.minimum(merged.time[streak], earliest))
    np.maximum.at(merged.time, streak, events.time[repeats])
    return replace(merged, began=began, has_start=has_start)


def _for_each(activities: pa.StringArray, sql: str, db: duck.Connection) -> pa.Array:
    named = db.from_arrow(pa.table({"activity": activities, "code": pa.arange(0, len(activities))}))
    return named.project(f"{sql}, code").order("code").to_arrow_table()[0].combine_chunks()
