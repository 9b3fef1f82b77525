"""Tokens for programs, and sessions for people."""

import base64
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated
from urllib.parse import quote, unquote_plus

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import Field

from tracemill.server.access import Person, cookie_name, csrf_token
from tracemill.server.bodies import Body
from tracemill.server.room import Room
from tracemill.store.records.accounts import Account

CLIENT_TOKEN_LIFE = timedelta(hours=1)
SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(hours=1)

router = APIRouter(tags=["signing in"])

# Each check of a password takes 64 MB.
_checking_password = threading.BoundedSemaphore(2)


class SignIn(Body):
    name: str = Field(max_length=200)
    password: str = Field(max_length=1000)


@dataclass(frozen=True)
class Session:
    access_token: str
    csrf_token: str
    expires_in: int
    token_type: str = "Bearer"


async def _fields(request: Request) -> list[tuple[str, str]]:
    """Returns the form's fields that have a value. RFC 6749 counts the others as absent."""
    return [(name, value) for name, value in (await request.form()).multi_items() if value and isinstance(value, str)]


@router.post("/oauth/token", openapi_extra={"requestBody": {"content": {"application/x-www-form-urlencoded": {}}}})
def token(request: Request, fields: Annotated[list[tuple[str, str]], Depends(_fields)]) -> JSONResponse:
    """The OAuth 2 grant `client_credentials`, with HTTP Basic or the form fields `client_id` and `client_secret`."""
    form, basic = dict(fields), _basic_credentials(request)
    if len(form) < len(fields) or (basic and "client_secret" in form):
        return _oauth_error(400, "invalid_request", "Send each field once, and the secret by Basic or as a field.")
    grant_type = form.get("grant_type")
    if grant_type != "client_credentials":
        kind = "unsupported_grant_type" if grant_type else "invalid_request"
        return _oauth_error(400, kind, "Send the form field grant_type=client_credentials.")
    client_id, client_secret = basic or (form.get("client_id", ""), form.get("client_secret", ""))
    for room in request.app.state.rooms.values():
        accounts = room.project.accounts
        # Nobody guesses 256 bits, so the right secret always passes, and one stale desktop cannot lock the rest out.
        if client := accounts.client(client_id, client_secret):
            granted = {
                "access_token": accounts.issue(client, CLIENT_TOKEN_LIFE),
                "token_type": "Bearer",
                "expires_in": int(CLIENT_TOKEN_LIFE.total_seconds()),
                # The scope is the client's role, whatever was requested. RFC 6749 requires stating it.
                "scope": client.role,
            }
            return JSONResponse(granted, headers={"Pragma": "no-cache"})
    if wait := request.app.state.throttle.attempt({("clients at", _address(request)): 10}):
        return _oauth_error(429, "invalid_client", _too_many(wait), {"Retry-After": str(wait)})
    return _oauth_error(
        401, "invalid_client", "The credentials are wrong.", {"WWW-Authenticate": 'Basic realm="tracemill"'}
    )


@router.post("/api/v1/{room}/session")
def sign_in(room: str, given: SignIn, request: Request, response: Response) -> Session:
    """Signs a person in, and sets a cookie. A program can send the token as a bearer token instead."""
    found, account = checked_password(request, room, given.name, given.password)
    return begin_session(found, account, request, response)


def checked_password(request: Request, room: str, name: str, password: str) -> tuple[Room, Account]:
    """Returns the room and its user, or answers 401. After too many wrong passwords, it answers 429."""
    person, address = (room, name.lower()), _address(request)
    # One name from one address gets the fewest free failures, so that nobody can cheaply lock a person out.
    free: dict[Hashable, int] = {(person, address): 5, address: 30, person: 50}
    if wait := request.app.state.throttle.attempt(free):
        raise HTTPException(429, _too_many(wait), {"Retry-After": str(wait)})
    found: Room | None = request.app.state.rooms.get(room)
    with _checking_password:
        account = found and found.project.accounts.user(name, password)
    if not (found and account):
        raise HTTPException(401, "The name or the password is wrong.")
    request.app.state.throttle.succeeded(*free)
    return found, account


@router.delete("/api/v1/{room}/session", status_code=204)
def sign_out(context: Person, response: Response) -> None:
    context.project.accounts.revoke(context.token)
    response.delete_cookie(cookie_name(context.room.name))


@router.get("/welcome/{room}/{link}", include_in_schema=False)
def follow_link(room: str, link: str, request: Request) -> Response:
    found: Room | None = request.app.state.rooms.get(room)
    owner = found and found.project.accounts.bearer(link, "link")
    response = RedirectResponse(f"/rooms/{quote(room)}/", 303)
    if found and owner and found.project.accounts.revoke(link):
        begin_session(found, owner, request, response)
    return response


def one_time_link(room: Room) -> str:
    accounts = room.project.accounts
    return f"/welcome/{quote(room.name)}/{accounts.issue(accounts.owner(), LINK_LIFE, 'link')}"


def begin_session(room: Room, account: Account, request: Request, response: Response) -> Session:
    token, seconds = room.project.accounts.issue(account, SESSION_LIFE), int(SESSION_LIFE.total_seconds())
    secure = is_secure(room, request)
    response.set_cookie(cookie_name(room.name), token, seconds, httponly=True, secure=secure, samesite="lax")
    return Session(token, csrf_token(token), seconds)


def is_secure(room: Room, request: Request) -> bool:
    """Returns whether the browser uses TLS, which may end at a proxy that does not say so."""
    sso = room.project.settings.sso
    behind_proxy = sso is not None and sso.public_url == f"https://{request.url.netloc}"
    return request.url.scheme == "https" or behind_proxy


def _basic_credentials(request: Request) -> tuple[str, str] | None:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            client_id, _, secret = base64.b64decode(encoded).decode().partition(":")
            return unquote_plus(client_id), unquote_plus(secret)
    return None


def _oauth_error(status: int, kind: str, text: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": kind, "error_description": text}, status, headers)


def _too_many(wait: int) -> str:
    return f"There were too many failed attempts. Try again in {wait} s."


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
