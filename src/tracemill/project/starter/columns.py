"""What a column's name and first values say about it."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

import pyarrow as pa

from tracemill import duck
from tracemill.errors import DataError
from tracemill.settings import DateOrder
from tracemill.timetext import read_times

Kind = Literal["instant", "day", "clock", "other"]

_TIME_WORD = re.compile(r"time|date|datum|zeit|stamp|\b(at|on|am|ts|day|tag|start|end)$")
_NO_MONTH = r"(1[3-9]|2\d|3[01])"
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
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
    """Whether a database that compares two values finds the later one greater."""
    doubt: str | None
    """Why day and month cannot be told apart."""
    date_orders: frozenset[DateOrder]
    """Those in which a value such as 13/01/2024 is written."""

    def is_named(self, pattern: str) -> bool:
        """Whether the name, with its words run together, matches."""
        return re.fullmatch(pattern, self.words.replace(" ", "")) is not None


def words_of(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold().translate(_UMLAUTS)
    return " ".join(re.findall(r"[^\W_]+", spaced))


def profile(sample: pa.Table, place: str) -> list[Profile]:
    with duck.connect() as db:
        return [_profile(db, sample.select([name]), place) for name in sample.column_names]


def _profile(db: duck.Connection, column: pa.Table, place: str) -> Profile:
    name, arrow_type = column.field(0).name, column.field(0).type
    db.register("sample", column)
    query = rf"""
        select count(cell) as filled, count(distinct cell) as different,
               bool_and(regexp_full_match(cell, '-?\d{{1,18}}')) as whole,
               bool_and(regexp_full_match(cell, '[-+]?\d*[.,]?\d+')) as number,
               bool_and(regexp_full_match(cell, '\d{{5,6}}')) as packed_clock,
               bool_and(regexp_full_match(cell, '(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?')) as clock,
               bool_and(regexp_full_match(cell, '\d{{4}}-\d\d-\d\d([T ][\d:.]+)?|\d{{8}}')) as sortable,
               bool_or(regexp_matches(cell, '^{_NO_MONTH}[/-]\d\d?[/-]')) as "day-first",
               bool_or(regexp_matches(cell, '^\d\d?[/-]{_NO_MONTH}[/-]')) as "month-first",
               count(*) filter (regexp_matches(cell, '\d.*\d.*\d.*\d')) as with_digits
        from (select nullif(trim({duck.name(name)}::varchar), '') as cell from sample)"""
    seen = duck.rows(db, query)[0]
    words = words_of(name)
    named_as_time = _TIME_WORD.search(words) is not None
    kind: Kind = "other"
    doubt = None
    if seen["clock"] or (seen["packed_clock"] and named_as_time):
        kind = "clock"
    elif pa.types.is_temporal(arrow_type):
        kind = "day" if pa.types.is_date(arrow_type) else "instant"
    # An id can look like a packed date or like seconds since 1970, so a number needs a telling name.
    elif seen["with_digits"] > _READABLE_SHARE * seen["filled"] and (named_as_time or not seen["number"]):
        kind, doubt = _time_kind(db, name, place)
    return Profile(
        name=name,
        words=words,
        kind=kind,
        is_unique=seen["different"] == seen["filled"] > 0,
        is_complete=seen["filled"] == len(column),
        is_whole_number=bool(seen["whole"]),
        sorts_by_time=pa.types.is_temporal(arrow_type) or bool(seen["sortable"]),
        doubt=doubt,
        date_orders=frozenset(order for order in get_args(DateOrder) if kind != "other" and seen[order]),
    )


def _time_kind(db: duck.Connection, name: str, place: str) -> tuple[Kind, str | None]:
    doubt = None
    try:
        reading = read_times(db, "sample", name, zone="UTC", date_order=None, place=place)
    except DataError as error:
        doubt = str(error)
        reading = read_times(db, "sample", name, zone="UTC", date_order="day-first", place=place)
    query = f"""
        select count({reading.instant}) as times, count(*) filter ({reading.unreadable}) as unreadable,
               count(*) filter ({reading.date_only}) as days
        from sample"""
    times, unreadable, days = duck.rows(db, query)[0].values()
    if not doubt and times <= _READABLE_SHARE * (times + unreadable):
        return "other", None
    return "day" if days >= times else "instant", doubt
