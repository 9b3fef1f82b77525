"""The project's one pseudonym key."""

import hashlib
import os
import secrets

import sqlalchemy as sa

from tracemill.errors import StoreError
from tracemill.store.catalog import Catalog, facts
from tracemill.store.delta import sync
from tracemill.store.folders import Folders

KEY_VARIABLE = "TRACEMILL_PSEUDONYM_KEY"
_FINGERPRINT = "pseudonym key fingerprint"
_SHORTEST_KEY = 16


def pseudonym_key(catalog: Catalog, folders: Folders) -> bytes:
    """From the environment, else from a file that is made on first use.

    With any other key than the first, one person would get two pseudonyms, so that is an error.
    """
    file = folders.root / "pseudonym.key"
    with catalog.writing() as connection:
        expected = connection.scalar(sa.select(facts.c.value).where(facts.c.name == _FINGERPRINT))
        if KEY_VARIABLE not in os.environ and not file.exists():
            if expected:
                raise StoreError(f"The pseudonym key is missing. Restore {file} from a backup, or set {KEY_VARIABLE}.")
            file.touch(mode=0o600)
            file.write_text(secrets.token_hex(32) + "\n", encoding="ascii")
            sync(file)
        origin = KEY_VARIABLE if KEY_VARIABLE in os.environ else str(file)
        key = (os.environ[KEY_VARIABLE].encode() if KEY_VARIABLE in os.environ else file.read_bytes()).strip()
        fingerprint = hashlib.sha256(b"fingerprint of " + key).hexdigest()
        if expected and fingerprint != expected:
            raise StoreError(
                f"The pseudonym key in {origin} is not the one that this project's tables were made with. "
                "Put the original key back."
            )
        if len(key) < _SHORTEST_KEY:
            raise StoreError(f"The pseudonym key in {origin} is too short. Use at least {_SHORTEST_KEY} characters.")
        if not expected:
            connection.execute(facts.insert().values(name=_FINGERPRINT, value=fingerprint))
    return key
