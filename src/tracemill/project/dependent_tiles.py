"""Finds the dashboards' tiles that would stop working if a log lost some of its defined columns."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa

from tracemill.analysis.dashboards.mismatches import Keys, mismatches
from tracemill.analysis.dashboards.settings import Dashboard
from tracemill.duck import quote_identifiers, quote_literal
from tracemill.pipelines.eventlog.kpis.metadata import STATE_KEY, KpiMetadata
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.project.settings import ProjectSettings
from tracemill.store.snapshot import Snapshot, TableName
from tracemill.store.tables.delta import TableVersion


def tiles_broken_by(draft: ProjectSettings, saved: ProjectSettings, published: Snapshot, log: str) -> list[str]:
    """Returns in words each tile, and each dashboard's filters, that needs a column which only `saved` defines."""
    if not (lost := _defined_columns(saved, log) - _defined_columns(draft, log)):
        return []
    reduced = _WithoutColumns(published, log, lost)
    return [
        f"the tile “{dashboard.tiles[int(keys[1])].heading}” on {dashboard.title or name}"
        if keys[0] == "tiles"
        else f"the filters of {dashboard.title or name}"
        for name, dashboard in draft.dashboards.items()
        for keys in dict.fromkeys(_broken(dashboard, draft, published, reduced))
    ]


def _defined_columns(settings: ProjectSettings, log: str) -> set[TableName]:
    """Returns pairs of a table and a column. As in SQL, letter case does not count."""
    pipeline = settings.pipelines_of(EventLog)[log]
    tables = {"cases": pipeline.case_columns(), "events": pipeline.event_columns()}
    return {(table, name.lower()) for table, columns in tables.items() for _, name in columns}


def _broken(
    dashboard: Dashboard, settings: ProjectSettings, published: Snapshot, reduced: "_WithoutColumns"
) -> Iterator[Keys]:
    before, after = (
        [(keys, problem) for keys, _, problem in mismatches(dashboard, data, settings.timezone, settings.pipelines)]
        for data in (published, reduced)
    )
    names = [name for _, name in reduced.lost]
    for keys, problem in after:
        # A tile that has another fault already must not hold up a change that has nothing to do with it.
        is_new = (keys, problem) not in before and any(name in problem.lower() for name in names)
        if is_new or keys not in dict(before):
            yield keys
    for number, tile in enumerate(dashboard.tiles):
        # There a check's name is a value, so the query would still run, and find nothing.
        sql = (tile.sql or "").lower()
        if "check_name" in sql and reduced.log.lower() in sql and any(quote_literal(name) in sql for name in names):
            yield "tiles", number


class _WithoutColumns(Snapshot):
    """The published data as it would be if a log had been built without the `lost` columns."""

    def __init__(self, published: Snapshot, log: str, lost: set[TableName]) -> None:
        publications = dict(published.publications)
        if run := publications.get(log):
            kpis = KpiMetadata.of(run.state)
            kept = {name: column for name, column in kpis.columns.items() if ("cases", name.lower()) not in lost}
            calendar = None if ("cases", "working_seconds") in lost else kpis.calendar
            model = None if ("cases", "deviation_count") in lost else kpis.model
            left = {"columns": kept, "calendar": calendar, "model": model}
            state = kpis.model_copy(update=left).model_dump(mode="json")
            publications[log] = replace(run, state={**run.state, STATE_KEY: state})
        super().__init__(published._folders, publications, published._meta, published.memory.limit)
        self.log, self.lost = log, lost

    def without(self, pipelines: Collection[str], *, runs_of: Collection[str] = ()) -> Snapshot:
        return _WithoutColumns(super().without(pipelines, runs_of=runs_of), self.log, self.lost)

    def version(self, name: TableName) -> TableVersion:
        version = super().version(name)
        kept = [field for field in version.schema if (name[1], field.name.lower()) not in self.lost]
        return replace(version, schema=pa.schema(kept, version.schema.metadata)) if name[0] == self.log else version

    def scan(self, name: TableName, *, positions: bool = False) -> str:
        rows = super().scan(name, positions=positions)
        return rows if positions else f"(select {quote_identifiers(self.version(name).schema.names)} from {rows})"
