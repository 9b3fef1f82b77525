"""Numbers and times as the pages write them. Each is a filter in the templates."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from tracemill.analysis.formatting import NOTHING, brief, counted, estimate, number, percent
from tracemill.analysis.process.published import PSEUDONYM

__all__ = [
    "NOTHING",
    "counted",
    "duration",
    "estimate",
    "exact",
    "local",
    "number",
    "percent",
    "relative",
    "shortened",
    "streaks",
]

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def exact(value: float) -> str:
    """Writes a number without rounding, for a limit that rounding would move."""
    return f"{value:,.15g}"


def shortened(text: str) -> str:
    """Cuts a long text short. A pseudonym's first digits are enough to tell people apart by eye."""
    kept = 8 if PSEUDONYM.fullmatch(text) else 80
    return text if len(text) <= kept else f"{text[:kept]}…"


def streaks(names: Iterable[str]) -> list[tuple[str, int]]:
    return [(name, len(list(same))) for name, same in groupby(names)]


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else brief(seconds)


def relative(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if abs(seconds) < 5:
        return "just now" if seconds < 0 else "now"
    unit, size = next(((unit, size) for unit, size in _UNITS if abs(seconds) >= 2 * size), ("s", 1))
    return ("{} ago" if seconds < 0 else "in {}").format(f"{abs(seconds) / size:,.0f} {unit}")


def local(moment: datetime | None, zone: str, form: str = "%Y-%m-%d %H:%M") -> str:
    if moment is None:
        return NOTHING
    try:
        return moment.astimezone(ZoneInfo(zone)).strftime(form)
    except OverflowError:  # The year 9999 stands for "never" in many systems.
        return moment.strftime(form)
