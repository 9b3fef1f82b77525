"""The pages on what is worth automating: suggested tasks, a task's document, and the assumptions behind savings."""

from typing import Any

from fastapi import APIRouter, Request, Response

from tracemill.analysis.desktop.automation.document import task_document
from tracemill.analysis.desktop.suggestions import suggest
from tracemill.pipelines.taskmining.settings import Savings
from tracemill.server.access import QUERY_SLOT, Admin, Person
from tracemill.server.downloads import download
from tracemill.web.desktop.frame import desktop_page
from tracemill.web.desktop.views import Assumed, RequestedScope

router = APIRouter(prefix="/desktop/{name}")


@router.get("/suggestions", dependencies=[QUERY_SLOT])
def suggestions(request: Request, context: Person, name: str, scope: RequestedScope, assumed: Assumed) -> Response:
    found = suggest(scope, assumed)
    return desktop_page(request, context, name, "suggestions", scope=scope, found=found, savings=assumed.savings)


@router.get("/tasks/{task_id}/document", dependencies=[QUERY_SLOT])
def document(scope: RequestedScope, assumed: Assumed, task_id: int) -> Response:
    found = task_document(scope, assumed, task_id)
    return download(found.name, "html", found.write)


@router.put("/savings", status_code=204)
def save_assumptions(context: Admin, name: str, given: Savings) -> None:
    context.pipeline(name, "taskmining")

    def change(settings: Any) -> None:
        settings["pipelines"][name]["savings"] = given.model_dump(exclude_defaults=True)

    context.room.edit(change, None, context.account.name)
    context.visibility.record("savings changed", name)
