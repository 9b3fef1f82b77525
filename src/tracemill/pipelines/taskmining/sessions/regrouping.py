"""Collects the events of open sessions, which each delta stores in a file of its own, in groups of whole sessions."""

import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracemill.duck import quote_identifiers, quote_literal
from tracemill.pipelines.taskmining.tables import SESSION
from tracemill.store.runs.run import Run
from tracemill.store.tables import parquet
from tracemill.store.tables.staging import Matching, StagedTable

_KEY = quote_identifiers(SESSION)


def regrouped(run: Run, sessions: str, sources: Iterable[str], max_rows: int) -> list[list[Path]]:
    """Copies some sessions' rows into the scratch folder, reading each source once, and returns each group's files.

    The query `sessions` gives a key and an `EventCount` for each. A group exceeds `max_rows` by less than one session.
    """
    db, folder = run.db, run.scratch / f"regrouped-{uuid.uuid4().hex}"
    db.execute(f"""
        create or replace temp table _groups as
        select {_KEY}, ((sum(EventCount) over (order by {_KEY}) - EventCount) // {max_rows})::bigint as __group
        from ({sessions})""")
    for source in sources:
        run.raise_if_stopped()
        db.execute(
            f"copy (from {source} join _groups using ({_KEY})) to {quote_literal(folder)} "
            "(format parquet, partition_by (__group), append)"
        )
    groups = sorted(folder.glob("*"), key=lambda group: int(group.name.partition("=")[2]))
    return [sorted(group.iterdir()) for group in groups]


def holding(table: StagedTable, sessions: str, max_rows: int) -> Iterator[str]:
    """Yields sources for `regrouped` that read every file which may hold events of `sessions`.

    Each reads only a few files, because DuckDB holds rows back for every group that it has begun.
    """
    for files in parquet.grouped(table.candidates([Matching(SESSION, sessions)]), max_rows):
        yield parquet.scan(files, table.schema)
