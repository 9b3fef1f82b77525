"""Profiles a column from its name and its first values."""

import re
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.duck import quote_identifier
from tracemill.errors import DataError
from tracemill.settings import DateOrder
from tracemill.timetext import read_times
from tracemill.timetext.names import hints_at_a_time, names_a_day, names_a_time, words_of
from tracemill.timetext.order import year_first_example

Kind = Literal["instant", "day", "clock", "other"]

NO_TIME = "1970-01-01 00:00"
"""The time of every event in data that have no times."""

_LIKE_A_TIME = r"\d:\d\d|^\d{1,4}([-/.]|\.? )\pL*\d{0,2}\.?[-/. ]\d{2,4}\b|\d年"
# Seconds since 1970, a packed date, or Excel's serial number with a time of day.
_NUMBER_LIKE_A_TIME = r"1\d{9}[\d.]*|(19|20)\d{6,15}|\d{5}([.,]\d+)?"
_FEW_VALUES = 30
_NO_MONTH = r"(1[3-9]|2\d|3[01])"
# A few bad cells leave it a time column. The run then names them.
_READABLE_SHARE = 0.8


@dataclass(frozen=True)
class Profile:
    name: str
    words: str
    """The name in lower-case words: `Case_ID` and `caseId` are both `case id`."""
    kind: Kind
    is_unique: bool
    is_complete: bool
    is_whole_number: bool
    sorts_by_time: bool
    """True if a database that compares two values finds the later one greater."""
    date_order_doubt: str | None
    """A message that says why the order of day, month and year cannot be told."""
    date_orders: frozenset[DateOrder]
    """The orders that values such as 13/01/2024 prove."""
    has_short_years: bool
    """True if the column has dates such as 24-01-02, in which the year could also come first."""
    unread_time: str | None
    """A value that cannot be read as a time, if the column's name or the look of its values promises times."""
    awaits_times: bool
    """True if the column is named like a time and has no values yet."""
    few_values: frozenset[str]
    """The column's values in lower case. The set is empty if there are many different ones."""
    numbers_read_as_times: bool
    """True if the values are numbers that can be read as times, although the name does not suggest times."""
    year_first_example: str | None
    """A dotted date such as 24.01.28, if the column is read day-first but is far likelier to have the year first."""
    cells: pa.ChunkedArray = field(compare=False, repr=False)

    def unread_time_caution(self, place: str) -> str | None:
        if self.unread_time is None:
            return None
        return (
            f"{place}: the values of {self.name!r}, such as {self.unread_time!r}, cannot be read as times. "
            "Export them as in 2024-01-15 09:00:00, or convert them in an event log's `sql`."
        )

    def year_caution(self, place: str) -> str | None:
        if self.year_first_example is None:
            return None
        return (
            f"{place}: the dates of {self.name!r}, such as {self.year_first_example!r}, are read with the day first. "
            "If they begin with the year, set `date_order: year-first`."
        )

    def is_named(self, pattern: str) -> bool:
        """Tells whether the name, with its words run together, matches the pattern."""
        return re.fullmatch(pattern, self.words.replace(" ", "")) is not None


def joined_words(name: str) -> str:
    return words_of(name).replace(" ", "")


def distinct_values(cells: pa.ChunkedArray) -> set[str]:
    """Returns the different values, in lower case and without surrounding blanks."""
    return {str(value).strip().lower() for value in pc.unique(cells).drop_null().to_pylist()} - {""}


def profile(sample: pa.Table, place: str) -> list[Profile]:
    with duck.connect() as db:
        columns = [_profile(db, sample.select([name]), place) for name in sample.column_names]
        if any(column.kind in ("instant", "day") for column in columns):
            return columns
        # With no date beside it, 45306 is more likely Excel's number of a day than the time 4:53:06.
        return [
            _profile(db, sample.select([column.name]), place, packed_clocks=False) if column.kind == "clock" else column
            for column in columns
        ]


def proven_date_order(columns: list[Profile]) -> DateOrder | None:
    """Returns the order of dates that some columns prove, if other columns leave it open."""
    shown = {order for column in columns for order in column.date_orders}
    doubtful = [column for column in columns if column.date_order_doubt]
    # 13/01/2024 does not show where the year is in 24-01-02.
    spelled_alike = len({c.has_short_years for c in columns if c.date_orders or c.date_order_doubt}) < 2
    return shown.pop() if len(shown) == 1 and doubtful and spelled_alike else None


