"""Writes numbers and durations in a few characters, in the same way on a page, in a drawing and in a mail."""

import math
from decimal import Decimal

NOTHING = "\N{EN DASH}"
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def number(value: float | Decimal | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}".rstrip("0").removesuffix(".")


def estimate(value: float | None) -> str:
    """Writes a projected figure with three significant digits, since more would claim a precision that it lacks."""
    if value is not None and 0 < value < 0.005:
        return "<0.01"
    return number(value and float(f"{value:.3g}"))


def percent(share: float | None) -> str:
    """Writes a share as a percentage, and never rounds it to 0% or to 100%."""
    if share is None:
        return NOTHING
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def brief(seconds: float) -> str:
    amount, unit, _ = _in_unit(seconds)
    return f"{amount:,.1f}".removesuffix(".0") + f" {unit}"


def exact_duration(seconds: float) -> str:
    """Writes a filter's limit, which must not look like a rounder one: 62 minutes are not "1 h"."""
    if math.isclose(rounded(seconds), seconds):
        return brief(seconds)
    exact = (
        f"{seconds // size:,.0f} {unit}"
        for unit, size in (*_UNITS, ("s", 1))
        if seconds % size == 0 and seconds < 1000 * size
    )
    return next(exact, f"about {brief(seconds)}")


def rounded(seconds: float) -> float:
    """Rounds seconds to the precision at which `brief` shows them."""
    amount, _, size = _in_unit(seconds)
    return amount * size


def _in_unit(seconds: float) -> tuple[float, str, int]:
    unit, size = next(((unit, size) for unit, size in _UNITS if abs(seconds) >= size), ("s", 1))
    return round(seconds / size, 0 if abs(seconds) >= 100 * size else 1), unit, size
