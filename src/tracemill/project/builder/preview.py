"""Builds a draft's events in memory, with the code of a real run, and sums them up. It publishes nothing."""

import math
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa

from tracemill import duck
from tracemill.analysis.process.drawing import draw_map
from tracemill.analysis.process.process_map import choose_map
from tracemill.errors import DataError, QueryError, SettingsError, SourceError
from tracemill.pipelines.eventlog import checking, quantiles, summaries
from tracemill.pipelines.eventlog.cases import with_attributes
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.pipelines.eventlog.ordering import ordered_events
from tracemill.pipelines.eventlog.parts import order_in_database
from tracemill.pipelines.eventlog.rows import InputRows
from tracemill.pipelines.eventlog.settings import ConstantTime, EventLog, Rows
from tracemill.pipelines.extract.settings import Extract
from tracemill.project.builder.draft import Mapping
from tracemill.project.builder.inspection import opened, records_desktops
from tracemill.project.project import Project
from tracemill.store.catalog.publications import Pin
from tracemill.store.snapshot import Snapshot, TableName, explaining_query_errors
from tracemill.store.tables.parquet import FILE_INDEX, FILE_POSITION

FILE_ROWS = 500_000
"""How many rows of each file are read."""
MAPPED_EVENTS = 1_000_000
"""About how many events are put in order. A larger log is drawn from a share of its cases."""

_BAD_CELLS = 5
# Messages begin with their place. The page names an entry in its own words, so this one is taken off again.
_PLACE = "entry"
_FAULTS = (DataError, QueryError, SettingsError, SourceError)


@dataclass
class Preview:
    problems: list[Mapping] = field(default_factory=list)
    """What would fail a run. Each has a `text`, and may have the `section` and `position` of its entry."""
    warnings: list[Mapping] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    """Sentences on what the figures leave out."""
    totals: Mapping | None = None
    svg: str | None = None


class _WithFiles(Snapshot):
    """The published tables, as they would be if the draft's files had been loaded."""

    def __init__(self, published: Snapshot, files: dict[TableName, pa.Table]) -> None:
        super().__init__(published._folders, published.publications, {}, published.memory.limit)
        self.pins |= {name: Pin(0, len(rows), "", []) for name, rows in files.items()}
        self._files = {name: (f"_file{n}", rows) for n, (name, rows) in enumerate(files.items())}

    def has_run(self, pipelines: object) -> bool:
        return True

    def connect(self, scratch: Path) -> duck.Connection:
        db = super().connect(scratch)
        for relation, rows in self._files.values():
            db.register(relation, rows.append_column(FILE_POSITION, pa.arange(0, len(rows))))
        return db

    def scan(self, name: TableName, *, positions: bool = False) -> str:
        if name not in self._files:
            return super().scan(name, positions=positions)
        columns = f"*, 0 as {FILE_INDEX}" if positions else f"* exclude ({FILE_POSITION})"
        return f"(select {columns} from {self._files[name][0]})"


