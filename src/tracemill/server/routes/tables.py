"""The routes that list, query and download published tables."""

import io
import json
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import pyarrow as pa
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field, JsonValue

from tracemill.analysis.desktop.suggestions import suggest
from tracemill.analysis.desktop.totals import totals
from tracemill.analysis.process.exports import check_noise_applies
from tracemill.analysis.process.filters import filters_from_json
from tracemill.analysis.results import unique_column_names
from tracemill.project.dashboards import export_dashboard
from tracemill.server.access import QUERY_SLOT, Admin, Person, RequestContext
from tracemill.server.bodies import Body
from tracemill.server.downloads import download
from tracemill.server.routes.logs import log_download
from tracemill.targets import export_arrow
from tracemill.targets.json import write_json

router = APIRouter(tags=["tables"], dependencies=[QUERY_SLOT])

TableFormat = Literal["csv", "parquet", "xlsx"]


class QueryRequest(Body):
    query: str = Field(max_length=100_000)
    parameters: list[JsonValue] | dict[str, JsonValue] | None = None
    limit: int = Field(10_000, ge=1, le=1_000_000)
    format: Literal["json"] | TableFormat = "json"


class Trial(Body):
    rule: dict[str, Any] | str | None = None


@dataclass(frozen=True)
class Table:
    pipeline: str
    table: str
    rows: int


@router.get("/tables")
def tables(context: Person) -> list[Table]:
    return [Table(*name, pin.rows) for name, pin in context.visibility.visible.pins.items()]


@router.post("/sql")
def sql(context: Person, given: QueryRequest) -> Response:
    """Runs a query. JSON has `columns`, at most `limit` `rows`, and `truncated`. A file is never cut short."""
    found = answer(context, given.query, given.limit, given.parameters)
    truncated, rows = len(found) > given.limit, found.slice(0, given.limit)
    if given.format == "json":
        body = io.BytesIO()
        body.write(
            f'{{"columns": {json.dumps(unique_column_names(rows))}, "truncated": {json.dumps(truncated)}, '.encode()
        )
        body.write(b'"rows": ')
        write_json(rows.to_reader(), body)
        return Response(body.getvalue() + b"}", media_type="application/json")
    if truncated:
        raise HTTPException(400, f"The result has over {given.limit:,} rows. Narrow it, or download the table.")
    return download("result", given.format, partial(export_arrow, rows))


@router.get("/exports/{name}")
def export_file(
    context: Person,
    name: str,
    format: TableFormat | Literal["xes", "xes.gz", "svg", "bpmn", "html"] = "csv",
    filter: Annotated[tuple[str, ...], Query(description="A filter of an event log, as JSON.")] = (),
    noise: Annotated[float | None, Query(description="The noise threshold of `bpmn`. By default 0.2.")] = None,
) -> Response:
    """Downloads a table, named `pipeline.table`; an event log, its map or a discovered model; or a dashboard."""
    check_noise_applies(noise, Path(f"download.{format}"))
    settings = context.project.settings
    if dashboard := settings.exported_dashboard(name, f".{format}"):
        filters = filters_from_json(filter)
        return download(name, format, partial(export_dashboard, settings, context.visibility, dashboard, filters))
    return log_download(name, format, partial(context.visibility.export, name, filters_from_json(filter), noise=noise))


@router.get("/pipelines/{name}/totals/{by}")
def desktop_totals(
    context: Person,
    name: str,
    by: str,
    first_day: date | None = None,
    last_day: date | None = None,
    by_person: bool = False,
) -> list[dict[str, Any]]:
    """Returns desktop work by applications, screens, days, switches, pastes or tasks. A viewer gets only the totals
    over at least `privacy.min_group` people."""
    context.pipeline(name, "taskmining")
    with context.visibility.open_desktop(name, by[:100], by_person=by_person) as scope:
        return totals(replace(scope, first_day=first_day, last_day=last_day), by, by_person=by_person)


@router.get("/pipelines/{name}/suggestions")
def suggestions(context: Person, name: str, hourly_rate: float | None = None) -> dict[str, Any]:
    """Returns the repeated `tasks` that have no rule yet, and `notes` on the search. A viewer gets only the tasks of at
    least `privacy.min_group` people, and not their rules."""
    context.pipeline(name, "taskmining")
    pipeline = context.project.settings.task_mining(name).assuming(hourly_rate=hourly_rate)
    with context.visibility.open_desktop(name, "suggestions", by_person=False) as scope:
        found = suggest(scope, pipeline)
    return {"tasks": found.as_dicts(with_rules=context.visibility.sees_personal_data), "notes": found.notes}


@router.post("/pipelines/{name}/preview")
def preview(context: Admin, name: str, trial: Trial | None = None) -> dict[str, Any]:
    """Tries the rules, and one more, on the latest desktop events."""
    context.pipeline(name, "taskmining")
    context.visibility.authorize([name], "preview")
    found = vars(context.project.preview(name, trial.rule if trial else None))
    return {part: len(rows) if part == "events" else rows[:1000].to_pylist() for part, rows in found.items()}


@router.get("/pipelines/{name}/backtest")
def backtest(context: Person, name: str, runs: Annotated[int, Query(ge=1, le=1000)] = 30) -> list[dict[str, Any]]:
    context.pipeline(name, "workload")
    context.visibility.authorize([name], "backtest")
    return list(context.project.backtest(name, runs=runs).to_pylist())


@router.get("/privacy")
def privacy(context: Admin) -> dict[str, dict[str, str]]:
    """Returns what is kept about people, for how long, and who sees it."""
    return context.project.privacy()


def answer(context: RequestContext, query: str, rows: int, parameters: object = None) -> pa.Table:
    """Runs a caller's own SQL within the server's limits. The result has one row beyond `rows` if more exist."""
    return context.visibility.query(query, context.query_limits(rows), parameters)
