"""Figures for Prometheus. They are read from the catalog, so they include runs from the command line."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tracemill.analysis.run_history import run_counts
from tracemill.project.alerts import is_stale
from tracemill.server.access import Monitor, RequestContext
from tracemill.store.catalog.database import now
from tracemill.store.records.desktops import Desktops
from tracemill.store.runs.inbox import arrived_at

router = APIRouter(tags=["monitoring"])

_GAUGES = {
    "settings_valid": "1 unless the settings file has a mistake.",
    "running": "1 while a run is under way.",
    "last_run_failed": "1 if the last run that ended has failed.",
    "last_run_duration_seconds": "How long the last run that ended took.",
    "published_timestamp_seconds": "When the published run ended.",
    "published_rows": "The rows in all of the pipeline's tables.",
    "stale": "1 if the published run is older than it should be.",
    "inbox_files": "Uploads that no run has taken yet.",
    "inbox_age_seconds": "How long the oldest upload has been waiting.",
    "desktops_active": "Desktops that checked in during the last day.",
    "agent_online": "1 while the agent polls.",
    "agent_seen_timestamp_seconds": "The agent's last contact.",
}


@router.get("/metrics", response_class=Response)
def metrics(context: Monitor) -> Response:
    return Response(generate_latest(_Collector(context)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _Collector:
    context: RequestContext

    def collect(self) -> Iterator[Metric]:
        room, store = self.context.room, self.context.project.store
        ended = CounterMetricFamily("tracemill_runs", "Runs that have ended.", labels=["room", "pipeline", "status"])
        for pipeline, status, count in run_counts(store):
            ended.add_metric([room.name, pipeline, status], count)
        gauges = {name: GaugeMetricFamily(f"tracemill_{name}", meaning) for name, meaning in _GAUGES.items()}

        def note(figure: str, value: float, **labels: str) -> None:
            gauges[figure].add_sample(gauges[figure].name, {"room": room.name, **labels}, float(value))

        note("settings_valid", room.problem is None)
        for name in self.context.project.settings.pipelines:
            for figure, value in self._of_pipeline(name):
                note(figure, value, pipeline=name)
        for name, agent in store.exchange.agents().items():
            note("agent_online", bool(agent and agent.online), agent=name)
            if agent:
                note("agent_seen_timestamp_seconds", agent.seen_at.timestamp(), agent=name)
        yield from (ended, *gauges.values())

    def _of_pipeline(self, name: str) -> Iterator[tuple[str, float]]:
        store, settings = self.context.project.store, self.context.project.settings
        latest = store.runs(name, 2)
        yield "running", any(run.status == "running" for run in latest)
        if last := next((run for run in latest if run.status != "running"), None):
            yield "last_run_failed", last.status == "failed"
            yield "last_run_duration_seconds", ((last.ended_at or last.started_at) - last.started_at).total_seconds()
        if published := self.context.published.publications.get(name):
            yield "published_timestamp_seconds", published.published_at.timestamp()
            yield "published_rows", sum(pin.rows for pin in published.tables.values())
            yield "stale", is_stale(settings.pipelines[name], published.published_at, settings.timezone)
        if settings.pipelines[name].takes_uploads:
            pending = store.inbox(name).pending()
            yield "inbox_files", len(pending)
            yield "inbox_age_seconds", (now() - arrived_at(pending[0])).total_seconds() if pending else 0
            yield "desktops_active", Desktops(store.catalog, name).count(now() - timedelta(days=1))
