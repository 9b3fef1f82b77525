"""Converts between a source's URL and the ordinary fields of a form: host, port, database and user.

Only what is listed here can be expressed. A URL with anything else, such as a driver option that names a file, has no
`Address`, and so it can neither be shown nor written by a browser.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

from tracemill.errors import SettingsError
from tracemill.secrets import REFERENCE


@dataclass(frozen=True)
class Scheme:
    """What the URLs of one scheme may hold."""

    options: dict[str, str] = field(default_factory=dict)
    """Maps each option that is allowed to the pattern of its values."""
    has_user: bool = True
    needs_database: bool = False
    needs_password: bool = True
    """Without a password, these drivers might log on with the identity of the server's own account."""


_NAME = r"\w[\w .$#-]{0,127}"
_POSTGRESQL = Scheme({"sslmode": "disable|prefer|require|verify-full"}, needs_database=True, needs_password=False)
_MYSQL = Scheme({"ssl_verify_cert": "true"}, needs_password=False)
SCHEMES = {
    "postgresql": _POSTGRESQL,
    "postgres": _POSTGRESQL,
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "mssql": Scheme(),
    "oracle": Scheme({"service_name": r"\w[\w.$#-]{0,127}"}),
    "hana": Scheme({"encrypt": "true"}),
    "https": Scheme(has_user=False),
    "http": Scheme(has_user=False),
    "rfc": Scheme({"sysnr": "[0-9]{2}"}, has_user=False),
}
_HOST = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]"
_URL = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<user>[^:/@?]+)(?::[^@]*)?@)?"
    rf"(?P<host>{_HOST})(?::(?P<port>[0-9]{{1,5}}))?(?:/(?P<database>[^?@]*))?(?:\?(?P<options>[^@]*))?"
)


@dataclass(frozen=True)
class Address:
    """Where a source is and who logs on to it, without the password. Raises `SettingsError` for a wrong field."""

    scheme: str
    host: str
    port: int | None = None
    database: str = ""
    user: str = ""
    options: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rules = SCHEMES[self.scheme]
        # The values are not quoted, because a whole URL with its password may have been pasted.
        if not re.fullmatch(_HOST, self.host):
            raise SettingsError("Host: write only a name or an IP address, such as db.example or 10.0.0.5.")
        if self.port is not None and not 0 < self.port < 65536:
            raise SettingsError("Port: write a number from 1 to 65535.")
        if (self.database or rules.needs_database) and not (rules.has_user and re.fullmatch(_NAME, self.database)):
            raise SettingsError("Database: write its name, in letters, digits, blanks and _ . $ # -")
        if rules.has_user != bool(self.user) or not self.user.isprintable() or REFERENCE.search(self.user):
            raise SettingsError("User: write the name with which tracemill logs on. It cannot be a ${VARIABLE}.")
        for option, value in self.options.items():
            if option not in rules.options or not re.fullmatch(rules.options[option], value):
                raise SettingsError(f"{value!r} is not a value that the option {option} can be given here.")

    @property
    def url(self) -> str:
        user = f"{quote(self.user, safe='')}@" if self.user else ""
        port = f":{self.port}" if self.port else ""
        database = f"/{self.database}" if self.database else ""
        options = f"?{urlencode(self.options)}" if self.options else ""
        return f"{self.scheme}://{user}{self.host}{port}{database}{options}"


def address_of(url: str) -> Address | None:
    """Returns the fields of a URL, less any password, or None if the URL holds anything that they cannot express."""
    if (parts := _URL.fullmatch(url)) and parts["scheme"] in SCHEMES:
        options = parse_qsl(parts["options"] or "", keep_blank_values=True)
        with suppress(SettingsError):
            if len(dict(options)) == len(options):
                port, user = int(parts["port"]) if parts["port"] else None, unquote(parts["user"] or "")
                return Address(parts["scheme"], parts["host"], port, parts["database"] or "", user, dict(options))
    return None
