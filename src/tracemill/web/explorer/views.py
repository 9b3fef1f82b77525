"""The explorer's views."""

import json
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from tracemill.analysis.process import attributes, durations, listings
from tracemill.analysis.process.drawing import Measure
from tracemill.analysis.process.periods import cases_by_period
from tracemill.analysis.process.selection import Selection
from tracemill.analysis.process.timeline import case_timeline, richest_recent_case
from tracemill.server.access import QUERY_SLOT, Person
from tracemill.web.explorer.addresses import from_list
from tracemill.web.explorer.forms import FilterForm, View
from tracemill.web.explorer.page import ExplorerPage
from tracemill.web.explorer.parameters import (
    MAX_ACTIVITIES,
    MAX_PATHS,
    Activities,
    First,
    Paths,
    Source,
    Target,
    Text,
    attribute_rows,
    searched,
)

_PAGE = 50
# What a view keeps in its address when a filter is added.
_KEPT = (
    "by",
    "activities",
    "paths",
    "from",
    "to",
    "order",
    "q",
    "bands",
    "check",
    "worth",
    "about",
    "early",
    "split",
    "a",
    "b",
    "rank",
    "noise",
)

router = APIRouter(prefix="/process/{name}", dependencies=[QUERY_SLOT])


@router.get("")
def process_map(
    request: Request,
    context: Person,
    name: str,
    afterwards: BackgroundTasks,
    by: Measure = "frequency",
    activities: Activities = 20,
    paths: Paths = 22,
    source: Source = "",
    target: Target = "",
) -> Response:
    explorer = ExplorerPage(request, context, name, "map")
    drawing = explorer.log.map(activities=activities, paths=paths, by=by)
    shown = drawing.process
    afterwards.add_task(explorer.selection.prepare_for_filters)
    between = durations.time_between(explorer.selection, explorer.pair(source, target)) if source and target else None
    return explorer.render_view(
        "map",
        shown=shown,
        svg=Markup(drawing.svg(caption=False)) if shown.activities else None,
        by=by,
        sliders={
            "activities": (activities, 1, min(shown.activity_count, MAX_ACTIVITIES)),
            "paths": (paths, 0, min(shown.path_count + shown.start_and_end_count, MAX_PATHS)),
        },
        source=source,
        target=target,
        between=between and between.to_pylist()[0],
    )


@router.get("/variants")
def variants(request: Request, context: Person, name: str, first: First = 0) -> Response:
    explorer = ExplorerPage(request, context, name, "variants")
    rows = listings.variants(explorer.selection, first, _PAGE + 1)
    return explorer.render_view("variants", rows=rows, first=first, size=_PAGE)


@router.get("/times")
def times(request: Request, context: Person, name: str) -> Response:
    explorer = ExplorerPage(request, context, name, "times")
    selection = explorer.selection
    if not listings.totals(selection)["case_count"]:
        return explorer.render_view("frame")
    unit, periods = cases_by_period(selection)
    return explorer.render_view(
        "times",
        durations=durations.histogram(selection),
        unit=unit,
        periods=periods,
        slowest=listings.slowest_paths(selection, 10),
        rework=listings.rework(selection, 10),
        timed=[row for row in listings.activities(selection) if row["median_seconds"]],
    )


@router.get("/between")
def time_between(request: Request, context: Person, name: str, source: Source = "", target: Target = "") -> Response:
    explorer = ExplorerPage(request, context, name, "time between")
    between, bins = None, []
    if source and target:
        between = durations.time_between(explorer.selection, explorer.pair(source, target)).to_pylist()[0]
        bins = durations.time_between_histogram(explorer.selection, ((source,), (target,)))
    return explorer.render_view("between", source=source, target=target, between=between, bins=bins)


@router.get("/attributes")
def by_attribute(
    request: Request, context: Person, name: str, by: Text = "", q: Text = "", bands: bool = True
) -> Response:
    explorer = ExplorerPage(request, context, name, "attributes")
    if not by:
        labels = {column: label for label, column in explorer.attributes.items()}
        by = labels[attributes.first_grouping(explorer.whole.selection, list(labels))]
    found = attribute_rows(explorer, by, q, bands=bands, count=_PAGE)
    return explorer.render_view("attributes", by=by, q=q, bands=bands, found=found, rows=found.rows.to_pylist())


@router.get("/cases")
def cases(
    request: Request, context: Person, name: str, q: Text = "", order: listings.CaseOrder = "latest", first: First = 0
) -> Response:
    explorer = ExplorerPage(request, context, name, "cases")
    rows = listings.cases(searched(explorer, q).selection, order, q.strip(), first, _PAGE + 1)
    return explorer.render_view("cases", rows=rows, q=q, order=order, first=first, size=_PAGE)


@router.get("/case")
def case(request: Request, context: Person, name: str, id: Text = "") -> Response:
    explorer = ExplorerPage(request, context, name, "case")
    # The page has the case's duration beside the median one, whichever measure is chosen.
    whole = Selection(explorer.selection.log, (), replace(explorer.measuring.timing, measure=None))
    case_id = id or richest_recent_case(explorer.selection)
    if (timeline := case_timeline(whole, case_id, context.visibility.visible)) is None:
        raise HTTPException(404, f"{name} has no case {id!r}." if id else "No case passes these filters.")
    found, steps = timeline
    context.visibility.authorize_timeline(steps)
    variant = {found["variant_id"]: listings.variant_steps(whole, found["variant_id"])}
    usual = listings.averages_of_measures(whole) | {whole.timing.column: listings.totals(whole)["median_seconds"]}
    return explorer.render("case", case=found, steps=steps, variant=variant, usual=usual)


@router.get("/filter")
def add_filter(request: Request, context: Person, name: str, form: Annotated[FilterForm, Query()]) -> Response:
    """Adds the filter that a form describes, and goes back to the form's view."""
    explorer = ExplorerPage(request, context, name, "filter")
    return _with_filter(request, explorer, form.view, *form.filters(explorer.log, explorer.measuring))


@router.get("/narrow")
def add_listed_filter(
    request: Request, context: Person, name: str, kind: str, view: View = "", unit: float = 1
) -> Response:
    """The filter forms of release 0.1 came here, with fields named `is`. `unit` is the seconds in a duration's unit."""
    explorer = ExplorerPage(request, context, name, "filter")
    added: list[object] = [*kind.split(), *request.query_params.getlist("is")]
    spec = from_list(added, explorer.selection.log)
    if kind == "duration":
        added = [kind, *(spec[end] and spec[end] * unit for end in ("low", "high"))]
    # The filters stay in the old form, in which two values of one attribute are alternatives.
    written = [*request.query_params.getlist("f"), json.dumps(added)]
    return RedirectResponse(explorer.link(*filter(None, view.split("/")), **_kept(request), f=written), 303)


def _kept(request: Request) -> dict[str, str]:
    return {key: request.query_params[key] for key in _KEPT if key in request.query_params}


def _with_filter(request: Request, explorer: ExplorerPage, view: View, *added: dict[str, object]) -> Response:
    filtered, _ = explorer.log.filter_leniently(*added)
    written = explorer.adding(*filtered.selection.filters[-len(added) :])
    return RedirectResponse(explorer.link(*filter(None, view.split("/")), **_kept(request), f=written), 303)
