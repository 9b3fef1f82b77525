"""Runs pipelines in dependency order, each followed by the event logs that read it, then mirrors their targets."""

import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from tracemill.errors import AlreadyRunningError, SettingsError, TracemillError
from tracemill.pipelines.protocol import PIPELINE_KINDS, PipelineContext
from tracemill.project import lineage
from tracemill.project.alerts import note_target
from tracemill.project.settings import ProjectSettings
from tracemill.settings import SettingPathError
from tracemill.store.catalog.publications import TYPE_KEY
from tracemill.store.catalog.run_history import RunRecord
from tracemill.store.records import audit
from tracemill.store.runs.observer import Observer
from tracemill.store.runs.run import Run, RunOptions
from tracemill.store.snapshot import Snapshot
from tracemill.store.store import Store


class Runner:
    def __init__(self, settings: ProjectSettings, store: Store, context: PipelineContext, observer: Observer) -> None:
        self._settings = settings
        self._store = store
        self._context = context
        self._observer = observer

    def run(
        self, asked: Collection[str], options: RunOptions, *, changed: Collection[str] = (), rebuild: bool = True
    ) -> list[RunRecord]:
        """Runs `asked`, and with `rebuild` what is derived from them or from `changed`.

        A failure holds back only what reads the failed pipeline. The first one is raised at the end, with any
        others as its notes.
        """
        records: list[RunRecord] = []
        failures: dict[str, TracemillError | None] = {}
        reached = set(changed)
        for name in self._settings.run_order():
            pipeline, upstream = self._settings.pipelines[name], self._settings.upstream(name)
            if name not in asked and not (rebuild and pipeline.derived and upstream & reached):
                continue
            reached.add(name)
            if failed := sorted(upstream & failures.keys()):
                failures[name] = None
                self._observer.skipped(name, f"it reads {failed[0]}, which did not finish")
            elif pipeline.derived and (reason := self._reason_to_skip(name, name in asked, options.full)):
                self._observer.skipped(name, reason)
            else:
                full = options.full or self._needs_full_run(name)
                own = replace(options, full=full, time_limit=pipeline.time_limit)
                work = partial(self._work, name, may_replace=options.full and name in asked)
                try:
                    records.append(self._store.run(name, work, own, self._observer))
                except TracemillError as error:
                    failures[name] = error
                    if isinstance(error, AlreadyRunningError):
                        self._observer.skipped(name, "it is already running")
        errors = [error for error in failures.values() if error]
        for name in self._settings.run_order():
            if name in reached:
                try:
                    self._mirror(name)
                except TracemillError as error:
                    errors.append(error)
        # Uploads can cause a run every few seconds, and change no column that a dashboard names.
        if self._settings.dashboards and reached and options.trigger != "upload":
            records = self._warn_of_dashboards(reached, records)
        if errors:
            # A real failure says more than a refusal.
            first, *others = sorted(errors, key=lambda error: isinstance(error, AlreadyRunningError))
            for other in others:
                first.add_note(str(other))
            raise first
        return records

    def _warn_of_dashboards(self, reached: Collection[str], records: list[RunRecord]) -> list[RunRecord]:
        """Warns of what dashboards name and the data lacks. Returns the records, with the warnings on their logs."""
        from tracemill.project.dashboards import dashboard_warnings

        by_pipeline = {record.pipeline: record for record in records}
        published = self._settings.matching(self._store.snapshot())
        for name, warning in dashboard_warnings(self._settings, self._context, published, reached):
            self._observer.warning(name, warning)
            if record := by_pipeline.get(name):
                self._store.add_warning(record.run_id, warning)
                by_pipeline[name] = replace(record, warnings=[*record.warnings, warning])
        return list(by_pipeline.values())

    def _mirror(self, name: str) -> None:
        """Updates the pipeline's target. That also follows a failed or skipped run, since the target may be behind."""
        target = self._settings.pipelines[name].target
        if target is None or (published := self._store.snapshot().publications.get(name)) is None:
            return
        from tracemill.targets.postgres import mirror

        def warn(message: str) -> None:
            self._store.add_warning(published.run_id, message)
            self._observer.warning(name, message)

        self._observer.step(name, "mirror")
        started = time.perf_counter()
        try:
            rows = mirror(self._store, name, target.url, target.schema_name or name, warn)
        except TracemillError as error:
            self._store.add_warning(published.run_id, str(error))
            note_target(self._store.catalog, name, lacking=published.run_id)
            raise
        note_target(self._store.catalog, name, lacking=None)
        if rows is not None:
            self._observer.mirrored(name, rows, time.perf_counter() - started)

    def _work(self, name: str, run: Run, *, may_replace: bool) -> None:
        if old_type := self._settings.retyped(run.published).get(name):
            self._change_type(run, old_type, may_replace=may_replace)
        if erasure := self._missed_erasure(name, run.published):
            self._follow_erasure(run, erasure)
        pipeline = self._settings.pipelines[name]
        if (privacy := pipeline.audited_privacy()) is not None:
            audit.note_privacy(self._store.catalog, name, privacy)
        if name in self._settings.personal(run.published):
            lineage.note_quoting(self._store.catalog, name)
        self._context.runner(name).run(run)
        if pipeline.derived:
            lineage.pass_on(run.published, self._settings.upstream(name), run.state)
        run.state[TYPE_KEY] = pipeline.type

    def _change_type(self, run: Run, old_type: str, *, may_replace: bool) -> None:
        name = run.pipeline
        change = f"The type of {name} changed from {old_type} to {self._settings.pipelines[name].type}"
        if not may_replace and _is_irreplaceable(old_type):
            raise SettingsError(
                f"{change}, and its tables hold history that no source can give again. Give the new pipeline another "
                f"name, or replace them with `tracemill run {name} --full`."
            )
        if name in lineage.origins(run.published, name):
            # `forget` could no longer reach the desktop events, so no rollback may keep them.
            run.warn(f"{change}, so this run deletes its desktop events for good.")
            run.take_uploads()
            run.erase_history()
        else:
            run.warn(f"{change}, so this run replaces all its tables. `tracemill rollback {name}` brings them back.")
        run.start_over()

    def _missed_erasure(self, name: str, published: Snapshot) -> str | None:
        """Returns the latest run that erased an input's history, unless this pipeline has already followed it."""
        erased_by = {pipeline: publication.erased_by for pipeline, publication in published.publications.items()}
        latest = max((erased_by.get(read, "") for read in self._settings.upstream(name)), default="")
        return latest if latest > erased_by.get(name, "") else None

    def _follow_erasure(self, run: Run, erasure: str) -> None:
        """Erases the log's history if that holds desktop data.

        A log that only now begins to read desktop data has none in its history, and keeps that history.
        """
        reads = self._settings.upstream(run.pipeline)
        origins = {origin for read in reads for origin in lineage.origins(run.published, read)}
        if any(run.pipeline in lineage.copies(self._store.catalog, origin) for origin in origins | reads):
            run.erase_history()
        else:
            run.erased_by = erasure

    def _needs_full_run(self, name: str) -> bool:
        pipeline, published = self._settings.pipelines[name], self._store.snapshot()
        if name in self._settings.retyped(published):
            return True
        return pipeline.derived and not (pipeline.derived_by_delta and name in published.publications)

    def _reason_to_skip(self, name: str, asked: bool, full: bool) -> str | None:
        published = self._settings.matching(self._store.snapshot())
        waiting_for = sorted(self._settings.upstream(name) - published.publications.keys())
        if waiting_for and not asked:
            return f"it also reads {waiting_for[0]}, which has not run yet"
        if name not in published.publications or (asked and full) or self._missed_erasure(name, published):
            return None
        return None if self._context.runner(name).outdated(published) else "it is up to date"


def _is_irreplaceable(pipeline_type: str) -> bool:
    try:
        return PIPELINE_KINDS.load(pipeline_type).settings.irreplaceable
    except SettingPathError:
        return True  # Its plug-in is gone, so nothing says that its tables can be loaded again.
