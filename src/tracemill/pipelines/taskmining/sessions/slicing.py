"""Cuts a large load of events into slices that fit in memory.

Any split gives the same sessions. This one goes by day, which clusters the files for later deltas, and within a day by
user. By time alone, every slice would make all sessions under way anew.

An *island* is a stretch of one user's events that no session can reach into or out of. One that touches no stored
session is *new*, and stays whole. Slices of new islands depend on nothing else, so they can be merged side by side.
"""

import itertools
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pyarrow as pa

from tracemill import duck
from tracemill.duck import quote_literal
from tracemill.pipelines.taskmining.intake import spool
from tracemill.pipelines.taskmining.intake.spool import WINDOW_MICROSECONDS, Spool
from tracemill.pipelines.taskmining.sorted_arrays import differs, ranges, where
from tracemill.store.tables import parquet

NEW_SLICES_AT_ONCE = 2

_WINDOWS_A_DAY = 86_400_000_000 // WINDOW_MICROSECONDS
# An island or a user's day stays whole up to this share of a new slice. A larger one is cut between windows,
# and merged slice after slice.
_WHOLE_SHARE = 1 / 5
_PLAN = "slices.parquet"


@dataclass(frozen=True)
class Slice:
    folder: Path
    number: int
    is_new: bool

    def read(self, db: duck.Connection) -> pa.Table:
        """Returns the slice's events, dictionary-encoded."""
        spans = db.sql(
            f"select file, first_row, events from {parquet.reader([self.folder / _PLAN])} "
            f"where is_new = {self.is_new} and slice = {self.number} order by file, first_row"
        ).to_arrow_table()
        bounds = [*where(differs(spans["file"])).to_pylist(), len(spans)]
        by_file = (spans[start:end] for start, end in itertools.pairwise(bounds))
        wanted = ((own["file"][0].as_py(), ranges(own["first_row"], own["events"])) for own in by_file)
        return spool.read(self.folder, wanted)


def slices(db: duck.Connection, arrivals: Spool, stored: str, gap: timedelta, max_rows: int) -> list[Slice]:
    """Plans the slices. `stored` is the SQL for the stored sessions.

    Those that are not new must be merged in order. New ones have up to `max_rows // NEW_SLICES_AT_ONCE` events.
    """
    new_rows = max(1, max_rows // NEW_SLICES_AT_ONCE)
    whole_rows = int(new_rows * _WHOLE_SHARE)
    db.execute(f"create or replace temp table _windows as {_windows(arrivals, stored, gap, whole_rows)}")
    plan = arrivals.folder / _PLAN
    db.execute(f"""
        copy (
            with units as (
                select is_new, UserId, unit, (
                    sum(sum(events)) over (partition by is_new order by unit // {_WINDOWS_A_DAY}, UserId, unit)
                    // (if(is_new, {new_rows}, {max_rows}) - {whole_rows})
                )::bigint as slice
                from _windows group by is_new, UserId, unit
            )
            select is_new, slice, file, first_row, spans.events
            from {arrivals.spans} spans join _windows using (UserId, time_window)
                join units using (is_new, UserId, unit)
            order by is_new, slice
        ) to {quote_literal(plan)} (format parquet);
        drop table _windows""")
    found = db.sql(f"select distinct slice, is_new from {parquet.reader([plan])} order by slice").fetchall()
    return [Slice(arrivals.folder, number, is_new) for number, is_new in found]


def _windows(arrivals: Spool, stored: str, gap: timedelta, whole_rows: int) -> str:
    """Returns a query for each user's windows. Those with the same `unit`, a window's number, stay together."""
    pause = gap // timedelta(microseconds=1)
    day = f"time_window // {_WINDOWS_A_DAY}"
    return f"""
        with spans as not materialized (from {arrivals.spans}),
        stored as not materialized (from {stored}),
        named as (
            select UserId, SessionId, last, is_stored
            from (select UserId, SessionId, max(last) as last from spans where SessionId is not null group by all)
            left join (select distinct UserId, SessionId, true as is_stored from stored) using (UserId, SessionId)
        ), windows as (
            select UserId, time_window, min(first) as first, max(greatest(spans.last, named.last)) + {pause} as reach,
                sum(events) as events, bool_or(is_stored) is true as names_stored
            from spans left join named using (UserId, SessionId) group by UserId, time_window
        ), marked as (
            select *, first > max(reach) over before as apart from windows
            window before as (
                partition by UserId order by time_window rows between unbounded preceding and 1 preceding
            )
        ), placed as (
            select *, max(time_window) filter (apart is not false) over so_far as island
            from marked window so_far as (partition by UserId order by time_window rows unbounded preceding)
        ), islands as (
            select UserId, island, min(first) as first, max(reach) as reach from placed group by UserId, island
            having sum(events) <= {whole_rows} and not bool_or(names_stored)
        ), new as (
            select UserId, island, true as found from islands anti join stored
                on islands.UserId = stored.UserId
                and reach >= epoch_us(SessionStartUTC) and first <= epoch_us(EndUTC) + {pause}
        )
        select UserId, time_window, events, found is true as is_new, case
            when found then island
            when sum(events) over (partition by UserId, found, {day}) <= {whole_rows} then {day} * {_WINDOWS_A_DAY}
            else time_window
        end as unit
        from placed left join new using (UserId, island)"""
