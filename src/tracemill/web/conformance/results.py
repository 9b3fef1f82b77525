"""The tab Conformance: what share of the cases follow the model, and where the others leave it."""

from collections import defaultdict
from typing import Literal

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from tracemill.analysis.formatting import counted, number
from tracemill.analysis.process import listings
from tracemill.analysis.process.conformance import counts, published_model, shares
from tracemill.analysis.process.conformance.deviations import in_words
from tracemill.analysis.process.conformance.drawing import Badge, Marks, model_svg
from tracemill.analysis.process.selection import Row
from tracemill.analysis.process.timing import CLOSED
from tracemill.pipelines.eventlog.conformance.diagram import Diagram
from tracemill.pipelines.eventlog.conformance.labels import LabelRow
from tracemill.pipelines.eventlog.conformance.model import read_diagram
from tracemill.server.access import QUERY_SLOT, Person, RequestContext
from tracemill.server.routes.runs import status
from tracemill.web.explorer.page import ExplorerPage
from tracemill.web.explorer.parameters import First

router = APIRouter(prefix="/process/{name}/conformance", dependencies=[QUERY_SLOT])

_PAGE = 15
_BADGES_A_STEP = 3
# The model has no badge for a deviation with less than this share of the commonest one's cases.
_RARE = 0.02
_LONGEST_NAME = 15
_STATUSES = {"unmatched": "No activity of the log matches it", "ignored": "It is left out of the comparison"}


@router.get("")
def conformance(
    request: Request,
    context: Person,
    name: str,
    rank: Literal["cases", "time"] = "cases",
    first: First = 0,
    saved: bool = False,
) -> Response:
    """With `saved`, the page waits for the run that a change of the model has brought about."""
    # This comes first. A run that ended between the two would leave the old figures on a page that no longer waits.
    is_building = saved and _is_building(context, name)
    explorer = ExplorerPage(request, context, name, "conformance")
    selection, log = explorer.selection, explorer.selection.log
    common = {"rank": rank, "is_building": is_building, "closed_filter": CLOSED}
    if log.kpis.model is None or not listings.totals(selection)["case_count"]:
        return explorer.render_view("conformance/results", svg=None, **common)
    rows, labels = explorer.log.ranked_deviations().to_pylist(), published_model.label_rows(log)
    if rank == "time":
        rows.sort(key=lambda row: -max(row["total_added_seconds"] or 0, 0))
    diagram = read_diagram(published_model.content(log))
    diagram = published_model.without_labels(diagram, published_model.withheld_steps(log))
    unit, periods = shares.shares_by_period(selection)
    return explorer.render_view(
        "conformance/results",
        svg=Markup(model_svg(diagram, _marks(explorer, diagram, labels), counts.cases_passing(selection))),
        shares=shares.shares(selection),
        unit=unit,
        periods=periods,
        rows=rows[first : first + _PAGE + 1],
        first=first,
        size=_PAGE,
        most_cases=max((row["case_count"] for row in rows), default=0),
        most_seconds=max((row["total_added_seconds"] or 0 for row in rows), default=0),
        found_kinds={row["kind"] for row in rows},
        **{status: published_model.names_with(status, labels) for status in ("unmatched", "not_in_model", "ignored")},
        **common,
    )


def _is_building(context: RequestContext, name: str) -> bool:
    states = (state for state in status(context).pipelines if state.pipeline == name)
    return any(state.outdated and not (state.last_run and state.last_run.status == "failed") for state in states)


def _marks(explorer: ExplorerPage, diagram: Diagram, labels: list[LabelRow]) -> dict[str, Marks]:
    in_place = counts.cases_in_place(explorer.selection)
    statuses = {row.element_id: row.status for row in labels}
    start = next((node for node in diagram.nodes if node.kind == "start"), diagram.nodes[0])
    found, rows = defaultdict(list), counts.deviations_by_step(explorer.selection)
    for row in rows:
        found[row["step"] or start.id].append(row)
    marks = {}
    for node in (node for node in diagram.nodes if node.id in statuses or node.id in found):
        status, done = statuses.get(node.id), in_place.get(node.id, 0)
        about = f"{counted(done, 'case')} did it in its place" if status == "matched" else _STATUSES.get(status or "")
        lines = [node.name, about, *map(_sentence, found[node.id][:20])]
        common = [row for row in found[node.id] if row["case_count"] >= _RARE * rows[0]["case_count"]]
        marks[node.id] = Marks(
            title="\n".join(filter(None, lines)),
            tone="done" if done else status or "",
            above=Badge(number(done), str(about), "done") if status == "matched" else None,
            below=[_badge(explorer, row) for row in common[:_BADGES_A_STEP]],
        )
    return marks


def _sentence(row: Row) -> str:
    where = " after this" if row["kind"] == "extra" else " here"
    return f"{in_words(row['activity'], row['kind'])}{where} in {counted(row['case_count'], 'case')}"


def _badge(explorer: ExplorerPage, row: Row) -> Badge:
    activity, kind = row["activity"], row["kind"]
    shortened = activity if len(activity) <= _LONGEST_NAME else f"{activity[: _LONGEST_NAME - 1].rstrip()}…"
    words = f"+ {shortened}" if kind == "extra" else kind.replace("_", " ")
    these = {"deviation": activity, "kind": kind} | ({"step": row["step"]} if row["also_elsewhere"] else {})
    cases = explorer.link("cases", f=explorer.adding(these))
    return Badge(f"{words}: {number(row['case_count'])}", _sentence(row), kind, cases)
