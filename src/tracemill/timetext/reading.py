"""Finds out how a column holds its times, and gives the SQL that reads them as instants."""

from dataclasses import dataclass

from tracemill import duck
from tracemill.duck import Connection, quote_identifier, quote_literal
from tracemill.settings import DateOrder
from tracemill.timetext.expressions import let, matches, trimmed
from tracemill.timetext.formats import BLANK, ISO_CLOCK, OFFSET, clock_as_iso, times_as_iso

# DuckDB's cast reads these forms as they stand. It never sees unchecked text: it would accept 'epoch' too.
_ISO_DAY = r"[1-9]\d{3}-\d\d-\d\d"
_ISO_LOCAL = f"{_ISO_DAY}[T ]{ISO_CLOCK}"
_ISO_FORMS = {"local": _ISO_LOCAL, "offset": f"{_ISO_LOCAL}(?:{OFFSET})", "day": _ISO_DAY}

_UNSET = (
    rf"{BLANK}*(?:0+(?:\.0+)?|00[./-]00[./-](?:00)?00|0000[./-]00[./-]00)(?: 00:00(?::00(?:\.0+)?)?)?{BLANK}*|{BLANK}*"
)


@dataclass(frozen=True)
class TimeReading:
    """The SQL expressions that read one column's times. They are valid for the rows that were examined."""

    instant: str
    """The time as TIMESTAMPTZ. It is NULL where the cell is empty or cannot be read."""
    unreadable: str
    """True where the cell holds something that is not a time. An unset SAP date counts as empty."""
    date_only: str
    """True where the cell gives a day and no time of day; `instant` is then that day's start. Exactly "false"
    if no row can."""
    sorts_by_day: bool = False
    """Whether the cells compare rightly with a day such as '2024-01-31'."""


def read_times(
    db: Connection,
    relation: str,
    column: str,
    *,
    clock_column: str | None = None,
    zone: str,
    date_order: DateOrder | None,
    place: str,
    declared: bool = False,
    days_later: int = 0,
) -> TimeReading:
    """Finds out how `column` of `relation` (anything that may follow FROM) formats its times.

    `clock_column` holds the time of day, where that has a column of its own, and `days_later` is then added to the
    date. Times with no offset are in `zone`.
    `declared` says that the user gave the column a date's type, so that even a bare 45306 is Excel's number for a day.
    Raises DataError, starting with `place`, if day, month and year cannot be told apart.
    """
    cell = quote_identifier(column)
    kind = _type(db, relation, cell)
    empty = f"{cell} is null"
    if sorts_by_day := kind == "DATE" or kind.startswith("TIMESTAMP"):
        finite = f"case when isfinite({cell}) then {cell} end"
        if kind == "TIMESTAMP WITH TIME ZONE":
            instant, local = finite, f"timezone({quote_literal(zone)}, {finite})"
        else:
            local = f"try_cast({finite} as timestamp)"
            instant = _in_zone(local, zone)
        date_only = f"({cell} is not null)" if kind == "DATE" else "false"
    else:
        cell = f"{cell}::varchar"
        forms = _iso_forms(db, relation, cell)
        sorts_by_day = kind == "VARCHAR" and "other" not in forms
        if "other" in forms:
            empty = f"{empty} or {matches(cell, _UNSET)}"
            iso = times_as_iso(db, relation, column, date_order=date_order, declared=declared, place=place)
            instant = let("_iso", iso, _instant("_iso", set(_ISO_FORMS), zone))
            date_only = f"coalesce(length({iso}) = 10, false)"
        else:
            iso = f"nullif({cell}, '')" if "blank" in forms else cell
            empty = f"{iso} is null"
            instant = _instant(iso, forms, zone)
            date_only = f"coalesce(strlen({cell}) = 10, false)" if "day" in forms else "false"
        local = f"try_cast({iso} as timestamp)"
    if clock_column is not None:
        clock, date_only = _read_clock(db, relation, quote_identifier(clock_column))
        instant = _in_zone(f"({local})::date + {days_later} + {clock}", zone)
    return TimeReading(f"({instant})", f"(not ({empty}) and ({instant}) is null)", date_only, sorts_by_day)


def _type(db: Connection, relation: str, cell: str) -> str:
    return str(duck.rows(db, f"describe select {cell} from {relation}")[0]["column_type"])


def _in_zone(local: str, zone: str) -> str:
    return f"make_timestamptz(epoch_us({local}))" if zone == "UTC" else f"timezone({quote_literal(zone)}, {local})"


def _iso_forms(db: Connection, relation: str, cell: str) -> set[str]:
    branches = " ".join(f"when {matches(cell, pattern)} then '{form}'" for form, pattern in _ISO_FORMS.items())
    query = f"""
        select distinct case {branches} when {cell} = '' then 'blank' else 'other' end as form
        from {relation} where {cell} is not null"""
    return {row["form"] for row in duck.rows(db, query)}


def _instant(iso: str, forms: set[str], zone: str) -> str:
    plain = _in_zone(f"try_cast({iso} as timestamp)", zone)
    with_offset = f"try_cast({iso} as timestamptz)"
    if "offset" not in forms:
        return plain
    if not forms & {"local", "day"}:
        return with_offset
    return f"case when regexp_matches({iso}, ':.*[Z+-]') then {with_offset} else {plain} end"


def _read_clock(db: Connection, relation: str, cell: str) -> tuple[str, str]:
    """Returns SQL for the time of day, and for whether the cell is empty.

    The time is midnight if the cell is empty, and NULL if it cannot be read.
    """
    kind = _type(db, relation, cell)
    if kind.startswith("TIME"):
        clock, empty = f"try_cast({cell} as time)", f"({cell} is null)"
    else:
        # As a number, 001500 has lost its zeros.
        is_number = "INT" in kind or kind.endswith(",0)")
        text = f"printf('%06d', try_cast({cell} as bigint))" if is_number else trimmed(f"{cell}::varchar")
        clock = f"try_cast({clock_as_iso(db, relation, text)} as time)"
        empty = f"(coalesce({text}, '') = '')"
    return f"if({empty}, time '00:00', {clock})", empty
