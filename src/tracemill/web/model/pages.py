"""The model's pages. What only the source can tell is fetched afterwards, since that may be slow, or fail."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from markupsafe import Markup

from tracemill.errors import TracemillError
from tracemill.pipelines.extract.settings import Extract
from tracemill.project.settings_file.editing import read_document, revision_of
from tracemill.project.settings_file.yaml_text import one_line
from tracemill.server.access import Admin, RequestContext
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN
from tracemill.web.model.columns import column_rows
from tracemill.web.model.diagram import draw_model
from tracemill.web.model.overview import extract_of, loaded_as, model_tables
from tracemill.web.model.sources import ask, search, source_kind
from tracemill.web.model.table_form import FORM_KEYS
from tracemill.web.rendering import page, room_url

router = APIRouter()

Words = Annotated[str, Query(max_length=200)]
_SHOWN_TABLES = 200


@router.get("")
def model(request: Request, context: Admin, pipeline: str | None = None) -> Response:
    settings, room = context.project.settings, context.room.name
    extracts = {name: other for name, other in settings.pipelines.items() if isinstance(other, Extract)}
    content: dict[str, Any] = {}
    if (name := pipeline or next(iter(extracts), None)) is not None:
        tables = model_tables(name, extract_of(context, name), settings, context.published)
        drawing = draw_model(
            tables,
            lambda table: room_url(room, "model", "table", pipeline=name, table=table),
            lambda reader: room_url(room, "process", reader),
        )
        content = {"tables": tables, "drawing": Markup(drawing)}
    kinds = {source: source_kind(context, source) for source in settings.sources}
    return page(request, context, "model/model.html", name=name, extracts=extracts, kinds=kinds, **content)


@router.get("/search")
def search_page(request: Request, context: Admin, source: str, pipeline: str | None = None, q: Words = "") -> Response:
    """Shows the search for a source's tables. Without a `pipeline`, the ticked tables start a new one."""
    _extract_on(context, source, pipeline)
    kind, revision = source_kind(context, source), revision_of(context.room.file)
    return page(request, context, "model/search.html", source=source, name=pipeline, q=q, kind=kind, revision=revision)


@router.get("/search/found")
async def found(request: Request, context: Admin, source: str, pipeline: str | None = None, q: Words = "") -> Response:
    extract, problem, tables = _extract_on(context, source, pipeline), None, []
    known = partial(loaded_as, extract.tables if extract else {}, are_files=source_kind(context, source) == "files")
    try:
        tables = await search(context, source, q)
    except TracemillError as error:
        problem = str(error)
    shown = {"tables": tables[:_SHOWN_TABLES], "total": len(tables), "loaded_as": known, "problem": problem}
    return page(request, context, "model/found.html", name=pipeline, q=q, **shown)


@router.get("/table")
def table_page(request: Request, context: Admin, pipeline: str, table: str) -> Response:
    extract = extract_of(context, pipeline, table)
    tables = model_tables(pipeline, extract, context.project.settings, context.published)
    shown = next(candidate for candidate in tables if candidate.name == table)
    revision = revision_of(context.room.file)
    return page(request, context, "model/table.html", name=pipeline, extract=extract, table=shown, revision=revision)


@router.get("/table/form")
async def table_form(request: Request, context: Admin, pipeline: str, table: str) -> Response:
    """Renders a table's form from the settings file as it is at the form's revision."""
    extract_of(context, pipeline, table)
    if context.room.problem:
        raise HTTPException(409, "Correct the mistake in tracemill.yaml first.")
    document, revision = await run_in_threadpool(read_document, context.room.file)
    if table not in (written := document.get("pipelines", {}).get(pipeline, {})).get("tables", ()):
        raise HTTPException(409, "Someone else has just changed tracemill.yaml. Reload.")
    extract, layout, problem = Extract.model_validate(written), None, None
    try:
        layout = await ask(context, extract.source, "describe_extracted", pipeline=written, table=table)
    except TracemillError as error:
        problem = str(error)
    own = written["tables"][table] or {}
    loaded = [] if layout else await run_in_threadpool(_loaded_columns, context, pipeline, table)
    return page(
        request,
        context,
        "model/form.html",
        name=pipeline,
        table=table,
        extract=extract,
        settings=extract.tables[table],
        written=own,
        other_keys={key: one_line(value) for key, value in own.items() if key not in FORM_KEYS},
        kind=source_kind(context, extract.source),
        layout=layout,
        problem=problem,
        rows=column_rows(extract, table, layout, loaded),
        revision=revision,
    )


def _loaded_columns(context: RequestContext, pipeline: str, table: str) -> list[str]:
    if (pipeline, table) not in context.published.pins:
        return []
    names = context.published.version((pipeline, table)).schema.names
    return [name for name in names if name not in (FILE_COLUMN, ROW_COLUMN)]


def _extract_on(context: RequestContext, source: str, pipeline: str | None) -> Extract | None:
    extract = None if pipeline is None else extract_of(context, pipeline)
    if extract and extract.source != source:
        raise HTTPException(400, f"{pipeline} reads the source {extract.source}, not {source}.")
    return extract
