"""Every row once, in bounded calls, whatever the system's order and whoever writes meanwhile."""

import itertools
import random
import threading

import pytest

from tests.sap_server import SapServer
from tests.sources.sap_support import ITEMS, WIDE, items, rows, source_on, system, wide_row
from tests.sources.sql_support import read
from tracemill.errors import DataError, SourceError
from tracemill.sources.conditions import AllOf, AnyOf, Compare, HasParent, Verbatim
from tracemill.sources.sap import parents

SYSTEMS = {
    "modern": {},
    "says it sorts": {"ignores_sorting": True},
    "old": {"modern": False},
    "old, ascending": {"modern": False, "order": "ascending", "ignores_unknown_parameters": True},
    "old, descending": {"modern": False, "order": "descending", "empty_is_an_exception": True},
}
every_system = pytest.mark.parametrize("switches", SYSTEMS.values(), ids=SYSTEMS)


@every_system
def test_calls_are_bounded_and_grow_linearly(switches):
    with system(**switches) as (sap, source):
        for name, count in (("SMALL", 250), ("LARGE", 2500)):
            sap.add(name, ITEMS, items(count))
            got = read(source, name, chunk_rows=100, connections=3)
            assert rows(got) == items(count)
            assert [len(chunk) for chunk in got.chunks] == [100] * (count // 100) + [50] * (count == 250)
            calls = sap.reads_of(name)
            assert len(calls) <= 7 * count / 100
            assert {call.parameters["ROWCOUNT"] for call in calls} == {"101"}
            assert not any("ROWSKIPS" in call.parameters for call in calls)


def test_a_sorting_system_is_asked_twice_a_block_and_a_small_table_once():
    with system() as (sap, source):
        sap.add("EKPO", ITEMS, random.Random(1).sample(items(1000), 1000))
        read(source, "EKPO", chunk_rows=100)
        assert len(sap.reads_of("EKPO")) == 1 + 2 * 10
        read(source, "EKPO", chunk_rows=1000)
        assert len(sap.reads_of("EKPO")) == 22


@every_system
def test_a_table_being_written_gives_each_lasting_row_once_and_whole(switches):
    chance, doomed = random.Random(2), list(range(1, 400, 4))
    chance.shuffle(doomed)

    def write(call):
        sap.insert("WIDE", [wide_row(chance.randrange(100) * 4 + 2)])
        sap.execute("delete from WIDE where ID = ?", [f"{doomed.pop() if doomed else 1:06}"])

    with system(**switches) as (sap, source):
        sap.add("WIDE", WIDE, [wide_row(n) for n in range(400) if n % 4 < 2])
        sap.on_call = write
        got = rows(read(source, "WIDE", chunk_rows=40, connections=2))
    assert got == sorted({wide_row(int(row[1])) for row in got})
    assert {wide_row(n) for n in range(0, 400, 4)} <= set(got)


def test_a_row_missing_from_one_column_group_is_read_again():
    def hide(call):
        sap.insert("WIDE", [wide_row(2)])
        if "C" in call.fields and next(times, False):
            sap.execute("delete from WIDE where ID = '000002'")

    with system(on_call=lambda call: call.table == "WIDE" and hide(call)) as (sap, source):
        sap.add("WIDE", WIDE, [wide_row(1)])
        times = iter([True])
        assert rows(read(source, "WIDE")) == [wide_row(1), wide_row(2)]
        times = itertools.repeat(True)
        with pytest.raises(DataError, match="keep differing"):
            read(source, "WIDE")


@pytest.mark.parametrize("modern", [True, False])
def test_awkward_keys_cut_ranges(modern):
    names = ["", " lead", "a  b", "it's", "Z|z", "ä", "😀", "x" * 80, "%"]
    stored = [(name, number, day) for name in names for number in (-12, 3) for day in ("00000000", "20240229")]
    with system(modern=modern) as (sap, source):
        sap.add("ODD", "NAME 90, N INT4, DAY DATS;", stored)
        got = rows(read(source, "ODD", chunk_rows=5))
    assert sorted(row[:2] for row in got) == sorted(row[:2] for row in stored)


def test_ranges_hold_where_the_database_collates_differently():
    names = [f"{letter}{n}" for n in range(6) for letter in "aBcD"]
    with system() as (sap, source):
        sap.add("NAMES", "NAME 10;")
        sap.execute("drop table NAMES")
        sap.execute("create table NAMES (NAME text collate nocase primary key)")
        sap.insert("NAMES", zip(names))
        assert rows(read(source, "NAMES", chunk_rows=3)) == sorted(zip(names))


def test_change_items_are_read_in_column_groups_and_512_characters_in_one():
    layout = (
        "MANDANT CLNT 3, OBJECTCLAS 15, OBJECTID 90, CHANGENR 10, TABNAME 30, TABKEY 70, FNAME 30, CHNGIND 1;"
        "TEXT_CASE 1, UNIT_OLD UNIT, UNIT_NEW UNIT, CUKY_OLD CUKY, CUKY_NEW CUKY, VALUE_NEW 254, VALUE_OLD 254"
    )
    stored = [
        (
            "100",
            "EINKBELEG",
            "45",
            f"{n:010}",
            "EKPO",
            "k" * 70,
            "MENGE",
            "U",
            "",
            "",
            "",
            "",
            "",
            f"{n}" * 127,
            f" {n}",
        )
        for n in range(10, 40)
    ]
    with system(modern=False) as (sap, source):
        sap.add("CDPOS", layout, stored)
        sap.add("FULL", "ID 11; TEXT 500", [("1", "x" * 500)])
        assert rows(read(source, "CDPOS", chunk_rows=12)) == stored
        assert rows(read(source, "FULL")) == [("1", "x" * 500)]
        assert len(sap.reads_of("FULL")) == 1


def test_only_the_logons_client_is_read_and_it_stays_in_the_key():
    with system() as (sap, source):
        sap.add("EKPO", ITEMS, [*items(9), ("200", "4500000000", 0, "of another client")])
        assert source.describe("EKPO").primary_key == ("MANDT", "EBELN", "EBELP")
        assert rows(read(source, "EKPO", chunk_rows=4)) == items(9)


def test_a_where_that_names_the_client_is_refused(family):
    _, source = family
    with pytest.raises(SourceError, match="of EKKO names MANDT"):
        read(source, "EKKO", Verbatim("(mandt='100')"))
    assert rows(read(source, "EKKO", Verbatim("EBELN = 'MANDT'"))) == []


def test_a_table_without_a_key_must_fit_one_block():
    with system() as (sap, source):
        sap.add("LOG", "LINE 10", [("same",)] * 3, kind="VIEW")
        assert rows(read(source, "LOG", chunk_rows=3)) == [("same",)] * 3
        with pytest.raises(SourceError, match=r"over 2 rows .* Raise `chunk_rows`"):
            read(source, "LOG", chunk_rows=2)


def test_connections_work_at_once_and_no_more_are_opened():
    together, seen = threading.Barrier(2, timeout=20), []

    def meet(call):
        seen.append(sap.open_connections)
        if call.table == "EKPO" and len(sap.reads_of("EKPO")) in (3, 4):
            together.wait()

    with system(on_call=meet) as (sap, source):
        sap.add("EKPO", ITEMS, items(100))
        assert len(read(source, "EKPO", chunk_rows=10, connections=2).table) == 100
    assert max(seen) == 2


@pytest.fixture(scope="module")
def family():
    with SapServer(modern=False) as sap, source_on(sap) as source:
        sap.add(
            "EKKO", "MANDT CLNT 3, EBELN 10; ODD 1, DAY NUMC 3", [("100", f"45{n:08}", n % 2, n) for n in range(100)]
        )
        sap.add("EKPO", ITEMS, items(714))
        sap.add(
            "EKET", "MANDT CLNT 3, ID NUMC 4; DOC 10, POS NUMC 6", [("100", n, *items(60)[n][1:3]) for n in range(60)]
        )
        yield sap, source


def of_orders(condition):
    return HasParent("EKKO", (("MANDT", "MANDT"), ("EBELN", "EBELN")), condition)


def test_parents_are_named_in_batches(family, monkeypatch):
    sap, source = family
    monkeypatch.setattr(parents, "COMPARISONS_A_CALL", 10)
    sap.calls.clear()
    got = read(source, "EKPO", of_orders(Verbatim("ODD = '1'")), connections=2)
    assert rows(got) == [row for row in items(700) if int(row[1]) % 2]
    assert (len(sap.reads_of("EKKO")), len(sap.reads_of("EKPO")), len(got.chunks)) == (1, 5, 1)


def test_parents_nest_and_may_repeat(family):
    _, source = family
    by = (("DOC", "EBELN"), ("POS", "EBELP"))
    got = read(source, "EKET", HasParent("EKPO", by, of_orders(Verbatim("DAY = '002'"))), columns=("ID",))
    assert rows(got) == [(f"{n:04}",) for n in range(14, 21)]
    with_schedule = HasParent("EKET", (("EBELN", "DOC"),), None)
    assert len(read(source, "EKKO", with_schedule, chunk_rows=8).table) == 9


def test_a_delta_gives_each_row_once_and_reads_only_the_parents_it_needs(family):
    sap, source = family
    scope = Verbatim("ODD = '1'")
    changed = AnyOf((Compare("EBELN", ">=", "4500000097"), of_orders(AllOf((scope, Compare("DAY", ">=", "095"))))))
    sap.calls.clear()
    got = read(source, "EKPO", AllOf((of_orders(scope), changed)))
    assert rows(got) == [row for row in items(714) if row[1][-3:] in ("095", "097", "099")]
    assert sum(call.rows for call in sap.reads_of("EKKO")) == 2 + 3 + 3


@pytest.mark.parametrize(
    ("parent", "child", "cells", "paired"),
    [
        ("NUMC 5", "NUMC 6", (10, 10), True),
        ("NUMC 6", "NUMC 5", (10, 10), True),
        ("NUMC 6", "NUMC 5", (100010, 10), False),
        ("9", "NUMC 5", ("00010", 10), True),
        ("9", "NUMC 5", ("10", 10), False),
        ("NUMC 5", "9", (10, "10"), False),
        ("INT2", "INT4", (-10, -10), True),
    ],
)
def test_a_delta_pairs_the_rows_that_a_first_load_pairs(family, request, parent, child, cells, paired):
    sap, source = family
    head, line = (f"Z{side}{request.node.callspec.indices['parent']}" for side in "HL")
    sap.add(head, f"POS {parent};", [cells[:1]])
    sap.add(line, f"ID 1; POS {child}", [("1", cells[1])])
    link = HasParent(head, (("POS", "POS"),), None)
    for condition in (link, AllOf((link, Compare("ID", ">=", "1")))):
        assert len(read(source, line, condition).table) == paired


def test_columns_of_different_types_are_not_paired(family):
    sap, source = family
    sap.add("ZCOUNT", "NUMBER INT4;", [(1,)])
    with pytest.raises(SourceError, match=r"EKKO DAY is NUMC\(3\), and ZCOUNT NUMBER is INT4"):
        read(source, "EKKO", HasParent("ZCOUNT", (("DAY", "NUMBER"),), None))


def test_asking_for_no_rows_names_the_start_of_the_key(family):
    sap, source = family
    assert rows(read(source, "EKPO", AnyOf(()))) == []
    assert sap.calls[-1].where == "( EBELN = '0' AND EBELN <> '0' )"


def test_parent_values_that_cannot_fit_are_counted(family):
    _, source = family
    got = read(source, "EKKO", HasParent("EKPO", (("ODD", "EBELN"),), None))
    assert (len(got.table), got.warnings) == (0, ["EKKO: 102 values of EKPO EBELN do not fit ODD, so match no row."])
