"""Applies filters in order. Each stage offers the tables of a log as SQL, and reads those of the stage before it.

A stage makes a temporary table only when one of its properties is first read, so a query pays for what it uses.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from tracemill.analysis.process.conditions import condition
from tracemill.analysis.process.event_changes import PUBLISHED_SEQ, changed_events
from tracemill.analysis.process.filters import CaseFilter, EventFilter, Filter, Pair
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.timing import Timing, average_of
from tracemill.duck import quote_identifier, quote_identifiers
from tracemill.pipelines.eventlog import summaries
from tracemill.pipelines.eventlog.cases import CASE_COLUMNS
from tracemill.pipelines.eventlog.kpis.spans import is_any_of, span_ends
from tracemill.pipelines.eventlog.ordering import succession
from tracemill.pipelines.eventlog.quantiles import in_memory

Execute = Callable[[str], object]
"""Runs a statement, or notes it for another process to run."""

STEP_COLUMNS = ("case_id", "seq", "activity", "time", "start", "previous_activity", "wait_seconds")

T = TypeVar("T")


class lazy(Generic[T]):
    """Like `cached_property`, which in Python 3.11 holds one lock for all instances, so that requests take turns."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


class Stage:
    """The published log, before any filter. Each property is what follows FROM to read that table."""

    def __init__(self, log: PublishedLog) -> None:
        self.log = log

    @lazy
    def cases(self) -> str:
        return self.log.scan("cases")

    @lazy
    def variants(self) -> str:
        return self.log.scan("variants")

    @lazy
    def events(self) -> str:
        return f"(select *, seq as {PUBLISHED_SEQ} from {self.log.scan('events')})"

    @lazy
    def steps(self) -> str:
        """The events without their attributes."""
        return f"(select {quote_identifiers([*STEP_COLUMNS, PUBLISHED_SEQ])} from {self.events})"

    @lazy
    def edges(self) -> str:
        return self.log.scan("edges")

    @lazy
    def activities(self) -> str:
        return self.log.scan("activities")

    @lazy
    def totals(self) -> str:
        return self.log.scan("totals")

    @lazy
    def violations(self) -> str:
        """Each `seq` is that of the published events, since checks keep the result of the whole case."""
        if not self.log.kpis.named("check"):
            return "(select '' as case_id, '' as check_name, 0::bigint as seq, '' as reason limit 0)"
        return f"(from {self.log.scan('violations')} semi join {self.cases} using (case_id))"

    @lazy
    def deviations(self) -> str:
        """Each `seq` is that of the published events, since the whole case was aligned."""
        if not self.log.kpis.model:
            return "(select '' as case_id, '' as kind, '' as activity, 0::bigint as seq, '' as element_id limit 0)"
        return f"(from {self.log.scan('deviations')} semi join {self.cases} using (case_id))"

    def spans(self, pair: Pair) -> str:
        """Has a row for each case with a source. `seconds` run to the next target, and are NULL if none follows."""
        began = f"select distinct case_id from {self.steps} where {is_any_of('activity', pair[0])}"
        return f"(select seconds from ({began}) left join ({span_ends(self.steps, *pair)}) using (case_id))"


class _Filtered(Stage):
    """A stage whose summaries are worked out with the same SQL that builds the published ones."""

    def __init__(self, previous: Stage, name: str, execute: Execute) -> None:
        super().__init__(previous.log)
        self._previous = previous
        self._name = name
        self._execute = execute

    @lazy
    def edges(self) -> str:
        return _over(summaries.edges(in_memory), _events=self.steps)

    @lazy
    def activities(self) -> str:
        return _over(summaries.activities(in_memory, self.log.kpis.rework), _events=self.steps, _variants=self.variants)

    @lazy
    def totals(self) -> str:
        return _over(summaries.totals(in_memory, self.log.kpis.rework), _cases=self.cases, _variants=self.variants)

    def _stored(self, purpose: str, query: str) -> str:
        # "Or replace", because an interrupted query is asked again.
        self._execute(f"create or replace temp table {self._name}_{purpose} as {query}")
        return f"{self._name}_{purpose}"


class _CasesKept(_Filtered):
    """Neighbouring filters on whole cases, which are tested together. Variants keep their ids."""

    def __init__(self, previous: Stage, name: str, execute: Execute, filters: Sequence[CaseFilter]) -> None:
        super().__init__(previous, name, execute)
        self._filters = filters

    @lazy
    def cases(self) -> str:
        passes = " and ".join(condition(spec, self._previous) for spec in self._filters)
        return f"(from {self._previous.cases} where {passes})"

    @lazy
    def variants(self) -> str:
        return f"""(
            select variant_id, activities, kept.case_count, kept.median_seconds from {self._previous.variants} join (
                select variant_id, count(*) as case_count, median(duration_seconds) as median_seconds
                from {self._kept} group by variant_id
            ) kept using (variant_id)
        )"""

    @lazy
    def events(self) -> str:
        return f"(from {self._previous.events} semi join {self._kept} using (case_id))"

    @lazy
    def steps(self) -> str:
        return f"(from {self._previous.steps} semi join {self._kept} using (case_id))"

    @lazy
    def _kept(self) -> str:
        return self._stored("kept", f"select case_id, variant_id, duration_seconds from {self.cases}")


