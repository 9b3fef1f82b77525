"""Writes what the model's forms send into tracemill.yaml."""

from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from tracemill.errors import SettingsError
from tracemill.server.access import Admin, RequestContext
from tracemill.server.bodies import Body
from tracemill.web.model.overview import extract_of
from tracemill.web.model.sources import ask, source_kind
from tracemill.web.model.table_form import TableForm, keep_inside_folder, new_tables

router = APIRouter()

_MOST_TABLES = 500


class Edit(Body):
    revision: str
    pipeline: str


class Addition(Edit):
    tables: list[str] = Field(min_length=1, max_length=_MOST_TABLES)
    """The tables, under the names that the source gives them."""


class NewPipeline(Addition):
    source: str


class TableEdit(Edit):
    table: str


class TableChange(TableEdit):
    changes: TableForm
    try_first: bool = True


@router.post("/pipelines", status_code=204)
def start_pipeline(context: Admin, new: NewPipeline) -> None:
    tables = new_tables(new.tables, (), are_files=source_kind(context, new.source) in ("files", None))
    add_pipeline(context, new.pipeline, {"type": "extract", "source": new.source, "tables": tables}, new.revision)


def add_pipeline(context: RequestContext, name: str, settings: dict[str, Any], revision: str | None = None) -> None:
    context.room.edit(lambda document: put_pipeline(context, document, name, settings), revision, context.account.name)


def put_pipeline(context: RequestContext, document: Any, name: str, settings: dict[str, Any]) -> None:
    """Adds a pipeline to the document, under a name that neither the settings nor any kept tables have."""
    refuse_kept_name(context, name)
    if name in (pipelines := document.get("pipelines") or {}):
        raise SettingsError(f"There is a pipeline {name!r} already. Choose another name.")
    document["pipelines"] = pipelines | {name: settings}


def refuse_kept_name(context: RequestContext, name: str) -> None:
    """Refuses the name of a removed pipeline whose tables are kept, since a new one would publish over them."""
    if name.lower() in map(str.lower, context.published.publications.keys() - context.project.settings.pipelines):
        raise SettingsError(f"The tables of an earlier pipeline {name!r} are still kept. Choose another name.")


@router.post("/tables", status_code=204)
def add_tables(context: Admin, addition: Addition) -> None:
    are_files = source_kind(context, extract_of(context, addition.pipeline).source) in ("files", None)

    def change(document: Any) -> None:
        tables = document["pipelines"][addition.pipeline]["tables"]
        tables |= new_tables(addition.tables, tables, are_files=are_files)

    context.room.edit(change, addition.revision, context.account.name)


@router.patch("/table")
async def change_table(context: Admin, edit: TableChange) -> dict[str, str | list[str]]:
    """Saves a table's settings, and returns the new `revision`, with any `warnings` that the source gave."""
    source = extract_of(context, edit.pipeline, edit.table).source
    if edit.changes.origin and source_kind(context, source) in ("files", None):
        keep_inside_folder(edit.changes.origin)

    def change(document: Any) -> None:
        tables = document["pipelines"][edit.pipeline]["tables"]
        if edit.changes.model_fields_set:
            tables[edit.table] = edit.changes.applied_to(tables[edit.table])

    warnings: list[str] = []
    if edit.try_first:
        document = await run_in_threadpool(context.room.preview, change, edit.revision)
        wanted = document["pipelines"][edit.pipeline]
        findings = await ask(context, source, "try_extracted", pipeline=wanted, table=edit.table)
        warnings = findings["warnings"]
        if findings["problems"]:
            raise HTTPException(422, "\n".join([*findings["problems"], *(f"Warning: {text}" for text in warnings)]))
    revision = await run_in_threadpool(context.room.edit, change, edit.revision, context.account.name)
    return {"revision": revision, "warnings": warnings} if warnings else {"revision": revision}


@router.delete("/table", status_code=204)
def remove_table(context: Admin, edit: TableEdit) -> None:
    tables = extract_of(context, edit.pipeline, edit.table).tables
    if children := [name for name, table in tables.items() if table.parent and table.parent.table == edit.table]:
        raise SettingsError(f"{edit.table} is the parent of {', '.join(children)}. Change or remove that first.")
    if len(tables) == 1:
        raise SettingsError(f"{edit.table} is the only table of {edit.pipeline}. Add another one first.")
    context.room.edit(
        lambda document: document["pipelines"][edit.pipeline]["tables"].pop(edit.table),
        edit.revision,
        context.account.name,
    )
