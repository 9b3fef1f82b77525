"""Working time between two instants, as the difference of a clock that runs only in a calendar's hours.

The clock is a table with a row for each day in UTC: its reading at midnight, and the day's open periods. An instant
finds its row with a hash join. An ASOF join on the periods would sort all the events again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tracemill import duck
from tracemill.duck import quote_identifier
from tracemill.pipelines.calendars import Calendar
from tracemill.store.tables import parquet

YEARS = range(1970, 2100)
"""Working time is NULL outside these years."""
WORKING_DAYS = "working_days"
"""The published table of the log's own calendar, from which filtered logs work their times out again."""

_DAY = 86_400
_EPOCH = date(1970, 1, 1)
_MOST_DAYS_OF_A_SHIFT = 3
_LONGEST_SHIFT_END = timedelta(days=2, hours=3)
_MICROS_A_DAY = _DAY * 1_000_000


@dataclass(frozen=True)
class WorkingTime:
    days: str
    """What follows FROM to read a table from `working_days`."""
    periods: int
    """The most open periods that one day has."""

    @classmethod
    def of(cls, days: str, schema: pa.Schema) -> "WorkingTime":
        return cls(days, sum(name.startswith("opens_") for name in schema.names))

    def adding(self, rows: str, name: str, begin: str, end: str) -> str:
        """The query `rows` with the column `name`: the working seconds between two times in microseconds since 1970."""
        micros = f"({self._reading('__last', '__end')} - {self._reading('__first', '__begin')})"
        return f"""
            select __rows.* exclude (__begin, __end), if({micros} < 0, 0, {micros}) / 1e6 as {quote_identifier(name)}
            from (select *, {begin} as __begin, {end} as __end from ({rows})) __rows
            left join {self.days} __first on __first.day = {day_number("__begin")}
            left join {self.days} __last on __last.day = {day_number("__end")}"""

    def with_waits(self, events: str) -> str:
        end = "epoch_us(coalesce(start, time))"
        return self.adding(events, "working_wait_seconds", f"{end} - (wait_seconds * 1e6)::bigint", end)

    def with_durations(self, cases: str) -> str:
        return self.adding(cases, "working_seconds", "epoch_us(started_at)", "epoch_us(ended_at)")

    def _reading(self, day: str, micros: str) -> str:
        since_midnight = f"({micros} % {_MICROS_A_DAY})"
        worked = (
            f"least({since_midnight}, {day}.closes_{n}) - least({since_midnight}, {day}.opens_{n})"
            for n in range(1, self.periods + 1)
        )
        return f"({' + '.join([f'{day}.worked_before', *worked])})"


def in_files(days: Mapping[str, pa.Table], folder: Path) -> dict[str, WorkingTime]:
    """Writes tables from `working_days` to files, which the jobs of a build can read from other processes."""
    files = {name: folder / f"calendar-{number}.parquet" for number, name in enumerate(days)}
    for name, file in files.items():
        parquet.write(days[name], file)
    return {name: WorkingTime.of(parquet.reader([file]), days[name].schema) for name, file in files.items()}


def registered(db: duck.Connection, days: Mapping[str, pa.Table]) -> dict[str, WorkingTime]:
    """Makes tables from `working_days` readable in one database."""
    views = {name: f"_calendar{number}" for number, name in enumerate(days)}
    for name, view in views.items():
        db.register(view, days[name])
    return {name: WorkingTime.of(view, days[name].schema) for name, view in views.items()}


def day_number(micros: str) -> str:
    """SQL for the `day` of a time in microseconds. It is NULL before 1970."""
    return f"if({micros} >= 0, {micros} // {_MICROS_A_DAY}, null)"


def working_days(calendar: Calendar, zone: str) -> pa.Table:
    """Returns `day`, counted from 1970, and in microseconds `worked_before`, `opens_N` and `closes_N`."""
    return _working_days(calendar.model_dump_json(exclude_defaults=True), calendar.timezone or zone)


@lru_cache(maxsize=16)
def _working_days(calendar_json: str, zone: str) -> pa.Table:
    opens, closes = _shifts(Calendar.model_validate_json(calendar_json), ZoneInfo(zone))
    # Shifts that overlap count once, and one that passes midnight in UTC is cut there.
    opens = np.maximum(opens, np.maximum.accumulate(np.append(0, closes))[:-1])
    day = opens[:, None] // _DAY + np.arange(_MOST_DAYS_OF_A_SHIFT)
    opens, closes = (np.clip(edge[:, None] - day * _DAY, 0, _DAY) * 1_000_000 for edge in (opens, closes))
    days = (date(YEARS.stop, 1, 1) - _EPOCH).days
    day, opens, closes = (values[(opens < closes) & (day < days)] for values in (day, opens, closes))
    period = np.arange(len(day)) - np.searchsorted(day, day)
    edges = np.zeros((period.max(initial=-1) + 1, 2, days), np.int64)
    edges[period, 0, day], edges[period, 1, day] = opens, closes
    worked = (edges[:, 1] - edges[:, 0]).sum(axis=0)
    columns = {"day": np.arange(days, dtype=np.int64), "worked_before": np.cumsum(worked) - worked}
    for number, (own_opens, own_closes) in enumerate(edges, 1):
        columns |= {f"opens_{number}": own_opens, f"closes_{number}": own_closes}
    return pa.table(columns)


def _shifts(calendar: Calendar, zone: ZoneInfo) -> NDArray[np.int64]:
    """The shifts' starts, in order, and their ends, as two rows of seconds since 1970."""
    shifts, days_off = calendar.shifts(), calendar.days_off(YEARS)
    found: list[int] = []
    for number in range(date(YEARS.start, 1, 1).toordinal(), date(YEARS.stop, 1, 1).toordinal()):
        day = date.fromordinal(number)
        if (own := shifts.get(day.weekday())) and day not in days_off:
            midnight = datetime.combine(day, time(), zone)
            # Looking each time up is slow, and is needed only where the clocks change.
            if midnight.utcoffset() == (midnight + _LONGEST_SHIFT_END).utcoffset():
                start = int(midnight.timestamp())
                found += [start + 60 * minute for shift in own for minute in shift]
            else:
                found += [_instant(midnight + timedelta(minutes=minute)) for shift in own for minute in shift]
    return np.array(found, np.int64).reshape(-1, 2).T


def _instant(wall_clock: datetime) -> int:
    """The moment at which the wall clock first reaches this time, also where a change of the clocks skips it."""
    while wall_clock.timestamp() > wall_clock.replace(fold=1).timestamp():
        wall_clock += timedelta(minutes=1)
    return int(wall_clock.timestamp())
