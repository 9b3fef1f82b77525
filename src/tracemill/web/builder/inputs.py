"""Takes uploaded files, and shows the rows of a file or a published table with a guess at their meaning."""

import secrets
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from tracemill.errors import StoreError
from tracemill.project.builder import uploads
from tracemill.project.builder.draft import Mapping, check_file, uploaded_tables
from tracemill.project.settings_file.editing import read_document
from tracemill.project.settings_file.reading import read_text
from tracemill.server.access import QUERY_SLOT, Analyst, RequestContext
from tracemill.server.bodies import Body, pieces
from tracemill.server.routes.runs import by_worker
from tracemill.system.disk import move

MAX_BYTES = 1_000_000_000

router = APIRouter()

FileName = Annotated[str, Query(alias="file", max_length=1000)]


class Neighbours(Body):
    table: str = ""
    case: list[str] = []
    activities: list[str] = []
    columns: list[str] = []


class Input(Body):
    """Either the settings of an uploaded file, or the name of a published table."""

    file: Mapping | None = None
    table: str = ""
    neighbours: Neighbours = Neighbours()


@router.put("/files")
async def upload(request: Request, context: Analyst, name: FileName) -> dict[str, str]:
    file = uploads.new_upload(name)
    await receive(request, uploads.path_of(context.project.folder, file))
    await run_in_threadpool(delete_unused_uploads, context)
    return {"file": file}


@router.post("/rows", dependencies=[QUERY_SLOT])
async def rows(context: Analyst, given: Input) -> Any:
    if given.file is None:
        return await run_in_threadpool(_table_rows, context, given)
    document, _ = await run_in_threadpool(read_document, context.room.file)
    check_file(given.file, [table["from"] for table in uploaded_tables(document, context.project.folder).values()])
    return await by_worker(context, "builder", task="inspect", **given.model_dump(exclude={"table"}))


async def receive(request: Request, file: Path) -> None:
    """Stores the request's body as `file`, whole or not at all."""
    partial = file.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            async for piece in pieces(request, MAX_BYTES):
                stream.write(piece)
        move(partial, file)
    except OSError as error:
        raise StoreError(f"The file could not be stored in the project's folder: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def delete_unused_uploads(context: RequestContext, *at_once: str) -> None:
    uploads.delete_unused(context.project.folder, read_text(context.room.file), at_once=at_once)


def closed_pipelines(context: RequestContext) -> set[str]:
    """Returns the pipelines from which the account may not build, since their stored tables hold desktop data."""
    visibility = context.visibility
    return visibility.hidden | (visibility.published.publications.keys() - visibility.visible.publications.keys())


def authorize_editing(context: RequestContext, name: str) -> None:
    """Refuses a name that is no event log's, and a log of which the account may see nothing."""
    context.pipeline(name, "eventlog")
    if name in context.visibility.hidden:
        context.visibility.authorize([name], "page", "event-log builder")


def authorize_inputs(context: RequestContext, pipelines: set[str]) -> None:
    """Refuses pipelines that are closed to the account, and records an admin's access to personal ones."""
    context.visibility.authorize(pipelines, "page", "event-log builder", audited_every=timedelta(minutes=10))


def _table_rows(context: RequestContext, given: Input) -> Mapping:
    from tracemill.project.builder import guessing, inspection

    authorize_inputs(context, {given.table.partition(".")[0]})
    published = context.visibility.visible
    if not published.has_run([given.table.partition(".")[0]]):
        return {"title": given.table, "problem": "This table has not been loaded yet. Its pipeline has to run first."}
    return inspection.inspect_table(published, given.table, guessing.Neighbours(**given.neighbours.model_dump()))
