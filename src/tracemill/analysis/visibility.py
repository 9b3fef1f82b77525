"""Decides who may see what, and records each access to data about people. No other module makes that decision."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from tracemill import duck
from tracemill.analysis.desktop.totals import Scope
from tracemill.analysis.exports import export, export_log
from tracemill.analysis.process.filters import Filter
from tracemill.analysis.process.listings import TABLES
from tracemill.analysis.process.log import Log
from tracemill.analysis.process.published import PerPersonError, PublishedLog
from tracemill.analysis.process.selection import Row, Selection
from tracemill.analysis.process.timeline import Step
from tracemill.errors import PermissionDeniedError
from tracemill.pipelines.eventlog.desktop_data import STATE_KEY, TABLE_SUFFIX, WithoutDesktops
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.protocol import PipelineT
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.store import sql_sandbox
from tracemill.store.catalog.run_history import RunRecord
from tracemill.store.records import audit
from tracemill.store.records.accounts import Account
from tracemill.store.snapshot import Snapshot
from tracemill.store.sql_parsing import named_tables
from tracemill.store.store import Store

T = TypeVar("T")


class VisibilitySettings(Protocol):
    """The part of a project's settings that visibility depends on."""

    @property
    def timezone(self) -> str: ...
    def pipelines_of(self, settings_class: type[PipelineT]) -> dict[str, PipelineT]: ...
    def run_order(self) -> list[str]: ...
    def matching(self, published: Snapshot) -> Snapshot: ...
    def personal(self, published: Snapshot) -> set[str]: ...
    def event_log(self, name: str) -> str: ...
    def task_mining(self, name: str) -> TaskMining: ...


