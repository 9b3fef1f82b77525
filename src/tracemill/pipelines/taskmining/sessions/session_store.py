"""Keeps raw events in whole sessions: open ones in the live table, ended ones in the history table.

An ended session lies in one file, so that any set of the history's files is a batch. An open one may lie in many,
because a delta only appends its new events.
"""

import itertools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.duck import quote_identifiers, quote_literal
from tracemill.pipelines.taskmining.columns import STOPPED, USUAL, cells
from tracemill.pipelines.taskmining.intake.arrivals import EVENT_BYTES
from tracemill.pipelines.taskmining.intake.parcels import ARRIVAL_NUMBER, REREAD
from tracemill.pipelines.taskmining.intake.screening import CONTENT_HASH, ROW
from tracemill.pipelines.taskmining.sessions.appending import sort_out
from tracemill.pipelines.taskmining.sessions.merging import REOPENED, merge
from tracemill.pipelines.taskmining.sessions.regrouping import holding, regrouped
from tracemill.pipelines.taskmining.sorted_arrays import spread, where
from tracemill.pipelines.taskmining.tables import HISTORY, LIVE, SESSION, SESSIONS, STORED, found_by
from tracemill.store.runs.run import Run
from tracemill.store.tables.parquet import DataFile, reader
from tracemill.store.tables.staging import Matching

ROWS_IN_MEMORY = 500_000
_ROWS_PER_FILE = 250_000
# Merging holds the stored and the new events, and copies of them.
_COPIES_IN_MERGING = 3
# Sessions time out together, at this many moments per timeout, because moving any rewrites much of the live table.
_ARCHIVINGS_PER_TIMEOUT = 48
_KEY = quote_identifiers(SESSION)
_ENDS = "TimestampUTC + to_microseconds(coalesce(Duration * 1e6, 0)::bigint)"
_NO_ARRIVALS = pa.schema(
    [*USUAL, (CONTENT_HASH, pa.binary()), (ARRIVAL_NUMBER, pa.int64()), (ROW, pa.int64()), (REREAD, pa.bool_())]
).empty_table()


