"""What a scheduler's adapter is handed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from tracemill import duck
from tracemill.duck import quote_identifier
from tracemill.sources.conditions import Condition
from tracemill.sources.protocol import Selection, Source
from tracemill.store.runs.run import Run
from tracemill.store.tables.staging import StagedTable

_CONNECTIONS = 2
_ABSENT_RUNS_SOUGHT = timedelta(days=35)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What an adapter knows of the current run, and its way of copying the scheduler's tables into DuckDB."""

    run: Run
    now: datetime
    """The time in UTC, taken before the source is opened."""
    forecast_until: datetime
    deadline_workflows: Collection[str]
    """The names of the workflows that have a deadline."""
    state: dict[str, Any]
    """The adapter's cursors, as JSON, to change in place. Empty when everything is to be read."""
    since: datetime | None
    """A time in UTC. If it is given, the adapter ignores its cursors, and reads later changes and unfinished runs."""
    previous: str
    """A table expression for the published `con`, also under --full. It has all the columns of `TASKS`.

    `where phase = 'active'` is quick, and so is a range of `due_at`, which there is the run's on each of its rows.
    """

    @property
    def db(self) -> duck.Connection:
        """The run's DuckDB connection. The pipeline's own tables in it have names that start with an underscore."""
        return self.run.db

    @property
    def absent_since(self) -> datetime:
        """How far back a load looks for runs that were due and never came."""
        return self.now - _ABSENT_RUNS_SOUGHT

    def warn(self, message: str) -> None:
        self.run.warn(message)

    def fetch(
        self, source: Source, table: str, columns: Iterable[str], condition: Condition | None, as_name: str
    ) -> str:
        """Reads rows into a scratch table, and returns the quoted name of the view `as_name` on them."""
        rows = self.run.scratch_table(as_name)
        selection = Selection(table=table, columns=tuple(columns), condition=condition, connections=_CONNECTIONS)
        self.run.begin_reading(rows.name)
        source.read(selection, _Intake(self.run, rows))
        self.db.execute(f"create temp view {quote_identifier(as_name)} as from {rows.new_rows}")
        return quote_identifier(as_name)


@dataclass
class _Intake:
    run: Run
    rows: StagedTable
    expected: int | None = None

    def expect(self, rows: int) -> None:
        self.expected = rows

    def write(self, chunk: pa.Table) -> None:
        self.rows.write(chunk)
        self.run.count_read(self.rows.name, chunk.num_rows, self.expected)

    def warn(self, message: str) -> None:
        if message not in self.run.warnings:  # A table can be read many times.
            self.run.warn(message)
