"""Filters in words, for people who did not write them."""

import calendar
import math
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from tracemill.analysis.formatting import exact_duration
from tracemill.analysis.process import filters as f
from tracemill.analysis.process.conformance import deviations
from tracemill.pipelines.calendars import WEEKDAYS
from tracemill.pipelines.eventlog.kpis.metadata import KpiColumn, KpiMetadata

_MOST_NAMED = 4
_CHECK_STATES = {
    "met": "Meets the check",
    "violated": "Violates the check",
    "pending": "Pending on the check",
    "empty": "Not subject to the check",
}
_SUBJECTS = {"duration_seconds": "Takes", "started_at": "Started", "ended_at": "Ended"}
_DEFINED_SUBJECTS = {"working_seconds": "Working time is", "age_seconds": "Age is"}


def alternatives(spec: f.Filter, kpis: KpiMetadata | None = None) -> list[str]:
    """Returns the filter in words, without its `negate`. Where there are several parts, "or" belongs between them.

    With the log's `kpis`, checks are named as checks, and a measure's values are written in its format.
    """
    defined = _defined_column(spec, kpis)
    match spec:
        case f.AnyOf():
            return [describe(alternative, kpis) for alternative in spec.any]
        case f.Has():
            return _led_by("With", spec.has)
        case f.Starts():
            return _led_by("Starts with", spec.starts)
        case f.Ends():
            return _led_by("Ends with", spec.ends)
        case f.Repeats():
            return _led_by("Repeats", spec.repeats)
        case f.Deviation():
            return [deviations.in_words(_either(spec.deviation), spec.kind) + " at one place" * (spec.step is not None)]
        case f.Column(column="deviation_count", values=(0,)) if defined:
            return ["Follows the model"]
        case f.Column(column="deviation_count", low=1, high=None, at_most=None) if defined:
            return ["Deviates from the model"]
        case f.Column(part=str()):
            return [_part_of_time(spec)]
        case f.Column(values=values) if values and spec.column == "variant_id" and spec.of != "events":
            return _led_by("Variant", [f"#{value}" for value in values])
        case f.Column(values=(value,)) if defined and defined.kind == "state" and value not in (None, ""):
            return ["Open" if _value(value).lower() == "true" else "Closed"]
        case f.Column(values=(value,)) if defined and defined.kind == "check" and _value(value) in _CHECK_STATES:
            return [f"{_CHECK_STATES[_value(value)]} {spec.column}"]
        case f.Column(values=values) if values:
            subject = f"The check {spec.column}" if defined and defined.kind == "check" else spec.column
            format = defined.format if defined else None
            return _led_by(f"{subject} is", [_formatted(value, format) for value in values])
        case f.Column():
            return [_range(spec, defined)]
    return [_sentence(spec)]


def describe(spec: f.Filter, kpis: KpiMetadata | None = None) -> str:
    words = " or ".join(alternatives(spec, kpis))
    return f"Not ({words})" if isinstance(spec, f.CaseFilter) and spec.negate else words


def clause(spec: f.Filter, kpis: KpiMetadata | None = None) -> str:
    """Returns the words that follow "Cases" in a sentence, such as "where plant is 2000" or "without Approve"."""
    negate, defined = isinstance(spec, f.CaseFilter) and spec.negate, _defined_column(spec, kpis)
    words = " or ".join(alternatives(spec, kpis))
    match spec:
        case f.Has():
            return f"{'without' if negate else 'with'} {_either(spec.has)}"
        case f.Repeats():
            return f"that {'do not ' * negate}repeat {_either(spec.repeats)}"
        case f.Deviation() if not negate:
            return f"in which {words}"
        case f.Column() if words in ("Follows the model", "Deviates from the model"):
            return f"that {'do not ' * negate}{'follow' if spec.values else 'deviate from'} the model"
        case f.Column(values=("met" | "violated" as state,)) if defined and defined.kind == "check":
            return f"that {'do not ' * negate}{'meet' if state == 'met' else 'violate'} the check {spec.column}"
        case f.Column(column="resource", values=values) if values and None not in values:
            return f"that {'do not ' * negate}involve the resource {_either(map(_value, values))}"
        case f.EventFilter():
            return f"that are left by “{words}”"
        case f.Column() if words in ("Open", "Closed"):
            return f"that are {'not ' * negate}{words.lower()}"
        case f.Column() if words.startswith(lead := f"{spec.column} is "):
            return f"where {lead}{'not ' * negate}{words.removeprefix(lead)}"
        case f.Column(column="started_at" | "ended_at") if not negate:
            return f"that {words[0].lower()}{words[1:]}"
    return f"that {'do not ' * negate}match “{words}”"


def _defined_column(spec: f.Filter, kpis: KpiMetadata | None) -> KpiColumn | None:
    if kpis is None or not isinstance(spec, f.Column) or spec.of == "events":
        return None
    return next((column for name, column in kpis.columns.items() if name.lower() == spec.column.lower()), None)


