import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import partial

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from tests.sap_documents import as_on_a_screen, as_typed, documents, script, write_files
from tests.sap_server import SapServer, parse_layout
from tracemill.cli import app
from tracemill.errors import SettingsError, SourceError
from tracemill.project.starter import write_starter

BOLTS, NUTS, VALVES = "100/4500000001/00010", "100/4500000001/00020", "100/0000004711/00010"
SOLD, REJECTED = "100/0000000815/000010", "100/0000000815/000020"
RELEASES = ["01-02 09:30 Create order", "01-03 10:00 Release order", "01-04 11:00 Withdraw release"]
BLOCKS = [
    "02-01 12:00 Block credit",
    "02-01 12:00 Block delivery",
    "02-02 12:00 Remove credit block",
    "02-02 12:00 Remove delivery block",
]
EVENTS = {
    "p2p": {
        BOLTS: [
            "01-02 00:00 Create requisition",
            *RELEASES,
            "01-04 11:00 Change quantity",
            "01-04 11:00 Change price",
            "01-10 00:15 Receive goods",
            "01-11 09:00 Reverse goods receipt",
            "01-12 09:00 Receive goods",
            "01-15 14:00 Post invoice",
            "01-16 09:00 Block payment",
            "01-30 09:00 Remove payment block",
            "01-31 16:00 Clear invoice",
        ],
        NUTS: [*RELEASES, "01-05 12:00 Delete item"],
        VALVES: [
            "01-04 00:00 Create order",
            "01-04 13:00 Release order",
            "01-17 08:00 Receive goods",
            "01-18 10:00 Post invoice",
            "01-19 08:00 Return goods",
            "01-22 10:00 Credit invoice",
        ],
    },
    "o2c": {
        SOLD: [
            "02-01 09:00 Create order",
            *BLOCKS,
            "02-03 12:00 Block billing",
            "02-05 08:00 Create delivery",
            "02-06 15:00 Issue goods",
            "02-06 16:00 Reverse goods issue",
            "02-07 15:00 Issue goods",
            "02-08 10:00 Create invoice",
            "02-09 10:00 Cancel invoice",
            "02-12 10:00 Create invoice",
            "02-13 08:00 Create delivery",
            "02-28 11:00 Receive payment",
        ],
        REJECTED: ["02-01 09:10 Create order", *BLOCKS, "02-03 12:00 Reject item"],
    },
}
# The partner, the currency, the amount as stored, and the true one.
CASES = {
    "p2p": [("KANTO", "JPY", "150", "15000"), ("Müller", "EUR", "1234.5", "1234.5"), ("Müller", "EUR", "80", "80")],
    "o2c": [("Gulf", "KWD", "12.34", "1.234"), ("Gulf", "KWD", "5000", "500")],
}
# The due date and the payment of what is paid, and the due date of what is open.
DUE = {
    "p2p": [(None, None, date(2024, 2, 16)), (date(2024, 1, 27), date(2024, 1, 31), None), (None, None, None)],
    "o2c": [(date(2024, 3, 13), date(2024, 2, 28), None), (None, None, None)],
}


def start(scratch, log, origin=None):
    return "\n".join(write_starter(scratch.folder, origin, f"sap-{log}"))


def tables(scratch):
    return YAML(typ="safe").load(scratch.folder / "tracemill.yaml")["pipelines"]["erp"]["tables"]


def mined(scratch, log):
    with scratch.open() as project:
        warnings = [warning for run in project.run() for warning in run.warnings]
    # So few documents do not have every activity that the controls and the model name.
    assert [
        warning for warning in warnings if not re.search(r"no event has the activity|no \w+ matches", warning)
    ] == []
    found = defaultdict(list)
    for case, event in scratch.rows(
        f"select case_id, strftime(time, '%m-%d %H:%M ') || activity from {log}.events order by seq"
    ):
        found[case].append(event)
    return found


def assert_right(scratch, log, *, scaled=True):
    assert mined(scratch, log) == EVENTS[log]
    partner = "vendor" if log == "p2p" else "customer"
    assert scratch.rows(f"select {partner}, currency, amount from {log}.cases order by case_id") == [
        (name, currency, Decimal(true if scaled else stored)) for name, currency, stored, true in CASES[log]
    ]
    assert scratch.rows(f"select due_date, paid_on, open_due_date from {log}.cases order by case_id") == DUE[log]
    automated = scratch.column(f"select activity from {log}.events where automated")
    assert automated == ["Clear invoice" if log == "p2p" else "Receive payment"]
    assert not scratch.files_holding("Hashed-password")


