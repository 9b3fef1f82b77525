"""Cells and filters mean in tracemill exactly what they mean in SAP."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import raptor21_sap_rfc as raptor
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sap_server import Field, SapServer
from tests.sources.sap_support import rows, source_on, system
from tests.sources.sql_support import read
from tracemill.errors import DataError, SourceError
from tracemill.sources.conditions import AllOf, AnyOf, Compare, IsNull, NotNull, Verbatim

LAYOUT = (
    "ID NUMC 3; TEXT 20, DAY DATS, CLOCK TIMS, AMOUNT CURR 13.2, SMALL INT1, BIG INT8, STAMP DEC 15 TZNTSTMPS, LAST 5"
)
STORED = [
    (1, "  0012 a|b & <ü>", "20240229", "240000", "-1234.56", 255, -(2**59), "20240229235958", ""),
    (2, "it's  two\0\0", "99991231", "000000", "9999999999.99", 0, 2**63 - 1, 0, "end"),
    (3, "😀|\r\n\x01", "00000000", "093005", "0", 7, 0, 0, "|"),
    (4, "😀", "20230229", "256100", "0.01", 7, 0, 0, "x"),
]
NOON = datetime(2024, 2, 29, 12, tzinfo=UTC)
GUIDS = [bytes(15) + bytes([n]) for n in range(5)]


@pytest.fixture(scope="module", params=[True, False], ids=["modern", "old"])
def source(request):
    with system(modern=request.param) as (sap, source):
        sap.add("ZALL", LAYOUT, STORED)
        yield source


@pytest.fixture(scope="module")
def shared():
    with system() as both:
        yield both


def test_values_are_exact(source):
    got = read(source, "zall")
    assert got.table.schema.types[2:8] == [
        *(pa.date32(), pa.string(), pa.decimal128(13, 2), pa.int16(), pa.int64(), pa.timestamp("us", "UTC"))
    ]
    stamp = datetime(2024, 2, 29, 23, 59, 58, tzinfo=UTC)
    assert rows(got) == [
        ("001", "  0012 a|b & <ü>", date(2024, 2, 29), "24:00:00", Decimal("-1234.56"), 255, -(2**59), stamp, ""),
        ("002", "it's  two", date(9999, 12, 31), "00:00:00", Decimal("9999999999.99"), 0, 2**63 - 1, None, "end"),
        ("003", "😀|\r\n\x01", None, "09:30:05", 0, 7, 0, None, "|"),
        ("004", "😀", None, None, Decimal("0.01"), 7, 0, None, "x"),
    ]
    assert got.warnings == ["ZALL: impossible dates or times became NULL: 1 in DAY, 1 in CLOCK."]


def test_conditions(source):
    for condition, ids in [
        (Compare("DAY", ">=", date(2024, 2, 29)), "12"),
        (AllOf((Compare("DAY", "<", date(2025, 1, 1)), Compare("ID", "<", "4"))), "1"),
        (Compare("CLOCK", ">=", "09:30:05"), "134"),
        (Compare("AMOUNT", "<", Decimal("-1234.55")), "1"),
        (Compare("STAMP", ">", NOON), "1"),
        (Compare("STAMP", "<", NOON), ""),
        (Compare("LAST", "=", ""), "1"),
        (Compare("LAST", "=", "end  x"), ""),
        (Compare("LAST", ">=", "end  x"), "34"),
        (Compare("LAST", "=", "' OR "), ""),
        (IsNull("DAY"), "3"),
        (IsNull("TEXT"), ""),
        (NotNull("STAMP"), "1"),
        (AnyOf((NotNull("TEXT"), IsNull("DAY"))), "1234"),
        (AnyOf(()), ""),
        (Verbatim("ID!='001' and TEXT != '!='"), "234"),
        (Verbatim("TEXT like 'it''s  t%'"), "2"),
        (AllOf((Verbatim("ID='001' or\n ID in ('002','003');"), Compare("SMALL", ">", 0))), "13"),
    ]:
        assert "".join(sorted(n[-1] for n in read(source, "ZALL", condition).values("ID"))) == ids, condition


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ("ID = '1' ) OR ( ID = '2'", r"stray '\)'"),
        ("( ID = '1'", r"stray '\('"),
        ("TEXT = 'open", 'stray "\'"'),
        ('TEXT = "a"', "single quotes"),
        (f"TEXT = '{'x' * 71}'", "over 72 characters .* has 73"),
        ("DAY > '2024-01-01'", "quoted as they are stored"),
    ],
)
def test_a_bad_where_is_refused(source, where, problem):
    with pytest.raises(SourceError, match=problem) as refusal:
        read(source, "ZALL", Verbatim(where))
    assert not refusal.value.retryable


@settings(max_examples=40)
@given(st.lists(st.text("a '(),=|😀", max_size=35).map(str.rstrip), min_size=1, max_size=8, unique=True))
def test_no_line_break_changes_a_value(shared, texts):
    sap, source = shared
    if "ZTEXT" not in sap.layouts:
        sap.add("ZTEXT", "TEXT 70;")
    sap.execute("delete from ZTEXT")
    sap.insert("ZTEXT", zip([*texts, "other"]))
    where = " OR ".join("TEXT='{}'".format(text.replace("'", "''")) for text in texts)
    assert sorted(read(source, "ZTEXT", Verbatim(where)).values("TEXT")) == sorted(texts)


def test_an_overflow_names_table_key_and_column(shared):
    sap, source = shared
    sap.add("BSEG", "BELNR 10, USNAM 12; DMBTR CURR 13.2", [("1", "ANNA", 1), ("2", "BERT", "-9999999999.99")])
    with pytest.raises(DataError) as failure:
        read(source, "BSEG", columns=("DMBTR",), private=("usnam",))
    assert str(failure.value).startswith(
        "BSEG, row with BELNR = '2', USNAM = a private value, column 'DMBTR': '*99999999.99-' lost its first digits"
    )


def test_long_timestamps_and_floats(shared):
    sap, source = shared
    sap.add("ZFINE", "ID 1; AT UTCL, F FLTP", [("1", "20240229120000,1234567", -1 / 3), ("2", "", 0)])
    got = read(source, "ZFINE")
    assert rows(got) == [("1", NOON.replace(microsecond=123456), -0.3333333333), ("2", None, 0)]
    assert got.warnings == ["ZFINE: SAP rounds FLTP values to about 10 digits: 1 in F."]


def test_an_old_release_that_fails_on_floats_is_explained():
    with system(modern=False, reads_floats=False) as (sap, source):
        sap.add("VBFA", "ID 1; RFMNG_FLO FLTP")
        with pytest.raises(SourceError, match=r"FLTP column \(RFMNG_FLO\)"):
            read(source, "VBFA", columns=("ID",))


NOTES = "ID 5; GUID RAW 16, NOTE STRG, COUNT INT4, DAY DATS, LONG 600"


def test_only_bytes_strings_and_long_text_go_through_et_data(shared):
    sap, source = shared
    stored = [(f"k|{n}", GUIDS[n], f" a¦b|{n} ", 1409196102, date(2024, 2, 1), "x" * 600) for n in range(5)]
    sap.add("ZNOTES", NOTES, stored)
    assert rows(read(source, "ZNOTES", chunk_rows=2)) == stored
    unpadded = {tuple(call.fields) for call in sap.reads_of("ZNOTES") if "ET_DATA" in call.parameters}
    assert unpadded == {("ID", "GUID"), ("ID", "NOTE"), ("ID", "LONG")}


def test_an_old_system_refuses_what_it_would_halve_or_crash_on():
    with system(modern=False) as (sap, source):
        sap.add("ZNOTES", NOTES, [{"ID": "1", "COUNT": -5}])
        with pytest.raises(SourceError, match=r"cannot return GUID RAW\(16\), NOTE STRG, LONG CHAR\(600\) exactly"):
            read(source, "ZNOTES")
        assert rows(read(source, "ZNOTES", columns=("COUNT",))) == [(-5,)]


def test_a_key_of_bytes_cuts_ranges_but_cannot_join_dates(shared):
    sap, source = shared
    sap.add("VBFA", "RUUID RAW 16; VBELN 10, ERDAT DATS", [(guid, guid[-1], "20240201") for guid in GUIDS])
    assert rows(read(source, "VBFA", columns=("VBELN", "RUUID"), chunk_rows=2)) == list(
        zip("01234", GUIDS, strict=True)
    )
    dated = read(source, "VBFA", columns=("VBELN", "ERDAT"), chunk_rows=2)
    assert rows(dated) == [(n, date(2024, 2, 1)) for n in "01234"]
    with pytest.raises(SourceError, match="without RAW or string columns"):
        read(source, "VBFA")


def test_a_column_that_sap_leaves_out_is_noticed():
    with system() as (sap, source):
        sap.add("ZSHORT", "ID 1; NOTE 10", [("1", "text")])
        source.describe("ZSHORT")
        sap.layouts["ZSHORT"][1] = Field("NOTE", "STRG", 10)
        with pytest.raises(SourceError, match="out of its answer: NOTE"):
            read(source, "ZSHORT")


def test_a_system_that_leaves_data_empty_never_gives_an_empty_table():
    with SapServer(fills_data=False) as sap:
        sap.add("ZALL", LAYOUT, STORED)
        with source_on(sap) as source:
            assert rows(read(source, "ZALL", columns=("LAST",))) == [("",), ("end",), ("x",), ("|",)]
            with pytest.raises(SourceError, match=r"cannot return DAY .* only in ET_DATA"):
                read(source, "ZALL")
        sap.modern = False
        with source_on(sap) as source, pytest.raises(SourceError, match="no rows even for T000"):
            read(source, "ZALL")


@pytest.mark.parametrize(
    ("length", "decimals", "value", "slot"),
    [
        (13, 2, "1234.56", "     1234.56 "),
        (13, 2, "-1234.56", "     1234.56-"),
        (13, 2, "9999999999.99", "9999999999.99"),
        (13, 2, "12345678901.23", "*345678901.23"),
        (3, 1, "10.0", "*.0"),
    ],
)
def test_the_stand_in_writes_numbers_as_abap_does(length, decimals, value, slot):
    assert Field("N", "DEC", length, decimals).slot(value) == slot


@pytest.mark.parametrize("modern", [True, False])
def test_an_independent_client_reads_the_same_from_the_stand_in(modern):
    make = raptor.SapFields
    fields = (make.numc("ID", 3, key=True), make.char("TEXT", 20), make.dats("DAY"), make.dec("N", 13, 2))
    stored = [("001", " a|b & ü", date(2024, 2, 29), Decimal("-1234.56")), ("002", "it's", None, Decimal(5))]
    with system(modern=modern) as (sap, source):
        sap.add("ZPEER", "ID NUMC 3; TEXT 20, DAY DATS, N DEC 13.2", [*stored, ("003", "", None, 0)])
        peer = raptor.SapSoapTableReader(
            raptor.SapDestination(base_url=sap.url, user=sap.user, password=sap.password, client=sap.client)
        )
        request = raptor.SapTableReadRequest(raptor.SapTable("ZPEER", fields), fields, fields, ("ID < '003'",))
        cursor, theirs = peer.read(request), []
        while cursor.next():
            theirs.append(tuple(map(cursor.current.get, fields)))
        assert sorted(theirs) == rows(read(source, "ZPEER", Verbatim("ID < '003'"))) == stored
        sap.forbidden.add("ZPEER")
        with pytest.raises(raptor.SapAbapError, match="NOT_AUTHORIZED"):
            peer.read(request)
