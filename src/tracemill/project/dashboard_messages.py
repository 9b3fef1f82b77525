"""What dashboards send through `notify`: their scheduled mail, and alerts on missed targets.

What has been sent is kept in the catalog, so a restart repeats nothing and several servers agree.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any
from zoneinfo import ZoneInfo

from tracemill.analysis.dashboards.documents import as_html, as_text, point_in_words
from tracemill.analysis.dashboards.evaluation import version
from tracemill.analysis.dashboards.results import Point, Report, TileResult
from tracemill.analysis.dashboards.settings import Dashboard
from tracemill.errors import TracemillError
from tracemill.pipelines.schedule import Cron
from tracemill.project.alerts import send_alerts
from tracemill.project.dashboards import report, visibility_for
from tracemill.project.notify import Alert, Notify
from tracemill.project.settings import ProjectSettings
from tracemill.store.catalog import key_values
from tracemill.store.catalog.database import now
from tracemill.store.records import sent_alerts
from tracemill.store.store import Store

_MOST_NAMED = 5
# A tile may have failed only because the machine was busy, so targets are judged again even with no new run.
_JUDGED_FOR_SECONDS = 3600
_LOOKS = {"title", "description", "width", "format", "unit", "top"}


def send_dashboard_messages(room: str, settings: ProjectSettings, notify: Notify, store: Store) -> None:
    """Sends all that is due. One failure holds up nothing else, and the first is raised at the end."""
    failures = []
    for name, dashboard in settings.dashboards.items():
        sender = _Sender(room, settings, notify, store, name, dashboard)
        for send in (sender.alert_on_targets, sender.mail_if_due):
            try:
                send()
            except TracemillError as error:
                failures.append(error)
    if failures:
        raise failures[0]


@dataclass(frozen=True)
class _Sender:
    room: str
    settings: ProjectSettings
    notify: Notify
    store: Store
    name: str
    dashboard: Dashboard

    def mail_if_due(self) -> None:
        mail, zone, key = self.dashboard.mail, self.settings.timezone, f"mail of dashboard {self.name}"
        cron = mail.schedule if mail and isinstance(mail.schedule, Cron) else None
        written, noted = cron and f"{cron.expression} {zone}", self._get(key)
        if noted.get("cron") != written:
            # A new schedule has missed no mail.
            self._put(key, {"cron": written, "since": now().isoformat()})
        elif mail and cron and self.notify.email and (due := _latest_due(cron, noted["since"], zone)):
            with sent_alerts.sending(self.store.catalog, f"email/dashboard/{self.name}/{due.isoformat()}") as claimed:
                if not claimed:
                    return
                found = self._report(self.dashboard, "dashboard mail")
                day = due.astimezone(ZoneInfo(zone)).date()
                attachment = f"{self.name} {day}.html", as_html(found)
                subject = f"[{self.room}] {found.title}, {day}"
                self.notify.email.deliver(subject, as_text(found), to=mail.to, html_file=attachment)
            self._put(key, {"cron": written, "since": due.isoformat()})

    def alert_on_targets(self) -> None:
        tiles = tuple(tile for tile in self.dashboard.tiles if tile.target)
        if not tiles:
            return
        watched, began = self.dashboard.model_copy(update={"tiles": tiles}), now().isoformat()
        key = f"targets of dashboard {self.name} last judged"
        current = {"version": version(watched, self.store.snapshot()), "at": time.time() // _JUDGED_FOR_SECONDS}
        if self._get(key) == current:
            return
        found = self._report(watched, "dashboard alerts")
        missed_since = self._note_misses(found, began)
        alerts = [alert for result in found.tiles for alert in self._alerts(found, result, missed_since)]
        send_alerts(self.room, self.notify, alerts, self.store.catalog)
        self._put(key, current)

    def _note_misses(self, found: Report, began: str) -> dict[str, dict[str, str]]:
        """Returns, for each tile, since when each of its figures has been missing the target."""
        key = f"missed targets of dashboard {self.name}"
        with self.store.catalog.writing() as connection:
            noted = key_values.get(connection, key) or {"at": "", "tiles": {}}
            if noted["at"] > began:  # Another server has judged newer data meanwhile.
                return {}
            tiles = {}
            for result in found.tiles:
                # A figure that has no value now has not met its target, and so stays as it was.
                since = dict(noted["tiles"].get(tile := _tile_key(result), {}))
                for point in result.judged:
                    if result.misses(point):
                        since.setdefault(_point_key(result, point), began)
                    else:
                        since.pop(_point_key(result, point), None)
                if result.is_broken:
                    since.setdefault("broken", began)
                elif not result.problem:
                    since.pop("broken", None)
                    if result.content.shape in ("bars", "table"):  # A group that is gone misses nothing.
                        present = {_point_key(result, point) for point in result.content.points}
                        since = {point: at for point, at in since.items() if point in present}
                tiles[tile] = since
            key_values.put(connection, key, {"at": began, "tiles": tiles})
        return tiles

    def _alerts(self, found: Report, result: TileResult, missed_since: dict[str, dict[str, str]]) -> Iterator[Alert]:
        since, subject = missed_since.get(tile := _tile_key(result)), f"{result.heading} on {found.title}"
        if since and result.is_broken:
            text = f"{subject} cannot be compared with its target. {result.problem}"
            yield Alert("target unknown", self.name, f"{tile} {since['broken']}", text)
        by_start: dict[str, list[Point]] = {}
        for point in result.missed if since else ():
            by_start.setdefault(missed_since[tile][_point_key(result, point)], []).append(point)
        for start, points in by_start.items():
            values = [point_in_words(result, point) for point in points[:_MOST_NAMED]]
            values += [f"and {len(points) - _MOST_NAMED:,} more"] if len(points) > _MOST_NAMED else []
            text = f"{subject} misses its target of {result.target_in_words}: {', '.join(values)}."
            yield Alert(
                "target missed", self.name, f"{tile} {start}", " ".join([text, *result.warnings, *found.notices])
            )

    def _report(self, dashboard: Dashboard, reader: str) -> Report:
        visibility = visibility_for(
            self.settings, self.store, "admin" if dashboard.send_personal_data else "viewer", audited_as=reader
        )
        return report(self.settings, visibility, self.name, dashboard)

    def _get(self, key: str) -> dict[str, Any]:
        with self.store.catalog.reading() as connection:
            return key_values.get(connection, key) or {}

    def _put(self, key: str, value: object) -> None:
        with self.store.catalog.writing() as connection:
            key_values.put(connection, key, value)


def _latest_due(cron: Cron, since: str, zone: str) -> datetime | None:
    """Returns the last due time that has passed. After downtime, one mail makes up for all that were missed."""
    latest, moment = None, now()
    while (following := cron.next_after(latest or datetime.fromisoformat(since), zone)) and following <= moment:
        latest = following
    return latest


def _tile_key(result: TileResult) -> str:
    """Identifies a tile by what it measures, so that moving or retitling it does not alert again."""
    measured = result.tile.model_dump_json(exclude={*_LOOKS, "log"}, exclude_defaults=True)
    return sha256(f"{result.log} {measured}".encode()).hexdigest()[:16]


def _point_key(result: TileResult, point: Point) -> str:
    """A label may name a person, so the catalog gets only its hash. Over time, all periods count as one figure."""
    return "latest" if result.content.shape == "columns" else sha256(point.label.encode()).hexdigest()[:12]
