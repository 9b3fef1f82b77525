"""Parses database URLs, expands `${NAME}` in them, and protects their passwords."""

import re
from urllib.parse import quote, urlencode

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from tracemill.errors import SettingsError
from tracemill.secrets import REFERENCE, expand, protect
from tracemill.store.records.passwords import Passwords

_DEFAULT_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "oracle": "oracle+oracledb",
    "mssql": "mssql+pymssql",
}
_LIBPQ_OPTIONS = {
    "fallback_application_name": "tracemill",
    "connect_timeout": "20",
    # A peer that vanished is noticed within two minutes.
    "keepalives_idle": "60",
    "keepalives_interval": "10",
    "keepalives_count": "6",
}
_MALFORMED = (
    "The database URL is not of the form kind://user:password@host:port/database. "
    "Write a password with special characters as ${NAME}, and set that environment variable to it."
)


def resolve(template: str) -> URL:
    """Parses a database URL, with `${NAME}` expanded and the default driver filled in."""
    try:
        url = make_url(REFERENCE.sub(_filled_in, template).strip())
    except (ArgumentError, ValueError):
        # The parser's own message can quote a part of the password.
        raise SettingsError(_MALFORMED) from None
    if url.password is not None and "@" in f"{url.host}{url.database}":
        raise SettingsError(_MALFORMED)
    for password in (url.password or "", *url.normalized_query.get("password", ())):
        protect(password)
    return url.set(drivername=_DEFAULT_DRIVERS.get(url.drivername, url.drivername))


def with_stored_password(url: URL, passwords: Passwords, password_id: str) -> URL:
    """Returns a URL that logs on with the stored password, and with no credentials of the server's own account."""
    if url.password is not None:
        raise SettingsError("The source has a password in its `url` and a `stored_password`. Remove one of them.")
    password = passwords.read(password_id)
    if url.get_backend_name() != "postgresql":
        return url.set(password=password)
    # libpq would otherwise offer PGPASSWORD, ~/.pgpass, a client certificate or a Kerberos ticket to the host.
    no_file = str(passwords.folder / "none")
    closed = {"passfile": no_file, "sslcert": no_file, "gssencmode": "disable", "require_auth": "!gss,!sspi"}
    return url.set(query={**closed, **url.query, "password": password})


def place(url: URL) -> str:
    """Returns the URL as messages show it, without the password and without the options, which can hold one."""
    return URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database).render_as_string()


def libpq_uri(url: URL) -> str:
    """Returns `url` as a URI for libpq, with default timeouts. It includes the password."""
    parts = {"host": url.host, "port": url.port, "user": url.username, "password": url.password, "dbname": url.database}
    given = {name: ",".join(values) for name, values in url.normalized_query.items()}
    options = _LIBPQ_OPTIONS | {name: value for name, value in parts.items() if value} | given
    return f"postgresql://?{urlencode(options, quote_via=quote)}"


def _filled_in(reference: re.Match[str]) -> str:
    """Returns the value of a `${NAME}` reference, escaped as its part of the URL requires."""
    value = expand(reference[0])
    _, has_scheme, before = reference.string[: reference.start()].partition("://")
    if "?" in before:
        return quote(value, safe="" if "=" in before.rpartition("&")[2] else "=&")
    if "/" in before:
        return quote(value)
    if has_scheme and "@" in reference.string[reference.end() :].partition("?")[0]:
        return quote(value, safe="" if ":" in before else ":")
    return value
