"""Lays out a chart: an axis with round ticks, and which labels fit at each width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from tracemill.analysis.dashboards.results import TileResult

# The least room that studio.css leaves a plot at each size, and what a character takes, in pixels.
_PLOT_WIDTHS = {"narrow": 100, "small": 190, "medium": 260, "roomy": 420, "large": 580, "wide": 760}
_CHARACTER, _SPACE = 7, 10
_MOST_STEPS = 4
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_MULTIPLES = (("T", 1e12), ("B", 1e9), ("M", 1e6), ("k", 1e3))


@dataclass(frozen=True)
class Axis:
    ticks: dict[float, str]

    def share(self, value: float) -> float:
        """Returns how far along the axis a value lies, from 0 to 1."""
        low, high = min(self.ticks), max(self.ticks)
        return round((value - low) / (high - low), 5)


def value_axis(result: TileResult) -> Axis:
    """Returns an axis that takes in every value that a tile draws, and its target."""
    content, target = result.content, result.tile.target
    values = [*(point.value for point in content.drawn), *(target.limits.values() if target else ())]
    return round_axis(values, content.format, in_hours=content.in_hours)


def round_axis(drawn: Iterable[float | None], format: str | None, *, in_hours: bool = False) -> Axis:
    """Returns an axis that takes in zero and every value. With `in_hours`, no duration is written in days."""
    values = [0, *(float(value or 0) for value in drawn)]
    low, high = min(values), max(values)
    high = high if high - low > 1e-12 else 1
    size, suffix = _unit(format, max(-low, high), in_hours)
    rough = (high / size - low / size) / _MOST_STEPS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= rough * (1 - 1e-9))
    if size == 1 and all(value == int(value) for value in values) and step < 5:
        step = {2.5: 5}.get(step, max(step, 1))
    numbers = range(math.floor(low / size / step + 1e-9), math.ceil(high / size / step - 1e-9) + 1)
    return Axis({n * step * size: f"{n * step:,.6g}{suffix}" if n else "0" for n in numbers})


def label_sizes(labels: list[str], *, at_edges: bool = False) -> list[str]:
    """Returns, for each of some evenly spaced labels, the sizes of plot at which it is shown.

    A label is centred under its column or, with `at_edges`, under the column's left edge.
    """
    count = len(labels)

    def is_shown(position: int, width: int) -> bool:
        stride = math.ceil(_room(labels) / width)
        # A centred label has the middle of its stride, so that none hangs over an end of the plot.
        first = 0 if at_edges else min(stride, count) // 2
        return position % stride == first and (position < stride or count - position > stride // 2)

    return [" ".join(size for size, width in _PLOT_WIDTHS.items() if is_shown(n, width)) for n in range(count)]


def fitting_sizes(labels: list[str]) -> str:
    """Returns the sizes of plot at which all the labels fit side by side."""
    return " ".join(size for size, width in _PLOT_WIDTHS.items() if _room(labels) <= width)


def _room(labels: list[str]) -> float:
    return len(labels) * (max(map(len, labels), default=0) * _CHARACTER + _SPACE)


def _unit(format: str | None, largest: float, in_hours: bool) -> tuple[float, str]:
    if format == "percent":
        return 0.01, "%"
    if format == "duration":
        units = _TIME_UNITS[in_hours:]
        return next(((size, f" {name}") for name, size in units if largest >= 2 * size), (1, " s"))
    return next(((size, name) for name, size in _MULTIPLES if largest >= max(size, 10_000)), (1, ""))
