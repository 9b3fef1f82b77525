"""A real server process on loopback, and callers for it."""

import re
import ssl
import subprocess
import sys
from datetime import timedelta
from unittest.mock import patch
from urllib.parse import quote

import argon2
import httpx

from tests.scratch import wait_for

PASSWORD = "correct horse battery"
# It trusts no certificate. By default each client would load all public authorities, which takes 40 ms.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _cheap_password_hashes():
    """A real hash takes a quarter of a second. Each hash names its own cost, so a server accepts both kinds."""
    hasher = argon2.PasswordHasher.from_parameters(argon2.profiles.CHEAPEST)
    return patch("tracemill.store.records.accounts._passwords", hasher)


class Server:
    """Serves the scratch projects. After `kill` or `stop`, `start` brings it back on the same port."""

    def __init__(self, *scratches, options=()):
        self.scratches = scratches
        self.port = 0
        self.log = scratches[0].folder.parent / f"{scratches[0].folder.name}-server.log"
        self._options = options
        self._callers = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for caller in self._callers:
            caller.close()
        self.stop()

    def start(self):
        folders = [scratch.folder for scratch in self.scratches]
        command = [sys.executable, "-m", "tracemill", "serve", *folders, "--port", str(self.port), *self._options]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_for(lambda: "/rooms/" in self.log.read_text() or self.process.poll() is not None)
        found = re.search(r"https?://127\.0\.0\.1:(\d+)", self.log.read_text())
        assert found, self.log.read_text()
        self.url, self.port = found[0], int(found[1])
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def add_client(self, name, role, scratch=None):
        """Its `client_id` and `client_secret`."""
        with (scratch or self.scratches[0]).open() as project:
            return project.accounts.add_client(name, role)

    def token(self, role, scratch=None):
        """Of the account that is named like its role, which is added on first use."""
        kind = "user" if role in ("admin", "analyst", "viewer") else "client"
        with (scratch or self.scratches[0]).open() as project, _cheap_password_hashes():
            accounts = project.accounts
            if role not in [account.name for account in accounts.all(kind)]:
                accounts.add_user(role, role, PASSWORD) if kind == "user" else accounts.add_client(role, role)
            (account,) = [account for account in accounts.all(kind) if account.name == role]
            return accounts.issue(account, timedelta(hours=1))

    def caller(self, role=None, scratch=None):
        """An HTTP client whose paths are relative to the room's API. With no role it is a stranger."""
        room = (scratch or self.scratches[0]).open().name
        headers = {"Authorization": f"Bearer {self.token(role, scratch)}"} if role else {}
        caller = httpx.Client(
            base_url=f"{self.url}/api/v1/{quote(room)}/", headers=headers, trust_env=False, timeout=90, verify=_TLS
        )
        self._callers.append(caller)
        return caller
