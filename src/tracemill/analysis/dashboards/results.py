"""What a dashboard's tiles have found, ready to be written as a page, a file or a mail."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from tracemill.analysis.dashboards.settings import Dashboard, Format, Tile
from tracemill.analysis.formatting import NOTHING, brief, counted, exact_duration, number, percent
from tracemill.analysis.process.filters import Filter
from tracemill.analysis.results import ResultColumn, TextRow
from tracemill.settings import parse_duration

FilterMapping = dict[str, Any]


@dataclass(frozen=True)
class Point:
    """One figure of a tile."""

    label: str
    value: float | None
    detail: str = ""
    filters: tuple[FilterMapping, ...] | None = None
    """What selects its cases among those of the tile, or None if it has no cases to show."""
    is_incomplete: bool = False
    """Whether it is of a period that the data or the filters cover only in part, or whose cases are still open."""


@dataclass(frozen=True)
class Content:
    shape: Literal["number", "bars", "columns", "table", "map", "text"]
    """Bars compare groups, and columns follow time."""
    points: list[Point] = field(default_factory=list)
    """Every figure, including those beyond `shown`, since a target is judged on all of them."""
    shown: int | None = None
    format: Format = "number"
    in_hours: bool = False
    """Whether durations stay in hours, as suits time at work, of which a day does not have 24."""
    text: str = ""
    """The SVG of a map, the words of a text, or a figure that is not a number."""
    columns: list[ResultColumn] = field(default_factory=list)
    rows: list[TextRow] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    @property
    def drawn(self) -> list[Point]:
        return self.points[: self.shown]


@dataclass
class TileResult:
    tile: Tile
    log: str | None = None
    filters: tuple[Filter, ...] = ()
    """All the filters that were applied to the log."""
    scope: list[str] = field(default_factory=list)
    """In words, how the tile's cases differ from those of the dashboard."""
    takes_page_filters: bool = False
    content: Content = field(default_factory=lambda: Content("text"))
    warnings: list[str] = field(default_factory=list)
    problem: str | None = None
    """Why the tile has no content."""
    is_broken: bool = False
    """Whether the problem needs mending, unlike a pipeline that has yet to run or that the reader may not see."""
    is_hidden: bool = False
    """Whether the reader may not see it."""

    @property
    def heading(self) -> str:
        # A heading that is made from the figure's SQL can name a person.
        return self.tile.title or ("Hidden tile" if self.is_hidden else self.tile.heading)

    def detail(self, point: Point) -> str:
        """Returns the point's detail, unless that only repeats a count of cases."""
        is_a_count = isinstance(point.value, int) and self.content.format == "number" and not self.tile.unit
        return "" if is_a_count and point.detail == counted(int(point.value or 0), "case") else point.detail

    def written(self, value: float | None) -> str:
        """Writes a value in the tile's format, with its unit, and with enough digits to tell it from the limits."""
        if value is None:
            return NOTHING
        text, limits = self._rounded(value), self.tile.target.limits.values() if self.tile.target else ()
        if value in limits:
            return exact_duration(value) if self.content.format == "duration" else self._with_decimals(value, 10)
        for limit in (limit for limit in limits if self._rounded(limit) == text):
            pairs = ((self._with_decimals(value, n), self._with_decimals(limit, n)) for n in range(2, 18))
            return next((own for own, other in pairs if own != other), text)
        return text

    def _with_decimals(self, value: float, decimals: int) -> str:
        unit = f" {self.tile.unit}" if self.tile.unit else ""
        if self.content.format == "percent":
            value, unit = value * 100, "%"
        elif self.content.format == "duration":
            name = brief(value).split()[-1]
            value, unit = value / parse_duration(f"1{name[0]}").total_seconds(), f" {name}"
        return f"{Decimal(str(round(value, decimals))).normalize():,f}{unit}"

    def _rounded(self, value: float) -> str:
        if self.content.in_hours and value >= 3600:
            return f"{number(round(value / 3600, 1))} h"
        if self.content.format != "number":
            return brief(value) if self.content.format == "duration" else percent(value)
        text = f"{value:.3g}" if 0 < abs(value) < 1 else number(round(value) if abs(value) >= 10_000 else value)
        return f"{text} {self.tile.unit}" if self.tile.unit else text

    @property
    def target_in_words(self) -> str:
        limits = self.tile.target.limits if self.tile.target else {}
        return " and ".join(f"{name.replace('_', ' ')} {self.written(limit)}" for name, limit in limits.items())

    def misses(self, point: Point) -> bool:
        return self.tile.target is not None and point.value is not None and not self.tile.target.is_met(point.value)

    @property
    def judged(self) -> list[Point]:
        """The figures that the target is about. Over time, that is the latest complete period."""
        points = [point for point in self.content.points if point.value is not None and not point.is_incomplete]
        return [] if self.tile.target is None else points[-1:] if self.content.shape == "columns" else points

    @property
    def missed(self) -> list[Point]:
        return list(filter(self.misses, self.judged))


@dataclass(frozen=True)
class Report:
    """A dashboard's results, all from one instant of what is published."""

    name: str
    dashboard: Dashboard
    tiles: list[TileResult]
    filters: list[str]
    """The dashboard's own filters, in words."""
    page_filters: list[str]
    published_at: dict[str, datetime]
    """When each pipeline that it shows was published, in the project's zone."""
    zone: str
    notices: list[str] = field(default_factory=list)
    """Which logs are shown without their desktop data, in words."""

    @property
    def title(self) -> str:
        return self.dashboard.title or self.name
