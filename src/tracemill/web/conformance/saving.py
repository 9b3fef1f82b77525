"""Saves a log's setting `model`, and builds the log again."""

from functools import partial
from typing import Any

from fastapi import Response

from tracemill.analysis.process.published import PublishedLog
from tracemill.pipelines.eventlog.conformance.model import load_model
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.project import model_files
from tracemill.server.access import RequestContext
from tracemill.web.definitions.pages import try_change
from tracemill.web.rendering import room_url


def saved_model(context: RequestContext, name: str) -> ModelSettings | None:
    return context.room.project.settings.pipelines_of(EventLog)[name].model


def save_model(
    context: RequestContext, log: PublishedLog, model: ModelSettings | None, revision: str, new_file: bytes = b""
) -> Response:
    """Answers with the page that waits for the run. With `new_file`, `model.file` is the name that it came with."""
    folder = context.project.folder
    if model:
        load_model(new_file or model.read_file(folder), model)
    if bool(model) != bool(saved_model(context, log.name)):  # The cases gain or lose columns.
        try_change(context, log, partial(_put, log.name, model), revision)
    if model and new_file:
        model = model.model_copy(update={"file": model_files.keep(folder, model.file, new_file)})
    context.room.edit(partial(_put, log.name, model), revision, context.account.name)
    # If the log is being built just now, this does nothing, and the scheduler finds it outdated afterwards.
    context.room.workers.start("run", pipelines=[log.name], full=False, since=None)
    results = room_url(context.room.name, "process", log.name, "conformance", saved="true")
    return Response(status_code=201, headers={"Location": results})


def _put(name: str, model: ModelSettings | None, document: Any) -> None:
    log = document["pipelines"][name]
    if model is None:
        log.pop("model", None)
    else:
        written = model.model_dump(mode="json", exclude_defaults=True)
        log["model"] = written if len(written) > 1 else model.file
