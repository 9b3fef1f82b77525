"""The home page, which shows the room at a glance."""

from fastapi import APIRouter, Request, Response

from tracemill.analysis.process.selection import Row
from tracemill.project.alerts import current_alerts
from tracemill.server.access import QUERY_SLOT, Person, RequestContext
from tracemill.server.routes.runs import status
from tracemill.web.rendering import SECTIONS, page
from tracemill.web.schedule_form import without_schedule
from tracemill.web.wording import counted, duration

router = APIRouter()


@router.get("/", dependencies=[QUERY_SLOT])
def home(request: Request, context: Person) -> Response:
    alerts = current_alerts(context.project.settings, context.project.store)
    totals = context.visibility.log_totals()
    found = {name: _headline(context, name, totals) for name in context.project.settings.pipelines}
    return page(
        request,
        context,
        "home.html",
        state=status(context),
        deadlines=[alert for alert in alerts if alert.kind.startswith("deadline")],
        headlines={name: headline for name, headline in found.items() if headline},
        is_alone=all(user.name == context.account.name for user in context.project.accounts.all("user")),
        sections=SECTIONS,
        without_schedule=without_schedule,
        joined=[name for name in found if found[name] and _joins_all_kinds(context, name)],
    )


def _joins_all_kinds(context: RequestContext, name: str) -> bool:
    settings = context.project.settings
    kinds = {settings.pipelines[read].type for read in settings.upstream(name)}
    return context.visibility.sees_personal_data and kinds >= {"extract", "taskmining", "workload"}


def _headline(context: RequestContext, name: str, totals: dict[str, Row]) -> tuple[str, str] | None:
    """Returns a pipeline's figure and note, from counts that cost the same at any size."""
    publication = context.published.publications.get(name)
    rows = {table: pin.rows for table, pin in publication.tables.items()} if publication else {}
    match context.project.settings.pipelines[name].type:
        case "eventlog" if log := totals.get(name):
            note = f"{counted(log['variant_count'], 'variant')}, median {duration(log['median_seconds'])}"
            return counted(log["case_count"], "case"), note + ", without desktop data" * log["without_desktops"]
        case "taskmining" if rows and name in context.visibility.hidden:
            people = context.project.settings.task_mining(name).privacy.min_group
            return "Totals", f"over at least {counted(people, 'person', 'people')}"
        case "taskmining" if "Task_Instances" in rows:
            return counted(rows["TM_Labeled_Data"], "event"), counted(rows["Task_Instances"], "task instance")
        case "workload" if "con" in rows:
            return counted(rows["con"], "task run"), counted(rows["act"], "long-running task")
    return None
