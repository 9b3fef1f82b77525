"""Stages whose cases and summaries come from arrays. Their events still come from the SQL of `stages.py`."""

import hashlib
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tracemill import duck
from tracemill.analysis.cache import RESULTS
from tracemill.analysis.process.conditions import condition
from tracemill.analysis.process.filters import CaseFilter, EventFilter, Filter, Group, Pair
from tracemill.analysis.process.index import changes, loading, summaries
from tracemill.analysis.process.index.arrays import Cases, Flags
from tracemill.analysis.process.index.cache import ARRAYS
from tracemill.analysis.process.index.conditions import passing_variants, tests_variants
from tracemill.analysis.process.index.durations import Durations
from tracemill.analysis.process.index.event_blocks import EventBlocks
from tracemill.analysis.process.index.loading import ROW
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.stages import STEP_COLUMNS, Stage, grouped_filters, lazy, next_stage
from tracemill.duck import quote_identifiers

T = TypeVar("T")

MAX_BYTES = 1_000_000_000
"""The most that the arrays of all logs take together. A project's `memory_limit` can lower it."""
# Enough for a log and for one filter on its events. A log with starts needs about twice as much.
_BYTES_AN_EVENT = 50
# From this many events, reading them takes long enough to notice.
_LARGE = 200_000


def can_index(log: PublishedLog, filters: Sequence[Filter]) -> bool:
    """Returns whether the log's arrays fit in memory, and can answer for these filters."""
    later = [spec for spec in filters if isinstance(spec, EventFilter)][1:]
    # The arrays find such a column in the published events, and an earlier filter may have changed it.
    if any(changes.columns_read(spec) & {*STEP_COLUMNS, *log.working_columns} for spec in later):
        return False
    size = loading.row_count(log, "events") * _BYTES_AN_EVENT
    return 0 < size <= _max_bytes(log) and (2 * size <= _max_bytes(log) or not loading.has_starts(log))


def apply_to_index(log: PublishedLog, filters: Sequence[Filter], db: duck.Connection) -> Stage:
    """Like `apply_filters`, for a log that `can_index`."""
    stage: _Published | Indexed = _Published(log, db)
    for group in grouped_filters(filters):
        stage = Indexed(stage, group, db)
    return stage


def load_if_large(log: PublishedLog) -> None:
    """Reads the arrays that filtered views need, so that no filter has to wait for them."""
    if loading.row_count(log, "events") < _LARGE or not can_index(log, ()):
        return
    with log.cursor() as db, log.querying(db):
        arrays = _Published(log, db).arrays
        _ = arrays.waits, arrays.activity_durations, arrays.case_durations


class _Arrays:
    """The arrays of a published log. Each is worked out when it is first needed, and shared between requests."""

    def __init__(self, log: PublishedLog, db: duck.Connection, name: str) -> None:
        self._log, self._db, self._name = log, db, name

    @lazy
    def cases(self) -> Cases:
        return self._shared("cases", lambda: loading.read_cases(self._log, self._db))

    @lazy
    def events(self) -> EventBlocks:
        published = self._shared("events", lambda: loading.read_events(self._log, self._db, self.cases))
        return EventBlocks(published, self.cases.variants.names)

    @lazy
    def waits(self) -> summaries.Waits:
        return self._shared("waits", lambda: summaries.Waits.of(self.cases, self.events))

    @lazy
    def case_durations(self) -> Durations:
        return self._shared("case durations", lambda: summaries.case_durations(self.cases))

    @lazy
    def activity_durations(self) -> Durations | None:
        if not self.has_starts():
            return None
        return self._shared("activity durations", lambda: summaries.activity_durations(self.events))

    @lazy
    def is_first_use(self) -> bool:
        """Whether nobody has needed a large log's events before. One query is faster than reading them all."""
        if loading.row_count(self._log, "events") < _LARGE or (self._name, "events") in ARRAYS:
            return False
        is_first = RESULTS.find(key := (self._name, "used")) is None
        RESULTS.put(key, pa.table({}))
        return is_first

    def has_starts(self) -> bool:
        return loading.has_starts(self._log)

    def _shared(self, part: str, compute: Callable[[], T]) -> T:
        return ARRAYS.get((self._name, part), compute, _max_bytes(self._log))


class _ChangedArrays(_Arrays):
    """The arrays after a filter on events."""

    def __init__(self, previous: "_Published | Indexed", spec: EventFilter, db: duck.Connection, name: str) -> None:
        super().__init__(previous.log, db, name)
        self._previous, self._spec = previous, spec

    @lazy
    def cases(self) -> Cases:
        return self._shared("cases", lambda: self.events.cases())

    @lazy
    def events(self) -> EventBlocks:
        before, kept = self._previous.arrays, self._previous.kept
        blocks = before.events if kept is before.cases.present else before.events.of_cases(kept)
        return changes.changed(blocks, self._spec, self._log, self._db)

    @lazy
    def is_first_use(self) -> bool:
        return False  # SQL is slower at changing events, even once.

    def has_starts(self) -> bool:
        return (isinstance(self._spec, Group) and self._spec.merge_repeats) or self._previous.arrays.has_starts()


