"""Writes the admitted rows of a file, or of some uploads, into a folder, and notes what a run must know of them."""

import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tracemill import duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.pipelines.taskmining.columns import RAW
from tracemill.pipelines.taskmining.dictionary_arrays import decoded, decoded_bytes, encoded
from tracemill.pipelines.taskmining.intake import spool
from tracemill.pipelines.taskmining.intake.caveats import CAVEATS, Caveat, count_caveats
from tracemill.pipelines.taskmining.intake.screening import ORIGIN, PROBLEM, ROW
from tracemill.pipelines.taskmining.tables import SET_ASIDE_SCHEMA

ARRIVAL_NUMBER = "__parcel"
"""The column that numbers the files and uploads of one run in order of arrival."""
REREAD = "__reread"
"""The column that marks events of a file that was read again under new settings. They replace their stored copies."""

_MIN_ROWS_TO_MEASURE = 1000


@dataclass
class Parcel:
    """Holds no rows itself, so a job can return it. A run that drops it has taken none of its rows."""

    folder: Path
    origin_id: str = ""
    reread: bool = False
    rows_read: int = 0
    events: dict[Path, int] = field(default_factory=dict)
    """The spool files, each with its number of events."""
    set_aside: list[Path] = field(default_factory=list)
    """The Parquet files with rows for `Set_Aside`."""
    caveats: Counter[Caveat] = field(default_factory=Counter)
    processes: dict[str, None] = field(default_factory=dict)
    """The values of ProcessName, in order of first arrival."""
    event_bytes: int = 0
    """The mean size of an event in memory, in the widest chunk."""

    def add(self, db: duck.Connection, rows: pa.Table) -> None:
        """Takes the next admitted rows, which must have the column ARRIVAL_NUMBER."""
        self.rows_read += len(rows)
        rows, name = encoded(rows), uuid.uuid4().hex
        if rows[PROBLEM].null_count < len(rows):
            self.set_aside.append(self.folder / f"{name}.parquet")
            pq.write_table(self._as_set_aside(db, rows.filter(pc.is_valid(rows[PROBLEM]))), self.set_aside[-1])
            rows = rows.filter(pc.is_null(rows[PROBLEM]))
        if not len(rows):
            return
        self.caveats += count_caveats(rows)
        self.processes |= dict.fromkeys(_processes(rows))
        if len(rows) >= _MIN_ROWS_TO_MEASURE:
            self.event_bytes = max(self.event_bytes, decoded_bytes(rows) // len(rows))
        events = rows.select([name for name in rows.column_names if name not in (PROBLEM, ORIGIN, CAVEATS)])
        spool.write(events.append_column(REREAD, pa.repeat(self.reread, len(rows))), self.folder / f"{name}.arrow")
        self.events[self.folder / f"{name}.arrow"] = len(rows)

    def _as_set_aside(self, db: duck.Connection, rows: pa.Table) -> pa.Table:
        event = ", ".join(
            f"{quote_literal(name)}: {quote_identifier(name)}" for name in rows.column_names if name in RAW
        )
        selected = (
            f"{ORIGIN}, {ROW}, {PROBLEM}, now(), UserId, SystemUser, "
            f"json_merge_patch('{{}}', to_json({{{event}}}))::varchar, {quote_literal(self.origin_id)}"
        )
        found = db.from_arrow(decoded(rows)).project(selected).to_arrow_table()
        return found.rename_columns(SET_ASIDE_SCHEMA.names).cast(SET_ASIDE_SCHEMA)


def _processes(events: pa.Table) -> list[str]:
    if "ProcessName" not in events.column_names:
        return []
    processes = events["ProcessName"].take(arrival_order(events))
    return [process for process in processes.unique().to_pylist() if process is not None]


def arrival_order(events: pa.Table) -> pa.Array:
    """Returns the indices that sort `events` in order of arrival."""
    return pc.sort_indices(events.select([ARRIVAL_NUMBER, ROW]), [(ARRIVAL_NUMBER, "ascending"), (ROW, "ascending")])
