import pytest

from tracemill import duck
from tracemill.errors import DataError
from tracemill.timetext import read_times

DB = duck.connect()


def read(*cells, clock=None, zone="UTC", date_order=None):
    """Cells are SQL. Gives each row's time in UTC, marked if it is a day alone."""
    values = ", ".join(f"({number}, {cell}, {clock or 'null'})" for number, cell in enumerate(cells))
    relation = f'(values {values}) as t(number, "when", clock)'
    times = read_times(
        DB, relation, "when", clock_column=clock and "clock", zone=zone, date_order=date_order, place="log.csv"
    )
    shown = f"{times.instant}::timestamp::varchar || if({times.date_only}, ' day', '')"
    query = f"select if({times.unreadable}, 'unreadable', {shown}) as shown from {relation} order by number"
    return [row["shown"] for row in duck.rows(DB, query)]


SPELLINGS = {
    "2024-01-04 10:15:00": [
        *("2024-01-04T10:15:00", "2024-01-04 10:15", "2024-01-04T10:15Z", "2024-01-04T11:15:00+01:00"),
        *("2024-01-04 05:15:00 -0500", "2024-01-04 10:15:00 UTC", "2024/01/04 10:15:00.000", " 2024-1-4 10:15\t"),
        *("04.01.2024 10:15", "4.1.24 10:15", "4 Jan 2024 10:15", "Jan 4, 2024, 10:15 am", "20240104101500"),
        *("04-JAN-24 10.15.00.000000 AM", "Thu, 04 Jan 2024 10:15:00 GMT", "20240104T101500Z", "1704363300"),
        "1704363300000",
    ],
    "2024-01-04 10:15:00.25": ["2024-01-04 10:15:00.25", "04.01.2024 10:15:00,250", "1704363300.25"],
    "2024-01-04 00:05:00": ["January 4, 2024 12:05 AM"],
    "2024-01-04 12:05:00": ["2024-01-04 12:05\u202fPM"],
    "2024-01-04 00:00:00 day": ["2024-01-04", "20240104", "04.01.2024", "04-JAN-24"],
    "1999-12-31 00:00:00 day": ["31/12/99"],
    None: ["", " ", "00000000", "0000-00-00", "00.00.0000"],
    "unreadable": [
        *("epoch", "infinity", "soonish", "2024-02-30", "2024-01-04 25:00", "2024-01-04 13:00 PM", "45295", "2024"),
        *("2024-01-04 10:00+99", "2024-01-04 10:00 CET", "0000-01-01", "4 Janx 2024", "13/13/2024"),
    ],
}
CASES = [(text, expected) for expected, texts in SPELLINGS.items() for text in texts]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_spelling(text, expected):
    assert read(duck.text(text), "null") == [expected, None]


def test_all_spellings_in_one_column():
    assert read(*(duck.text(text) for text, _ in CASES)) == [expected for _, expected in CASES]


@pytest.mark.parametrize("local", ["'2024-07-04 10:00'", "'04.07.2024 10:00'"])
def test_only_times_without_an_offset_are_in_the_zone(local):
    times = read(local, "'2024-07-04 10:00-01:00'", "'2024-07-04'", zone="Europe/Berlin")
    assert times == ["2024-07-04 08:00:00", "2024-07-04 11:00:00", "2024-07-03 22:00:00 day"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("timestamptz '2024-01-04 10:00Z'", "2024-01-04 10:00:00"),
        ("timestamp '2024-01-04 10:00'", "2024-01-04 09:00:00"),
        ("'2024-01-04 10:00'::timestamp_ns", "2024-01-04 09:00:00"),
        ("'2024-01-04 10:00'::timestamp_s", "2024-01-04 09:00:00"),
        ("timestamp 'infinity'", "unreadable"),
        ("date '2024-01-04'", "2024-01-03 23:00:00 day"),
        ("20240104", "2024-01-03 23:00:00 day"),
        ("1704363300", "2024-01-04 10:15:00"),
        ("0", None),
    ],
)
def test_typed_column(cell, expected):
    assert read(cell, "null", zone="Europe/Berlin") == [expected, None]


def test_day_and_month_are_settled_by_the_setting_or_the_column():
    assert read("'04/01/24'", date_order="day-first") == ["2024-01-04 00:00:00 day"]
    assert read("'04/01/24'", "'13/01/24'", date_order="month-first") == ["2024-04-01 00:00:00 day", "unreadable"]
    assert read("'04-01-2024'", "'13-01-2024'")[0] == "2024-01-04 00:00:00 day"
    assert read("'4/1/2024'", "'1/13/2024'")[0] == "2024-04-01 00:00:00 day"
    assert read("'04/04/2024'") == ["2024-04-04 00:00:00 day"]


@pytest.mark.parametrize("cells", [["'04/01/2024'"], ["'13/01/2024'", "'01/13/2024'"]])
def test_unsettled_day_and_month_are_refused(cells):
    with pytest.raises(DataError, match=rf"^log\.csv.*{cells[0]}.*date_order"):
        read(*cells)


@pytest.mark.parametrize("day", ["'20240104'", "date '2024-01-04'", "timestamp '2024-01-04'"])
@pytest.mark.parametrize(
    ("clock", "expected"),
    [
        ("time '10:15'", "2024-01-04 10:15:00"),
        ("'10:15'", "2024-01-04 10:15:00"),
        ("'10:15:00.5'", "2024-01-04 10:15:00.5"),
        ("'101500'", "2024-01-04 10:15:00"),
        ("1500", "2024-01-04 00:15:00"),
        ("'240000'", "2024-01-05 00:00:00"),
        ("'3:05 PM'", "2024-01-04 15:05:00"),
        ("' '", "2024-01-04 00:00:00 day"),
        ("null", "2024-01-04 00:00:00 day"),
        ("'noon'", "unreadable"),
        ("'256000'", "unreadable"),
    ],
)
def test_clock_column(day, clock, expected):
    assert read(day, "null", clock=clock) == [expected, None]


def test_a_column_of_full_times_has_no_date_only_rows():
    relation = "(select '2024-01-04 10:00' as time)"
    assert read_times(DB, relation, "time", zone="UTC", date_order=None, place="").date_only == "false"