class _EventsChanged(_Filtered):
    """One filter on events. Variants are ranked anew, and a case's attributes and measures stay as published."""

    def __init__(self, previous: Stage, name: str, execute: Execute, change: EventFilter) -> None:
        super().__init__(previous, name, execute)
        self._change = change

    @lazy
    def steps(self) -> str:
        left = changed_events(self._change, self._previous)
        columns = quote_identifiers([*STEP_COLUMNS, PUBLISHED_SEQ])
        numbered = f"""
            select * exclude (seq), {succession("coalesce(start, time)")}
            from (select *, seq as old_seq from ({left})) window in_case as (partition by case_id order by old_seq)"""
        return self._stored("steps", f"select {columns} from ({numbered})")

    @lazy
    def events(self) -> str:
        steps, own = f"from {self.steps}", {*STEP_COLUMNS, *self.log.working_columns, PUBLISHED_SEQ}
        if working_time := self.log.working_time:
            steps = working_time.with_waits(steps)
        return f"""(
            select {_own_or_published([*self.log.columns["events"], PUBLISHED_SEQ], own)}
            from ({steps}) own join {self.log.scan("events")} published
            on own.case_id = published.case_id and own.{PUBLISHED_SEQ} = published.seq
        )"""

    @lazy
    def cases(self) -> str:
        cases = _over(summaries.CASES, _cases=self._case_facts, _variants=self._ranked_variants)
        own = set(CASE_COLUMNS)
        if not self.log.case_attributes:
            return cases
        if working_time := self.log.working_time:
            cases, own = f"({working_time.with_durations(f'from {cases}')})", own | {"working_seconds"}
        columns = _own_or_published(self.log.columns["cases"], own)
        return f"(select {columns} from {cases} own join {self.log.scan('cases')} published using (case_id))"

    @lazy
    def variants(self) -> str:
        return _over(summaries.VARIANTS, _variants=self._ranked_variants)

    @lazy
    def _case_facts(self) -> str:
        return self._stored("cases", f"from {_over(summaries.CASE_FACTS, _events=self.steps)}")

    @lazy
    def _ranked_variants(self) -> str:
        ranked = _over(summaries.ranked_variants(), _events=self.steps, _cases=self._case_facts)
        return self._stored("variants", f"from {ranked}")


class Timed(Stage):
    """A last stage with the same cases and events as the one before it, and with summaries that follow a Timing."""

    def __init__(self, previous: Stage, timing: Timing) -> None:
        super().__init__(previous.log)
        self._previous = previous
        self._timing = timing

    @lazy
    def cases(self) -> str:
        return self._previous.cases

    @lazy
    def events(self) -> str:
        return self._previous.events

    @lazy
    def steps(self) -> str:
        return self._previous.steps

    def spans(self, pair: Pair) -> str:
        return self._previous.spans(pair)

    @lazy
    def variants(self) -> str:
        average = average_of(self.log, self._timing.column)
        return f"""(
            select variant_id, activities, case_count, timed.value as {average}_seconds
            from {self._previous.variants} left join (
                select variant_id, {average}({self._timing.value}) as value from {self.cases} group by variant_id
            ) timed using (variant_id)
        )"""

    @lazy
    def edges(self) -> str:
        if not self._timing.working:
            return self._previous.edges
        waits = f"(select seq, activity, previous_activity, working_wait_seconds as wait_seconds from {self.events})"
        return _over(summaries.edges(in_memory), _events=waits)

    @lazy
    def activities(self) -> str:
        if not (self._timing.working and self.log.working_time):
            return self._previous.activities
        started = f"select activity, start, time from {self.steps} where start is not null"
        lengths = self.log.working_time.adding(started, "seconds", "epoch_us(start)", "epoch_us(time)")
        return f"""(
            select counted.* replace (timed.median_seconds as median_seconds) from {self._previous.activities} counted
            left join (select activity, median(seconds) as median_seconds from ({lengths}) group by activity) timed
            using (activity)
        )"""

    @lazy
    def totals(self) -> str:
        figures = {"mean_seconds": "avg(value)", "median_seconds": "median(value)"}
        figures["p90_seconds"] = "quantile_cont(value, 0.9)"
        return f"""(
            select counted.* replace ({", ".join(f"timed.{name} as {name}" for name in figures)})
            from {self._previous.totals} counted, (
                select {", ".join(f"{sql} as {name}" for name, sql in figures.items())}
                from (select {self._timing.value} as value from {self.cases})
            ) timed
        )"""


def apply_filters(log: PublishedLog, filters: Sequence[Filter], execute: Execute) -> Stage:
    """Returns the last stage. `execute` is called later, as that stage's properties are read."""
    stage = Stage(log)
    for number, group in enumerate(grouped_filters(filters)):
        stage = next_stage(stage, group, f"stage{number}", execute)
    return stage


def grouped_filters(filters: Sequence[Filter]) -> list[list[Filter]]:
    """Returns the filters of each stage: one that changes events, or neighbours that keep whole cases."""
    groups: list[list[Filter]] = []
    for spec in filters:
        if not (groups and isinstance(spec, CaseFilter) and isinstance(groups[-1][0], CaseFilter)):
            groups.append([])
        groups[-1].append(spec)
    return groups


def next_stage(previous: Stage, group: Sequence[Filter], name: str, execute: Execute) -> Stage:
    if isinstance(group[0], EventFilter):
        return _EventsChanged(previous, name, execute, group[0])
    return _CasesKept(previous, name, execute, [spec for spec in group if isinstance(spec, CaseFilter)])


def _over(summary: str, **relations: str) -> str:
    """Returns the FROM clause of one of the build's summaries, with other relations for the tables that it names."""
    names = ", ".join(f"{name} as not materialized (from {relation})" for name, relation in relations.items())
    return f"(with {names} from ({summary}))"


def _own_or_published(columns: Iterable[str], own: set[str]) -> str:
    return ", ".join(quote_identifier("own" if name in own else "published", name) for name in columns)
