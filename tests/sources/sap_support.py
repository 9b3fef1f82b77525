"""A stand-in SAP system with a source open on it."""

from contextlib import closing, contextmanager
from pathlib import Path

from tests.sap_server import SapServer
from tracemill.sources.settings import SapSettings

ITEMS = "MANDT CLNT 3, EBELN 10, EBELP NUMC 5; TXZ01 40"
WIDE = "MANDT CLNT 3, ID NUMC 6; A 250, B 250, C 250"


def source_on(sap, **settings):
    return closing(SapSettings(**sap.settings | settings).open(Path()))


@contextmanager
def system(**switches):
    with SapServer(**switches) as sap, source_on(sap) as source:
        yield sap, source


def items(count):
    return [("100", f"45{n // 7:08}", f"{n % 7 * 10:05}", f"item {n}") for n in range(count)]


def wide_row(n):
    return ("100", f"{n:06}", f"a{n}", f"b{n}", f"c{n}")


def rows(collected):
    """Sorted, because blocks arrive in any order."""
    return sorted((tuple(row.values()) for row in collected.table.to_pylist()), key=str)
