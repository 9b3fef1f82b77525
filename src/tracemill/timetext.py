"""Times as people and systems write them, turned into DuckDB expressions."""

from dataclasses import dataclass

from tracemill import duck
from tracemill.duck import Connection
from tracemill.errors import DataError
from tracemill.settings import DateOrder

# DuckDB's cast reads these forms as they stand. It never sees unchecked text: it would accept 'epoch' too.
_ISO_DAY = r"[1-9]\d{3}-\d\d-\d\d"
_ISO_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_ISO_LOCAL = f"{_ISO_DAY}[T ]{_ISO_CLOCK}"
_OFFSET = r"Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?"
_ISO_FORMS = {"local": _ISO_LOCAL, "offset": f"{_ISO_LOCAL}(?:{_OFFSET})", "day": _ISO_DAY}

_BLANK = r"[\s\pZ]"
_UNSET = rf"{_BLANK}*(?:0|0{{8}}|0{{14}}|00\.00\.0000|0000-00-00(?: 00:00:00(?:\.0+)?)?)?{_BLANK}*"
_CLOCK = rf"(\d\d?)[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?{_BLANK}*([AP]M)?"
_PACKED_CLOCK = r"(\d\d?)(\d\d)(\d\d)(?:\.(\d+))?()"
_CLOCK_PARTS = ("hour", "minute", "second", "fraction", "half")
_ZONE = rf"{_BLANK}*(UTC|GMT)?({_OFFSET})?"
_TIME = rf"(?:(?:T|:|,?{_BLANK}+){_CLOCK}{_ZONE})?"
_YEAR = r"(\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?"
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_MONTH_NAME = "(SEPT|" + "|".join(f"{month}|{month[:3]}" for month in _MONTHS.split()) + ")"
_EITHER_ORDER = rf"(\d\d?)[/-](\d\d?)[/-]{_YEAR}{_TIME}"
# From 2001 to 2033, where no date is written with the same digits.
_EPOCH = r"1\d{9}(?:\d{3}|\.\d+)?"

# Patterns for trimmed upper-case text, each with the order of its first three groups.
_SPELLINGS = {
    rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}": "ymd",
    rf"(\d\d?)\. ?(\d\d?)\. ?{_YEAR}{_TIME}": "dmy",
    rf"([1-9]\d{{3}})(\d\d)(\d\d)(?:[T ]?(\d\d):?(\d\d):?(\d\d)(?:\.(\d+))?(){_ZONE})?": "ymd",
    rf"{_WEEKDAY}(\d\d?)\.?[ /-]?{_MONTH_NAME}[.,]?[ /-]?{_YEAR}{_TIME}": "dMy",
    rf"{_WEEKDAY}{_MONTH_NAME}\.?[ -](\d\d?),?[ -]{_YEAR}{_TIME}": "Mdy",
}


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
    cell = duck.name(column)
    kind = _type(db, relation, cell)
    empty = f"{cell} is null"
    if kind == "DATE" or kind.startswith("TIMESTAMP"):
        finite = f"case when isfinite({cell}) then {cell} end"
        if kind == "TIMESTAMP WITH TIME ZONE":
            instant, local = finite, f"timezone({duck.text(zone)}, {finite})"
        else:
            local = f"try_cast({finite} as timestamp)"
            instant = _in_zone(local, zone)
        date_only = f"({cell} is not null)" if kind == "DATE" else "false"
    else:
        cell = f"{cell}::varchar"
        forms = _iso_forms(db, relation, cell)
        if "other" in forms:
            empty = f"{empty} or {_matches(cell, _UNSET)}"
            iso = _respelled(db, relation, column, date_order, place)
            instant = _let("_iso", iso, _instant("_iso", set(_ISO_FORMS), zone))
            date_only = f"coalesce(length({iso}) = 10, false)"
        else:
            iso = f"nullif({cell}, '')" if "blank" in forms else cell
            empty = f"{iso} is null"
            instant = _instant(iso, forms, zone)
            date_only = f"coalesce(strlen({cell}) = 10, false)" if "day" in forms else "false"
        local = f"try_cast({iso} as timestamp)"
    if clock_column is not None:
        clock, date_only = _read_clock(db, relation, duck.name(clock_column))
        instant = _in_zone(f"({local})::date + {clock}", zone)
    return TimeReading(f"({instant})", f"(not ({empty}) and ({instant}) is null)", date_only)


def _type(db: Connection, relation: str, cell: str) -> str:
    return str(duck.rows(db, f"describe select {cell} from {relation}")[0]["column_type"])


def _matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, '{pattern}')"


def _let(variable: str, value: str, body: str) -> str:
    """Works `value` out once. Inside a CASE, DuckDB would do so at every mention."""
    return f"list_transform([{value}], lambda {variable}: {body})[1]"


def _trimmed(cell: str) -> str:
    return f"upper(trim({cell}, ' ' || chr(9) || chr(10) || chr(13) || chr(160)))"


def _in_zone(local: str, zone: str) -> str:
    return f"make_timestamptz(epoch_us({local}))" if zone == "UTC" else f"timezone({duck.text(zone)}, {local})"


def _iso_forms(db: Connection, relation: str, cell: str) -> set[str]:
    branches = " ".join(f"when {_matches(cell, pattern)} then '{form}'" for form, pattern in _ISO_FORMS.items())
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


