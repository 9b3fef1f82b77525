"""Previews a draft of an event log, saves and builds it, or removes a log."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from markupsafe import Markup
from pydantic import ValidationError

from tracemill.errors import SettingsError, TracemillError
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.project.builder import uploads
from tracemill.project.builder.draft import Draft, Mapping, free_name, parse_entry, remove_log, uploaded_tables
from tracemill.project.settings import ProjectSettings
from tracemill.project.settings_file.editing import previewed, read_document
from tracemill.server.access import QUERY_SLOT, Analyst, RequestContext
from tracemill.server.routes.runs import by_worker
from tracemill.web import wording
from tracemill.web.builder.inputs import authorize_editing, authorize_inputs, closed_pipelines, delete_unused_uploads
from tracemill.web.model.saving import refuse_kept_name
from tracemill.web.rendering import page, room_url

router = APIRouter()

_WAIT_FOR_BUILD_SECONDS = 20


@router.post("/preview", dependencies=[QUERY_SLOT])
async def preview(request: Request, context: Analyst, draft: Draft) -> Response:
    """A draft that is half chosen is no error, so its problems are part of the answer."""
    if not draft.revision:
        settings = context.project.settings
        draft.name = free_name("draft", [*settings.pipelines, *settings.dashboards])
    found = await _tried(context, draft)
    found["svg"] = Markup(found["svg"] or "")
    # Times should read as they will once the log is saved.
    zone = found["shown_zone"] = _first_zone(context, draft) or context.project.settings.timezone
    for key in ("started_at", "ended_at") if found["totals"] else ():
        found["totals"][key] = wording.local(datetime.fromisoformat(found["totals"][key]), zone)
    return page(request, context, "builder/preview.html", **found, titles=_titles(draft))


@router.put("/logs")
async def save(context: Analyst, draft: Draft) -> dict[str, str]:
    """Saves a draft that has no problems, and builds it. Answers with the page that the user should see next."""
    draft.name = name = draft.name.strip()
    if problems := (await _tried(context, draft))["problems"]:
        raise SettingsError(f"Nothing was saved. {problems[0]['text']}")
    tables: dict[str, str] = {}

    def change(document: Mapping) -> None:
        if not document.get("pipelines") and (zone := _first_zone(context, draft)):
            document["timezone"] = zone
        tables.update(draft.apply(document, context.project.folder))
        for pipeline in document["pipelines"]:
            refuse_kept_name(context, pipeline)

    await _edit(context, name, change)
    # In full, so that the rows of a replaced file go.
    pipelines = [*{table.partition(".")[0] for table in tables.values()}, name]
    build = context.room.workers.start("run", pipelines=pipelines, full=True, since=None)
    with suppress(TracemillError, TimeoutError):
        await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(build.result)), _WAIT_FOR_BUILD_SECONDS)
        return {"next": room_url(context.room.name, "process", name)}
    return {"next": room_url(context.room.name, "builder")}


@router.delete("/logs/{name}", status_code=204)
async def remove(context: Analyst, name: str) -> None:
    await run_in_threadpool(authorize_editing, context, name)
    await _edit(context, name, lambda document: remove_log(document, name, context.project.folder))


async def _edit(context: RequestContext, name: str, change: Callable[[Mapping], None]) -> None:
    """Changes the settings, and deletes the tables and the uploaded files that have left them."""
    room, project = context.room, context.project
    before, _ = await run_in_threadpool(read_document, room.file)
    files = uploaded_tables(before, project.folder)
    upstream = project.settings.upstream(name) if name in project.settings.pipelines else set()
    for pipeline in {name} | (upstream & {table.partition(".")[0] for table in files}):
        if await run_in_threadpool(project.store.holder, pipeline):
            raise HTTPException(409, f"{pipeline} is running. Try again when it has finished.")
    await run_in_threadpool(room.edit, change, None, context.account.name)
    await run_in_threadpool(delete_unused_uploads, context, *(table["from"] for table in files.values()))
    removed = project.settings.pipelines.keys() - room.project.settings.pipelines.keys()
    for pipeline in removed & context.published.publications.keys():
        await by_worker(context, "drop", pipeline=pipeline)


async def _tried(context: RequestContext, draft: Draft) -> Mapping:
    """Returns the fields of the draft's `Preview`."""
    problems = []
    for section, position, entry in draft.entries():
        try:
            parse_entry(section, _with_a_pipeline(entry, draft))
        except SettingsError as error:
            problems.append({"section": section, "position": position, "text": str(error)})
    if not draft.events:
        problems.append({"text": "Add a file or a table whose rows are events or have steps."})
    if problems:
        return {"problems": problems, "warnings": [], "limits": [], "totals": None, "svg": None}
    arguments = await run_in_threadpool(_preview_arguments, context, draft)
    found: Mapping = await by_worker(context, "builder", task="preview", **arguments)
    return found


def _with_a_pipeline(entry: Mapping, draft: Draft) -> Mapping:
    """A new file has no table yet, so its entries are checked under any name."""
    return {**entry, "table": "new.file"} if str(entry.get("table")) in draft.files else entry


def _preview_arguments(context: RequestContext, draft: Draft) -> dict[str, Any]:
    folder, saved = context.project.folder, context.project.settings.pipelines_of(EventLog).get(draft.name)
    if saved and draft.revision:
        authorize_editing(context, draft.name)
    document, _ = read_document(context.room.file)
    try:
        tables = draft.apply(document, folder)
        log = ProjectSettings.model_validate(document).pipelines_of(EventLog)[draft.name]
    except ValidationError:
        # This is slower, and says what is wrong in the words of the settings file.
        previewed(context.room.file, ProjectSettings, lambda written: draft.apply(written, folder), None)
        raise
    # Who may not see an entry's rows may still keep that entry as it is.
    closed = closed_pipelines(context)
    kept = (*saved.events, *saved.case_attributes) if saved and closed else ()
    changed = [rows for rows in (*log.events, *log.case_attributes) if rows not in kept]
    authorize_inputs(context, {pipeline for rows in changed for pipeline, _ in rows.inputs(log.views)})
    # A build's working tables begin with an underscore. In a log with desktop data, they would hold that data.
    for name in (name for rows in changed for name in rows.unqualified_names if closed and name.startswith("_")):
        raise SettingsError(f"The name {name} begins with an underscore, which is reserved. Choose another.")
    return {"document": document, "name": draft.name, "file_tables": list(tables.values()), "hidden": list(closed)}


def _first_zone(context: RequestContext, draft: Draft) -> str | None:
    """Returns the zone that a new project takes from its first log, so that pages show times as the file has them."""
    settings = context.project.settings
    if settings.pipelines or settings.timezone != "UTC" or not (context.is_admin and draft.events):
        return None
    return draft.events[0].get("timezone")


def _titles(draft: Draft) -> dict[tuple[str, int], str]:
    """Returns the words by which the preview names each entry."""
    titles = {}
    for section, position, entry in draft.entries():
        table, activity = str(entry.get("table") or f"Query {position + 1}"), entry.get("activity")
        title = uploads.title_of(str(draft.files[table].get("from"))) if table in draft.files else table
        titles[section, position] = f"{title}, {activity.get('value')}" if isinstance(activity, dict) else title
    return titles
