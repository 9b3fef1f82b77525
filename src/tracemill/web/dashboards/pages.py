"""A dashboard's page, and the page on which a tile is pinned."""

import json
from datetime import date, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, BackgroundTasks, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BeforeValidator

from tracemill.analysis.dashboards.filter_choices import filter_choices
from tracemill.analysis.dashboards.settings import OPTIONS, Dashboard, Format, Tile
from tracemill.analysis.process.filters import filters_from_json
from tracemill.errors import SettingsError, suggestion
from tracemill.project.dashboards import report
from tracemill.project.settings_file.reading import parse_settings
from tracemill.server.access import QUERY_SLOT, Analyst, Person, RequestContext
from tracemill.settings import parse_duration, written_duration
from tracemill.web.dashboards.links import Links, merged, usual_periods
from tracemill.web.rendering import page, room_url

router = APIRouter()

Filters = Annotated[tuple[str, ...], Query()]
Day = Annotated[date | None, BeforeValidator(lambda given: given or None)]


def named_dashboard(context: RequestContext, name: str) -> Dashboard:
    known = context.project.settings.dashboards
    if name not in known:
        raise HTTPException(404, f"There is no dashboard {name!r}. {suggestion(name, known)}")
    return known[name]


def may_edit(context: RequestContext, dashboard: Dashboard) -> bool:
    """With `send_personal_data`, tiles are worked out with an admin's rights, so only an admin may choose them."""
    return context.is_admin or (context.is_analyst and not dashboard.send_personal_data)


@router.get("/dashboards/{name}", dependencies=[QUERY_SLOT])
def dashboard_page(
    request: Request, context: Person, name: str, afterwards: BackgroundTasks, f: Filters = (), arrange: bool = False
) -> Response:
    dashboard, settings, visibility = named_dashboard(context, name), context.project.settings, context.visibility
    filters = merged(filters_from_json(f))
    log = dashboard.log if dashboard.log in visibility.published.publications.keys() - visibility.hidden else None
    if log:
        visibility.authorize_log(log, "dashboard", f"{name}: values to filter by")
        if any(tile.map for tile in dashboard.tiles):
            afterwards.add_task(visibility.open_log(log).selection.prepare_for_filters)
    return page(
        request,
        context,
        "dashboards/dashboard.html",
        report=report(settings, visibility, name, dashboard, filters),
        links=Links(context.room.name, name, filters),
        can_filter=log is not None,
        choices=filter_choices(visibility.open_log(log).selection.log) if log else {},
        periods=usual_periods(datetime.now(ZoneInfo(settings.timezone)).date()),
        may_edit=may_edit(context, dashboard),
        arranging=arrange and may_edit(context, dashboard),
        tile_options=OPTIONS,
        written_limit=_written_limit,
    )


@router.get("/dashboards/{name}/period")
def period(context: Person, name: str, f: Filters = (), first_day: Day = None, last_day: Day = None) -> Response:
    if first_day and last_day and first_day > last_day:
        raise SettingsError(f"The period would end on {last_day}, before its first day {first_day}. Swap the two.")
    return RedirectResponse(Links(context.room.name, name, filters_from_json(f)).in_period(first_day, last_day), 303)


@router.get("/pin", dependencies=[QUERY_SLOT])
def pinning_page(request: Request, context: Analyst, tile: str, back: str = "", to: str = "") -> Response:
    settings, home = context.project.settings, room_url(context.room.name)
    parsed = parse_settings(json.dumps(_decoded(tile), ensure_ascii=False), Tile, "the tile")
    if parsed.reads_a_log and not parsed.log:
        raise SettingsError("The tile needs an event log. Give it a `log`.")
    alone = Dashboard(tiles=(parsed,))
    for _, pipeline, kind in alone.named_pipelines():
        context.pipeline(pipeline, kind)
    (result,) = report(settings, context.visibility, "preview", alone).tiles
    editable = {name: one for name, one in settings.dashboards.items() if may_edit(context, one)}
    fitting = (name for name, one in editable.items() if parsed.log in (None, one.log))
    return page(
        request,
        context,
        "dashboards/pinning.html",
        result=result,
        given=parsed.model_dump(mode="json", exclude_defaults=True),
        dashboards=editable,
        chosen=to or next(fitting, None),
        back=back if back.startswith(home) else home,
        tile_options=OPTIONS,
        written_limit=_written_limit,
    )


def _decoded(tile: str) -> object:
    """Reads the tile as JSON, since YAML would not join the two escapes that stand for a character such as an emoji."""
    try:
        return json.loads(tile)
    except (ValueError, RecursionError):
        raise SettingsError("The tile in this address is not JSON. Go back, and click the pin again.") from None


def _written_limit(limit: float, format: Format) -> str:
    """Writes a target's limit as a person would type it."""
    if format == "percent" and (limit == 0 or 1e-6 < abs(limit) < 1e6):
        return f"{limit * 100:.12g}%"
    if format == "duration" and 0 <= limit < 1e12:
        return written_duration(parse_duration(f"{limit:f}s"))
    return f"{limit:.15g}"
