"""What the project asks of a pipeline, and what it offers one."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from tracemill.settings import DateOrder, Settings
from tracemill.sources.protocol import Source
from tracemill.sources.settings import SourceSettings
from tracemill.store.run import Run
from tracemill.store.snapshot import Snapshot
from tracemill.store.tombstones import Tombstones


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """The rest of the project, as one pipeline sees it."""

    folder: Path
    sources: Mapping[str, SourceSettings]
    pipelines: Mapping[str, "Pipeline"]
    timezone: str
    date_order: DateOrder | None
    pseudonym_key: Callable[[], bytes]
    tombstones: Callable[[str], Tombstones]

    @contextmanager
    def open_source(self, name: str, run: Run | None = None) -> Iterator[Source]:
        """Given a `run`, cancelling it interrupts the source."""
        with closing(self.sources[name].open(self.folder)) as source:
            if run is None:
                yield source
            else:
                with run.interrupting(source.interrupt):
                    yield source

    def pipeline(self, name: str) -> "Pipeline":
        """In any letter case, as in SQL."""
        return next(pipeline for known, pipeline in self.pipelines.items() if known.lower() == name.lower())

    def source_zone(self, source: str | None) -> str:
        return (self.sources[source].timezone if source else None) or self.timezone


class Target(Settings):
    url: str = Field(repr=False)
    schema_name: str | None = Field(None, alias="schema", min_length=1)
    """Default: the pipeline's name."""


class Pipeline(Settings):
    """A pipeline's settings, which know how to run it."""

    derived: ClassVar[bool] = False
    """Built whole from other pipelines' tables, after each run of those and for as long as it is outdated."""

    target: Target | None = None

    def source_name(self) -> str | None:
        return None

    def fit_source(self, has_files: bool) -> None:
        """Raises `Misplaced` for a setting that its kind of source cannot follow."""

    def inputs(self) -> set[tuple[str, str]]:
        """The published tables that it reads, as pipeline and table."""
        return set()

    def time_spelling(self, table: str, around: Surroundings) -> tuple[str, DateOrder | None]:
        """The zone and date order of those times in one of its tables that do not give their own."""
        return around.source_zone(self.source_name()), around.date_order

    def check(self, around: Surroundings, published: Snapshot) -> list[str]:
        """Tries what can be tried without a run, and returns the problems."""
        return []

    def outdated(self, name: str, around: Surroundings, published: Snapshot) -> str | None:
        """Why what is published no longer matches the settings or the inputs."""
        return None

    def notes(self, name: str, published: Snapshot) -> list[str]:
        """What else `status` should tell."""
        return []

    def privacy_answers(self, name: str, around: Surroundings, published: Snapshot) -> dict[str, str]:
        """What it keeps about people, as questions answered."""
        return {}

    @abstractmethod
    def run(self, run: Run, around: Surroundings) -> None: ...


def fingerprint(*settings: object) -> str:
    """Tells a later run whether settings changed. Defaults are left out, so that a new option changes nothing."""
    plain = [
        s.model_dump(mode="json", exclude_defaults=True, exclude={"target"}) if isinstance(s, Settings) else s
        for s in settings
    ]
    return hashlib.sha256(json.dumps(plain, sort_keys=True, default=str).encode()).hexdigest()[:16]
