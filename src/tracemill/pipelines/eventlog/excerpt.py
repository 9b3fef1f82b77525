"""The cases of a published log that pass some filters, as a log of its own."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from tracemill import duck
from tracemill.pipelines.eventlog import summaries
from tracemill.pipelines.eventlog.cases import CASE_COLUMNS
from tracemill.pipelines.eventlog.filters import Filter, Log, condition
from tracemill.store.snapshot import Snapshot

EVENT_COLUMNS = ("case_id", "seq", "activity", "time", "start", "previous_activity", "wait_seconds")

_SUMMARIES = {
    "edges": (summaries.EDGES, ["events"]),
    "activities": (summaries.ACTIVITIES, ["events", "variants"]),
    "totals": (summaries.TOTALS, ["cases", "variants"]),
}
_REMEMBERED_BYTES = 100_000_000
_REMEMBERED_RESULTS = 2000


class Excerpt:
    """Its tables are `_cases`, `_events` and so on, and stand in the log's schema too. Each is made on first use."""

    def __init__(
        self, db: duck.Connection, published: Snapshot, name: str, filters: Sequence[Filter], zone: str
    ) -> None:
        self.db = db
        self.name = name
        self.filters = tuple(filters)
        self.zone = zone
        self._published = published
        self._ready: set[str] = set()

    @cached_property
    def log(self) -> Log:
        """The whole of it."""
        cases, events = (self._published.version((self.name, table)).schema.names for table in ("cases", "events"))
        return Log(
            variants=self._whole("variants"),
            events=self._whole("events"),
            case_attributes=[name for name in cases if name not in CASE_COLUMNS],
            event_attributes=[name for name in events if name not in EVENT_COLUMNS],
            zone=self.zone,
        )

    def unfiltered(self) -> "Excerpt":
        return Excerpt(self.db.cursor(), self._published, self.name, (), self.zone) if self.filters else self

    def rows(self, query: str, *tables: str) -> list[dict[str, Any]]:
        """A small result from `tables`. A published run never changes, so it is remembered."""
        return list(self._result(query, tables).to_pylist())

    def prepare(self, *tables: str) -> None:
        for table in tables:
            if table not in self._ready:
                self.db.execute(f"create temp view _{table} as {self._query(table)}")
                self._ready.add(table)

    def expose(self, *tables: str) -> None:
        """As `log.table`, for the exports and the map."""
        self.prepare(*tables)
        self.db.execute(f"create schema if not exists {duck.name(self.name)}")
        for table in tables:
            self.db.execute(f"create or replace view {duck.name(self.name, table)} as from _{table}")

    def _whole(self, table: str) -> str:
        return self._published.scan(self._published.find(self.name, table))

    def _query(self, table: str) -> str:
        whole = self._whole(table)
        if not self.filters:
            return f"select * from {whole}"
        if table in _SUMMARIES:
            self.db.register(f"summed_{table}", self._result(*_SUMMARIES[table]))
            return f"from summed_{table}"
        if table == "cases":
            return f"select * from {whole} where {condition(self.filters, self.log)}"
        self.prepare("cases")
        self.db.execute(
            "create temp table if not exists chosen as select case_id, variant_id, duration_seconds from _cases"
        )
        if table == "events":
            return f"select * from {whole} semi join chosen using (case_id)"
        return f"""
            select variant_id, activities, counted.* exclude (variant_id) from {whole} join (
                select variant_id, count(*) as case_count, median(duration_seconds) as median_seconds
                from chosen group by variant_id
            ) counted using (variant_id)"""

    def _result(self, query: str, tables: Sequence[str]) -> pa.Table:
        def work() -> pa.Table:
            self.prepare(*tables)
            return self.db.sql(query).to_arrow_table()

        return _memory.recall((self._published.publications[self.name].run_id, self.filters, self.zone, query), work)


class _Memory:
    def __init__(self) -> None:
        self._results = OrderedDict[Hashable, pa.Table]()
        self._bytes = 0
        self._lock = threading.Lock()

    def recall(self, key: Hashable, work: Callable[[], pa.Table]) -> pa.Table:
        result = self._results.get(key)
        if result is None:
            result = work()
        with self._lock:
            if key not in self._results:
                self._results[key] = result
                self._bytes += result.nbytes
            self._results.move_to_end(key)
            while self._bytes > _REMEMBERED_BYTES or len(self._results) > _REMEMBERED_RESULTS:
                self._bytes -= self._results.popitem(last=False)[1].nbytes
        return result


_memory = _Memory()
