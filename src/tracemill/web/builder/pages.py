"""The list of event logs, and the page on which one is built."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tracemill.pipelines.eventlog.cases import CASE_COLUMNS
from tracemill.pipelines.eventlog.entries import EVENT_COLUMNS
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.project.builder import uploads
from tracemill.project.builder.draft import Draft, uploaded_tables
from tracemill.project.settings_file.editing import read_document
from tracemill.server.access import Analyst, RequestContext
from tracemill.server.routes.runs import status
from tracemill.web.builder.inputs import authorize_editing, closed_pipelines
from tracemill.web.rendering import page
from tracemill.web.setup.forms import zones

router = APIRouter()

_ENCODINGS = {
    "utf-8": "UTF-8",
    "cp1252": "Windows, Western European",
    "cp1250": "Windows, Central European",
    "cp1251": "Windows, Cyrillic",
    "cp932": "Windows, Japanese",
    "gb18030": "Chinese, simplified",
    "utf-16": "UTF-16, Excel's Unicode text",
    "utf-16-le": "UTF-16, little-endian, no mark",
    "utf-16-be": "UTF-16, big-endian, no mark",
}

_MOST_TABLES_AT_ONCE = 8

Names = Annotated[list[str] | None, Query(max_length=50)]


@router.get("")
def event_logs(request: Request, context: Analyst) -> Response:
    settings = context.project.settings
    states = {state.pipeline: state for state in status(context).pipelines}
    files = uploaded_tables(read_document(context.room.file)[0], context.project.folder)
    titles = {table: uploads.title_of(file["from"]) for table, file in files.items()}
    logs = [
        {
            "state": states[name],
            "inputs": [titles.get(table, table) for table in sorted(map(".".join, log.inputs()))],
            "chain": [states[other] for other in (*sorted(settings.upstream(name)), name)],
        }
        for name, log in settings.pipelines_of(EventLog).items()
        if name not in context.visibility.hidden
    ]
    return page(request, context, "builder/list.html", logs=logs, closed=closed_pipelines(context))


@router.get("/new")
def new_log(
    request: Request, context: Analyst, file: Names = None, table: Names = None, pipeline: str = ""
) -> Response:
    """`file` and `table` name the uploads and tables to begin with. `pipeline` gives its tables, if they are few."""
    own = [".".join(name) for name in sorted(context.visibility.visible.pins) if name[0] == pipeline]
    tables = table or (own if len(own) <= _MOST_TABLES_AT_ONCE else [])
    return _editor(request, context, Draft(), {"files": file or [], "tables": tables})


@router.get("/logs/{name}")
def saved_log(request: Request, context: Analyst, name: str) -> Response:
    authorize_editing(context, name)
    draft = Draft.of_saved(read_document(context.room.file)[0], name, context.project.folder)
    return _editor(request, context, draft, {"files": [], "tables": []})


def _editor(request: Request, context: RequestContext, draft: Draft, begin_with: dict[str, list[str]]) -> Response:
    settings, closed = context.project.settings, closed_pipelines(context)
    log = settings.pipelines_of(EventLog).get(draft.name)
    defined = [name for _, name in log.case_columns()] if log else []
    setup = {
        "draft": draft.model_dump(),
        "begin_with": begin_with,
        "tables": {
            ".".join(name): pin.rows
            for name, pin in sorted(context.published.pins.items())
            if name[0] in settings.pipelines and name[0] not in {*closed, draft.name}
        },
        "closed": sorted(closed),
        "taken_names": [*settings.pipelines, *settings.dashboards],
        "reserved": {"event": EVENT_COLUMNS, "case": [*CASE_COLUMNS, *defined]},
        "zone": settings.timezone,
        "zones": zones(),
        "encodings": list(_ENCODINGS.items()),
        "is_admin": context.is_admin,
    }
    return page(request, context, "builder/editor.html", name=draft.name, setup=setup)
