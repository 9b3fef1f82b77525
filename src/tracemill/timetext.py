"""Times as people and systems write them, turned into DuckDB expressions."""

from dataclasses import dataclass

from tracemill.duck import Connection
from tracemill.settings import DateOrder


@dataclass(frozen=True)
class TimeReading:
    """SQL expressions over the rows that were examined."""

    instant: str
    """TIMESTAMPTZ. NULL where the cell is empty or cannot be read."""
    unreadable: str
    """True where the cell holds something that is not a time. An unset SAP date counts as empty."""
    date_only: str
    """True where the cell gives a day and no time of day; `instant` is then that day's start. Exactly "false"
    if no row can."""


def read_times(
    db: Connection,
    relation: str,
    column: str,
    *,
    clock_column: str | None = None,
    zone: str,
    date_order: DateOrder | None,
    place: str,
) -> TimeReading:
    """Finds out how `column` of `relation` (anything that may follow FROM) spells its times.

    `clock_column` holds the time of day, where that has a column of its own. Times with no offset are in `zone`.
    Raises DataError, starting with `place`, if day and month cannot be told apart.
    """
