"""Tells whether a page's figures are still the published ones, and what is wrong with the runs behind them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from tracemill.analysis.dashboards import evaluation
from tracemill.pipelines.taskmining.tables import SET_ASIDE
from tracemill.server.access import RequestContext
from tracemill.store.catalog.run_history import RunRecord

_REJECTED_TABLES = {"eventlog": "rejected", "taskmining": SET_ASIDE}


@dataclass(frozen=True)
class Rejection:
    """The rows that a pipeline could not use."""

    pipeline: str
    table: str
    rows: int | None
    """None if the account may not see them."""


@dataclass(frozen=True)
class Freshness:
    """The state of the pipelines, or of the dashboard, that a page shows."""

    pipelines: list[str]
    dashboard: str | None
    version: str
    """Changes whenever the page's figures may have."""
    failures: list[RunRecord]
    rejections: list[Rejection]


def freshness(context: RequestContext, pipelines: Iterable[str] = (), dashboard: str | None = None) -> Freshness:
    """Reads only the catalog, so an open page can ask often. Unknown names are ignored."""
    published, named = context.published, sorted(pipelines)
    lowered = set(map(str.lower, named))
    shown = {name for name in context.project.settings.pipelines if name.lower() in lowered}
    versions = sorted(published.publications[name].run_id for name in shown & published.publications.keys())
    if settings := context.project.settings.dashboards.get(dashboard or ""):
        shown |= evaluation.pipelines_read(settings, published) | {name for _, name, _ in settings.named_pipelines()}
        versions.append(evaluation.version(settings, published))
    behind = _with_inputs(context, shown)
    return Freshness(
        pipelines=named,
        dashboard=dashboard,
        version=hashlib.sha256(repr(versions).encode()).hexdigest()[:20],
        failures=[run for name in behind if (run := _failure(context, name))],
        rejections=[rejection for name in behind if (rejection := _rejection(context, name))],
    )


def _with_inputs(context: RequestContext, names: set[str]) -> list[str]:
    """Returns the pipelines and all that they read, directly or not, in the order in which they run."""
    settings, wanted = context.project.settings, set(names)
    order = settings.run_order() if names else []
    for name in reversed(order):
        if name in wanted:
            wanted |= settings.upstream(name)
    return [name for name in order if name in wanted]


def _failure(context: RequestContext, name: str) -> RunRecord | None:
    """Returns the pipeline's last finished run if it failed. That still holds while the next one is under way."""
    last = next((run for run in context.project.store.runs(name, 2) if run.status != "running"), None)
    return context.visibility.redact_run(last) if last and last.status == "failed" else None


def _rejection(context: RequestContext, name: str) -> Rejection | None:
    table = _REJECTED_TABLES.get(context.project.settings.pipelines[name].type, "")
    pin = context.published.pins.get((name, table))
    if not (pin and pin.rows):
        return None
    visible = context.visibility.visible.pins.get((name, table))
    return Rejection(name, f"{name}.{table}", visible.rows if visible else None)
