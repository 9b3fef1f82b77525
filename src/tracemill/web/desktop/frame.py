"""What every page of desktop work has around it."""

from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from fastapi import Request
from fastapi.responses import HTMLResponse

from tracemill.server.access import Visit
from tracemill.web.rendering import page

_LATEST_DAYS = (7, 30, 90)


def desktop_page(request: Request, visit: Visit, name: str, view: str, /, **content: Any) -> HTMLResponse:
    project = visit.project
    pipeline, holder = project.settings.task_mining(name), project.store.holder(name)
    return page(
        request,
        visit,
        f"desktop/{view}.html",
        name=name,
        pipeline=pipeline,
        publication=visit.published.publications.get(name),
        outdated=pipeline.outdated(name, project.around, visit.published),
        running=bool(holder and not holder.died),
        periods=_periods(datetime.now(ZoneInfo(project.settings.timezone)).date()),
        **{"scope": None} | content,
    )


def _periods(today: date) -> dict[str, tuple[date | None, date | None]]:
    latest = {f"Last {days} days": (today - timedelta(days - 1), today) for days in _LATEST_DAYS}
    return {"All time": (None, None), **latest}
