"""Extends what was derived from open sessions, given their checkpoints and the events that were appended to them.

A job derives each checkpoint twice: alone, which gives the stored rows that can change, and with the new events, which
gives the rows that take their place.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.duck import quote_identifiers, quote_literal
from tracemill.engine.jobs import Written
from tracemill.pipelines.taskmining.derived.batch import Deriving, Output, read_events
from tracemill.pipelines.taskmining.derived.checkpoints import LAST_EVENT, SECONDS_TO_NEXT
from tracemill.pipelines.taskmining.derived.timeline import OWN_IDLE_EVENT, OWN_IDLE_SECONDS, OWN_RECORDER, Timeline
from tracemill.pipelines.taskmining.sorted_arrays import flat
from tracemill.pipelines.taskmining.tables import CHECKPOINTS, DERIVED, REVISED, SESSION, TOTALS
from tracemill.store.tables import parquet
from tracemill.store.tables.staging import Matching, StagedTable

APPENDED = "__appended"
"""The column that tells the new events in a job's files from those of the checkpoints."""

_KEY = quote_identifiers(SESSION)
_BEFORE, _AFTER, _RESTARTED = "before ", "after ", "restarted"
_INSTANCE = (*SESSION, "InstanceId")


def extensible(sessions: str, checkpoints: StagedTable, appended: str) -> str:
    """Returns a query for those of `sessions` whose checkpoint is enough, with the rows that each takes in a job.

    It is not enough if our recorder reports idle time that began before the tail, as when it has only just taken over
    a session.
    """
    idle = f"EventType = {quote_literal(OWN_IDLE_EVENT)} and starts_with(ClientVersion, {quote_literal(OWN_RECORDER)})"
    return f"""
        select {_KEY}, kept + added as EventCount
        from (
            select {_KEY}, count(*) as kept, count({SECONDS_TO_NEXT}) as before_tail,
                min(TimestampUTC) filter ({SECONDS_TO_NEXT} is null) as tail_began
            from {checkpoints.matching(Matching(SESSION, sessions))} group by all
        ) join (
            select {_KEY}, count(*) as added, min(TimestampUTC) filter ({idle}) as idle
            from (from {appended} union all by name (select '' as ClientVersion limit 0)) group by all
        ) using ({_KEY})
        where before_tail = 0 or idle is null or epoch_us(idle) - epoch_us(tail_began) > {OWN_IDLE_SECONDS * 10**6}"""


@dataclass(frozen=True, kw_only=True)
class Extension(Deriving):
    """The job for some checkpoints and their sessions' new events. `write_results` takes its files."""

    def __call__(self, db: duck.Connection, out: Path) -> Written:
        output, events = Output(out), read_events(self.files)
        appended, events = flat(events[APPENDED]), events.drop_columns(APPENDED)
        instances = {}

        stored = events.filter(pc.invert(appended))
        timeline = Timeline(stored)
        for table, rows in self.tables(db, stored, timeline):
            if table in TOTALS:
                output.write(_BEFORE + table, rows)
            elif table in REVISED:
                rows = _marked(rows, timeline.unsettled)
                output.write(_BEFORE + table, rows.select(REVISED[table]))
                instances[table] = rows

        timeline, lasting = Timeline(events, is_open=True), pa.array([], pa.string())
        for table, rows in self.tables(db, events, timeline):
            if table in TOTALS:
                output.write(_AFTER + table, rows)
            else:
                rows = _marked(rows, timeline.unsettled if table in REVISED else appended)
                output.write_derived(table, rows, timeline)
                lasting = flat(rows["InstanceId"]) if table == "Task_Instances" else lasting
        output.write(CHECKPOINTS, timeline.abridged())
        if (earlier := instances.get("Task_Instances")) is not None:
            output.write(
                _RESTARTED, earlier.select(_INSTANCE).filter(pc.invert(pc.is_in(earlier["InstanceId"], lasting)))
            )
        return output.written


def write_results(
    results: Iterable[Written], tables: dict[str, StagedTable], sessions: str
) -> Iterator[tuple[str, Matching]]:
    """Writes the results of the jobs for the query `sessions`. Yields the rows that they replace, by table."""
    files = defaultdict[str, list[parquet.DataFile]](list)
    for written in results:
        for name, file in written:
            if name in tables:
                tables[name].adopt(file)
            else:
                files[name].append(parquet.DataFile(file, 0))

    def scan(name: str, table: str) -> str:
        return parquet.scan(files[name], DERIVED[table])

    whole = Matching(SESSION, sessions)
    yield CHECKPOINTS, whole
    for name in TOTALS:
        if files[_AFTER + name] or files[_BEFORE + name]:
            plus, minus = scan(_AFTER + name, name), scan(_BEFORE + name, name)
            tables[name].write_query(_total(name, tables[name].matching(whole), plus, minus))
            yield name, whole
    for name, key in REVISED.items():
        if files[_BEFORE + name]:
            yield name, Matching(key, f"from {scan(_BEFORE + name, name)}")
    # With `restart`, a later start takes all its events from an open instance.
    for name in ("Tasks_Join", "Task_Steps") if files[_RESTARTED] else ():
        yield name, Matching(_INSTANCE, f"from {scan(_RESTARTED, name)}")


def _marked(rows: pa.Table, events: pa.Array) -> pa.Table:
    """Returns the derived rows whose last event is marked."""
    return rows.filter(events.take(rows[LAST_EVENT]))


def _total(table: str, stored: str, plus: str, minus: str) -> str:
    """Returns a query for a table's new totals. Seconds are added as whole microseconds, which is exact."""
    total = TOTALS[table]
    by = quote_identifiers(name for name in DERIVED[table].names if name != total)
    is_count = pa.types.is_integer(DERIVED[table].field(total).type)
    units, result = (total, "sum(units)::bigint") if is_count else (f"({total} * 1e6)::bigint", "sum(units) / 1e6")
    parts = (
        f"select {by}, {sign}{units} as units from {rows}" for sign, rows in (("", stored), ("", plus), ("-", minus))
    )
    return f"select {by}, {result} as {total} from ({' union all '.join(parts)}) group by {by} having sum(units) != 0"
