"""The client of an OpenID Connect provider: discovery, the code flow with PKCE, and the checks of its answer."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import InvalidIDTokenError, MismatchingIssuerError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App

from tracemill.errors import PermissionDeniedError, ServerUnavailableError, SettingsError
from tracemill.project.sso import DISCOVERY_PATH, SingleSignOn, is_private_channel
from tracemill.secrets import redact

WAIT_SECONDS = 10
"""The longest time that one step of a sign-in waits for the provider."""

_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_NAME_CLAIMS = ("preferred_username", "email", "name")


@dataclass(frozen=True)
class Attempt:
    """What must be remembered while the browser is at the provider."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class Identity:
    subject: str
    name: str
    groups: list[str]


class Provider:
    """Calls the provider without a thread, so a slow one delays only those who are signing in.

    Nothing is cached, so new keys and settings hold from the next sign-in.
    """

    def __init__(self, settings: SingleSignOn, client_secret: str | None, redirect_uri: str) -> None:
        self._settings = settings
        self._secret = client_secret
        self._redirect_uri = redirect_uri

    async def begin(self) -> tuple[str, Attempt]:
        """Returns the address at which a person signs in, and what `finish` will need."""
        async with self._discovered() as client:
            # Some providers give groups only under a scope of that name, and others refuse a scope they do not know.
            offers_groups = "groups" in (client.server_metadata.get("scopes_supported") or ())
            usual = ["profile", "email", *(["groups"] if offers_groups else [])]
            scope = " ".join(dict.fromkeys(["openid", *(self._settings.scopes or usual)]))
            made = await client.create_authorization_url(self._redirect_uri, scope=scope)
        return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])

    async def finish(self, code: str, nonce: str, code_verifier: str) -> Identity:
        """Exchanges the code for an ID token, checks that, and returns whom it names."""
        claim = self._settings.groups_claim
        async with self._discovered() as client:
            token = await client.fetch_access_token(self._redirect_uri, code=code, code_verifier=code_verifier)
            claims = await client.parse_id_token(token, nonce)
            if not (claims and claims["sub"]):
                raise PermissionDeniedError("The provider's answer has no ID token that names a person.")
            lacks_some = _groups(claims, claim) is None or not any(map(claims.get, _NAME_CLAIMS))
            if lacks_some and client.server_metadata.get("userinfo_endpoint"):
                # Given the ID token's claims, Authlib checks that the answer is about the same person.
                claims.update({**await client.userinfo(token={**token, "userinfo": claims}), **claims})
            groups = _groups(claims, claim)
            if groups is None and claim in claims.get("_claim_names", ()):
                raise PermissionDeniedError(
                    "You are in too many groups for the provider to send them. "
                    "Ask an admin to have it send only the groups that are assigned to this application."
                )
        name = next(filter(None, map(claims.get, _NAME_CLAIMS)), claims["sub"])
        return Identity(str(claims["sub"]), str(name), groups or [])

    @asynccontextmanager
    async def _discovered(self) -> AsyncIterator[StarletteOAuth2App]:
        """Gives a client that knows the provider's endpoints, and explains whatever fails while it is used."""
        issuer = self._settings.issuer
        client = StarletteOAuth2App(
            StarletteIntegration("sso"),
            client_id=self._settings.client_id,
            client_secret=self._secret,
            server_metadata_url=issuer + DISCOVERY_PATH,
            client_kwargs={"code_challenge_method": "S256", "verify": _trusted_authorities(), "timeout": None},
        )
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                metadata = await client.load_server_metadata()
                for key in (*_ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
                    if not is_private_channel(metadata.get(key) or ""):
                        raise SettingsError(f"The provider {issuer} names no `{key}` with TLS, so it cannot be used.")
                methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
                if self._secret and "client_secret_basic" not in methods:
                    client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
                yield client
        except TimeoutError:
            raise ServerUnavailableError(f"The provider {issuer} did not answer within {WAIT_SECONDS} s.") from None
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            hint = "Try again later." if status >= 500 else "An admin should check the issuer's address."
            raise ServerUnavailableError(f"The provider answered {status} at {error.request.url}. {hint}") from None
        except httpx2.HTTPError as error:
            raise ServerUnavailableError(redact(f"The provider {issuer} cannot be reached: {error}.")) from None
        except MismatchingIssuerError:
            raise SettingsError(
                f"The provider calls itself by another name than {issuer}. "
                f"Use the `issuer` that {issuer}{DISCOVERY_PATH} gives."
            ) from None
        except InvalidIDTokenError as error:
            raise PermissionDeniedError(f"The provider's ID token is not valid: {_reason(error)}.") from None
        except AuthlibBaseError as error:
            hint = " An admin should check the client's id and secret." if "client" in str(error.error) else ""
            raise PermissionDeniedError(f"The provider refused the sign-in: {_reason(error)}.{hint}") from None
        except (ValueError, TypeError, AttributeError, KeyError, httpx2.InvalidURL):
            # Authlib raises these for an answer that is not JSON, or has another shape.
            raise ServerUnavailableError(f"{issuer} does not answer as an OpenID provider does.") from None


@cache
def _trusted_authorities() -> ssl.SSLContext:
    return ssl.create_default_context()


def _reason(error: AuthlibBaseError) -> str:
    return redact(": ".join(str(part) for part in (error.error, error.description) if part))[:300].rstrip(".")


def _groups(claims: Mapping[str, Any], claim: str) -> list[str] | None:
    """Returns the groups in a claim, or None if it is absent. Dots lead into a claim, unless its name has them."""
    found: Any = claims
    for key in [claim] if claim in claims else claim.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    if found is None:
        return None
    return list(map(str, found)) if isinstance(found, list | dict) else [str(found)]
