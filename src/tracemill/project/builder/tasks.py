"""What the builder has a worker's process do, because it reads an uploaded file or runs a user's SQL."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from tracemill.pipelines.extract.settings import TableSettings
from tracemill.project.builder.draft import Mapping
from tracemill.project.builder.guessing import Neighbours
from tracemill.project.builder.inspection import inspect_file
from tracemill.project.builder.preview import Previewer
from tracemill.project.project import Project
from tracemill.project.settings import ProjectSettings
from tracemill.project.starter.review import review


def _inspect(project: Project, file: Mapping, neighbours: Mapping) -> Mapping:
    return inspect_file(project.folder, TableSettings.model_validate(file), Neighbours(**neighbours))


def _preview(project: Project, document: Mapping, name: str, file_tables: list[str], hidden: list[str]) -> Mapping:
    draft = Project(project.folder, ProjectSettings.model_validate(document))
    published = project.settings.matching(project.store.snapshot())
    return asdict(Previewer(draft, name, published, hidden).preview(file_tables))


def _propose(project: Project, file: str, encoding: str) -> str:
    return review(file, project.folder, encoding)


TASKS: dict[str, Callable[..., Any]] = {"inspect": _inspect, "preview": _preview, "propose": _propose}
