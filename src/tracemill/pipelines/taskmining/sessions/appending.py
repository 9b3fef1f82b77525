"""Finds the new events that only continue open sessions, without reading more than the ends of those sessions.

Each stored session is merged with the new events in a short form. That has the events from its user's earliest new one
on, which are usually none, and before them one stand-in that lasts as long as the session. So repeats are dropped and
sessions are cut just as if it were whole.
"""

from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.duck import quote_identifiers
from tracemill.pipelines.taskmining.columns import cells
from tracemill.pipelines.taskmining.intake.parcels import REREAD
from tracemill.pipelines.taskmining.sessions.merging import REOPENED, merge
from tracemill.pipelines.taskmining.sorted_arrays import flat, numbers, spread
from tracemill.pipelines.taskmining.tables import SESSION
from tracemill.store.tables import parquet
from tracemill.store.tables.staging import Matching, StagedTable

_KEY = quote_identifiers(SESSION)


@dataclass(frozen=True)
class Appending:
    continuing: pa.Table
    """The events that follow the last stored one of an open session, as they are to be stored."""
    beginning: pa.Table
    """The events of the same users that make up new sessions."""
    others: pa.Table
    """The arrivals of all other users, whose sessions must be read whole: they have no open one, or a late event."""


def sort_out(
    db: duck.Connection, arrived: pa.Table, near: str, raw: list[StagedTable], gap: timedelta, max_rows: int
) -> Appending:
    """Sorts out the arrivals, given a query for the stored sessions `near` them and the tables of `raw` events."""
    nothing = arrived.slice(0, 0)
    db.register("_arriving", arrived.select(["UserId", "TimestampUTC", REREAD]))
    db.execute(f"""
        create or replace temp table _ends as
        from ({near}) join (
            select UserId, min(TimestampUTC) as since from _arriving group by UserId having not bool_or({REREAD})
        ) using (UserId)
        qualify bool_or(not Archived) over (partition by UserId)""")
    if not duck.value(db, "select count(*) from _ends"):
        return Appending(nothing, nothing, arrived)
    _read_overlap(db, raw, max_rows)
    stored = db.sql(f"""
        select *, false as {REOPENED} from (
            from _overlap semi join _ends using (UserId)
            union all by name
            select {_KEY}, SessionDerived, SessionStartUTC as TimestampUTC, SessionId || SessionDerived as Id,
                (epoch_us(EndUTC) - epoch_us(SessionStartUTC)) / 1e6 as Duration, 1::bigint as Seq, Seq as Arrival
            from _ends where SessionStartUTC < since)""").to_arrow_table()
    tried = _of_users(db, arrived, "from _ends")
    events, replaced = merge(db, stored, arrived.filter(tried), gap) if tried.true_count else (nothing, nothing)
    if not len(events):
        return Appending(nothing, nothing, arrived.filter(pc.invert(tried)))

    events, stored_count = _numbered_on(db, events)
    _find_late_users(db, events, replaced)
    in_time = pc.invert(_of_users(db, events, "from _late"))
    return Appending(
        continuing=events.filter(pc.and_(in_time, pc.greater(events["Seq"], stored_count).fill_null(False))),
        beginning=events.filter(pc.and_(in_time, stored_count.is_null())),
        others=arrived.filter(pc.or_(pc.invert(tried), _of_users(db, arrived, "from _late"))),
    )


def _read_overlap(db: duck.Connection, raw: list[StagedTable], max_rows: int) -> None:
    """Reads the stored events that are no older than a new one of their user, for as many users as fit in memory."""
    overlapping = "from _ends where EndUTC >= since"
    earliest = duck.value(db, f"select min(since) {overlapping}")
    recent = []
    for table in raw:
        files = table.candidates([Matching(SESSION, overlapping)]) if earliest else []
        # Files of earlier releases have no bounds for the time.
        files = [file for file in files if file.bounds.get("TimestampUTC", (None, earliest))[1] >= earliest]
        recent.append(f"from {parquet.scan(files, table.schema)}")
    db.execute(f"""
        create or replace temp table _overlap as
        select events.* from ({" union all by name ".join(recent)}) events join ({overlapping}) using ({_KEY})
        where TimestampUTC >= since""")
    db.execute(f"""
        delete from _ends where UserId in (
            select UserId from _overlap group by UserId
            qualify sum(count(*)) over (order by count(*), UserId) > {max_rows})""")


def _numbered_on(db: duck.Connection, events: pa.Table) -> tuple[pa.Table, pa.Array]:
    """Returns the events with their `Seq` in the whole session, and for each how many its session has stored."""
    starts = flat(pc.equal(events["Seq"], 1))
    db.register("_pieces", events.select(SESSION).filter(starts).append_column("n", numbers(starts.true_count)))
    known = db.sql(f"""
        select EventCount, coalesce(EventCount - coalesce(read, 0) - (SessionStartUTC < since)::int, 0) as left_out
        from _pieces left join _ends using ({_KEY})
        left join (select {_KEY}, count(*) as read from _overlap group by all) using ({_KEY})
        order by n""").to_arrow_table()
    seq = pc.add(events["Seq"], spread(flat(known["left_out"]), starts))
    return events.drop_columns("Seq").append_column("Seq", seq), spread(flat(known["EventCount"]), starts)


def _find_late_users(db: duck.Connection, events: pa.Table, replaced: pa.Table) -> None:
    """Lists in `_late` the users for whom anything changes but the ends of open sessions."""
    placed = (*SESSION, "Seq", "Id", "TimestampUTC")
    db.register("_placed", events.select(placed).append_column("seconds", cells(events, "Duration")))
    db.register("_changed", replaced)
    db.execute(f"""
        create or replace temp table _late as
        select UserId from _changed anti join _pieces using ({_KEY})
        union select UserId from _ends semi join _changed using ({_KEY}) where Archived
        union select UserId from _overlap semi join _changed using ({_KEY})
            left join (select *, true as stays from _placed) using ({quote_identifiers(placed)})
            where stays is null or seconds is distinct from Duration""")


def _of_users(db: duck.Connection, events: pa.Table, users: str) -> pa.BooleanArray:
    listed = db.sql(f"select distinct UserId {users}").to_arrow_table()
    return flat(pc.is_in(events["UserId"], flat(listed.column(0))))
