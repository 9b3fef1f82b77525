"""Opens the tables and queries that a log's settings name."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from tracemill import duck
from tracemill.errors import DataError
from tracemill.pipelines.eventlog.cases import AttributeRows
from tracemill.pipelines.eventlog.delta.baseline import Baseline, FileChanges
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.pipelines.eventlog.rows import InputRows
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.protocol import PipelineContext
from tracemill.store.snapshot import Snapshot, TableName, explaining_query_errors


class Inputs:
    def __init__(
        self, log: EventLog, db: duck.Connection, context: PipelineContext, published: Snapshot, *, dry: bool = False
    ) -> None:
        """Makes the log's tables and views readable in `db`. With `dry`, entries have their columns and no rows."""
        self._log, self._db, self._context = log, db, context
        self._rows = partial(InputRows, db, published, views=log.views, dry=dry)
        published.expose(db, {published.find(*table) for table in log.inputs()})
        for name, query in log.views.items():
            with explaining_query_errors(f"view {name}"):
                db.sql(query).create_view(name)

    def entries(
        self, baseline: Baseline | None = None, files: Mapping[TableName, FileChanges] = {}
    ) -> list[MappedEntry]:
        """Maps each entry. If its new `files` write times as those of the `baseline` did, no others are examined."""
        entries = []
        for n, entry in enumerate(self._log.events):
            rows = self._rows(entry, relation=f"_entry{n}", place=f"events entry {n + 1}")
            mapping = partial(
                MappedEntry,
                self._db,
                entry=entry,
                number=n,
                conventions=entry.time_spelling(self._log.views, self._context),
            )
            if baseline and rows.tracked_table and (own := files.get(rows.tracked_table)):
                with suppress(DataError):  # These files alone may not tell the day from the month.
                    mapped = mapping(rows.in_files([*own.kept[-1:], *own.added], "sample")).over(rows)
                    if mapped.tracked_table and mapped.signature == baseline.signatures[n]:
                        entries.append(mapped)
                        continue
            entries.append(mapping(rows))
        return entries

    def case_attributes(self) -> list[AttributeRows]:
        return [
            (entry, self._rows(entry, relation=f"_attributes{n}", place=f"case_attributes entry {n + 1}"))
            for n, entry in enumerate(self._log.case_attributes)
        ]
