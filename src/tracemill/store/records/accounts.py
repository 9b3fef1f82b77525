"""The accounts that may use a project over HTTP: people with passwords, and programs with client credentials."""

import hashlib
import hmac
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Literal

import argon2
import sqlalchemy as sa

from tracemill.errors import SettingsError, suggestion
from tracemill.store.catalog.database import Catalog, accounts, agents, now, tokens

Kind = Literal["user", "client", "owner"]
"""The kind of an account. The owner has no password: it is whoever opens the link that a first local start prints."""
Role = Literal["admin", "analyst", "viewer", "agent", "uploader", "monitor"]
Purpose = Literal["access", "link"]

ROLES: dict[Kind, tuple[Role, ...]] = {
    "user": ("admin", "analyst", "viewer"),
    "client": ("agent", "uploader", "monitor"),
    "owner": ("admin",),
}
SHORTEST_PASSWORD = 10

_passwords = argon2.PasswordHasher()


@dataclass(frozen=True)
class Account:
    id: str
    """The account's id, which is a client's `client_id`. It is never reused, so no token outlives its account."""
    kind: Kind
    name: str
    role: Role
    created_at: datetime


_ACCOUNT = sa.select(*(accounts.c[field.name] for field in fields(Account)))
_BEARER = _ACCOUNT.join(tokens, tokens.c.account_id == accounts.c.id).where(
    tokens.c.hash == sa.bindparam("hash"),
    tokens.c.purpose == sa.bindparam("purpose"),
    tokens.c.expires_at > sa.bindparam("now"),
)


class Accounts:
    """Adds, finds and removes accounts, and issues their tokens."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def all(self, kind: Kind) -> list[Account]:
        with self._catalog.reading() as connection:
            found = connection.execute(_ACCOUNT.where(accounts.c.kind == kind).order_by(accounts.c.name))
            return [Account(*row) for row in found]

    def add_user(self, name: str, role: Role, password: str) -> Account:
        return self._add("user", name, role, _hashed_password(password))

    def add_client(self, name: str, role: Role) -> dict[str, str]:
        """Adds a client and returns its credentials, which cannot be shown again."""
        secret = secrets.token_hex(32)
        return {"client_id": self._add("client", name, role, _digest(secret)).id, "client_secret": secret}

    def set_password(self, name: str, password: str) -> None:
        """Changes a user's password, and signs the user out everywhere."""
        user, hashed = self._named("user", name), _hashed_password(password)
        with self._catalog.writing() as connection:
            connection.execute(accounts.update().where(accounts.c.id == user.id).values(secret_hash=hashed))
            connection.execute(tokens.delete().where(tokens.c.account_id == user.id))

    def remove(self, kind: Kind, name: str) -> None:
        account = self._named(kind, name)
        with self._catalog.writing() as connection:
            connection.execute(accounts.delete().where(accounts.c.id == account.id))
            if account.role == "agent":
                connection.execute(agents.delete().where(agents.c.name == account.name))

    def user(self, name: str, password: str) -> Account | None:
        """Returns the user with this name and password, or None if either is wrong."""
        # Names are compared in Python, because databases differ in which letters they can put in lower case.
        ids = [user.id for user in self.all("user") if user.name.lower() == name.lower()]
        account, hashed = self._find(accounts.c.id.in_(ids))
        if account is None:
            # Hashing takes as long as verifying, so the delay does not reveal which names exist.
            _passwords.hash(password)
            return None
        with suppress(argon2.exceptions.VerificationError):
            _passwords.verify(hashed, password)
            return account
        return None

    def client(self, client_id: str, secret: str) -> Account | None:
        account, hashed = self._find((accounts.c.kind == "client") & (accounts.c.id == client_id))
        return account if hmac.compare_digest(hashed, _digest(secret)) else None

    def owner(self) -> Account:
        return next(iter(self.all("owner")), None) or self._add("owner", "owner", "admin", "")

    def issue(self, account: Account, lifetime: timedelta, purpose: Purpose = "access") -> str:
        """Returns a new token for `account`. Only the token's hash is stored."""
        token = secrets.token_urlsafe(32)
        row = {"hash": _digest(token), "account_id": account.id, "purpose": purpose, "expires_at": now() + lifetime}
        with self._catalog.writing() as connection:
            connection.execute(tokens.delete().where(tokens.c.expires_at < now()))
            connection.execute(tokens.insert().values(row))
        return token

    def bearer(self, token: str, purpose: Purpose = "access") -> Account | None:
        """Returns the account that `token` belongs to, or None if the token is unknown or has expired."""
        with self._catalog.reading() as connection:
            row = connection.execute(_BEARER, {"hash": _digest(token), "purpose": purpose, "now": now()}).first()
        return Account(*row) if row else None

    def revoke(self, token: str) -> bool:
        """Deletes a token and returns whether it existed. Of several concurrent callers, only one gets True."""
        with self._catalog.writing() as connection:
            return bool(connection.execute(tokens.delete().where(tokens.c.hash == _digest(token))).rowcount)

    def _add(self, kind: Kind, name: str, role: Role, secret_hash: str) -> Account:
        if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
            raise SettingsError(f"{name!r} cannot be a name. Use up to 100 letters, digits and _ . @ + -")
        if role not in ROLES[kind]:
            raise SettingsError(f"A {kind} cannot have the role {role!r}. Choose from: {', '.join(ROLES[kind])}.")
        account = Account(secrets.token_hex(12), kind, name, role, now())
        with self._catalog.writing() as connection:
            taken = connection.scalars(sa.select(accounts.c.name).where(accounts.c.kind == kind))
            if name.lower() in map(str.lower, taken):
                raise SettingsError(f"There is a {kind} {name!r} already. Remove it first, or choose another name.")
            connection.execute(accounts.insert().values(**vars(account), secret_hash=secret_hash))
        return account

    def _named(self, kind: Kind, name: str) -> Account:
        known = {account.name: account for account in self.all(kind)}
        if name not in known:
            raise SettingsError(f"There is no {kind} {name!r}. {suggestion(name, known)}")
        return known[name]

    def _find(self, condition: sa.ColumnElement[bool]) -> tuple[Account | None, str]:
        with self._catalog.reading() as connection:
            row = connection.execute(_ACCOUNT.add_columns(accounts.c.secret_hash).where(condition)).first()
        return (Account(*row[:-1]), row[-1]) if row else (None, "")


def _hashed_password(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise SettingsError(f"The password is too short. Use at least {SHORTEST_PASSWORD} characters.")
    return _passwords.hash(password)


def _digest(secret: str) -> str:
    """Hashes a secret of 256 random bits. Nobody can guess those, so a slow hash would only delay desktops."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