def _respelled(db: Connection, relation: str, column: str, date_order: DateOrder | None, place: str) -> str:
    """The cell as ISO text, with a branch for each spelling that the column holds. NULL if none fits."""
    cell = f"{duck.name(column)}::varchar"
    cells = f"(select {_trimmed(cell)} as _text from {relation})"
    patterns = [*_SPELLINGS, _EITHER_ORDER, _EPOCH]
    tests = " ".join(f"when {_matches('_text', pattern)} then {number}" for number, pattern in enumerate(patterns))
    found = duck.rows(db, f"select distinct case {tests} end as number from {cells} order by 1")
    branches = []
    for pattern in (patterns[row["number"]] for row in found if row["number"] is not None):
        if pattern == _EPOCH:
            micros = "try_cast(_text as decimal(20, 6)) * if(regexp_full_match(_text, '\\d{13}'), 1000, 1000000)"
            iso = f"make_timestamp(({micros})::bigint)::varchar || 'Z'"
        elif pattern == _EITHER_ORDER:
            order = date_order or _evident_order(db, cells, column, place)
            iso = _iso(pattern, "dmy" if order == "day-first" else "mdy")
        else:
            iso = _iso(pattern, _SPELLINGS[pattern])
        branches.append(f"when {_matches('_text', pattern)} then {iso}")
    return _let("_text", _trimmed(cell), f"case {' '.join(branches)} end") if branches else "null::varchar"


def _evident_order(db: Connection, cells: str, column: str, place: str) -> DateOrder:
    query = rf"""
        select min(_text) filter (a between 13 and 31 and b between 1 and 12) as day_first,
               min(_text) filter (b between 13 and 31 and a between 1 and 12) as month_first,
               min(_text) filter (a between 1 and 12 and b between 1 and 12 and a <> b) as either
        from (select _text, try_cast(regexp_extract(_text, '^\d+') as integer) as a,
                     try_cast(regexp_extract(_text, '^\d+.(\d+)', 1) as integer) as b
              from {cells} where {_matches("_text", _EITHER_ORDER)})"""
    day_first, month_first, either = duck.rows(db, query)[0].values()
    if day_first and month_first:
        doubt = f"{day_first!r} has the day first, but {month_first!r} the month"
    elif either and not (day_first or month_first):
        doubt = f"{either!r} could have the day or the month first"
    else:
        return "month-first" if month_first else "day-first"
    error = DataError(f"{place}, column {column!r}: {doubt}. Set `date_order` to day-first or month-first.")
    raise error.quoting(*(repr(value) for value in (day_first, month_first, either) if value), column=column)


def _with_parts(pattern: str, parts: tuple[str, ...], body: str) -> str:
    """`body` sees the groups of `pattern` in `_text` as the fields of `_part`."""
    return _let("_part", f"regexp_extract(_text, '^{pattern}$', {list(parts)})", body)


def _iso(pattern: str, order: str) -> str:
    # Two digits mean 1969 to 2068, as in POSIX.
    year = "if(length(_part.y) = 2, if(_part.y < '69', '20', '19') || _part.y, nullif(_part.y, '0000'))"
    short_names = [month[:3] for month in _MONTHS.split()]
    month = f"list_position({short_names}, left(_part.m, 3))::varchar" if "M" in order else "_part.m"
    offset = "if(_part.shift = '' and _part.utc <> '', 'Z', _part.shift)"
    day = f"{year} || '-' || lpad({month}, 2, '0') || '-' || lpad(_part.d, 2, '0')"
    body = f"{day} || if(_part.hour = '', '', ' ' || {_iso_clock()} || {offset})"
    return _with_parts(pattern, (*order.lower(), *_CLOCK_PARTS, "utc", "shift"), body)


def _iso_clock() -> str:
    hour = "try_cast(_part.hour as integer)"
    from_12 = f"{hour} % 12 + if(_part.half = 'PM', 12, 0)"
    of_24 = f"case when _part.half = '' then {hour} when {hour} <= 12 then {from_12} end"
    return f"({of_24}) || ':' || _part.minute || ':' || lpad(_part.second, 2, '0') || '.' || _part.fraction || '0'"


def _read_clock(db: Connection, relation: str, cell: str) -> tuple[str, str]:
    """The time of day (midnight if the cell is empty, NULL if it cannot be read), and whether the cell is empty."""
    kind = _type(db, relation, cell)
    if kind.startswith("TIME"):
        clock, empty = f"try_cast({cell} as time)", f"({cell} is null)"
    else:
        # As a number, 001500 has lost its zeros.
        is_number = "INT" in kind or kind.endswith(",0)")
        text = f"printf('%06d', try_cast({cell} as bigint))" if is_number else _trimmed(f"{cell}::varchar")
        branches = " ".join(
            f"when {_matches('_text', pattern)} then {_with_parts(pattern, _CLOCK_PARTS, _iso_clock())}"
            for pattern in (_CLOCK, _PACKED_CLOCK)
        )
        as_written = f"when {_matches('_text', _ISO_CLOCK)} then _text"
        clock = f"try_cast({_let('_text', text, f'case {as_written} {branches} end')} as time)"
        empty = f"(coalesce({text}, '') = '')"
    return f"if({empty}, time '00:00', {clock})", empty
