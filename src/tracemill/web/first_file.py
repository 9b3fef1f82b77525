"""Saves an uploaded file as `init` proposes it, with no draft. It also takes a recording into task mining."""

import asyncio
import glob
import shutil
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from tracemill.errors import SettingsError
from tracemill.project.builder import uploads
from tracemill.project.builder.draft import free_name, uploads_source
from tracemill.project.settings_file.reading import parse_document, plain
from tracemill.server.access import Admin, RequestContext
from tracemill.server.bodies import Body
from tracemill.server.routes.runs import by_worker
from tracemill.web.builder.inputs import FileName, receive
from tracemill.web.rendering import room_url

router = APIRouter(prefix="/start")

Encoding = Annotated[str, Query(max_length=30)]


class Choices(Body):
    """What the user chose for the file. A column that is left empty stays as proposed."""

    case: str = ""
    activity: str = ""
    time: str = ""
    timezone: str
    date_order: str = ""


@router.put("", status_code=204)
async def upload(request: Request, context: Admin, name: FileName) -> None:
    _refuse_unless_empty(context)
    await receive(request, uploads.path_of(context.project.folder, uploads.stored_name(name)))


@router.get("")
def review(context: Admin, name: FileName) -> Response:
    """Opens a copy of the file in the builder."""
    _refuse_unless_empty(context)
    source, copy = _uploaded(context, name), uploads.new_upload(uploads.title_of(name))
    (target := uploads.path_of(context.project.folder, copy)).parent.mkdir()
    shutil.copyfile(source, target)
    return RedirectResponse(room_url(context.room.name, "builder", "new", file=copy), 303)


@router.post("", status_code=204)
async def adopt(context: Admin, name: FileName, choices: Choices, encoding: Encoding = "utf-8") -> Response:
    """Saves the proposal and starts its run. The header `Location` names the page of the result."""
    file = _uploaded(context, name)
    text = await by_worker(context, "builder", task="propose", file=file, encoding=encoding)
    proposed = _with_choices(plain(parse_document(text, name), name), choices)
    added: dict[str, Any] = {}

    def change(document: Any) -> None:
        pipelines = document["pipelines"] = document.get("pipelines") or {}
        # Pages show times in the project's zone, and should show those of the file as they stand in it.
        if not pipelines and document.get("timezone", "UTC") == "UTC":
            document["timezone"] = choices.timezone
        if uploads.is_upload(name) and (recording := proposed["pipelines"].get("desktop")):
            place = {"source": uploads_source(document), "from": glob.escape(name)}
            taken = [*pipelines, *(document.get("dashboards") or {}), *context.published.publications]
            added[free_name("desktop", taken)] = recording | place
        elif pipelines or "data" in (document.get("sources") or {}):
            raise HTTPException(409, "The project has pipelines now, or a source named data. Use the builder.")
        else:
            document["sources"] = proposed["sources"] | (document.get("sources") or {})
            added.update(proposed["pipelines"])
        pipelines.update(added)

    await run_in_threadpool(context.room.edit, change, None, context.account.name)
    await asyncio.wrap_future(context.room.workers.start("run", pipelines=[*added], full=False, since=None).first_run)
    section = "process" if "process" in added else "desktop"
    return Response(status_code=204, headers={"Location": room_url(context.room.name, section, [*added][-1])})


def _refuse_unless_empty(context: RequestContext) -> None:
    if context.project.settings.pipelines:
        raise HTTPException(409, "This project has pipelines already. Add the file under Event logs.")


def _uploaded(context: RequestContext, name: str) -> Path:
    file = uploads.path_of(context.project.folder, name if uploads.is_upload(name) else uploads.stored_name(name))
    if not file.is_file():
        raise SettingsError(f"{file.name} is not on the server. Upload it first.")
    return file


def _with_choices(proposed: Any, choices: Choices) -> Any:
    pipelines = proposed["pipelines"]
    if not (reading := pipelines.get("desktop")):
        ((name, reading),) = pipelines["raw"]["tables"].items()
        log = pipelines.setdefault("process", {"type": "eventlog", "events": [{"table": f"raw.{name}"}]})
        for role in ("case", "activity", "time"):
            if column := getattr(choices, role):
                log["events"][0][role] = column
                # An id or a packed date may have been taken for a number.
                reading.get("types", {}).pop(column, None)
        for entry in (*log["events"], *log.get("case_attributes", ())) if choices.case else ():
            entry["case"] = choices.case
    reading["timezone"] = choices.timezone
    if choices.date_order:
        reading["date_order"] = choices.date_order
    return proposed
