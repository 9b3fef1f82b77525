"""Figures on desktop work that single nobody out: each row is a total over at least `min_group` people."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from tracemill import duck
from tracemill.errors import SettingsError, suggestion
from tracemill.store.snapshot import Snapshot

_MOST_ROWS = 1000
_HOURS = "sum(ActiveSeconds) as active_seconds"
_TIMES = "sum(Count)::bigint as count"


@dataclass(frozen=True)
class Total:
    rows: str
    """What follows FROM. It has `UserId` and `Day`."""
    by: str
    figures: str
    """The first is what the rows are ranked by."""


TOTALS = {
    "applications": Total("{Active_Time}", "Application, Productive", _HOURS),
    "screens": Total("{Active_Time}", "Application, Screen", _HOURS),
    "days": Total("{Active_Time}", "Day", f"{_HOURS}, sum(ActiveSeconds * Productive::int) as productive_seconds"),
    "switches": Total("{Application_Switches}", "FromApplication, ToApplication", _TIMES),
    "pastes": Total("{Copy_Paste_Flows}", "FromApplication, ToApplication, ToScreen", _TIMES),
    "tasks": Total(
        "(select *, timezone({zone}, StartUTC)::date as Day from {Task_Instances} join {Tasks} using (TaskId) "
        "where Status = 'complete')",
        "TaskId, Name",
        "count(*) as count, median(DurationSeconds) as median_seconds, "
        f"quantile_cont(DurationSeconds, 0.9) as p90_seconds, median(ActiveSeconds) as median_active_seconds, {_HOURS}",
    ),
}


def totals(
    published: Snapshot,
    pipeline: str,
    name: str,
    *,
    zone: str,
    min_group: int,
    by_person: bool = False,
    first_day: date | None = None,
    last_day: date | None = None,
) -> pa.Table:
    if name not in TOTALS:
        raise SettingsError(f"There are no totals by {name!r}. {suggestion(name, TOTALS)}")
    total = TOTALS[name]
    tables = {table for _, table in published.names if f"{{{table}}}" in total.rows}
    published.find(pipeline, "Tasks")
    rows = total.rows.format(zone=duck.text(zone), **{table: published.scan((pipeline, table)) for table in tables})
    by = f"UserId, {total.by}" if by_person else total.by
    with published.reading() as db:
        return db.sql(f"""
            select {by}, {total.figures}, count(distinct UserId) as people from {rows}
            where Day between '{first_day or date.min}' and '{last_day or date.max}'
            group by {by} having people >= {min_group}
            order by {by.count(",") + 2} desc, {by} limit {_MOST_ROWS}""").to_arrow_table()
