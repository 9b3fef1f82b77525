import os
import signal
import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.sources.sql_support import load, opened, read
from tracemill.errors import DataError, SourceError, SourceUnavailableError
from tracemill.sources.conditions import Compare, Verbatim

SPLIT = {"chunk_rows": 500, "connections": 3}
READERS = "from pg_stat_activity where application_name = 'tracemill' and datname = current_database()"
NUMBERS = "select i as id, md5(i::text) as digest from generate_series(1, 10000) i"
DIGITS_45 = "1234567890" * 4 + ".12345"
VALUES = [
    ("numeric(45,5)", DIGITS_45, DIGITS_45),
    ("numeric", "NaN", "NaN"),
    ("numeric(38,10)", "-0.0000000001", Decimal("-0.0000000001")),
    ("numeric(12,2)", "0", Decimal(0)),
    ("numeric(2,-3)", "12000", Decimal(12000)),
    ("numeric(2,5)", "0.00012", Decimal("0.00012")),
    ("price", "1.50", Decimal("1.50")),
    ("money", "1234.56", Decimal("1234.56")),
    ("real", "0.5", 0.5),
    ("timestamptz", "2024-06-01 12:00+02", datetime(2024, 6, 1, 10, tzinfo=UTC)),
    ("time", "10:00:00.5", "10:00:00.500000"),
    ("interval", "1 month 2 hours", "1 mon 02:00:00"),
    ("uuid", "00000000-0000-0000-0000-00000000000a", "00000000-0000-0000-0000-00000000000a"),
    ("jsonb", '{"a":1}', '{"a": 1}'),
    ("mood", "fine", "fine"),
    ("int[]", "{1,NULL}", "[1,null]"),
    ("daterange", "[2024-01-02,2024-03-04)", "[2024-01-02,2024-03-04)"),
    ("bit(3)", "101", "101"),
    ("inet", "10.0.0.1", "10.0.0.1"),
    ("bytea", "\\x00ff", b"\x00\xff"),
    ("point", "(1,2)", "(1,2)"),
]


def test_types_do_not_depend_on_the_servers_settings(postgres):
    postgres.execute(f"""
        create domain amount as numeric(6,2); create domain price as amount; create type mood as enum ('fine');
        create table t ({", ".join(f"c{i} {kind}" for i, (kind, _, _) in enumerate(VALUES))});
        insert into t values ({", ".join(f"'{text}'" for _, text, _ in VALUES)}); insert into t default values;
        alter database {postgres.name} set timezone = 'Asia/Tokyo';
        alter database {postgres.name} set datestyle = 'German';
        alter database {postgres.name} set intervalstyle = 'iso_8601'""")
    with opened(postgres) as source:
        filled, empty = read(source, "t").table.to_pylist()
        assert list(filled.values()) == [value for _, _, value in VALUES]
        assert set(empty.values()) == {None}
        for column in source.describe("t").columns:
            value = Decimal(DIGITS_45) if column.name == "c0" else filled[column.name]
            if not isinstance(value, bytes):
                assert len(read(source, "t", Compare(column.name, "=", value)).table) == 1, column


def test_infinite_times_are_clamped_and_counted(postgres):
    postgres.execute("""create table t as select v::date as d, v::timestamp as t, v::timestamptz as z
        from unnest(array['-infinity', 'infinity', '294270-01-01', '9999-12-31', null]) v""")
    got = load(postgres, "t", chunk_rows=2)
    assert got.values("d") == [date.min, date.max, date.max, date.max, None]
    assert got.values("t") == [datetime.min, datetime.max, datetime.max, datetime(9999, 12, 31), None]
    assert got.values("z")[:2] == [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)]
    assert [warning[:25] for warning in got.warnings] == [f"t, column '{name}': 3 infinite" for name in "dtz"]


def test_nan_in_a_decimal_is_named(postgres):
    postgres.execute("create table t (id int primary key, a numeric(5,2)); insert into t values (1, 1), (2, 'NaN')")
    with pytest.raises(DataError, match=r"(?i)t, row with id = 2, column 'a': 'nan'"):
        load(postgres, "t")


def test_schemas_comments_and_letter_case(postgres):
    postgres.execute("""create schema s; create table s.ab (id int); create table s."AB" (other int);
        comment on table s.ab is 'Purchase orders'; comment on column s.ab.id is 'Number'""")
    with opened(postgres) as source:
        assert [(table.name, table.description) for table in source.tables("purch*")] == [("s.ab", "Purchase orders")]
        assert source.describe("s.ab").columns[0].description == "Number"
        assert source.describe("s.AB").columns[0].name == "other"
        with pytest.raises(SourceError, match="could be"):
            source.describe("s.Ab")


@pytest.mark.parametrize(
    ("sql", "connections"),
    [
        (f"create table t as {NUMBERS}", 3),
        (f"create table t as {NUMBERS}; alter table t add primary key (digest, id)", 3),
        (f"create materialized view t as {NUMBERS}", 3),
        (f"create view t as {NUMBERS}", 1),
        (
            f"""create table t (id int, digest text) partition by range (id);
            create table t1 partition of t for values from (0) to (900); create table t2 partition of t default;
            insert into t {NUMBERS}""",
            3,
        ),
    ],
)
def test_ranges_give_every_row_once(postgres, sql, connections):
    postgres.execute(f"{sql}; analyze")
    seen = []

    def count():
        if not seen:
            seen.append(postgres.execute(f"select count(*) {READERS}")[0][0])

    got = load(postgres, "t", Verbatim("id > 1 or id < 0"), on_write=count, **SPLIT)
    assert sorted(got.values()) == list(range(2, 10001))
    assert seen[0] == connections


def test_ranges_share_the_snapshot(postgres):
    postgres.execute(f"create table t as {NUMBERS}; analyze t")
    with opened(postgres) as source:
        source.describe("t")
        postgres.execute("update t set id = -id")
        for _ in range(2):
            assert sorted(read(source, "t", **SPLIT).values()) == list(range(1, 10001))


def test_an_indexed_delta_scans_nothing(postgres):
    postgres.execute(f"create table t as {NUMBERS}; create index on t (id); analyze t")
    with opened(postgres) as source:
        got = read(source, "t", Compare("id", ">", 9900), chunk_rows=10, connections=3)
        [(query,)] = postgres.execute(f"select query {READERS}")
    assert got.values() == list(range(9901, 10001))
    assert "ctid" not in query


def test_a_killed_connection_can_be_retried(postgres):
    postgres.execute("create view t as select generate_series(1, 100000000) as id")
    with pytest.raises(SourceUnavailableError):
        load(postgres, "t", on_write=lambda: postgres.execute(f"select pg_terminate_backend(pid) {READERS}"))


def test_a_connection_killed_between_reads_can_be_retried(postgres):
    postgres.execute("create table t (id int)")
    with opened(postgres) as source:
        read(source, "t")
        postgres.execute(f"select pg_terminate_backend(pid, 5000) {READERS}")
        with pytest.raises(SourceUnavailableError):
            read(source, "t")


def test_an_error_in_the_middle_of_a_result_is_no_outage(postgres):
    postgres.execute(f"create table t as {NUMBERS}")
    with pytest.raises(SourceError, match="division by zero") as failure:
        load(postgres, "t", Verbatim("1 / (id - 9000) < 5"))
    assert not failure.value.retryable


def test_ctrl_c_ends_all_readers(postgres):
    postgres.execute(f"create table t as {NUMBERS}; analyze t")
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        load(postgres, "t", Verbatim("pg_sleep(600 + id) is not null"), **SPLIT)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("postgres-reader")]
