"""The page of a room's clients: agents, desktops and monitors."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.project.settings_file.yaml_text import one_line
from tracemill.server.access import Admin
from tracemill.server.bodies import Body
from tracemill.server.routes.runs import status
from tracemill.web.accounts.users import note_change
from tracemill.web.desktop.client_settings import address_warning
from tracemill.web.rendering import page

router = APIRouter(prefix="/accounts/clients")


class NewClient(Body):
    name: str
    role: Literal["agent", "uploader", "monitor"]


@router.get("")
def clients(request: Request, context: Admin) -> Response:
    found = context.project.accounts.all("client")
    return page(request, context, "accounts/clients.html", clients=found, state=status(context))


@router.post("")
def add_client(request: Request, context: Admin, new: NewClient) -> Response:
    """Answers with the part of the page that shows the secret. Only the secret's hash stays on the server."""
    name, settings = new.name.strip(), context.project.settings
    credentials = context.project.accounts.add_client(name, new.role)
    note_change(context, "client added", f"{name} as {new.role}")
    server = (settings.sso and settings.sso.public_url) or str(request.base_url).rstrip("/")
    return page(
        request,
        context,
        "accounts/new-client.html",
        name=name,
        role=new.role,
        credentials=credentials,
        server=server,
        warning=address_warning(server),
        desktop_pipeline=next(iter(settings.pipelines_of(TaskMining)), None),
        yaml=one_line,
    )


@router.delete("/{name}", status_code=204)
def remove_client(context: Admin, name: str) -> None:
    context.project.accounts.remove("client", name)
    note_change(context, "client removed", name)
