"""Adds, tries and changes a task-mining pipeline: where its events come from, and what it keeps of them."""

from typing import Any

from fastapi import APIRouter, Request, Response

from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.server.access import Admin
from tracemill.web.model.sources import ask
from tracemill.web.model.table_form import keep_inside_folder
from tracemill.web.rendering import page
from tracemill.web.setup.forms import Number, PipelineForm, Text, entry, saved, updated, written_settings, zones
from tracemill.web.wording import counted

router = APIRouter(prefix="/task-mining")


class TaskMiningForm(PipelineForm):
    source: str = ""
    """A folder of recordings. Without one, events come only from the recorder."""
    files: Text = ""
    timezone: Text = ""
    session_gap: Text = ""
    keep_text: bool = False
    per_person: bool = False
    min_group: Number = None
    retain_days: Number = None

    def applied_to(self, written: dict[str, Any]) -> dict[str, Any]:
        keep_inside_folder(self.files)
        pipeline = updated(
            written or ({} if self.source else {"type": "taskmining", "schedule": "on-upload"}),
            type="taskmining",
            source=self.source,
            timezone=self.timezone,
            session_gap=self.session_gap,
            **{"from": self.files if self.source else ""},
        )
        privacy = written.get("privacy") or {}
        # A switch that is off, and was never written, is left to its default.
        switches = {"keep_text": self.keep_text, "per_person": self.per_person}
        privacy = privacy | {key: is_on for key, is_on in switches.items() if is_on or key in privacy}
        return updated(pipeline, privacy=updated(privacy, min_group=self.min_group, retain_days=self.retain_days))


@router.get("")
def task_mining_page(request: Request, context: Admin, name: str = "") -> Response:
    """Shows the form of the pipeline `name`, or without one, of a new pipeline."""
    document, revision = written_settings(context)
    pipeline = context.pipeline(name, "taskmining") if name else TaskMining.model_validate({"type": "taskmining"})
    folders = {one: f"The folder {one}" for one, source in context.project.settings.sources.items() if source.has_files}
    return page(
        request,
        context,
        "setup/task-mining.html",
        name=name,
        pipeline=pipeline,
        written=entry(document, "pipelines", name) if name else {},
        origins={"": "The recorder on each desktop", **folders},
        zones=zones(),
        revision=revision,
    )


@router.post("/trial")
async def try_task_mining(context: Admin, form: TaskMiningForm) -> dict[str, Any]:
    warnings = await form.check(context)
    if not form.source:
        return {"message": "The settings are valid. Events arrive once the recorder is rolled out."}
    files = await ask(context, form.source, "list_files", source=form.source, pattern=form.files or "**/*")
    if not files:
        return {"warnings": [f"No file in {form.source} matches yet.", *warnings]}
    return {"message": f"It works. Found {counted(len(files), 'file')}, the newest {files[-1]}.", "warnings": warnings}


@router.post("")
def save_task_mining(context: Admin, form: TaskMiningForm) -> Response:
    context.room.edit(form.change(context), form.revision, context.account.name)
    if form.is_new and not form.source:
        return saved(context, "desktop", form.name, "desktops")
    return saved(context, "sources")
