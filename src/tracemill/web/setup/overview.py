"""The Sources page, which lists what is set up and says what to do next."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from tracemill.project.settings_file.editing import read_document
from tracemill.server.access import Admin, RequestContext
from tracemill.web.rendering import page
from tracemill.web.setup.source_form import KINDS, connection_of
from tracemill.web.setup.sources import readers_of

router = APIRouter()


@dataclass(frozen=True)
class SourceRow:
    name: str
    kind: str
    place: str
    readers: list[str]


@router.get("")
def overview(request: Request, context: Admin, saved: str = "") -> Response:
    """Shows the sources and what reads them. `saved` names the source that the next step should be about."""
    settings, published = context.project.settings, context.published.publications
    rows = _source_rows(context)
    unread = sorted((row.name for row in rows if not row.readers), key=lambda name: name != saved)
    loading = {name: pipeline for name, pipeline in settings.pipelines.items() if not pipeline.derived}
    read = {other for name in settings.pipelines for other in settings.upstream(name)}
    return page(
        request,
        context,
        "setup/overview.html",
        sources=rows,
        source_kinds=KINDS,
        pipelines=loading,
        published=published,
        unread_source=next(iter(unread), None),
        not_run=[name for name, pipeline in loading.items() if name not in published and pipeline.source_name()],
        without_log=[name for name, pipeline in loading.items() if pipeline.type == "extract" and name not in read],
        leftovers=sorted(published.keys() - settings.pipelines.keys()),
    )


def _source_rows(context: RequestContext) -> list[SourceRow]:
    written = {} if context.room.problem else read_document(context.room.file)[0].get("sources") or {}
    rows = []
    for name, source in context.project.settings.sources.items():
        found = connection_of(name, written[name]) if name in written else None
        kind = KINDS[found.kind].label if found else {"sql": "Database", "sap": "SAP"}.get(source.type, source.type)
        rows.append(SourceRow(name, kind, found.place if found else "", readers_of(context, name)))
    return rows
