"""The routes that pin tiles and change dashboards. Each saves to the settings file."""

import json
import re
from collections.abc import Callable, Collection
from itertools import count
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Response
from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from tracemill.analysis.dashboards.settings import Dashboard, Format, Limit, Tile, unit_mistake
from tracemill.analysis.process.filters import filters_from_json
from tracemill.errors import EditConflictError, PermissionDeniedError, SettingsError
from tracemill.project.dashboards import report
from tracemill.project.settings_file.reading import parse_settings
from tracemill.server.access import QUERY_SLOT, Analyst, RequestContext
from tracemill.server.bodies import Body
from tracemill.settings import listed
from tracemill.web.dashboards.pages import may_edit, named_dashboard
from tracemill.web.rendering import room_url

router = APIRouter()

Written = dict[str, Any]
"""A part of the settings as it stands in the file."""
Position = Annotated[int, Path(ge=0)]
Option = Literal["title", "description", "text", "width", "show", "format", "unit", "top"]


class TargetLimit(Body):
    test: Literal["below", "at_most", "above", "at_least"]
    limit: str = Field(max_length=50)


class TileForm(Body):
    options: dict[Option, str] = {}
    """An empty value removes the option."""
    lower: TargetLimit | None = None
    upper: TargetLimit | None = None


class Pin(TileForm):
    tile: dict[str, JsonValue]
    dashboard: str = ""
    """Empty for a new dashboard."""
    new_title: str = ""
    dashboard_filters: bool = False


class Edit(Body):
    revision: str
    """That of the dashboard as the page showed it."""


class TileEdit(Edit, TileForm):
    pass


class Move(Edit):
    position: int = Field(ge=0)


class AddedFilters(Edit):
    filters: list[str]


class DashboardEdit(Edit):
    title: str
    description: str
    schedule: str | None = None
    to: str = ""


@router.post("/pin", dependencies=[QUERY_SLOT])
def pin(context: Analyst, form: Pin) -> Response:
    name, title = form.dashboard, form.new_title.strip() or "Overview"
    pinned = parse_settings(json.dumps(form.tile, ensure_ascii=False), Tile, "the tile")
    format = _format(context, context.project.settings.dashboards.get(name, Dashboard()), pinned, form)

    def add(document: Written) -> None:
        nonlocal name
        dashboards = document["dashboards"] = document.get("dashboards") or {}
        if not name:
            name = _free_name(title, [*dashboards, *(document.get("pipelines") or ())])
            dashboards[name] = {"title": title}
        elif name not in dashboards:
            raise EditConflictError(f"The dashboard {name} is gone. Reload, and choose another.")
        _authorize(context, Dashboard.model_validate(dashboards[name]))
        tile: Written = dict(form.tile)
        _apply(form, tile, format)
        dashboards[name] = _with_tile(dashboards[name], tile, under_its_filters=form.dashboard_filters)

    context.room.edit(add, None, context.account.name)
    return Response(status_code=201, headers={"Location": room_url(context.room.name, "dashboards", name)})


@router.patch("/dashboards/{name}", status_code=204)
def change_dashboard(context: Analyst, name: str, form: DashboardEdit) -> None:
    if form.schedule is not None and not context.is_admin:
        raise PermissionDeniedError("Only an admin may change when and to whom a dashboard is mailed.")

    def change(written: Written) -> None:
        _set(written, "title", form.title.strip())
        _set(written, "description", form.description.strip())
        if form.schedule is not None:
            to = [address.strip() for address in re.split(r"[,;]", form.to) if address.strip()]
            if wrong := next((address for address in to if address.count("@") != 1), None):
                raise SettingsError(f"{wrong!r} is not a mail address. Put a comma between addresses.")
            _set(written, "mail", {"schedule": form.schedule, "to": to} if form.schedule and to else form.schedule)

    _edit(context, name, form, change)


@router.delete("/dashboards/{name}", status_code=204)
def delete_dashboard(context: Analyst, name: str, form: Edit) -> None:
    def delete(document: Written) -> None:
        _editable(context, document, name, form)
        del document["dashboards"][name]

    context.room.edit(delete, None, context.account.name)


@router.post("/dashboards/{name}/filters", status_code=204)
def add_filters(context: Analyst, name: str, form: AddedFilters) -> None:
    added = [spec.as_mapping() for spec in filters_from_json(form.filters)]
    _edit(context, name, form, lambda written: _set(written, "filters", [*_list(written, "filters"), *added]))


@router.delete("/dashboards/{name}/{section}/{position}", status_code=204)
def remove(context: Analyst, name: str, section: Literal["tiles", "filters"], position: Position, form: Edit) -> None:
    _edit(context, name, form, lambda written: _list(written, section, position).pop(position))


