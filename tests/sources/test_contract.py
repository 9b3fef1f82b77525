"""What holds for every kind of source. Where a kind has a gap (see `shops.KINDS`), the test is expected to fail."""

import threading
from datetime import date, datetime
from decimal import Decimal

import pytest

from tests.sources.shops import KINDS, ORDER_TYPES, ORDERS
from tests.sources.sql_support import read
from tracemill.errors import RunCancelledError, SourceError
from tracemill.sources.conditions import AllOf, AnyOf, Compare, HasParent, IsNull, NotNull, Verbatim
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN, FileSource
from tracemill.sources.sql.syntax import Syntax


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(scope="module")
def shop(kind, request, tmp_path_factory):
    yield from kind.stock(request.getfixturevalue, tmp_path_factory.mktemp("shop"))


@pytest.fixture
def source(shop):
    with shop.open() as source:
        yield source


@pytest.fixture
def needs(kind, request):
    def expect_failure_without(*promises):
        for promise in kind.gaps.keys() & promises:
            request.applymarker(pytest.mark.xfail(reason=kind.gaps[promise]))

    return expect_failure_without


@pytest.fixture
def ids(shop, source):
    def of(table, condition=None):
        return sorted(read(source, shop.table(table), condition, columns=("id",)).table[0].to_pylist())

    return of


def own_columns(source, chunk):
    return chunk.drop_columns([FILE_COLUMN, ROW_COLUMN]) if isinstance(source, FileSource) else chunk


def rows(table):
    return sorted(tuple(row.values()) for row in table.to_pylist())


def test_types_are_declared_and_values_are_exact(shop, source):
    table = read(source, shop.table("orders"), columns=("id", "amount", "due")).table
    assert own_columns(source, table).schema.types == [ORDER_TYPES[name] for name in ("id", "amount", "due")]
    assert rows(own_columns(source, table))[:2] == [(id, amount, due) for id, _, amount, due, _ in ORDERS[:2]]
    notes = read(source, shop.table("orders"), columns=("id", "note")).table
    assert rows(own_columns(source, notes))[:2] == [order[:2] for order in ORDERS[:2]]


def test_microseconds_and_nulls_arrive(shop, source, needs):
    needs("nulls")
    table = own_columns(source, read(source, shop.table("orders")).table)
    assert (table.schema.types, rows(table)) == (list(ORDER_TYPES.values()), ORDERS)


def test_chunks_keep_their_size_and_schema(shop, source):
    chunks = read(source, shop.table("orders"), columns=("AMOUNT", "id"), chunk_rows=2).chunks
    assert max(map(len, chunks)) <= 2 and sum(map(len, chunks)) == 3
    described = source.describe(shop.table("orders")).schema(["amount", "id"])
    assert {own_columns(source, chunk).schema for chunk in chunks} == {described}


def test_an_empty_table_with_awkward_names_gives_one_chunk(shop, source):
    [chunk] = read(source, shop.table("order")).chunks
    assert (len(chunk), tuple(own_columns(source, chunk).column_names)) == (0, shop.awkward_columns)


def test_tables_are_listed_by_pattern_and_unknown_names_refused(shop, source):
    found = {table.name.lower() for table in source.tables("*ORDERS*")}
    assert shop.table("orders") in found and shop.table("basket") not in found
    with pytest.raises(SourceError, match=r"(?i)oredrs"):
        source.describe(shop.table("oredrs"))
    with pytest.raises(SourceError, match=r"(?i)Did you mean 'amount'"):
        read(source, shop.table("orders"), columns=("amuont",))


def test_views_and_keys_are_found_in_any_letter_case(source, ids, needs):
    needs("catalog")
    assert [name.lower() for name in source.describe("Items").primary_key] == ["order_id", "line"]
    assert "open_orders" in {table.name.lower() for table in source.tables()}
    assert ids("open_orders") == [3]


