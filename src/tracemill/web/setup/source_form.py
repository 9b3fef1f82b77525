"""The form of a source, and how its fields map to the source's settings."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import Field

from tracemill.errors import SettingsError
from tracemill.secrets import REFERENCE
from tracemill.server.edit_policy import HARMLESS_SOURCE_KEYS, SQLITE
from tracemill.sources.addresses import SCHEMES, Address, address_of
from tracemill.web.setup.forms import Form, Number, Text, updated

KindName = Literal["postgresql", "mysql", "mssql", "oracle", "hana", "sap", "sqlite", "files", "agent"]


@dataclass(frozen=True)
class Kind:
    label: str
    schemes: tuple[str, ...] = ()
    port: int | None = None
    """The usual port, which applies if the field is left empty."""
    security: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """Maps each choice of encryption to its label and its options in the URL."""


_TLS_IF_OFFERED: tuple[str, dict[str, str]] = ("If the server offers it", {})
KINDS: dict[KindName, Kind] = {
    "postgresql": Kind(
        "PostgreSQL",
        ("postgresql", "postgres"),
        5432,
        {
            "": _TLS_IF_OFFERED,
            "require": ("Required", {"sslmode": "require"}),
            "verify": ("Required, with a trusted certificate", {"sslmode": "verify-full"}),
            "off": ("Off", {"sslmode": "disable"}),
        },
    ),
    "mysql": Kind(
        "MySQL or MariaDB",
        ("mysql", "mariadb"),
        3306,
        {"": _TLS_IF_OFFERED, "verify": ("Required, with a trusted certificate", {"ssl_verify_cert": "true"})},
    ),
    "mssql": Kind("SQL Server", ("mssql",), 1433),
    "oracle": Kind("Oracle", ("oracle",), 1521),
    "hana": Kind(
        "SAP HANA", ("hana",), 30015, {"": ("The driver's default", {}), "require": ("Required", {"encrypt": "true"})}
    ),
    "sap": Kind("SAP ERP or S/4HANA", ("https", "http", "rfc")),
    "sqlite": Kind("SQLite file"),
    "files": Kind("Folder of files"),
    "agent": Kind("Behind an agent"),
}


class Connection(Form):
    """The fields that say where a source is. Each kind uses some of them."""

    kind: KindName
    host: Text = ""
    port: Number = None
    database: Text = ""
    user: Text = ""
    security: Text = ""
    protocol: Literal["https", "http", "rfc"] = "https"
    client: Text = ""
    system_number: Text = "00"
    path: Text = ""
    agent: Text = ""

    @property
    def has_logon(self) -> bool:
        return bool(KINDS[self.kind].schemes)

    @property
    def needs_password(self) -> bool:
        return self.has_logon and SCHEMES[KINDS[self.kind].schemes[0]].needs_password

    @property
    def place(self) -> str:
        """Says in a few words where the source is."""
        port, database = f":{self.port}" if self.port else "", f"/{self.database}" if self.database else ""
        return self.path or self.agent or f"{self.host}{port}{database}"

    def settings(self) -> dict[str, Any]:
        """Returns the keys of the source that these fields stand for."""
        if self.kind == "agent":
            return {"type": "agent", "agent": _required("Agent", self.agent)}
        if self.kind == "files":
            return {"type": "files", "path": _required("Folder", self.path)}
        if self.kind == "sqlite":
            return {"type": "sql", "url": SQLITE + _required("File", self.path)}
        host = f"[{self.host}]" if re.fullmatch("[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", self.host) else self.host
        if self.kind == "sap":
            if not re.fullmatch("[0-9]{1,3}", self.client):
                raise SettingsError("Client: write its three digits, such as 100.")
            options = {"sysnr": self.system_number.zfill(2)} if self.protocol == "rfc" else {}
            url = Address(self.protocol, host, self.port, options=options).url
            return {"type": "sap", "url": url, "client": self.client.zfill(3), "user": _required("User", self.user)}
        kind = KINDS[self.kind]
        if self.security and self.security not in kind.security:
            raise SettingsError(f"{kind.label} has no encryption {self.security!r}. Choose one from the list.")
        options = kind.security[self.security][1] if self.security else {}
        address = Address(kind.schemes[0], host, self.port, self.database, self.user, options)
        if self.kind == "oracle":
            address = replace(address, database="", options={"service_name": _required("Service", self.database)})
        return {"type": "sql", "url": address.url}


class SourceForm(Connection):
    password: str = Field("", max_length=1000, repr=False)
    no_password: bool = False
    timezone: Text = ""
    keeps_connection: bool = False
    """True for a source whose connection the form does not show, so that only its time zone can change."""

    def new_password(self, written: dict[str, Any]) -> str | None:
        """Returns the password to store, which may be empty, or None if the source needs none or keeps its own."""
        if self.keeps_connection or not self.has_logon:
            return None
        if "\0" in self.password:
            raise SettingsError("Password: it holds a control character. Type it again.")
        if self.password:
            return self.password
        if not self.needs_password and (self.is_new or self.no_password):
            return ""
        if self._points_as(written):
            return None
        self.settings()  # A mistake in the other fields is named first.
        raise SettingsError(
            "Enter the password." if self.is_new else "The connection has changed, so enter the password again."
        )

    def applied_to(self, written: dict[str, Any], password_id: str | None) -> dict[str, Any]:
        if self.keeps_connection or (password_id is None and self._points_as(written)):
            return updated(written, timezone=self.timezone)
        if written and ((before := connection_of(self.name, written)) is None or before.kind != self.kind):
            raise SettingsError(f"The connection of {self.name} can be changed only in tracemill.yaml.")
        kept = {key: value for key, value in written.items() if key in HARMLESS_SOURCE_KEYS}
        # A new password alone keeps the URL's spelling, or the tables would be loaded again as from another database.
        if self._points_as(written) and (address := address_of(written["url"])):
            kept["url"] = address.url
        return updated(self.settings() | kept, stored_password=password_id, timezone=self.timezone)

    def _points_as(self, written: dict[str, Any]) -> bool:
        before = connection_of(self.name, written) if written else None
        return before is not None and before.settings() == self.settings()


def connection_of(name: str, written: dict[str, Any]) -> Connection | None:
    """Returns the fields of a source as it is written, or None if they cannot express it. They hold no password."""
    shown = {key: str(value) for key, value in written.items() if key not in ("password", "stored_password")}
    fields = _fields(shown)
    if fields is None or any(REFERENCE.search(str(value)) for value in fields.values()):
        return None
    try:
        connection = Connection(revision="", name=name, **fields)
        expressed = connection.settings()
    except (SettingsError, ValueError):
        return None
    return connection if shown.keys() - HARMLESS_SOURCE_KEYS == expressed.keys() else None


def _fields(written: dict[str, str]) -> dict[str, Any] | None:
    kind, url = written["type"], written.get("url", "")
    if kind == "files":
        return {"kind": kind, "path": written["path"]}
    if kind == "agent":
        return {"kind": kind, "agent": written["agent"]}
    if kind == "sql" and url.startswith(SQLITE) and "?" not in url:
        return {"kind": "sqlite", "path": url.removeprefix(SQLITE)}
    if kind not in ("sql", "sap") or (address := address_of(url)) is None:
        return None
    name = next(name for name, known in KINDS.items() if address.scheme in known.schemes)
    fields = {"kind": name, "host": address.host, "port": address.port}
    if (name == "sap") != (kind == "sap"):
        return None
    if name == "sap":
        logon = {"client": written["client"], "user": written["user"]}
        return fields | logon | {"protocol": address.scheme, "system_number": address.options.get("sysnr", "00")}
    fields |= {"user": address.user, "database": address.database}
    if name == "oracle":
        return None if address.database else fields | {"database": address.options.get("service_name", "")}
    choices = [choice for choice, (_, options) in KINDS[name].security.items() if options == address.options]
    return fields | {"security": next(iter(choices), "")} if choices or not address.options else None


def _required(label: str, value: str) -> str:
    if not value:
        raise SettingsError(f"{label}: this field cannot be empty.")
    return value
