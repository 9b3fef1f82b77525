"""The page on which people browse and query the published tables."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from tracemill.analysis.results import result_columns, rows_as_text
from tracemill.analysis.tables import export_sorted, page_query, table_query
from tracemill.errors import PermissionDeniedError, QueryError
from tracemill.server.access import QUERY_SLOT, Person, RequestContext
from tracemill.server.downloads import download
from tracemill.server.routes.tables import QueryRequest, TableFormat, answer, export_file, sql
from tracemill.store.sql_parsing import named_tables
from tracemill.web.freshness import freshness
from tracemill.web.rendering import page

_PAGE, _RESULT_ROWS, _DOWNLOAD_ROWS = 100, 500, 1_000_000
_CELL_CHARACTERS = 300

router = APIRouter(prefix="/tables", dependencies=[QUERY_SLOT])

Sql = Annotated[str, Query(max_length=20_000)]


@router.get("")
def tables(
    request: Request,
    context: Person,
    table: str | None = None,
    q: Sql = "",
    sort: str | None = None,
    descending: bool = False,
    first: Annotated[int, Query(ge=0, le=10**12)] = 0,
) -> Response:
    listed: dict[str, dict[str, int | None]] = {}
    for (pipeline, name), pin in context.visibility.visible.pins.items():
        listed.setdefault(pipeline, {})[name] = pin.rows
    listed["meta"] = dict.fromkeys(context.visibility.meta_tables)
    query, size = q, _RESULT_ROWS
    if table:
        q, size = table_query(table, sort=sort, descending=descending), _PAGE
        query = page_query(table, sort=sort, descending=descending, offset=first, limit=size + 1)
    found = _result(context, query, size) if query.strip() else {}
    shown = {"table": table, "q": q, "sort": sort, "descending": descending, "first": first, "size": size}
    followed = freshness(context, _pipelines_in(query))
    return page(request, context, "tables.html", listed=listed, found=found, freshness=followed, **shown)


@router.get("/download")
def download_result(
    context: Person,
    q: Sql,
    format: TableFormat,
    table: str | None = None,
    sort: str | None = None,
    descending: bool = False,
) -> Response:
    """Downloads the result of `q`. While that is still the query for all of `table`, no limit on rows applies."""
    is_whole_table = table and q.splitlines() == table_query(table, sort=sort, descending=descending).splitlines()
    if not table or not is_whole_table or table.startswith("meta."):
        return sql(context, QueryRequest(query=q, limit=_DOWNLOAD_ROWS, format=format))
    if not sort:
        return export_file(context, table, format)
    context.visibility.authorize([table.partition(".")[0]], "download", table)
    write = partial(export_sorted, context.visibility.visible, table, sort=sort, descending=descending)
    return download(table, format, write)


def _pipelines_in(query: str) -> set[str]:
    with suppress(QueryError):
        return {pipeline for pipeline, _ in named_tables(query) or ()}
    return set()


def _result(context: RequestContext, query: str, size: int) -> dict[str, Any]:
    try:
        found = answer(context, query, size)
    except (QueryError, PermissionDeniedError) as error:
        return {"error": str(error)}
    rows = rows_as_text(found.to_reader(), size, max_characters=_CELL_CHARACTERS)
    return {"columns": result_columns(found.schema), "rows": rows, "more": len(found) > size}
