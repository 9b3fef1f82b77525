"""One published run of an event log, kept open for all the filtered logs that are made from it."""

import re
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

import pyarrow as pa

from tracemill import duck
from tracemill.analysis.cache import RESULTS
from tracemill.analysis.process.columns import Level, LogColumn
from tracemill.errors import PermissionDeniedError, SettingsError, suggestion
from tracemill.pipelines.eventlog.cases import CASE_COLUMNS
from tracemill.pipelines.eventlog.desktop_data import TABLE_SUFFIX, WithoutDesktops
from tracemill.pipelines.eventlog.entries import EVENT_COLUMNS
from tracemill.pipelines.eventlog.kpis.metadata import KpiMetadata
from tracemill.pipelines.eventlog.kpis.working_time import WORKING_DAYS, WorkingTime
from tracemill.store.snapshot import Snapshot, TableName, explaining_query_errors
from tracemill.system.signals import interrupting_on_ctrl_c

PSEUDONYM = re.compile(r"[0-9a-f]{32}")
LINK_COLUMNS = ("origin", "EventId", "task_id")
"""They lead from an event to the row that it was made from, and say nothing about the case."""
_EVENT_ROLES = ("resource", "origin")


class PerPersonError(PermissionDeniedError):
    """A filter or a grouping would single out people in a log that holds desktop data."""