@contextmanager
def sap_system(scratch, log, content=None, **switches):
    start(scratch, log)
    with SapServer(**switches) as sap:
        for name, (fields, rows) in (content or documents()).items():
            sap.add(name, fields, rows)
        file = scratch.folder / "tracemill.yaml"
        file.write_text(re.sub(r"(?m)^  sap: .*", f"  sap: {sap.yaml}", file.read_text()))
        yield sap


def test_purchases_from_an_old_sap_system_and_their_delta(scratch):
    with sap_system(scratch, "p2p", modern=False) as sap:
        assert_right(scratch, "p2p")
        # An old order changes with no trace in its dates, and an old invoice is cleared.
        sap.execute("update EKPO set NETWR = '7.00' where EBELP = '00020'")
        change = ("100", "EINKBELEG", "4500000001", "0000000099")
        sap.insert("CDHDR", [(*change, "20240301", "080000", "BOSS", "U")])
        sap.insert("CDPOS", [(*change, "EKPO", "100450000000100020", "NETPR", "U", "8.00", "7.00")])
        sap.execute(
            "update BSEG set AUGDT = '20240302', AUGCP = '20240302', AUGBL = '0200000002' "
            "where BELNR = '0190000002' and KOART = 'K'"
        )
        assert mined(scratch, "p2p") == {
            BOLTS: EVENTS["p2p"][BOLTS],
            NUTS: [*EVENTS["p2p"][NUTS], "03-01 08:00 Change price"],
            VALVES: [*EVENTS["p2p"][VALVES], "03-02 00:00 Clear invoice"],
        }
    assert scratch.value(f"select amount from p2p.cases where case_id = '{NUTS}'") == 7
    assert not scratch.files_holding("TREASURY")


def test_sales_from_a_new_sap_system_that_withholds_tables(scratch, monkeypatch):
    with SapServer(forbidden={"BSEG", "LIKP"}) as sap:
        for name, (fields, rows) in documents(without="VBFA VBAP.MATNR").items():
            sap.add(name, fields, rows)
        # S/4HANA gave the document flow a key of bytes.
        fields, rows = documents()["VBFA"]
        layout = [*parse_layout("MANDT CLNT, RUUID RAW 16;"), *(replace(field, is_key=False) for field in fields[1:])]
        sap.add("VBFA", layout, [("100", n.to_bytes(16), *row[1:]) for n, row in enumerate(rows)])
        monkeypatch.setenv("SAP_PASSWORD", sap.password)
        notes = start(scratch, "o2c", sap.url.replace("//", "//READER@") + "?client=100")
        assert re.findall(r"Left out (\w+):", notes) == ["LIKP", "BSEG"] and "S_TABU_NAM" in notes
        assert "Left out for lack of LIKP: the touchless rate." in notes
        assert_right(scratch, "o2c")
    assert "BSAD" in tables(scratch) and not scratch.files_holding(sap.password)


def with_drafts(without=""):
    """The documents as in S/4HANA, with an invoice and a purchase order that nobody has finished."""
    content = documents(without)
    for name, flag, copied in (("VBRK", "DRAFT", "0090000003"), ("EKKO", "MEMORY", "4500000001")):
        fields, rows = content[name]
        content[name] = [*fields, *parse_layout(f"MANDT CLNT; {flag} 1")[1:]], [[*row, ""] for row in rows]
        for table in {"VBRK", "VBRP", "VBFA", "EKKO", "EKPO"} & content.keys():
            rows = content[table][1]
            drafts = [[f"S{cell[1:]}" if cell == copied else cell for cell in row] for row in rows if copied in row]
            rows += [[*row[:-1], "X"] if table == name else row for row in drafts]
    return content


@pytest.mark.parametrize("log", EVENTS)
@pytest.mark.slow
def test_drafts_in_a_system_that_nobody_has_looked_at_do_not_count(scratch, log):
    with sap_system(scratch, log, with_drafts()):
        assert_right(scratch, log)


def test_sales_from_a_system_that_has_no_drafts(scratch):
    with sap_system(scratch, "o2c"):
        assert_right(scratch, "o2c")


@pytest.mark.parametrize("without", ["", "VBRP"])
def test_drafts_in_an_export_do_not_count(scratch, without):
    start(scratch, "o2c", write_files(scratch.folder / "export", with_drafts(without)))
    assert_right(scratch, "o2c")


