"""Merges new events with the stored ones near them: drops repeats, and finds each event's session."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.pipelines.taskmining.columns import RAW, cells
from tracemill.pipelines.taskmining.dictionary_arrays import is_encoded
from tracemill.pipelines.taskmining.intake.parcels import ARRIVAL_NUMBER, REREAD
from tracemill.pipelines.taskmining.intake.screening import CONTENT_HASH, ROW
from tracemill.pipelines.taskmining.sorted_arrays import (
    differs,
    flat,
    following,
    numbers,
    previous,
    ranges,
    repeated,
    run_starts,
    spread,
)
from tracemill.pipelines.taskmining.tables import SESSION
from tracemill.store.tables.types import INSTANT

REOPENED = "__reopened"
"""The column that marks stored events whose session must be rebuilt, although nothing arrived for it."""


def merge(db: duck.Connection, stored: pa.Table, arrived: pa.Table, gap: timedelta) -> tuple[pa.Table, pa.Table]:
    """Returns the events of each session that changed, in order, and the keys of the stored sessions they replace."""
    given = pc.if_else(stored["SessionDerived"], None, stored["SessionId"])
    known = stored.drop_columns("SessionId").append_column("SessionId", given)
    events = pa.concat_tables([known, _with_ids(db, arrived)], promote_options="default")
    # All that follows works on numbers, which sort several times faster than the text they stand for.
    facts = _distinct(db, events)
    facts = _in_sessions(db, _with_arrival(facts), gap)

    starts = _session_starts(facts)
    number = pc.cumulative_sum(starts.cast(pa.int64()))
    facts = facts.filter(pc.is_in(number, number.filter(facts["changes"]).unique())).combine_chunks()
    replaced = stored.select(SESSION).take(facts["stored_line"].drop_null()).group_by(SESSION).aggregate([])
    return _as_stored(db, events, facts), replaced


def new_sessions(db: duck.Connection, arrived: pa.Table, gap: timedelta) -> pa.Table:
    """Returns what `merge` would with nothing stored. Columns that are dictionary-encoded stay so."""
    events = _with_ids(db, arrived).append_column("Arrival", pa.nulls(len(arrived), pa.int64()))
    events = events.append_column(REOPENED, pa.nulls(len(arrived), pa.bool_()))
    return _as_stored(db, events, _in_sessions(db, _with_arrival(_distinct(db, events)), gap))


def _session_starts(facts: pa.Table) -> pa.Array:
    return pc.or_(differs(facts["person"]), differs(facts["session"]))


def _as_stored(db: duck.Connection, events: pa.Table, facts: pa.Table) -> pa.Table:
    rows = events.select([name for name in events.column_names if name in RAW]).take(facts["line"])
    starts = _session_starts(facts)
    first = run_starts(starts)
    ids = _session_ids(db, rows.select(["SessionId", "UserId", "TimestampUTC"]).filter(starts))
    columns = dict(zip(rows.column_names, rows.columns, strict=True)) | {
        "SessionId": spread(ids.dictionary_encode() if is_encoded(rows["SessionId"]) else ids, starts),
        "Duration": facts["seconds"],
        "SessionStartUTC": facts["time"].take(first).cast(INSTANT),
        "SessionDerived": pc.is_null(rows["SessionId"]),
        "Seq": pc.add(pc.subtract(numbers(len(rows)), first), 1),
        "Arrival": facts["arrival"],
    }
    return pa.table({name: column for name, column in columns.items() if column.null_count < len(rows)})


def _with_ids(db: duck.Connection, arrived: pa.Table) -> pa.Table:
    """Returns the events, each with an Id.

    Equal rows of one file are told apart by a running number, which is the same when the file is read again.
    """
    if not arrived["Id"].null_count:
        return arrived
    unnamed = flat(pc.is_null(arrived["Id"]))
    nameless = arrived.select([CONTENT_HASH, ARRIVAL_NUMBER, ROW]).filter(unnamed)
    copy = "1"
    if len(nameless[CONTENT_HASH].unique()) < len(nameless):
        copy = f"row_number() over (partition by {ARRIVAL_NUMBER}, {CONTENT_HASH} order by {ROW})"
    db.register("_nameless", nameless.append_column("place", numbers(len(nameless))))
    made = db.sql(f"select lower(hex({CONTENT_HASH})) || '-' || {copy} from _nameless order by place").to_arrow_table()
    ids = pc.replace_with_mask(flat(arrived["Id"]), unnamed, flat(made.column(0)))
    return arrived.drop_columns("Id").append_column("Id", ids)


def _distinct(db: duck.Connection, events: pa.Table) -> pa.Table:
    """Returns one row for each user, time and Id. It is that of the first copy, with the longest duration of any.

    The rows are sorted by user, time and arrival.
    """
    keys = {
        "person": _coded(events["UserId"]),
        "time": flat(events["TimestampUTC"]).cast(pa.int64()),
        "origin": events[ARRIVAL_NUMBER].fill_null(-1),  # Stored events come first.
        "row": events[ROW],
    }
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]).cast(pa.int64())
    more = {"seconds": cells(events, "Duration"), "arrival": events["Arrival"]}
    flags = {"reread": events[REREAD].fill_null(False), "reopened": events[REOPENED].fill_null(False)}
    copies = pa.table({"person": keys["person"], "time": keys["time"]} | more | flags).take(order)
    begins = pc.or_(differs(copies["person"]), differs(copies["time"]))
    copies = copies.append_column("place", numbers(len(copies)))
    facts = _each_alone(copies)
    # Only events that share their instant can be copies of each other, and they are usually few.
    if (alone := pc.and_(begins, following(begins).fill_null(True))).false_count:
        shared = copies.filter(pc.invert(alone))
        shared = shared.append_column("id", _coded(events["Id"].take(order.take(flat(shared["place"])))))
        facts = pa.concat_tables([facts.filter(alone), _without_copies(db, shared).cast(facts.schema)])
        facts = facts.take(pc.sort_indices(run_starts(begins).take(facts["line"]))).combine_chunks()
    for name in ("line", "stored_line"):
        facts = facts.set_column(facts.column_names.index(name), name, order.take(facts[name]))
    return facts.append_column("session", _coded(events["SessionId"]).take(facts["line"]).cast(pa.int64()))


def _each_alone(events: pa.Table) -> pa.Table:
    """Returns what `_without_copies` would if no two events shared an instant."""
    is_new = pc.is_null(events["arrival"])
    return pa.table(
        {
            "person": events["person"],
            "time": events["time"],
            "line": events["place"],
            "stored_line": pc.if_else(is_new, None, events["place"]),
            "seconds": events["seconds"],
            "arrival": events["arrival"],
            "changes": pc.or_(is_new, events["reopened"]),
        }
    )


def _without_copies(db: duck.Connection, events: pa.Table) -> pa.Table:
    db.register("_copies", events)
    return db.sql("""
        select person, time, coalesce(min(place) filter (reread), min(place)) as line,
            min(place) filter (arrival is not null) as stored_line, max(seconds) as seconds, max(arrival) as arrival,
            stored_line is null or bool_or(reread or reopened)
                or max(seconds) is distinct from max(seconds) filter (arrival is not null) as changes
        from _copies _ group by person, time, id
        order by person, time, arrival nulls last, min(place)""").to_arrow_table()


def _coded(texts: pa.ChunkedArray) -> pa.Array:
    return flat(texts).dictionary_encode().indices


def _with_arrival(facts: pa.Table) -> pa.Table:
    first = run_starts(pc.or_(differs(facts["person"]), differs(facts["time"])))
    # A stored event keeps its number: others of its instant may lie in sessions that were not read.
    arrival = pc.coalesce(facts["arrival"], pc.add(pc.subtract(numbers(len(facts)), first), 1))
    return facts.drop_columns("arrival").append_column("arrival", arrival)


def _in_sessions(db: duck.Connection, facts: pa.Table, gap: timedelta) -> pa.Table:
    """Sorts the events by their session's start. Those that name no session get a negative number as their session."""
    longest_pause = gap // timedelta(microseconds=1)
    # A run of events that continue each other is in one session, so the query works on runs.
    paused = pc.greater(pc.subtract(flat(facts["time"]), previous(facts["time"])), longest_pause).fill_null(True)
    starts = pc.or_(pc.or_(differs(facts["person"]), differs(facts["session"].fill_null(-1))), paused)
    db.register(
        "_facts", facts.select(["person", "time", "seconds", "session"]).append_column("run", run_starts(starts))
    )
    runs = db.sql(f"""
        with runs as (
            select run as place, count(*) as events, min(person) as person, min(session) as session, min(time) as time,
                max(time + coalesce(seconds * 1e6, 0)::bigint) as ended
            from _facts group by run
        ), loose as (
            select place, person, time - max(ended) over before as pause
            from runs where session is null
            window before as (partition by person order by place rows between unbounded preceding and 1 preceding)
        ), derived as (
            select place, -sum((pause is null or pause > {longest_pause})::int) over so_far::bigint as session
            from loose window so_far as (order by place rows unbounded preceding)
        ), placed as (
            select place, events, person, time, coalesce(runs.session, derived.session) as session
            from runs left join derived using (place)
        )
        select place, events, session from placed
        join (select person, session, min(time) as began, min(place) as first from placed group by all)
            using (person, session)
        order by began, first, place""").to_arrow_table()
    in_order = facts.drop_columns("session").take(ranges(runs["place"], runs["events"]))
    return in_order.append_column("session", repeated(runs["session"], runs["events"])).combine_chunks()


def _session_ids(db: duck.Connection, first_events: pa.Table) -> pa.Array:
    ids = db.from_arrow(first_events).project("coalesce(SessionId, md5(UserId || epoch_us(TimestampUTC))[:20])")
    return flat(ids.to_arrow_table().column(0))
