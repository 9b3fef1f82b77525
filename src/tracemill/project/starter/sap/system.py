"""Lists the tables of an SAP system, either by assuming them or by asking what its user may read."""

import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tracemill.errors import SettingsError, SourceError, SourceUnavailableError
from tracemill.project.starter.sap.inventory import Inventory, SourceTable
from tracemill.project.starter.sap.tables import SapTable
from tracemill.secrets import redact
from tracemill.sources.conditions import AnyOf
from tracemill.sources.protocol import NullSink, Selection, Source
from tracemill.sources.settings import SapSettings

_EXAMPLE = {
    "type": "sap",
    "url": "https://sap.example:44300",
    "client": "100",
    "user": "READER",
    "password": "${SAP_PASSWORD}",
}
_ADDRESS = re.compile(r"(https?|rfc)://(?P<user>[^:/?#@\[\]]+)@[^/?#@\[\]]+([/?][^@]*)?")


def is_sap(place: str) -> bool:
    return place.startswith(("https://", "http://", "rfc://"))


def inventory_of_any_system(model: Mapping[str, SapTable]) -> Inventory:
    tables = {name: _source_table(name, table.columns) for name, table in model.items()}
    note = "Set the source's `url`, `client` and `user`, and the environment variable SAP_PASSWORD."
    denied = "If the user may not read a table, as is common for USR02, start with `--from` and the system's address."
    return Inventory(_EXAMPLE, tables, [note, denied], assumed=True)


def inventory_of_system(model: Mapping[str, SapTable], address: str, project: Path) -> Inventory:
    settings = _settings(address)
    with closing(SapSettings.model_validate(settings).open(project)) as source:
        return inventory_of_source(model, source, settings)


def inventory_of_source(model: Mapping[str, SapTable], source: Source, settings: Mapping[str, str]) -> Inventory:
    inventory = Inventory(settings, {})
    for position, (name, table) in enumerate(model.items()):
        try:
            inventory.tables[name] = _readable(source, name, table)
        except SourceError as error:
            # There is no model without the order and its items.
            if position < 2 or isinstance(error, SourceUnavailableError):
                raise
            inventory.notes.append(f"Left out {name}: {error}")
    return inventory


def _settings(address: str) -> dict[str, str]:
    parts = _ADDRESS.fullmatch(address)
    if not (parts and re.search("[?&]client=[^&]", address)) or redact(address) != address:
        raise SettingsError(
            "Write an SAP system as 'https://USER@host:port?client=100' or 'rfc://USER@host?sysnr=00&client=100', "
            "and put the password in the environment variable SAP_PASSWORD."
        )
    url = urlsplit(address)
    options = dict(parse_qsl(url.query))
    own = {key: options.pop(key) for key in ("client", "ca_file") if key in options}
    bare = url._replace(netloc=url.netloc.partition("@")[2], query=urlencode(options, safe="/${}"))
    return _EXAMPLE | {"url": bare.geturl(), "user": unquote(parts["user"])} | own


def _readable(source: Source, name: str, table: SapTable) -> SourceTable:
    present = [column.name for column in source.describe(name).columns]
    if missing := table.missing(present):
        raise SourceError(f"{name} lacks {', '.join(missing)}, which the model needs. Check that this is SAP's table.")
    columns = [column for column in table.columns if column in present]
    source.read(Selection(table=name, columns=tuple(columns), condition=AnyOf(())), NullSink())
    return _source_table(name, columns)


def _source_table(name: str, columns: list[str]) -> SourceTable:
    return SourceTable(name, {column: column for column in columns})
