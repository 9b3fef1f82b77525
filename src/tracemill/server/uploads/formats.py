"""Reads an upload's body, within the limits."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from tracemill.errors import DataError
from tracemill.pipelines.taskmining.intake.uploads import Upload, as_upload
from tracemill.sources.files import json_lines_tables
from tracemill.sources.protocol import PROBLEM_COLUMN

MAX_EVENTS = 50_000
MAX_BYTES = 32_000_000
_MOST_BATCH_BYTES = 8 * MAX_BYTES
_OVER_LIMIT = f"The body is over the limit of {MAX_BYTES:,} bytes once unpacked. Send it in smaller parts."
_AS_LINES = "Send one JSON object on each line, in UTF-8."
_PLAIN_TYPES = {
    kind.id for kind in (pa.string(), pa.binary(), pa.timestamp("us"), pa.int64(), pa.float64(), pa.bool_())
}

Part = TypeVar("Part", pa.Table, pa.RecordBatch)


class TooLargeError(DataError):
    """An upload is over one of the limits."""


def read_upload(body: bytes) -> Upload:
    return _parquet(body) if body.startswith(b"PAR1") else _json_lines(body)


def _json_lines(body: bytes) -> Upload:
    text = body.decode(errors="surrogateescape").replace("\r\n", "\n").replace("\r", "\n")
    _refuse_too_many(text.count("\n") + (not text.endswith("\n")))
    if re.match(r"\ufeff?\s*\[\s*\{", text):
        raise DataError(f"The body is a JSON array. {_AS_LINES}")
    # Each key takes room in every row, also in those that lack it.
    upload = list(_within(2 * MAX_BYTES, json_lines_tables(io.StringIO(text))))
    if upload and not any(part[PROBLEM_COLUMN].null_count for part in upload):
        raise DataError(f"No line of the body can be read, starting with {upload[0][PROBLEM_COLUMN][0]} {_AS_LINES}")
    return upload


def _parquet(body: bytes) -> Upload:
    try:
        file = pq.ParquetFile(pa.BufferReader(body), pre_buffer=False)
        schema, footer = file.schema_arrow, file.metadata
        _refuse_too_many(footer.num_rows)
        if not (is_plain := _PLAIN_TYPES.issuperset(kind.id for kind in schema.types)):
            schema = pa.schema(map(_without_dictionary, schema))
            if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
                raise DataError(f"The column {nested[0]!r} is nested. Send it as text.")
        stored = sum(footer.row_group(n).total_byte_size for n in range(footer.num_row_groups))
        if stored > MAX_BYTES:
            raise TooLargeError(_OVER_LIMIT)
        # A value is stored once however often it is repeated, so each row may be as large as all that is stored.
        batches = file.iter_batches(min(_MOST_BATCH_BYTES // max(stored, 1), 500), use_threads=False)
        unpacked = batches if is_plain else (batch.cast(schema) for batch in batches)
        return as_upload(pa.Table.from_batches(_within(MAX_BYTES, unpacked), schema))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"The body cannot be read as Parquet: {error}") from None


def _within(limit: int, parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if (limit := limit - part.get_total_buffer_size()) < 0:
            raise TooLargeError(_OVER_LIMIT)
        yield part


def _without_dictionary(field: pa.Field) -> pa.Field:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def _refuse_too_many(events: int) -> None:
    if events > MAX_EVENTS:
        raise TooLargeError(f"An upload may have {MAX_EVENTS:,} events, not {events:,}. Send it in smaller parts.")
