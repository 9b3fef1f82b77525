"""What a kind of pipeline consists of (settings and a runner), and what the project offers it (the context)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

from pydantic import Field, PlainValidator, SerializeAsAny, model_validator

from tracemill.engine.settings import EngineSettings
from tracemill.errors import SettingsError
from tracemill.pipelines.calendars import Calendar
from tracemill.pipelines.schedule import OnUpload, Schedule
from tracemill.registry import Registry
from tracemill.settings import DateOrder, Duration, SettingPathError, Settings, short_hash
from tracemill.sources.protocol import FileSource, Source
from tracemill.sources.pseudonyms import with_pseudonyms
from tracemill.sources.registry import SourceSettings
from tracemill.sources.settings import AgentSourceSettings
from tracemill.store.records.agent_jobs import AgentJobs
from tracemill.store.records.tombstones import Tombstones
from tracemill.store.runs.run import Run
from tracemill.store.snapshot import Snapshot


@dataclass(frozen=True, kw_only=True)
class PipelineContext:
    """The rest of the project, as one pipeline sees it."""

    folder: Path
    sources: Mapping[str, SourceSettings]
    pipelines: Mapping[str, "Pipeline"]
    timezone: str
    date_order: DateOrder | None
    calendars: Mapping[str, Calendar]
    place_of: Callable[[Sequence[str | int]], str]
    """Gives the file and the line of a setting, by the keys that lead to it, for the start of a message."""
    pseudonym_key: Callable[[], bytes]
    tombstones: Callable[[str], Tombstones]
    agent_jobs: Callable[[], AgentJobs]
    agent_wait: timedelta
    engine: EngineSettings | None
    warn: Callable[[str], None] = lambda message: None
    """Reports a warning during `check`. During a run, use `Run.warn`."""

    @contextmanager
    def open_source(self, name: str, run: Run | None = None) -> Iterator[Source]:
        """Opens one of the project's sources. If `run` is given, cancelling that run interrupts the source."""
        with closing(self._opened(name, run)) as source:
            if run is None:
                yield source
            else:
                with run.interrupting(source.interrupt):
                    yield source

    def pipeline(self, name: str) -> "Pipeline":
        """Returns the settings of the pipeline `name`, which may be in any letter case, as in SQL."""
        return next(pipeline for known, pipeline in self.pipelines.items() if known.lower() == name.lower())

    def runner(self, name: str) -> "PipelineRunner[Any]":
        """Returns the runner of the pipeline `name`, as its kind registered it."""
        settings = self.pipelines[name]
        return PIPELINE_KINDS.load(settings.type).runner(name, settings, self)

    def source_zone(self, source: str | None) -> str:
        return (self.sources[source].timezone if source else None) or self.timezone

    def _opened(self, name: str, run: Run | None) -> Source:
        settings = self.sources[name]
        if not isinstance(settings, AgentSourceSettings):
            return with_pseudonyms(settings.open(self.folder), self.pseudonym_key)
        from tracemill.sources.remote import open_remote

        wait = settings.agent_wait or self.agent_wait
        return open_remote(self.agent_jobs(), settings.agent, name, wait, run.raise_if_stopped if run else lambda: None)


class Target(Settings):
    """The PostgreSQL database to which a pipeline's published tables are mirrored."""

    url: str = Field(repr=False)
    schema_name: str | None = Field(None, alias="schema", min_length=1)
    """By default, the schema has the pipeline's name."""


