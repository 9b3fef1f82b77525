"""The Python API. The command line does nothing that this cannot."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self
from zoneinfo import ZoneInfo

import pyarrow as pa

from tracemill.analysis import tables
from tracemill.analysis.tables import Parameters
from tracemill.duck import quote_identifier
from tracemill.errors import SettingsError, TracemillError, suggestion
from tracemill.pipelines.protocol import PipelineContext
from tracemill.project import storage
from tracemill.project.alerts import current_alerts, send_alerts
from tracemill.project.erasure import forget
from tracemill.project.runner import Runner
from tracemill.project.settings import ProjectSettings
from tracemill.project.settings_file.reading import parse_settings, place_of, read_settings
from tracemill.project.status import PipelineStatus
from tracemill.sources.protocol import TableLayout, TableSummary
from tracemill.store.catalog.run_history import RunRecord
from tracemill.store.records.pseudonym_key import pseudonym_key
from tracemill.store.records.tombstones import Tombstones
from tracemill.store.runs.observer import Observer
from tracemill.store.runs.run import RunOptions
from tracemill.store.snapshot import Snapshot
from tracemill.store.store import Cleaning, Store

if TYPE_CHECKING:
    from tracemill.analysis.desktop.preview import Preview
    from tracemill.analysis.desktop.suggestions import Suggestions
    from tracemill.analysis.desktop.totals import Scope
    from tracemill.analysis.process.filters import FilterLike
    from tracemill.analysis.process.log import Log
    from tracemill.pipelines.taskmining.intake.uploads import Events, Receipt
    from tracemill.store.records.accounts import Accounts

SETTINGS_FILE = "tracemill.yaml"


class Project:
    """A folder with a `tracemill.yaml`, read once when the project is opened.

    `store`, `pipeline_context` and `runner` are for tracemill's own server, and no part of the public API.
    """

    def __init__(self, folder: Path, settings: ProjectSettings) -> None:
        self.folder = folder
        self.settings = settings
        self.name = settings.name or folder.name
        self.pipeline_context = PipelineContext(
            folder=folder,
            sources=settings.sources,
            pipelines=settings.pipelines,
            timezone=settings.timezone,
            date_order=settings.date_order,
            calendars=settings.calendars,
            place_of=partial(place_of, folder / SETTINGS_FILE),
            pseudonym_key=lambda: pseudonym_key(self.store.catalog, self.store.folders),
            tombstones=lambda pipeline: Tombstones(self.store.catalog, pipeline),
            agent_jobs=lambda: self.store.exchange,
            engine=settings.engine,
            agent_wait=settings.agent_wait,
        )

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".") -> Self:
        """Opens the project in a folder. Raises `SettingsError` if its settings file is missing or wrong."""
        folder = Path(path).resolve()
        if not (folder / SETTINGS_FILE).is_file():
            raise SettingsError(
                f"There is no {SETTINGS_FILE} in {folder}. Go to a project's folder or name it with -C, "
                "or start one with `tracemill init`."
            )
        return cls(folder, read_settings(folder / SETTINGS_FILE, ProjectSettings))

    def run(
        self,
        *pipelines: str,
        full: bool = False,
        since: datetime | None = None,
        trigger: str = "manual",
        observer: Observer | None = None,
    ) -> list[RunRecord]:
        """Runs `pipelines` (default: all), then the event logs that read them.

        A `since` with no zone is in the project's. If a pipeline fails, those that do not read it still run, and
        then its error is raised.
        """
        if since and since.tzinfo is None:
            since = since.replace(tzinfo=ZoneInfo(self.settings.timezone))
        options = RunOptions(full=full, since=since, trigger=trigger)
        return self.runner(observer).run(self._chosen(pipelines), options)

    def log(self, name: str) -> "Log":
        """Returns the event log as it is published now. It keeps showing that run, whatever is published later."""
        from tracemill.analysis.process.log import Log

        return Log.open(self._published(), self.settings.event_log(name), self.settings.timezone)

    def sql(self, query: str, parameters: Parameters | None = None) -> pa.Table:
        """Runs DuckDB SQL on the published tables, named `pipeline.table`, all as they were at one instant.

        `parameters` is a list of values for each `?`, or a dict for each `$name`. They are never read as SQL.
        """
        with self.stream(query, parameters) as batches:
            return batches.read_all()

    def stream(self, query: str, parameters: Parameters | None = None) -> AbstractContextManager[pa.RecordBatchReader]:
        """Runs a query as `sql` does, for a result that need not fit in memory. Use it in a `with` statement."""
        return tables.stream(self.store.snapshot_for(query), query, parameters)

    def table(self, name: str) -> pa.Table:
        """Returns a whole published table, named `pipeline.table`."""
        return self.sql(f"from {quote_identifier(*self.store.snapshot(with_meta=_in_meta(name)).named(name))}")

    def export(
        self,
        name: str,
        file: str | os.PathLike[str],
        *,
        filters: "Sequence[FilterLike]" = (),
        noise: float | None = None,
    ) -> None:
        """Writes a table as CSV, Parquet or xlsx; or an event log, named by its pipeline, as XES, an SVG map or BPMN.

        A dashboard is written as one HTML file. `filters` apply to an event log, one of its tables, or a dashboard.
        `noise` applies to BPMN, as in `Log.discover`.
        """
        from tracemill.analysis.exports import export
        from tracemill.analysis.process.exports import check_noise_applies
        from tracemill.analysis.process.filters import parse_filters

        check_noise_applies(noise, Path(file))
        if (dashboard := self.settings.exported_dashboard(name, Path(file).suffix)) is not None:
            from tracemill.project.dashboards import export_dashboard, visibility_for

            everything = visibility_for(self.settings, self.store, "admin", audited_as=None)
            export_dashboard(self.settings, everything, dashboard, parse_filters([filters]), Path(file))
            return
        published = self.store.snapshot(with_meta=_in_meta(name))
        export(published, name, Path(file), parse_filters([filters]), self.log, noise)

    def status(self) -> list[PipelineStatus]:
        """Returns each pipeline's published run, tables and last run, in the order in which the pipelines run."""
        published = self.store.snapshot()
        retyped, matching = self.settings.retyped(published), self.settings.matching(published)
        found = []
        for name in self.settings.run_order():
            pipeline, publication = self.settings.pipelines[name], published.publications.get(name)
            runner = self.pipeline_context.runner(name)
            found.append(
                PipelineStatus(
                    pipeline=name,
                    type=pipeline.type,
                    published_run_id=publication.run_id if publication else None,
                    published_at=publication.published_at if publication else None,
                    tables={table: pin.rows for table, pin in publication.tables.items()} if publication else {},
                    last_run=next(iter(self.store.runs(name, 1)), None),
                    outdated=f"its type changed from {retyped[name]} to {pipeline.type}"
                    if name in retyped
                    else runner.outdated(matching),
                    notes=runner.notes(matching),
                )
            )
        return found

    def runs(self, pipeline: str | None = None, *, limit: int | None = None) -> list[RunRecord]:
        """Returns the runs of one pipeline, or of all, newest first."""
        return self.store.runs(pipeline and self._known(pipeline), limit)

    def cancel(self, pipeline: str, *, run_id: str | None = None) -> bool:
        """Stops the pipeline's run, in any process, and waits for it. Returns False if none was under way.

        With `run_id`, any other run is left alone.
        """
        return self.store.cancel(self._known(pipeline), run_id)

    def rollback(self, pipeline: str, *, run_id: str | None = None, observer: Observer | None = None) -> str:
        """Goes back one published run, cursors too, and rebuilds what reads it. Returns the restored run's id.

        `run_id` names the run to withdraw. If another one is published by now, EditConflictError is raised.
        """
        restored = self.store.rollback(self._known(pipeline), run_id)
        self.runner(observer).run((), RunOptions(trigger="rollback"), changed=[pipeline])
        return restored.run_id

    def clean(self, *pipelines: str) -> list[Cleaning]:
        """Compacts small files, and deletes versions that are no longer kept."""
        return [self.store.clean(name) for name in self._chosen(pipelines)]

    def drop(self, pipeline: str) -> None:
        """Deletes, for good, the tables of a pipeline that is no longer in the settings."""
        if pipeline in self.settings.pipelines:
            raise SettingsError(f"`{pipeline}` is still in {SETTINGS_FILE}. Remove it there first.")
        removed = self.store.snapshot().publications.keys() - self.settings.pipelines.keys()
        if pipeline not in removed:
            raise SettingsError(f"No removed pipeline {pipeline!r} has tables to drop. {suggestion(pipeline, removed)}")
        self.store.erase(pipeline, keep_current=False)

    def backup(self, folder: str | os.PathLike[str]) -> None:
        """Copies the settings and the data of one instant into a new or empty folder, while runs go on."""
        storage.back_up(self.store, self.folder / SETTINGS_FILE, self.settings, Path(folder).resolve())

    def move_catalog(self) -> None:
        """Moves `.tracemill/catalog.db` into the empty PostgreSQL database that the setting `catalog` names."""
        storage.move_catalog(self.folder, self.settings)

    def check(self, *, observer: Observer | None = None) -> dict[str, list[str]]:
        """Connects to each pipeline's source and tries its settings there. Returns each pipeline's problems.

        Warnings go to `observer`.
        """
        published = self._published()
        problems = {}
        for name, pipeline in self.settings.pipelines.items():
            try:
                context = replace(self.pipeline_context, warn=partial((observer or Observer()).warning, name))
                problems[name] = context.runner(name).check(published)
                if pipeline.target:
                    from tracemill.targets.postgres import check_target

                    check_target(pipeline.target.url, name)
            except TracemillError as error:
                problems[name] = [str(error)]
        if self.settings.dashboards and observer:
            from tracemill.project.dashboards import dashboard_warnings

            for name, warning in dashboard_warnings(self.settings, self.pipeline_context, published):
                observer.warning(name, warning)
        return problems

    def discover(self, source: str, pattern: str = "*") -> list[TableSummary]:
        """Returns a source's tables whose name or description matches the shell-style `pattern`."""
        with self.pipeline_context.open_source(self._known_source(source)) as opened:
            return opened.tables(pattern)

    def describe(self, source: str, *tables: str) -> list[TableLayout]:
        """Returns the columns and keys of a source's tables."""
        with self.pipeline_context.open_source(self._known_source(source)) as opened:
            return [opened.describe(table) for table in tables]

    def append_events(self, pipeline: str, events: "Events") -> "Receipt":
        """Puts desktop events, as dicts or an Arrow table, into the inbox for the pipeline's next run.

        Returns once they would survive a crash, and never waits for a run. Privacy is applied first.
        """
        from tracemill.pipelines.taskmining.intake.admission import Admission
        from tracemill.pipelines.taskmining.intake.uploads import as_upload, store_uploads

        with closing(Admission.of(pipeline, self.settings.task_mining(pipeline), self.pipeline_context)) as admission:
            (outcome,) = store_uploads([as_upload(events)], admission, self.store.inbox(pipeline))
        if isinstance(outcome, TracemillError):
            raise outcome
        return outcome

    def preview(self, pipeline: str, rule: Mapping[str, object] | str | None = None) -> "Preview":
        """Tries the settings' rules on the latest desktop events, with one more if given as a dict or as YAML."""
        from tracemill.analysis.desktop.preview import preview
        from tracemill.pipelines.taskmining.rules.settings import AnyRule

        text = rule if isinstance(rule, str) else json.dumps(rule, ensure_ascii=False, default=str)
        tried = None if rule is None else parse_settings(text, AnyRule, "the rule").root
        rules = self.settings.task_mining(pipeline)
        return preview(pipeline, rules, tried, self.settings.timezone, self._published())

    def suggest(self, pipeline: str, *, hourly_rate: float | None = None) -> "Suggestions":
        """Finds the repeated tasks that have no rule yet, with what automating each would save."""
        from tracemill.analysis.desktop.suggestions import suggest

        settings = self.settings.task_mining(pipeline).assuming(hourly_rate=hourly_rate)
        with self._desktop(pipeline) as scope:
            return suggest(scope, settings)

    def export_task(
        self, pipeline: str, task: str, file: str | os.PathLike[str], *, hourly_rate: float | None = None
    ) -> None:
        """Writes a defined or suggested task as one HTML file, for whoever will automate it."""
        from tracemill.analysis.desktop.automation.document import id_of_task, task_document

        settings = self.settings.task_mining(pipeline).assuming(hourly_rate=hourly_rate)
        with self._desktop(pipeline) as scope:
            task_document(scope, settings, id_of_task(scope, settings, task)).write(Path(file))

    def forget(self, pipeline: str, user: str, *, observer: Observer | None = None) -> int:
        """Erases one person's desktop data for good, and returns how many events they had."""
        return forget(pipeline, user, self.settings, self.store, self.pipeline_context, observer or Observer())

    def privacy(self) -> dict[str, dict[str, str]]:
        """Returns, for each pipeline with personal data, answers on what is kept, for how long and who sees it."""
        published = self._published()
        found = {
            name: self.pipeline_context.runner(name).privacy_answers(published) for name in self.settings.pipelines
        }
        return {name: answers for name, answers in found.items() if answers}

    def backtest(self, pipeline: str, *, runs: int = 30) -> pa.Table:
        """Returns the forecast errors of each workflow's latest `runs`, beside those of "same as last time"."""
        from tracemill.analysis.batch.backtest import backtest
        from tracemill.pipelines.workload.settings import Workload

        workloads = self.settings.pipelines_of(Workload)
        if pipeline not in workloads:
            raise SettingsError(f"There is no workload pipeline {pipeline!r}. {suggestion(pipeline, workloads)}")
        return backtest(pipeline, self._published(), runs)

    def notify(self) -> None:
        """Sends the alerts and dashboard mails that are due. One that could not be sent is tried again next time."""
        if notify := self.settings.notify:
            try:
                send_alerts(self.name, notify, current_alerts(self.settings, self.store), self.store.catalog)
            finally:
                if self.settings.dashboards:
                    from tracemill.project.dashboard_messages import send_dashboard_messages

                    send_dashboard_messages(self.name, self.settings, notify, self.store)

    @cached_property
    def accounts(self) -> "Accounts":
        """The accounts that may use the project over HTTP."""
        from tracemill.store.records.accounts import Accounts

        return Accounts(self.store.catalog)

    def close(self) -> None:
        """Closes the connections to the catalog. Leaving a `with` statement does this too."""
        if "store" in vars(self):
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def store(self) -> Store:
        return storage.open_store(self.folder, self.settings)

    def runner(self, observer: Observer | None) -> Runner:
        return Runner(self.settings, self.store, self.pipeline_context, observer or Observer())

    def _desktop(self, pipeline: str) -> AbstractContextManager["Scope"]:
        from tracemill.analysis.desktop.totals import Scope

        return Scope.open(self._published(), pipeline, self.settings.timezone, min_group=1)

    def _published(self) -> Snapshot:
        return self.settings.matching(self.store.snapshot())

    def _chosen(self, pipelines: tuple[str, ...]) -> list[str]:
        return [self._known(name) for name in pipelines or self.settings.pipelines]

    def _known(self, pipeline: str) -> str:
        if pipeline not in self.settings.pipelines:
            raise SettingsError(f"There is no pipeline {pipeline!r}. {suggestion(pipeline, self.settings.pipelines)}")
        return pipeline

    def _known_source(self, source: str) -> str:
        if source not in self.settings.sources:
            raise SettingsError(f"There is no source {source!r}. {suggestion(source, self.settings.sources)}")
        return source


def _in_meta(table: str) -> bool:
    return table.lower().startswith("meta.")