class _Published(Stage):
    def __init__(self, log: PublishedLog, db: duck.Connection) -> None:
        super().__init__(log)
        # The arrays hold rows' numbers, and compacting a run's files changes those.
        files = [file.path for table in ("cases", "events") for file in log.snapshot.version(log.table(table)).files]
        self.name = _name(log.run_id, files)
        self.arrays = _Arrays(log, db, self.name)

    @lazy
    def kept(self) -> Flags:
        return self.arrays.cases.present

    @lazy
    def numbered_cases(self) -> str:
        return loading.numbered(self.log, "cases")


class Indexed(Stage):
    """One filter on events, or neighbouring filters on whole cases."""

    def __init__(self, previous: "_Published | Indexed", filters: Sequence[Filter], db: duck.Connection) -> None:
        super().__init__(log := previous.log)
        self.name: str = _name(previous.name, log.zone, log.hides_people, *(spec.as_json() for spec in filters))
        """It differs for other runs, files and filters, and can stand in SQL."""
        self.arrays: _Arrays = previous.arrays
        if isinstance(filters[0], EventFilter):
            self.arrays = _ChangedArrays(previous, filters[0], db, self.name)
        self._previous, self._db = previous, db
        self._on_cases = [spec for spec in filters if isinstance(spec, CaseFilter)]
        self._in_sql = next_stage(previous, filters, self.name, db.execute)

    @lazy
    def kept(self) -> Flags:
        """Whether each row of the published `cases` is left."""
        if not self._on_cases:
            return self.arrays.cases.present
        return np.asarray(RESULTS.get(self.name, lambda: pa.table({"kept": self._passing()}))["kept"])

    def selected_cases(self) -> pa.Table:
        """Returns the table from which `cases_from` makes the cases, in this process or in another."""
        if isinstance(self.arrays, _ChangedArrays):
            return summaries.case_facts(self.arrays.cases, self.kept)
        return pa.table({"bits": [np.packbits(self.kept).tobytes()]})

    def cases_from(self, selected: str) -> str:
        """Returns the FROM clause of the cases, given that of `selected_cases`."""
        return f"(select * exclude ({ROW}) from {self._numbered_from(selected)})"

    @lazy
    def numbered_cases(self) -> str:
        return self._numbered_from(self._registered("cases", self.selected_cases()))

    @lazy
    def cases(self) -> str:
        return f"(select * exclude ({ROW}) from {self.numbered_cases})"

    @lazy
    def events(self) -> str:
        return self._of_kept_cases(self._previous.events) if self._on_cases else self._in_sql.events

    @lazy
    def steps(self) -> str:
        return self._of_kept_cases(self._previous.steps) if self._on_cases else self._in_sql.steps

    @lazy
    def variants(self) -> str:
        arrays = self.arrays
        return self._registered("variants", summaries.variants(arrays.cases, arrays.case_durations, self.kept))

    @lazy
    def edges(self) -> str:
        if self.arrays.is_first_use:
            return self._in_sql.edges
        return self._registered("edges", summaries.edges(self.arrays.cases, self.arrays.waits, self.kept))

    @lazy
    def activities(self) -> str:
        if self.arrays.has_starts() and self.arrays.is_first_use:
            return self._in_sql.activities
        cases, timed = self.arrays.cases, self.arrays.activity_durations
        return self._registered("activities", summaries.activities(cases, timed, self.kept, self.log.kpis.rework))

    @lazy
    def totals(self) -> str:
        return self._registered("totals", summaries.totals(self.arrays.cases, self.kept, self.log.kpis.rework))

    def spans(self, pair: Pair) -> str:
        if self.arrays.is_first_use:
            return self._in_sql.spans(pair)
        return self._registered(_name(pair), summaries.spans(self.arrays.events, self.kept, pair))

    def _passing(self) -> Flags:
        cases = self.arrays.cases
        kept = cases.present.copy()
        for spec in filter(tests_variants, self._on_cases):
            kept &= np.append(passing_variants(spec, cases), False)[cases.variant]  # There may be no variant at all.
        if others := [condition(spec, self._previous) for spec in self._on_cases if not tests_variants(spec)]:
            kept &= loading.matching(self._db, self._previous.numbered_cases, " and ".join(others), len(kept))
        return kept

    def _numbered_from(self, selected: str) -> str:
        """Either way takes a fraction of the time of a join on the rows' numbers."""
        published = loading.numbered(self.log, "cases")
        if not isinstance(self.arrays, _ChangedArrays):
            return f"(from {published} where get_bit((select bits::bit from {selected}), {ROW}) = 1)"
        cases = f"""
            select published.* replace (
                own.started_at as started_at, own.ended_at as ended_at,
                (epoch_us(own.ended_at) - epoch_us(own.started_at)) / 1e6 as duration_seconds,
                own.length::bigint as event_count, own.variant::bigint + 1 as variant_id
            ) from {published} published positional join {selected} own
            where if(own.row = published.{ROW}, own.kept, error('The cases were not read in their stored order.'))"""
        if working_time := self.log.working_time:
            cases = working_time.with_durations(f"select * exclude (working_seconds) from ({cases})")
        return f"(select {quote_identifiers([*self.log.columns['cases'], ROW])} from ({cases}))"

    def _of_kept_cases(self, events: str) -> str:
        return f"(from {events} semi join {self.cases} using (case_id))"

    def _registered(self, purpose: str, table: pa.Table) -> str:
        self._db.register(name := f"{self.name}_indexed_{purpose}", table)
        return name


def _max_bytes(log: PublishedLog) -> int:
    return log.snapshot.memory.in_arrow(1, at_most=MAX_BYTES)


def _name(*parts: object) -> str:
    return f"stage_{hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]}"
