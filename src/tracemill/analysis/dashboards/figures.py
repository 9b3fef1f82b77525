"""The tiles whose content comes from SQL in the settings: `number`, `chart` and `sql`."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import partial

import pyarrow as pa

from tracemill.analysis.dashboards.coverage import coverage
from tracemill.analysis.dashboards.inputs import inputs_of
from tracemill.analysis.dashboards.periods import Coverage, over_time, period_filter, to_the_end
from tracemill.analysis.dashboards.queries import MAX_GROUPS
from tracemill.analysis.dashboards.results import Content, FilterMapping, Point
from tracemill.analysis.dashboards.settings import Format, Tile
from tracemill.analysis.formatting import counted
from tracemill.analysis.process.periods import PERIODS, period_of
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.selection import Selection
from tracemill.analysis.results import is_numeric, result_columns, rows_as_text
from tracemill.errors import QueryError
from tracemill.store.snapshot import Snapshot
from tracemill.store.sql_parsing import check_expression
from tracemill.store.sql_sandbox import Query

_BARS, _ROWS, _CELL_CHARACTERS = 12, 20, 300
_HAS_A_WINDOW = re.compile(r"\)\s*over\s*\(", re.IGNORECASE)
_KEEPS_ITS_UNIT = re.compile(
    r'\s*(median|avg|mean|min|max|sum|quantile_cont)\(\s*"?([^",()]+?)"?\s*(?:,[\d. ]+)?\)'
    r"(?:\s*filter\s*\([^()]*\))?\s*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pending:
    """A tile that waits for the result of its query."""

    query: Query
    finish: Callable[[pa.Table], Content]


def number_tile(tile: Tile, selection: Selection) -> Pending:
    query = selection.untrusted(f"select {_counts_and_figure(tile)} from cases group by ()", ["cases"])

    def finish(result: pa.Table) -> Content:
        if result.shape != (1, 3):
            raise QueryError("The figure gives several values. Write one aggregate, such as sum(amount).")
        content = _single(result.select([2]), tile.format or format_of(tile, selection.log))
        point = _point(tile, "", content.points[0].value, result[0][0].as_py(), result[1][0].as_py())
        return replace(content, points=[point])

    return Pending(query, finish)


def chart_tile(tile: Tile, selection: Selection) -> Pending:
    log, by = selection.log, tile.by or ""
    is_period = by.lower() in PERIODS and not any(by.lower() in map(str.lower, own) for own in log.columns.values())
    column = log.usable_column("started_at" if is_period else by)
    unit = by.lower() if is_period else tile.per if column.is_time and not pa.types.is_time(column.type) else None
    if unit:
        # Only an instant needs the project's zone. DuckDB reads other times as UTC, which then leaves them alone.
        key = period_of(f"{column.sql}::timestamptz", unit, log.zone if getattr(column.type, "tz", None) else "UTC")
    else:
        key = column.as_text
    source = f"(select *, {key} as __group from cases)"
    if column.table == "events":
        groups = f"select distinct case_id, {key} as __group from events where __group is not null"
        source = f"cases left join ({groups}) using (case_id)"
    # The last row is the figure over no cases, which is the value of an empty period.
    sql = f"""
        select __group, {_counts_and_figure(tile)} from {source} group by __group
        union all select null, {_counts_and_figure(tile)} from (from {source} limit 0) group by ()
        order by 1, 2 desc"""

    def finish(result: pa.Table) -> Content:
        _refuse_too_many(result.slice(1))
        format = tile.format or format_of(tile, log, result[3])
        *rows, (*_, when_empty) = zip(
            *(one.to_pylist() for one in result.columns[:3]), _numbers(result[3]), strict=True
        )
        notes: tuple[str, ...] = ()
        if column.table == "events":
            notes += (f"A case counts under each {column.name} of its events.",)
        if unit is None:
            points = [
                _point(tile, group or "(empty)", value, cases, inputs, _is(column.name, group))
                for group, cases, inputs, value in rows
            ]
            content = ranked(tile, points, format, notes, by_label=column.is_number)
            cut = [
                f"Not shown, with no {column.name}: {counted(cases, 'case')}."
                for point, (group, cases, *_) in zip(points, rows, strict=True)
                if group is None and point not in content.drawn
            ]
            return replace(content, notes=(*content.notes, *cut))
        dated = {
            day: _point(tile, "", value, cases, inputs, period_filter(column.name, day, unit))
            for day, cases, inputs, value in rows
            if day
        }
        notes += tuple(f"Left out, with no {column.name}: {counted(n, 'case')}." for day, n, *_ in rows if not day)
        subject = f"the {unit} in which a case started" if is_period else f"the {unit} of {column.name}"
        covered = coverage(selection, tile.chart or "", column, key)
        if covered.has_holes or _HAS_A_WINDOW.search(tile.chart or ""):
            when_empty = None
        if tile.target and when_empty is not None:
            # Cases that have stopped coming can miss a target.
            dated = to_the_end(dated, unit, covered, when_empty)
        return over_time(dated, unit, tile.top, covered, format, (f"By {subject}.", *notes), when_empty)

    return Pending(selection.untrusted(sql, ["cases", "events"] if column.table == "events" else ["cases"]), finish)


def sql_tile(tile: Tile, published: Snapshot) -> Pending:
    sql = tile.sql or ""
    read = {pipeline for pipeline, _ in published.read_by(sql)}
    # A result is remembered by the runs in its snapshot, so that should hold no others.
    narrowed = published if "meta" in read else published.without(published.publications.keys() - read)
    return Pending(Query(narrowed, sql), partial(_query_content, tile))


def ranked(
    tile: Tile, points: list[Point], format: Format, notes: tuple[str, ...] = (), *, by_label: bool = False
) -> Content:
    """Returns bars for the highest values, or for the lowest where a target asks for high ones.

    With `by_label`, the labels are numbers, and the bars that are shown follow their order.
    """
    lowest = tile.target is not None and tile.target.limits.keys() <= {"above", "at_least"}
    points = sorted(points, key=lambda point: math.inf if point.value is None else point.value * (1 if lowest else -1))
    shown = tile.top or _BARS
    if by_label:
        points[:shown] = sorted(points[:shown], key=lambda point: float(point.label.replace("(empty)", "inf")))
    if len(points) > shown:
        notes = (f"The {shown:,} {'lowest' if lowest else 'highest'} of {len(points):,} are shown.", *notes)
    return Content("bars", points, shown, format, notes=notes)


def _query_content(tile: Tile, result: pa.Table) -> Content:
    if tile.show is None and result.num_columns == 1 and (len(result) == 1 or (tile.target and not len(result))):
        return _single(result, tile.format or format_of(tile, None, result[0]))
    if tile.show == "chart":
        return _query_chart(tile, result)
    shown = tile.top or _ROWS
    total = f"over {MAX_GROUPS:,}" if len(result) > MAX_GROUPS else f"{len(result):,}"
    return Content(
        "table",
        _labelled(result) if tile.target or tile.format or tile.unit else [],
        format=tile.format or "number",
        columns=[replace(one, name=one.name.replace("count_star()", "count")) for one in result_columns(result.schema)],
        rows=rows_as_text(result.to_reader(), shown, max_characters=_CELL_CHARACTERS),
        notes=(f"The first {shown:,} of {total} rows are shown.",) if len(result) > shown else (),
    )


def _query_chart(tile: Tile, result: pa.Table) -> Content:
    if result.num_columns < 2:
        raise QueryError("A chart needs two columns: labels in the first, and numbers in the last.")
    points, format = _labelled(result), tile.format or format_of(tile, None, result.columns[-1])
    if days := _distinct_days(result[0]):
        unit = next((unit for unit, begins in _BEGINS.items() if len(days) > 1 and all(map(begins, days))), "day")
        return over_time(dict(zip(days, points, strict=True)), unit, tile.top, Coverage(), format, ())
    shown = tile.top or _BARS
    notes = (f"The first {shown:,} of {len(points):,} rows are shown.",) if len(points) > shown else ()
    return Content("bars", points, shown, format, notes=notes)


_BEGINS: dict[str, Callable[[date], bool]] = {
    "year": lambda day: (day.month, day.day) == (1, 1),
    "quarter": lambda day: (day.month % 3, day.day) == (1, 1),
    "month": lambda day: day.day == 1,
    "week": lambda day: day.weekday() == 0,
}


def _distinct_days(column: pa.ChunkedArray) -> list[date] | None:
    """Returns the values as days, if each is a different day with no time of day."""
    if not pa.types.is_date(column.type) and not pa.types.is_timestamp(column.type):
        return None
    written = [re.fullmatch(r"(\d{4}-\d\d-\d\d)( 00:00:00(\+00)?)?", text or "") for text in _texts(column)]
    days = [date.fromisoformat(found[1]) for found in written if found]
    return days if len(set(days)) == len(column) else None


def _labelled(result: pa.Table) -> list[Point]:
    """Returns the last column's numbers, each under the label in the first column."""
    _refuse_too_many(result)
    pairs = zip(_texts(result[0]), _numbers(result.columns[-1]), strict=True)
    return [Point(label or "(empty)", value) for label, value in pairs]


