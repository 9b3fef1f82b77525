"""The explorer's downloads, under the same filters, search and order as the page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
from fastapi import APIRouter, Request, Response

from tracemill.analysis.process import exports, listings
from tracemill.server.access import QUERY_SLOT, Person
from tracemill.server.downloads import download
from tracemill.server.routes.tables import TableFormat
from tracemill.targets import export_arrow
from tracemill.web.explorer.page import ExplorerPage
from tracemill.web.explorer.parameters import Activities, Paths, Source, Target, Text, attribute_rows, searched

router = APIRouter(prefix="/process/{name}", dependencies=[QUERY_SLOT])


@router.get("/download")
def download_view(
    request: Request,
    context: Person,
    name: str,
    format: TableFormat | Literal["xes", "xes.gz", "svg"],
    table: listings.PublishedTable | Literal["attribute", "between", "comparison", "ranked_deviations"] = "events",
    by: Text = "frequency",
    activities: Activities = 20,
    paths: Paths = 22,
    q: Text = "",
    order: listings.CaseOrder | None = None,
    bands: bool = True,
    source: Source = "",
    target: Target = "",
) -> Response:
    explorer = ExplorerPage(request, context, name, f"download of {table}")
    log = searched(explorer, "" if table == "attribute" else q)
    write: Callable[[Path], None]
    if format == "svg":
        return download(
            name, format, log.map(activities=activities, paths=paths, by="time" if by == "time" else "frequency").save
        )
    if format.startswith("xes"):
        return download(name, format, log.export)
    if table == "attribute":
        rows = attribute_rows(explorer, by, q, bands=bands, count=None).rows
        rows = rows.select([column for column in rows.column_names if column != "value_count"])
        write = _writing(rows, exports.case_unit(log.selection.timing))
    elif table == "comparison":
        rows = log.compare(explorer.whole.filter_leniently(*explorer.held or ())[0])
        write = _writing(rows, exports.wait_unit(log.selection.timing))
    elif table == "ranked_deviations":
        write = partial(export_arrow, log.ranked_deviations())
    elif table == "between":
        log.filter({"follows": [source, target]})  # Refuses an activity that the log does not have.
        write = partial(exports.write_times_between, log.selection, ((source,), (target,)))
    elif table == "cases" and order:
        write = partial(exports.write_cases, log.selection, order, q.strip())
    else:
        write = partial(exports.write_table, log.selection, table)
    return download(f"{name}.{table}", format, write)


def _writing(rows: pa.Table, unit: str) -> Callable[[Path], None]:
    return partial(export_arrow, rows.rename_columns([name.replace("seconds", unit) for name in rows.column_names]))
