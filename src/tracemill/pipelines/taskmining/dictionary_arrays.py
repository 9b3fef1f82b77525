"""Text columns in dictionary encoding. Nearly all text of events repeats, so work on it is done once for each value."""

import pyarrow as pa
import pyarrow.compute as pc

from tracemill.pipelines.taskmining.sorted_arrays import Cells, flat

_NEVER_REPEATING = ("Id", "TimestampLocal")


def is_encoded(cells: Cells) -> bool:
    return bool(pa.types.is_dictionary(cells.type))


def encoded(events: pa.Table) -> pa.Table:
    """Returns `events` in one chunk, with a dictionary for each text column that may repeat."""
    columns = {
        name: flat(cells).dictionary_encode() if cells.type == pa.string() and name not in _NEVER_REPEATING else cells
        for name, cells in zip(events.column_names, events.columns, strict=True)
    }
    return pa.table(columns).combine_chunks()


def decoded(events: pa.Table) -> pa.Table:
    columns = [cells.cast(pa.string()) if is_encoded(cells) else cells for cells in events.columns]
    return pa.table(columns, events.column_names)


def with_values(cells: pa.DictionaryArray, values: pa.Array) -> pa.DictionaryArray:
    """Replaces each value of the dictionary by its counterpart in `values`, which may repeat or be NULL."""
    return values.dictionary_encode().take(cells.indices)


def compacted(rows: pa.Table) -> pa.Table:
    """Returns `rows` with dictionaries that hold only these rows' values. Call it before writing a file.

    Filtering keeps a whole dictionary, and a file stores all of it. Other people's titles would then lie in a file
    that has no row of theirs, where no erasure looks.
    """
    for position, column in enumerate(rows.schema):
        if is_encoded(rows.column(position)):
            cells = flat(rows.column(position))
            used = cells.indices.dictionary_encode()
            own = pa.DictionaryArray.from_arrays(used.indices, cells.dictionary.take(used.dictionary), safe=False)
            rows = rows.set_column(position, column.name, own)
    return rows


def decoded_bytes(events: pa.Table) -> int:
    """Returns the memory that `events` would take without dictionaries."""
    size = 0
    for cells in map(flat, events.columns):
        if is_encoded(cells):
            size += cells.indices.nbytes + (pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
        else:
            size += cells.nbytes
    return size