class Previewer:
    def __init__(self, draft: Project, name: str, published: Snapshot, hidden: Collection[str]) -> None:
        """`draft` is the project with the draft in its settings. Entries that read `hidden` pipelines are left out."""
        self._draft = draft
        self._name = name
        self._log = draft.settings.pipelines_of(EventLog)[name]
        self._published = published.without(hidden)
        self._hidden = set(map(str.lower, hidden))
        self._found = Preview()

    def preview(self, file_tables: Collection[str]) -> Preview:
        found, log = self._found, self._log
        with self._noting_faults():
            self._published = _WithFiles(self._published, dict(map(self._file_rows, file_tables)))
        if found.problems:
            return found
        if is_partial := not all(map(self._is_visible, (*log.events, *log.case_attributes))):
            found.limits.append("What comes from desktops is left out, because only admins may see it.")
        with self._noting_faults(), self._published.reading() as db, self._within_limits(db):
            if entries := self._entries(db):
                self._summarize(db, entries)
        if (log.measures or log.checks) and not (found.problems or is_partial):
            faults = checking.check(self._name, log, self._draft.pipeline_context, self._published)
            found.problems += [{"text": f"A measure or check of this log would break. {fault}"} for fault in faults]
        return found

    def _file_rows(self, table: str) -> tuple[TableName, pa.Table]:
        pipeline, _, name = table.partition(".")
        extract = self._draft.settings.pipelines_of(Extract)[pipeline]
        settings = extract.tables[name]
        file_format = settings.file_format(*extract.time_spelling(name, self._draft.pipeline_context))
        files = opened(self._draft.folder, settings.origin or "", file_format)
        if records_desktops(rows := files.numbered_rows(FILE_ROWS)):
            raise DataError(f"{files.names[0]} records desktop work, so it belongs in task mining. Remove it here.")
        if len(rows) >= FILE_ROWS:
            self._found.limits.append(f"Only the first {FILE_ROWS:,} rows of {files.names[0]} are previewed.")
        return (pipeline, name), rows

    def _is_visible(self, rows: Rows) -> bool:
        return self._hidden.isdisjoint(pipeline.lower() for pipeline, _ in rows.inputs(self._log.views))

    def _entries(self, db: duck.Connection) -> dict[int, MappedEntry]:
        """Returns the entries that give events, by their positions, and notes what is wrong with each."""
        log, published = self._log, self._published
        published.expose(db, {published.find(*table) for table in log.inputs() if table[0].lower() not in self._hidden})
        for name, query in log.views.items():
            if self._is_visible(Rows(sql=query)):
                with explaining_query_errors(f"view {name}"):
                    db.sql(query).create_view(name)
        entries = {}
        for n, entry in enumerate(log.events):
            if not self._is_visible(entry):
                continue
            place = {"section": "events", "position": n}
            with self._noting_faults(**place):
                rows = InputRows(db, published, entry, log.views, relation=f"_entry{n}", place=_PLACE)
                spelling = entry.time_spelling(log.views, self._draft.pipeline_context)
                entries[n] = mapped = MappedEntry(db, rows, entry, n, spelling)
                if isinstance(entry.time, ConstantTime):
                    self._warner(**place)("With no times, the map and the variants hold, but durations mean nothing.")
                self._note_rows(db, mapped, place, fails=entry.unreadable_times == "fail")
        return entries

    def _note_rows(self, db: duck.Connection, entry: MappedEntry, place: Mapping, *, fails: bool) -> None:
        warn = self._warner(**place)
        cells = [asdict(cell) for cell in entry.unreadable_times(_BAD_CELLS)]
        if cells and fails:
            self._found.problems.append({**place, "text": "Some cells are not times, such as:", "cells": cells})
            return
        for warning in filter(None, [entry.case_warning, *entry.start_warnings()]):
            warn(warning)
        reasons = f"select reason, count(*), min(row) from ({entry.rejected()}) group by all order by all"
        for reason, count, row in db.sql(reasons).fetchall():
            text = f"{count:,} {'row is' if count == 1 else 'rows are'} left out: {reason}."
            if reason == "unreadable time":
                self._found.warnings.append({**place, "text": text, "cells": cells})
            else:
                warn(f"{text} The first is data row {row:,}." if row else text)

    def _summarize(self, db: duck.Connection, entries: dict[int, MappedEntry]) -> None:
        found, mapped = self._found, list(entries.values())
        queries = [entry.events() for entry in mapped]
        if (share := math.ceil(sum(entry.count() for entry in mapped) / MAPPED_EVENTS)) > 1:
            queries = [f"from ({query}) where hash(case_id) % {share} = 0" for query in queries]
            found.limits.append(f"The log is large, so the figures and the map are of one case in {share:,}.")
        order_in_database(db, ordered_events(mapped, queries))
        db.execute(f"""
            create temp table _variants as {summaries.ranked_variants()};
            create temp table edges as {summaries.edges(quantiles.in_memory)};
            create temp table activities as {summaries.activities(quantiles.in_memory, ())}""")
        (totals,) = duck.rows(db, summaries.totals(quantiles.in_memory, ()))
        if not totals["event_count"]:
            found.problems += [] if found.problems else [{"text": "No row gives an event. Check the columns."}]
            return
        if totals["event_count"] == totals["case_count"] > 1:
            self._warner()("Every case has only one event. Check the column that names the case.")
        self._note_unrelated_tables(db, entries)
        self._note_spellings(db)
        self._try_case_attributes(db)
        process = choose_map(db, self._name)
        found.totals = {key: value.isoformat() if key.endswith("_at") else value for key, value in totals.items()} | {
            "activity_count": process.activity_count
        }
        found.svg = draw_map(process, caption=False)

    def _note_unrelated_tables(self, db: duck.Connection, entries: dict[int, MappedEntry]) -> None:
        """Warns of a table whose cases no other table has, as when its own id is taken for the case."""
        alone = """
            select origin from (select origin, count(*) over (partition by case_id) as origins
                                from (select distinct case_id, origin from _events))
            group by origin having max(origins) = 1"""
        unrelated = {duck.quote_literal(origin) for (origin,) in db.sql(alone).fetchall()}
        first_entries = {entry.constants["origin"]: n for n, entry in reversed(entries.items())}
        for origin, n in first_entries.items():
            if origin in unrelated and n != min(entries):
                self._warner(section="events", position=n)(
                    "None of its cases is in another table. If it should be, check the column that names the case."
                )

    def _note_spellings(self, db: duck.Connection) -> None:
        """Warns of activities whose names differ only in capitals, blanks, a last full stop or Unicode's form."""
        spellings = defaultdict(list)
        for (name,) in db.sql("select distinct activity from _events order by 1").fetchall():
            spellings[" ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")].append(name)
        for names in [names for names in spellings.values() if len(names) > 1][:_BAD_CELLS]:
            self._warner()(f"{' and '.join(map(repr, names))} are spelled differently, so each is an activity.")

    def _try_case_attributes(self, db: duck.Connection) -> None:
        log, taken = self._log, list[str]()
        for n, entry in enumerate(log.case_attributes):
            place = {"section": "case_attributes", "position": n}
            if self._is_visible(entry):
                with self._noting_faults(**place):
                    rows = InputRows(db, self._published, entry, log.views, relation=f"_attributes{n}", place=_PLACE)
                    named = entry.columns or {name: name for name in rows.types if name.lower() != "case_id"}
                    taken += rows.attributes(named, taken)
                    with_attributes(db, summaries.CASES, [(entry, rows)], self._warner(**place), lambda _, q: [q])

    def _warner(self, **place: object) -> Callable[[str], None]:
        return lambda text: self._found.warnings.append({**place, "text": text.removeprefix(f"{_PLACE}: ")})

    @contextmanager
    def _noting_faults(self, **place: object) -> Iterator[None]:
        try:
            with explaining_query_errors():
                yield
        except _FAULTS as error:
            if isinstance(error.__cause__, duckdb.InterruptException):
                raise
            self._found.problems.append({**place, "text": str(error).removeprefix(f"{_PLACE}: ")})

    @contextmanager
    def _within_limits(self, db: duck.Connection) -> Iterator[None]:
        """Ends the block at the server's time limit for queries. That is no fault, since a run may take longer."""
        server = self._draft.settings.server
        db.execute(f"set memory_limit = '{server.query_memory:d}B'")
        timer = threading.Timer(seconds := server.query_time.total_seconds(), db.interrupt)
        timer.start()
        try:
            yield
        except (duckdb.Error, QueryError):
            if not timer.finished.is_set():
                raise
            self._found.limits.append(f"The preview was stopped after {seconds:g} s. You can still save the log.")
        finally:
            timer.cancel()