def _single(result: pa.Table, format: Format) -> Content:
    if _holds_numbers(column := result[0]):
        format = "duration" if pa.types.is_interval(column.type) else format
        return Content("number", [Point("", next(iter(_numbers(column)), None))], format=format)
    return Content("number", [Point("", None)], text=next(iter(_texts(column)), None) or "")


def _texts(column: pa.ChunkedArray) -> list[str | None]:
    rows = rows_as_text(pa.table({"value": column}).to_reader(), len(column), max_characters=_CELL_CHARACTERS)
    return [text for (text,) in rows]


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    return is_numeric(column.type) or pa.types.is_interval(column.type) or pa.types.is_null(column.type)


def _numbers(column: pa.ChunkedArray) -> list[float | None]:
    if not _holds_numbers(column):
        raise QueryError("The values are not numbers. A query must have its numbers in its last column.")
    return list(map(_number, column.to_pylist()))


def _number(value: float | Decimal | pa.MonthDayNano | None) -> float | None:
    if isinstance(value, pa.MonthDayNano):
        return float(timedelta(days=value.months * 30 + value.days).total_seconds() + value.nanoseconds / 1e9)
    if value is None or not math.isfinite(value):
        return None
    return int(value) if value == int(value) else float(value)


def _refuse_too_many(result: pa.Table) -> None:
    if len(result) > MAX_GROUPS:
        raise QueryError(f"There are over {MAX_GROUPS:,} groups. Group by a column that has fewer values.")


