"""The routes that a desktop client calls, and the list of desktops."""

from datetime import timedelta
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import Field

from tracemill.pipelines.taskmining.intake.privacy import person
from tracemill.pipelines.taskmining.intake.uploads import Receipt
from tracemill.server.access import Admin, RequestContext, Uploader
from tracemill.server.bodies import Body, unpacked
from tracemill.server.uploads.formats import MAX_BYTES, TooLargeError
from tracemill.store.catalog.database import now
from tracemill.store.records.desktops import Desktop, Desktops

JSON_LINES, PARQUET = "application/x-ndjson", "application/vnd.apache.parquet"

router = APIRouter(prefix="/pipelines/{name}", tags=["desktops"])


class CheckIn(Body):
    machine: str = Field(min_length=1, max_length=300)
    user: str = Field(min_length=1, max_length=300)
    team: str | None = Field(None, max_length=300)
    version: str = Field(max_length=100)
    queued_events: int = Field(ge=0, le=10**15)
    accepted: bool | None = None
    """Whether the recorder's notice is accepted. A refusal is false, as is no answer, and a pause changes nothing."""


@router.post("/events", status_code=202, openapi_extra={"requestBody": {"content": {JSON_LINES: {}, PARQUET: {}}}})
async def upload_events(context: Uploader, name: str, request: Request) -> Receipt:
    """Stores events, and answers once they would survive a crash. Sending them again adds nothing."""
    context.pipeline(name, "taskmining")
    body = await unpacked(request, MAX_BYTES)
    try:
        return await context.room.intake.submit(name, body)
    except TooLargeError as error:
        raise HTTPException(413, str(error)) from None


@router.get("/rules")
async def intake_rules(context: Uploader, name: str) -> dict[str, Any]:
    """Returns how a desktop reads its files, and what it masks and drops before it sends."""
    context.pipeline(name, "taskmining")
    return context.project.settings.task_mining(name).intake_rules(context.project.pipeline_context).written()


@router.post("/desktops", status_code=204)
async def check_in(context: Uploader, name: str, given: CheckIn) -> None:
    context.pipeline(name, "taskmining")
    desktop = Desktop(account=given.user, seen_at=now(), **given.model_dump(exclude={"user"}))
    await context.room.intake.check_in(name, desktop)


@router.get("/desktops")
def desktops(context: Admin, name: str, machine: str | None = None) -> list[Desktop]:
    """Returns the 1,000 desktops that have been silent for longest, by pseudonym, or the one named `machine`."""
    return listed_desktops(context, name, machine)


def listed_desktops(
    context: RequestContext, name: str, machine: str | None, audited_every: timedelta | None = None
) -> list[Desktop]:
    context.pipeline(name, "taskmining")
    context.visibility.authorize([name], "desktops listed", audited_every=audited_every)
    sought = machine and person(context.project.pipeline_context.pseudonym_key(), machine)
    return Desktops(context.project.store.catalog, name).longest_silent(1000, sought)
