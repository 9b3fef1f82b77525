"""Lists a log's definitions, previews a draft, and saves it to tracemill.yaml."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response

from tracemill.analysis.definitions import Preview, preview
from tracemill.analysis.process.published import PublishedLog
from tracemill.errors import QueryError, SettingsError
from tracemill.pipelines.calendars import WEEKDAYS, holiday_regions
from tracemill.pipelines.eventlog.kpis.metadata import check_in_words, measure_in_words
from tracemill.pipelines.eventlog.kpis.settings import KpiSettings
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.project.dependent_tiles import tiles_broken_by
from tracemill.project.settings import ProjectSettings
from tracemill.project.settings_file.editing import Change, previewed, revision_of
from tracemill.server.access import QUERY_SLOT, Analyst, RequestContext
from tracemill.server.bodies import Body
from tracemill.server.routes.runs import status
from tracemill.web.definitions.desktop_limits import check_desktop_limits
from tracemill.web.definitions.forms import BasicsForm, CalendarForm, CheckForm, DefinitionForm, MeasureForm
from tracemill.web.rendering import NotRunYetError, page

router = APIRouter(prefix="/process/{name}/definitions", dependencies=[QUERY_SLOT])

Kind = Literal["measure", "check", "calendar", "basics"]
_MOST_ACTIVITIES = 1000


class Draft(Body):
    """Holds one form, under the name of its kind."""

    measure: MeasureForm | None = None
    check: CheckForm | None = None
    calendar: CalendarForm | None = None
    basics: BasicsForm | None = None

    @property
    def form(self) -> DefinitionForm:
        if (form := self.measure or self.check or self.calendar or self.basics) is None:
            raise SettingsError("Send a measure, a check, a calendar or the basics.")
        return form


class Removal(Body):
    revision: str
    section: Literal["measures", "checks", "calendars"]
    name: str


@router.get("")
def definitions(
    request: Request,
    context: Analyst,
    name: str,
    new: Kind | None = None,
    edit: Kind | None = None,
    named: str = "",
    source: Annotated[str, Query(alias="from")] = "",
    target: Annotated[str, Query(alias="to")] = "",
) -> Response:
    log = published_log(request, context, name)
    # In this order, so that a form is never older than its revision.
    revision, settings = revision_of(context.room.file), context.room.project.settings
    pipeline = settings.pipelines_of(EventLog)[settings.event_log(name)]
    common = {"name": name, "revision": revision, "pipeline": pipeline, "calendars": settings.calendars}
    if (kind := new or edit) is None:
        state = next(state for state in status(context).pipelines if state.pipeline == name)
        words = {"measure_in_words": measure_in_words, "check_in_words": check_in_words}
        return page(request, context, "definitions/list.html", state=state, **common, **words)
    if kind == "basics":
        form: DefinitionForm = BasicsForm.showing(pipeline)
    else:
        form = _new_form(kind, source, target) if new else _saved_form(kind, named, pipeline, settings)
    return page(
        request,
        context,
        f"definitions/{kind}.html",
        kind=kind,
        form=form,
        may_write_sql=not log.without_desktops,
        activities=log.values(log.column("activity", "events"))[:_MOST_ACTIVITIES],
        case_columns=[column.name for column in log.case_attributes],
        event_columns=[column.name for column in log.event_attributes if column.name not in log.kpis.event_columns],
        regions=holiday_regions() if kind == "calendar" else [],
        weekdays=WEEKDAYS,
        **common,
    )


@router.post("/preview")
def preview_draft(request: Request, context: Analyst, name: str, draft: Draft) -> Response:
    """A draft that is half chosen is no error, so its problem is part of the answer."""
    log, form = published_log(request, context, name), draft.form
    if isinstance(form, MeasureForm | CheckForm | CalendarForm) and not form.name.strip():
        form = form.model_copy(update={"name": f"new {form.noun}"})
    try:
        settings = _edited(context, lambda document: form.apply(document, log), None)
        check_desktop_limits(form, log, _saved(context, log), settings.pipelines_of(EventLog)[log.name])
        found, problem = _tried(context, log, settings, form), None
    except (SettingsError, QueryError) as error:
        return page(request, context, "definitions/preview.html", name=name, found=None, problem=str(error))
    days_off = _coming_days_off(settings, form.name.strip()) if isinstance(form, CalendarForm) else None
    return page(
        request, context, "definitions/preview.html", name=name, found=found, problem=problem, days_off=days_off
    )


@router.put("", status_code=204)
def save(request: Request, context: Analyst, name: str, draft: Draft) -> None:
    log, form = published_log(request, context, name), draft.form
    _save(context, log, lambda document: form.apply(document, log), form.revision, form)


@router.delete("", status_code=204)
def remove(request: Request, context: Analyst, name: str, removal: Removal) -> None:
    def change(document: Any) -> None:
        parent = document if removal.section == "calendars" else document["pipelines"][name]
        section = parent.get(removal.section) or {}
        section.pop(removal.name, None)
        if not section:
            parent.pop(removal.section, None)

    try:
        _save(context, published_log(request, context, name), change, removal.revision)
    except SettingsError as error:
        raise SettingsError(f"{removal.name} is still in use, so it stays. {error}") from None


def published_log(request: Request, context: RequestContext, name: str) -> PublishedLog:
    context.pipeline(name, "eventlog")
    context.visibility.authorize_log(name, "page", "definitions")
    if name not in context.published.publications:
        raise NotRunYetError(page(request, context, "explorer/waiting.html", name=name))
    return context.visibility.open_log(name).selection.log


def _new_form(kind: Kind, source: str, target: str) -> DefinitionForm:
    first, second = ([activity] if activity else [] for activity in (source, target))
    if kind == "measure":
        return MeasureForm().model_copy(update={"source": first, "target": second})
    return CheckForm().model_copy(update={"activity": first, "other": second}) if kind == "check" else CalendarForm()


def _saved_form(kind: Kind, name: str, pipeline: KpiSettings, settings: ProjectSettings) -> DefinitionForm:
    forms: dict[str, Callable[[], DefinitionForm]] = {
        "measure": lambda: MeasureForm.showing(name, pipeline.measures[name]),
        "check": lambda: CheckForm.showing(name, pipeline.checks[name]),
        "calendar": lambda: CalendarForm.showing(name, settings.calendars[name]),
    }
    try:
        return forms[kind]()
    except KeyError:
        raise HTTPException(404, f"There is no {kind} {name!r}. It may have been renamed or removed.") from None


def _edited(context: RequestContext, change: Change, revision: str | None) -> ProjectSettings:
    return ProjectSettings.model_validate(previewed(context.room.file, ProjectSettings, change, revision))


def _tried(
    context: RequestContext, log: PublishedLog, settings: ProjectSettings, form: DefinitionForm | None = None
) -> Preview:
    draft: KpiSettings = settings.pipelines_of(EventLog)[log.name]
    if isinstance(form, CalendarForm):
        draft = KpiSettings(calendar=form.name.strip())
    shown = form.previewed_columns(draft) if form else []
    return preview(log, draft, settings.calendars, shown, context.query_limits(rows=0))


def _saved(context: RequestContext, log: PublishedLog) -> KpiSettings:
    return context.room.project.settings.pipelines_of(EventLog)[log.name]


def _save(
    context: RequestContext, log: PublishedLog, change: Change, revision: str | None, form: DefinitionForm | None = None
) -> None:
    try_change(context, log, change, revision, form)
    context.room.edit(change, revision, context.account.name)


def try_change(
    context: RequestContext, log: PublishedLog, change: Change, revision: str | None, form: DefinitionForm | None = None
) -> None:
    """Refuses a change of the settings with which the log's next build or a tile would fail."""
    draft = _edited(context, change, revision)
    if form:
        check_desktop_limits(form, log, _saved(context, log), draft.pipelines_of(EventLog)[log.name])
    _tried(context, log, draft)
    if broken := tiles_broken_by(draft, context.room.project.settings, context.published, log.name):
        raise SettingsError(
            f"This change would break {', '.join(broken)}. Change or remove {'them' if broken[1:] else 'that'} first."
        )


def _coming_days_off(settings: ProjectSettings, name: str) -> list[date]:
    calendar, today = settings.calendars[name], date.today()
    days_off, weekdays = calendar.days_off(range(today.year, today.year + 2)), calendar.shifts()
    coming = (today + timedelta(days) for days in range(365))
    return [day for day in coming if day in days_off and weekdays.get(day.weekday())]
