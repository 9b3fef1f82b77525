"""Removes a pipeline, together with the event logs and dashboards that would have nothing left to read."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from tracemill.errors import SettingsError
from tracemill.project.settings import ProjectSettings
from tracemill.server.access import Admin
from tracemill.server.routes.runs import by_worker
from tracemill.web.rendering import page
from tracemill.web.setup.forms import Form, written_settings

router = APIRouter(prefix="/removal")


class RemovalForm(Form):
    delete_tables: bool = False


class Removal:
    """What goes with a pipeline."""

    def __init__(self, settings: ProjectSettings, name: str) -> None:
        self.pipelines = [name]
        for other in settings.run_order():
            if settings.upstream(other).intersection(self.pipelines):
                self.pipelines.append(other)
        shown = {key: {named for _, named, _ in board.named_pipelines()} for key, board in settings.dashboards.items()}
        affected = {key: named for key, named in shown.items() if named.intersection(self.pipelines)}
        self.dashboards = [key for key, named in affected.items() if named.issubset(self.pipelines)]
        self.obstacles = [key for key in affected if key not in self.dashboards]
        """The dashboards that also show pipelines that stay."""

    def apply(self, document: Any) -> None:
        for name in self.pipelines:
            del document["pipelines"][name]
        for name in self.dashboards:
            del document["dashboards"][name]


@router.get("")
def removal_page(request: Request, context: Admin, pipeline: str) -> Response:
    settings, revision = context.pipeline(pipeline), written_settings(context)[1]
    removal = Removal(context.project.settings, pipeline)
    content = {"name": pipeline, "pipeline": settings, "removal": removal, "revision": revision}
    return page(request, context, "setup/removal.html", **content)


@router.post("", status_code=204)
async def remove(context: Admin, form: RemovalForm) -> None:
    context.pipeline(form.name)
    removal = Removal(context.project.settings, form.name)
    if removal.obstacles:
        raise SettingsError(f"Remove its tiles from the dashboard {', '.join(removal.obstacles)} first.")
    await run_in_threadpool(context.room.edit, removal.apply, form.revision, context.account.name)
    if form.delete_tables:
        published = await run_in_threadpool(context.project.store.snapshot)
        for name in removal.pipelines:
            if name in published.publications:
                await by_worker(context, "drop", pipeline=name)
