"""Figures on desktop work that single nobody out: each row is a total over at least `min_group` people."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any, Self, TypeVar

from tracemill import duck
from tracemill.analysis.cache import RESULTS
from tracemill.duck import quote_literal
from tracemill.errors import SettingsError, suggestion
from tracemill.store.snapshot import Snapshot

Row = dict[str, Any]
T = TypeVar("T")

MOST_ROWS = 1000
_HOURS = "sum(ActiveSeconds) as active_seconds"
_TIMES = "sum(Count)::bigint as count"
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_MOST_PERIODS = 100


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The part of a pipeline's published work that is asked for, and the smallest group that may be shown."""

    published: Snapshot
    db: duck.Connection
    pipeline: str
    zone: str
    min_group: int
    first_day: date | None = None
    last_day: date | None = None
    person: str | None = None
    application: str | None = None
    """The application to keep. It narrows only the table `Active_Time`."""

    @classmethod
    @contextmanager
    def open(cls, published: Snapshot, pipeline: str, zone: str, *, min_group: int) -> Iterator[Self]:
        """Yields the scope of all the pipeline's work. Narrow it with `dataclasses.replace`."""
        with published.reading() as db:
            yield cls(published=published, db=db, pipeline=pipeline, zone=zone, min_group=min_group)

    def scan(self, table: str) -> str:
        return self.published.scan(self.published.find(self.pipeline, table))

    def rows(self, table: str) -> str:
        """Returns a FROM clause for the table's rows in this scope. A task counts on the day that it began."""
        rows = self.scan(table)
        if table == "Task_Instances":
            rows = f"(select *, {self.day_of('StartUTC')} as Day from {rows} join {self.scan('Tasks')} using (TaskId))"
        return self.narrowed(rows, self.application if table == "Active_Time" else None)

    def narrowed(self, rows: str, application: str | None = None) -> str:
        """Returns a FROM clause for those of some rows, which have `Day` and `UserId`, that are in this scope."""
        wanted = {"UserId": self.person, "Application": application}
        tests = [f"Day between '{self.first_day or date.min}' and '{self.last_day or date.max}'"]
        tests += [f"{column} = {quote_literal(value)}" for column, value in wanted.items() if value is not None]
        return f"(from {rows} where {' and '.join(tests)})"

    def day_of(self, instant: str) -> str:
        return f"timezone({quote_literal(self.zone)}, {instant})::date"

    def remembered(self, question: Hashable, compute: Callable[[], T]) -> T:
        """Computes an answer once for each published run and scope."""
        run = self.published.publications[self.pipeline].run_id
        asked = (self.zone, self.min_group, self.first_day, self.last_day, self.person, self.application)
        return RESULTS.get_object((self.pipeline, run, asked, question), compute)

    def grouped(self, rows: str, *columns: str) -> str:
        """Returns a query for groups and their figures, without the groups that are too small."""
        return f"""
            select {", ".join(columns)}, count(distinct UserId) as people from {rows}
            group by all having people >= {self.min_group:d}"""

    def fetch(self, query: str) -> list[Row]:
        return duck.rows(self.db, query)


@dataclass(frozen=True)
class Total:
    table: str
    by: tuple[str, ...]
    figures: tuple[str, ...]
    """The aggregates, as SQL. The rows are ranked by the first."""
    where: str = "true"


# Productive time and the rest are totals too, each over those who have a share in it.
_PRODUCTIVE = """
    case when count(distinct UserId) filter (Productive) not between 1 and {min_group} - 1
        and count(distinct UserId) filter (not Productive) not between 1 and {min_group} - 1
    then sum(ActiveSeconds * Productive::int) end as productive_seconds"""
