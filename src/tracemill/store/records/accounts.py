"""The accounts that may use a project over HTTP: people, and programs with client credentials."""

import hashlib
import hmac
import itertools
import re
import secrets
from collections.abc import Iterable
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
    issuer: str | None = None
    """The OpenID provider through which a user signs in. Such a user has no password."""


_ACCOUNT = sa.select(*(accounts.c[field.name] for field in fields(Account)))
_BEARERS = (
    _ACCOUNT.add_columns(tokens.c.hash)
    .join(tokens, tokens.c.account_id == accounts.c.id)
    .where(
        tokens.c.hash.in_(sa.bindparam("hashes", expanding=True)),
        tokens.c.purpose == sa.bindparam("purpose"),
        tokens.c.expires_at > sa.bindparam("now"),
    )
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
        if user.issuer:
            raise SettingsError(f"{name} signs in through {user.issuer}, and so has no password here.")
        with self._catalog.writing() as connection:
            connection.execute(accounts.update().where(accounts.c.id == user.id).values(secret_hash=hashed))
            connection.execute(tokens.delete().where(tokens.c.account_id == user.id))

    def set_role(self, name: str, role: Role, *, keep_an_admin: bool = False) -> None:
        """Changes a user's role, also for the sessions that are open."""
        user = self._named("user", name)
        _check_role("user", role)
        if user.issuer:
            raise SettingsError(f"The role of {name} follows their groups at {user.issuer}. Change it there.")
        with self._catalog.writing() as connection:
            if keep_an_admin and role != "admin":
                _refuse_last_admin(connection, user)
            connection.execute(accounts.update().where(accounts.c.id == user.id).values(role=role))

    def has_password_admin(self) -> bool:
        """Returns whether an admin can sign in whatever a provider does."""
        return any(user.role == "admin" and not user.issuer for user in self.all("user"))

    def provider_user(self, issuer: str, subject: str) -> Account | None:
        return self._find((accounts.c.issuer == issuer) & (accounts.c.subject == subject))[0]

    def admit(self, issuer: str, subject: str, name: str, role: Role) -> Account:
        """Returns the user whom a provider knows by `subject`, with this role. A new one is named after `name`.

        The name never finds an account, since people can often choose theirs at the provider.
        """
        same = (accounts.c.issuer == issuer) & (accounts.c.subject == subject)
        with self._catalog.writing() as connection:
            if not connection.execute(accounts.update().where(same).values(role=role)).rowcount:
                account = Account(secrets.token_hex(12), "user", _free_name(connection, name), role, now(), issuer)
                connection.execute(accounts.insert().values(**vars(account), subject=subject, secret_hash=""))
            return Account(*connection.execute(_ACCOUNT.where(same)).one())

    def end_provider_sessions(self, *, sparing: Account) -> None:
        """Signs out the users of providers, so that their groups are looked at again."""
        users = sa.select(accounts.c.id).where(accounts.c.issuer.is_not(None), accounts.c.id != sparing.id)
        with self._catalog.writing() as connection:
            connection.execute(tokens.delete().where(tokens.c.account_id.in_(users)))

    def remove(self, kind: Kind, name: str, *, keep_an_admin: bool = False) -> None:
        account = self._named(kind, name)
        with self._catalog.writing() as connection:
            if keep_an_admin:
                _refuse_last_admin(connection, account)
            connection.execute(accounts.delete().where(accounts.c.id == account.id))
            if account.role == "agent":
                connection.execute(agents.delete().where(agents.c.name == account.name))

    def user(self, name: str, password: str) -> Account | None:
        """Returns the user with this name and password, or None if either is wrong."""
        # Names are compared in Python, because databases differ in which letters they can put in lower case.
        ids = [user.id for user in self.all("user") if user.name.lower() == name.lower() and not user.issuer]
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
        return self.bearers([token], purpose)[0]

    def bearers(self, given: Iterable[str], purpose: Purpose = "access") -> list[Account | None]:
        """Like `bearer`, for many tokens in one query."""
        hashes = list(map(_digest, given))
        with self._catalog.reading() as connection:
            rows = connection.execute(_BEARERS, {"hashes": hashes, "purpose": purpose, "now": now()})
            found = {row[-1]: Account(*row[:-1]) for row in rows}
        return list(map(found.get, hashes))

    def revoke(self, token: str) -> bool:
        """Deletes a token and returns whether it existed. Of several concurrent callers, only one gets True."""
        with self._catalog.writing() as connection:
            return bool(connection.execute(tokens.delete().where(tokens.c.hash == _digest(token))).rowcount)

    def _add(self, kind: Kind, name: str, role: Role, secret_hash: str) -> Account:
        if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
            raise SettingsError(f"{name!r} cannot be a name. Use up to 100 letters, digits and _ . @ + -")
        _check_role(kind, role)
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


def _check_role(kind: Kind, role: Role) -> None:
    if role not in ROLES[kind]:
        raise SettingsError(f"A {kind} cannot have the role {role!r}. Choose from: {', '.join(ROLES[kind])}.")


def _refuse_last_admin(connection: sa.Connection, account: Account) -> None:
    """A provider's admin cannot stand in for one with a password, because the provider may be down or drop them."""
    admins = connection.execute(_ACCOUNT.where(accounts.c.kind == "user", accounts.c.role == "admin"))
    if [admin.id for admin in admins if account.issuer or not admin.issuer] == [account.id]:
        which = "the last admin" if account.issuer else "the last admin with a password"
        raise SettingsError(f"{account.name} is {which}. Add another admin first.")


def _free_name(connection: sa.Connection, wanted: str) -> str:
    """Returns a valid name that no other account has, so that the audit trail tells them apart."""
    taken = {"owner", *map(str.lower, connection.scalars(sa.select(accounts.c.name)))}
    stem = re.sub(r"[^\w.@+-]+", "_", wanted).lstrip(".@+-")[:90] or "user"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.lower() not in taken)


def _hashed_password(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise SettingsError(f"The password is too short. Use at least {SHORTEST_PASSWORD} characters.")
    return _passwords.hash(password)


def _digest(secret: str) -> str:
    """Hashes a secret of 256 random bits. Nobody can guess those, so a slow hash would only delay desktops."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
