"""The routes that show, start, cancel and roll back runs, as the command line does."""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from tracemill.project.alerts import is_stale
from tracemill.project.status import PipelineStatus
from tracemill.server.access import Admin, Analyst, Person, RequestContext
from tracemill.server.bodies import Body
from tracemill.server.timetable import next_due
from tracemill.store.catalog.run_history import RunRecord
from tracemill.store.store import Cleaning

router = APIRouter(tags=["runs"])


class RunRequest(Body):
    pipelines: list[str] = Field(default=[], description="Default: all.")
    full: bool = False
    since: datetime | None = None


_EVERYTHING = RunRequest()


class Erasure(Body):
    user: str = Field(max_length=1000)


@dataclass(frozen=True, kw_only=True)
class PipelineState(PipelineStatus):
    schedule: str | None
    next_run_at: datetime | None
    stale: bool
    progress: dict[str, Any] | None
    """The current run's `step`, and within that a `table` with its `rows` so far and those `expected`."""


@dataclass(frozen=True, kw_only=True)
class AgentState:
    name: str
    online: bool = False
    seen_at: datetime | None = None
    host: str | None = None
    version: str | None = None
    sources: dict[str, str] | None = None


@dataclass(frozen=True)
class RoomState:
    pipelines: list[PipelineState]
    agents: list[AgentState]
    settings_problem: str | None


@router.get("/status")
def status(context: Person) -> RoomState:
    agents = [
        AgentState(name=name, online=a.online, seen_at=a.seen_at, host=a.host, version=a.version, sources=a.sources)
        if a
        else AgentState(name=name)
        for name, a in context.project.store.exchange.agents().items()
    ]
    problem = context.room.problem and (context.room.problem if context.is_admin else "An admin can see which.")
    return RoomState(
        [_state(context, pipeline_status) for pipeline_status in context.project.status()], agents, problem
    )


@router.get("/runs")
def runs(
    context: Person, pipeline: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 20
) -> list[RunRecord]:
    """Returns the latest runs, newest first."""
    if pipeline is not None:
        context.pipeline(pipeline)
    return [context.visibility.redact_run(run) for run in context.project.runs(pipeline, limit=limit)]


@router.get("/runs/{run_id}")
def one_run(context: Person, run_id: str) -> RunRecord:
    for run in context.project.store.runs(run_id=run_id):
        return context.visibility.redact_run(run)
    raise HTTPException(404, f"There is no run {run_id!r}.")


@router.post("/runs", status_code=202)
async def start_runs(context: Analyst, given: RunRequest = _EVERYTHING) -> dict[str, str | None]:
    """Runs the pipelines, then the event logs that read them. Answers with the first `run_id` once that has begun,
    or with null if there was nothing to do."""
    if not (given.pipelines or context.is_admin):
        raise HTTPException(403, "Only an admin may run everything. Name the event logs to build in `pipelines`.")
    for name in given.pipelines:
        await run_in_threadpool(_authorize_run, context, name)
    worker = context.room.workers.start("run", **given.model_dump())
    if (run_id := await asyncio.wrap_future(worker.first_run)) is None:
        worker.result.result()
    return {"run_id": run_id}


@router.post("/pipelines/{name}/cancel")
def cancel(context: Analyst, name: str, run_id: str | None = None) -> dict[str, bool]:
    """Cancels a run, and answers once it has ended. With `run_id`, any other run is left alone."""
    _authorize_run(context, name)
    return {"cancelled": context.project.cancel(name, run_id=run_id)}


@router.post("/pipelines/{name}/rollback")
async def rollback(context: Admin, name: str, run_id: str | None = None) -> dict[str, str]:
    """Answers with the run that is published again, once the event logs that read it are rebuilt. `run_id` names the
    run to withdraw: if another one is published by now, the answer is 409."""
    context.pipeline(name)
    return {"run_id": await by_worker(context, "rollback", pipeline=name, run_id=run_id)}


@router.post("/pipelines/{name}/clean")
async def clean(context: Admin, name: str) -> Cleaning:
    context.pipeline(name)
    return Cleaning(**await by_worker(context, "clean", pipeline=name))


@router.delete("/pipelines/{name}", status_code=204)
async def drop(context: Admin, name: str) -> None:
    """Deletes, for good, the tables of a pipeline that has left the settings."""
    await by_worker(context, "drop", pipeline=name)


@router.post("/pipelines/{name}/forget")
async def forget(context: Admin, name: str, erasure: Erasure) -> dict[str, int]:
    context.pipeline(name, "taskmining")
    await run_in_threadpool(context.visibility.record, "erasure ordered", name)
    return {"erased_events": await by_worker(context, "forget", pipeline=name, user=erasure.user)}


@router.post("/check")
async def check(context: Admin, warnings: bool = False) -> dict[str, list[str]] | dict[str, dict[str, list[str]]]:
    """Tries the settings against the sources, and returns each pipeline's problems. With `warnings=true`, each
    pipeline has an object instead, with its `problems` and its `warnings`."""
    findings: dict[str, dict[str, list[str]]] = await by_worker(context, "check")
    return findings if warnings else {name: found["problems"] for name, found in findings.items()}


async def by_worker(context: RequestContext, command: str, **arguments: Any) -> Any:
    """Runs a method of `WorkerCommands` in a process of its own, and returns its result."""
    return await asyncio.wrap_future(context.room.workers.start(command, **arguments).result)


def _authorize_run(context: RequestContext, name: str) -> None:
    context.pipeline(name)
    if not context.may_run(name):
        raise HTTPException(403, f"Only an admin may run {name}. An analyst may run the event logs that they can open.")


def _state(context: RequestContext, pipeline_status: PipelineStatus) -> PipelineState:
    project, name = context.project, pipeline_status.pipeline
    pipeline, holder = project.settings.pipelines[name], project.store.holder(name)
    shown = replace(
        pipeline_status,
        last_run=pipeline_status.last_run and context.visibility.redact_run(pipeline_status.last_run),
        tables=context.visibility.redact_row_counts(name, pipeline_status.tables),
        notes=context.visibility.redact_notes(name, pipeline_status.notes),
    )
    return PipelineState(
        **vars(shown),
        schedule=str(pipeline.schedule) if pipeline.schedule else None,
        next_run_at=next_due(project, name),
        stale=bool(
            pipeline_status.published_at and is_stale(pipeline, pipeline_status.published_at, project.settings.timezone)
        ),
        progress=holder.progress if holder and not holder.died else None,
    )
