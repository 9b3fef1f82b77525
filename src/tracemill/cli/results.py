"""A query's result on standard output."""

import sys

import pyarrow as pa

from tracemill import duck
from tracemill.cli.display import print_table

_SHOWN_ROWS = 1000


def print_as_table(batches: pa.RecordBatchReader) -> None:
    rows: list[tuple[object, ...]] = []
    numeric = [
        pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in batches.schema.types
    ]
    with duck.connect() as db:
        for batch in batches:
            db.register("batch", batch.slice(0, _SHOWN_ROWS + 1))
            rows += db.sql("select columns(*)::varchar from batch").fetchall()
            if len(rows) > _SHOWN_ROWS:
                break
    print_table(batches.schema.names, rows[:_SHOWN_ROWS], numeric=numeric)
    if len(rows) > _SHOWN_ROWS:
        print(f"These are the first {_SHOWN_ROWS:,} rows. --format csv or json gives all.", file=sys.stderr)


def print_csv(batches: pa.RecordBatchReader) -> None:
    from tracemill.targets import write_csv

    write_csv(batches, sys.stdout.buffer, for_spreadsheet=False)


def print_json(batches: pa.RecordBatchReader) -> None:
    from tracemill.targets.json import write_json

    write_json(batches, sys.stdout.buffer)
