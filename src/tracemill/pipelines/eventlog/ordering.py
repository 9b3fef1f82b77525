"""Puts each case's events in order: by instant, then entry, then the entry's own order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tracemill import duck
from tracemill.duck import quote_identifier, quote_identifiers, quote_literal
from tracemill.pipelines.eventlog.entries import EVENT_COLUMNS, FILE_NAME, MappedEntry

CODED = ("activity", "previous_activity", "origin")
"""`ordered_events` gives each of these a second time, after __, as an ENUM if it can. That is faster to write."""

_MOST_CODES = 1000


def enum_types(db: duck.Connection, entries: Sequence[MappedEntry]) -> dict[str, str]:
    """Returns an ENUM for each text column that has few values. It sorts as the text does, but several times faster."""
    values = defaultdict[str, set[str]](set)
    for entry in entries:
        for name, sql in entry.columns.items():
            if name == "origin":
                values[name].add(duck.value(db, f"select {sql}"))
            elif name == "activity" or (name in entry.tie_breakers and name.endswith(FILE_NAME)):
                distinct = f"select distinct {sql} from {entry.rows.relation} limit {_MOST_CODES + 2}"
                values[name].update(value for (value,) in db.sql(distinct).fetchall() if value is not None)
    return {
        name: f"enum({', '.join(map(quote_literal, sorted(own)))})"
        for name, own in values.items()
        if 0 < len(own) <= _MOST_CODES
    }


def ordered_events(entries: Sequence[MappedEntry], queries: Sequence[str], enums: Mapping[str, str] = {}) -> str:
    """Returns a query for the `events` table. `queries` give each entry's events, of all cases or of some.

    Cases come in the order in which they end, so that a delta finds the recent ones in the last few files.
    """
    events = " union all by name ".join(
        f"({_paired(entry, query) if entry.has_lifecycle else query})"
        for entry, query in zip(entries, queries, strict=True)
    )
    order = ["time", *(["__entry"] if len(entries) > 1 else [])]
    if any(entry.has_bare_dates for entry in entries[1:]):
        events = f"with _unordered as materialized ({events}), {_AFTER_THAT_DAYS_EARLIER_ENTRIES}"
        order[0] = "__sorts_at"
    order += sorted({name for entry in entries for name in entry.tie_breakers})
    attributes = {name.lower(): name for entry in reversed(entries) for name in entry.attributes}
    in_order_given = dict.fromkeys(attributes[name.lower()] for entry in entries for name in entry.attributes)
    # What never varies is filled in afterwards, so that the sort does not carry it.
    constants = dict(set.intersection(*(set(entry.constants.items()) for entry in entries)))
    sql = {name: constants.get(name, quote_identifier(name)) for name in (*EVENT_COLUMNS, *in_order_given)}
    columns = [f"{sql[name]}{'::varchar' * (name in CODED)} as {quote_identifier(name)}" for name in sql]
    sql["origin"] += f"::{enums.get('origin', 'varchar')}"
    columns += [f"{sql[name]} as __{name}" for name in CODED]
    coded = ", ".join(f"{quote_identifier(name)}::{kind} as {quote_identifier(name)}" for name, kind in enums.items())
    return f"""
        with _given as materialized (select * {f"replace ({coded})" if coded else ""} from ({events})),
        _offsets as (
            select case_id, (sum(count(*)) over by_end - count(*))::bigint as __offset from _given group by case_id
            window by_end as (order by max(time) rows unbounded preceding)
        )
        select {", ".join(columns)} from (
            select *, {succession("time" if "start" in constants else "coalesce(start, time)", "__offset")}
            from (from _given join _offsets using (case_id) order by __offset, {quote_identifiers(order)})
            -- DuckDB keeps the rows' order in an empty window, and needs no second sort for it.
            window in_case as ()
        )"""


def succession(began: str, offset: str = "0") -> str:
    """Returns SQL for `seq`, `previous_activity` and `wait_seconds`, over the window `in_case`.

    A wait ends at `began`. `offset` is the number of rows that the window has before the case's first.
    """
    seq = f"row_number() over in_case - {offset}"
    return f"""
        {seq} as seq,
        if({seq} > 1, lag(activity) over in_case, null) as previous_activity,
        if({seq} > 1, epoch_us({began}) - epoch_us(lag(time) over in_case), null) as __wait,
        if(__wait < 0, 0, __wait) / 1e6 as wait_seconds"""


# A payment that has only a date would otherwise sort at midnight, before that day's invoice.
_AFTER_THAT_DAYS_EARLIER_ENTRIES = """
    days as (
        select day.case_id, day.__entry, day.time, max(earlier.time) as __latest
        from (select distinct case_id, __entry, time, __day_ends from _unordered where __day_ends is not null) day
        join _unordered earlier
            on earlier.case_id = day.case_id and earlier.__entry < day.__entry
            and earlier.time >= day.time and earlier.time < day.__day_ends
        group by all
    )
    select * exclude (__latest), if(__day_ends is null, time, coalesce(__latest, time)) as __sorts_at
    from _unordered left join days using (case_id, __entry, time)"""


def _paired(entry: MappedEntry, events: str) -> str:
    """Gives each completion the earliest open start of its activity. What finds no partner is an event by itself."""
    # A file that lists the newest row first has the completion of an instant's work above its start.
    order = f"time, __starts desc, {quote_identifiers(sorted(entry.tie_breakers))}"
    return f"""
        with counted as (
            select *, sum(__starts::int) over so_far as __opened, sum((not __starts)::int) over so_far as __closed
            from ({events})
            window so_far as (partition by case_id, activity order by {order} rows unbounded preceding)
        ), running as (
            -- Completions that came when nothing was open.
            select *, greatest(0, max(__closed - __opened) over before) as __alone
            from counted
            window before as (
                partition by case_id, activity order by __opened + __closed
                rows between unbounded preceding and 1 preceding
            )
        ), paired as (
            select *, case
                when __starts then __opened
                when __closed - __opened > __alone then -__closed
                else __closed - __alone
            end as __pair
            from running
        )
        select * exclude (__starts, __opened, __closed, __alone, __pair) replace (
            coalesce(max(time) filter (__starts) over pair, start) as start,
            coalesce(resource, max(resource) over pair) as resource
        )
        from paired
        window pair as (partition by case_id, activity, __pair)
        qualify not __starts or count(*) over pair = 1"""
