"""Commands that query and export what is published."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracemill.cli.opening import opened

if TYPE_CHECKING:
    import pyarrow as pa

commands = typer.Typer()


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


Output = Annotated[Format, typer.Option("--format")]
Texts = list[str] | None
Filters = Annotated[Texts, typer.Option("--filter", metavar="JSON", help="A filter. Several apply in order.")]


@commands.command()
def sql(query: str, output: Output = Format.table) -> None:
    """Query the published tables with DuckDB SQL.

    Example: tracemill sql "select * from p2p.variants limit 5"
    """
    with opened() as project, project.stream(query) as batches:
        _print(batches, output)


@commands.command()
def analyze(
    log: str,
    view: str,
    filters: Filters = None,
    output: Output = Format.table,
    by: Annotated[Texts, typer.Option(metavar="COLUMN", help="For breakdown: what to group cases by.")] = None,
    figure: Annotated[Texts, typer.Option(metavar="NAME=SQL", help="For breakdown: an aggregate over cases.")] = None,
    source: Annotated[Texts, typer.Option("--from", metavar="ACTIVITY", help="For time_between.")] = None,
    target: Annotated[Texts, typer.Option("--to", metavar="ACTIVITY", help="For time_between.")] = None,
    against: Annotated[Texts, typer.Option(metavar="JSON", help="For compare: a filter of the other side.")] = None,
    outcome: Annotated[
        Texts, typer.Option(metavar="JSON", help="For explain: a filter of the cases to explain.")
    ] = None,
) -> None:
    """Show a view of an event log, under filters.

    VIEW is cases, events, variants, edges, activities, totals, violations, deviations, breakdown, time_between,
    compare, explain, ranked_deviations or map.

    Example: tracemill analyze p2p variants --filter '{"has": "Block payment"}'
    """
    from tracemill.analysis.process.filters import filters_from_json
    from tracemill.analysis.process.views import ViewOptions, stream_view

    options = ViewOptions(
        by=by or (),
        figure=figure or (),
        source=source or (),
        target=target or (),
        against=against or (),
        outcome=outcome or (),
    )
    options.check(view)
    with opened() as project:
        filtered = project.log(log).filter(*filters_from_json(filters or ()))
        if view == "map":
            sys.stdout.buffer.write(filtered.map().svg().encode())
            return
        with stream_view(filtered, view, options) as batches:
            _print(batches, output)


@commands.command()
def export(
    name: str,
    file: Path,
    filters: Filters = None,
    noise: Annotated[
        float | None,
        typer.Option(help="For .bpmn: how rare behaviour must be to be left out, from 0 to 1. By default 0.2."),
    ] = None,
) -> None:
    """Write a table, an event log or a dashboard to a file.

    A table, named pipeline.table, goes to .csv, .parquet or .xlsx. An event log, named by its pipeline, goes to
    .xes or .xes.gz, its process map to .svg, and a model that is discovered from it to .bpmn. A dashboard goes to
    .html. Filters apply to an event log, to one of its tables, or to a dashboard.
    """
    from tracemill.analysis.process.filters import filters_from_json

    with opened() as project:
        project.export(name, file, filters=filters_from_json(filters or ()), noise=noise)
    print(f"Wrote {file}.")


def _print(batches: "pa.RecordBatchReader", output: Format) -> None:
    from tracemill.cli import results

    printer = {Format.table: results.print_as_table, Format.csv: results.print_csv, Format.json: results.print_json}
    printer[output](batches)
