"""Works out a dashboard's tiles from one instant of what is published. A tile that fails spares the others."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from zoneinfo import ZoneInfo

from tracemill.analysis.batch.outage import Outage
from tracemill.analysis.dashboards import figures, summaries
from tracemill.analysis.dashboards.figures import Pending
from tracemill.analysis.dashboards.queries import answers, is_volatile, reason_in_words
from tracemill.analysis.dashboards.results import Content, Report, TileResult
from tracemill.analysis.dashboards.settings import Dashboard, Tile
from tracemill.analysis.process.descriptions import describe
from tracemill.analysis.process.filters import Filter
from tracemill.analysis.process.log import Log
from tracemill.analysis.process.published import PerPersonError, PublishedLog
from tracemill.analysis.process.validation import names_desktop_data
from tracemill.analysis.visibility import Visibility
from tracemill.errors import PermissionDeniedError, QueryError, TracemillError
from tracemill.pipelines.eventlog.kpis.metadata import KpiMetadata
from tracemill.store.snapshot import Snapshot
from tracemill.store.sql_parsing import check_expression, expression_parts, named_tables
from tracemill.store.sql_sandbox import Limits

_CLOCK_SECONDS = 300
# On a tile, the bare word "Open" would look like the link of that name.
_STATES = {"Open": "Only open cases", "Closed": "Only closed cases"}


class NotRunError(TracemillError):
    """A tile's pipeline has published nothing yet."""


def evaluate(
    name: str,
    dashboard: Dashboard,
    visibility: Visibility,
    *,
    page_filters: Sequence[Filter],
    limits: Limits,
    outage_of: Callable[[Snapshot, str], Outage | None],
) -> Report:
    """Returns the dashboard as the account of `visibility` may see it."""
    if any(re.search(r"\bmeta\b", tile.sql or "", re.IGNORECASE) for tile in dashboard.tiles):
        visibility = replace(visibility, with_meta=True)
    tiles = _Tiles(name, dashboard, visibility, tuple(page_filters), outage_of)
    results = [TileResult(tile) for tile in dashboard.tiles]
    waiting: list[tuple[TileResult, Pending]] = []
    for result in results:
        with _sparing_the_rest(result):
            if isinstance(content := tiles.begin(result), Pending):
                waiting.append((result, content))
            else:
                result.content = content
    found = answers([pending.query for _, pending in waiting], limits, audience=visibility.sees_personal_data)
    for (result, pending), answer in zip(waiting, found, strict=True):
        with _sparing_the_rest(result):
            if isinstance(answer, TracemillError):
                raise answer
            result.content = pending.finish(answer)
            if result.content.text and result.tile.target:
                raise QueryError("The figure is not a number, so it cannot be compared with the target.")
    for result in results:
        if result.tile.target and not result.problem:
            result.warnings = [*result.warnings, *result.tile.target.unit_mistakes(result.content.format)]
            if not result.judged and any(point.is_incomplete for point in result.content.points):
                result.warnings.append("The target is not judged, as no complete period that is shown has a value.")
    zone, publications = visibility.settings.timezone, visibility.published.publications
    read = sorted(pipelines_read(dashboard, visibility.published))
    own_log = None if dashboard.log in visibility.hidden else publications.get(dashboard.log or "")
    kpis = KpiMetadata.of(own_log.state) if own_log else None
    return Report(
        name,
        dashboard,
        results,
        filters=[describe(spec, kpis) for spec in dashboard.filters] if tiles.may_show_filters() else [],
        page_filters=[describe(spec, kpis) for spec in page_filters],
        published_at={one: publications[one].published_at.astimezone(ZoneInfo(zone)) for one in read},
        zone=zone,
        notices=list(tiles.notices),
    )


def pipelines_read(dashboard: Dashboard, published: Snapshot) -> set[str]:
    """Returns the published pipelines that the dashboard shows."""
    names = {name.lower() for _, name, _ in dashboard.named_pipelines()}
    for sql in filter(None, (tile.sql for tile in dashboard.tiles)):
        with suppress(QueryError):
            names |= {pipeline.lower() for pipeline, _ in named_tables(sql) or ()}
    return {name for name in published.publications if name.lower() in names}


