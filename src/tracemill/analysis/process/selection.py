"""Runs SQL on a log under its filters."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

import pyarrow as pa

from tracemill import duck
from tracemill.analysis.cache import RESULTS
from tracemill.analysis.process.conditions import condition
from tracemill.analysis.process.event_changes import PUBLISHED_SEQ
from tracemill.analysis.process.filters import CaseFilter, Filter, Pair
from tracemill.analysis.process.index.stages import Indexed, apply_to_index, can_index, load_if_large
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.stages import Stage, Timed, apply_filters, lazy
from tracemill.analysis.process.timing import Timing, average_of
from tracemill.errors import QueryError, TracemillError
from tracemill.store import sql_sandbox

Row = dict[str, Any]
Table = Literal["cases", "events", "steps", "variants", "edges", "activities", "totals", "violations", "deviations"]
"""`steps` is `events` without the attributes."""

_SUMMARIES = ("edges", "activities", "totals")


class Selection:
    """A log under filters. A query finds each table that it asks for as a view."""

    def __init__(self, log: PublishedLog, filters: Sequence[Filter] = (), timing: Timing | None = None) -> None:
        self.log = log
        self.filters = tuple(filters)
        self.timing = timing or Timing()
        self._views: set[Table] = set()
        self._lock = threading.RLock()

    @property
    def average(self) -> str:
        """The function that sums up the timing's values. It also names the column, as in `mean_seconds`."""
        return average_of(self.log, self.timing.column)

    def select(self, query: str, *tables: Table) -> pa.Table:
        """Returns a small result, which is remembered for later calls and requests."""

        def compute() -> pa.Table:
            with self.reading(*tables) as db:
                return db.sql(query).to_arrow_table()

        return self.remembered(query, compute)

    def select_spans(self, query: str, pair: Pair) -> pa.Table:
        """Like `select`, for a query on `spans`, which `Stage.spans` describes."""

        def compute() -> pa.Table:
            with self.reading() as db:
                return db.sql(f"with spans as (from {self._stage.spans(pair)}) {query}").to_arrow_table()

        return self.remembered((query, pair), compute)

    def remembered(self, key: Hashable, compute: Callable[[], pa.Table]) -> pa.Table:
        """Returns what `compute` gave for this key under the same run and filters, calling it if need be."""
        return RESULTS.get((self._key, key), compute)

    def prepare_for_filters(self) -> None:
        """Reads a large log into memory ahead of its first filter. That filter reports whatever goes wrong here."""
        with suppress(TracemillError):
            load_if_large(self.log)

    def passes(self, filters: Sequence[Filter]) -> str:
        """Returns a condition on the view `cases` for further filters that keep whole cases. Call it in `reading`."""
        conditions = [condition(spec, self._stage) for spec in filters if isinstance(spec, CaseFilter)]
        return f"({' and '.join(conditions) or 'true'})"

    def rows(self, query: str, *tables: Table) -> list[Row]:
        """Like `select`, as dicts."""
        return list(self.select(query, *tables).to_pylist())

    @contextmanager
    def reading(self, *tables: Table) -> Iterator[duck.Connection]:
        with self._lock, self.log.querying(self._db):
            for table in tables:
                if table not in self._views:
                    self._create_view(table)
                    self._views.add(table)
            yield self._db

    def select_untrusted(self, query: str, tables: Sequence[Table], limits: sql_sandbox.Limits) -> pa.Table:
        """Runs a query that holds a caller's own SQL, in a process that can read this log and nothing else."""
        (result,) = sql_sandbox.query_each([self.untrusted(query, tables)], limits)
        if isinstance(result, TracemillError):
            raise result
        if len(result) > limits.rows:
            raise QueryError(f"The result has over {limits.rows:,} rows. Group by a column that has fewer values.")
        return result

    def untrusted(self, query: str, tables: Sequence[Table]) -> sql_sandbox.Query:
        """Returns a query on these tables for the sandbox. Nothing is worked out until that runs it."""
        if list(tables) == ["cases"] and isinstance(indexed := self._filtered, Indexed):

            def selected() -> pa.Table:
                with self.reading():
                    return indexed.selected_cases()

            view = f"create temp view cases as from {indexed.cases_from(indexed.name)}"
            return sql_sandbox.Query(self.log.snapshot, query, setup=[view], tables={indexed.name: selected})
        statements: list[str] = []
        stage = apply_filters(self.log, self.filters, statements.append)
        views = [_view(stage, table) for table in tables]
        return sql_sandbox.Query(self.log.snapshot, query, setup=[*statements, *views])

    @lazy
    def _key(self) -> tuple[Hashable, ...]:
        filters = (spec.as_json() for spec in self.filters)
        log = self.log
        return log.run_id, log.zone, log.hides_people, bool(log.without_desktops), self.timing, *filters

    @lazy
    def _db(self) -> duck.Connection:
        return self.log.cursor()

    @lazy
    def _stage(self) -> Stage:
        return self._filtered if self.timing.is_default else Timed(self._filtered, self.timing)

    @lazy
    def _filtered(self) -> Stage:
        if self.filters and can_index(self.log, self.filters):
            return apply_to_index(self.log, self.filters, self._db)
        return apply_filters(self.log, self.filters, self._db.execute)

    def _create_view(self, table: Table) -> None:
        if (self.filters or not self.timing.is_default) and table in _SUMMARIES:
            # Small, slow to work out, and read by several pages.
            def compute() -> pa.Table:
                return self._db.sql(f"from {getattr(self._stage, table)}").to_arrow_table()

            self._db.register(table, self.remembered(table, compute))
        else:
            self._db.execute(_view(self._stage, table))


def _view(stage: Stage, table: Table) -> str:
    columns = f"* exclude ({PUBLISHED_SEQ})" if table in ("events", "steps") else "*"
    return f"create temp view {table} as select {columns} from {getattr(stage, table)}"
