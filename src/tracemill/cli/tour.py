"""Prints the tour that `tracemill demo` gives once its pipelines have run."""

import shlex
import subprocess
import sys
from pathlib import Path

from tracemill import Project
from tracemill.analysis import highlights
from tracemill.analysis.process import check_results
from tracemill.cli.display import age, print_table, span
from tracemill.store.snapshot import Snapshot


def print_tour(project: Project, folder: Path) -> None:
    published = project.settings.matching(project.store.snapshot())
    log = highlights.log_size(published, "p2p")
    print(
        f"\nPurchase-to-pay: {log['cases']:,} order items, {log['events']:,} events, {log['variants']:,} variants. "
        f"The median case takes {span(log['median_seconds'])}.\n\nWhere cases wait most, in all:\n"
    )
    waits = highlights.longest_waits(published, "p2p", 5)
    print_table(
        ["after", "before", "times", "median wait"],
        [[edge["source"], edge["target"], edge["count"], span(edge["median_seconds"])] for edge in waits],
    )
    # A demo may have been edited.
    _print_checks(project)
    if project.log("p2p").selection.log.kpis.model:
        _print_conformance(published)
    if "desktop" in project.settings.pipelines:
        _print_desktop_work(published)
    if "batch" in project.settings.pipelines:
        _print_batch(published)
    project.export("p2p", folder / "map.svg")
    quoted = subprocess.list2cmdline([folder]) if sys.platform == "win32" else shlex.quote(str(folder))
    print(
        f"\nOpen the process map in a browser: {(folder / 'map.svg').resolve().as_uri()}\n"
        f"The folder is an ordinary project. Edit {folder / 'tracemill.yaml'}, and try:\n\n"
        f"  tracemill -C {quoted} run\n"
        f'  tracemill -C {quoted} sql "select * from p2p.variants limit 5"'
    )
    if "steering" in project.settings.dashboards:
        print(f"  tracemill -C {quoted} export steering report.html")


def _print_checks(project: Project) -> None:
    selection = project.log("p2p").selection
    if checks := selection.log.kpis.named("check"):
        print("\nWhat an auditor would check:\n")
        print_table(
            ["control", "items that violate it"],
            [[checks[name].description, counts.violated] for name, counts in check_results.counts(selection).items()],
        )


def _print_conformance(published: Snapshot) -> None:
    deviations = highlights.commonest_deviations(published, "p2p", 5)
    share = highlights.conforming_share(published, "p2p")
    print(f"\n{share:.0%} of the items follow the BPMN model. Where the others leave it most often:\n")
    print_table(["step", "is", "items"], [[row["activity"], row["kind"], row["cases"]] for row in deviations])


def _print_desktop_work(published: Snapshot) -> None:
    tasks = highlights.task_outcomes(published, "desktop")
    if tasks["complete"]:
        print(
            f"\nAt their desks, {tasks['people']} clerks booked {tasks['complete']:,} invoices and broke off "
            f"{tasks['incomplete']:,} attempts. The median booking takes {span(tasks['median_seconds'])}."
        )
    if flow := highlights.busiest_paste_flow(published, "desktop"):
        print(
            f"They copied from {flow['FromApplication']} and pasted into {flow['ToApplication']} "
            f"{flow['count']:,} times."
        )


def _print_batch(published: Snapshot) -> None:
    if late := highlights.last_overrun(published, "batch"):
        print(
            f"\nIn the nightly batch, {late['workflow']} missed its deadline by {span(late['seconds_late'])}, "
            f"{age(late['due_at'])}."
        )
    if active := highlights.next_to_end(published, "batch"):
        print(f"{active['name']} is running, and should end in {span(active['seconds_left'])}.")
