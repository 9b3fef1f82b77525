"""An SAP table of 20 columns, on recorded replies, so that only the client's own work counts."""

import json
import sys
import time
from pathlib import Path

from benchmarks.harness import agree, answer, first_run, measure, project, race, target
from tests.sap_server import SapServer, parse_layout

LAYOUT = (
    "MANDT CLNT 3, EBELN 10, EBELP NUMC 5; LOEKZ 1, AEDAT DATS, TXZ01 40, MATNR 18, BUKRS 4, WERKS 4, MATKL 9,"
    "MENGE QUAN 13.3, MEINS UNIT, NETPR CURR 11.2, NETWR CURR 13.2, BANFN 10, BNFPO NUMC 5, CPUDT DATS, CPUTM TIMS,"
    "WAERS CUKY, ERNAM 12"
)
BLOCK_ROWS = 10_000


def run(scale: float) -> None:
    rows = max(int(50_000 * scale), 2 * BLOCK_ROWS)
    with _system(rows) as small, _system(rows * 10) as large:
        ours, theirs = (_rate(client, small, rows) for client in ("tracemill", "raptor"))
        folders, calls = [_extracting("sap-small", small), _extracting("sap-large", large)], []
        for folder, sap in zip(folders, (small, large), strict=True):
            sap.recording.clear()
            sap.calls.clear()
            measure(first_run(folder).command)
            calls.append(len(sap.reads_of("EKPO")))
        short, long = race({f"{rows:,} rows": first_run(folders[0]), f"{rows * 10:,} rows": first_run(folders[1])})
    agree("rows", answer(folders[1], "select count(distinct (EBELN, EBELP)) from raw.EKPO"), [rows * 10])
    target("thousands of rows a second of processor time", ours / 1000, at_least=50)
    target("speed against raptor21-sap-rfc", ours / theirs, at_least=1)
    target("calls at ten times the rows", calls[1] / calls[0], at_most=10.5)
    target("memory at ten times the rows", long.megabytes / short.megabytes, at_most=1.25)


def _system(rows: int) -> SapServer:
    sap = SapServer(order="ascending", recording={})
    sap.add("EKPO", LAYOUT, map(_item, range(rows)))
    return sap


def _item(n: int) -> tuple[object, ...]:
    day, clock = f"2024{n % 12 + 1:02}{n % 28 + 1:02}", f"{n % 24:02}{n % 59:02}{n % 53:02}"
    return (
        *(
            "100",
            4500000000 + n // 5,
            n % 5 * 10,
            "",
            day,
            f"Sechskantschraube M{n % 97} für Gehäuse",
            f"{n % 9973:018}",
        ),
        *("1000", "1010", "L001", n % 500, "ST", n % 9000 / 100, (n % 70000 - 900) / 100, f"{n:010}", 10, day, clock),
        *("EUR", f"BUYER{n % 40}"),
    )


def _extracting(name: str, sap: SapServer) -> Path:
    pipeline = f"{{type: extract, source: s4, chunk_rows: {BLOCK_ROWS}, tables: {{EKPO: {{}}}}}}"
    return project(name, f"sources: {{s4: {sap.yaml}}}\npipelines: {{raw: {pipeline}}}")


def _rate(client: str, sap: SapServer, rows: int) -> float:
    """Rows a second of the client's processor time, over all its threads. The median of three."""
    command = [sys.executable, "-m", __name__, client, json.dumps(sap.settings)]
    runs = [json.loads(measure(command).output) for _ in range(3)]
    agree(f"rows read by {client}", [count for count, _ in runs], [rows] * 3)
    return rows / sorted(seconds for _, seconds in runs)[1]


def _read_with_tracemill(settings: dict[str, str]) -> tuple[int, float]:
    from types import SimpleNamespace

    from tracemill.sources.protocol import Selection
    from tracemill.sources.settings import SapSettings

    source, counts = SapSettings(**settings).open(Path()), []
    sink = SimpleNamespace(write=lambda chunk: counts.append(len(chunk)), warn=sys.exit)
    start = time.process_time()
    source.read(Selection(table="EKPO", chunk_rows=BLOCK_ROWS), sink)
    return sum(counts), time.process_time() - start


def _read_with_raptor(settings: dict[str, str]) -> tuple[int, float]:
    import raptor21_sap_rfc as raptor

    make = raptor.SapFields
    makers = {
        "P": lambda f: make.dec(f.name, f.length, f.decimals),
        "D": lambda f: make.dats(f.name),
        "T": lambda f: make.tims(f.name),
    }
    fields = tuple(makers.get(f.letter, lambda f: make.char(f.name, f.length))(f) for f in parse_layout(LAYOUT))
    logon = {key: settings[key] for key in ("user", "password", "client")}
    table = raptor.SapTable("EKPO", fields)
    reader = raptor.SapSoapTableReader(raptor.SapDestination(settings["url"], **logon, read_table_function="standard"))
    start, count = time.process_time(), 0
    while (page := reader.read(raptor.SapTableReadRequest(table, fields, fields, (), BLOCK_ROWS, count))).row_count:
        while page.next():
            count += bool(list(map(page.current.get, fields)))
    return count, time.process_time() - start


if __name__ == "__main__":
    read = {"tracemill": _read_with_tracemill, "raptor": _read_with_raptor}[sys.argv[1]]
    print(json.dumps(read(json.loads(sys.argv[2]))))
