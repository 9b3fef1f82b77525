"""The `Run` through which a pipeline stages tables, keeps its cursors, reports progress and is stopped."""

import copy
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from tracemill import duck
from tracemill.secrets import redact
from tracemill.store.catalog.lease import Lease
from tracemill.store.catalog.publications import State
from tracemill.store.runs.inbox import Inbox
from tracemill.store.runs.observer import Observer
from tracemill.store.snapshot import Snapshot
from tracemill.store.tables.delta import TableVersion
from tracemill.store.tables.staging import StagedTable


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    full: bool = False
    since: datetime | None = None
    trigger: str = "manual"
    due_at: datetime | None = None
    """When a scheduled run was due. The run is refused if another process has already made it."""
    time_limit: timedelta | None = None


class Stopwatch:
    """Measures the seconds that each step takes. The time of a nested step counts for the inner step only."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self.seconds: dict[str, float] = {}
        self._announce = announce

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        self._announce(name)
        self.seconds.setdefault(name, 0.0)
        started, counted = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - counted
            self.seconds[name] += time.perf_counter() - started - inner


class Run:
    """A pipeline's handle on one run. Its changes become visible together, once the pipeline returns."""

    def __init__(
        self,
        lease: Lease,
        published: Snapshot,
        inbox: Inbox,
        scratch: Path,
        options: RunOptions,
        observer: Observer,
        stopwatch: Stopwatch,
    ) -> None:
        self.id = lease.token
        self.pipeline = lease.pipeline
        self.full = options.full
        self.full_reason: str | None = None
        self.since = options.since
        self.published = published
        """Every pipeline's tables as they were when this run began."""
        self.memory = published.memory
        self.scratch = scratch
        """A folder that is deleted when the run ends."""
        last = published.publications.get(self.pipeline)
        self.state: State = copy.deepcopy(last.state) if last else {}
        """The pipeline's cursors and other state. Changes are published and rolled back together with the tables."""
        self.erased_by = last.erased_by if last else ""
        self.uploads_taken: set[Path] = set()
        self.tables: dict[str, StagedTable] = {}
        self.warnings: list[str] = []
        self.rows_read: Counter[str] = Counter()
        self._lease = lease
        self._inbox = inbox
        self._observer = observer
        self._stopwatch = stopwatch
        self._resources = ExitStack()
        self._lock = threading.Lock()

    @cached_property
    def db(self) -> duck.Connection:
        """A DuckDB connection that can read staged and published tables, and spill to the disk."""
        db = self._resources.enter_context(self.published.connect(self.scratch))
        self._resources.callback(db.interrupt)  # After Ctrl-C a query runs on, and closing would wait for it.
        self._resources.enter_context(self.interrupting(db.interrupt))
        return db

    def previous(self, table: str) -> TableVersion | None:
        """Returns the published version of one of this pipeline's tables, or None if it has none."""
        last = self.published.publications.get(self.pipeline)
        return self.published.version((self.pipeline, table)) if last and table in last.pins else None

    def replace(self, table: str, *, key: Sequence[str] = (), found_by: Sequence[str] = ()) -> StagedTable:
        """Stages a new version of `table` that starts empty.

        Later delta runs skip files by the minimum and maximum of the columns `found_by`. Do not name a personal column
        there: those values are written to Delta's log, which outlives the rows.
        """
        return self._stage(table, None, key, found_by)

    def amend(self, table: str, *, key: Sequence[str] = (), found_by: Sequence[str] = ()) -> StagedTable:
        """Stages `table` starting from its published rows, if it has any."""
        return self._stage(table, self.previous(table), key, found_by)

    def scratch_table(self, name: str) -> StagedTable:
        """Returns a temporary table for rows that only this run needs. It is never published."""
        return StagedTable(self.db, f"{self.pipeline}.{name}", self.scratch / f"{name}_scratch", self.id, base=None)

    def take_uploads(self) -> list[Path]:
        """Returns the Parquet files that have reached the inbox since the last call. Publishing marks them consumed."""
        uploads = [file for file in self._inbox.pending() if file not in self.uploads_taken]
        self.uploads_taken.update(uploads)
        return uploads

    def start_over(self) -> None:
        """Makes this a first run, which takes neither tables nor cursors from the published one."""
        self.published, self.state, self.full = self.published.without([self.pipeline]), {}, True

    def rebuild(self, reason: str | None) -> None:
        """Makes this a full run, for a `reason` that the run's record then gives."""
        self.full, self.full_reason = True, reason

    def erase_history(self) -> None:
        """Makes publishing delete every earlier version. Event logs that read this pipeline then do the same."""
        self.erased_by = self.id

    def step(self, name: str) -> AbstractContextManager[None]:
        self.raise_if_stopped()
        return self._stopwatch.step(name)

    def begin_reading(self, table: str) -> None:
        """Reports that the source is asked for `table`, so that progress names it while a lock holds its rows back."""
        with self._lock:
            self.report(table, self.rows_read[table])

    def count_read(self, table: str, rows: int, expected: int | None = None) -> None:
        self.raise_if_stopped()
        with self._lock:
            self.rows_read[table] += rows
            self.report(table, self.rows_read[table], expected)

    def report(self, table: str, rows: int, expected: int | None = None) -> None:
        """Reports progress on `table`, without counting the rows as read."""
        self._lease.progress = self._lease.progress | {"table": table, "rows": rows, "expected": expected}
        self._observer.progress(self.pipeline, table, rows, expected)

    def warn(self, message: str, *, keep: bool = True) -> None:
        """Shows a warning and stores it with the run. Pass `keep=False` if it may name a person, to only show it."""
        if keep:
            self.warnings.append(redact(message))
        self._observer.warning(self.pipeline, redact(message))

    def raise_if_stopped(self) -> None:
        self._lease.raise_if_stopped()

    def interrupting(self, interrupt: Callable[[], None]) -> AbstractContextManager[None]:
        """Makes a cancellation inside the block call `interrupt` from another thread, to end a blocking call."""
        return self._lease.interrupting(interrupt)

    def close(self) -> None:
        self._resources.close()

    def _stage(self, table: str, base: TableVersion | None, key: Sequence[str], found_by: Sequence[str]) -> StagedTable:
        folder = self.scratch / f"{table}_reprocessing" if self.full else self.scratch / f"{table}_delta"
        name = f"{self.pipeline}.{table}"
        self.tables[table] = StagedTable(self.db, name, folder, self.id, base=base, key=key, found_by=found_by)
        return self.tables[table]
