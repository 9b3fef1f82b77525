"""Adds, tries and changes a workload pipeline with its deadlines."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from tracemill.analysis.batch.published import opened
from tracemill.analysis.batch.workflows import workflow_names
from tracemill.errors import SettingsError, suggestion
from tracemill.server.access import Admin, RequestContext
from tracemill.server.bodies import Body
from tracemill.settings import listed
from tracemill.web.model.sources import source_kind
from tracemill.web.rendering import page
from tracemill.web.setup.forms import PipelineForm, Text, entry, saved, updated, written_settings

router = APIRouter(prefix="/workload")

_SYSTEMS = {"airflow": "Apache Airflow", "automic": "Automic"}


class Deadline(Body):
    workflow: Text
    time: Text


class WorkloadForm(PipelineForm):
    system: Text
    source: str
    clients: Text = ""
    deadlines: dict[str, Deadline] = Field({}, max_length=2000)
    """The form's rows, by their numbers."""

    def applied_to(self, written: dict[str, Any]) -> dict[str, Any]:
        if written.get("system", self.system) != self.system:
            raise SettingsError(f"{self.name} holds the history of {written['system']}. Add a new workload instead.")
        pipeline = updated(written, type="workload", system=self.system, source=self.source, deadlines=self.times())
        clients = self._client_numbers()
        if self.system != "automic" or clients == [int(str(one)) for one in listed(written.get("clients", []))]:
            return pipeline
        return updated(pipeline, clients=clients)

    def times(self) -> dict[str, str]:
        times: dict[str, str] = {}
        for row in self.deadlines.values():
            if bool(row.workflow) != bool(row.time):
                raise SettingsError(f"The deadline {row.workflow or row.time} needs both a workflow and a time.")
            if row.workflow in times:
                raise SettingsError(f"{row.workflow} has two deadlines. Remove one of them.")
            if row.workflow:
                times[row.workflow] = row.time
        return times

    def _client_numbers(self) -> list[int]:
        if not re.fullmatch(r"[0-9,; ]*", self.clients):
            raise SettingsError(f"Clients: {self.clients!r} is not a list of numbers. Write it like 100, 200.")
        return [int(number) for number in re.findall("[0-9]+", self.clients)]


@router.get("")
def workload_page(request: Request, context: Admin, name: str = "", source: str = "") -> Response:
    """Shows the form of the workload `name`, or without one, of a new workload."""
    document, revision = written_settings(context)
    if name:
        context.pipeline(name, "workload")
    written: dict[str, Any] = entry(document, "pipelines", name) if name else {"source": source}
    sources = context.project.settings.sources
    return page(
        request,
        context,
        "setup/workload.html",
        name=name,
        written=written,
        clients=", ".join(map(str, listed(written.get("clients", [])))),
        # A time field shows 06:00, but not 6:00.
        deadlines={key: re.sub(r"^(\d:)", r"0\1", time.strip()) for key, time in written.get("deadlines", {}).items()},
        systems=_SYSTEMS,
        databases={one: one for one in sources if source_kind(context, one) not in ("files", "sap")},
        workflows=_workflows(context, name),
        revision=revision,
    )


@router.post("/trial")
async def try_workload(context: Admin, form: WorkloadForm) -> dict[str, Any]:
    warnings = await form.check(context)
    if known := await run_in_threadpool(_workflows, context, form.name):
        unknown = (workflow for workflow in form.times() if workflow not in known)
        warnings += [f"The last run found no workflow {one!r}. {suggestion(one, known)}" for one in unknown]
    return {"message": f"It works: {form.source} holds the scheduler's tables.", "warnings": warnings}


@router.post("")
def save_workload(context: Admin, form: WorkloadForm) -> Response:
    context.room.edit(form.change(context), form.revision, context.account.name)
    return saved(context, "sources")


def _workflows(context: RequestContext, name: str) -> list[str]:
    """Returns the workflows that the last run found, which are none before the first."""
    publication = context.published.publications.get(name)
    if publication is None or publication.type != "workload":
        return []
    with opened(context.published, name) as batch:
        return workflow_names(batch)
