"""The section `sso` of the settings: single sign-on through an OpenID Connect provider."""

import ipaddress
from collections.abc import Collection
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from tracemill.settings import Names, SettingPathError, Settings
from tracemill.store.records.passwords import PasswordId

DISCOVERY_PATH = "/.well-known/openid-configuration"

UserRole = Literal["admin", "analyst", "viewer"]


class RoleGroups(Settings):
    """The provider's groups whose members get each role."""

    admin: Names = ()
    analyst: Names = ()
    viewer: Names = ()


class SingleSignOn(Settings):
    issuer: str
    """The provider's address, without a slash at its end."""
    client_id: str = Field(min_length=1)
    client_secret: str | None = Field(default=None, repr=False)
    stored_secret: PasswordId | None = None
    """The id under which the server keeps a client secret that was typed in the browser."""
    label: str | None = Field(default=None, min_length=1, max_length=60)
    roles: RoleGroups = Field(default_factory=RoleGroups)
    default_role: Literal["analyst", "viewer"] | None = None
    groups_claim: str = Field(default="groups", min_length=1)
    scopes: Names | None = None
    public_url: str | None = None

    @property
    def has_secret(self) -> bool:
        return bool(self.client_secret or self.stored_secret)

    def role_of(self, groups: Collection[str]) -> UserRole | None:
        """Returns the highest role that one of the groups has, or else the default role."""
        highest_first: tuple[UserRole, ...] = ("admin", "analyst", "viewer")
        matching = (role for role in highest_first if any(group in groups for group in getattr(self.roles, role)))
        return next(matching, self.default_role)

    @field_validator("issuer")
    @classmethod
    def _is_a_provider(cls, written: str) -> str:
        issuer = _web_address(written.strip().removesuffix(DISCOVERY_PATH), "https://login.example.com/realms/acme")
        if not is_private_channel(issuer):
            raise ValueError(f"{issuer} has no TLS, so anyone on the network could forge a sign-in. Use https")
        return issuer

    @field_validator("client_id")
    @classmethod
    def _is_written_out(cls, client_id: str) -> str:
        if "${" in client_id:
            raise ValueError("every browser is shown the client's id, so it cannot come from a variable. Write it out")
        return client_id

    @field_validator("public_url")
    @classmethod
    def _is_a_server(cls, written: str | None) -> str | None:
        if written is not None and urlsplit(written := _web_address(written, "https://tracemill.example")).path:
            raise ValueError(f"{written} has a path. Give only the server, such as https://tracemill.example")
        return written

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.client_secret and self.stored_secret:
            raise SettingPathError(("client_secret",), "`stored_secret` names a secret too. Remove one of the two")
        if not (self.default_role or self.roles.admin or self.roles.analyst or self.roles.viewer):
            raise SettingPathError(("roles",), "nobody could sign in. Name a group for a role, or set a default role")
        return self


def is_private_channel(address: str) -> bool:
    """Returns whether what is sent to the address is encrypted, or stays on this computer."""
    parts = urlsplit(address)
    try:
        is_local = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        is_local = parts.hostname == "localhost"
    return parts.scheme == "https" or (parts.scheme == "http" and is_local)


def _web_address(written: str, example: str) -> str:
    parts = urlsplit(address := written.strip().rstrip("/"))
    is_plain = address.isprintable() and set(address).isdisjoint(" ?#$\\") and "@" not in parts.netloc
    if not (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain):
        raise ValueError(f"it is not a plain web address. Write it like {example}")
    return address
