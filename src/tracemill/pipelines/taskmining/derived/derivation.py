"""Brings the derived tables in line with the stored sessions, batch by batch."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from tracemill import duck
from tracemill.duck import quote_identifiers, quote_literal
from tracemill.engine.engine import Engine, started
from tracemill.pipelines.protocol import PipelineContext, fingerprint
from tracemill.pipelines.taskmining.derived import extension, workforce
from tracemill.pipelines.taskmining.derived.batch import Batch
from tracemill.pipelines.taskmining.derived.checkpoints import CHECKPOINTS_SCHEMA
from tracemill.pipelines.taskmining.intake.spellings import SPELLINGS
from tracemill.pipelines.taskmining.rules.settings import id_of
from tracemill.pipelines.taskmining.sessions.regrouping import holding, regrouped
from tracemill.pipelines.taskmining.sessions.session_store import SessionStore
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.pipelines.taskmining.tables import (
    BUSINESS_EVENTS_SCHEMA,
    CHECKPOINTS,
    DERIVED,
    HISTORY,
    LABELED,
    LIVE,
    SESSION,
    TASKS_SCHEMA,
    found_by,
)
from tracemill.store.runs.run import Run
from tracemill.store.tables.parquet import DataFile, grouped, scan
from tracemill.store.tables.staging import Matching

# Larger batches are no faster, and each worker holds one.
_ROWS_PER_BATCH = 500_000
_WORKERS = min(os.cpu_count() or 1, 8)
_KEY = quote_identifiers(SESSION)
# In the run's state: true if no derived file holds a value in its Parquet dictionaries that its rows do not have.
_COMPACT_DICTIONARIES = "compact_dictionaries"
# In the run's state: the fingerprint of all that the checkpoints were derived with.
_CHECKPOINTS_BY = "checkpoints_by"


class Derivation:
    def __init__(self, pipeline: TaskMining, run: Run, stored: SessionStore, context: PipelineContext) -> None:
        self._pipeline = pipeline
        self._run = run
        self._stored = stored
        self._zone = context.timezone
        self._engine = context.engine
        self._stage = run.replace if run.full else run.amend
        self._tables = {name: self._stage(name, found_by=found_by(name)) for name in DERIVED}
        # Other rules, or another release's built-in ones, would not give the stored rows that an extension replaces.
        derived_by = fingerprint(pipeline.rules_fingerprint(context), version("tracemill"))
        stage = self._stage if run.state.get(_CHECKPOINTS_BY) == derived_by else run.replace
        self._tables[CHECKPOINTS] = stage(CHECKPOINTS, found_by=found_by(CHECKPOINTS))
        run.state[_CHECKPOINTS_BY] = derived_by
        for name, schema in (DERIVED | {CHECKPOINTS: CHECKPOINTS_SCHEMA}).items():
            self._tables[name].write(schema.empty_table())
        if run.full and run.erased_by and not run.state.get(_COMPACT_DICTIONARIES):
            run.erase_history()  # The files that this run replaces must not stay for a rollback.
        if not any(table.files for table in self._tables.values()):
            run.state[_COMPACT_DICTIONARIES] = True

    def purge_old_dictionaries(self) -> None:
        """Rewrites the files of version 0.1.0 once, if anything was ever erased from the pipeline.

        That version left values of other rows in a file's dictionaries, where they outlived their erasure.
        """
        if not self._run.erased_by or self._run.state.get(_COMPACT_DICTIONARIES):
            return
        for table in self._tables.values():
            files = table.files
            table.supersede(Matching(SESSION, f"select distinct {_KEY} from {table.all_rows}"))
            for file in files:
                self._run.raise_if_stopped()
                table.write_query(f"from {scan([file], table.schema)}")
            table.settle()
        self._run.erase_history()
        self._run.state[_COMPACT_DICTIONARIES] = True

    def list_rules(self) -> None:
        """Stages the lists of tasks and business events. A removed rule stays until a full run, as its instances do."""
        tasks = [(id_of(name), name, task.description) for name, task in self._pipeline.tasks.items()]
        events = [(id_of(name), name) for name in self._pipeline.business_events]
        for name, schema, rows in (("Tasks", TASKS_SCHEMA, tasks), ("Business_Events", BUSINESS_EVENTS_SCHEMA, events)):
            table = self._stage(name, key=schema.names[:1])
            table.write(pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema))
            table.supersede(Matching(table.key, f"from {table.new_rows}"))

    def update(self, *, everything: bool) -> bool:
        """Derives all sessions, or those that have changed since the last call. Returns False if there were none."""
        db = self._run.db
        if everything:
            db.execute(f"insert into _outdated_sessions select {_KEY} from {self._stored.sessions}")
        appended = self._stored.take_appended()
        extended = self._choose_extended(appended)
        redone = duck.value(db, "select count(*) from _outdated_sessions")
        if not (redone or extended):
            return False
        replaced: list[tuple[str, Matching]] = []
        with self._started_engine() as engine:
            if redone:
                replaced += self._redo(engine, everything=everything)
            if extended:
                replaced += self._extend(engine, appended)
        for name, table in self._tables.items():
            table.supersede(*(rows for of, rows in replaced if of == name))
            table.settle()
        if extended:
            db.execute(f"insert into _outdated_sessions select {_KEY} from _extended_sessions")
        self._count_overlaps_once()
        db.execute("delete from _outdated_sessions")
        return True

    def drop_checkpoints(self, sessions: str) -> None:
        """Drops the checkpoints of the sessions that the query `sessions` gives, which have ended."""
        self._tables[CHECKPOINTS].supersede(Matching(SESSION, sessions))
        self._tables[CHECKPOINTS].settle()

    @property
    def _rows_per_batch(self) -> int:
        """The number of events in a batch, chosen so that two batches fit in memory at once."""
        return self._run.memory.in_arrow(2 * self._stored.bytes_per_row, at_most=_ROWS_PER_BATCH)

    @property
    def _rows_per_job(self) -> int:
        return min(self._pipeline.batch_rows, self._rows_per_batch)

    def _job_settings(self, files: list[Path]) -> dict[str, Any]:
        return {"files": files, "rules": self._pipeline, "zone": self._zone, "spellings": self._run.state[SPELLINGS]}

    def _choose_extended(self, appended: list[DataFile]) -> bool:
        """Sorts the sessions with appended events into `_extended_sessions` and `_outdated_sessions`.

        Returns whether any is to be extended.
        """
        if not appended:
            return False
        db, events = self._run.db, scan(appended, self._stored.tables[LIVE].schema)
        db.execute(f"""
            create or replace temp table _continued as
            select distinct {_KEY} from {events} anti join _outdated_sessions using ({_KEY})""")
        extensible = extension.extensible("from _continued", self._tables[CHECKPOINTS], events)
        db.execute(f"create or replace temp table _extended_sessions as {extensible}")
        db.execute(f"insert into _outdated_sessions from _continued anti join _extended_sessions using ({_KEY})")
        return bool(duck.value(db, "select count(*) from _extended_sessions"))

    def _extend(self, engine: Engine, appended: list[DataFile]) -> list[tuple[str, Matching]]:
        """Writes the new rows of the extended sessions, and returns those that they replace, by table."""
        sessions, checkpoints = "from _extended_sessions", self._tables[CHECKPOINTS]
        parts = [(checkpoints.candidates([Matching(SESSION, sessions)]), checkpoints.schema, False)]
        parts.append((appended, self._stored.tables[LIVE].schema, True))
        sources = (
            f"(select *, {is_new} as {extension.APPENDED} from {scan(group, schema)})"
            for files, schema, is_new in parts
            for group in grouped(files, self._rows_per_batch)
        )
        groups = regrouped(self._run, sessions, sources, self._rows_per_job)
        jobs = [extension.Extension(**self._job_settings(files)) for files in groups]
        return list(extension.write_results(engine.perform(jobs), self._tables, sessions))

    def _redo(self, engine: Engine, *, everything: bool) -> list[tuple[str, Matching]]:
        """Writes all rows of the outdated sessions, and returns those that they replace, by table."""
        labeled, outdated = self._tables[LABELED], Matching(SESSION, "from _outdated_sessions")
        chosen = f"{self._stored.sessions} semi join _outdated_sessions using ({_KEY})"
        counts = f"select coalesce(sum(EventCount), 0), count(*) filter (EventCount > {self._pipeline.batch_rows})"
        ((events, oversized),) = self._run.db.sql(f"{counts} from {chosen}").fetchall()
        if oversized:
            self._run.warn(f"{oversized:,} sessions have more than `batch_rows` events. Each is a batch by itself.")
        expected = labeled.rows_written + events
        batches = [
            *self._ended_batches(None if everything else outdated),
            *self._open_batches(f"from {chosen} where not Archived"),
        ]
        for written in engine.perform(batches):
            for table, file in written:
                self._tables[table].adopt(file)
            self._run.report(labeled.name, labeled.rows_written, expected)
        return [(name, outdated) for name in self._tables]

    def _ended_batches(self, only: Matching | None) -> Iterator[Batch]:
        history = self._stored.tables[HISTORY]
        for group in grouped(history.candidates([only]) if only else history.files, self._rows_per_job):
            yield Batch(
                **self._job_settings([file.path for file in group]),
                only=self._sessions_in(group, only) if only else None,
                is_open=False,
                max_rows=self._pipeline.batch_rows,
            )

    def _open_batches(self, sessions: str) -> Iterator[Batch]:
        sources = holding(self._stored.tables[LIVE], sessions, self._rows_per_batch)
        for files in regrouped(self._run, sessions, sources, self._rows_per_job):
            yield Batch(**self._job_settings(files), is_open=True, max_rows=self._pipeline.batch_rows)

    def _sessions_in(self, files: list[DataFile], wanted: Matching) -> pa.Table:
        starts = [bound for file in files for bound in file.bounds["SessionStartUTC"]]
        span = " and ".join(quote_literal(bound.isoformat()) for bound in (min(starts), max(starts)))
        return self._run.db.sql(f"from ({wanted.values}) where SessionStartUTC between {span}").to_arrow_table()

    def _started_engine(self) -> AbstractContextManager[Engine]:
        side_by_side = self._run.memory.in_arrow(self._rows_per_batch * self._stored.bytes_per_row, at_most=_WORKERS)
        return started(self._engine, self._run, side_by_side=side_by_side)

    def _count_overlaps_once(self) -> None:
        """Recomputes active time where a person's sessions overlap, since a batch sees each session alone."""
        db, table = self._run.db, self._tables["Active_Time"]
        # Sessions that overlap, directly or through others, make one shift.
        events_per_part = 2 * self._rows_per_batch
        db.execute(f"""
            create or replace temp table _shared as
            with marked as (
                select *, SessionStartUTC >= max(EndUTC) over before as apart
                from {self._stored.sessions} semi join _outdated_sessions using (UserId)
                window before as (
                    partition by UserId order by SessionStartUTC, SessionId
                    rows between unbounded preceding and 1 preceding
                )
            ), shifts as (
                select *, count_if(apart is not false) over so_far as shift
                from marked window so_far as (partition by UserId order by SessionStartUTC, SessionId)
            ), wanted as (
                select UserId, shift, min(SessionStartUTC) as began, sum(EventCount) as events
                from shifts left join (select distinct *, true as outdated from _outdated_sessions) using ({_KEY})
                group by UserId, shift having count(*) > 1 and bool_or(outdated)
            )
            select {_KEY}, part from shifts join (
                select *, (sum(events) over (order by began, UserId, shift) // {events_per_part})::bigint as part
                from wanted
            ) using (UserId, shift)""")
        for (part,) in db.sql("select distinct part from _shared").fetchall():
            events = self._tables[LABELED].matching(Matching(SESSION, f"from _shared where part = {part}"))
            once = workforce.counted_once(events)
            table.write_query(workforce.active_time(once, self._pipeline, self._zone))
        table.supersede(Matching(SESSION, "from _shared"))
        table.settle()