def test_a_system_that_cannot_be_asked_gives_no_model(scratch, monkeypatch):
    monkeypatch.setenv("SAP_PASSWORD", "Wrong-0816")
    with SapServer() as sap:
        host = sap.url.removeprefix("http://")
        with_password = f"READER:Typed-in@{host}?client=100", f"READER@{host}?client=100&passwd=Typed-in"
        for address in (f"{host}?client=100", f"READER@{host}", *with_password):
            with pytest.raises(SettingsError, match="Write an SAP system as") as refusal:
                start(scratch, "p2p", f"http://{address}")
            assert "Typed-in" not in str(refusal.value)
        with pytest.raises(SourceError, match="refused the logon"):
            start(scratch, "p2p", f"http://READER@{host}?client=100")
    assert sap.refused_logons == 1 and not (scratch.folder / "tracemill.yaml").exists()


@pytest.mark.slow
def test_from_files_as_sap_stores_them_with_no_ekbe_or_bseg(scratch):
    notes = start(scratch, "p2p", write_files(scratch.folder / "export", documents(without="EKBE BSEG")))
    assert_right(scratch, "p2p")
    assert re.findall("Left out.*", notes) == [
        "Left out for lack of EKBE: the check invoiced_as_received, the check paid_once."
    ]
    assert "These bring" not in (scratch.folder / "tracemill.yaml").read_text()
    assert scratch.column("select distinct movement_type from p2p.events order by 1") == [
        *("101", "102", "105", "122", None)
    ]
    assert not scratch.files_holding("TREASURY")
    assert scratch.column("select distinct origin from p2p.events order by 1") == [
        f"erp.{table}" for table in ("BSAK", "CDPOS", "EBAN", "EKKO", "MSEG", "RSEG")
    ]


def test_parallel_releases_large_amounts_and_a_loaders_unset_date(scratch):
    export = documents(without="EBAN MKPF MSEG RBKP RSEG BSAK")
    respelled = {("EKPO", "150.00"): "99999999999.00", ("BSEG", "00000000"): "19000101"}
    for name in ("EKPO", "BSEG"):
        export[name][1][:] = [[respelled.get((name, cell), cell) for cell in row] for row in export[name][1]]
    next(row for row in export["CDPOS"][1] if row[-4:] == ["FRGZU", "U", "", "X"])[-2:] = ["X X", "XXX"]
    start(scratch, "p2p", write_files(scratch.folder / "export", export))
    assert mined(scratch, "p2p") == EVENTS["p2p"] | {BOLTS: EVENTS["p2p"][BOLTS][1:]}
    assert scratch.value("select max(amount) from p2p.cases") == 9_999_999_999_900


@pytest.mark.parametrize("log", EVENTS)
@pytest.mark.slow
def test_from_lists_that_went_through_a_spreadsheet(scratch, log):
    spell = partial(as_on_a_screen, date_format="%d.%m.%Y" if log == "p2p" else "%m/%d/%Y")
    export = documents(without="LIKP VBRK BSEG" if log == "o2c" else "")
    folder = write_files(scratch.folder / "export", export, spell, name="{}_2024.CSV", header=str.lower, delimiter=";")
    assert "amounts are taken as shown" in start(scratch, log, folder)
    assert_right(scratch, log, scaled=False)


@pytest.mark.slow
def test_from_a_copy_with_typed_columns_and_no_keys(scratch, postgres):
    postgres.execute(script(documents(), as_typed, date_type="timestamp"))
    start(scratch, "p2p", postgres.url)
    assert_right(scratch, "p2p")
    assert tables(scratch)["EKKO"]["where"] == "\"BSTYP\" = 'F'"


def test_from_a_copy_of_text_with_two_clients_and_no_document_flow(scratch):
    scratch.execute(script(documents(without="VBFA"), header=str.lower, keys=True))
    for table in ("vbak", "vbap"):
        scratch.execute(f"""
            create temp table other as select * from {table}; update other set mandt = '200';
            insert into {table} select * from other""")
    assert "Left out for lack of VBFA: Reverse goods issue, Create return" in start(
        scratch, "o2c", str(scratch.folder / "source.db")
    )
    sold = EVENTS["o2c"][SOLD]
    assert mined(scratch, "o2c") == {
        SOLD: [*sold[:7], "02-07 00:00 Issue goods", *sold[10:]],
        REJECTED: EVENTS["o2c"][REJECTED],
        "200/0000000815/000010": ["02-01 09:00 Create order"],
        "200/0000000815/000020": ["02-01 09:10 Create order"],
    }
    assert scratch.column("select amount from o2c.cases order by case_id limit 2") == [Decimal("1.234"), 500]
    assert tables(scratch)["VBAK"]["changes"] == "VERKBELEG"
    assert tables(scratch)["CDHDR"]["cursor"] == [["udate", "utime"]]
    assert tables(scratch)["LIPS"]["parent"] == {"table": "LIKP", "by": {"mandt": "mandt", "vbeln": "vbeln"}}


