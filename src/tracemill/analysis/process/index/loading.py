"""Reads a published log into arrays. It relies on no order of the rows in the files."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.analysis.process.index.arrays import (
    Cases,
    Events,
    Flags,
    Integers,
    Occurrences,
    Variants,
    coded,
    first_positions,
)
from tracemill.analysis.process.published import PublishedLog
from tracemill.store.tables.parquet import FILE_INDEX, FILE_POSITION

ROW = "__published_row"
"""A row's number in its published table, from 0."""

_BATCH_ROWS = 100_000


def numbered(log: PublishedLog, table: str) -> str:
    """Returns the FROM clause that reads a published table with the column ROW."""
    files = log.snapshot.version(log.table(table)).files
    before = list(accumulate((file.rows for file in files), initial=0))
    row = f"{before}[{FILE_INDEX}::bigint + 1] + {FILE_POSITION}" if len(files) > 1 else FILE_POSITION
    rows = log.snapshot.scan(log.table(table), positions=True)
    return f"(select * exclude ({FILE_INDEX}, {FILE_POSITION}), ({row})::integer as {ROW} from {rows})"


def row_count(log: PublishedLog, table: str) -> int:
    return log.snapshot.version(log.table(table)).rows


def has_starts(log: PublishedLog) -> bool:
    return len(log.select(f"select 1 from {log.scan('events')} where start is not null limit 1")) > 0


def read_cases(log: PublishedLog, db: duck.Connection) -> Cases:
    paths = db.sql(f"select activities from {log.scan('variants')} order by variant_id").to_arrow_table()[0]
    names, steps = coded(pc.list_flatten(paths).combine_chunks())
    variants = Variants(names, steps, pc.list_value_length(paths).to_numpy())
    count = row_count(log, "cases")
    variant, started, ended = np.empty(count, np.int32), np.empty(count, np.int64), np.empty(count, np.int64)
    query = f"select {ROW}, variant_id - 1, epoch_us(started_at), epoch_us(ended_at) from {numbered(log, 'cases')}"
    for rows, *columns in _batches(db, query):
        variant[rows], started[rows], ended[rows] = columns
    return Cases(np.ones(count, np.bool_), variant, started, ended, variants, Occurrences.of(variants))


def read_events(log: PublishedLog, db: duck.Connection, cases: Cases) -> Events:
    count, variants = row_count(log, "events"), cases.variants
    lengths, activity = variants.lengths[cases.variant], variants.for_events(variants.steps)(cases.variant)
    time, rows = np.empty(count, np.int64), np.empty(count, np.int32)
    began, has_start = (np.empty(count, np.int64), np.empty(count, np.bool_)) if has_starts(log) else (time, None)
    starts = "" if has_start is None else ", epoch_us(coalesce(start, time)), start is not null"
    query = f"""
        select cases.{ROW}, seq, events.{ROW}, epoch_us(time) {starts} from {numbered(log, "events")} events
        join (select case_id, {ROW} from {numbered(log, "cases")}) cases using (case_id)"""
    before = first_positions(lengths) - 1
    for case, seq, *columns in _batches(db, query):
        places = before.take(case) + seq
        rows[places], time[places] = columns[:2]
        if has_start is not None:
            began[places], has_start[places] = columns[2:]
    return Events(np.arange(len(lengths), dtype=np.int32), lengths, rows, activity, time, began, has_start)


def matching(db: duck.Connection, rows: str, condition: str, count: int) -> Flags:
    """Returns whether each of a published table's `count` rows is among `rows`, and meets the condition."""
    found = np.zeros(count, np.bool_)
    for (numbers,) in _batches(db, f"select {ROW} from {rows} where {condition}"):
        found[numbers] = True
    return found


def read_names(log: PublishedLog, db: duck.Connection, name: str) -> tuple[pa.StringArray, Integers]:
    """Returns the distinct values of the SQL `name` in ascending order, and each published event's place among them."""
    events = numbered(log, "events")
    names = db.sql(f"select distinct {name} from {events} order by 1").to_arrow_table()[0].combine_chunks()
    db.register("__names", pa.table({"__name": names, "__code": pa.arange(0, len(names))}))
    codes = np.empty(row_count(log, "events"), np.min_scalar_type(len(names)))
    for rows, code in _batches(db, f"select {ROW}, __code from {events} join __names on __name = {name}"):
        codes[rows] = code
    return names, codes


def _batches(db: duck.Connection, query: str) -> Iterator[list[Integers]]:
    for batch in db.sql(query).to_arrow_reader(_BATCH_ROWS):
        yield [column.to_numpy(zero_copy_only=False) for column in batch.columns]