class PublishedLog:
    def __init__(
        self,
        published: Snapshot,
        name: str,
        zone: str,
        *,
        hide_people: bool = False,
        without_desktops: WithoutDesktops | None = None,
    ) -> None:
        """With `hide_people`, no column that names people can be filtered or grouped by.

        With `without_desktops`, which the run has recorded, it reads only the tables that hold no desktop data.
        """
        self.name, _ = published.find(name, "events")
        publication = published.publications[self.name]
        self.run_id = publication.run_id
        self.without_desktops = without_desktops
        if without_desktops:
            tables = [table for table in publication.tables if table.endswith(TABLE_SUFFIX)]
            self.snapshot, self.kpis = published.only(self.name, tables), without_desktops.kpis
        else:
            self.snapshot = published.without(published.publications.keys() - {self.name})
            self.kpis = KpiMetadata.of(publication.state)
        self.snapshot.share_versions()
        self.zone = zone
        self.hides_people = hide_people
        self._lock = threading.Lock()
        self._resources, self._hold = ExitStack(), ExitStack()
        self._resources.enter_context(self._hold)
        self.close = weakref.finalize(self, self._resources.close)
        self._renew_hold()

    @property
    def desktop_notice(self) -> str | None:
        """The sentences that tell a reader that desktop data is left out, if it is."""
        if self.without_desktops is None:
            return None
        notice = f"{self.name} is shown without what came from desktops. Its figures count only the other events."
        left_out = ", ".join(self.without_desktops.left_out)
        return f"{notice} Also left out: {left_out}." if left_out else notice

    def refuse_left_out(self, names: Iterable[str]) -> None:
        """Raises PermissionDeniedError for an attribute, a measure or a check that went with the desktop data."""
        left_out = set(map(str.lower, self.without_desktops.left_out if self.without_desktops else ()))
        left_out -= {name.lower() for columns in self.columns.values() for name in columns}
        for name in names:
            if name.lower() in left_out:
                raise PermissionDeniedError(f"{name} depends on desktop data, and {self.name} is shown without that.")

    def table(self, table: str) -> TableName:
        """Returns the name under which one of the run's tables is published."""
        return self.name, table + TABLE_SUFFIX * bool(self.without_desktops)

    def scan(self, table: str) -> str:
        """Returns the FROM clause that reads one of the run's tables."""
        return self.snapshot.scan(self.table(table))

    def cursor(self) -> duck.Connection:
        """Returns a new connection, whose temporary tables go when it does."""
        with self._lock:
            return self._database.cursor()

    @contextmanager
    def querying(self, db: duck.Connection) -> Iterator[None]:
        """Guards a query on a connection from `cursor`. Wrap each use of one in it."""
        self._renew_hold()
        with interrupting_on_ctrl_c(db.interrupt), explaining_query_errors():
            yield

    def select(self, query: str) -> pa.Table:
        """Returns a small result from the run's own tables, which is remembered."""

        def compute() -> pa.Table:
            with self.cursor() as db, self.querying(db):
                return db.sql(query).to_arrow_table()

        return RESULTS.get((self.run_id, query), compute)

    @cached_property
    def columns(self) -> dict[Level, dict[str, LogColumn]]:
        """The columns of `cases` and of `events`, by name."""
        levels: tuple[Level, ...] = ("cases", "events")
        schemas = {table: self.snapshot.version(self.table(table)).schema for table in levels}
        return {
            table: {field.name: LogColumn(table, field.name, field.type, self.zone) for field in schema}
            for table, schema in schemas.items()
        }

    @cached_property
    def working_time(self) -> WorkingTime | None:
        """The log's own calendar, if it has one."""
        if self.kpis.calendar is None:
            return None
        return WorkingTime.of(self.scan(WORKING_DAYS), self.snapshot.version(self.table(WORKING_DAYS)).schema)

    @property
    def working_columns(self) -> tuple[str, ...]:
        return () if self.kpis.calendar is None else ("working_wait_seconds",)

    @cached_property
    def case_attributes(self) -> list[LogColumn]:
        return [column for name, column in self.columns["cases"].items() if name not in CASE_COLUMNS]

    @cached_property
    def event_attributes(self) -> list[LogColumn]:
        """The events' own attributes, then their resource and origin."""
        columns, own = self.columns["events"], (*EVENT_COLUMNS, *self.working_columns)
        return [columns[name] for name in (*(name for name in columns if name not in own), *_EVENT_ROLES)]

    def column(self, name: str, table: Level | None = None) -> LogColumn:
        """Returns the column of `table`, or of the cases before the events. As in SQL, letter case does not count."""
        known = [
            column for level, columns in self.columns.items() if table in (None, level) for column in columns.values()
        ]
        found = next((column for column in known if column.name.lower() == name.lower()), None)
        if found is None:
            self.refuse_left_out([name])
            where = f"The {table} of {self.name} have" if table else f"The log {self.name} has"
            raise SettingsError(f"{where} no column {name!r}. {suggestion(name, (column.name for column in known))}")
        return found

    def usable_column(self, name: str, table: Level | None = None) -> LogColumn:
        """Like `column`, for a filter or a grouping that would single out its values."""
        if not self.may_group_by(column := self.column(name, table)):
            raise PerPersonError(f"Desktop data is not broken down by {name}: `privacy.per_person` is off.")
        return column

    def may_group_by(self, column: LogColumn) -> bool:
        if not self.hides_people or column not in (*self.case_attributes, *self.event_attributes):
            return True
        values = f"select {column.as_text} as value from {self.scan(column.table)}"
        sample = self.select(f"from ({values}) where value is not null limit 100")["value"].to_pylist()
        return column.name != "resource" and not any(map(PSEUDONYM.fullmatch, sample))

    def values(self, column: LogColumn) -> list[str | None]:
        """Returns the column's distinct values as text, most frequent first."""
        if (column.table, column.name) == ("events", "activity"):
            query = f"select activity from {self.scan('activities')} order by count desc"
        else:
            query = f"select {column.as_text} from {self.scan(column.table)} group by 1 order by count(*) desc"
        return list(self.select(query)[0].to_pylist())

    def has_empty_cells(self, column: LogColumn) -> bool:
        return len(self.select(f"select 1 from {self.scan(column.table)} where {column.as_text} is null limit 1")) > 0

    def non_number(self, column: LogColumn) -> str | None:
        """Returns a value of a text column that is not a number, if it has one."""
        is_other = f"{column.as_text} is not null and isfinite({column.as_number}) is not true"
        found = self.select(f"select {column.as_text} from {self.scan(column.table)} where {is_other} limit 1")
        return next(iter(found[0].to_pylist()), None)

    @cached_property
    def _database(self) -> duck.Connection:
        return self._resources.enter_context(self.snapshot.database())

    def _renew_hold(self) -> None:
        """Renews the hold on the run's files. It lasts an hour, so that a killed reader cannot keep them for ever."""
        with self._lock, self._hold.pop_all():
            self._hold.enter_context(self.snapshot.held())
