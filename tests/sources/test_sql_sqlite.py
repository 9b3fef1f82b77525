import re
from datetime import datetime
from decimal import Decimal

import pytest

from tests.sources.sql_support import SqliteFile, load, read
from tracemill.errors import DataError, SourceError
from tracemill.sources.conditions import Compare, IsNull
from tracemill.sources.sql import open_database


@pytest.fixture
def sqlite(tmp_path):
    return SqliteFile(tmp_path / "a b.db")


def fill(sqlite, declared, *values):
    rows = ", ".join(f"({value})" for value in values)
    sqlite.execute(f"create table t (id integer primary key, v {declared}); insert into t (v) values {rows}")


def test_the_path_is_relative_to_the_project_and_never_created(sqlite, tmp_path):
    source = open_database("sqlite:///a b.db", tmp_path)
    with pytest.raises(SourceError, match="no SQLite database"):
        source.tables()
    assert not sqlite.path.exists()
    fill(sqlite, "int", 7)
    assert read(source, "t").values("v") == [7]
    source.close()


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("integer", "'n/a'"),
        ("integer", "1.5"),
        ("integer", "'0x10'"),
        ("real", "''"),
        ("decimal(5,2)", "1.234"),
        ("decimal(5,2)", "1234"),
        ("numeric", "'n/a'"),
        ("boolean", "2"),
        ("datetime", "'yesterday'"),
        ("datetime", "1700000000"),
        ("date", "'2024-02-30'"),
        ("date", "'2024-01-01 10:00'"),
    ],
)
def test_a_value_that_does_not_fit_is_named(sqlite, declared, value):
    fill(sqlite, declared, "null", "null", value, "null")
    with pytest.raises(DataError, match=re.escape(f"t, row with id = 3, column 'v': {value} does not fit")):
        load(sqlite, "t")


@pytest.mark.parametrize(
    ("declared", "stored", "loaded"),
    [
        ("", ["1", "0.1 + 0.2", "'x'"], ["1", "0.30000000000000004", "x"]),
        ("decimal(20,2)", ["9007199254740993", "0.1"], [9007199254740993, Decimal("0.1")]),
        ("decimal(12,6)", ["1", "0.00001", "1e5"], [1, Decimal("0.00001"), 100000]),
        ("numeric", ["1", "2.5"], ["1", "2.5"]),
        ("boolean", ["1", "'false'"], [True, False]),
        ("blob", ["x'ff'", "'a'", "1"], [b"\xff", b"a", b"1"]),
    ],
)
def test_mixed_storage_classes(sqlite, declared, stored, loaded):
    fill(sqlite, declared, *stored)
    assert load(sqlite, "t").values("v") == loaded


def test_times_are_read_and_compared_as_instants(sqlite):
    ten = datetime(2024, 1, 1, 10)
    spellings = ["2024-01-01 10:00", "2024-01-01T10:00:00Z", "2024-01-02T00:00:00+14:00", "2023-12-31 23:00:00 -1100"]
    spellings += ["2024-01-01 10:00:00.000000000 UTC", "2024-01-01T09:59:59.999999", "2024-01-01", "0000-00-00"]
    fill(sqlite, "timestamp", *map(repr, spellings))
    earlier = [datetime(2024, 1, 1, 9, 59, 59, 999999), datetime(2024, 1, 1)]
    assert load(sqlite, "t").values("v") == [ten] * 5 + earlier + [None]
    assert load(sqlite, "t", Compare("v", ">=", ten)).values() == [1, 2, 3, 4, 5]
    assert load(sqlite, "t", Compare("v", "<", ten)).values() == [6, 7]
    assert load(sqlite, "t", IsNull("v")).values() == [8]


def test_a_delta_does_not_skip_an_unreadable_time(sqlite):
    fill(sqlite, "timestamp", 1700000000)
    with pytest.raises(DataError, match="1700000000"):
        load(sqlite, "t", Compare("v", ">=", datetime(2020, 1, 1)))