def _counts_and_figure(tile: Tile) -> str:
    """Returns SQL for the number of cases, the number of those that go into the figure, and the figure."""
    check_expression(figure := tile.number or tile.chart or "", "The figure")
    return f"count(*), {inputs_of(figure).count}, ({figure}\n)"  # The line break ends a comment.


def _point(tile: Tile, label: str, value: float | None, cases: int, inputs: int | None, *group: FilterMapping) -> Point:
    column = inputs_of(tile.number or tile.chart or "").column
    filled = [_is(column, None) | {"negate": True}] if column and inputs != cases else []
    return Point(label, value, "" if inputs is None else counted(inputs, "case"), (*group, *filled))


def format_of(tile: Tile, log: PublishedLog | None, values: pa.ChunkedArray | None = None) -> Format:
    """Returns the format of a tile that names none. A plain aggregate of a column has that column's."""
    if values is not None and pa.types.is_interval(values.type):
        return "duration"
    if log is None or tile.unit or not (found := _KEEPS_ITS_UNIT.fullmatch(tile.number or tile.chart or "")):
        return "number"
    formats = {name.lower(): column.format for name, column in log.kpis.columns.items()}
    format = formats.get(name := found[2].lower(), "duration" if name == "duration_seconds" else "number")
    # Durations add up to a duration, but shares do not add up to a share.
    return "number" if (found[1].lower(), format) == ("sum", "percent") else format


def _is(column: str, value: str | None) -> FilterMapping:
    return {"column": column, "values": [value]}
