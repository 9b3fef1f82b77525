"""Commands for desktop data."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tracemill.cli.opening import opened

commands = typer.Typer()

_LABELS_SHOWN = 25

Rate = Annotated[
    float | None, typer.Option(metavar="AMOUNT", help="What an hour costs, in place of `savings.hourly_rate`.")
]


class Format(StrEnum):
    table = "table"
    json = "json"


@commands.command()
def preview(
    pipeline: str,
    rule: Annotated[
        str | None, typer.Option(metavar="YAML", help="A label, task or business event to try too.")
    ] = None,
) -> None:
    """Try the rules on the latest 100,000 events, and publish nothing.

    Example: tracemill preview desktop --rule "{application: CRM, when: {URL: {contains: crm}}}"
    """
    from tracemill.cli.display import print_table

    with opened() as project:
        found = project.preview(pipeline, rule)
    print(f"The latest {len(found.events):,} events:")
    for table in (found.matched[:_LABELS_SHOWN], found.labels[:_LABELS_SHOWN], found.tasks, found.business_events):
        if len(table):
            print()
            print_table(table.column_names, [list(row.values()) for row in table.to_pylist()])


@commands.command()
def suggest(
    pipeline: str, output: Annotated[Format, typer.Option("--format")] = Format.table, hourly_rate: Rate = None
) -> None:
    """Find repeated tasks that have no rule yet, and what automating them would save. It publishes nothing."""
    from tracemill.cli.suggestions import print_suggestions

    with opened() as project:
        found = project.suggest(pipeline, hourly_rate=hourly_rate)
    if output == Format.json:
        print(json.dumps(found.as_dicts(), indent=2))
    elif found.tasks:
        print_suggestions(found)
    for note in found.notes:
        typer.echo(note, err=output == Format.json)


@commands.command()
def export_task(pipeline: str, task: str, file: Path, hourly_rate: Rate = None) -> None:
    """Write a defined or suggested task as one .html file, for whoever will automate it."""
    with opened() as project:
        project.export_task(pipeline, task, file, hourly_rate=hourly_rate)
    print(f"Wrote {file}.")


@commands.command()
def privacy() -> None:
    """Say what is kept about people, for how long, and who sees it."""
    with opened() as project:
        found = project.privacy()
    for pipeline, answers in found.items():
        print(f"# {pipeline}\n")
        for question, answer in answers.items():
            print(f"{question}\n  {answer}\n")
    if not found:
        print("This project has no desktop data.")


@commands.command()
def forget(
    pipeline: str, user: Annotated[str, typer.Option(metavar="NAME", help="The account, as the recorder sends it.")]
) -> None:
    """Erase one person's desktop data for good, and keep it from coming back."""
    from tracemill.cli.progress import reporting

    with opened() as project, reporting() as reporter:
        erased = project.forget(pipeline, user, observer=reporter)
    print(f"Erased {erased:,} events. Further events of this account will be dropped.")
    if not erased:
        typer.echo("warning: no stored event had that name. Check its spelling, and a domain before it.", err=True)
