"""Renders a page of desktop work inside the frame that they all share."""

from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from fastapi import Request
from fastapi.responses import HTMLResponse

from tracemill.server.access import RequestContext
from tracemill.web.rendering import page

_LATEST_DAYS = (7, 30, 90)


def desktop_page(request: Request, context: RequestContext, name: str, view: str, /, **content: Any) -> HTMLResponse:
    project = context.project
    pipeline = project.settings.task_mining(name)
    outdated = project.pipeline_context.runner(name).outdated(context.published)
    saved = pipeline.savings.model_dump()
    unsaved = {key: value for key, value in content.get("savings", ()) if value != saved[key]}
    return page(
        request,
        context,
        f"desktop/{view}.html",
        name=name,
        pipeline=pipeline,
        publication=context.published.publications.get(name),
        unsaved=unsaved,
        outdated=outdated,
        reprocessing=bool(outdated) and _newer_is_coming(context, name),
        periods=_periods(datetime.now(ZoneInfo(project.settings.timezone)).date()),
        **{"scope": None} | content,
    )


def _newer_is_coming(context: RequestContext, name: str) -> bool:
    """Tells whether a run is under way, or has published meanwhile. Asked in this order, no run is missed."""
    store = context.project.store
    holder = store.holder(name)
    latest = context.project.settings.matching(store.snapshot()).publications.get(name)
    return bool(holder and not holder.died) or latest != context.published.publications.get(name)


def _periods(today: date) -> dict[str, tuple[date | None, date | None]]:
    latest = {f"Last {days} days": (today - timedelta(days - 1), today) for days in _LATEST_DAYS}
    return {"All time": (None, None), **latest}