class SessionStore:
    """The staged tables of raw events and sessions.

    The temporary table `_outdated_sessions` collects the sessions that were replaced, removed or created, but not
    those that were only appended to.
    """

    def __init__(self, run: Run, gap: timedelta, timeout: timedelta) -> None:
        self._run = run
        self._db = run.db
        self.gap = gap
        self.ended_before = _rounded_down(datetime.now(UTC) - timeout, timeout / _ARCHIVINGS_PER_TIMEOUT)
        self._appended: list[DataFile] = []
        self.tables = {name: run.amend(name, found_by=found_by(name)) for name in STORED}
        for name, table in self.tables.items():
            table.write(STORED[name].empty_table())
        for name in ("_outdated_sessions", "_stopped_sessions"):
            self._db.execute(f"create temp table {name} as select {_KEY} from {self.sessions} limit 0")

    @property
    def sessions(self) -> str:
        return self.tables[SESSIONS].all_rows

    @property
    def bytes_per_row(self) -> int:
        """The memory that one event takes while it is processed."""
        return int(150 + self._run.state.get(EVENT_BYTES, 0))

    @property
    def bytes_to_merge(self) -> int:
        """The memory that one event takes while it is merged."""
        return _COPIES_IN_MERGING * self.bytes_per_row

    @property
    def rows_in_memory(self) -> int:
        return self._run.memory.in_arrow(self.bytes_to_merge, at_most=ROWS_IN_MEMORY)

    @property
    def rows_per_file(self) -> int:
        return self._run.memory.in_arrow(2 * self.bytes_per_row, at_most=_ROWS_PER_FILE)

    def adopt(self, files: Iterable[tuple[str, Path]]) -> None:
        """Takes files of new sessions that are near no stored one, each with the name of its table."""
        for table, file in files:
            self.tables[table].adopt(file)
        self._db.execute(f"insert into _outdated_sessions select {_KEY} from {self.tables[SESSIONS].new_rows}")
        for staged in self.tables.values():
            staged.settle()

    def add(self, slices: Iterable[pa.Table]) -> None:
        for events in slices:
            self._db.register("_arrived", events)
            gap = f"to_microseconds({self.gap // timedelta(microseconds=1)})"
            # Nearness also finds a repeat that names another session than its first copy did.
            near = f"""
                with spans as (
                    select UserId, SessionId, min(TimestampUTC) as first, max({_ENDS}) as last
                    from _arrived group by UserId, SessionId, epoch_us(TimestampUTC) // 3600000000
                )
                select s.* from {self.sessions} s semi join spans using (UserId, SessionId)
                union
                select s.* from {self.sessions} s semi join spans
                    on s.UserId = spans.UserId and last >= SessionStartUTC - {gap} and first <= EndUTC + {gap}
                where EndUTC + {gap} >= (select min(first) from spans)"""
            others = self._append(near, events)
            if len(others):
                self._db.register("_arrived", others)
                self._rebuild(near, others)

    def take_appended(self) -> list[DataFile]:
        """Returns the files of the events that were appended to open sessions since the last call."""
        appended, self._appended = self._appended, []
        return appended

    def reopen(self, which: str, *, keeping: str = "true") -> None:
        """Rebuilds the sessions that meet the SQL condition `which`, from those of their events that meet `keeping`."""
        self._rebuild(f"select * from {self.sessions} where {which}", _NO_ARRIVALS, keeping=keeping)

    def remove(self, which: str) -> int:
        """Removes the sessions that meet the SQL condition `which`, and returns how many events they had."""
        self._db.execute(f"create or replace temp table _replaced as from {self.sessions} where {which}")
        events = duck.value(self._db, "select coalesce(sum(EventCount), 0)::bigint from _replaced")
        if events:
            self._supersede(outdated=True)
        return int(events)

    def archive(self) -> str:
        """Moves the sessions that have ended into the history table, and returns a query for them.

        What was derived from them stays as it is.
        """
        db, moved = self._db, "from _replaced"
        db.execute(f"""
            create or replace temp table _replaced as from {self.sessions} where not Archived and (
                EndUTC < {quote_literal(self.ended_before.isoformat())}
                or ({_KEY}) in (select ({_KEY}) from _stopped_sessions))""")
        if duck.value(db, f"select count(*) {moved}"):
            sources = holding(self.tables[LIVE], moved, self.rows_in_memory)
            for files in regrouped(self._run, moved, sources, self.rows_in_memory):
                self._run.raise_if_stopped()
                self._store(db.sql(f"from {reader(files)} order by {_KEY}, Seq").to_arrow_table())
            self._supersede(outdated=False)
        return moved

    def _append(self, near: str, arrived: pa.Table) -> pa.Table:
        """Stores the events of the users whose open sessions just go on, and returns the others."""
        db, live, sessions = self._db, self.tables[LIVE], self.tables[SESSIONS]
        found = sort_out(db, arrived, near, [live, self.tables[HISTORY]], self.gap, self.rows_in_memory)
        if len(found.continuing):
            live.write(found.continuing)
            self._appended += live.added
            facts = (*SESSION, "SystemUser", "TimestampUTC", "Duration", "Seq", "EventType")
            db.register("_facts", pa.table({name: cells(found.continuing, name) for name in facts}))
            db.execute(f"""
                create or replace temp table _continued as
                select {_KEY}, min(SystemUser) as account, max({_ENDS}) as ended, max(Seq) as events,
                    arg_max(EventType = {quote_literal(STOPPED)}, Seq) as stopped
                from _facts group by {_KEY}""")
            sessions.write_query(f"""
                select {_KEY}, least(SystemUser, account) as SystemUser, greatest(EndUTC, ended) as EndUTC,
                    events as EventCount, SessionDerived, Archived
                from {sessions.old_rows} join _continued using ({_KEY})""")
            sessions.supersede(Matching(SESSION, "from _continued"))
            db.execute(f"insert into _stopped_sessions select {_KEY} from _continued where stopped")
        db.from_arrow(self._store(found.beginning).select(SESSION)).insert_into("_outdated_sessions")
        for table in self.tables.values():
            table.settle()
        return found.others

    def _rebuild(self, sessions: str, arrived: pa.Table, *, keeping: str | None = None) -> None:
        db = self._db
        db.execute("create or replace temp table _replaced as from _outdated_sessions limit 0")
        for stored, own in self._in_groups(sessions, arrived, keeping or "true"):
            stored = stored.append_column(REOPENED, pa.repeat(keeping is not None, len(stored)))
            events, replaced = merge(db, stored, own, self.gap) if len(stored) or len(own) else (own, own)
            if len(events):
                db.from_arrow(replaced).insert_into("_replaced")
                db.from_arrow(self._store(events).select(SESSION)).insert_into("_outdated_sessions")
        if keeping is not None:
            db.execute(f"insert into _replaced select {_KEY} from _near")
        self._supersede(outdated=True)

    def _in_groups(
        self, sessions: str, arrived: pa.Table, keeping: str = "true"
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yields the stored events of `sessions` and the new events, for as many users at a time as fit in memory."""
        db = self._db
        db.execute(f"""
            create or replace temp table _near as
            with near as ({sessions}), users as (
                select UserId, sum(sum(EventCount)) over (order by UserId) // {self.rows_in_memory} as part
                from near group by UserId
            )
            select {_KEY}, part::bigint as part from near join users using (UserId)""")
        parts = db.sql("select part, list(distinct UserId) from _near group by part order by part").fetchall()
        for number, (part, users) in enumerate(parts or [(0, [])], 1):
            self._run.raise_if_stopped()
            wanted = Matching(SESSION, f"select {_KEY} from _near where part = {part}")
            both = " union all by name ".join(f"from {self.tables[name].matching(wanted)}" for name in (LIVE, HISTORY))
            stored = db.sql(f"from ({both}) where {keeping}").to_arrow_table()
            theirs = pc.is_in(arrived["UserId"], pa.array(users, pa.string()))
            # The last group also takes the users who have nothing stored.
            yield stored, arrived if number >= len(parts) else arrived.filter(theirs)
            arrived = arrived.filter(pc.invert(theirs))

    def _store(self, events: pa.Table) -> pa.Table:
        """Writes whole sessions, given in order, and returns their rows of `Sessions`."""
        if not len(events):
            return STORED[SESSIONS].empty_table()
        for name, rows in session_tables(self._db, events, self.ended_before, self.rows_per_file):
            self.tables[name].write(rows)
        return rows

    def _supersede(self, *, outdated: bool) -> None:
        replaced = f"select {_KEY} from _replaced"
        for table in self.tables.values():
            table.supersede(Matching(SESSION, replaced))
            table.settle()
        if outdated:
            self._db.execute(f"insert into _outdated_sessions {replaced}")


def session_tables(
    db: duck.Connection, events: pa.Table, ended_before: datetime, rows_per_file: int
) -> Iterator[tuple[str, pa.Table]]:
    """Yields the files that store whole sessions, given in order, each with its table's name. `Sessions` comes last."""
    starts = pc.equal(events["Seq"], 1)
    facts = {name: cells(events, name) for name in (*SESSION, "SystemUser", "TimestampUTC", "Duration", "Seq")}
    stopped = pc.is_in(events["EventType"], pa.array([STOPPED]))
    number = pc.cumulative_sum(starts.cast(pa.int64()))
    db.register("_facts", pa.table(facts | {"stopped": stopped, "number": number, "derived": events["SessionDerived"]}))
    sessions = db.sql(f"""
        select any_value(SessionStartUTC), any_value(UserId), any_value(SessionId), min(SystemUser),
            max({_ENDS}) as ended, count(*), any_value(derived),
            arg_max(stopped, Seq) or ended < {quote_literal(ended_before.isoformat())}
        from _facts group by number order by number""").to_arrow_table()
    sessions = sessions.rename_columns(STORED[SESSIONS].names).cast(STORED[SESSIONS])
    archived = spread(sessions["Archived"].combine_chunks(), starts)
    for name, own in ((HISTORY, archived), (LIVE, pc.invert(archived))):
        for part in whole_sessions(events.filter(own) if own.false_count else events, rows_per_file):
            yield name, part
    yield SESSIONS, sessions


def _rounded_down(time: datetime, step: timedelta) -> datetime:
    return time - (time - datetime.fromtimestamp(0, UTC)) % step if step else time


def whole_sessions(events: pa.Table, max_rows: int) -> Iterator[pa.Table]:
    """Yields slices of at most `max_rows`, cut between sessions. A larger session is a slice by itself."""
    begin = 0
    for start, end in itertools.pairwise([*where(pc.equal(events["Seq"], 1)).to_pylist(), len(events)]):
        if end - begin > max_rows and start > begin:
            yield events[begin:start]
            begin = start
    if begin < len(events):
        yield events[begin:]