def test_accounting_lines_that_stand_in_for_invoices_are_read_whole(scratch):
    scratch.execute(script(documents(without="EKBE RBKP")))
    start(scratch, "p2p", str(scratch.folder / "source.db"))
    assert set(tables(scratch)["BSEG"]) == {"key", "columns"}


def test_with_few_tables_and_columns_it_says_what_is_left_out(scratch):
    few = documents(without="EBAN EKBE RBKP CDPOS CDHDR.UDATE LFA1 BKPF.AWKEY EKPO.MATNR *.MANDT *.MANDANT")
    scratch.execute(script(few, partial(as_on_a_screen, date_format="%Y%m%d")))
    notes = start(scratch, "p2p", str(scratch.folder / "source.db"))
    assert "Left out CDHDR, which lacks UDATE." in notes
    assert "Left out for lack of EBAN: Create requisition." in notes
    assert re.search("Left out for lack of CDHDR and CDPOS: Release order, .*, Block payment", notes)
    assert re.search("Left out for lack of CDHDR and CDPOS: .*the check four_eyes", notes)
    assert "# Left out for lack of EBAN" in (scratch.folder / "tracemill.yaml").read_text()

    def without_changes(case, day):
        kept = (event for event in EVENTS["p2p"][case] if re.search("goods|invoice", event))
        return [f"{day} 00:00 Create order", *kept]

    days = {BOLTS: "01-02", NUTS: "01-02", VALVES: "01-04"}
    assert mined(scratch, "p2p") == {case[4:]: without_changes(case, day) for case, day in days.items()}
    assert scratch.rows("select vendor, material, amount from p2p.cases order by case_id limit 2") == [
        ("KANTO", None, 15000),
        ("0000100001", None, Decimal("1234.5")),
    ]


def test_orders_and_items_alone_make_a_log(scratch):
    orders = {name: table for name, table in documents().items() if name in ("VBAK", "VBAP")}
    notes = start(scratch, "o2c", write_files(scratch.folder / "export", orders))
    assert "for lack of LIKP and LIPS, or VBFA: Create delivery." in notes and "For lack of TCURX" in notes
    assert mined(scratch, "o2c") == {case: events[:1] for case, events in EVENTS["o2c"].items()}


def test_doubts_are_named(scratch):
    export = scratch.folder / "export"
    scratch.write("export/EKKO.csv", "EBELN;AEDAT\n4500000001;04/01/2024\n")
    scratch.write("export/EKKO_old.csv", "EBELN;AEDAT\n4500000001;04/01/2024\n")
    scratch.write("export/EKPO.csv", "EBELN;EBELP;NETWR\n4500000001;10;1.234\n")
    scratch.write("export/EBAN.csv", "BANFN;BNFPO;BADAT\n1,00E+09;10;04/01/2024\n")
    notes = start(scratch, "p2p", str(export))
    assert "Took EKKO.csv for EKKO, and not EKKO_old.csv." in notes
    assert "Left out EBAN.csv: its BANFN has lost digits, as in 1,00E+09." in notes
    assert "Set `date_order`" in notes and "Set `decimal`" in notes


def test_what_cannot_make_a_log_is_refused_and_writes_nothing(scratch):
    with pytest.raises(SettingsError, match="Did you mean 'sap-p2p'"):
        write_starter(scratch.folder, None, "sap-ptp")
    export = write_files(scratch.folder / "export", documents(without="EKPO.EBELP VBAP.MANDT"))
    with pytest.raises(SettingsError, match=r"needs EKPO\..*EKPO\.csv, which lacks EBELP"):
        start(scratch, "p2p", export)
    scratch.write("export/KNA1.csv", "MANDT,KUNNR,NAME1\n200,1,Other\n")
    with pytest.raises(SettingsError, match="clients 100, 200, but there is no MANDT in VBAP"):
        start(scratch, "o2c", export)
    assert not (scratch.folder / "tracemill.yaml").exists()


def test_the_command_writes_a_model_for_sap(scratch):
    result = CliRunner().invoke(app, ["init", str(scratch.folder), "--template", "sap-p2p"])
    assert result.exit_code == 0 and "SAP_PASSWORD" in result.output
    assert tables(scratch)["EKKO"]["changes"] == "EINKBELEG"