@router.patch("/dashboards/{name}/tiles/{position}", status_code=204, dependencies=[QUERY_SLOT])
def change_tile(context: Analyst, name: str, position: Position, form: TileEdit) -> None:
    dashboard = named_dashboard(context, name)
    format = _format(context, dashboard, dashboard.tiles[position], form) if dashboard.tiles[position:] else "number"
    _edit(context, name, form, lambda written: _apply(form, _list(written, "tiles", position)[position], format))


@router.post("/dashboards/{name}/tiles/{position}/position", status_code=204)
def move_tile(context: Analyst, name: str, position: Position, form: Move) -> None:
    def move(written: Written) -> None:
        tiles = _list(written, "tiles", position)
        tiles.insert(min(form.position, len(tiles)), tiles.pop(position))

    _edit(context, name, form, move)


def _edit(context: RequestContext, name: str, form: Edit, change: Callable[[Written], object]) -> None:
    named_dashboard(context, name)
    context.room.edit(lambda document: change(_editable(context, document, name, form)), None, context.account.name)


def _editable(context: RequestContext, document: Written, name: str, form: Edit) -> Written:
    """Returns the dashboard if it is still as the page showed it. Edits elsewhere in the file are no conflict."""
    written: Written | None = (document.get("dashboards") or {}).get(name)
    if written is None or Dashboard.model_validate(written).revision != form.revision:
        raise EditConflictError("Someone else has changed this dashboard. Reload, check the form, and save again.")
    _authorize(context, Dashboard.model_validate(written))
    return written


def _authorize(context: RequestContext, dashboard: Dashboard) -> None:
    if not may_edit(context, dashboard):
        raise PermissionDeniedError("This dashboard's mail may carry desktop data, so only an admin may change it.")


def _with_tile(dashboard: Written, tile: Written, *, under_its_filters: bool) -> Written:
    """Adds a tile so that it shows the figure that was pinned, and repeats nothing that the dashboard says."""
    if tile.get("log") and not dashboard.get("log"):
        dashboard["log"] = tile["log"]
    if tile.get("log") and tile["log"] == dashboard["log"]:
        del tile["log"]
        saved, own = Dashboard.model_validate(dashboard).filters, listed(tile.get("filters") or [])
        if own[: len(saved)] == [spec.as_mapping() for spec in saved]:
            _set(tile, "filters", own[len(saved) :])
        elif not under_its_filters:
            tile["dashboard_filters"] = False
    # JSON from a page has its keys in alphabetical order, which reads badly in the file.
    ordered = {key: tile[key] for key in [*Tile.model_fields, *tile] if tile.get(key) is not None}
    return dashboard | {"tiles": [*(dashboard.get("tiles") or ()), ordered]}


def _format(context: RequestContext, dashboard: Dashboard, tile: Tile, form: TileForm) -> Format:
    """Returns the format that the tile will have once the form is saved, which its limits must suit."""
    changed = {str(key): typed.strip() or None for key, typed in form.options.items() if key in ("format", "unit")}
    tile = tile.model_copy(update=changed)
    if tile.format or not any(one and one.limit.strip() for one in (form.lower, form.upper)):
        return tile.format or "number"
    alone = dashboard.model_copy(update={"tiles": (tile,)})
    return report(context.project.settings, context.visibility, "preview", alone).tiles[0].content.format


def _apply(form: TileForm, tile: Written, format: Format) -> None:
    for key, typed in form.options.items():
        value = typed.strip()
        _set(tile, key, int(value) if key in ("width", "top") and re.fullmatch(r"\d{1,9}", value) else value)
    if form.lower or form.upper:
        before = tile.get("target") or {}
        limits = [one for one in (form.lower, form.upper) if one and one.limit.strip()]
        _set(tile, "target", {one.test: _limit(one.limit.strip(), before.get(one.test), format) for one in limits})


def _limit(typed: str, before: object, format: Format) -> object:
    """Returns what to write for a limit. One that has kept its value stays as it was written."""
    read = TypeAdapter[float](Limit).validate_python
    try:
        value = read(typed)
    except ValidationError:
        raise SettingsError(f"{typed!r} is not a limit. Write it like 1200.5, 5% or 30d.") from None
    if mistake := unit_mistake(typed, format):
        raise SettingsError(mistake)
    if before is not None and read(before) == value and not unit_mistake(before, format):
        return before
    return typed if not typed[-1].isdigit() else int(value) if value.is_integer() else value


def _set(written: Written, key: str, value: object) -> None:
    if value or value == 0:
        written[key] = value
    else:
        written.pop(key, None)


def _list(written: Written, key: str, position: int | None = None) -> list[Any]:
    """Returns a list of the dashboard, to be changed in place. It must have an item at `position`."""
    items = written[key] = listed(written.get(key) or [])
    if position is not None and position >= len(items):
        raise SettingsError(f"The dashboard has only {len(items)} {key}. Reload the page.")
    return items


def _free_name(title: str, taken: Collection[object]) -> str:
    stem = "_".join(re.findall(r"\w+", title.lower()))[:60] or "dashboard"
    used = {str(name).lower() for name in taken}
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in used)
