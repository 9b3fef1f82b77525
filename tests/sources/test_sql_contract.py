"""What holds for every database. `generic` is the SQLAlchemy path, on a real PostgreSQL."""

import threading
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.sources.sql_support import SqliteFile, load, opened, read
from tracemill.errors import RunCancelledError, SourceError
from tracemill.sources.conditions import AllOf, AnyOf, Compare, HasParent, IsNull, NotNull, Verbatim
from tracemill.sources.sql.generic import Generic
from tracemill.sources.sql.syntax import Syntax
from tracemill.sources.sql.urls import resolve

SHOP = """
    create table orders (id bigint primary key, note varchar(20), amount decimal(12,2), due date, changed {timestamp});
    insert into orders values
        (1, '50% :off;', 0.10, '2024-01-01', '2024-01-01 10:00:00.000001'),
        (2, 'it''s ü', 9999999999.99, '2024-02-29', '2024-01-01 10:00:00.000002'),
        (3, null, null, null, null);
    create table items (line bigint, order_id bigint, id bigint, primary key (order_id, line));
    insert into items values (1, 1, 11), (2, 1, 12), (1, 2, 21);
    create table parts (id bigint, of_order bigint, of_line bigint);
    insert into parts values (111, 1, 1), (121, 1, 2), (211, 2, 1), (221, 2, 2);
    create view open_orders as select id from orders where due is null;
    create table "Order" ("Select" bigint, "a ""b"" %s {{0}}" varchar(5));
"""


@pytest.fixture(params=["postgres", "mariadb", "sqlite", "generic"])
def kind(request):
    return request.param


@pytest.fixture
def database(kind, request, tmp_path):
    if kind == "sqlite":
        database = SqliteFile(tmp_path / "shop.db")
    else:
        database = request.getfixturevalue("mariadb" if kind == "mariadb" else "postgres")
    prelude, timestamp = ("set sql_mode = 'ANSI_QUOTES';", "datetime(6)") if kind == "mariadb" else ("", "timestamp")
    database.execute(prelude + SHOP.format(timestamp=timestamp))
    return database


@pytest.fixture
def source(kind, database):
    with closing(Generic(resolve(database.url))) if kind == "generic" else opened(database) as source:
        yield source


def test_types_come_from_the_catalog_and_values_are_exact(source):
    table = read(source, "orders").table
    assert table.schema.types == [pa.int64(), pa.string(), pa.decimal128(12, 2), pa.date32(), pa.timestamp("us")]
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        (1, "50% :off;", Decimal("0.10"), date(2024, 1, 1), datetime(2024, 1, 1, 10, 0, 0, 1)),
        (2, "it's ü", Decimal("9999999999.99"), date(2024, 2, 29), datetime(2024, 1, 1, 10, 0, 0, 2)),
        (3, None, None, None, None),
    ]


def test_chunks_keep_their_size_and_schema(source):
    chunks = read(source, "orders", columns=("AMOUNT", "id"), chunk_rows=2).chunks
    assert [len(chunk) for chunk in chunks] == [2, 1]
    assert {chunk.schema for chunk in chunks} == {source.describe("orders").schema(["amount", "id"])}


def test_an_empty_table_with_awkward_names_gives_one_chunk(source):
    [chunk] = read(source, "order", NotNull('a "b" %s {0}')).chunks
    assert (len(chunk), chunk.column_names) == (0, ["Select", 'a "b" %s {0}'])


def test_tables_views_and_keys_are_found(source):
    assert {"open_orders", "orders"} <= {table.name for table in source.tables("*ORDERS")}
    assert source.describe("ITEMS").primary_key == ("order_id", "line")
    assert read(source, "open_orders").values() == [3]
    with pytest.raises(SourceError, match="Did you mean 'items'"):
        source.describe("itmes")


def test_conditions(source):
    second = datetime(2024, 1, 1, 10, 0, 0, 2)
    for condition, ids in [
        (Compare("changed", ">=", second), [2]),
        (Compare("changed", "<", second), [1]),
        (Compare("due", "=", date(2024, 2, 29)), [2]),
        (Compare("amount", ">", Decimal("9999999999.98")), [2]),
        (Compare("note", "=", "it's ü"), [2]),
        (Compare("note", "=", "\\' or 1=1 -- "), []),
        (IsNull("changed"), [3]),
        (NotNull("due"), [1, 2]),
        (AnyOf((IsNull("due"), Compare("id", "<=", 1))), [1, 3]),
        (AllOf((Verbatim("id = 1 or id = 2 -- why (not"), Compare("id", ">", 1))), [2]),
        (Verbatim("orders.note like '50% :off;';"), [1]),
    ]:
        assert sorted(read(source, "orders", condition).values()) == ids, condition


@pytest.mark.parametrize("has_row_values", [True, False])
def test_parents_nest(source, monkeypatch, has_row_values):
    monkeypatch.setattr(Syntax, "has_row_values", has_row_values)
    of_order = HasParent("orders", (("order_id", "id"),), Verbatim("id = 2 and orders.amount > 1"))
    by = (("of_order", "order_id"), ("of_line", "line"))
    assert read(source, "parts", HasParent("items", by, of_order)).values() == [211]
    assert sorted(read(source, "parts", HasParent("items", by, None)).values()) == [111, 121, 211]


def test_a_bad_where_is_refused_and_the_source_stays_usable(source):
    for where in ("1 = 1); delete from orders; select (1", "1 = 1) or (1 = 1", "missing = 1", "id = = 1"):
        with pytest.raises(SourceError) as refusal:
            read(source, "orders", Verbatim(where))
        assert not refusal.value.retryable
    assert len(read(source, "orders").table) == 3


def test_reads_share_one_snapshot_until_close(source, database):
    read(source, "orders")
    database.execute("delete from items")
    assert len(read(source, "items").table) == 3
    source.close()
    assert len(read(source, "items").table) == 0


def test_what_the_sink_raises_ends_the_read(source):
    def fail():
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        read(source, "orders", on_write=fail, chunk_rows=1)


def test_interrupt_ends_a_blocked_read(source, kind):
    where = {
        "mariadb": "sleep(600) = 0",
        "sqlite": "id in (with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n)",
    }.get(kind, "pg_sleep(600) is not null")
    source.describe("orders")
    timer = threading.Timer(0.3, source.interrupt)
    timer.start()
    with pytest.raises(RunCancelledError):
        read(source, "orders", Verbatim(where))
    timer.join()


def test_a_where_cannot_write(postgres, mariadb):
    postgres.execute("create table t as select 1 id")
    postgres.execute("create function wipe() returns int language sql as 'delete from t; select 1'")
    mariadb.execute("create table t (id int); insert into t values (1); create table u (id int)")
    mariadb.execute("create function wipe() returns int begin delete from u; return 1; end")
    for database in (postgres, mariadb):
        with pytest.raises(SourceError, match=r"(?i)read.only"):
            load(database, "t", Verbatim("wipe() = 1"))
    with closing(Generic(resolve(postgres.url))) as source, pytest.raises(SourceError, match="read-only"):
        read(source, "t", Verbatim("wipe() = 1"))
