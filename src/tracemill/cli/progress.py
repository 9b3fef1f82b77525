"""Follows runs: bars on a terminal, plain lines in a log."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tracemill import Observer, RunRecord
from tracemill.cli.display import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_SECONDS_BETWEEN_LINES = 10


class Lines(Observer):
    def __init__(self, *, timings: bool) -> None:
        self._timings = timings
        self._unprinted: dict[str, str] = {}
        """Each pipeline's latest progress. A timer prints it, since a locked table reports nothing further."""
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def step(self, pipeline: str, step: str) -> None:
        self._drop_progress(pipeline)

    def progress(self, pipeline: str, table: str, rows: int, expected: int | None) -> None:
        with self._lock:
            self._unprinted[pipeline] = f"{table}: {rows:,} rows" + (f" of about {expected:,}" if expected else "")
            if self._timer is None:
                self._timer = threading.Timer(_SECONDS_BETWEEN_LINES, self._print_progress)
                self._timer.daemon = True
                self._timer.start()

    def warning(self, pipeline: str, message: str) -> None:
        print(f"warning: {pipeline}: {printable(message)}", file=sys.stderr)

    def skipped(self, pipeline: str, reason: str) -> None:
        print(f"{pipeline}: skipped, because {reason}", flush=True)

    def mirrored(self, pipeline: str, rows: int, seconds: float) -> None:
        print(f"{pipeline}: mirrored to its target in {seconds:.1f} s; sent or deleted {rows:,} rows", flush=True)

    def finished(self, record: RunRecord) -> None:
        assert record.ended_at
        self._drop_progress(record.pipeline)
        seconds = (record.ended_at - record.started_at).total_seconds()
        if record.status == "succeeded":
            outcome = f"read {record.rows_read:,} rows, wrote {record.rows_written:,}"
        else:
            outcome = "nothing was published"
        print(f"{record.pipeline}: {record.mode} run {record.status} in {seconds:.1f} s; {outcome}", flush=True)
        if record.full_reason:
            print(f"  It was a full run, because {record.full_reason}.", flush=True)
        for step, spent in record.timings.items() if self._timings else ():
            print(f"  {step:<16}{spent:8.2f} s", flush=True)

    def _print_progress(self) -> None:
        with self._lock:
            for line in self._unprinted.values():
                print(line, file=sys.stderr)
            self._unprinted, self._timer = {}, None

    def _drop_progress(self, pipeline: str) -> None:
        with self._lock:
            self._unprinted.pop(pipeline, None)


class Bars(Lines):
    def __init__(self, bars: "Progress", *, timings: bool) -> None:
        super().__init__(timings=timings)
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}

    def step(self, pipeline: str, step: str) -> None:
        self._show(f"{pipeline}: {step}", amount="")

    def progress(self, pipeline: str, table: str, rows: int, expected: int | None) -> None:
        self._show(table, amount=f"{rows:,} rows", rows=rows, total=expected and max(expected, rows + 1))

    def _show(self, title: str, *, amount: str, rows: int = 0, total: int | None = None) -> None:
        if title not in self._tasks:
            for task in self._tasks.values():
                self._bars.remove_task(task)
            self._tasks = {title: self._bars.add_task(title, total=total, amount=amount)}
        self._bars.update(self._tasks[title], completed=rows, total=total, amount=amount)


@contextmanager
def reporting(*, timings: bool = False) -> Iterator[Observer]:
    if not sys.stderr.isatty():
        yield Lines(timings=timings)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[amount]}")
    console = Console(stderr=True)
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bars:
        yield Bars(bars, timings=timings)
