"""Runs one attempt at a job, in the same way locally and on a cluster.

A cluster repeats the job of a worker that has gone silent, and that worker may still wake up and keep writing. So each
attempt writes into its own folder, and a run takes only the files named in the one result that it receives.
"""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

import duckdb

from tracemill import duck
from tracemill.errors import RunCancelledError
from tracemill.memory import Memory

_WATCH_SECONDS = 0.2
_OPEN_MARKER = "open"

Result = TypeVar("Result")
Written = list[tuple[str, Path]]
"""The usual result of a job: the Parquet files that it wrote, each with the name of its table."""
Job: TypeAlias = Callable[[duck.Connection, Path], Result]
"""A picklable function that gets its own database and an empty folder, and changes nothing outside that folder.

Its result is small, and names the files that it wrote.
"""


def raise_if_ended(out: Path) -> None:
    """Ends the job that was given the folder `out`, if its run has ended. Only its SQL is interrupted otherwise."""
    if not (out.parent / _OPEN_MARKER).exists():
        raise RunCancelledError("The run that this job belongs to has ended.")


@dataclass(frozen=True)
class JobRunner:
    """Runs jobs in a folder while it is open. Closing it interrupts running jobs, which Dask itself cannot do."""

    folder: Path
    memory: Memory
    single_threaded: bool

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.folder.mkdir()
        self._open_marker.touch()
        try:
            yield
        finally:
            self._open_marker.unlink(missing_ok=True)

    @property
    def is_open(self) -> bool:
        return self._open_marker.exists()

    def attempt(self, job: Job[Result]) -> tuple[Result, Path]:
        """Returns the job's result, and the folder that holds its files."""
        out = self.folder / uuid.uuid4().hex
        raise_if_ended(out)
        out.mkdir()
        with self.memory.connect(out / "spill") as db, self._interrupting_once_closed(db):
            if self.single_threaded:
                db.execute("set threads = 1")
            return job(db, out), out

    @property
    def _open_marker(self) -> Path:
        return self.folder / _OPEN_MARKER

    @contextmanager
    def _interrupting_once_closed(self, db: duck.Connection) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_WATCH_SECONDS):
                if not self.is_open:
                    with suppress(duckdb.Error):
                        db.interrupt()

        watcher = threading.Thread(target=watch, name="job watcher", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
