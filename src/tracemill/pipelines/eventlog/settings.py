"""The settings of `type: eventlog`."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tracemill.errors import QueryError
from tracemill.pipelines.eventlog.kpis.settings import KpiSettings
from tracemill.pipelines.protocol import Pipeline, PipelineContext
from tracemill.settings import DateOrder, Duration, Names, SettingPathError, Settings, TableNames, Zone, listed
from tracemill.store.sql_parsing import tables_read


def _named(columns: object) -> object:
    """`[cost]` is short for `{cost: cost}`."""
    return columns if isinstance(columns, dict) else {str(column): column for column in listed(columns)}


Attributes = Annotated[dict[str, str], BeforeValidator(_named)]
"""Maps each attribute's name in the log to the table's column."""
TimeColumns = Annotated[Names, Field(min_length=1, max_length=2)]


def _read_by(query: str, views: Mapping[str, str]) -> set[tuple[str, str]]:
    """Returns the published tables behind `query`, also through `views`, each of which sees those before it."""
    names = _names_in(query)
    for view, its_query in reversed(list(views.items())):
        if any(not pipeline and name.lower() == view.lower() for pipeline, name in names):
            names |= _names_in(its_query)
    return {(pipeline, table) for pipeline, table in names if pipeline}


@lru_cache(maxsize=1000)
def _names_in(query: str) -> frozenset[tuple[str, str]]:
    found = tables_read(query, bare=True, no_files=True)
    if found is None:
        raise QueryError("List a PIVOT's values with IN, so that the log's columns do not depend on its rows")
    return frozenset(found)


class Constant(Settings):
    value: str = Field(min_length=1)


class ConstantTime(Settings):
    """One time for all of an entry's events, for a log that has none. They then keep the order of their rows."""

    value: datetime


class Rows(Settings):
    """A published table with a mapping, or else a query whose column names are the mapping."""

    needed_with_table: ClassVar[tuple[str, ...]]

    table: str | None = None
    sql: str | None = None
    case: Annotated[Names, Field(min_length=1)] | None = None
    where: str | None = None

    @property
    def table_name(self) -> tuple[str, str]:
        pipeline, _, table = (self.table or "").partition(".")
        return pipeline, table

    @property
    def unqualified_names(self) -> set[str]:
        """The tables that its SQL names with no pipeline, such as views."""
        return {name for pipeline, name in _names_in(self._query) if not pipeline}

    def inputs(self, views: Mapping[str, str]) -> set[tuple[str, str]]:
        found = _read_by(self._query, views)
        return found if self.sql else found | {self.table_name}

    @property
    def _query(self) -> str:
        # The line break ends a comment on the condition's last line.
        return self.sql or f"select 1 where ({self.where or 'true'}\n)"

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.sql is None):
            raise ValueError("give either `table` or `sql`")
        if self.sql is not None:
            for key in sorted(self.model_fields_set - {"sql", "origin", "timezone", "date_order", "unreadable_times"}):
                raise SettingPathError(
                    (key,), "it goes with `table`. In `sql`, the query itself names its columns and rows"
                )
        elif not all(self.table_name):
            raise SettingPathError(("table",), f"write {self.table!r} with its pipeline, as pipeline.table")
        elif missing := [key for key in self.needed_with_table if not getattr(self, key)]:
            raise ValueError(f"`table` needs `{'` and `'.join(missing)}` too")
        try:
            self.inputs({})
        except QueryError as error:
            raise SettingPathError(("sql" if self.sql else "where",), str(error)) from None
        return self


class Entry(Rows):
    needed_with_table = ("case", "activity", "time")

    activity: str | Constant | None = None
    time: ConstantTime | TimeColumns | None = None
    start: TimeColumns | None = None
    resource: str | Constant | None = None
    lifecycle: str | None = None
    order: Names = ()
    attributes: Attributes = {}
    origin: str | None = Field(None, min_length=1)
    timezone: Zone | None = None
    date_order: DateOrder | None = None
    unreadable_times: Literal["fail", "reject"] = "fail"

    def time_spelling(self, views: Mapping[str, str], context: PipelineContext) -> tuple[str, DateOrder | None]:
        """Returns the entry's time zone and date order.

        Each is its own setting, else that of the tables it reads if they agree, else the project's.
        """
        conventions = [
            context.pipeline(pipeline).time_spelling(table, context) for pipeline, table in self.inputs(views)
        ]
        zones, orders = {zone for zone, _ in conventions}, {order for _, order in conventions}
        return (
            self.timezone or (zones.pop() if len(zones) == 1 else context.timezone),
            self.date_order or (orders.pop() if len(orders) == 1 else context.date_order),
        )


class CaseAttributes(Rows):
    needed_with_table = ("case", "columns")

    columns: Attributes = {}


class EventLog(KpiSettings, Pipeline):
    derived = True
    derived_by_delta = True

    type: Literal["eventlog"]
    views: Annotated[dict[str, str], TableNames] = {}
    time_limit: Duration | None = timedelta(hours=6)
    events: tuple[Entry, ...] = Field(min_length=1)
    case_attributes: tuple[CaseAttributes, ...] = ()

    @model_validator(mode="after")
    def _views_only_read(self) -> Self:
        for name, query in self.views.items():
            try:
                _names_in(query)
            except QueryError as error:
                raise SettingPathError(("views", name), str(error)) from None
        return self

    def inputs(self) -> set[tuple[str, str]]:
        named = {table for rows in (*self.events, *self.case_attributes) for table in rows.inputs({})}
        return named | {table for query in self.views.values() for table in _read_by(query, {})}
