"""The checkpoint of an open session: the few events from which a delta goes on deriving it.

A checkpoint is the session abridged. It has the *tail*, which is the last events, whose rows a later event can still
change. Of the earlier events it has only those that the tail looks back to, such as the latest copy or the start of an
open task. Notes on these stand in for the events that were left out. Deriving a checkpoint with further events gives
the same rows, from the tail on, as deriving the whole session would.
"""

import pyarrow as pa
import pyarrow.compute as pc

from tracemill.pipelines.taskmining.sorted_arrays import flat, following, where
from tracemill.pipelines.taskmining.tables import RAW_SCHEMA

_NOTE = "__noted_"
SECONDS_TO_NEXT = f"{_NOTE}seconds_to_next"
"""The seconds to the next event of the whole session. It is NULL in the tail, and only there."""
ACTIVE_MICROSECONDS = f"{_NOTE}active_microseconds"
"""The active time from an event before the tail to the next one in the checkpoint."""
CHECKPOINTS_SCHEMA = RAW_SCHEMA.append(pa.field(SECONDS_TO_NEXT, pa.float64()))
LAST_EVENT = "__last_event"
"""The column of derived rows that holds the index of the last event that each depends on."""


def step_number(task_id: int) -> str:
    """Returns the name of the note that numbers the step of a task which an event begins."""
    return f"{_NOTE}step_of_{task_id}"


def noted(events: pa.Table, name: str, kind: pa.DataType) -> pa.Array:
    """Returns a note for each event, which is NULL unless the event comes from a checkpoint that has it."""
    return flat(events[name]) if name in events.column_names else pa.nulls(len(events), kind)


def without_notes(events: pa.Table) -> pa.Table:
    return events.select([name for name in events.column_names if not name.startswith(_NOTE)])


class Checkpoints:
    """Collects the next checkpoints of a batch of sessions while they are derived. Ended sessions have no tail."""

    def __init__(self, tail: pa.Array) -> None:
        self.tail = tail
        self._before_tail = where(pc.and_not(following(tail), tail))
        self._kept = [where(tail)]
        self._notes: dict[str, tuple[pa.Array, pa.Array]] = {}

    @property
    def look_back(self) -> bool:
        """Whether any session has events before its tail."""
        return len(self._before_tail) > 0

    def keep(self, rows: pa.Array) -> None:
        self._kept.append(rows.drop_null())

    def keep_latest(self, latest: pa.Array) -> None:
        """Keeps what each tail looks back to, given for each event the index of one at or before it."""
        self.keep(latest.take(self._before_tail))

    def note(self, name: str, rows: pa.Array, values: pa.Array) -> None:
        self._notes[name] = rows, values

    def kept(self) -> pa.Array:
        """Returns the indices of the events that have been kept so far, in order."""
        return pa.concat_arrays(self._kept).unique().sort()

    def of(self, events: pa.Table) -> pa.Table:
        kept = self.kept()
        abridged = without_notes(events).take(kept)
        for name, (rows, values) in self._notes.items():
            abridged = abridged.append_column(name, values.take(pc.index_in(kept, rows)))
        return abridged