def test_a_mistyped_table_gets_a_suggestion(shop, source, needs):
    needs("suggestions")
    with pytest.raises(SourceError, match=r"(?i)Did you mean 'basket"):
        source.describe(shop.table("baskte"))


def test_conditions(shop, source, ids, needs):
    needs("conditions")
    for condition, expected in [
        (Compare("due", "=", date(2024, 2, 29)), [2]),
        (Compare("due", "<", date(2024, 2, 29)), [1]),
        (Compare("amount", ">", Decimal("999999999.98")), [2]),
        (Compare("note", "=", "it's ü"), [2]),
        (Compare("note", "=", "\\' or 1=1 -- "), []),
        (IsNull("due"), [3]),
        (NotNull("due"), [1, 2]),
        (AnyOf((IsNull("due"), Compare("id", "<=", 1))), [1, 3]),
        (AllOf((Verbatim("id = 1 or id = 2"), Compare("id", ">", 1))), [2]),
    ]:
        assert ids("orders", condition) == expected, condition
    assert len(read(source, shop.table("order"), NotNull(shop.awkward_columns[1])).table) == 0


def test_times_compare_to_the_microsecond(ids, needs):
    needs("conditions", "nulls")
    second = datetime(2024, 1, 1, 10, 0, 0, 2)
    assert ids("orders", Compare("changed", ">=", second)) == [2]
    assert ids("orders", Compare("changed", "<", second)) == [1]
    assert ids("orders", IsNull("changed")) == [3]


def test_a_where_reaches_the_source_as_written(ids):
    assert ids("orders", Verbatim("note like '50% :off;' or id = 3")) == [1, 3]


def test_a_where_may_be_pasted_from_a_query(ids, needs):
    needs("pasted SQL")
    assert ids("orders", Verbatim("orders.note like '50% :off;';")) == [1]
    assert ids("orders", AllOf((Verbatim("id = 1 or id = 2 -- why (not"), Compare("id", ">", 1)))) == [2]
    assert ids("items", HasParent("orders", (("order_id", "id"),), Verbatim("orders.amount > 1"))) == [21]


@pytest.mark.parametrize("has_row_values", [True, False])
def test_parents_nest(ids, monkeypatch, has_row_values, needs):
    needs("conditions")
    monkeypatch.setattr(Syntax, "has_row_values", has_row_values)
    of_order = HasParent("orders", (("order_id", "id"),), Verbatim("id = 2 and amount > 1"))
    by = (("of_order", "order_id"), ("of_line", "line"))
    assert ids("parts", HasParent("items", by, of_order)) == [211]
    assert ids("parts", HasParent("items", by, None)) == [111, 121, 211]


def test_a_bad_where_is_refused_and_the_source_stays_usable(ids):
    for where in ("1 = 1); delete from orders; select (1", "missing = 1", "id = = 1"):
        with pytest.raises(SourceError) as refusal:
            ids("orders", Verbatim(where))
        assert not refusal.value.retryable
    assert ids("orders") == [1, 2, 3]


def test_a_where_cannot_escape_the_conditions_beside_it(ids, needs):
    needs("conditions")
    with pytest.raises(SourceError):
        ids("orders", AllOf((Verbatim("id = 1) or (id = 2"), Compare("id", ">", 1))))


def test_reads_share_one_snapshot_until_close(shop, source, ids, needs):
    needs("snapshot")
    ids("orders")
    shop.empty_basket()
    assert ids("basket") == [1]
    source.close()
    assert ids("basket") == []


def test_what_the_sink_raises_ends_the_read(shop, source):
    def fail():
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        read(source, shop.table("orders"), on_write=fail, chunk_rows=1)


def test_interrupt_ends_a_blocked_read(shop, source, ids, needs):
    needs("waiting")
    source.describe(shop.table("orders"))
    timer = threading.Timer(0.3, source.interrupt)
    with shop.stalled() as condition, pytest.raises(RunCancelledError):
        timer.start()
        ids("orders", condition)
    timer.join()
