"""The run protocol: lease, recover, stage, check, publish, clean."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from tracemill.errors import LeaseLostError, RunCancelledError, SourceError, StoreError, TimeLimitError, TracemillError
from tracemill.secrets import redact
from tracemill.store.catalog import catalog_binding, publications, readers, run_history
from tracemill.store.catalog.database import Catalog, now
from tracemill.store.catalog.lease import Lease
from tracemill.store.catalog.publications import Pin
from tracemill.store.catalog.run_history import RunRecord
from tracemill.store.folders import Folders
from tracemill.store.runs import commits
from tracemill.store.runs.inbox import Inbox
from tracemill.store.runs.observer import Observer
from tracemill.store.runs.run import Run, RunOptions, Stopwatch
from tracemill.store.runs.sweep import sweep_staging, sweep_tables
from tracemill.store.snapshot import Snapshot, explaining_query_errors
from tracemill.system import disk
from tracemill.system.signals import on_keyboard_interrupt


def recover(catalog: Catalog, folders: Folders, lease: Lease) -> None:
    """Undoes whatever an earlier holder of the lease left half done."""
    sweep_staging(catalog, folders)
    with lease.fenced() as connection:
        run_history.fail_abandoned(connection, lease.pipeline, except_run=lease.token)
    commits.restore_heads(catalog, folders, lease)


class Execution:
    """One run of one pipeline, under a lease that has just been taken."""

    def __init__(
        self, catalog: Catalog, folders: Folders, lease: Lease, options: RunOptions, observer: Observer
    ) -> None:
        self._catalog = catalog
        self._folders = folders
        self._lease = lease
        self._options = options
        self._observer = observer
        self._scratch = folders.staging / lease.token
        self._stopwatch = Stopwatch(self._announce)
        self._run: Run | None = None
        self._record = RunRecord(
            run_id=lease.token,
            pipeline=lease.pipeline,
            mode="full" if options.full else "delta",
            trigger=options.trigger,
            started_at=now(),
        )

    def perform(self, work: Callable[[Run], None], snapshot: Callable[[], Snapshot]) -> RunRecord:
        lease = self._lease
        try:
            with (
                on_keyboard_interrupt(lambda: lease.stop(KeyboardInterrupt())),
                explaining_query_errors(lease.pipeline),
            ):
                record = self._stage_and_publish(work, snapshot)
        except BaseException as error:
            reason = self._reason(error)
            self._abandon(reason)
            if reason is error:
                raise
            raise reason from error
        self._clean()
        self._observer.finished(record)
        return record

    def _stage_and_publish(self, work: Callable[[Run], None], snapshot: Callable[[], Snapshot]) -> RunRecord:
        catalog, lease, step = self._catalog, self._lease, self._stopwatch.step
        inbox = Inbox(catalog, self._folders, lease.pipeline)
        with lease.fenced() as connection:
            run_history.begin(connection, self._record)
        self._observer.started(self._record)
        with step("recover"):
            recover(catalog, self._folders, lease)
        with step("stage"):
            self._scratch.mkdir(parents=True)
            run = self._run = Run(
                lease, snapshot(), inbox, self._scratch, self._options, self._observer, self._stopwatch
            )
            with run.published.held():
                work(run)
        with step("check"):
            for table in run.tables.values():
                table.compact()
                table.finish()
        with step("publish"):
            pins = self._commit_tables(run)
        record = replace(
            self._outcome(), status="succeeded", rows_written=sum(t.rows_written for t in run.tables.values())
        )
        try:
            self._publish(run, pins, inbox, record)
        except StoreError:
            # The commit may have succeeded although its reply was lost. A write transaction waits for its outcome.
            with catalog.writing() as connection:
                if not publications.of_run(connection, lease.pipeline, run.id):
                    raise
        return record

    def _publish(self, run: Run, pins: dict[str, Pin], inbox: Inbox, record: RunRecord) -> None:
        lease = self._lease
        with lease.fenced() as connection:
            lease.refuse_if_cancelled(connection)
            publications.publish(connection, lease.pipeline, run.id, pins, run.state, erased_by=run.erased_by)
            inbox.mark_consumed(connection, run.uploads_taken, run.id)
            publications.expire(connection, lease.pipeline, readers.held(self._folders, lease.pipeline))
            run_history.end(connection, record)
            lease.release(connection)

    def _announce(self, step: str) -> None:
        self._lease.progress = {"step": step}
        self._observer.step(self._lease.pipeline, step)

    def _commit_tables(self, run: Run) -> dict[str, Pin]:
        last = run.published.publications.get(run.pipeline)
        old = last.pins if last else {}
        pins = {}
        for name, table in run.tables.items():
            run.raise_if_stopped()
            pins[name] = commits.commit(self._lease, self._folders.table(run.pipeline, name), table, old.get(name))
        staged = {name.lower() for name in pins}
        # A table that was only commented out must not lose its history.
        for name in [name for name in (last.tables if last and not run.full else ()) if name.lower() not in staged]:
            pins[name] = old[name]
            run.warn(f"{run.pipeline}.{name} is no longer in the settings. It stays as it is until a run with --full.")
        return pins

    def _outcome(self) -> RunRecord:
        return replace(
            self._record,
            mode="full" if self._run and self._run.full else self._record.mode,
            full_reason=self._run.full_reason if self._run else None,
            ended_at=now(),
            rows_read=self._run.rows_read.total() if self._run else 0,
            warnings=self._run.warnings if self._run else [],
            timings={step: round(seconds, 3) for step, seconds in self._stopwatch.seconds.items()},
        )

    def _reason(self, error: BaseException) -> BaseException:
        """Returns why the run really ended.

        A cancel or a takeover surfaces as an interrupted query or a missing file.
        """
        for candidate in (error, self._lease.stop_reason):
            if isinstance(candidate, KeyboardInterrupt | TimeLimitError):
                return candidate
        try:
            with self._catalog.reading() as connection:
                self._lease.refuse_if_cancelled(connection)
        except (LeaseLostError, RunCancelledError) as stop:
            return stop
        except StoreError:
            pass
        if disk.is_out_of_space(error) and not isinstance(error, SourceError):
            return disk.disk_full(self._folders.root)
        if "Out of Memory Error" in str(error):
            return StoreError(
                f"{self._lease.pipeline} has a step that does not fit in memory and cannot spill "
                f"({str(error).partition('Out of Memory Error: ')[2].splitlines()[0]}). Raise `memory_limit`."
            )
        if isinstance(error, OSError):
            return StoreError(f"{self._lease.pipeline} could not use the disk: {error}")
        return error

    def _abandon(self, reason: BaseException) -> None:
        """Cleans up after a failed run and records it. If that fails too, the next run's recovery completes it."""
        self._drop_staging()  # This comes first, because a full disk needs the space to record anything.
        if isinstance(reason, KeyboardInterrupt):
            reason = RunCancelledError(run_history.interruption(self._lease.pipeline))
        message = str(reason) if isinstance(reason, TracemillError) else f"{type(reason).__name__}: {reason}"
        cancelled = isinstance(reason, RunCancelledError)
        record = replace(self._outcome(), status="cancelled" if cancelled else "failed", error=redact(message))
        with suppress(TracemillError, OSError):
            commits.restore_heads(self._catalog, self._folders, self._lease)
            self._lease.verify()
            sweep_tables(self._catalog, self._folders, self._lease)
        with suppress(TracemillError), self._lease.fenced() as connection:
            run_history.end(connection, record)
        self._observer.finished(record)

    def _clean(self) -> None:
        self._observer.step(self._lease.pipeline, "clean")
        self._drop_staging()
        try:
            sweep_tables(self._catalog, self._folders, self._lease)
            catalog_binding.record_last_run(self._folders, self._lease.pipeline, self._lease.token)
            if self._run and self._run.erased_by == self._run.id:
                self._catalog.purge_log()
        except (TracemillError, OSError) as error:
            self._observer.warning(self._lease.pipeline, f"The run is published, but old files remain: {error}")
        disk.keep_reserve(self._folders.reserve)

    def _drop_staging(self) -> None:
        if self._run:
            self._run.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
