"""Commands for schedulers' workloads."""

from typing import Annotated

import typer

from tracemill.cli.opening import opened

commands = typer.Typer()


@commands.command()
def backtest(
    pipeline: str,
    runs: Annotated[int, typer.Option(metavar="N", min=1, help="Try this many of each workflow's latest runs.")] = 30,
) -> None:
    """Forecast past runs from what was known before each, and show the error beside "same as last time"."""
    from tracemill.cli.display import print_table

    with opened() as project:
        errors = project.backtest(pipeline, runs=runs)
    if len(errors):
        print_table(errors.column_names, [list(row.values()) for row in errors.to_pylist()])
    else:
        print("No workflow has had two successful runs, one after the other.")
