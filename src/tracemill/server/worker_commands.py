"""A worker's process. It carries out one command on a project, with JSON in and JSON Lines out."""

import gc
import json
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

import psutil

from tracemill.errors import RunCancelledError, TracemillError, as_plain
from tracemill.pipelines.extract.settings import Extract
from tracemill.project.project import Project
from tracemill.project.settings import ProjectSettings
from tracemill.secrets import redact
from tracemill.sources.protocol import FileSource, TableLayout
from tracemill.store.catalog.run_history import RunRecord
from tracemill.store.runs.observer import Observer
from tracemill.store.runs.run import RunOptions
from tracemill.store.tables.types import duck_name
from tracemill.system.processes import interrupt_self, reply_stream, watch_input
from tracemill.system.signals import interrupting_on_ctrl_c, treat_stop_signals_as_ctrl_c

Findings = dict[str, list[str]]
"""The `problems` and the `warnings` of a check."""


class WorkerCommands(Observer):
    """The commands that a worker carries out, and the observer of the runs that they start."""

    def __init__(self, project: Project, reply: Callable[..., None]) -> None:
        self._project = project
        self._reply = reply
        self._warnings = defaultdict[str, list[str]](list)

    def started(self, record: RunRecord) -> None:
        self._reply(started=record.run_id)

    def run(self, pipelines: list[str], full: bool, since: str | None) -> None:
        self._project.run(*pipelines, full=full, since=_time(since), trigger="api", observer=self)

    def run_alone(self, pipeline: str, trigger: str, due_at: str | None = None) -> None:
        """Runs one pipeline. The scheduler decides when the event logs that read it are rebuilt."""
        options = RunOptions(trigger=trigger, due_at=_time(due_at))
        self._project.runner(self).run([pipeline], options, rebuild=False)

    def rollback(self, pipeline: str, run_id: str | None) -> str:
        return self._project.rollback(pipeline, run_id=run_id)

    def clean(self, pipeline: str) -> dict[str, Any]:
        return asdict(self._project.clean(pipeline)[0])

    def drop(self, pipeline: str) -> None:
        self._project.drop(pipeline)

    def forget(self, pipeline: str, user: str) -> int:
        return self._project.forget(pipeline, user)

    def warning(self, pipeline: str, message: str) -> None:
        self._warnings[pipeline].append(message)

    def check(self) -> dict[str, Findings]:
        problems = self._project.check(observer=self)
        return {name: _findings(problems[name], self._warnings[name]) for name in problems}

    def discover(self, source: str, pattern: str) -> list[dict[str, str]]:
        return [asdict(table) for table in self._project.discover(source, pattern)]

    def describe(self, source: str, table: str) -> dict[str, Any]:
        return _plain_layout(*self._project.describe(source, table))

    def describe_extracted(self, pipeline: dict[str, Any], table: str) -> dict[str, Any]:
        """Returns a table's layout under the extract's settings in `pipeline`, which need not be saved."""
        from tracemill.pipelines.extract.probe import table_layout

        return _plain_layout(table_layout(Extract.model_validate(pipeline), table, self._project.pipeline_context))

    def try_extracted(self, pipeline: dict[str, Any], table: str) -> Findings:
        """Tries one table of an extract on its source. `pipeline` holds settings that need not be saved."""
        from tracemill.pipelines.extract.probe import table_problems

        warnings: list[str] = []
        context = replace(self._project.pipeline_context, warn=warnings.append)
        return _findings(table_problems(Extract.model_validate(pipeline), table, context), warnings)

    def try_source(self, document: dict[str, Any], source: str, pattern: str) -> list[str]:
        """Returns the names of a source's tables. `document` holds project settings that need not be saved."""
        with self._draft(document) as draft:
            return [table.name for table in draft.discover(source, pattern)]

    def try_pipeline(self, document: dict[str, Any], pipeline: str) -> Findings:
        """Checks one pipeline. `document` holds project settings that need not be saved."""
        warnings: list[str] = []
        with self._draft(document) as draft:
            context = replace(draft.pipeline_context, warn=warnings.append)
            return _findings(context.runner(pipeline).check(draft.store.snapshot()), warnings)

    def list_files(self, source: str, pattern: str) -> list[str]:
        """Returns the names of a source's files that match the glob `pattern`, oldest first."""
        with self._project.pipeline_context.open_source(source) as opened:
            return [file.name for file in opened.files(pattern)] if isinstance(opened, FileSource) else []

    def sap_model(self, **choices: Any) -> tuple[dict[str, Any], list[str]]:
        """Returns the sections that an SAP template adds for one of the project's sources, and notes."""
        from tracemill.project.starter.sap.existing import model_sections

        return model_sections(context=self._project.pipeline_context, **choices)

    def _draft(self, document: dict[str, Any]) -> Project:
        return Project(self._project.folder, ProjectSettings.model_validate(document))

    def builder(self, task: str, **arguments: Any) -> Any:
        """Reads a file, or previews a draft, for the event-log builder."""
        from tracemill.project.builder.tasks import TASKS

        return TASKS[task](self._project, **arguments)


def _findings(problems: list[str], warnings: list[str]) -> Findings:
    return {"problems": list(map(redact, problems)), "warnings": list(map(redact, dict.fromkeys(warnings)))}


def _plain_layout(layout: TableLayout) -> dict[str, Any]:
    return {**vars(layout), "columns": [{**vars(column), "type": duck_name(column.type)} for column in layout.columns]}


def _time(written: str | None) -> datetime | None:
    return datetime.fromisoformat(written) if written else None


def _stop_if_asked(request: bytes) -> None:
    """Stops on any input. The mere end of the input means that the server was killed, and a run then goes on."""
    if request:
        interrupt_self()


def main(folder: str, command: str) -> None:
    treat_stop_signals_as_ctrl_c()
    gc.freeze()  # Collections, and above all those at exit, need not go through all that was imported.
    # Uploads and pages come first.
    with suppress(psutil.AccessDenied):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    replies = reply_stream()

    def reply(**message: object) -> None:
        with suppress(OSError):  # The server may be gone, and a run goes on without it.
            replies.write(json.dumps(message).encode() + b"\n")
            replies.flush()

    try:
        # Unbuffered, so that a request to stop which follows the arguments stays in the pipe.
        with os.fdopen(0, "rb", buffering=0, closefd=False) as requests:
            arguments = json.loads(requests.readline())
        watch_input(_stop_if_asked)
        # Pydantic turns a stop that comes while it builds a validator into an error of its own.
        with interrupting_on_ctrl_c(lambda: None):
            project = Project.open(folder)
        with project:
            reply(result=getattr(WorkerCommands(project, reply), command)(**arguments))
    except KeyboardInterrupt:
        reply(error=as_plain(RunCancelledError("The server is stopping.")))
    except TracemillError as error:
        reply(error={key: redact(text) for key, text in as_plain(error).items()})
    except Exception:
        sys.exit(redact(traceback.format_exc()))  # It goes to the server's log.


if __name__ == "__main__":
    main(*sys.argv[1:])
