"""Brings a run's new events into the stored sessions. The engine's jobs make those sessions that are wholly new."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa

from tracemill import duck
from tracemill.engine.engine import LOCAL_SLOTS, started
from tracemill.engine.jobs import Written
from tracemill.engine.settings import EngineSettings
from tracemill.pipelines.taskmining.dictionary_arrays import compacted, decoded, is_encoded
from tracemill.pipelines.taskmining.intake import spool
from tracemill.pipelines.taskmining.intake.spool import Spool
from tracemill.pipelines.taskmining.sessions.merging import new_sessions
from tracemill.pipelines.taskmining.sessions.session_store import SessionStore, session_tables
from tracemill.pipelines.taskmining.sessions.slicing import NEW_SLICES_AT_ONCE, Slice, slices
from tracemill.pipelines.taskmining.sorted_arrays import flat
from tracemill.store.runs.run import Run
from tracemill.store.tables import parquet

# Past this size, Parquet stores the values a second time, besides the dictionary.
_MAX_DICTIONARY_BYTES = 1_000_000


def load(run: Run, stored: SessionStore, arrivals: Spool, engine: EngineSettings | None) -> None:
    if arrivals.rows > stored.rows_in_memory:
        _load_in_slices(run, stored, arrivals, engine)
    elif arrivals.rows:
        stored.add([decoded(spool.read(arrivals.folder, ((number, None) for number in range(arrivals.file_count))))])
    arrivals.delete()


def _load_in_slices(run: Run, stored: SessionStore, arrivals: Spool, engine: EngineSettings | None) -> None:
    planned = slices(run.db, arrivals, stored.sessions, stored.gap, stored.rows_in_memory)
    stored.add(decoded(own.read(run.db)) for own in planned if not own.is_new)
    if jobs := [
        NewSessions(own, stored.gap, stored.ended_before, stored.rows_per_file) for own in planned if own.is_new
    ]:
        bytes_per_job = stored.rows_in_memory * stored.bytes_to_merge / NEW_SLICES_AT_ONCE
        side_by_side = run.memory.in_arrow(bytes_per_job, at_most=LOCAL_SLOTS)
        with started(engine, run, side_by_side=side_by_side) as running:
            stored.adopt(file for written in running.perform(jobs) for file in written)
        pa.default_memory_pool().release_unused()  # Labelling needs the room that the ended threads still hold.


@dataclass(frozen=True)
class NewSessions:
    """The job that makes the sessions of one slice, and writes them as they are stored."""

    slice: Slice
    gap: timedelta
    ended_before: datetime
    rows_per_file: int

    def __call__(self, db: duck.Connection, out: Path) -> Written:
        written: Written = []
        events = new_sessions(db, self.slice.read(db), self.gap)
        for table, rows in session_tables(db, events, self.ended_before, self.rows_per_file):
            written.append((table, out / f"{len(written)}.parquet"))
            parquet.write(_with_small_dictionaries(compacted(rows)), written[-1][1])
        return written


def _with_small_dictionaries(rows: pa.Table) -> pa.Table:
    columns = [
        cells.dictionary_decode() if is_encoded(cells) and cells.dictionary.nbytes > _MAX_DICTIONARY_BYTES else cells
        for cells in map(flat, rows.columns)
    ]
    return pa.table(columns, rows.column_names)
