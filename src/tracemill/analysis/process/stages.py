"""Applies filters in order. Each stage offers the tables of a log as SQL, and reads those of the stage before it.

A stage makes a temporary table only when one of its properties is first read, so a query pays for what it uses.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import zip_longest

from tracemill.analysis.process.conditions import condition
from tracemill.analysis.process.event_changes import PUBLISHED_SEQ, changed_events
from tracemill.analysis.process.filters import CaseFilter, EventFilter, Filter
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.timing import Timing, average_of
from tracemill.duck import quote_identifier, quote_identifiers
from tracemill.pipelines.eventlog import summaries
from tracemill.pipelines.eventlog.cases import CASE_COLUMNS
from tracemill.pipelines.eventlog.ordering import succession
from tracemill.pipelines.eventlog.quantiles import in_memory

Execute = Callable[[str], object]
"""Runs a statement, or notes it for another process to run."""

_STEP_COLUMNS = ("case_id", "seq", "activity", "time", "start", "previous_activity", "wait_seconds")


class Stage:
    """The published log, before any filter. Each property is what follows FROM to read that table."""

    def __init__(self, log: PublishedLog) -> None:
        self.log = log

    @cached_property
    def cases(self) -> str:
        return self.log.scan("cases")

    @cached_property
    def variants(self) -> str:
        return self.log.scan("variants")

    @cached_property
    def events(self) -> str:
        return f"(select *, seq as {PUBLISHED_SEQ} from {self.log.scan('events')})"

    @cached_property
    def steps(self) -> str:
        """The events without their attributes."""
        return f"(select {quote_identifiers([*_STEP_COLUMNS, PUBLISHED_SEQ])} from {self.events})"

    @cached_property
    def edges(self) -> str:
        return self.log.scan("edges")

    @cached_property
    def activities(self) -> str:
        return self.log.scan("activities")

    @cached_property
    def totals(self) -> str:
        return self.log.scan("totals")

    @cached_property
    def violations(self) -> str:
        """Each `seq` is that of the published events, since checks keep the result of the whole case."""
        if not self.log.kpis.named("check"):
            return "(select '' as case_id, '' as check_name, 0::bigint as seq, '' as reason limit 0)"
        return f"(from {self.log.scan('violations')} semi join {self.cases} using (case_id))"

    @cached_property
    def deviations(self) -> str:
        """Each `seq` is that of the published events, since the whole case was aligned."""
        if not self.log.kpis.model:
            return "(select '' as case_id, '' as kind, '' as activity, 0::bigint as seq, '' as element_id limit 0)"
        return f"(from {self.log.scan('deviations')} semi join {self.cases} using (case_id))"


class _Filtered(Stage):
    """A stage whose summaries are worked out with the same SQL that builds the published ones."""

    def __init__(self, previous: Stage, name: str, execute: Execute) -> None:
        super().__init__(previous.log)
        self._previous = previous
        self._name = name
        self._execute = execute

    @cached_property
    def edges(self) -> str:
        return _over(summaries.edges(in_memory), _events=self.steps)

    @cached_property
    def activities(self) -> str:
        return _over(summaries.activities(in_memory, self.log.kpis.rework), _events=self.steps, _variants=self.variants)

    @cached_property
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

    @cached_property
    def cases(self) -> str:
        passes = " and ".join(condition(spec, self._previous) for spec in self._filters)
        return f"(from {self._previous.cases} where {passes})"

    @cached_property
    def variants(self) -> str:
        return f"""(
            select variant_id, activities, kept.case_count, kept.median_seconds from {self._previous.variants} join (
                select variant_id, count(*) as case_count, median(duration_seconds) as median_seconds
                from {self._kept} group by variant_id
            ) kept using (variant_id)
        )"""

    @cached_property
    def events(self) -> str:
        return f"(from {self._previous.events} semi join {self._kept} using (case_id))"

    @cached_property
    def steps(self) -> str:
        return f"(from {self._previous.steps} semi join {self._kept} using (case_id))"

    @cached_property
    def _kept(self) -> str:
        return self._stored("kept", f"select case_id, variant_id, duration_seconds from {self.cases}")


class _EventsChanged(_Filtered):
    """One filter on events. Variants are ranked anew, and a case's attributes and measures stay as published."""

    def __init__(self, previous: Stage, name: str, execute: Execute, change: EventFilter) -> None:
        super().__init__(previous, name, execute)
        self._change = change

    @cached_property
    def steps(self) -> str:
        left = changed_events(self._change, self._previous)
        columns = quote_identifiers([*_STEP_COLUMNS, PUBLISHED_SEQ])
        numbered = f"""
            select * exclude (seq), {succession("coalesce(start, time)")}
            from (select *, seq as old_seq from ({left})) window in_case as (partition by case_id order by old_seq)"""
        return self._stored("steps", f"select {columns} from ({numbered})")

    @cached_property
    def events(self) -> str:
        steps, own = f"from {self.steps}", {*_STEP_COLUMNS, *self.log.working_columns, PUBLISHED_SEQ}
        if working_time := self.log.working_time:
            steps = working_time.with_waits(steps)
        return f"""(
            select {_own_or_published([*self.log.columns["events"], PUBLISHED_SEQ], own)}
            from ({steps}) own join {self.log.scan("events")} published
            on own.case_id = published.case_id and own.{PUBLISHED_SEQ} = published.seq
        )"""

    @cached_property
    def cases(self) -> str:
        cases = _over(summaries.CASES, _cases=self._case_facts, _variants=self._ranked_variants)
        own = set(CASE_COLUMNS)
        if not self.log.case_attributes:
            return cases
        if working_time := self.log.working_time:
            cases, own = f"({working_time.with_durations(f'from {cases}')})", own | {"working_seconds"}
        columns = _own_or_published(self.log.columns["cases"], own)
        return f"(select {columns} from {cases} own join {self.log.scan('cases')} published using (case_id))"

    @cached_property
    def variants(self) -> str:
        return _over(summaries.VARIANTS, _variants=self._ranked_variants)

    @cached_property
    def _case_facts(self) -> str:
        return self._stored("cases", f"from {_over(summaries.CASE_FACTS, _events=self.steps)}")

    @cached_property
    def _ranked_variants(self) -> str:
        ranked = _over(summaries.ranked_variants(), _events=self.steps, _cases=self._case_facts)
        return self._stored("variants", f"from {ranked}")


