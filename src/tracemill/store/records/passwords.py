"""Keeps the passwords that were typed in the browser, each in a file that only its owner may read.

The settings hold only a random id. The files are in the data folder and not in the catalog, because opening a source
needs only the project's folder, and so that the command line, workers and other servers all find them.
"""

import os
import secrets
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tracemill.errors import SettingsError, StoreError
from tracemill.secrets import protect
from tracemill.store.folders import DATA_FOLDER
from tracemill.system.disk import sync

PASSWORDS_FOLDER = "passwords"
PasswordId = Annotated[str, Field(pattern=r"^p[0-9a-f]{24}$")]


class Passwords:
    def __init__(self, project_folder: Path) -> None:
        self.folder = project_folder / DATA_FOLDER / PASSWORDS_FOLDER

    def add(self, password: str) -> str:
        """Stores a password under a new id, which it returns. A stored password never changes."""
        file = self.folder / f"p{secrets.token_hex(12)}"
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                stream.write(password.encode())
            sync(file)
            sync(self.folder)
        except OSError as error:
            raise StoreError(f"The password could not be stored in {self.folder}: {error.strerror}.") from None
        return file.name

    def read(self, password_id: str) -> str:
        """Returns a password, which messages of this process mask from then on."""
        try:
            return protect((self.folder / password_id).read_bytes().decode())
        except FileNotFoundError:
            raise SettingsError(
                f"The source's password is not in {self.folder}. Enter it again on the Sources page."
            ) from None
        except OSError as error:
            raise SettingsError(
                f"The source's password in {self.folder} cannot be read: {error.strerror}. Run as the server's user."
            ) from None

    def discard(self, password_id: str) -> None:
        (self.folder / password_id).unlink(missing_ok=True)
