"""What the set-up forms share: their common fields, and how they try and save a pipeline."""

from abc import abstractmethod
from functools import cache
from typing import Annotated, Any
from zoneinfo import available_timezones

from fastapi import HTTPException, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BeforeValidator, StringConstraints

from tracemill.errors import SettingsError
from tracemill.project.settings_file.editing import Change, read_document
from tracemill.server.access import RequestContext
from tracemill.server.bodies import Body
from tracemill.web.model.saving import put_pipeline
from tracemill.web.model.sources import ask
from tracemill.web.rendering import room_url

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500)]
Number = Annotated[int | None, BeforeValidator(lambda typed: None if typed == "" else typed)]
"""A whole number, or None for a field that was left empty."""


class Form(Body):
    revision: str
    name: Text
    is_new: bool = False


class PipelineForm(Form):
    @abstractmethod
    def applied_to(self, written: dict[str, Any]) -> dict[str, Any]:
        """Returns the pipeline's settings. Keys that the form does not have stay as they are `written`."""

    def change(self, context: RequestContext) -> Change:
        def apply(document: Any) -> None:
            if self.is_new:
                put_pipeline(context, document, self.name, self.applied_to({}))
                return
            written = entry(document, "pipelines", self.name)
            if (changed := self.applied_to(written))["type"] != written["type"]:
                raise SettingsError(f"{self.name} is a pipeline of the type {written['type']}, which cannot change.")
            document["pipelines"][self.name] = changed

        return apply

    async def check(self, context: RequestContext) -> list[str]:
        """Tries the unsaved pipeline on its source. Returns the warnings, and refuses with any problems."""
        document = await run_in_threadpool(context.room.preview, self.change(context), self.revision)
        if not (source := document["pipelines"][self.name].get("source")):
            return []
        findings = await ask(context, source, "try_pipeline", document=document, pipeline=self.name)
        if findings["problems"]:
            raise HTTPException(422, "\n".join(findings["problems"]))
        return list(findings["warnings"])


def written_settings(context: RequestContext) -> tuple[Any, str]:
    """Returns the settings as they are written, and their revision, for a form to start from."""
    if context.room.problem:
        raise HTTPException(409, "Correct the mistake in tracemill.yaml first.")
    return read_document(context.room.file)


def entry(document: Any, section: str, name: str) -> dict[str, Any]:
    """Returns a source or a pipeline as it is written, or answers 404."""
    if name not in (entries := document.get(section) or {}):
        raise HTTPException(404, f"There is no {section.removesuffix('s')} {name!r}. It may have been removed.")
    return dict(entries[name])


def updated(written: dict[str, Any], **values: Any) -> dict[str, Any]:
    """Returns a section with these values. An empty value removes its key."""
    removed = {key for key, value in values.items() if value in (None, "", [], {})}
    return {key: value for key, value in (written | values).items() if key not in removed}


def saved(context: RequestContext, *path: str, **query: object) -> Response:
    """Answers a form with the address of the page that comes next."""
    return Response(status_code=201, headers={"Location": room_url(context.room.name, *path, **query)})


@cache
def zones() -> list[str]:
    return sorted(available_timezones())
