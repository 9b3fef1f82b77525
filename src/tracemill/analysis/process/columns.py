"""A column of a log's cases or events, and the SQL that compares it with the values of a filter."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Literal, NoReturn
from zoneinfo import ZoneInfo

import pyarrow as pa

from tracemill.analysis.process.filters import Column, Scalar
from tracemill.duck import quote_identifier, quote_literal
from tracemill.errors import SettingsError
from tracemill.settings import parse_duration
from tracemill.store.tables.types import duck_name

Level = Literal["cases", "events"]

_NO_BREAK = "\N{NO-BREAK SPACE}"


@dataclass(frozen=True)
class LogColumn:
    table: Level
    name: str
    type: pa.DataType
    zone: str
    """The zone of a time that a filter gives without one."""
    expression: str | None = None
    """The SQL of a part of the column, where it stands for that part."""

    @property
    def sql(self) -> str:
        return self.expression or quote_identifier(self.name)

    @property
    def wall_clock(self) -> str:
        """Returns SQL for a time as the project's clocks showed it."""
        return f"timezone({quote_literal(self.zone)}, {self.sql})" if getattr(self.type, "tz", None) else self.sql

    def part(self, name: str | None) -> "LogColumn":
        """Returns the month, weekday or hour of a time as a column of numbers, or for None the column itself."""
        if name is None:
            return self
        if not self.is_time:
            raise SettingsError(f"The column {self.name!r} holds no times, and so has no {name}. Remove `part`.")
        function = "isodow" if name == "weekday" else name
        return replace(self, type=pa.int64(), expression=f"{function}({self.wall_clock})")

    @property
    def as_text(self) -> str:
        """Returns SQL for the value as text, or NULL where it is empty or has only blanks."""
        if not self.is_text:
            return f"nullif({self.sql}::varchar, '')"
        is_blank = f"trim({self.sql}, ' \t\r\n{_NO_BREAK}') = ''"
        # trim() is slow, so only text that starts with a blank or a control character gets it.
        return f"if(({self.sql} < '!' or prefix({self.sql}, '{_NO_BREAK}')) and {is_blank}, null, {self.sql})"

    @property
    def as_number(self) -> str:
        return self.sql if self.is_number else f"try_cast({self.sql} as double)"

    @property
    def is_number(self) -> bool:
        kind = self.type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))

    @property
    def is_time(self) -> bool:
        return bool(pa.types.is_temporal(self.type))

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.type))

    def is_one_of(self, values: Iterable[Scalar]) -> str:
        """Returns SQL that tests the column against values. Empty text counts as NULL."""
        literals = [self._literal(value) for value in values if value not in (None, "")]
        comparable = self.is_number or self.is_time or self.is_text
        tests = [f"{self.sql if comparable else self.as_text} in ({', '.join(literals)})"] if literals else []
        tests += [f"{self.as_text} is null"] if None in values or "" in values else []
        return f"({' or '.join(tests)})"

    def is_in_range(self, limits: Column) -> str:
        cell, literal = (self.sql, self._time) if self.is_time else (self.as_number, self._number)
        if pa.types.is_boolean(self.type) or pa.types.is_nested(self.type) or pa.types.is_binary(self.type):
            raise SettingsError(f"The column {self.name!r} holds neither numbers nor times. Filter it with `values`.")
        ends = {">=": limits.low, "<": limits.high, "<=": limits.at_most}
        return f"({' and '.join(f'{cell} {test} {literal(end)}' for test, end in ends.items() if end is not None)})"

    def _literal(self, value: Scalar) -> str:
        if self.is_number:
            return self._number(value)
        if self.is_time:
            return self._time(value)
        if pa.types.is_boolean(self.type):
            if str(value).lower() not in ("true", "false"):
                self._refuse(value, "true or false")
            return quote_literal(str(value).lower())
        if isinstance(value, bool):
            return ", ".join(map(quote_literal, (str(value), str(value).lower(), str(value).upper())))
        return quote_literal(str(value))

    def _number(self, value: Scalar) -> str:
        """Reads a filter's value as a number. A duration such as 3d stands for its seconds."""
        try:
            number = Decimal(str(value))
        except InvalidOperation:
            try:
                number = Decimal(str(parse_duration(value).total_seconds()))
            except ValueError:
                self._refuse(value, "a number, or a duration such as 3d")
        if pa.types.is_floating(self.type):
            return f"try_cast('{number}' as {duck_name(self.type)})"
        if not number.is_finite() or abs(number.adjusted()) > 38:
            self._refuse(value, "a number")
        # Beside a decimal's own digits, so large a number would not fit in one.
        return (
            f"'{number}'::double"
            if abs(number) >= 10**18 and pa.types.is_decimal(self.type) and self.type.scale
            else f"({number:f})"
        )

    def _time(self, value: Scalar) -> str:
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            self._refuse(value, "a date or a time, such as 2024-05-01 or 2024-05-01T06:00")
        if moment.tzinfo is None and getattr(self.type, "tz", None):
            moment = moment.replace(tzinfo=ZoneInfo(self.zone))
        if moment.tzinfo is None:
            return f"timestamp '{moment}'"
        # Before there were time zones, offsets had seconds, which DuckDB does not read.
        instant = f"to_timestamp({moment.timestamp() // 1}) + to_microseconds({moment.microsecond})"
        return f"({instant})" if getattr(self.type, "tz", None) else f"timezone({quote_literal(self.zone)}, {instant})"

    def _refuse(self, value: Scalar, expected: str) -> NoReturn:
        raise SettingsError(f"The column {self.name!r} cannot be compared with {value!r}. Give {expected}.")
