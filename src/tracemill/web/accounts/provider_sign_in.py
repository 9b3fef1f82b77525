"""The two routes of single sign-on: to the provider, and back from it."""

import logging
import re
from dataclasses import asdict
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from tracemill.errors import PermissionDeniedError, SettingsError, TracemillError
from tracemill.project.sso import SingleSignOn
from tracemill.secrets import expand, protect
from tracemill.server.app import status_and_reason
from tracemill.server.room import Room
from tracemill.server.signin import begin_session, is_secure
from tracemill.store.records import audit
from tracemill.store.records.passwords import Passwords
from tracemill.web.entrance import sign_in_page, within_room
from tracemill.web.rendering import room_url

if TYPE_CHECKING:
    from tracemill.server.openid import Identity, Provider

log = logging.getLogger(__name__)
router = APIRouter(prefix="/sso")

_ATTEMPT_SECONDS = 900
# Browsers drop a cookie of more than 4,096 bytes.
_LONGEST_COOKIE = 3800


def redirect_uri(request: Request, room: str, sso: SingleSignOn | None) -> str:
    """Returns the address to which the provider sends people back, and which must be registered there."""
    server = (sso and sso.public_url) or str(request.base_url).rstrip("/")
    return server + room_url(room, "sso", "callback")


def provider(request: Request, room: str, sso: SingleSignOn, client_secret: str | None = None) -> "Provider":
    # Authlib is slow to import, and a server with no provider never needs it.
    from tracemill.server.openid import Provider

    return Provider(sso, client_secret, redirect_uri(request, room, sso))


@router.get("")
async def to_provider(request: Request, room: str, then: str = "") -> Response:
    """The attempt is kept in a cookie, which ties it to this browser and lets any of several servers finish it."""
    try:
        found, sso = await run_in_threadpool(_configured, request, room)
        address, attempt = await provider(request, room, sso).begin()
    except TracemillError as error:
        return await run_in_threadpool(_failure, request, room, then, error)
    cookie = urlencode(asdict(attempt) | {"then": then})
    response = RedirectResponse(address, 303)
    response.set_cookie(
        _cookie_name(attempt.state),
        cookie if len(cookie) <= _LONGEST_COOKIE else urlencode(asdict(attempt)),
        _ATTEMPT_SECONDS,
        path=room_url(room, "sso"),
        secure=await run_in_threadpool(is_secure, found, request),
        httponly=True,
        # A strict cookie would not be sent on the way back from the provider's site.
        samesite="lax",
    )
    return response


@router.get("/callback")
async def from_provider(
    request: Request, room: str, state: str = "", code: str = "", error: str = "", error_description: str = ""
) -> Response:
    kept = dict(parse_qsl(request.cookies.get(_cookie_name(state), "")))
    then = within_room(room, kept.pop("then", ""))
    try:
        found, sso = await run_in_threadpool(_configured, request, room)
        if kept.keys() != {"state", "nonce", "code_verifier"} or kept["state"] != state:
            raise SettingsError(
                "This sign-in has expired, or began in another browser or at another address. Start it again."
            )
        if error or not code:
            reason = (error_description or error or "it sent no code")[:300].rstrip(".")
            raise PermissionDeniedError(f"The provider did not sign you in: {reason}.")
        secret = await run_in_threadpool(_client_secret, found, sso)
        identity = await provider(request, room, sso, secret).finish(code, kept["nonce"], kept["code_verifier"])
        response: Response = RedirectResponse(then, 303)
        await run_in_threadpool(_admit, found, sso, identity, request, response)
    except TracemillError as failure:
        response = await run_in_threadpool(_failure, request, room, then, failure)
    response.delete_cookie(_cookie_name(state), room_url(room, "sso"))
    return response


def _configured(request: Request, name: str) -> tuple[Room, SingleSignOn]:
    room: Room | None = request.app.state.rooms.get(name)
    if room is None or (sso := room.project.settings.sso) is None:
        raise SettingsError("Single sign-on is not set up here. Sign in with a password.")
    return room, sso


def _client_secret(room: Room, sso: SingleSignOn) -> str | None:
    try:
        if sso.stored_secret:
            return Passwords(room.project.folder).read(sso.stored_secret)
        return sso.client_secret and protect(expand(sso.client_secret))
    except SettingsError as error:
        # The reason names a path or a variable of the server, and the reader is not signed in.
        log.warning("%s: the client secret for single sign-on cannot be read. %s", room.name, error)
        raise SettingsError("The server lacks its client secret. An admin can enter it under Accounts.") from None


def _admit(room: Room, sso: SingleSignOn, identity: "Identity", request: Request, response: Response) -> None:
    """Begins a session with the role that the groups have now. A person who has none loses their account."""
    accounts, catalog = room.project.accounts, room.project.store.catalog
    before = accounts.provider_user(sso.issuer, identity.subject)
    if (role := sso.role_of(identity.groups)) is None:
        if before:
            accounts.remove("user", before.name)
            audit.note_account(catalog, before.name, "user removed", f"{before.name}, whose groups have no role")
        groups = f"your groups ({', '.join(identity.groups[:20])}) have no role here"
        reason = groups if identity.groups else f"it named no group of yours in the claim “{sso.groups_claim}”"
        raise PermissionDeniedError(
            f"The provider knows you as {identity.name}, but {reason}. Ask an admin for access."
        )
    account = accounts.admit(sso.issuer, identity.subject, identity.name, role)
    if before is None:
        audit.note_account(catalog, account.name, "user added", f"{account.name} as {role}, by {sso.issuer}")
    elif before.role != role:
        audit.note_account(catalog, account.name, "role changed", f"{account.name} to {role}, by {sso.issuer}")
    begin_session(room, account, request, response)


def _failure(request: Request, room: str, then: str, error: TracemillError) -> Response:
    status, reason = status_and_reason(error)
    if status >= 500:
        log.warning("%s: single sign-on failed. %s", room, reason)
    response = sign_in_page(request, room, then, reason)
    response.status_code = status
    return response


def _cookie_name(state: str) -> str:
    """Each attempt has its own cookie, so that several tabs can sign in at once."""
    return f"tracemill-sso-{re.sub('[^A-Za-z0-9]', '', state)[:12]}"