def version(dashboard: Dashboard, published: Snapshot) -> str:
    """Returns a value that changes when the dashboard's results may have. It reads no table."""
    runs = sorted(published.publications[name].run_id for name in pipelines_read(dashboard, published))
    follows_clock = any(
        tile.deadlines or is_volatile(tile.sql or tile.number or tile.chart or "") for tile in dashboard.tiles
    )
    parts = (dashboard.revision, runs, follows_clock and time.time() // _CLOCK_SECONDS)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def is_under_dashboard_filters(dashboard: Dashboard, tile: Tile) -> bool:
    return tile.reads_a_log and dashboard.log_of(tile) == dashboard.log and tile.dashboard_filters


class _Tiles:
    def __init__(
        self,
        name: str,
        dashboard: Dashboard,
        visibility: Visibility,
        page_filters: tuple[Filter, ...],
        outage_of: Callable[[Snapshot, str], Outage | None],
    ) -> None:
        self._name = name
        self._dashboard = dashboard
        self._visibility = visibility
        self._page_filters = page_filters
        self._outage_of = outage_of
        self._log = cache(self._open_log)
        self.notices: dict[str, None] = {}
        """Which logs the account sees without their desktop data, in words."""

    def may_show_filters(self) -> bool:
        """Returns whether the account may read the dashboard's own filters, which can name a person."""
        name, visibility = self._dashboard.log, self._visibility
        if not name or visibility.sees_personal_data or name in visibility.visible.publications:
            return True
        with suppress(TracemillError):
            return not names_desktop_data(self._log(name, False).selection.log, self._dashboard.filters)
        return False

    def begin(self, result: TileResult) -> Content | Pending:
        """Returns the tile's content, or the query that it waits for."""
        tile, visibility = result.tile, self._visibility
        if tile.text:
            return Content("text", text=tile.text)
        if name := self._dashboard.log_of(tile):
            return self._on_log(result, name)
        if self._page_filters or self._dashboard.filters:
            result.scope.append("The dashboard's filters do not apply")
        if tile.deadlines:
            visibility.authorize([tile.deadlines], "dashboard", self._name)
            self._require_run(tile.deadlines)
            outage = self._outage_of(visibility.published, tile.deadlines)
            return summaries.deadlines_tile(tile, visibility.published, visibility.settings.timezone, outage)
        if tile.desktop:
            self._require_run(tile.desktop)
            with visibility.open_desktop(tile.desktop, f"dashboard {self._name}", by_person=False) as scope:
                return summaries.desktop_tile(tile, scope)
        published = visibility.open_tables(tile.sql or "", visibility.published)
        for pipeline, _ in named_tables(tile.sql or "") or ():
            if pipeline.lower() in map(str.lower, visibility.settings.run_order()):
                self._require_run(pipeline)
        return figures.sql_tile(tile, published)

    def _on_log(self, result: TileResult, name: str) -> Content | Pending:
        try:
            return self._on_opened_log(result, self._log(name, False))
        except PerPersonError:
            if not self._visibility.can_leave_out_desktops(name):
                raise
        result.scope = ["Without desktop data"]
        return self._on_opened_log(result, self._log(name, True))

    def _on_opened_log(self, result: TileResult, whole: Log) -> Content | Pending:
        tile, dashboard, name = result.tile, self._dashboard, whole.name
        inherited = dashboard.filters if is_under_dashboard_filters(dashboard, tile) else ()
        refuse_desktop_data(whole.selection.log, dashboard, tile)
        result.takes_page_filters = name == dashboard.log
        from_page = self._page_filters if result.takes_page_filters else ()
        result.log, result.filters = name, (*inherited, *from_page, *tile.filters)
        result.scope += [f"In {name}"] if dashboard.log and name != dashboard.log else []
        described = (describe(spec, whole.selection.log.kpis) for spec in tile.filters)
        result.scope += [_STATES.get(words, words) for words in described]
        if (dashboard.filters and not inherited) or (self._page_filters and not from_page):
            result.scope.append(f"The dashboard's {'saved ' * result.takes_page_filters}filters do not apply")
        log, result.warnings = whole.filter_leniently(result.filters)
        if tile.number or tile.chart:
            return (figures.number_tile if tile.number else figures.chart_tile)(tile, log.selection)
        show = {"map": summaries.map_tile, "checks": summaries.checks_tile, "explain": summaries.explain_tile}
        return show[tile.kind](tile, log)

    def _open_log(self, name: str, without_desktops: bool) -> Log:
        self._visibility.authorize_log(name, "dashboard", self._name)
        self._require_run(name)
        log = self._visibility.open_log(name, without_desktops=without_desktops)
        if (notice := log.selection.log.desktop_notice) and not without_desktops:
            self.notices[notice] = None
        return log

    def _require_run(self, pipeline: str) -> None:
        if not self._visibility.published.has_run([pipeline]):
            raise NotRunError(f"{pipeline} has not published a run yet.")


def refuse_desktop_data(log: PublishedLog, dashboard: Dashboard, tile: Tile) -> None:
    """Raises PermissionDeniedError for a tile that is about desktop data, if the log is without that."""
    if log.without_desktops is None:
        return
    if figure := tile.number or tile.chart:
        check_expression(figure, "The figure")
        log.refuse_left_out(expression_parts(figure)[0])
    if tile.checks:
        every = () if log.kpis.named("check") else log.without_desktops.left_out
        log.refuse_left_out(tile.checks if isinstance(tile.checks, tuple) else every)
    inherited = dashboard.filters if is_under_dashboard_filters(dashboard, tile) else ()
    if names_desktop_data(log, (*inherited, *tile.filters, *(tile.explain or ()))):
        raise PermissionDeniedError(f"A filter names something that {log.name} does not have without its desktop data.")


@contextmanager
def _sparing_the_rest(result: TileResult) -> Iterator[None]:
    try:
        yield
    except TracemillError as error:
        result.content = Content("text")
        result.problem = reason_in_words(error)
        result.is_hidden = isinstance(error, PermissionDeniedError)
        result.is_broken = not isinstance(error, NotRunError | PermissionDeniedError)
