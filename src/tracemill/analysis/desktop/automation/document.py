"""Writes a task as one HTML file that loads nothing, for whoever will automate it."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

from tracemill.analysis.desktop.automation.assessment import Assessment, assess_defined
from tracemill.analysis.desktop.suggestions import suggest
from tracemill.analysis.desktop.totals import Scope, totals
from tracemill.analysis.html_files import render_file
from tracemill.errors import SettingsError, suggestion
from tracemill.pipelines.taskmining.rules.settings import id_of
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.targets.exports import export_text, extension_of


@dataclass(frozen=True)
class TaskDocument:
    name: str
    description: str | None
    assessment: Assessment
    published_on: date
    min_group: int
    incomplete: int = 0

    def write(self, file: Path) -> None:
        extension_of(file, (".html",), "a task")
        text = render_file("desktop/task-file.html", ("studio.css", "automation.css"), **vars(self))
        export_text(text, file)


def id_of_task(scope: Scope, pipeline: TaskMining, name: str) -> int:
    """Returns the id of the defined or suggested task with this name."""
    ids = {defined: id_of(defined) for defined in pipeline.tasks}
    if name not in ids:
        ids |= {task.name: task.id for task in suggest(scope, pipeline).tasks}
    if name not in ids:
        raise SettingsError(f"{scope.pipeline} has no task {name!r}, defined or suggested. {suggestion(name, ids)}")
    return ids[name]


def task_document(scope: Scope, pipeline: TaskMining, task_id: int) -> TaskDocument:
    scope.scan("Tasks")  # Refuses a pipeline that has not run.
    day = scope.published.publications[scope.pipeline].published_at.astimezone(ZoneInfo(scope.zone)).date()
    if name := next((name for name in pipeline.tasks if id_of(name) == task_id), None):
        if assessment := assess_defined(scope, task_id, pipeline.savings):
            incomplete = sum(row["count"] for row in totals(scope, "incomplete-tasks") if row["TaskId"] == task_id)
            return TaskDocument(name, pipeline.tasks[name].description, assessment, day, scope.min_group, incomplete)
        raise SettingsError(
            f"{name!r} has no complete instances to show. If its rule is new, reprocess {scope.pipeline} in full."
        )
    for task in suggest(scope, pipeline).tasks:
        if task.id == task_id:
            return TaskDocument(task.name, None, task.assessment, day, scope.min_group)
    raise SettingsError(f"{scope.pipeline} has no such task to show. Suggestions can change with each run.")
