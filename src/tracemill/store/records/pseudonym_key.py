"""Reads and creates pseudonym keys. A project has one, and each agent has its own."""

import hashlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from tracemill.errors import StoreError
from tracemill.store.catalog import key_values
from tracemill.store.catalog.database import Catalog
from tracemill.store.folders import Folders
from tracemill.system.disk import sync

KEY_FILE = "pseudonym.key"
KEY_VARIABLE = "TRACEMILL_PSEUDONYM_KEY"
_FINGERPRINT = "pseudonym key fingerprint"
_SHORTEST_KEY = 16


def pseudonym_key(catalog: Catalog, folders: Folders) -> bytes:
    """Returns the project's key. A changed key is an error, because one person would get two pseudonyms."""
    file = folders.root / KEY_FILE
    with catalog.writing() as connection:
        expected = key_values.get(connection, _FINGERPRINT)
        if expected and KEY_VARIABLE not in os.environ and not file.exists():
            raise StoreError(f"The pseudonym key is missing. Restore {file} from a backup, or set {KEY_VARIABLE}.")
        key = read_key(file)
        if not expected:
            key_values.put(connection, _FINGERPRINT, key_fingerprint(key))
        elif key_fingerprint(key) != expected:
            raise StoreError(
                f"The pseudonym key in {_origin(file)} is not the one that this project's tables were made with. "
                "Put the original key back."
            )
    return key


def read_key(file: Path) -> bytes:
    """Returns the key from the environment if it is set there, or else from `file`, which is created on first use."""
    if KEY_VARIABLE not in os.environ and not file.exists():
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(32) + "\n", encoding="ascii")
        sync(file)
    key = _stored_key(file)
    if len(key) < _SHORTEST_KEY:
        raise StoreError(f"The pseudonym key in {_origin(file)} is too short. Use at least {_SHORTEST_KEY} characters.")
    return key


@dataclass(frozen=True)
class KeyReference:
    """Tells another process where to find a key, so that the key itself crosses no network."""

    file: Path
    fingerprint: str

    def read(self) -> bytes | None:
        """Returns the key, or None if this process has no key or another one."""
        try:
            key = _stored_key(self.file)
        except OSError:
            return None
        return key if key_fingerprint(key) == self.fingerprint else None


def _stored_key(file: Path) -> bytes:
    return (os.environ[KEY_VARIABLE].encode() if KEY_VARIABLE in os.environ else file.read_bytes()).strip()


def key_fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"fingerprint of " + key).hexdigest()


def _origin(file: Path) -> str:
    return KEY_VARIABLE if KEY_VARIABLE in os.environ else str(file)
