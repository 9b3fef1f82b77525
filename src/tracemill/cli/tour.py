"""What `tracemill demo` shows once its pipelines have run."""

import shlex
from pathlib import Path

from tracemill import Project
from tracemill.cli.display import print_table, span


def print_tour(project: Project, folder: Path) -> None:
    (log,) = project.sql(
        "select count(*) as cases, sum(event_count)::bigint as events, max(variant_id) as variants, "
        "median(duration_seconds) as seconds from p2p.cases"
    ).to_pylist()
    print(
        f"\nPurchase-to-pay: {log['cases']:,} order items, {log['events']:,} events, {log['variants']:,} variants. "
        f"The median case takes {span(log['seconds'])}.\n\nWhere cases wait most, in all:\n"
    )
    waits = project.sql("select * from p2p.edges order by count * mean_seconds desc limit 5").to_pylist()
    print_table(
        ["after", "before", "times", "median wait"],
        [[edge["source"], edge["target"], edge["count"], span(edge["median_seconds"])] for edge in waits],
    )
    project.export("p2p", folder / "map.svg")
    print(
        f"\nOpen the process map in a browser: {(folder / 'map.svg').resolve().as_uri()}\n"
        f"The folder is an ordinary project. Edit {folder / 'tracemill.yaml'}, and try:\n\n"
        f"  tracemill -C {shlex.quote(str(folder))} run\n"
        f'  tracemill -C {shlex.quote(str(folder))} sql "select * from p2p.variants limit 5"'
    )
