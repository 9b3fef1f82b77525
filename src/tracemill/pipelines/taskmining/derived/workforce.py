"""Totals by day and session: active time, switches between applications, and copying and pasting."""

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.duck import quote_identifiers, quote_literal
from tracemill.pipelines.taskmining.columns import PASTES, cells
from tracemill.pipelines.taskmining.derived.timeline import Timeline
from tracemill.pipelines.taskmining.rules.settings import Rules
from tracemill.pipelines.taskmining.sorted_arrays import changes, flat, following, previous, where
from tracemill.pipelines.taskmining.tables import SESSION

_KEY = quote_identifiers(SESSION)
PASTE_KEYS = r"^((ctrl|control|strg|cmd|command)\W*(shift\W*)?v|shift\W*ins(ert)?)$"
# Every zone's midnight falls on a quarter of an hour, so days are worked out for quarters, not for each event.
_QUARTER = 900_000_000


def _days(quarters: str, zone: str) -> str:
    day = f"timezone({quote_literal(zone)}, make_timestamptz(quarter * {_QUARTER}))::date"
    return f"(select quarter, {day} as Day from (select distinct quarter from {quarters}))"


def active_time(intervals: str, rules: Rules, zone: str) -> str:
    """Returns a query for `Active_Time`. `intervals` has a session, labels, and `began` and `ended` in microseconds."""
    productive = ", ".join(f"lower({quote_literal(name)})" for name in rules.productive) or "null"
    return f"""
        with quarters as not materialized (
            select *, unnest(range(began // {_QUARTER}, (ended - 1) // {_QUARTER} + 1)) as quarter
            from {intervals} where ended > began
        )
        select Day, {_KEY}, Application, Screen, coalesce(lower(Application) in ({productive}), false) as Productive,
            sum(least(ended, (quarter + 1) * {_QUARTER}) - greatest(began, quarter * {_QUARTER})) / 1e6 as ActiveSeconds
        from quarters join {_days("quarters", zone)} using (quarter)
        group by Day, {_KEY}, Application, Screen"""


def stays(events: pa.Table, timeline: Timeline) -> pa.Table:
    """Returns an interval for each unbroken period of activity on one screen."""
    began = flat(events["TimestampUTC"]).cast(pa.int64())
    ended = pc.add(began, pc.round(pc.multiply(flat(events["ActiveSeconds"]), 1e6)).cast(pa.int64()).fill_null(0))
    begins = pc.or_kleene(timeline.starts, pc.not_equal(began, previous(ended)))
    for label in ("Application", "Screen"):
        begins = pc.or_(begins, changes(flat(events[label])))
    found = events.select([*SESSION, "Application", "Screen"]).append_column("began", began).filter(begins)
    return found.append_column("ended", ended.filter(following(begins).fill_null(True)))


def counted_once(events: str) -> str:
    """Returns a query for labelled events as intervals. Where a person's intervals overlap, the earlier one counts."""
    return f"""(
        select {_KEY}, Application, Screen, greatest(moment, max(ended) over earlier) as began, ended
        from (
            select *, epoch_us(TimestampUTC) as moment, moment + (ActiveSeconds * 1e6)::bigint as ended
            from {events} where ActiveSeconds > 0
        )
        window earlier as (
            partition by UserId order by moment, SessionStartUTC, SessionId, Seq
            rows between unbounded preceding and 1 preceding
        ))"""


def switches(db: duck.Connection, events: pa.Table, timeline: Timeline, zone: str) -> pa.Table:
    """Returns the rows of `Application_Switches`. Events with no application neither make nor break a switch."""
    application = flat(events["Application"])
    before = pc.if_else(timeline.starts, None, previous(timeline.latest(application.is_valid())))
    rows = where(pc.not_equal(application.indices, application.indices.take(before)))
    pairs = {"FromApplication": application.take(before.take(rows)), "ToApplication": application.take(rows)}
    return _counted(db, events, rows, pairs, zone)


def copy_paste_flows(db: duck.Connection, events: pa.Table, timeline: Timeline, zone: str) -> pa.Table:
    keys = flat(cells(events, "KeyboardCommand")).dictionary_encode()
    by_keys = (
        pc.match_substring_regex(keys.dictionary, PASTE_KEYS, ignore_case=True).take(keys.indices).fill_null(False)
    )
    # A browser's extension reports the paste that the keyboard has just reported.
    echoes = previous(pc.and_(by_keys, pc.less_equal(timeline.seconds_to_next, 1))).fill_null(False)
    pastes = pc.or_(by_keys, pc.and_not(timeline.is_of_type(PASTES), echoes))
    rows = where(pc.and_(pastes, timeline.latest_copy.is_valid()))
    copies = timeline.latest_copy.take(rows)
    pairs = {
        "FromApplication": events["Application"].take(copies),
        "FromDocument": events["Document"].take(copies),
        "ToApplication": events["Application"].take(rows),
        "ToScreen": events["Screen"].take(rows),
    }
    return _counted(db, events, rows, pairs, zone)


def _counted(db: duck.Connection, events: pa.Table, rows: pa.Array, by: dict[str, pa.Array], zone: str) -> pa.Table:
    quarter = pc.divide(flat(events["TimestampUTC"]).take(rows).cast(pa.int64()), _QUARTER)
    db.register("moments", pa.table({**by, **{name: events[name].take(rows) for name in SESSION}, "quarter": quarter}))
    days = _days("moments", zone)
    query = f"""
        select Day, {_KEY}, {quote_identifiers(by)}, count(*) as Count
        from moments join {days} using (quarter) group by all"""
    return db.sql(query).to_arrow_table()
