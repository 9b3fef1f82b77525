"""Reads a table's key at the source, to find a repeated value before a run fails on it."""

from contextlib import suppress

import pyarrow as pa

from tracemill import duck
from tracemill.duck import quote_identifiers
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN, NullSink, Selection, Source

MOST_ROWS = 2_000_000
"""Someone is waiting for the answer, so no more keys than this are read."""


class _EnoughRowsError(Exception):
    pass


class KeyProbe(NullSink):
    """Tests the keys of one table, which may consist of several files."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._chunks: list[pa.Table] = []
        self._rows = 0

    @property
    def gave_up(self) -> bool:
        return self._rows > MOST_ROWS

    def repeated(self, keys: Selection) -> str | None:
        """Returns a value of the selected columns that several rows share, as text, or None if it saw none."""
        if self.gave_up:
            return None
        self._chunks.clear()
        with suppress(_EnoughRowsError):
            self._source.read(keys, self)
        rows = pa.concat_tables(self._chunks, promote_options="default")
        key = quote_identifiers([name for name in rows.column_names if name not in (FILE_COLUMN, ROW_COLUMN)])
        with duck.connect() as db:
            db.register("keys", rows)
            found = duck.rows(db, f"select {key} from keys group by all having count(*) > 1 order by all limit 1")
        return ", ".join(f"{column} = {value!r}" for column, value in found[0].items()) if found else None

    def write(self, chunk: pa.Table) -> None:
        self._chunks.append(chunk)
        self._rows += len(chunk)
        if self.gave_up:
            raise _EnoughRowsError
