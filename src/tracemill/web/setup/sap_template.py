"""Adds a ready model of an SAP process to the project: an extract, an event log and a dashboard."""

import json
import re
from pathlib import PurePosixPath
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from tracemill.errors import SettingsError
from tracemill.project.settings_file.editing import Change
from tracemill.project.starter.sap.reference_models import REFERENCE_MODELS, keep_reference_model
from tracemill.server.access import Admin, RequestContext
from tracemill.server.bodies import Body
from tracemill.web.model.saving import put_pipeline
from tracemill.web.model.sources import ask, source_kind
from tracemill.web.rendering import page
from tracemill.web.setup.forms import Text, saved, updated, written_settings, zones

router = APIRouter(prefix="/sap-template")

Template = Literal["sap-p2p", "sap-o2c"]
_TITLES = {"sap-p2p": "Purchase-to-pay", "sap-o2c": "Order-to-cash"}
_NAMES = {
    "sap-p2p": {"extract": "sap_purchasing", "log": "p2p", "dashboard": "purchasing"},
    "sap-o2c": {"extract": "sap_sales", "log": "o2c", "dashboard": "sales"},
}


class TemplateForm(Body):
    revision: str
    template: Template
    source: str
    extract: Text
    log: Text
    dashboard: Text
    timezone: Text
    encoding: Text = ""


@router.get("")
def template_page(request: Request, context: Admin, template: Template = "sap-p2p", source: str = "") -> Response:
    settings = context.project.settings
    sap_first = sorted(settings.sources, key=lambda name: source_kind(context, name) != "sap")
    return page(
        request,
        context,
        "setup/sap-template.html",
        chosen=template,
        titles=_TITLES,
        names=_NAMES[template],
        source=source if source in sap_first else next(iter(sap_first), None),
        zones=zones(),
        revision=written_settings(context)[1],
    )


@router.post("/trial")
async def try_template(context: Admin, form: TemplateForm) -> dict[str, Any]:
    """Says which tables the model would load from the source, and what it would leave out."""
    change, (loads, *notes) = await _change(context, form, is_trial=True)
    await run_in_threadpool(context.room.preview, change, form.revision)
    return {"message": f"It works. {loads}", "warnings": notes}


@router.post("")
async def add_template(context: Admin, form: TemplateForm) -> Response:
    change, _ = await _change(context, form, is_trial=False)
    await run_in_threadpool(context.room.edit, change, form.revision, context.account.name)
    return saved(context, "model", pipeline=form.extract)


async def _change(context: RequestContext, form: TemplateForm, *, is_trial: bool) -> tuple[Change, list[str]]:
    """Asks the source for the model's tables. Returns the change to the settings, and the notes."""
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", form.extract):
        raise SettingsError("The name of the extract goes into SQL, so write only letters, digits and _.")
    names = {"extract": form.extract, "log": form.log, "dashboard": form.dashboard}
    if len({name.lower() for name in names.values()}) < len(names):
        raise SettingsError("Give the extract, the event log and the dashboard three different names.")
    if form.timezone not in zones():
        raise SettingsError("Time zone: choose the one in which SAP stores its times, such as Europe/Berlin.")
    family = await run_in_threadpool(source_kind, context, form.source)
    choices = {"template": form.template, "source": form.source, "family": family, "encoding": form.encoding or None}
    sections, notes = await ask(context, form.source, "sap_model", names=names, **choices)
    log = sections["pipelines"][form.log]
    # The settings may name only a model that is stored, and a trial stores nothing.
    if (model := log.pop("model", None)) and not is_trial:
        outline, name = REFERENCE_MODELS[form.template], PurePosixPath(model).name
        log["model"] = await run_in_threadpool(
            keep_reference_model, outline, json.dumps(log), context.project.folder, name
        )

    def change(document: Any) -> None:
        # The zone goes on the source only if that cannot move the times of another pipeline.
        if form.timezone != context.project.pipeline_context.source_zone(form.source):
            if any(other.source_name() == form.source for other in context.project.settings.pipelines.values()):
                for table in sections["pipelines"][form.extract]["tables"].values():
                    table["timezone"] = form.timezone
            else:
                document["sources"][form.source] = updated(document["sources"][form.source], timezone=form.timezone)
        for name, pipeline in sections["pipelines"].items():
            put_pipeline(context, document, name, pipeline)
        if form.dashboard in (dashboards := document.get("dashboards") or {}):
            raise SettingsError(f"There is a dashboard {form.dashboard!r} already. Choose another name.")
        document["dashboards"] = dashboards | sections["dashboards"]

    return change, notes
