"""The pages with figures. Each reads through a `Scope`, which leaves out the groups that the caller may not see."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from markupsafe import Markup
from pydantic import BeforeValidator

from tracemill.analysis.desktop import task_instances
from tracemill.analysis.desktop.automation.assessment import all_warnings, assess_defined
from tracemill.analysis.desktop.recorder_gaps import RecorderGap, gap_for_pastes, gap_for_task
from tracemill.analysis.desktop.task_totals import durations, task_steps, task_summaries
from tracemill.analysis.desktop.totals import Row, Scope, grand_total, people, time_by_period, totals
from tracemill.analysis.process.drawing import Measure, draw_map
from tracemill.pipelines.taskmining.settings import Savings, TaskMining
from tracemill.server.access import QUERY_SLOT, Admin, Person, RequestContext
from tracemill.web.desktop.charts import flow_chart, switch_grid
from tracemill.web.desktop.frame import desktop_page
from tracemill.web.rendering import NotRunYetError

router = APIRouter(prefix="/desktop/{name}", dependencies=[QUERY_SLOT])

# A form sends its empty fields too.
Day = Annotated[date | None, BeforeValidator(lambda given: given or None)]
Text = Annotated[str | None, Query(max_length=20_000, pattern=r"^[^\x00]*$")]


def _requested_scope(
    request: Request, context: Person, name: str, first_day: Day = None, last_day: Day = None, person: Text = None
) -> Iterator[Scope]:
    if first_day and last_day and first_day > last_day:
        raise HTTPException(400, f"The period ends on {last_day}, before it begins on {first_day}. Swap the two days.")
    view = request.scope["route"].name
    context.pipeline(name, "taskmining")
    with context.visibility.open_desktop(name, view, by_person=bool(person) or view == "people") as scope:
        if name not in context.published.publications:
            raise NotRunYetError(desktop_page(request, context, name, "frame"))
        yield replace(scope, first_day=first_day, last_day=last_day, person=person or None)


def _assumed(request: Request, context: Person, name: str) -> TaskMining:
    """Returns the pipeline's settings, with the assumptions on savings that the address gives."""
    context.pipeline(name, "taskmining")
    given = {key: request.query_params.get(key) or None for key in Savings.model_fields}
    return context.project.settings.task_mining(name).assuming(**given)


RequestedScope = Annotated[Scope, Depends(_requested_scope, scope="function")]
Assumed = Annotated[TaskMining, Depends(_assumed)]


@router.get("")
def time(request: Request, context: Person, name: str, scope: RequestedScope, application: Text = None) -> Response:
    narrowed = replace(scope, application=application or None)
    unit, periods = time_by_period(narrowed)
    return desktop_page(
        request,
        context,
        name,
        "time",
        scope=narrowed,
        whole=grand_total(narrowed, "time"),
        unit=unit,
        by_period=periods,
        applications=totals(scope, "applications"),
        screens=totals(narrowed, "screens"),
    )


@router.get("/switches")
def switches(request: Request, context: Person, name: str, scope: RequestedScope) -> Response:
    pairs = totals(scope, "switches")
    wholes = {"whole": grand_total(scope, "all-switches"), "time": grand_total(scope, "time")}
    return desktop_page(request, context, name, "switches", scope=scope, pairs=pairs, grid=switch_grid(pairs), **wholes)


@router.get("/pastes")
def pastes(request: Request, context: Person, name: str, scope: RequestedScope) -> Response:
    flows = totals(scope, "paste-flows")
    return desktop_page(
        request,
        context,
        name,
        "pastes",
        scope=scope,
        whole=grand_total(scope, "all-pastes"),
        flows=flows,
        chart=flow_chart(flows),
        targets=totals(scope, "pastes"),
        gap=None if flows else gap_for_pastes(scope),
    )


@router.get("/tasks")
def tasks(request: Request, context: Person, name: str, scope: RequestedScope, assumed: Assumed) -> Response:
    found = task_summaries(scope)
    gaps = {task["Name"]: _task_gap(context, scope, task["Name"]) for task in found if not task["complete"]}
    worth = {task["Name"]: one for task in found if (one := assess_defined(scope, task["TaskId"], assumed.savings))}
    content = {
        "tasks": found,
        "gaps": gaps,
        "worth": worth,
        "warnings": all_warnings(worth),
        "savings": assumed.savings,
    }
    return desktop_page(request, context, name, "tasks", scope=scope, **content)


@router.get("/tasks/{task_id}")
def task(
    request: Request,
    context: Person,
    name: str,
    scope: RequestedScope,
    task_id: int,
    *,
    assumed: Assumed,
    by: Measure = "frequency",
) -> Response:
    found = _task(scope, task_id)
    if not found["complete"]:
        gap = _task_gap(context, scope, found["Name"])
        return desktop_page(request, context, name, "task", scope=scope, task=found, gap=gap)
    process, steps = task_steps(scope, task_id, found["Name"])
    return desktop_page(
        request,
        context,
        name,
        "task",
        scope=scope,
        task=found,
        by=by,
        assessment=assess_defined(scope, task_id, assumed.savings),
        savings=assumed.savings,
        bins=durations(scope, task_id, found["complete"]["p90_seconds"]),
        steps=steps,
        process=process,
        drawing=Markup(draw_map(process, by, caption=False)) if steps else None,
    )


@router.get("/tasks/{task_id}/instances")
def instances(
    request: Request,
    context: Admin,
    name: str,
    scope: RequestedScope,
    task_id: int,
    *,
    status: task_instances.Status | None = None,
    order: task_instances.Order = "longest",
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> Response:
    found, with_person = _task(scope, task_id), context.project.settings.task_mining(name).privacy.per_person
    context.visibility.authorize([name], "task instances by person" if with_person else "task instances")
    status = status or ("incomplete" if found["incomplete"] and not found["complete"] else "complete")
    rows = task_instances.instances(scope, task_id, status, order, page, with_person=with_person)
    listing = {"status": status, "order": order, "page": page, "per_page": task_instances.PER_PAGE, "instances": rows}
    return desktop_page(request, context, name, "instances", scope=scope, task=found, **listing)


@router.get("/people", name="people")
def by_person(request: Request, context: Admin, name: str, scope: RequestedScope) -> Response:
    return desktop_page(request, context, name, "people", scope=scope, people=people(replace(scope, person=None)))


def _task(scope: Scope, task_id: int) -> Row:
    for task in task_summaries(scope):
        if task["TaskId"] == task_id:
            return task
    raise HTTPException(
        404, f"{scope.pipeline} has no task with the id {task_id}. It may have been renamed or removed."
    )


def _task_gap(context: RequestContext, scope: Scope, task: str) -> RecorderGap | None:
    rule = context.project.settings.task_mining(scope.pipeline).tasks.get(task)
    return gap_for_task(scope, rule) if rule else None
