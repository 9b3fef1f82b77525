"""The pages of Run & Schedule. They start, cancel and roll back runs through the API's routes."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from tracemill.analysis.run_history import can_roll_back
from tracemill.errors import SettingsError
from tracemill.pipelines.schedule import Schedule
from tracemill.project.settings_file.editing import revision_of
from tracemill.server.access import Admin, Person, RequestContext
from tracemill.server.routes.runs import status
from tracemill.store.catalog.run_history import RunRecord
from tracemill.web import schedule_form
from tracemill.web.freshness import freshness
from tracemill.web.rendering import page
from tracemill.web.schedule_form import Outlook, ScheduleForm

router = APIRouter()

_PAGE_RUNS = 25
_RECENT_RUNS = 30


@dataclass(frozen=True)
class HistoryPage:
    result: Literal["succeeded", "failed", "cancelled"] | None = None
    number: Annotated[int, Query(alias="page", ge=1, le=10_000)] = 1

    def content(self, context: RequestContext, pipeline: str | None) -> dict[str, Any]:
        store, end = context.project.store, self.number * _PAGE_RUNS
        runs = store.runs(pipeline, end + 1, **({"status": self.result} if self.result else {}))
        if self.result == "failed":
            # A run whose process died is on record as running until the next one begins.
            runs += [run for run in store.runs(pipeline, status="running") if run.status == "failed"]
            runs.sort(key=lambda run: run.started_at, reverse=True)
        shown = [context.visibility.redact_run(run) for run in runs[end - _PAGE_RUNS : end]]
        return {"history": self, "runs": shown, "has_older": len(runs) > end, "seconds": _seconds}


@router.get("/runs")
def all_pipelines(request: Request, context: Person, history: Annotated[HistoryPage, Depends()]) -> Response:
    pipelines = context.project.settings.pipelines
    return page(
        request,
        context,
        "runs/all.html",
        states=status(context).pipelines,
        recent={name: _recent(context, name) for name in pipelines},
        without_schedule=schedule_form.without_schedule,
        **history.content(context, None),
    )


@router.get("/runs/{name}")
def one_pipeline(request: Request, context: Person, name: str, history: Annotated[HistoryPage, Depends()]) -> Response:
    pipeline, settings = context.pipeline(name), context.project.settings
    # In this order, so that the form is never older than its revision.
    revision = None if context.room.problem else revision_of(context.room.file)
    schedule = context.room.project.settings.pipelines.get(name, pipeline).schedule
    recent = _recent(context, name)
    return page(
        request,
        context,
        "runs/pipeline.html",
        name=name,
        pipeline=pipeline,
        state=next(state for state in status(context).pipelines if state.pipeline == name),
        recent=recent,
        longest=max((_seconds(run) or 0 for run in recent), default=0),
        readers=[other for other in settings.run_order() if name in settings.upstream(other)],
        inputs=sorted(settings.upstream(name)),
        can_roll_back=can_roll_back(context.project.store, name),
        revision=revision,
        form=ScheduleForm.showing(schedule, settings.timezone),
        weekdays=schedule_form.WEEKDAYS,
        outlook=_outlook(context, name, schedule),
        **history.content(context, name),
    )


@router.post("/runs/{name}/outlook")
def preview_schedule(request: Request, context: Admin, name: str, form: ScheduleForm) -> Response:
    """Shows when a schedule would run. A half-typed one is no error, so its problem is part of the answer."""
    try:
        outlook = _outlook(context, name, form.schedule())
    except SettingsError as problem:
        outlook = Outlook("", [], str(problem))
    return page(request, context, "runs/outlook.html", outlook=outlook)


@router.put("/runs/{name}/schedule", status_code=204)
def save_schedule(context: Admin, name: str, form: ScheduleForm) -> None:
    context.pipeline(name)
    schedule = form.schedule()

    def change(document: Any) -> None:
        if schedule is None:
            document["pipelines"][name].pop("schedule", None)
        else:
            document["pipelines"][name]["schedule"] = schedule.written

    context.room.edit(change, form.revision, context.account.name)


@router.get("/freshness")
def page_freshness(
    request: Request, context: Person, pipeline: Annotated[tuple[str, ...], Query()] = (), dashboard: str | None = None
) -> Response:
    """Tells an open page whether its figures have changed, and of the failed runs and rejected rows behind them."""
    return page(request, context, "freshness.html", freshness=freshness(context, pipeline, dashboard))


def _outlook(context: RequestContext, name: str, schedule: Schedule | None) -> Outlook:
    project, derived = context.project, context.pipeline(name).derived
    return schedule_form.outlook(
        schedule, project.settings.timezone, project.store.last_scheduled(name), derived=derived
    )


def _recent(context: RequestContext, name: str) -> list[RunRecord]:
    """Returns the pipeline's latest runs, oldest first."""
    return [context.visibility.redact_run(run) for run in reversed(context.project.runs(name, limit=_RECENT_RUNS))]


def _seconds(run: RunRecord) -> float | None:
    end = datetime.now(UTC) if run.status == "running" else run.ended_at
    return None if end is None else (end - run.started_at).total_seconds()
