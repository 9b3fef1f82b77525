"""The model of `tracemill.yaml`, with the checks that span several of its sections."""

import re
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import ByteSize, Field, TypeAdapter, field_validator, model_validator

from tracemill.analysis.dashboards.settings import Dashboards
from tracemill.engine.settings import EngineSettings
from tracemill.errors import SettingsError, suggestion
from tracemill.memory import LEAST_LIMIT
from tracemill.pipelines.calendars import Calendar
from tracemill.pipelines.protocol import AnyPipelineSettings, PipelineT
from tracemill.project import lineage
from tracemill.project.notify import Notify
from tracemill.project.sso import SingleSignOn
from tracemill.settings import DateOrder, Duration, SettingPathError, Settings, TableNames, Zone
from tracemill.sources.registry import AnySourceSettings
from tracemill.sources.settings import AgentSourceSettings
from tracemill.store.snapshot import Snapshot

if TYPE_CHECKING:
    from tracemill.pipelines.taskmining.settings import TaskMining

_TAKEN_IN_SQL = ("meta", "main", "memory", "temp", "system", "information_schema", "pg_catalog")


class ServerSettings(Settings):
    query_time: Duration = timedelta(seconds=60)
    query_memory: ByteSize = Field(default=ByteSize(2_000_000_000), ge=300_000_000)
    parallel_runs: int = Field(default=4, ge=1)


