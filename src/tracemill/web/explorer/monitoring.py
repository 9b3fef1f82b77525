"""The views of what a log's settings define: its checks, and its open cases."""

from fastapi import APIRouter, HTTPException, Request, Response

from tracemill.analysis.process import attributes, check_results, listings
from tracemill.analysis.process.open_cases import OpenCases, OpenOrder
from tracemill.analysis.process.timing import format_of
from tracemill.errors import SettingsError, suggestion
from tracemill.server.access import QUERY_SLOT, Person
from tracemill.web.explorer.page import ExplorerPage
from tracemill.web.explorer.parameters import First, Text

_PAGE = 25
_OPEN_PAGE = 10

router = APIRouter(prefix="/process/{name}", dependencies=[QUERY_SLOT])


@router.get("/checks")
def checks(
    request: Request, context: Person, name: str, check: Text = "", reason: str = "", first: First = 0
) -> Response:
    """Shows all checks, or one `check` with the cases that violate it."""
    explorer = ExplorerPage(request, context, name, "checks")
    selection, defined = explorer.selection, explorer.selection.log.kpis.named("check")
    selection.log.refuse_left_out([check])
    if check and check not in defined:
        raise HTTPException(404, f"{name} has no check {check!r}. {suggestion(check, defined)}")
    if not defined or not listings.totals(selection)["case_count"]:
        return explorer.render_view("checks", check="", shown={})
    unit, periods = check_results.counts_by_period(selection)
    reason = reason.replace("\0", "")
    return explorer.render_view(
        "checks",
        check=check,
        shown={check: defined[check]} if check else defined,
        counts=check_results.counts(selection),
        unit=unit,
        periods=periods,
        reasons=check_results.commonest_reasons(selection, 10 if check else 3),
        reason=reason,
        rows=check_results.violating_cases(selection, check, reason, first, _PAGE + 1) if check else [],
        first=first,
        size=_PAGE,
    )


@router.get("/open")
def open_cases(
    request: Request, context: Person, name: str, worth: Text = "", order: OpenOrder = "oldest", first: First = 0
) -> Response:
    """`worth` is the label of the column that holds a case's value."""
    explorer = ExplorerPage(request, context, name, "open cases")
    log = explorer.selection.log
    if not log.kpis.closed_by:
        return explorer.render_view("open", worth="", open=None)
    numeric = {
        label: column
        for label, column in explorer.attributes.items()
        if format_of(log, column.name) == "number" and attributes.holds_numbers(explorer.whole.selection, column)
    }
    if worth and worth not in numeric:
        raise SettingsError(f"The log has no numeric column {worth!r}. {suggestion(worth, numeric)}")
    if order == "largest" and not worth:
        order = "oldest"
    found = OpenCases(explorer.selection, numeric.get(worth))
    bands = found.by_value()
    return explorer.render_view(
        "open",
        worth=worth,
        numeric=numeric,
        offered=[
            label
            for label, column in numeric.items()
            if label == worth or not attributes.holds_codes(explorer.whole.selection, column)
        ],
        open=found.totals(),
        ages=found.by_age(),
        steps=found.by_step(_PAGE),
        bands=bands.to_pylist() if bands else [],
        order=order,
        rows=found.cases(order, first, _OPEN_PAGE + 1),
        first=first,
        size=_OPEN_PAGE,
    )
