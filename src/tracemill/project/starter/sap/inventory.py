"""Lists the tables and columns that a model can use, and searches an export or a copy for them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tracemill.errors import DataError, SettingsError
from tracemill.project.starter.origins import Origin, Table, open_origin
from tracemill.project.starter.sap.formats import ColumnSample, shown_date_order, shown_decimal_mark
from tracemill.project.starter.sap.tables import AMOUNTS, CLIENTS, DATES, WIDTHS, SapTable
from tracemill.settings import DateOrder

_STAND_INS = {"CPUDT": "BUDAT", "MANDANT": "MANDT"}
_Shown = TypeVar("_Shown")


@dataclass(frozen=True)
class SourceTable:
    origin: str
    names: dict[str, str]
    """Maps SAP's name of each available column to the name that it has in this source."""
    values: dict[str, ColumnSample] = field(default_factory=dict)
    """A sample of each column. There is none if the source is SAP itself."""


@dataclass
class Inventory:
    source: Mapping[str, str]
    tables: dict[str, SourceTable]
    notes: list[str] = field(default_factory=list)
    assumed: bool = False
    """True if the system was not asked, so that it may lack the columns of recent releases."""
    client: str | None = None
    """The client of the tables that have no column for it."""
    lost_zeros: bool = False
    encoding: str | None = None
    decimal_mark: str | None = None
    date_order: DateOrder | None = None

    @property
    def has_clients(self) -> bool:
        return self.client is not None or self.source["type"] == "sap"

    def has(self, needs: str) -> bool:
        return not self.missing(needs)

    def missing(self, needs: str) -> list[str]:
        """Returns those of the names in `needs`, each `TABLE` or `TABLE.COLUMN`, that are not available."""
        missing = []
        for need in needs.split():
            table, _, column = need.partition(".")
            if table not in self.tables:
                missing.append(table)
            elif column and column not in self.tables[table].names:
                missing.append(need)
        return list(dict.fromkeys(missing))

    def samples(self, *columns: str) -> Iterator[ColumnSample]:
        return (table.values[column] for table in self.tables.values() for column in columns if column in table.values)


def inventory_of_copy(model: Mapping[str, SapTable], place: str, project: Path, encoding: str | None) -> Inventory:
    return inventory_of_origin(model, open_origin(place, project, encoding, lambda name: is_wanted(name, model)))


def is_wanted(name: str, model: Mapping[str, SapTable]) -> bool:
    """Tells whether a table or a file is named after one of the model's tables."""
    return any(_is_named(name, table) for table in model)


def inventory_of_origin(model: Mapping[str, SapTable], origin: Origin) -> Inventory:
    inventory = Inventory(origin.source, {}, origin.notes, encoding=origin.encoding)
    for name, table in model.items():
        if (chosen := _choose(name, origin)) and (found := _examine(name, table, chosen, inventory.notes)):
            inventory.tables[name] = found
    header, items, *_ = model
    if missing := inventory.missing(f"{header} {items}"):
        raise SettingsError(
            f"The model needs {' and '.join(missing)}. Tables and files are found by SAP's names, as in {items}.csv, "
            f"and columns by theirs, such as {model[items].key.split()[-1]}. {' '.join(inventory.notes)}".strip()
        )
    inventory.client = _only_client(inventory)
    inventory.lost_zeros = any(
        values.lost_zeros(width) for column, width in WIDTHS.items() for values in inventory.samples(column)
    )
    inventory.decimal_mark = _settled(shown_decimal_mark, inventory, AMOUNTS, "Amounts")
    inventory.date_order = _settled(shown_date_order, inventory, DATES, "Dates")
    _decide_on_scaling(inventory)
    return inventory


def _decide_on_scaling(inventory: Inventory) -> None:
    """Leaves TCURX out for exports from a screen, which has already moved the decimal point."""
    if "TCURX" not in inventory.tables:
        inventory.notes.append("For lack of TCURX, amounts are taken as they stand. SAP stores 1,000 yen as 10.00.")
    elif any(values.first(r"\d\d?[./]\d\d?[./]\d{4}") for values in inventory.samples(*DATES)):
        del inventory.tables["TCURX"]
        inventory.notes.append(
            "The dates are as a screen shows them, so the amounts are taken as shown, without TCURX."
        )
    elif inventory.source["type"] == "files":
        inventory.notes.append(
            "Amounts are scaled by TCURX. If they were exported from a screen, start without that file."
        )


def _is_named(name: str, table: str) -> bool:
    """Tells whether `name` contains the table's name. In a series of files, a pattern replaces the digit in LFA1."""
    name_pattern = re.sub(r"\d", r"(\g<0>|\\[0-9\\]\\*)", table)
    return re.search(rf"(?<![a-z]){name_pattern}(?![a-z])", name, re.IGNORECASE) is not None


def _choose(name: str, origin: Origin) -> Table | None:
    """Returns the table with the plainest name: EKKO comes before SAPSR3.EKKO and EKKO_old."""
    candidates = sorted((table for table in origin.tables if _is_named(table.origin, name)), key=lambda t: len(t.title))
    if others := [table.origin for table in candidates[1:]]:
        origin.notes.append(f"Took {candidates[0].origin} for {name}, and not {', '.join(others)}.")
    return next(iter(candidates), None)


def _examine(name: str, table: SapTable, chosen: Table, notes: list[str]) -> SourceTable | None:
    present = {column.upper(): column for column in chosen.sample.column_names}
    if not present:
        notes.append(f"Left out {chosen.origin}. Save it as CSV in UTF-8, and start again.")
        return None
    names = {column: found for column in table.columns if (found := present.get(column))}
    stand_ins = {c: present[other] for c, other in _STAND_INS.items() if other in present and c not in present}
    names |= {column: other for column, other in stand_ins.items() if column in table.columns}
    if missing := table.missing(names):
        notes.append(f"Left out {chosen.origin}, which lacks {', '.join(missing)}.")
        return None
    values = {column: ColumnSample(chosen.sample[found]) for column, found in names.items()}
    for column in [column for column in values if column in WIDTHS or column in (*table.widths, "TABKEY")]:
        if rounded := values[column].first(r"\d([.,]\d+)?[Ee]\+\d+"):
            notes.append(f"Left out {chosen.origin}: its {column} has lost digits, as in {rounded}. Export it as text.")
            return None
    if "CPUDT" in names and "CPUDT" in stand_ins:
        names.pop("CPUTM", None)
        notes.append(f"{name} lacks the day of entry, CPUDT, so its events have the posting date, BUDAT.")
    return SourceTable(chosen.origin, names, values)


def _only_client(inventory: Inventory) -> str | None:
    clients = {cell.removesuffix(".0").zfill(3) for values in inventory.samples(*CLIENTS) for cell in values.filled}
    without_client = [
        name for name, table in inventory.tables.items() if name != "TCURX" and not set(CLIENTS) & set(table.names)
    ]
    if without_client and len(clients) > 1:
        raise SettingsError(
            f"The tables hold the clients {', '.join(sorted(clients))}, "
            f"but there is no MANDT in {', '.join(without_client)}. "
            "Add it, or export one client."
        )
    return min(clients, default=None)


def _settled(
    shown: Callable[[Iterator[ColumnSample], str], _Shown | None],
    inventory: Inventory,
    columns: tuple[str, ...],
    what: str,
) -> _Shown | None:
    try:
        return shown(inventory.samples(*columns), what)
    except DataError as doubt:
        inventory.notes.append(str(doubt))
        return None
