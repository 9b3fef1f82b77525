"""Extract pipelines on the stand-in: deltas by dates and by change documents."""

from datetime import date, datetime

import pytest
from typer.testing import CliRunner

from tests.sap_server import SapServer
from tracemill.cli import app
from tracemill.errors import SettingsError

CDHDR = "MANDANT CLNT 3, OBJECTCLAS 15, OBJECTID 90, CHANGENR 10; UDATE DATS, UTIME TIMS"
CDPOS = "MANDANT CLNT 3, OBJECTCLAS 15, OBJECTID 90, CHANGENR 10, FNAME 30; VALUE_NEW 254, VALUE_OLD 254"


@pytest.fixture
def sap():
    with SapServer(modern=False) as sap:
        orders = [("100", n, "1000" if n < 8 else "2000", f"2024010{n}", "new") for n in range(1, 10)]
        sap.add("EKKO", "MANDT CLNT 3, EBELN 10; BUKRS 4, AEDAT DATS, STATE 10", orders)
        sap.add("EKPO", "MANDT CLNT 3, EBELN 10, EBELP NUMC 5;", [("100", n, p) for n in range(1, 10) for p in (1, 2)])
        sap.add("CDHDR", CDHDR)
        sap.add("CDPOS", CDPOS)
        document(sap, "1", "7", "20240110", "080000")
        document(sap, "2", "8", "20240111", "120000")
        yield sap


def document(sap, order, number, day, clock, object_class="EINKBELEG"):
    sap.insert("CDHDR", [("100", object_class, order, number, day, clock)])
    sap.insert("CDPOS", [("100", object_class, order, number, "STATE", "changed", "new")])


def configure(scratch, source, tables, more=""):
    scratch.configure(f"""
        sources: {{s4: {source}}}
        pipelines:
          raw: {{type: extract, source: s4, tables: {{{tables}}}}}
          {more}
    """)


def test_change_documents_bring_changed_orders_their_items_and_their_fields(scratch, sap):
    configure(
        scratch,
        sap.yaml,
        """EKKO: {cursor: AEDAT, changes: einkbeleg, where: "BUKRS = '1000'"},
           EKPO: {parent: {table: EKKO, by: {MANDT: MANDT, EBELN: EBELN}}},
           CDHDR: {cursor: [[UDATE, UTIME]], where: "OBJECTCLAS = 'EINKBELEG'"},
           CDPOS: {parent: {table: CDHDR, by: {OBJECTCLAS: OBJECTCLAS, OBJECTID: OBJECTID, CHANGENR: CHANGENR}}}""",
        "log: {type: eventlog, events: [{table: raw.CDHDR, case: OBJECTID, activity: CHANGENR, time: [UDATE, UTIME]}]}",
    )
    assert scratch.run().rows_read == 7 + 14 + 2 + 2

    sap.execute("update EKKO set STATE = 'changed'")
    sap.execute("delete from EKPO where EBELN = '3' and EBELP = '00002'")
    document(sap, "3", "1", "20240111", "240000")
    document(sap, "4", "2", "20240112", "000000", "VERKBELEG")
    document(sap, "9", "3", "20240112", "090000")
    scratch.run()
    # 2 and 7 lie on the two watermarks.
    assert scratch.column("select EBELN from raw.EKKO where STATE = 'changed' order by 1") == ["2", "3", "7"]
    assert scratch.rows("select count(*), count(*) filter (EBELN = '3') from raw.EKPO") == [(13, 1)]
    assert scratch.column("select CHANGENR from raw.CDPOS order by 1") == ["1", "3", "7", "8"]
    assert scratch.value("select time::timestamp from log.events where case_id = '3'") == datetime(2024, 1, 12)
    assert scratch.run("raw").rows_read == 1 + 2 + 1 + 1


def test_a_change_during_the_read_comes_with_the_next_delta(scratch, sap):
    def change_late(call):
        if call.table == "EKPO":
            sap.execute("update EKKO set STATE = 'changed' where EBELN = '5'")
            document(sap, "5", "9", "20240111", "115900")
            document(sap, "6", "10", date.today(), "000000")

    configure(scratch, sap.yaml, "EKKO: {changes: EINKBELEG, lookback: 5m}, EKPO: {}")
    sap.on_call = change_late
    scratch.run()
    assert scratch.run().rows_read == 3 + 18
    assert scratch.column("select EBELN from raw.EKKO where STATE = 'changed'") == ["5"]


def test_changes_work_on_a_copy_of_the_database_that_has_none_yet(scratch):
    scratch.execute("""
        create table ekko (mandt text, ebeln text, state text, primary key (mandt, ebeln));
        create table cdhdr (objectclas text, objectid text, udate text, utime text);
        insert into ekko values ('100', '1', 'new'), ('100', '2', 'new')""")
    scratch.extract("ekko: {changes: EINKBELEG}")
    scratch.run()
    scratch.execute("""
        update ekko set state = 'changed'; insert into cdhdr values ('EINKBELEG', '2', '20240111', '120000')""")
    scratch.run()
    assert scratch.column("select state from raw.ekko order by ebeln") == ["new", "changed"]


def test_a_misspelt_class_is_noticed(scratch, sap):
    configure(scratch, sap.yaml, "EKKO: {changes: EINKBELG}, EKPO: {changes: EINKBELEG}")
    (warning,) = scratch.run().warnings
    assert warning.startswith("EKKO: CDHDR has no change document of class EINKBELG")


def test_a_check_reports_a_refused_logon_once(scratch, sap):
    configure(scratch, sap.yaml, "EKKO: {}, EKPO: {}, CDHDR: {}")
    sap.password = "Changed-0815"
    result = CliRunner().invoke(app, ["-C", str(scratch.folder), "check"])
    assert (result.output.count("refused the logon"), sap.refused_logons) == (1, 1)


def test_a_class_with_a_compound_object_is_refused(scratch):
    scratch.extract("BKPF: {changes: BELEG}")
    with pytest.raises(SettingsError, match="several columns"):
        scratch.open()


def test_another_client_is_another_system_and_another_password_is_not(scratch, sap):
    for password, client, rows in (("Sesame-4711", "100", 9), ("Sesame-4712", "100", 1), ("Sesame-4712", "200", 0)):
        sap.password, sap.client = password, client
        configure(scratch, sap.yaml, "EKKO: {cursor: AEDAT}")
        assert scratch.run().rows_read == rows
    assert scratch.value("select count(*) from raw.EKKO") == 0
