"""Adds, tries, changes and removes a source."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from tracemill.errors import SettingsError, suggestion
from tracemill.project.settings_file.editing import Change
from tracemill.server.access import Admin, RequestContext
from tracemill.server.routes.runs import by_worker
from tracemill.web.model.sources import online_agent
from tracemill.web.rendering import page
from tracemill.web.setup.forms import Form, entry, saved, written_settings, zones
from tracemill.web.setup.source_form import KINDS, Connection, KindName, SourceForm, connection_of
from tracemill.web.wording import counted

router = APIRouter(prefix="/source")

_NAMED_TABLES = 5


@router.get("")
def source_page(request: Request, context: Admin, name: str = "", kind: KindName = "postgresql") -> Response:
    """Shows the form of the source `name`, or without one, of a new source of that `kind`."""
    document, revision = written_settings(context)
    written = entry(document, "sources", name) if name else {}
    connection = connection_of(name, written) if name else Connection(revision="", name="", kind=kind)
    return page(
        request,
        context,
        "setup/source.html",
        name=name,
        connection=connection,
        kind=connection and KINDS[connection.kind],
        source_zone=written.get("timezone"),
        zones=zones(),
        agents=context.project.store.exchange.agents(),
        readers=readers_of(context, name),
        revision=revision,
    )


@router.post("/trial")
async def try_source(context: Admin, form: SourceForm) -> dict[str, Any]:
    """Connects with the form's content, saves nothing, and says what the source offers."""
    async with contextmanager_in_threadpool(_change(context, form)) as change:
        document = await run_in_threadpool(context.room.preview, change, form.revision)
        source = document["sources"][form.name]
        family = source["type"]
        if family == "agent":
            offered = (await online_agent(context, source["agent"])).sources
            if form.name not in offered:
                hint = suggestion(form.name, offered)
                raise SettingsError(f"The agent has no source {form.name!r}. The names must be the same. {hint}")
            family = offered[form.name]
        # An SAP system has too many tables to list, so it is asked for the one that holds its clients.
        pattern = "T000" if family == "sap" else "*"
        tables = await by_worker(context, "try_source", document=document, source=form.name, pattern=pattern)
    if family == "sap":
        return {"message": "It works: SAP accepts the logon."}
    if not tables:
        return {"warnings": ["The source can be reached, but it offers nothing that tracemill may read."]}
    names = ", ".join(tables[:_NAMED_TABLES]) + (" and more" if tables[_NAMED_TABLES:] else "")
    return {"message": f"It works. Found {counted(len(tables), 'file' if family == 'files' else 'table')}: {names}."}


@router.post("")
def save_source(context: Admin, form: SourceForm) -> Response:
    with _change(context, form) as change:
        context.room.edit(change, form.revision, context.account.name)
    return saved(context, "sources", saved=form.name)


@router.delete("", status_code=204)
def remove_source(context: Admin, form: Form) -> None:
    if readers := readers_of(context, form.name):
        raise SettingsError(f"{form.name} is read by {', '.join(readers)}. Remove those pipelines first.")

    def change(document: Any) -> None:
        entry(document, "sources", form.name)
        del document["sources"][form.name]

    context.room.edit(change, form.revision, context.account.name)


def readers_of(context: RequestContext, source: str) -> list[str]:
    return [name for name, pipeline in context.project.settings.pipelines.items() if pipeline.source_name() == source]


@contextmanager
def _change(context: RequestContext, form: SourceForm) -> Iterator[Change]:
    """Yields the form's change. A password that was typed is in the store meanwhile, and stays only if it is saved."""
    if form.is_new and (form.keeps_connection or not re.fullmatch(r"\w[\w .-]{0,99}", form.name)):
        raise SettingsError("Name: write up to 100 letters, digits, blanks and _ . -")
    password = form.new_password({} if form.is_new else entry(written_settings(context)[0], "sources", form.name))
    with nullcontext() if password is None else context.room.storing(password) as password_id:

        def change(document: Any) -> None:
            sources = document.get("sources") or {}
            if form.is_new and form.name in sources:
                raise SettingsError(f"There is a source {form.name!r} already. Choose another name.")
            written = {} if form.is_new else entry(document, "sources", form.name)
            document["sources"] = sources | {form.name: form.applied_to(written, password_id)}

        yield change
