"""The room at a glance."""

from fastapi import APIRouter, Request, Response

from tracemill.project.alerts import current_alerts
from tracemill.server.access import Person
from tracemill.server.routes.runs import status
from tracemill.web.rendering import SECTIONS, page

router = APIRouter()


@router.get("/")
def home(request: Request, visit: Person) -> Response:
    alerts = current_alerts(visit.project.settings, visit.project.store)
    deadlines = [alert for alert in alerts if alert.kind.startswith("deadline")]
    return page(request, visit, "home.html", state=status(visit), deadlines=deadlines, sections=SECTIONS)
