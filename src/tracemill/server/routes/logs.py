"""Views of an event log, under filters."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from tracemill.analysis.process.filters import filters_from_json
from tracemill.analysis.process.log import Log
from tracemill.analysis.process.views import ViewOptions, stream_view
from tracemill.errors import SettingsError, suggestion
from tracemill.server.access import QUERY_SLOT, Person
from tracemill.server.downloads import download
from tracemill.store import sql_sandbox
from tracemill.targets.csv import write_csv
from tracemill.targets.json import write_json

router = APIRouter(tags=["event logs"], dependencies=[QUERY_SLOT])

_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv"}
_PARAMETERS = {"filter", "format", "by", "figure", "from", "to", "against", "outcome", "desktops"}
_MOST_GROUPS = 1_000_000


@router.get("/logs/{name}/{view}")
def log_view(
    request: Request,
    context: Person,
    name: str,
    view: str,
    filter: Annotated[tuple[str, ...], Query(description="A filter as JSON. Several apply in order.")] = (),
    format: Literal["json", "csv"] = "json",
    by: Annotated[tuple[str, ...], Query(description="For breakdown: a column to group cases by.")] = (),
    figure: Annotated[tuple[str, ...], Query(description="For breakdown: NAME=AGGREGATE.")] = (),
    source: Annotated[tuple[str, ...], Query(alias="from", description="For time_between: an activity.")] = (),
    target: Annotated[tuple[str, ...], Query(alias="to", description="For time_between: an activity.")] = (),
    against: Annotated[tuple[str, ...], Query(description="For compare: a filter of the other side.")] = (),
    outcome: Annotated[tuple[str, ...], Query(description="For explain: a filter of the cases to explain.")] = (),
    desktops: Annotated[Literal["without"] | None, Query(description="Leaves out what came from desktops.")] = None,
) -> Response:
    """Returns a whole view, as an array of objects or as CSV. The views are cases, events, variants, edges,
    activities, totals, breakdown, violations, deviations, ranked_deviations, time_between, compare and explain; and
    map, which is SVG."""
    options = ViewOptions(by=by, figure=figure, source=source, target=target, against=against, outcome=outcome)
    options.check(view)
    # A misspelt `filter` would otherwise give the answer for the whole log.
    for unknown in sorted(request.query_params.keys() - _PARAMETERS):
        raise SettingsError(f"There is no parameter {unknown!r}. {suggestion(unknown, sorted(_PARAMETERS))}")
    context.pipeline(name, "eventlog")
    context.visibility.authorize_log(name, "view", view)

    def answer(whole: Log) -> Response:
        log = whole.filter(*filters_from_json(filter))
        response: Response
        if view == "map":
            response = Response(log.map().svg(), media_type="image/svg+xml")
        else:
            write = partial(_write, log, view, options, context.query_limits(_MOST_GROUPS))
            response = download(f"{name}.{view}", format, write, media_type=_MEDIA_TYPES[format])
        return _with_notice(response, log.selection.log.desktop_notice)

    return context.visibility.using_log(name, answer, without_desktops=desktops is not None)


def log_download(name: str, extension: str, write: Callable[[Path], str | None]) -> Response:
    """Like `download`, where `write` returns a notice if it left out desktop data."""
    notices: list[str | None] = []
    response = download(name, extension, lambda file: notices.append(write(file)))
    return _with_notice(response, *notices)


def _with_notice(response: Response, notice: str | None) -> Response:
    if notice:
        response.headers["Tracemill-Desktops"] = "without"
    return response


def _write(log: Log, view: str, options: ViewOptions, limits: sql_sandbox.Limits, file: Path) -> None:
    with stream_view(log, view, options, limits) as batches, file.open("wb") as stream:
        if file.suffix == ".json":
            write_json(batches, stream)
        else:
            write_csv(batches, stream, for_spreadsheet=True)
