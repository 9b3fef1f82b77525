"""Reads an upload's body, within the limits."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from tracemill.errors import DataError
from tracemill.pipelines.taskmining.uploads import Upload, as_upload
from tracemill.sources.files import json_lines_tables

MAX_EVENTS = 50_000
MAX_BYTES = 32_000_000
_OVER_LIMIT = f"The body is over the limit of {MAX_BYTES:,} bytes once unpacked. Send it in smaller parts."


class TooLargeError(DataError):
    """An upload is over one of the limits."""


def read_upload(body: bytes) -> Upload:
    return _parquet(body) if body.startswith(b"PAR1") else _json_lines(body)


def _json_lines(body: bytes) -> Upload:
    _refuse_too_many(body.count(b"\n") + (not body.endswith(b"\n")))
    return list(json_lines_tables(io.StringIO(body.decode(errors="surrogateescape"))))


def _parquet(body: bytes) -> Upload:
    try:
        file = pq.ParquetFile(pa.BufferReader(body), pre_buffer=False)
        schema = file.schema_arrow
        _refuse_too_many(file.metadata.num_rows)
        if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
            raise DataError(f"The column {nested[0]!r} is nested. Send it as text.")
        if sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)) > MAX_BYTES:
            raise TooLargeError(_OVER_LIMIT)
        batches, size = [], 0
        for batch in file.iter_batches(500, use_threads=False):
            batches.append(batch)
            if (size := size + batch.get_total_buffer_size()) > MAX_BYTES:
                raise TooLargeError(_OVER_LIMIT)
        return as_upload(pa.Table.from_batches(batches, schema))
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"The body cannot be read as Parquet: {error}") from None


def _refuse_too_many(events: int) -> None:
    if events > MAX_EVENTS:
        raise TooLargeError(f"An upload may have {MAX_EVENTS:,} events, not {events:,}. Send it in smaller parts.")
