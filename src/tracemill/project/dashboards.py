"""A project's dashboards: their results for a reader, and the warnings on their settings."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tracemill.analysis.dashboards.documents import as_html
from tracemill.analysis.dashboards.evaluation import evaluate, pipelines_read, refuse_desktop_data
from tracemill.analysis.dashboards.mismatches import mismatches
from tracemill.analysis.dashboards.queries import MAX_GROUPS
from tracemill.analysis.dashboards.results import Report
from tracemill.analysis.dashboards.settings import Dashboard
from tracemill.analysis.process.filters import Filter
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.visibility import Visibility
from tracemill.errors import SettingsError, TracemillError
from tracemill.pipelines.eventlog.desktop_data import WithoutDesktops
from tracemill.pipelines.protocol import PipelineContext
from tracemill.project import lineage
from tracemill.project.alerts import workload_outage
from tracemill.project.settings import ProjectSettings
from tracemill.store.catalog.database import now
from tracemill.store.records.accounts import Account, Role
from tracemill.store.snapshot import Snapshot
from tracemill.store.sql_sandbox import Limits
from tracemill.store.store import Store
from tracemill.targets.exports import export_text, extension_of

_TO_SEND_IT = "If the recipients may see that, set `send_personal_data: true`."


def report(
    settings: ProjectSettings, visibility: Visibility, name: str, dashboard: Dashboard, filters: Sequence[Filter] = ()
) -> Report:
    """Works out a dashboard, with `filters` after its own."""
    if filters and not dashboard.log:
        raise SettingsError(f"Filters need an event log, and the dashboard {name} has no `log`.")
    limits = Limits(time=settings.server.query_time, memory_bytes=settings.server.query_memory, rows=MAX_GROUPS)
    outage_of = partial(workload_outage, settings, visibility.store)
    return evaluate(name, dashboard, visibility, page_filters=filters, limits=limits, outage_of=outage_of)


def export_dashboard(
    settings: ProjectSettings, visibility: Visibility, name: str, filters: Sequence[Filter], file: Path
) -> None:
    extension_of(file, (".html",), "a dashboard")
    export_text(as_html(report(settings, visibility, name, settings.dashboards[name], filters)), file)


def visibility_for(settings: ProjectSettings, store: Store, role: Role, *, audited_as: str | None) -> Visibility:
    """Returns what a role may see, for a reader that has no account, such as a mail's."""
    return Visibility(
        account=Account("", "user", audited_as or "", role, now()),
        settings=settings,
        store=store,
        ever_personal=partial(lineage.quoting, store.catalog),
        is_audited=audited_as is not None,
    )


def dashboard_warnings(
    settings: ProjectSettings, context: PipelineContext, published: Snapshot, reading: Collection[str] | None = None
) -> Iterator[tuple[str, str]]:
    """Yields each warning after the name of its log, or else of its dashboard.

    With `reading`, only the dashboards that read one of those pipelines are looked at.
    """
    personal = settings.personal(published)
    for name, dashboard in settings.dashboards.items():
        read = pipelines_read(dashboard, published)
        if reading is not None and read and read.isdisjoint(reading):
            continue
        found = list(mismatches(dashboard, published, settings.timezone, settings.pipelines))
        for number, tile in enumerate(dashboard.tiles if settings.notify and not dashboard.send_personal_data else ()):
            only_it = dashboard.model_copy(update={"tiles": (tile,)})
            if tile.target and _withheld(only_it, published, personal, settings.timezone):
                problem = f"Its target never alerts, as it is about personal data. {_TO_SEND_IT}"
                found.append((("tiles", number), dashboard.log_of(tile), problem))
        if dashboard.mail and not dashboard.send_personal_data:
            totals = {tile.desktop for tile in dashboard.tiles}
            if hidden := sorted(_withheld(dashboard, published, personal, settings.timezone) - totals):
                problem = f"The mail leaves out tiles on {hidden[0]}, which holds personal data. {_TO_SEND_IT}"
                found.append((("mail",), None, problem))
        for keys, log, problem in found:
            yield log or name, f"{context.place_of(('dashboards', name, *keys))}: {problem}"


def _withheld(dashboard: Dashboard, published: Snapshot, personal: set[str], zone: str) -> set[str]:
    """Returns the personal pipelines on which a viewer, and so a mail or an alert, does not get some tile."""
    found: set[str] = set()
    for tile in dashboard.tiles:
        name = dashboard.log_of(tile)
        read = pipelines_read(dashboard.model_copy(update={"log": name, "tiles": (tile,)}), published) & personal
        if name and read and (rest := WithoutDesktops.of(published.publications[name].state)):
            with suppress(TracemillError):
                refuse_desktop_data(PublishedLog(published, name, zone, without_desktops=rest), dashboard, tile)
                continue
        found |= read
    return found
