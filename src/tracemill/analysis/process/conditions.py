"""The SQL of the filters that keep whole cases. Each becomes a condition on a row of `cases`."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Protocol

from tracemill.analysis.process import filters as f
from tracemill.analysis.process.conformance.deviations import by_variant
from tracemill.analysis.process.published import PublishedLog
from tracemill.duck import quote_literal
from tracemill.pipelines.eventlog.kpis.spans import is_any_of, span_ends


class Relations(Protocol):
    """The FROM clauses that read a log's tables after the earlier filters."""

    @property
    def log(self) -> PublishedLog: ...
    @property
    def variants(self) -> str: ...
    @property
    def events(self) -> str: ...
    @property
    def steps(self) -> str:
        """The events without their attributes, which can be cheaper to read."""


def condition(spec: f.CaseFilter, tables: Relations) -> str:
    """Returns a filter's SQL. It is never NULL, so a filter and its negation together keep every case once."""
    return f"({_unnegated(spec, tables)}) is {'not true' if spec.negate else 'true'}"


def _unnegated(spec: f.CaseFilter, tables: Relations) -> str:
    match spec:
        case f.AnyOf():
            return " or ".join(condition(alternative, tables) for alternative in spec.any)
        case f.Column():
            return _column(spec, tables)
        case f.Search():
            columns = [
                "case_id",
                *(column.as_text for column in filter(tables.log.may_group_by, tables.log.case_attributes)),
            ]
            return " or ".join(f"contains(lower({cell}), lower({quote_literal(spec.search)}))" for cell in columns)
        case f.Deviation():
            return f"case_id in ({_deviating_cases(spec, tables.log)})"
        case f.Succession() if spec.reads_events:
            return f"case_id in ({_cases_with_pair(spec, tables)})"
    # The order of activities decides, so each variant is tested once in place of each case.
    return f"variant_id in (select variant_id from {tables.variants} where {_on_activities(spec)})"


def _on_activities(spec: f.CaseFilter) -> str:
    """Returns a test of `activities`, a variant's list of steps."""
    match spec:
        case f.Has():
            return f"list_has_any(activities, {_list(spec.has)})"
        case f.Starts():
            return is_any_of("activities[1]", spec.starts)
        case f.Ends():
            return is_any_of("activities[-1]", spec.ends)
        case f.Repeats():
            named = f"list_filter(activities, lambda step: {is_any_of('step', spec.repeats)})"
            return f"len({named}) > list_unique({named})"
        case f.Variant():
            return f"activities = {_list(spec.variant)}"
        case f.Path(path=((earlier,), (later,))):
            pair = f"row({quote_literal(earlier)}, {quote_literal(later)})"
            return f"list_contains(list_zip(activities, activities[2:]), {pair})"
        case f.Path(path=(earlier, later)):
            is_pair = f"{is_any_of('pair[1]', earlier)} and {is_any_of('pair[2]', later)}"
            return f"list_contains(list_transform(list_zip(activities, activities[2:]), lambda pair: {is_pair}), true)"
        case f.Follows(follows=(earlier, later)):
            first = f"list_position(list_transform(activities, lambda step: {is_any_of('step', earlier)}), true)"
            return f"list_has_any(activities[{first} + 1:], {_list(later)})"
    raise TypeError(f"{type(spec).__name__} has no SQL")


def _column(spec: f.Column, tables: Relations) -> str:
    column = tables.log.column(spec.column, spec.of).part(spec.part)
    if column.table == "cases":
        return column.is_one_of(spec.values) if spec.values else column.is_in_range(spec)

    def some_event(test: str) -> str:
        return f"case_id in (select case_id from {tables.events} where {test})"

    if not spec.values:
        return some_event(column.is_in_range(spec))
    # Most attributes are set on a few of a case's events, so a case is empty only if all its events are.
    filled = [value for value in spec.values if value not in (None, "")]
    tests = [some_event(column.is_one_of(filled))] if filled else []
    tests += [f"not {some_event(f'{column.as_text} is not null')}"] if len(filled) < len(spec.values) else []
    return " or ".join(tests)


def _deviating_cases(spec: f.Deviation, log: PublishedLog) -> str:
    wanted = {"kind": spec.kind, "step": spec.step}
    tests = [f"{column} = {quote_literal(value)}" for column, value in wanted.items() if value is not None]
    variants = f"select variant_id from {by_variant(log, spec.deviation)} where {' and '.join(tests) or 'true'}"
    return f"select case_id from {log.scan('cases')} where variant_id in ({variants})"


def _cases_with_pair(spec: f.Succession, tables: Relations) -> str:
    same, different = (
        tables.log.column(name, "events").as_text if name else "''" for name in (spec.same, spec.different)
    )
    events = f"""(
        select case_id, seq, activity, epoch_us(time) as micros, {same} as same, {different} as different
        from {tables.events if spec.same or spec.different else tables.steps}
    )"""
    is_earlier, is_later = (is_any_of("activity", side) for side in spec.pair)
    first_only = isinstance(spec, f.Follows) and spec.first
    if isinstance(spec, f.Follows) and not (first_only or spec.different) and None in (spec.within, spec.over):
        # The nearest or the farthest earlier event decides. A join would try every pair of a long case.
        best = f"{'min' if spec.over is not None else 'max'}(micros) filter ({is_earlier})"
        before = "partition by case_id, same order by seq rows between unbounded preceding and 1 preceding"
        return f"""
            select case_id from {events} where ({is_earlier} or {is_later}) and same is not null
            qualify {is_later} and {_in_time(spec, f"micros - {best} over ({before})")}"""
    if first_only:
        firsts = f"select (case_id, from_seq, to_seq) from ({span_ends(tables.steps, *spec.pair)})"
        order = f"(a.case_id, a.seq, b.seq) in ({firsts})"
    else:
        order = "b.seq = a.seq + 1" if isinstance(spec, f.Path) else "b.seq > a.seq"
    people = "a.different <> b.different" if spec.different else "true"
    return f"""
        select a.case_id from (from {events} where {is_earlier}) a
        join (from {events} where {is_later}) b on a.case_id = b.case_id and a.same = b.same
        where {order} and {_in_time(spec, "b.micros - a.micros")} and {people}"""


def _in_time(spec: f.Succession, micros: str) -> str:
    limits = {"<=": spec.within, ">": spec.over}
    tests = [f"{micros} {test} {end // timedelta(microseconds=1)}" for test, end in limits.items() if end is not None]
    return " and ".join(tests) or f"{micros} is not null"


def _list(activities: Iterable[str]) -> str:
    return f"[{', '.join(map(quote_literal, activities))}]"
