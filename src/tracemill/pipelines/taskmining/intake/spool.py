"""Holds a run's admitted events on disk until they are merged into sessions.

Each chunk is one Arrow file, sorted into *spans*: the events of one user and session in one window of time. A Parquet
file beside it lists the spans. Slices are planned from those lists alone, and each slice then reads only its own rows,
so no event is written a second time to bring it to its slice.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tracemill.pipelines.taskmining.columns import cells
from tracemill.pipelines.taskmining.dictionary_arrays import compacted
from tracemill.pipelines.taskmining.sorted_arrays import changes, differs, flat, numbers, where
from tracemill.store.tables import parquet
from tracemill.system.disk import move

WINDOW_MICROSECONDS = 600_000_000

_SPANS = pa.schema(
    [("UserId", pa.string()), ("SessionId", pa.string())]
    + [(name, pa.int64()) for name in ("time_window", "first", "last", "first_row", "events")]
)


class Spool:
    """The spooled files of one round of a run, numbered in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = 0
        self.file_count = 0
        folder.mkdir()

    def adopt(self, file: Path, rows: int) -> None:
        own = _path(self.folder, self.file_count)
        move(file, own)
        move(_spans_path(file), _spans_path(own))
        self.file_count += 1
        self.rows += rows

    @property
    def spans(self) -> str:
        """The SQL that reads all spans with the number of their `file`, for a FROM clause. Times are in µs."""
        files = (parquet.DataFile(_spans_path(_path(self.folder, n)), 0) for n in range(self.file_count))
        return f"(select *, {parquet.FILE_INDEX} as file from {parquet.scan(files, _SPANS, positions=True)})"

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)  # What stays goes when the run ends.


def write(events: pa.Table, file: Path) -> None:
    """Writes usable events, which must be dictionary-encoded, and the list of their spans."""
    users, sessions = flat(events["UserId"]), flat(events["SessionId"])
    keys = {
        # A slice takes a range of users, whose rows then lie together.
        "user": pc.rank(users.dictionary).take(users.indices),
        "session": sessions.indices,
        "time_window": pc.divide(events["TimestampUTC"].cast(pa.int64()), WINDOW_MICROSECONDS),
    }
    events = compacted(events.take(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])))
    with pa.ipc.new_file(str(file), events.schema) as writer:
        writer.write_table(events.combine_chunks())
    parquet.write(_spans(events), _spans_path(file))


def read(folder: Path, wanted: Iterable[tuple[int, pa.Array | None]]) -> pa.Table:
    """Returns the events in these rows of these numbered files, dictionary-encoded. None stands for all rows."""
    parts = []
    for number, rows in wanted:
        # Only the pages that hold the wanted rows are read. `take` copies them, so the file is let go at once.
        with pa.memory_map(str(_path(folder, number))) as file:
            events = pa.ipc.open_file(file).read_all()
            parts.append(compacted(events.take(numbers(len(events)) if rows is None else rows)))
    return pa.concat_tables(parts, promote_options="default").unify_dictionaries().combine_chunks()


def _spans(events: pa.Table) -> pa.Table:
    users, sessions = flat(events["UserId"]), flat(events["SessionId"])
    times = flat(events["TimestampUTC"]).cast(pa.int64())
    windows = pc.divide(times, WINDOW_MICROSECONDS)
    durations = pc.ceil(pc.multiply(cells(events, "Duration").fill_null(0.0), 1e6)).cast(pa.int64())
    starts = pc.or_(pc.or_(changes(users), changes(sessions)), differs(windows))
    facts = pa.table(
        {"span": pc.cumulative_sum(starts.cast(pa.int32())), "time": times, "end": pc.add(times, durations)}
    )
    found = facts.group_by("span", use_threads=False).aggregate([("time", "min"), ("end", "max"), ([], "count_all")])
    found = found.sort_by("span")
    first_rows = where(starts)
    columns = [column.take(first_rows) for column in (users, sessions, windows)]
    return pa.table([*columns, found["time_min"], found["end_max"], first_rows, found["count_all"]], _SPANS.names)


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number}.arrow"


def _spans_path(file: Path) -> Path:
    return file.with_suffix(".spans.parquet")
