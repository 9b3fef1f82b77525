"""Derives the tables of one batch of whole sessions. It reads and writes only files, so any worker can run it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tracemill import duck
from tracemill.duck import quote_identifiers
from tracemill.engine.jobs import Written
from tracemill.pipelines.taskmining.columns import RAW
from tracemill.pipelines.taskmining.derived import workforce
from tracemill.pipelines.taskmining.derived.checkpoints import LAST_EVENT, without_notes
from tracemill.pipelines.taskmining.derived.labels import labels
from tracemill.pipelines.taskmining.derived.tasks import InstanceFinder
from tracemill.pipelines.taskmining.derived.timeline import Timeline
from tracemill.pipelines.taskmining.rules.settings import Rules
from tracemill.pipelines.taskmining.sessions.session_store import whole_sessions
from tracemill.pipelines.taskmining.sorted_arrays import differs, flat, numbers, previous, spread
from tracemill.pipelines.taskmining.tables import CHECKPOINTS, LABELED, REVISED, SESSION
from tracemill.store.tables import parquet

# Nearly all text repeats, so it stays dictionary-encoded from reading to writing.
_REPEATING = [name for name, kind in RAW.items() if kind == pa.string() and name not in ("Id", "TimestampLocal")]


@dataclass(frozen=True, kw_only=True)
class Deriving:
    """What every job that derives tables is given."""

    files: list[Path]
    rules: Rules
    zone: str
    spellings: Mapping[str, str]

    def tables(self, db: duck.Connection, events: pa.Table, timeline: Timeline) -> Iterator[tuple[str, pa.Table]]:
        db.execute("set threads = 1")  # Jobs run side by side.
        return _derive(db, events, timeline, self.rules, self.zone, self.spellings)


@dataclass(frozen=True, kw_only=True)
class Batch(Deriving):
    only: pa.Table | None = None
    """The sessions to process. None means all that the files hold."""
    is_open: bool
    """Whether the sessions may go on, and so get checkpoints."""
    max_rows: int

    def __call__(self, db: duck.Connection, out: Path) -> Written:
        output = Output(out)
        for events in whole_sessions(self._wanted(db, read_events(self.files)), self.max_rows):
            timeline = Timeline(events, is_open=self.is_open)
            for table, rows in self.tables(db, events, timeline):
                output.write_derived(table, rows, timeline)
            if self.is_open:
                output.write(CHECKPOINTS, timeline.abridged())
        return output.written

    def _wanted(self, db: duck.Connection, events: pa.Table) -> pa.Table:
        if self.only is None:
            return events
        starts = flat(pc.equal(events["Seq"], 1))
        db.register("held", events.select(SESSION).filter(starts).append_column("n", numbers(starts.true_count)))
        db.register("wanted", self.only)
        key = quote_identifiers(SESSION)
        chosen = db.sql(f"select ({key}) in (select ({key}) from wanted) from held order by n").to_arrow_table()
        return events.filter(spread(flat(chosen.column(0)), starts))


class Output:
    """The files that a job writes."""

    def __init__(self, folder: Path) -> None:
        self.written: Written = []
        self._folder = folder

    def write(self, name: str, rows: pa.Table) -> None:
        if len(rows):
            self.written.append((name, self._folder / f"{len(self.written)}.parquet"))
            parquet.write(_without_unused_values(_published(rows)), self.written[-1][1])

    def write_derived(self, table: str, rows: pa.Table, timeline: Timeline) -> None:
        """Writes the rows that a later delta will replace to a file of their own, so that it rewrites no others."""
        if table in REVISED and timeline.checkpoints.tail.true_count:
            unsettled = timeline.checkpoints.tail.take(rows[LAST_EVENT])
            self.write(table, rows.filter(unsettled))
            rows = rows.filter(pc.invert(unsettled))
        self.write(table, rows)


def derive(
    db: duck.Connection, events: pa.Table, rules: Rules, zone: str, spellings: Mapping[str, str]
) -> Iterator[tuple[str, pa.Table]]:
    """Yields each derived table's name and rows, given raw events that are sorted by session and `Seq`."""
    for table, rows in _derive(db, events, Timeline(events), rules, zone, spellings):
        yield table, _published(rows)


def _derive(
    db: duck.Connection, events: pa.Table, timeline: Timeline, rules: Rules, zone: str, spellings: Mapping[str, str]
) -> Iterator[tuple[str, pa.Table]]:
    for name, column in (labels(db, events, rules, spellings) | timeline.columns()).items():
        events = events.append_column(name, column)
    yield LABELED, without_notes(events).append_column(LAST_EVENT, numbers(len(events)))
    found = defaultdict(list)
    for table, columns in InstanceFinder(db, events, timeline, rules).find():
        found[table].append(pa.table(columns))
    for table, parts in found.items():
        yield table, pa.concat_tables(parts)
    db.register("stays", workforce.stays(events, timeline))
    yield "Active_Time", db.sql(workforce.active_time("stays", rules, zone)).to_arrow_table()
    yield "Application_Switches", workforce.switches(db, events, timeline, zone)
    yield "Copy_Paste_Flows", workforce.copy_paste_flows(db, events, timeline, zone)


def _published(rows: pa.Table) -> pa.Table:
    return rows.select([name for name in rows.column_names if name != LAST_EVENT])


def _without_unused_values(rows: pa.Table) -> pa.Table:
    """Returns `rows` with dictionaries that hold only these rows' values.

    Filtering keeps a whole dictionary, and Parquet stores all of it. Other people's titles would then lie in a file
    that has no row of theirs, where no erasure looks.
    """
    for position, column in enumerate(rows.schema):
        if pa.types.is_dictionary(column.type):
            encoded = flat(rows.column(position))
            used = encoded.indices.dictionary_encode()
            compacted = pa.DictionaryArray.from_arrays(used.indices, encoded.dictionary.take(used.dictionary))
            rows = rows.set_column(position, column.name, compacted)
    return rows


def read_events(files: list[Path]) -> pa.Table:
    """Returns the events in the files, sorted by session and `Seq`, without their empty columns."""
    parts = []
    for file in files:
        present = [name for name in pq.read_schema(file).names if name in _REPEATING]
        part = pq.ParquetFile(file, read_dictionary=present).read(use_threads=False)
        parts.append(part.select([name for name in part.column_names if part[name].null_count < len(part)]))
    return in_order(pa.concat_tables(parts, promote_options="default").unify_dictionaries().combine_chunks())


def in_order(events: pa.Table) -> pa.Table:
    """Returns the events sorted by session and `Seq`. Files are written that way, but DuckDB may reorder them."""
    seq = flat(events["Seq"])
    session = {name: flat(events[name]).dictionary_encode().indices for name in SESSION}
    continues = pc.equal(seq, pc.add(previous(seq), 1)).fill_null(False)
    for codes in session.values():
        continues = pc.and_not(continues, differs(codes))
    if pc.all(pc.or_(continues, pc.equal(seq, 1))).as_py():
        return events
    keys = pa.table({**session, "Seq": seq})
    return events.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))