class Timed(Stage):
    """A last stage with the same cases and events as the one before it, and with summaries that follow a Timing."""

    def __init__(self, previous: Stage, timing: Timing) -> None:
        super().__init__(previous.log)
        self._previous = previous
        self._timing = timing

    @cached_property
    def cases(self) -> str:
        return self._previous.cases

    @cached_property
    def events(self) -> str:
        return self._previous.events

    @cached_property
    def steps(self) -> str:
        return self._previous.steps

    @cached_property
    def variants(self) -> str:
        average = average_of(self.log, self._timing.column)
        return f"""(
            select variant_id, activities, case_count, timed.value as {average}_seconds
            from {self._previous.variants} left join (
                select variant_id, {average}({self._timing.value}) as value from {self.cases} group by variant_id
            ) timed using (variant_id)
        )"""

    @cached_property
    def edges(self) -> str:
        if not self._timing.working:
            return self._previous.edges
        waits = f"(select seq, activity, previous_activity, working_wait_seconds as wait_seconds from {self.events})"
        return _over(summaries.edges(in_memory), _events=waits)

    @cached_property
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

    @cached_property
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
    on_cases: list[CaseFilter] = []
    for number, (spec, following) in enumerate(zip_longest(filters, filters[1:])):
        if isinstance(spec, EventFilter):
            stage = _EventsChanged(stage, f"stage{number}", execute, spec)
        elif isinstance(spec, CaseFilter):
            on_cases.append(spec)
            if not isinstance(following, CaseFilter):
                stage, on_cases = _CasesKept(stage, f"stage{number}", execute, on_cases), []
    return stage


def _over(summary: str, **relations: str) -> str:
    """Returns the FROM clause of one of the build's summaries, with other relations for the tables that it names."""
    names = ", ".join(f"{name} as not materialized (from {relation})" for name, relation in relations.items())
    return f"(with {names} from ({summary}))"


def _own_or_published(columns: Iterable[str], own: set[str]) -> str:
    return ", ".join(quote_identifier("own" if name in own else "published", name) for name in columns)