class ProjectSettings(Settings):
    version: Literal[1] = 1
    name: str | None = None
    timezone: Zone = "UTC"
    date_order: DateOrder | None = None
    memory_limit: int | None = None
    engine: EngineSettings | None = None
    catalog: str | None = Field(default=None, min_length=1)
    keep_runs: int = Field(default=1000, ge=10, le=10**9)
    keep_audit: Duration = timedelta(days=730)
    agent_wait: Duration = timedelta(seconds=60)
    notify: Notify | None = None
    server: ServerSettings = Field(default_factory=ServerSettings)
    sso: SingleSignOn | None = None
    calendars: dict[str, Calendar] = {}
    sources: dict[str, AnySourceSettings] = {}
    pipelines: Annotated[dict[str, AnyPipelineSettings], TableNames] = {}
    dashboards: Dashboards = {}

    @field_validator("calendars", "sources", "pipelines", "dashboards", mode="before")
    @classmethod
    def _empty_section(cls, section: object) -> object:
        return {} if section is None else section

    @field_validator("memory_limit", mode="before")
    @classmethod
    def _size(cls, size: object) -> int | None:
        if size is None:
            return None
        if not re.fullmatch(r"\d+(\.\d+)? ?[MGT]i?B", str(size), re.IGNORECASE):
            raise ValueError(f"{size!r} is not a size. Write it like 1500MB or 4GB")
        if (limit := TypeAdapter(ByteSize).validate_python(size)) < LEAST_LIMIT:
            raise ValueError(f"{size} is too little for a run. Write at least {LEAST_LIMIT / 1e9:g}GB")
        return int(limit)

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        for name in self.pipelines:
            try:
                self._check_pipeline(name)
            except SettingPathError as problem:
                raise SettingPathError(("pipelines", name, *problem.keys), str(problem)) from None
        for name in self.dashboards:
            self._check_dashboard(name)
        try:
            self.run_order()
        except CycleError as error:
            circle = error.args[1]
            raise SettingPathError(
                ("pipelines", circle[0]), f"pipelines read each other: {' > '.join(circle)}"
            ) from None
        return self

    def pipelines_of(self, settings_class: type[PipelineT]) -> dict[str, PipelineT]:
        """Returns the pipelines of one kind, by name."""
        return {name: pipeline for name, pipeline in self.pipelines.items() if isinstance(pipeline, settings_class)}

    def task_mining(self, name: str) -> "TaskMining":
        """Returns the settings of the task-mining pipeline `name`, or raises `SettingsError`."""
        from tracemill.pipelines.taskmining.settings import TaskMining

        desktops = self.pipelines_of(TaskMining)
        if name not in desktops:
            raise SettingsError(f"There is no task-mining pipeline {name!r}. {suggestion(name, desktops)}")
        return desktops[name]

    def event_log(self, name: str) -> str:
        """Returns the event log's name as the settings spell it. As in SQL, letter case does not count."""
        from tracemill.pipelines.eventlog.settings import EventLog

        logs = {known.lower(): known for known in self.pipelines_of(EventLog)}
        if name.lower() not in logs:
            raise SettingsError(f"There is no event log {name!r}. {suggestion(name, logs.values())}")
        return logs[name.lower()]

    def exported_dashboard(self, name: str, extension: str) -> str | None:
        """Returns the dashboard that an export means, as the settings spell it, or None if it means something else."""
        found = next((known for known in self.dashboards if known.lower() == name.lower()), None)
        if found is None and extension.lower() == ".html":
            hint = suggestion(name, self.dashboards)
            raise SettingsError(f"Only a dashboard is exported as HTML, and there is no dashboard {name!r}. {hint}")
        return found

    def upstream(self, name: str) -> set[str]:
        """Returns the pipelines whose tables `name` reads."""
        read = {pipeline.lower() for pipeline, _ in self.pipelines[name].inputs()}
        return {other for other in self.pipelines if other.lower() in read}

    def retyped(self, published: Snapshot) -> dict[str, str]:
        """Returns the pipelines whose `type` has changed since their last run, each with the type that it had then."""
        return {
            name: last.type
            for name, last in published.publications.items()
            if name in self.pipelines and self.pipelines[name].type != last.type
        }

    def matching(self, published: Snapshot) -> Snapshot:
        """Returns the snapshot without the pipelines whose `type` has changed, which count as not run yet."""
        return published.without(retyped) if (retyped := self.retyped(published)) else published

    def personal(self, published: Snapshot) -> set[str]:
        """Returns the pipelines that hold desktop events, or anything made of them, now or by their last run.

        Tables that have left the settings count too, since nothing says any more what they are.
        """
        found = set(published.publications.keys() - self.pipelines.keys())
        found |= {name for name in published.publications if lineage.origins(published, name)}
        for name in self.run_order():
            if self.pipelines[name].takes_uploads or self.upstream(name) & found:
                found.add(name)
        return found

    def run_order(self) -> list[str]:
        """Returns the pipelines' names, each after those that it reads, and otherwise as written."""
        sorter = TopologicalSorter[str](dict.fromkeys(self.pipelines, ()))
        for name in self.pipelines:
            sorter.add(name, *self.upstream(name))
        return list(sorter.static_order())

    def _check_dashboard(self, name: str) -> None:
        dashboard, place = self.dashboards[name], ("dashboards", name)
        if name.lower() in map(str.lower, self.pipelines):
            raise SettingPathError(place, "a pipeline has this name, and `export` takes both. Rename the dashboard")
        for keys, named, kind in dashboard.named_pipelines():
            known = [other for other, pipeline in self.pipelines.items() if pipeline.type == kind]
            if named not in known:
                raise SettingPathError(
                    (*place, *keys), f"there is no {kind} pipeline {named!r}. {suggestion(named, known)}"
                )
        if dashboard.mail and not (self.notify and self.notify.email):
            raise SettingPathError((*place, "mail"), "it needs a mail server. Set `notify.email`")

    def _check_pipeline(self, name: str) -> None:
        pipeline = self.pipelines[name]
        if name.lower() in _TAKEN_IN_SQL or "." in name:
            raise SettingPathError((), f"SQL cannot tell a pipeline named {name!r} from its own names. Choose another")
        if (source := pipeline.source_name()) is not None:
            if source not in self.sources:
                raise SettingPathError(
                    ("source",), f"there is no source {source!r}. {suggestion(source, self.sources)}"
                )
            if isinstance(self.sources[source], AgentSourceSettings):
                pipeline.validate_agent_source()
            else:
                pipeline.validate_source(has_files=self.sources[source].has_files)
        for keys, calendar in pipeline.calendars().items():
            if calendar not in self.calendars:
                raise SettingPathError(
                    keys, f"there is no calendar {calendar!r}. {suggestion(calendar, self.calendars)}"
                )
        for read, table in sorted(pipeline.inputs()):
            if read.lower() not in map(str.lower, self.pipelines):
                hint = suggestion(read, (other for other in self.pipelines if other != name))
                raise SettingPathError((), f"it reads {read}.{table}, but there is no pipeline {read!r}. {hint}")
