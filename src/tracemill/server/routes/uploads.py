"""What a desktop calls."""

import asyncio
import io
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from tracemill.errors import DataError
from tracemill.pipelines.taskmining.privacy import buried, person
from tracemill.pipelines.taskmining.screening import IntakeRules
from tracemill.pipelines.taskmining.uploads import Receipt, Upload, as_upload
from tracemill.server.access import Admin, Uploader
from tracemill.server.bodies import Body, too_large, unpacked
from tracemill.sources.files import json_lines_tables
from tracemill.store.catalog import now
from tracemill.store.desktops import Desktop, Desktops

MAX_EVENTS = 50_000
MAX_BYTES = 32_000_000
JSON_LINES, PARQUET = "application/x-ndjson", "application/vnd.apache.parquet"

router = APIRouter(prefix="/pipelines/{name}", tags=["desktops"])


class CheckIn(Body):
    machine: str = Field(min_length=1, max_length=300)
    user: str = Field(min_length=1, max_length=300)
    team: str | None = Field(None, max_length=300)
    version: str = Field(max_length=100)
    queued_events: int = Field(ge=0, le=10**15)


@router.post("/events", status_code=202, openapi_extra={"requestBody": {"content": {JSON_LINES: {}, PARQUET: {}}}})
async def upload_events(visit: Uploader, name: str, request: Request) -> Receipt:
    """Answers once the events would survive a crash. Sending them again adds nothing."""
    visit.pipeline(name, "taskmining")
    body = await unpacked(request, MAX_BYTES)
    upload = await run_in_threadpool(_parquet if body.startswith(b"PAR1") else _json_lines, body)
    return await asyncio.wrap_future(visit.room.intake.submit(name, upload))


@router.get("/rules")
def intake_rules(visit: Uploader, name: str) -> dict[str, Any]:
    """How a desktop reads its files, and what it masks and drops before it sends."""
    visit.pipeline(name, "taskmining")
    return IntakeRules.of(visit.project.settings.task_mining(name), visit.project.around).written()


@router.post("/desktops", status_code=204)
def check_in(visit: Uploader, name: str, given: CheckIn) -> None:
    visit.pipeline(name, "taskmining")
    around = visit.project.around
    key = around.pseudonym_key()
    machine, account = person(key, given.machine), person(key, given.user)
    if not buried([account], around.tombstones(name).all()):
        facts = given.model_dump(exclude={"machine", "user"})
        desktop = Desktop(machine=machine, account=account, seen_at=now(), **facts)
        Desktops(visit.project.store.catalog, name).check_in(desktop)


@router.get("/desktops")
def desktops(visit: Admin, name: str, machine: str | None = None) -> list[Desktop]:
    """The 1,000 that have been silent for longest, by pseudonym; or the one with the name `machine`."""
    visit.pipeline(name, "taskmining")
    visit.reach([name], "desktops listed")
    sought = machine and person(visit.project.around.pseudonym_key(), machine)
    return Desktops(visit.project.store.catalog, name).longest_silent(1000, sought)


def _json_lines(body: bytes) -> Upload:
    _refuse_too_many(body.count(b"\n"))
    return list(json_lines_tables(io.StringIO(body.decode(errors="surrogateescape"))))


def _parquet(body: bytes) -> Upload:
    try:
        file = pq.ParquetFile(pa.BufferReader(body))
        _refuse_too_many(file.metadata.num_rows)
        if nested := [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]:
            raise DataError(f"The column {nested[0]!r} is nested. Send it as text.")
        if sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)) > MAX_BYTES:
            raise too_large(MAX_BYTES, " once unpacked")
        batches, size = [], 0
        for batch in file.iter_batches(500, use_threads=False):
            batches.append(batch)
            if (size := size + batch.nbytes) > MAX_BYTES:
                raise too_large(MAX_BYTES, " once unpacked")
        return as_upload(pa.Table.from_batches(batches, file.schema_arrow))
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"The body cannot be read as Parquet: {error}") from None


def _refuse_too_many(events: int) -> None:
    if events > MAX_EVENTS:
        raise HTTPException(413, f"An upload may have {MAX_EVENTS:,} events, not {events:,}. Send it in smaller parts.")
