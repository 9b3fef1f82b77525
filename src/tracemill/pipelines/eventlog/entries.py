"""Turns each entry of `events` into rows of one common shape."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from tracemill import duck
from tracemill.duck import quote_identifier, quote_identifiers, quote_literal
from tracemill.errors import DataError
from tracemill.pipelines.eventlog.lifecycles import COMPLETIONS, STARTS
from tracemill.pipelines.eventlog.rows import POSITION, InputRows
from tracemill.pipelines.eventlog.settings import Constant, ConstantTime, Entry
from tracemill.settings import DateOrder, short_hash
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN
from tracemill.store.snapshot import TableName
from tracemill.timetext import TimeReading, read_times

EVENT_COLUMNS = (
    "case_id",
    "seq",
    "activity",
    "time",
    "start",
    "resource",
    "origin",
    "previous_activity",
    "wait_seconds",
)
FILE_NAME = "FILE"
"""Ends the name of a tie-breaker that holds the name of a file."""
_EPOCH = date(1970, 1, 1)
_ROLES_IN_QUERIES = ("case_id", "activity", "time", "clock", "start", "resource", "lifecycle", "order")
_ENDS, _STARTS = (f"({', '.join(map(quote_literal, words))})" for words in (COMPLETIONS, STARTS))


@dataclass(frozen=True)
class UnreadableTime:
    row: str
    """Words by which a user can find the row: its file and number, its key, or its case."""
    columns: tuple[str, ...]
    value: str


class MappedEntry:
    """Writes the SQL that turns the rows of one entry into events and into rejected rows."""

    def __init__(
        self, db: duck.Connection, rows: InputRows, entry: Entry, number: int, conventions: tuple[str, DateOrder | None]
    ) -> None:
        self._db = db
        self.rows = rows
        self.number = number
        self._origin = quote_literal(entry.origin or rows.origin)
        self._zone, self._date_order = conventions
        self._rejects_unreadable = entry.unreadable_times == "reject"
        # A query decides its own order, even if it passes these columns on.
        self._from_files = rows.has(FILE_COLUMN) and rows.has(ROW_COLUMN) and not entry.sql
        self._entry = entry = _mapping_of_query(rows) if entry.sql else entry
        assert entry.case and entry.activity and entry.time
        self.case = rows.case_id(entry.case)
        """The SQL of a row's case id."""
        self.case_warning = rows.case_warning
        self._activity = self._text(entry.activity)
        self._lacking = {"no case": " or ".join(map(rows.is_blank, entry.case))}
        if isinstance(entry.activity, str):
            self._lacking["no activity"] = rows.is_blank(entry.activity)
        self._resource = self._text(entry.resource) if entry.resource else "null::varchar"
        self._time_columns = () if isinstance(entry.time, ConstantTime) else entry.time
        self._time = (
            self._constant(entry.time) if isinstance(entry.time, ConstantTime) else self._read_times(entry.time)
        )
        self._start = self._read_times(entry.start) if entry.start else None
        self._lacks_end = "false"
        if self._start and self._shares_date():
            self._lacks_end = f"{self._time.date_only} and {self._start.instant} > {self._time.instant}"
            self._time = self._past_midnight(self._start, self._time)
        self._lifecycle = f"lower({rows.text(entry.lifecycle)})" if entry.lifecycle else None
        self.constants = {"origin": self._origin}
        """The SQL of the columns that are the same in all of this entry's events."""
        if not isinstance(entry.resource, str) and not entry.lifecycle:
            self.constants["resource"] = self._resource
        if not entry.start and not entry.lifecycle:
            self.constants["start"] = "null::timestamptz"
        self.attributes = rows.attributes(entry.attributes, EVENT_COLUMNS)
        self.tie_breakers = self._tie_breakers()

    def over(self, rows: InputRows) -> Self:
        """Returns the same mapping for other rows, which must write their times in the same way."""
        other = copy.copy(self)
        other.rows = rows
        return other

    @property
    def tracked_table(self) -> TableName | None:
        """The table, if each of its rows alone decides which event it gives."""
        return None if self.case_warning else self.rows.tracked_table

    @property
    def signature(self) -> str:
        """A hash that stays the same for as long as events from an earlier build can be kept."""
        return short_hash([list(self.rows.types.items()), self.rows.key, self.tracked_table and self.events()])

    @property
    def position_column(self) -> str | None:
        """The tie-breaker that is the row's position, if nothing else tells the rows apart."""
        return next((name for name, sql in self.tie_breakers.items() if sql == quote_identifier(POSITION)), None)

    @property
    def has_start(self) -> bool:
        return self._start is not None

    @property
    def has_lifecycle(self) -> bool:
        return self._lifecycle is not None

    @property
    def has_bare_dates(self) -> bool:
        return self._time.date_only != "false"

    def count(self) -> int:
        """Counts the entry's rows, whether or not they become events."""
        return self.rows.count()

    @property
    def columns(self) -> dict[str, str]:
        """The SQL of each column of `events`. Those that start with __ serve to pair and order the events."""
        columns = {
            "case_id": self.case,
            "activity": self._activity,
            "time": self._time.instant,
            "start": self._start.instant if self._start else "null::timestamptz",
            "resource": self._resource,
            "origin": self._origin,
            "__entry": f"{self.number}::smallint",
            **self.tie_breakers,
            **self.attributes,
        }
        if self._lifecycle:
            columns["__starts"] = f"coalesce({self._lifecycle} in {_STARTS}, false)"
        if self.has_bare_dates:
            columns["__day_ends"] = f"case when {self._time.date_only} then {self._next_day(self._time.instant)} end"
        return columns

    def may_be_since(self, epoch_micros: int) -> str:
        """Returns a condition that all rows of events since this time meet, and by which DuckDB skips old files."""
        # That leaves room for any time zone, and for work that ends on the day after its date.
        after_epoch = timedelta(microseconds=epoch_micros, days=-3)
        if not self._time.sorts_by_day or not date.min - _EPOCH <= after_epoch <= date.max - _EPOCH:
            return "true"
        day = _EPOCH + after_epoch
        return f"{quote_identifier(self.rows.column(self._time_columns[0]))} >= '{day}'"

    def events(self) -> str:
        """Returns a query for the entry's events."""
        selected = ", ".join(f"{sql} as {quote_identifier(name)}" for name, sql in self.columns.items())
        tests = [f"not ({test})" for test in self._lacking.values()]
        tests += [self._lifecycle_is_known] if self._lifecycle else []
        tests += [f"({self._has_unreadable_time}) is not true"] if self._rejects_unreadable else []
        return f"from (select {selected} from {self.rows.relation} where {' and '.join(tests)}) where time is not null"

    def rejected(self) -> str:
        """Returns a query for the rows that `events` leaves out, each with its reason."""
        reasons = {
            **{test: quote_literal(reason) for reason, test in self._lacking.items()},
            **({self._has_unreadable_time: "'unreadable time'"} if self._rejects_unreadable else {}),
            f"{self._time.instant} is null": "'no time'",
        }
        if self._lifecycle:
            reasons[f"not {self._lifecycle_is_known}"] = f"'lifecycle ' || {self._lifecycle}"
        reason = f"case {' '.join(f'when {test} then {text}' for test, text in reasons.items())} end"
        file, row = (FILE_COLUMN, ROW_COLUMN) if self._from_files else ("null", "null")
        return (
            f"select {self._origin} as origin, {self.number + 1} as entry, {reason} as reason, "
            f"{self.case} as case_id, {self._activity} as activity, {self._written(self._time_columns)} as time, "
            f"{file}::varchar as file, {row}::bigint as row from {self.rows.relation} where {' or '.join(reasons)}"
        )

    def refuse_unreadable_times(self) -> None:
        """Raises DataError for the first cell that should hold a time and does not, unless such rows are rejected."""
        for cell in () if self._rejects_unreadable else self.unreadable_times(limit=1):
            raise DataError(
                f"{self.rows.place}: {cell.value!r} in column {' and '.join(map(repr, cell.columns))} of "
                f"{self.rows.origin} ({cell.row}) is not a time. Correct it, or leave the row out with `where` or "
                "`unreadable_times: reject`."
            )

    def unreadable_times(self, limit: int) -> Iterator[UnreadableTime]:
        """Yields the first `limit` cells that are not times, of the entry's `time` and then of its `start`."""
        rows = self.rows
        located_by = [FILE_COLUMN, ROW_COLUMN] if rows.has(FILE_COLUMN) and rows.has(ROW_COLUMN) else rows.key
        for columns, reading in ((self._time_columns, self._time), (self._entry.start, self._start)):
            if not columns or reading is None:
                continue
            location = "".join(f", {quote_identifier(column)}" for column in located_by)
            found = duck.rows(
                self._db,
                f"select {self._written(columns)} as __written, {self.case} as __case {location} "
                f"from {rows.relation} where {reading.unreadable} order by {POSITION} limit {limit:d}",
            )
            for row in found:
                written, case = row.pop("__written"), row.pop("__case")
                if FILE_COLUMN in row:
                    where = f"{row[FILE_COLUMN]}, data row {row[ROW_COLUMN]}"
                else:
                    where = ", ".join(f"{column} = {value!r}" for column, value in row.items()) or f"case {case!r}"
                yield UnreadableTime(where, columns, written[:100])

    def start_warnings(self) -> Iterator[str]:
        """Yields warnings on events that start after they end, as when the columns are swapped, or that have no end."""
        if self._start is None:
            return
        advice = "They are kept as they are. Check that `start` is their start and `time` their end."
        problems = {
            f"{self._start.instant} > {self._time.instant}": ("start after they end", advice),
            self._lacks_end: ("have a start but no end", "Each is taken to end when it starts."),
        }
        for test, (problem, consequence) in problems.items():
            (found,) = duck.rows(
                self._db,
                f"select count(*) as events, arg_min({self.case}, {POSITION}) as example from {self.rows.relation} "
                f"where {test} and {self.case} is not null and {self._activity} is not null",
            )
            if found["events"]:
                example = f"such as one of case {found['example']!r}"
                yield f"{self.rows.place}: {found['events']:,} events {problem}, {example}. {consequence}"

    def _shares_date(self) -> bool:
        """Returns whether the end is only a time of day, with the date of the start."""
        start, end = self._entry.start, self._time_columns
        return start is not None and len(end) == 2 and self.rows.column(start[0]) == self.rows.column(end[0])

    def _past_midnight(self, start: TimeReading, end: TimeReading) -> TimeReading:
        """Moves an end that precedes its start to the next day.

        Work from 23:30 to 00:15 ends on the day after its date. Work with an empty end ends when it starts.
        """
        next_day = self._read_times(self._time_columns, days_later=1)
        moved = f"if({end.date_only}, {start.instant}, {next_day.instant})"
        return replace(
            end,
            instant=f"if({end.instant} < {start.instant}, {moved}, {end.instant})",
            date_only=f"({end.date_only} and ({self._lacks_end}) is not true)",
        )

    def _next_day(self, instant: str) -> str:
        zone = quote_literal(self._zone)
        return f"timezone({zone}, timezone({zone}, {instant}) + interval 1 day)"

    def _constant(self, time: ConstantTime) -> TimeReading:
        moment = time.value if time.value.tzinfo else time.value.replace(tzinfo=ZoneInfo(self._zone))
        return TimeReading(f"{quote_literal(moment.isoformat())}::timestamptz", unreadable="false", date_only="false")

    @property
    def _has_unreadable_time(self) -> str:
        return " or ".join(reading.unreadable for reading in (self._time, self._start) if reading)

    @property
    def _lifecycle_is_known(self) -> str:
        return f"coalesce({self._lifecycle} in {_STARTS} or {self._lifecycle} in {_ENDS}, true)"

    def _tie_breakers(self) -> dict[str, str]:
        """Returns the columns that order events of one instant.

        They are named by rank and type, so that entries share these columns and sorting their names gives the order.
        """
        rows, terms = self.rows, []
        for column in map(rows.column, self._entry.order):
            if rows.types[column] == "VARCHAR":  # A file's cells are text, in which 10 would come before 9.
                terms.append((f"try_cast({quote_identifier(column)} as double)", "DOUBLE"))
            terms.append((quote_identifier(column), rows.types[column]))
        identity = [FILE_COLUMN, ROW_COLUMN] if self._from_files else rows.key
        kinds = rows.types | ({FILE_COLUMN: FILE_NAME} if self._from_files else {})
        terms += [(quote_identifier(column), kinds[column]) for column in map(rows.column, identity)]
        terms += [] if identity else [(quote_identifier(POSITION), "BIGINT")]
        return {f"__order {rank:02} {kind}": sql for rank, (sql, kind) in enumerate(terms)}

    def _text(self, mapped: str | Constant) -> str:
        if isinstance(mapped, Constant):
            return quote_literal(mapped.value)
        try:
            return self.rows.text(mapped)
        except DataError as error:
            raise DataError(f"{error} For fixed text, write {{value: {mapped}}}.") from None

    def _written(self, columns: tuple[str, ...]) -> str:
        return f"nullif(concat_ws(' ', {quote_identifiers(map(self.rows.column, columns)) or 'null'}), '')"

    def _read_times(self, columns: tuple[str, ...], *, days_later: int = 0) -> TimeReading:
        day, *clock = map(self.rows.column, columns)
        return read_times(
            self._db,
            self.rows.relation,
            day,
            clock_column=clock[0] if clock else None,
            days_later=days_later,
            zone=self._zone,
            date_order=self._date_order,
            place=f"{self.rows.place}: {self.rows.origin}",
        )


def _mapping_of_query(rows: InputRows) -> Entry:
    optional = {role: role for role in ("start", "resource", "lifecycle", "order") if rows.has(role)}
    return Entry.model_validate(
        {
            "table": "query.result",
            "case": "case_id",
            "activity": "activity",
            "time": ["time", "clock"] if rows.has("clock") else "time",
            "attributes": [column for column in rows.types if column.lower() not in _ROLES_IN_QUERIES],
            **optional,
        }
    )
