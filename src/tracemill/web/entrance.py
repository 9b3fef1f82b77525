"""The pages for someone who is not signed in, or whose request is refused."""

from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from tracemill.server.app import refusal, status_and_reason
from tracemill.server.room import Room
from tracemill.web.rendering import render, room_url

router = APIRouter()


@router.get("/")
def front_door(request: Request, room: str = "") -> Response:
    """Redirects to the only room. With several, it asks for a name, and does not reveal theirs."""
    rooms = list(request.app.state.rooms)
    if room or len(rooms) == 1:
        return RedirectResponse(room_url(room or rooms[0]))
    return render(request, "rooms.html")


@router.get("/rooms/{room}/sign-in")
def sign_in(request: Request, room: str, then: str = "") -> Response:
    return sign_in_page(request, room, then)


def sign_in_page(request: Request, room: str, then: str, problem: str | None = None) -> Response:
    found: Room | None = request.app.state.rooms.get(room)
    sso, then = found and found.project.settings.sso, within_room(room, then)
    # The provider sends the browser back to the public address, so the attempt's cookie must be set there.
    sso_address = sso and f"{sso.public_url or ''}{room_url(room, 'sso', then=then)}"
    return render(request, "sign-in.html", room=room, then=then, sso=sso, sso_address=sso_address, problem=problem)


def within_room(room: str, address: str) -> str:
    """Returns the address if it is one of the room's, and otherwise the room's home page."""
    home = room_url(room)
    return address if address.startswith(home) else home


def refusal_page(request: Request, error: Exception) -> Response:
    if "text/html" not in request.headers.get("accept", "") or request.scope["path"].startswith("/api/"):
        return refusal(request, error)
    status, reason = status_and_reason(error)
    room = request.path_params.get("room")
    if status == 401 and room:
        wanted = f"{quote(request.scope['path'])}?{request.scope['query_string'].decode(errors='replace')}"
        return RedirectResponse(f"{room_url(room, 'sign-in')}?{urlencode({'then': wanted.rstrip('?')})}", 303)
    response = render(request, "refusal.html", status=status, reason=reason, home=room_url(room) if room else "/")
    response.status_code = status
    return response
