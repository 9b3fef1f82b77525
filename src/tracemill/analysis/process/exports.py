"""Writes a filtered log to a file, as XES or as one of its tables."""

from pathlib import Path

from tracemill.analysis.process.filters import Pair
from tracemill.analysis.process.listings import TABLES, CaseOrder, PublishedTable, case_order
from tracemill.analysis.process.selection import Selection, Table
from tracemill.analysis.process.timing import Timing
from tracemill.duck import quote_identifier
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.kpis.spans import span_ends
from tracemill.targets import export_table, export_xes

_FIGURES = {
    "activities": ("median",),
    "edges": ("median", "mean"),
    "totals": ("median", "mean", "p90"),
}


def check_noise_applies(noise: float | None, file: Path) -> None:
    if noise is not None and file.suffix.lower() != ".bpmn":
        raise SettingsError("The noise threshold applies only to a discovered model. Export to .bpmn, or leave it out.")


def write_log(selection: Selection, file: Path) -> None:
    with selection.reading("events", "cases") as db:
        export_xes(db, "events", "cases", file)


def write_table(selection: Selection, table: PublishedTable, file: Path) -> None:
    unit = case_unit(selection.timing) if table in ("variants", "totals") else wait_unit(selection.timing)
    figures = (selection.average,) if table == "variants" else _FIGURES.get(table, ())
    renamed = [f"{figure}_seconds as {quote_identifier(f'{figure}_{unit}')}" for figure in figures]
    query = f"select * rename ({', '.join(renamed)}) from ({TABLES[table]})" if renamed else TABLES[table]
    _write(selection, query, table, file)


def case_unit(timing: Timing) -> str:
    """Returns what takes the place of "seconds" in a file's name for a figure on cases, such as `median_seconds`."""
    return (
        "seconds" if timing.column == "duration_seconds" else timing.column
    ) + "_of_closed_cases" * timing.closed_only


def wait_unit(timing: Timing) -> str:
    """Like `case_unit`, for a figure on waits or activities."""
    return "working_seconds" if timing.working else "seconds"


def write_cases(selection: Selection, order: CaseOrder, wanted_id: str, file: Path) -> None:
    """Writes the cases in the order in which `listings.cases` shows them."""
    _write(selection, f"from cases {case_order(order, selection.timing, wanted_id)}", "cases", file)


def write_times_between(selection: Selection, pair: Pair, file: Path) -> None:
    """Writes the seconds that each case takes from the one activity to the other."""
    _write(selection, f"select case_id, seconds from ({span_ends('steps', *pair)}) order by case_id", "steps", file)


def _write(selection: Selection, query: str, table: Table, file: Path) -> None:
    with selection.reading(table) as db:
        db.execute(f"create or replace temp view exported_{table} as {query}")
        export_table(db, f"exported_{table}", file)