class Pipeline(Settings):
    """The keys that every pipeline has. Each kind of pipeline adds its own in a subclass, and declares its traits."""

    derived: ClassVar[bool] = False
    """Whether it is built from other pipelines' tables, after each of their runs and whenever it is outdated."""

    derived_by_delta: ClassVar[bool] = False
    """Whether a `derived` pipeline can amend its tables. If not, each of its runs is a full one."""

    takes_uploads: ClassVar[bool] = False
    """Whether desktops upload events to it. Its rows are then about people, as are those of whatever reads it."""

    irreplaceable: ClassVar[bool] = False
    """Whether its tables hold history that no source can give again, so that replacing them takes `--full`."""

    type: str
    target: Target | None = None
    schedule: Schedule | None = None
    stale_after: Duration | None = None
    time_limit: Duration | None = None

    @model_validator(mode="after")
    def _can_be_uploaded_to(self) -> Self:
        if isinstance(self.schedule, OnUpload) and not self.takes_uploads:
            raise SettingPathError(("schedule",), "only a task-mining pipeline takes uploads. Write a cron schedule")
        return self

    def source_name(self) -> str | None:
        """Returns the name of the source that the pipeline reads, if it reads one."""
        return None

    def inputs(self) -> set[tuple[str, str]]:
        """Returns the published tables that the pipeline reads, each as a pipeline's name and a table's."""
        return set()

    def calendars(self) -> dict[tuple[str, ...], str]:
        """Returns the names of the calendars that the pipeline uses, by the keys of the setting that names each."""
        return {}

    def validate_source(self, has_files: bool) -> None:
        """Raises `SettingPathError` for a setting that does not suit a source of files, or of database tables."""

    def validate_agent_source(self) -> None:
        """Raises `SettingPathError` if the pipeline cannot read a source behind an agent."""

    def validate_opened_source(self, source: Source) -> None:
        """Repeats `validate_source` at run time, since only opening a source behind an agent shows if it has files."""
        try:
            self.validate_source(has_files=isinstance(source, FileSource))
        except SettingPathError as problem:
            raise SettingsError(f"{'.'.join(map(str, problem.keys))}: {problem}.") from None

    def time_spelling(self, table: str, context: PipelineContext) -> tuple[str, DateOrder | None]:
        """Returns the time zone and the date order for those times in `table` that do not state their own."""
        return context.source_zone(self.source_name()), context.date_order

    def has_deadlines(self) -> bool:
        """Returns whether the pipeline publishes deadlines that alerts should watch."""
        return False

    def audited_privacy(self) -> dict[str, str] | None:
        """Returns the privacy settings whose changes the audit log records, or None if the kind has none."""
        return None


PipelineT = TypeVar("PipelineT", bound=Pipeline)


@dataclass(frozen=True)
class PipelineRunner(ABC, Generic[PipelineT]):
    """Does the work of one pipeline. A kind of pipeline subclasses it, and needs to define only `run`."""

    name: str
    settings: PipelineT
    context: PipelineContext

    @abstractmethod
    def run(self, run: Run) -> None:
        """Stages tables into `run`. They are published together if this returns, and not at all if it raises."""

    def check(self, published: Snapshot) -> list[str]:
        """Tries what can be tried without a run, and returns the problems."""
        return []

    def outdated(self, published: Snapshot) -> str | None:
        """Returns why the published tables no longer match the settings or the inputs, or None if they do.

        Unless it is run with `--full`, a published `derived` pipeline is rebuilt only when this gives a reason.
        """
        return None

    def notes(self, published: Snapshot) -> list[str]:
        """Returns further lines for `tracemill status`."""
        return []

    def privacy_answers(self, published: Snapshot) -> dict[str, str]:
        """Returns what the pipeline keeps about people, as questions with their answers."""
        return {}


@dataclass(frozen=True, kw_only=True)
class PipelineKind:
    """What an entry point in the group `tracemill.pipelines` names. The entry point's name is the pipeline's `type`."""

    settings: type[Pipeline]
    runner: type[PipelineRunner[Any]]


PIPELINE_KINDS = Registry("tracemill.pipelines", PipelineKind)


def _parse(section: object) -> Pipeline:
    return PIPELINE_KINDS.chosen_by(section).settings.model_validate(section)


AnyPipelineSettings = Annotated[Pipeline, PlainValidator(_parse), SerializeAsAny()]
"""The annotation of a field that takes the settings of any registered kind of pipeline."""


def fingerprint(*settings: object) -> str:
    """Returns a short hash, by which a later run can tell whether `settings` have changed.

    Defaults are left out, so that a new option changes nothing. So are keys that do not shape data, such as `schedule`.
    """
    operational = Pipeline.model_fields.keys() - {"type"}
    plain = [
        s.model_dump(mode="json", exclude_defaults=True, exclude=operational) if isinstance(s, Settings) else s
        for s in settings
    ]
    return short_hash(plain)
