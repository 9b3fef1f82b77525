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
    """One array of objects. Numbers keep all their digits, and instants are ISO 8601."""
    out, separator = sys.stdout.buffer, b"["
    with duck.connect() as db:
        for batch in batches:
            # DuckDB numbers the columns that share a name.
            shape = db.from_arrow(batch)
            shape.create_view("batch")
            members = map(_json_member, shape.columns, batch.schema.types)
            for (line,) in db.sql(
                f"select '{{' || concat_ws(', ', {', '.join(members)}) || '}}' from batch"
            ).fetchall():
                out.write(separator + line.encode())
                separator = b",\n "
    out.write(b"[]\n" if separator == b"[" else b"]\n")


def _json_member(name: str, kind: pa.DataType) -> str:
    column = duck.name(name)
    if pa.types.is_decimal(kind):
        value = rf"regexp_replace({column}::varchar, '^(-?)\.', '\10.')"
    elif pa.types.is_timestamp(kind):
        value = f"to_json(replace({column}::timestamp::varchar, ' ', 'T') || '{'+00:00' if kind.tz else ''}')"
    elif pa.types.is_floating(kind):  # JSON has no NaN.
        value = f"if(isfinite({column}), to_json({column}), to_json({column}::varchar))"
    else:
        value = f"to_json({column})"
    return f"to_json({duck.text(name)})::varchar || ': ' || coalesce({value}::varchar, 'null')"
