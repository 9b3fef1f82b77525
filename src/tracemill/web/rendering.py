"""Renders templates as pages."""

from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from tracemill.analysis.dashboards.documents import CHART_FUNCTIONS
from tracemill.server.access import RequestContext, csrf_token
from tracemill.server.routes.runs import PipelineState, status
from tracemill.web import wording
from tracemill.web.freshness import Freshness, freshness

SECTIONS = {"eventlog": "process", "workload": "workload", "taskmining": "desktop"}
"""Where each kind of pipeline has its pages."""

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


@jinja2.pass_context
def _local(context: jinja2.runtime.Context, moment: datetime | None, *form: str) -> str:
    return wording.local(moment, context["zone"], *form)


def _relative(moment: datetime | None) -> str:
    """Writes a time such as "38 s ago" as an element, which freshness.js keeps up to date."""
    text = wording.relative(moment)
    return Markup('<span data-relative="{}">{}</span>').format(moment.isoformat(), text) if moment else text


_FILTERS = ("number", "exact", "estimate", "percent", "counted", "shortened", "streaks", "duration")
_templates.filters |= {name: getattr(wording, name) for name in _FILTERS}
_templates.filters |= {"local": _local, "relative": _relative}
_templates.globals |= CHART_FUNCTIONS


class NotRunYetError(Exception):
    """Ends a request for a pipeline that has published nothing, with the page that says so."""

    def __init__(self, page: HTMLResponse) -> None:
        self.page = page


def room_url(room: str, *path: str, **query: object) -> str:
    return _address("/rooms", room, *path or ("",), **query)


def page(request: Request, context: RequestContext, template: str, **content: Any) -> HTMLResponse:
    """Renders a page inside a room. Besides `content`, the template gets:

    `url(*path, **query)` and `api(...)` for addresses in the room, and `here(**changes)` for this page with other
    parameters. A parameter that is None is left out, and a list repeats it.

    The page follows the runs of the pipeline or dashboard in its address. To follow others, pass `freshness`.
    """
    room, settings = context.room.name, context.project.settings
    menu = {
        section: [
            name
            for name, pipeline in settings.pipelines.items()
            if pipeline.type == kind and (pipeline.takes_uploads or name not in context.visibility.hidden)
        ]
        for kind, section in SECTIONS.items()
    }
    given = {name: request.query_params.getlist(name) for name in request.query_params}
    if "freshness" not in content:
        content["freshness"] = _freshness_by_address(request, context)
    return render(
        request,
        template,
        rendered_at=datetime.now(UTC),
        context=context,
        room=room,
        zone=settings.timezone,
        menu=menu,
        csrf=csrf_token(context.token),
        path=quote(request.scope["path"]),
        url=lambda *path, **query: room_url(room, *path, **query),
        api=lambda *path, **query: _address("/api/v1", room, *path, **query),
        here=lambda **changes: _address(quote(request.scope["path"]), **given | changes),
        leading_to=partial(_leading_to, context),
        **content,
    )


def render(request: Request, template: str, **content: Any) -> HTMLResponse:
    theme = request.cookies.get("tracemill-theme")
    text = _templates.get_template(template).render(theme=theme if theme in ("light", "dark") else "", **content)
    return HTMLResponse(text.encode(errors="replace"))


def _freshness_by_address(request: Request, context: RequestContext) -> Freshness:
    section = request.scope["path"].removeprefix(f"/rooms/{context.room.name}/").partition("/")[0]
    name = request.path_params.get("name")
    if name and section in SECTIONS.values():
        return freshness(context, [name])
    return freshness(context, dashboard=name if section == "dashboards" else None)


def _leading_to(context: RequestContext, name: str) -> list[PipelineState]:
    """Returns the states of a pipeline and of those that it reads."""
    names = {*context.project.settings.upstream(name), name}
    return [state for state in status(context).pipelines if state.pipeline in names]


def _address(root: str, /, *path: str, **query: object) -> str:
    parameters = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
    return "/".join([root, *(quote(part, safe="") for part in path)]) + (f"?{parameters}" if parameters else "")