def _profile(db: duck.Connection, column: pa.Table, place: str, *, packed_clocks: bool = True) -> Profile:
    name, arrow_type = column.field(0).name, column.field(0).type
    db.register("sample", column)
    query = rf"""
        select count(cell) as filled, count(distinct cell) as different,
               bool_and(regexp_full_match(cell, '-?\d{{1,18}}')) as whole,
               bool_and(regexp_full_match(cell, '[-+]?\d*[.,]?\d+')) as number,
               bool_and(regexp_full_match(cell, '{_NUMBER_LIKE_A_TIME}')) as number_like_a_time,
               bool_and(regexp_full_match(cell, '\d{{5,6}}')) as packed_clock,
               bool_and(regexp_full_match(cell, '(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?')) as clock,
               bool_and(regexp_full_match(cell, '\d{{4}}-\d\d-\d\d([T ][\d:.]+)?|\d{{8}}')) as sortable,
               bool_or(regexp_matches(cell, '^{_NO_MONTH}[/-]\d\d?[/-]')) as "day-first",
               bool_or(regexp_matches(cell, '^\d\d?[/-]{_NO_MONTH}[/-]')) as "month-first",
               bool_or(regexp_matches(cell, '^\d\d[-/.]\d\d?[-/.]\d\d\b')) as short_years,
               count(*) filter (regexp_matches(cell, '{_LIKE_A_TIME}')) as like_times, min(cell) as example,
               count(*) filter (regexp_matches(cell, '\d')) as with_a_digit,
               count(*) filter (regexp_matches(cell, '\d.*\d.*\d.*\d')) as with_digits
        from (select nullif(trim({quote_identifier(name)}::varchar), '') as cell from sample)"""
    seen = duck.rows(db, query)[0]
    words = words_of(name)
    named_as_time = hints_at_a_time(words)
    kind: Kind = "other"
    doubt, example = None, seen["example"]
    if seen["clock"] or (packed_clocks and seen["packed_clock"] and named_as_time and not names_a_day(words)):
        kind = "clock"
    elif pa.types.is_temporal(arrow_type):
        kind = "day" if pa.types.is_date(arrow_type) else "instant"
    # An id can look like a packed date or like seconds since 1970, so a number needs a telling name.
    elif seen["with_digits"] > _READABLE_SHARE * seen["filled"] and (named_as_time or not seen["number"]):
        kind, doubt, example = _time_kind(db, name, place)
    promises_times = seen["like_times"] > _READABLE_SHARE * seen["filled"] or (
        names_a_time(words) and (seen["with_a_digit"] or names_a_time(words.split()[-1]))
    )
    orders: tuple[DateOrder, ...] = ("day-first", "month-first")
    return Profile(
        name=name,
        words=words,
        kind=kind,
        is_unique=seen["different"] == seen["filled"] > 0,
        is_complete=seen["filled"] == len(column),
        is_whole_number=bool(seen["whole"]),
        sorts_by_time=pa.types.is_temporal(arrow_type) or bool(seen["sortable"]),
        date_order_doubt=doubt,
        date_orders=frozenset(order for order in orders if kind != "other" and not doubt and seen[order]),
        has_short_years=bool(seen["short_years"]),
        unread_time=example[:100] if kind == "other" and promises_times and example else None,
        awaits_times=not seen["filled"] and names_a_time(words),
        few_values=frozenset(distinct_values(column[name]) if seen["different"] <= _FEW_VALUES else ()),
        numbers_read_as_times=bool(
            kind == "other" and seen["number_like_a_time"] and _time_kind(db, name, place)[0] != "other"
        ),
        year_first_example=_dotted_year_first(db, name) if seen["short_years"] and not doubt else None,
        cells=column[name],
    )


def _dotted_year_first(db: duck.Connection, name: str) -> str | None:
    cells = f"(select trim({quote_identifier(name)}::varchar) as _text from sample)"
    dotted = rf"(from {cells} where regexp_matches(_text, '^\d\d\.\d\d?\.\d\d\b'))"
    return year_first_example(db, dotted, trust_dots=False)


def _time_kind(db: duck.Connection, name: str, place: str) -> tuple[Kind, str | None, str | None]:
    """Returns the column's kind, any doubt about the order within its dates, and a value that is not a time."""
    doubt = None
    try:
        reading = read_times(db, "sample", name, zone="UTC", date_order=None, place=place)
    except DataError as error:
        doubt = str(error)
        order: DateOrder = "year-first" if "year-first" in doubt else "day-first"
        reading = read_times(db, "sample", name, zone="UTC", date_order=order, place=place)
    query = f"""
        select count({reading.instant}) as times, count(*) filter ({reading.unreadable}) as unreadable,
               count(*) filter ({reading.date_only}) as days,
               min({quote_identifier(name)}::varchar) filter ({reading.unreadable}) as example
        from sample"""
    times, unreadable, days, example = duck.rows(db, query)[0].values()
    if not doubt and times <= _READABLE_SHARE * (times + unreadable):
        return "other", None, example
    return "day" if days >= times else "instant", doubt, example