_DURATIONS = (
    "count(*) as count",
    "median(DurationSeconds) as median_seconds",
    "quantile_cont(DurationSeconds, 0.9) as p90_seconds",
    "median(ActiveSeconds) as median_active_seconds",
    _HOURS,
)
TOTALS = {
    "time": Total("Active_Time", (), (_HOURS, _PRODUCTIVE, "count(distinct (UserId, Day)) as person_days")),
    "applications": Total("Active_Time", ("Application", "Productive"), (_HOURS,)),
    "screens": Total("Active_Time", ("Application", "Screen"), (_HOURS,)),
    "days": Total("Active_Time", ("Day",), (_HOURS, _PRODUCTIVE)),
    "all-switches": Total("Application_Switches", (), (_TIMES,)),
    "switches": Total("Application_Switches", ("FromApplication", "ToApplication"), (_TIMES,)),
    "all-pastes": Total("Copy_Paste_Flows", (), (_TIMES,)),
    "paste-flows": Total("Copy_Paste_Flows", ("FromApplication", "ToApplication"), (_TIMES,)),
    "pastes": Total("Copy_Paste_Flows", ("FromApplication", "ToApplication", "ToScreen"), (_TIMES,)),
    "tasks": Total("Task_Instances", ("TaskId", "Name"), _DURATIONS, "Status = 'complete'"),
    "incomplete-tasks": Total("Task_Instances", ("TaskId", "Name"), ("count(*) as count",), "Status = 'incomplete'"),
}


def totals(scope: Scope, name: str, *, by_person: bool = False) -> list[Row]:
    """Returns one of `TOTALS`, largest rows first, and at most `MOST_ROWS` of them."""
    if name not in TOTALS:
        raise SettingsError(f"There are no totals by {name!r}. {suggestion(name, TOTALS)}")
    total = TOTALS[name]
    by = ("UserId", *total.by) if by_person else total.by
    order = ", ".join([f"{len(by) + 1} desc", *by])
    return scope.fetch(f"{_query(scope, total, by)} order by {order} limit {MOST_ROWS}")


def grand_total(scope: Scope, name: str) -> Row | None:
    """Returns the one row of an ungrouped total such as "time", or None if too few people have a share in it."""
    return next(iter(totals(scope, name)), None)


def time_by_period(scope: Scope) -> tuple[str, list[Row]]:
    """Returns the shortest unit that fits a chart, and the time in each period. An empty period has only its days."""
    days = TOTALS["days"]
    (span,) = scope.fetch(f"select max(Day) - min(Day) as days from ({_query(scope, days, days.by)})")
    unit = next((unit for unit, length in _DAYS_IN.items() if (span["days"] or 0) < length * _MOST_PERIODS), "year")
    return unit, scope.fetch(f"""
        with shown as ({_query(scope, days, (f"date_trunc('{unit}', Day)::date as first_day",))}),
        periods as (
            select unnest(generate_series(min(first_day), max(first_day), interval 1 {unit}))::date as first_day
            from shown
        )
        select *, (first_day + interval 1 {unit})::date - 1 as last_day
        from periods left join shown using (first_day) order by first_day""")


def people(scope: Scope) -> list[Row]:
    """Returns a row for each of the `MOST_ROWS` most active people, and so none unless `min_group` is 1."""

    def own(name: str) -> str:
        return f"({_query(scope, TOTALS[name], ('UserId',))})"

    return scope.fetch(f"""
        select worked.*, coalesce(switches.count, 0) as switches, coalesce(pastes.count, 0) as pastes,
            coalesce(tasks.count, 0) as tasks
        from {own("time")} worked left join {own("all-switches")} switches using (UserId)
        left join {own("all-pastes")} pastes using (UserId) left join {own("tasks")} tasks using (UserId)
        order by worked.active_seconds desc, UserId limit {MOST_ROWS}""")


def _query(scope: Scope, total: Total, by: tuple[str, ...]) -> str:
    figures = (figure.format(min_group=scope.min_group) for figure in total.figures)
    return scope.grouped(f"{scope.rows(total.table)} where {total.where}", *by, *figures)
