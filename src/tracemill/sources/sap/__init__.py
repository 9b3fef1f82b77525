"""SAP tables, read through RFC_READ_TABLE. docs/sap.md has the method, and says what is unverified."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from tracemill.errors import SettingsError
from tracemill.secrets import expand, protect
from tracemill.sources.protocol import Source
from tracemill.sources.sap import native, soap
from tracemill.sources.sap.calls import Caller, Logon
from tracemill.sources.sap.system import System
from tracemill.sources.settings import SapSettings
from tracemill.store.records.passwords import Passwords


def open_system(settings: SapSettings, folder: Path) -> Source:
    """Opens an SAP system, over native RFC or SOAP as the URL's scheme says."""
    client = expand(settings.client).strip()
    if not re.fullmatch(r"[0-9]{1,3}", client):
        raise SettingsError(f'{client!r} is not an SAP client. Write its three digits, such as client: "100".')
    stored = settings.stored_password
    password = Passwords(folder).read(stored) if stored else protect(expand(settings.password or ""))
    logon = Logon(_address(settings.url), client.zfill(3), expand(settings.user), password)
    seconds = settings.timeout.total_seconds()
    if logon.url.scheme == "rfc":
        return System(Caller(logon, native.connector(logon, seconds)))
    ca_file = folder / Path(expand(settings.ca_file)).expanduser() if settings.ca_file else None
    return System(Caller(logon, soap.connector(logon, seconds, ca_file)))


def _address(template: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(expand(template).strip())
        if url.scheme in ("https", "http", "rfc") and url.hostname and url.port != 0 and url.username is None:
            return url
    raise SettingsError(
        "The `url` of an SAP source is https://host:port, or rfc://host?sysnr=00 for native RFC. "
        "The logon goes in `user` and `password`."
    )