@dataclass(frozen=True, kw_only=True)
class Visibility:
    """What one account may see of the tables that are published at one instant.

    A pipeline is personal if its publication records desktop data among its origins, or if its next one will.
    Everyone may open a personal event log without its desktop data, if its publication has tables for that.
    """

    account: Account
    settings: VisibilitySettings
    store: Store
    ever_personal: Callable[[], set[str]]
    """Returns the pipelines that have ever run on desktop data. Their errors and warnings outlast their tables."""
    with_meta: bool = False
    """Whether the published tables include the schema `meta`."""
    is_audited: bool = True
    """It is not for Python and the command line, which can read the project's folder anyway."""

    @property
    def sees_personal_data(self) -> bool:
        """Whether the account may see rows about people. Every rule below depends on the role through this alone."""
        return self.account.role == "admin"

    @cached_property
    def published(self) -> Snapshot:
        """All that the pipelines have published under their present types. Call `authorize` before showing rows."""
        return self.settings.matching(self._snapshot)

    @cached_property
    def visible(self) -> Snapshot:
        """The published tables that the account may read as they are."""
        return self.published if self.sees_personal_data else self.published.without(self._personal)

    @property
    def hidden(self) -> set[str]:
        """The pipelines of which the account may see no row, not even through `open_log`."""
        return set() if self.sees_personal_data else self._personal - self._without_desktops.keys()

    @property
    def meta_tables(self) -> list[str]:
        """The tables of the schema `meta` that the account may query."""
        return ["runs", "locks", "audit"] if self.sees_personal_data else ["runs", "locks"]

    def authorize(
        self, pipelines: Iterable[str], action: str, detail: str = "", *, audited_every: timedelta | None = None
    ) -> None:
        """Records an access to the personal ones among `pipelines`, or refuses it with PermissionDeniedError.

        `detail` goes into the audit trail, so it must not name a person. With `audited_every`, the account's repeats
        of the same access within that time share one entry.
        """
        requested = set(map(str.lower, pipelines))
        for name in sorted(name for name in self._personal if name.lower() in requested):
            if not self.sees_personal_data:
                raise PermissionDeniedError(self._refusal(name))
            entry = {"account": self.account.name, "action": action, "pipeline": name, "detail": detail}
            if not (audited_every and audit.has_recent(self.store.catalog, audited_every, **entry)):
                self.record(action, name, detail)

    def authorize_log(self, name: str, action: str, detail: str = "") -> None:
        """Like `authorize`, for a caller that reads the rows through `open_log` alone."""
        if self.sees_personal_data or name.lower() not in map(str.lower, self._without_desktops):
            self.authorize([name], action, detail)

    def record(self, action: str, pipeline: str, detail: str = "") -> None:
        """Adds an entry to the audit trail, in the account's name."""
        if self.is_audited:
            audit.record(self.store.catalog, account=self.account.name, action=action, pipeline=pipeline, detail=detail)

    def redact_run(self, run: RunRecord) -> RunRecord:
        """Returns the run without its error and warnings, if those may quote a row that the account may not see."""
        if run.pipeline not in self._hidden_messages:
            return run
        if self.hides_rows_written(run.pipeline):
            run = replace(run, rows_written=0)
        return replace(run, error=run.error and "An admin can see why.", warnings=[])

    def hides_rows_written(self, pipeline: str) -> bool:
        """Returns whether `redact_run` gives 0 for them. They count violations, so a check could ask about desktops."""
        return not self.sees_personal_data and pipeline in self._without_desktops

    def redact_row_counts(self, pipeline: str, tables: dict[str, int]) -> dict[str, int]:
        """Returns the row counts of a pipeline's tables. Those of a log are of the form that the account is shown."""
        if self.sees_personal_data or pipeline not in self._without_desktops:
            return tables
        return {name.removesuffix(TABLE_SUFFIX): rows for name, rows in tables.items() if name.endswith(TABLE_SUFFIX)}

    def redact_notes(self, pipeline: str, notes: list[str]) -> list[str]:
        """Returns the notes of a pipeline's status, or none if they may be about people that it may not see."""
        return notes if self.sees_personal_data or pipeline not in self._personal else []

    def open_log(self, name: str, *, without_desktops: bool = False) -> Log:
        """Opens an event log as the account may see it. Call `authorize_log` first, which records the access.

        With `without_desktops`, an admin gets what a viewer would, in which people can be grouped by.
        """
        settings = self.settings
        name = settings.event_log(name)
        if name in self._without_desktops and (without_desktops or not self.sees_personal_data):
            rest = self._without_desktops[name]
            return Log(Selection(PublishedLog(self.published, name, settings.timezone, without_desktops=rest)))
        if without_desktops and name in self._personal:
            raise PermissionDeniedError(f"The published run of {name} cannot be shown without its desktop data.")
        per_person = all(desktop.privacy.per_person for desktop in settings.pipelines_of(TaskMining).values())
        return Log.open(self.visible, name, settings.timezone, hide_people=name in self._personal and not per_person)

    def using_log(self, name: str, use: Callable[[Log], T], *, without_desktops: bool = False) -> T:
        """Calls `use` with the log, and again without the log's desktop data if it needs to single out people."""
        try:
            return use(self.open_log(name, without_desktops=without_desktops))
        except PerPersonError:
            if not self.can_leave_out_desktops(name):
                raise
        return use(self.open_log(name, without_desktops=True))

    def can_leave_out_desktops(self, name: str) -> bool:
        """Returns whether the event log holds desktop data, and is also published without it."""
        return self.settings.event_log(name) in self._without_desktops

    def log_totals(self) -> dict[str, Row]:
        """Returns the row of `totals` of each log that the account may open, with `without_desktops` added."""
        tables = {name: "totals" for name, run in self.visible.publications.items() if run.type == "eventlog"}
        tables = dict.fromkeys(self._without_desktops, f"totals{TABLE_SUFFIX}") | tables
        with self.published.reading() as db:
            return {
                name: duck.rows(db, f"from {self.published.scan((name, table))}")[0]
                | {"without_desktops": table != "totals"}
                for name, table in tables.items()
                if (name, table) in self.published.pins
            }

    def authorize_timeline(self, steps: Iterable[Step]) -> None:
        """Authorizes the details that a case's timeline takes from the pipelines behind its log."""
        self.authorize({str(step.pipeline) for step in steps if step.lane != "system"}, "page", "timeline")

    @contextmanager
    def open_desktop(self, name: str, detail: str, *, by_person: bool) -> Iterator[Scope]:
        """Opens a task-mining pipeline for totals, over groups no smaller than the account may see."""
        privacy = self.settings.task_mining(name).privacy
        if by_person and not privacy.per_person:
            raise PermissionDeniedError(f"{name} is not broken down by person: `privacy.per_person` is off.")
        if by_person or self.sees_personal_data:
            self.authorize([name], "totals by person" if by_person else "totals of any group size", detail)
        min_group = 1 if self.sees_personal_data else privacy.min_group
        with Scope.open(self.published, name, self.settings.timezone, min_group=min_group) as scope:
            yield scope

    def export(self, name: str, filters: Sequence[Filter], file: Path, noise: float | None = None) -> str | None:
        """Authorizes a download, and writes a table or an event log to a file. Returns the log's `desktop_notice`."""
        pipeline, _, table = name.partition(".")
        if pipeline not in self._without_desktops or (table and table.lower() not in TABLES):
            self.authorize([pipeline], "download", name)
            export(self.visible, name, file, filters, self.open_log, noise)
            return None
        self.authorize_log(pipeline, "download", name)

        def write(log: Log) -> str | None:
            # A name without filters means the table as it is stored, which has the desktop data.
            if log.selection.log.without_desktops:
                export_log(log.filter(*filters), table, file, noise)
            else:
                export(self.visible, name, file, filters, lambda _: log, noise)
            return log.selection.log.desktop_notice

        return self.using_log(pipeline, write)

    def query(self, sql: str, limits: sql_sandbox.Limits, parameters: object = None) -> pa.Table:
        """Runs the account's own SQL on the tables that it may see. One row beyond the limit shows that more exist."""
        published = self.open_tables(sql, self.store.snapshot_for(sql))
        return sql_sandbox.query(published, sql, limits, parameters=parameters or None)

    def open_tables(self, sql: str, published: Snapshot) -> Snapshot:
        """Authorizes a query, and returns the part of `published` on which it may run."""
        named = named_tables(sql)
        personal = self.settings.personal(published)
        if named:
            self.authorize((pipeline for pipeline, _ in named), "query", ", ".join(sorted(map(".".join, named))))
        elif self.sees_personal_data:
            self.authorize(personal, "query", "any table")
        return published if self.sees_personal_data else published.without(personal, runs_of=self._hidden_messages)

    def _refusal(self, name: str) -> str:
        refusal = f"{name} holds desktop data about people, which only admins may open."
        if name in self._without_desktops:
            return f"{refusal} Open it under Processes, where it is shown and downloaded without that data."
        run = self.published.publications.get(name)
        if name in self.settings.pipelines_of(EventLog) and (run is None or STATE_KEY not in run.state):
            return f"{refusal} After its next run, everyone can open whatever it has from other sources."
        return refusal

    @cached_property
    def _without_desktops(self) -> dict[str, WithoutDesktops]:
        """The personal event logs that are also published without their desktop data."""
        logs = self._personal & self.settings.pipelines_of(EventLog).keys() & self.published.publications.keys()
        return {name: rest for name in logs if (rest := WithoutDesktops.of(self.published.publications[name].state))}

    @cached_property
    def _snapshot(self) -> Snapshot:
        return self.store.snapshot(with_meta=self.with_meta)

    @cached_property
    def _personal(self) -> set[str]:
        return self.settings.personal(self._snapshot)

    @cached_property
    def _hidden_messages(self) -> set[str]:
        return set() if self.sees_personal_data else self._personal | self.ever_personal()