def _sentence(spec: f.Filter) -> str:
    match spec:
        case f.Succession():
            return _succession(spec)
        case f.Variant():
            steps = spec.variant
            if len(steps) > _MOST_NAMED + 1:
                steps = (*steps[: _MOST_NAMED - 1], f"… {len(steps) - _MOST_NAMED} more", steps[-1])
            return f"Exactly {' → '.join(steps)}"
        case f.Search():
            return f"Mentions “{spec.search}”"
        case f.KeepEvents() | f.DropEvents():
            verb = "Only" if isinstance(spec, f.KeepEvents) else "Without"
            if list(spec.wanted) == ["activity"]:
                return f"{verb} the activities {', '.join(_shortened(list(map(_value, spec.wanted['activity']))))}"
            tests = (f"{column} is {_either(map(_value, values))}" for column, values in spec.wanted.items())
            return f"{verb} events where {' and '.join(tests)}"
        case f.Trim():
            return f"Trimmed from {_either(spec.trim[0])} to {_either(spec.trim[1])}"
        case f.Group():
            parts = [f"{', '.join(_shortened(members))} as {group}" for group, members in spec.group.items()]
            return "; ".join([*parts, *["repeats merged" if parts else "Repeats merged"] * spec.merge_repeats])
        case f.Steps():
            return f"Handovers by {spec.steps}"
    raise TypeError(f"{type(spec).__name__} has no description")


def _succession(spec: f.Succession) -> str:
    earlier, later = map(_either, spec.pair)
    if isinstance(spec, f.Follows):
        words = f"First {earlier} to next {later}" if spec.first else f"{earlier} eventually followed by {later}"
    else:
        words = f"{earlier} → {later}"
    limits = {"over": spec.over, "within": spec.within}
    parts = [f"{name} {exact_duration(limit.total_seconds())}" for name, limit in limits.items() if limit is not None]
    parts += [f"same {spec.same}"] if spec.same else []
    parts += [f"different {spec.different}"] if spec.different else []
    return ", ".join([words, *parts])


def _range(spec: f.Column, defined: KpiColumn | None) -> str:
    format = defined.format if defined else "duration" if spec.column.endswith("_seconds") else None
    low, high, at_most = (
        None if end is None else _formatted(end, format) for end in (spec.low, spec.high, spec.at_most)
    )
    subject = (_DEFINED_SUBJECTS if defined else _SUBJECTS).get(spec.column)
    if _day_before(spec.at_most):
        at_most = f"{at_most} 00:00"
    if last_day := _day_before(spec.high):
        high, at_most = None, last_day
    upper = f"under {high}" if high else f"up to {at_most}" if at_most else None
    if low and upper:
        return f"{subject or f'{spec.column} is'} {low} to {upper.removeprefix('up to ')}"
    if subject and not defined:
        return f"{subject} {upper or f'from {low}'}"
    return f"{subject or f'{spec.column} is'} {upper or f'at least {low}'}"


def _part_of_time(spec: f.Column) -> str:
    subject = {"started_at": "Started", "ended_at": "Ended"}.get(spec.column, f"{spec.column} is")
    if spec.part == "hour":
        word, names = "at", {hour: f"{hour:02}:00" for hour in range(24)}
    else:
        word, listed = ("on", WEEKDAYS) if spec.part == "weekday" else ("in", calendar.month_name[1:])
        names = {number: name.title() for number, name in enumerate(listed, 1)}

    def passes(number: int) -> bool:
        low, high, at_most = (None if end is None else float(end) for end in (spec.low, spec.high, spec.at_most))
        in_range = (low is None or number >= low) and (high is None or number < high)
        return (
            str(number) in map(str, spec.values) if spec.values else in_range and (at_most is None or number <= at_most)
        )

    if not (chosen := list(filter(passes, names))):
        return f"{subject} {word} no {spec.part}"
    if spec.values or (len(chosen) == 1 and spec.part != "hour"):
        return f"{subject} {word} {_either(names[number] for number in chosen)}"
    last = f"{chosen[-1] + 1:02}:00" if spec.part == "hour" else names[chosen[-1]]
    return f"{subject} from {names[chosen[0]]} to {last}"


def _day_before(high: f.Scalar) -> str | None:
    """Returns a period's last day, which reads better than the day after it."""
    try:
        return str(date.fromisoformat(high) - timedelta(1)) if isinstance(high, str) and "-" in high else None
    except (ValueError, OverflowError):
        return None


def _formatted(value: f.Scalar, format: str | None) -> str:
    """Writes a number as a duration or a percentage, where the column's format asks for that."""
    try:
        number = float(str(value))
    except ValueError:
        return _value(value)
    if format == "duration" and math.isfinite(number):
        return exact_duration(number)
    return f"{number * 100:,.4g}%" if format == "percent" else _value(value)


def _value(value: f.Scalar) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:,.15g}"
    return "empty" if value in (None, "") else str(value)


def _led_by(lead: str, names: Sequence[str]) -> list[str]:
    first, *others = _shortened(names)
    return [f"{lead} {first}", *others]


def _either(names: Iterable[str]) -> str:
    shown = _shortened(list(names))
    return shown[0] if len(shown) == 1 else f"({' or '.join(shown)})"


def _shortened(names: Sequence[str]) -> list[str]:
    if len(names) <= _MOST_NAMED:
        return list(names)
    return [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
