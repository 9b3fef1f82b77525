"""Window functions on rows that are already sorted, which spare the sort that each SQL window would make."""

from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def flat(cells: Cells) -> pa.Array:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()  # It would copy even one.


def numbers(count: int) -> pa.Array:
    return pa.arange(0, count)


def previous(cells: Cells) -> pa.Array:
    """Returns each row's predecessor, and NULL for the first row, like SQL's LAG."""
    return pa.concat_arrays([pa.nulls(1, cells.type), flat(cells)])[:-1]


def following(cells: Cells) -> pa.Array:
    return pa.concat_arrays([flat(cells), pa.nulls(1, cells.type)])[1:]


def differs(cells: Cells) -> pa.Array:
    """Marks the first row, and each row that is NULL or differs from the one before it."""
    return pc.not_equal(flat(cells), previous(cells)).fill_null(True)


def changes(labels: pa.DictionaryArray) -> pa.Array:
    """Marks the rows whose label differs from the one before. Unlike in `differs`, NULL equals NULL."""
    return differs(labels.indices.fill_null(-1))


def run_starts(marks: Cells) -> pa.Array:
    """Returns for each row the index of the nearest marked row at or before it, or NULL if there is none."""
    return pc.fill_null_forward(pc.if_else(flat(marks), numbers(len(marks)), None))


def run_ends(marks: Cells) -> pa.Array:
    """Returns for each row the index of the nearest marked row at or after it, or NULL if there is none."""
    return pc.fill_null_backward(pc.if_else(flat(marks), numbers(len(marks)), None))


def spread(values: pa.Array, starts: Cells) -> pa.Array:
    """Repeats one value for each run of rows over that run. The first row must start one."""
    return values.take(pc.subtract(pc.cumulative_sum(flat(starts).cast(pa.int32())), 1))


def repeated(values: Cells, counts: Cells) -> pa.Array:
    """Repeats each value as often as its count says, which must be at least 1."""
    return pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(pc.cumulative_sum(flat(counts)), flat(values)))


def ranges(starts: Cells, counts: Cells) -> pa.Array:
    """Returns all numbers of some ranges, one range after the other. No range may be empty."""
    before = pc.subtract(pc.cumulative_sum(flat(counts)), flat(counts))
    shifts = repeated(pc.subtract(flat(starts), before), counts)
    return pc.add(numbers(len(shifts)), shifts)


def where(marks: Cells) -> pa.Array:
    return pc.indices_nonzero(flat(marks)).cast(pa.int64())
