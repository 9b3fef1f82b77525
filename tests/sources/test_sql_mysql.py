from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.sources.sql_support import load, opened, read
from tracemill.errors import SettingsError, SourceUnavailableError
from tracemill.sources.conditions import AnyOf, Compare, IsNull, NotNull
from tracemill.sources.sql.generic import Generic
from tracemill.sources.sql.urls import resolve

DIGITS_45 = "1234567890" * 4 + ".12345"
VALUES = [
    ("bigint unsigned", "18446744073709551615", pa.decimal128(20, 0), 2**64 - 1),
    ("int unsigned", "4294967295", pa.int64(), 2**32 - 1),
    ("tinyint(3) zerofill", "9", pa.int16(), 9),
    ("decimal(45,5)", DIGITS_45, pa.string(), DIGITS_45),
    ("float", "16777215", pa.float32(), 16777215),
    ("bit(1)", "1", pa.bool_(), True),
    ("bit(64)", "18446744073709551615", pa.decimal128(20, 0), 2**64 - 1),
    ("year", "2024", pa.int16(), 2024),
    ("time(3)", "'-838:00:00.5'", pa.string(), "-838:00:00.500000"),
    ("time(3)", "'09:00'", pa.string(), "09:00:00"),
    ("set('a','b')", "'b,a'", pa.string(), "a,b"),
    ("json", "'[1]'", pa.string(), "[1]"),
    ("uuid", "'00000000-0000-0000-0000-00000000000a'", pa.string(), "00000000-0000-0000-0000-00000000000a"),
    ("blob", "x'00ff'", pa.binary(), b"\x00\xff"),
    ("point", "point(1, 2)", pa.string(), "POINT(1 2)"),
]


def test_types(mariadb):
    mariadb.execute(f"""create table t ({", ".join(f"c{i} {row[0]}" for i, row in enumerate(VALUES))}) comment 'All';
        insert into t values ({", ".join(row[1] for row in VALUES)})""")
    table = load(mariadb, f"{mariadb.name}.t").table
    assert [(column.type, column[0].as_py()) for column in table.columns] == [row[2:] for row in VALUES]
    with opened(mariadb) as source:
        assert source.describe("t").description == "All"


@pytest.mark.filterwarnings("ignore:Did not recognize type")
def test_unsigned_keys_compare_with_all_their_digits(mariadb):
    mariadb.execute(f"create table t (id bigint unsigned key); insert into t values ({2**64 - 2}), ({2**64 - 1})")
    last = Compare("id", ">=", Decimal(2**64 - 1))
    assert load(mariadb, "t", last).values() == [2**64 - 1]
    with closing(Generic(resolve(mariadb.url))) as source:
        assert read(source, "t", last).values() == [2**64 - 1]


def test_zero_dates_are_null_in_chunks_and_conditions(mariadb):
    mariadb.execute("""set sql_mode = ''; create table t (id int, d date not null, t datetime, z timestamp null);
        insert into t values (1, 0, 0, 0), (2, '2024-00-00', '2024-05-00 10:00', null),
                             (3, '2024-05-01', '2024-05-01', '2024-05-01')""")
    got = load(mariadb, "t", chunk_rows=1)
    assert got.values("d") == [None, None, date(2024, 5, 1)]
    assert got.warnings == [f"t, column '{c}': {n} zero dates became NULL." for c, n in zip("dtz", "221", strict=True)]
    for column, unset, others in (("d", [1], [2, 3]), ("t", [1], [2, 3]), ("z", [1, 2], [3])):
        assert load(mariadb, "t", IsNull(column)).values() == unset
        assert load(mariadb, "t", NotNull(column)).values() == others
        assert load(mariadb, "t", Compare(column, "<", date(2030, 1, 1))).values() == others


@pytest.mark.parametrize("kind", ["date", "datetime not null", "timestamp null"])
def test_a_delta_uses_the_cursors_index(mariadb, kind):
    mariadb.execute(f"""set sql_mode = ''; create table t (id int key, note text, changed {kind}, index (changed));
        insert into t select seq, '', if(seq = 1, 0, date '2000-01-01' + interval seq day) from seq_1_to_5000""")

    def rows_scanned():
        return int(mariadb.execute("show global status like 'Handler_read_rnd_next'")[0][1])

    before = rows_scanned()
    got = load(mariadb, "t", AnyOf((Compare("changed", ">=", date(2013, 9, 9)), IsNull("changed"))))
    assert sorted(got.values()) == [1, 5000]
    assert rows_scanned() - before < 5000


def test_timestamps_are_instants_whatever_the_servers_zone(mariadb):
    mariadb.execute("""set time_zone = '+09:00'; create table t (z timestamp, t datetime);
        insert into t values ('2024-01-01 09:00', '2024-01-01 09:00'); set global time_zone = '-05:00'""")
    midnight = datetime(2024, 1, 1, tzinfo=UTC)
    try:
        got = load(mariadb, "t", Compare("z", "=", midnight))
    finally:
        mariadb.execute("set global time_zone = default")
    assert got.table.to_pylist() == [{"z": midnight, "t": datetime(2024, 1, 1, 9)}]


def test_a_killed_connection_can_be_retried(mariadb):
    mariadb.execute("create view t as select seq as id from seq_1_to_100000000")

    def kill():
        others = "select id from information_schema.processlist where db = database() and info like 'SELECT `id`%'"
        for (connection,) in mariadb.execute(others):
            mariadb.execute(f"kill {connection}")

    with pytest.raises(SourceUnavailableError):
        load(mariadb, "t", on_write=kill)


def test_a_password_may_hold_any_character(mariadb):
    mariadb.execute(f"""create table t (id int); insert into t values (1);
        grant select on t to {mariadb.name}@'127.0.0.1' identified by 'pä€'""")
    assert load(replace(mariadb, user=f"{mariadb.name}:pä€"), "t").values() == [1]


@pytest.mark.parametrize("option", ["sslmode=require", "connect_timeout=soon", "ssl_ca=absent.pem"])
def test_an_unusable_option_is_explained(mariadb, option):
    with pytest.raises(SettingsError, match="an option that PyMySQL cannot use"):
        load(replace(mariadb, name=f"{mariadb.name}?{option}"), "t")
