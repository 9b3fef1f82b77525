"""The real saprfclib client over TCP, against that library's own server code in front of the stand-in.

Both ends share one codec, and the client is given the functions' interfaces. Needs `tracemill[rfc]`, so Python 3.12.
"""

import socketserver
import threading
from contextlib import suppress
from functools import partial

import pytest

from tests.sap_server import SapServer
from tests.sources.sap_support import WIDE, rows, source_on, wide_row
from tests.sources.sql_support import read
from tracemill.errors import SourceUnavailableError
from tracemill.sources.conditions import Verbatim

rfc = pytest.importorskip("saprfclib")

SYSTEM_ID = "TST"
CHAR, TABLE, NUM, INT = 0, 5, 6, 8


def scalar(name, length, kind=CHAR, offset=0, **more):
    width = 1 if kind == INT else 2
    return rfc.FieldDesc(name, kind, length, offset, width * length, width * offset, 0, **more)


def table(name, **lengths):
    fields, offset = [], 0
    for column, length in lengths.items():
        fields.append(
            scalar(column, length, NUM if column in ("OFFSET", "LENGTH", "LENG", "DECIMALS") else CHAR, offset)
        )
        offset += length
    return scalar(name, 0, TABLE, type_desc=rfc.TypeDesc(name, fields, offset, 2 * offset), direction=rfc.RFC_TABLES)


def interfaces():
    """Those of an old system."""
    yield rfc.FunctionDesc(
        "RFC_READ_TABLE",
        [
            *(scalar("QUERY_TABLE", 30), scalar("DELIMITER", 1), scalar("ROWCOUNT", 4, INT)),
            *(table("OPTIONS", TEXT=72), table("DATA", WA=512)),
            table("FIELDS", FIELDNAME=30, OFFSET=6, LENGTH=6, TYPE=1),
        ],
    )
    yield rfc.FunctionDesc(
        "DDIF_FIELDINFO_GET",
        [
            *(scalar("TABNAME", 30), scalar("DDOBJTYPE", 8, direction=rfc.RFC_EXPORT)),
            table("DFIES_TAB", FIELDNAME=30, KEYFLAG=1, DATATYPE=4, LENG=6, DECIMALS=6),
        ],
    )


class Gateway(socketserver.StreamRequestHandler):
    """Answers the handshake, accepts any logon, and hands calls on."""

    def handle(self):
        logged_on = False
        with suppress(OSError):
            while frame := self.rfile.read(int.from_bytes(self.rfile.read(4))):
                kind = frame[:2].hex()
                if kind == "0203":
                    self.send(frame[:20] + b"4103" + frame[24:])
                elif kind in ("0601", "0605"):
                    self.send(frame[:2].ljust(40, b"\0") + b"00000001".ljust(29, b"\0") + b"4103".ljust(11, b"\0"))
                elif kind == "06cb" and not logged_on:
                    logged_on, record = True, rfc.invoke.tlv_record
                    self.send(record(0x0450, SYSTEM_ID.encode()) + record(0x0420, bytes(4)) + record(0xFFFF, b""))
                elif kind == "06cb":
                    reply = self.server.functions.dispatch_inbound(frame)
                    if self.server.hangs_up():
                        return
                    self.send(reply)

    def send(self, frame):
        self.wfile.write(len(frame).to_bytes(4) + frame)


@pytest.fixture
def gateway(monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Gateway) as server:
        server.sap, server.functions, server.hangs_up = SapServer(modern=False), rfc.RfcServer({}), lambda: False
        server.sap.add("WIDE", WIDE, [*map(wide_row, range(20)), ("100", 20, "  Müller", "a|b", "")])
        server.sap.url = f"rfc://127.0.0.1:{server.server_address[1]}"
        known = rfc.metadata.MetadataCache()
        for interface in interfaces():
            known.put(SYSTEM_ID, interface)
            server.functions.function(interface.name, interface)(partial(server.sap.call, interface.name))
        monkeypatch.setattr(rfc, "connect", partial(rfc.connect, metadata_cache=known, metadata_cache_key=SYSTEM_ID))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_wide_rows_arrive_in_blocks_across_a_dropped_connection(gateway):
    drops = iter([False] * 6 + [True])
    gateway.hangs_up = lambda: next(drops, False)
    with source_on(gateway.sap) as source:
        got = read(source, "WIDE", Verbatim("ID >= '000002'"), chunk_rows=5, connections=2)
    assert rows(got) == [*map(wide_row, range(2, 20)), ("100", "000020", "  Müller", "a|b", "")]
    assert next(drops, None) is None


def test_a_slow_call_is_not_repeated(gateway):
    over = threading.Event()
    gateway.sap.on_call = lambda call: over.wait(10)
    with source_on(gateway.sap, timeout="1s") as source, pytest.raises(SourceUnavailableError, match="in time"):
        source.describe("WIDE")
    over.set()
    assert len(gateway.sap.calls) == 1
