"""The SQL that adds the defined columns to a log's events and cases, in the order in which a build needs it.

1. `with_event_columns` goes around the ordered events.
2. `event_queries` read `_events`, which may hold only some of the cases, each whole.
3. `with_case_columns` joins their results to the cases, and reads `_variants`, and with a model `_alignments`.
4. `violations` lists what the finished cases violate.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

import duckdb

from tracemill import duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.errors import QueryError, SettingsError, suggestion
from tracemill.pipelines.eventlog.kpis import checks
from tracemill.pipelines.eventlog.kpis.rework import rework_count
from tracemill.pipelines.eventlog.kpis.settings import Check, Keys, KpiSettings, Measure
from tracemill.pipelines.eventlog.kpis.spans import is_any_of, span_ends
from tracemill.pipelines.eventlog.kpis.working_time import WorkingTime
from tracemill.pipelines.protocol import PipelineContext

Place = Callable[[Keys], str]
"""Gives the file and the line of a setting, for a message."""
Trial = tuple[Keys, str]
"""A query that uses one setting's SQL and no later one's, and so tells whether that setting is at fault."""

OFFENCES = "offences"

_TEXT_HINT = " A CSV file's cells are text until `types` in its extract says otherwise."


def place_in(pipeline: str, context: PipelineContext) -> Place:
    return lambda keys: context.place_of(("pipelines", pipeline, *keys))


class KpiBuilder:
    def __init__(
        self, db: duck.Connection, settings: KpiSettings, calendars: Mapping[str, WorkingTime], place: Place
    ) -> None:
        self._db = db
        self._settings = settings
        self._calendars = calendars
        self._place = place
        self._trials: list[Trial] = []

    def with_event_columns(self, events: str) -> str:
        if working_time := self._working_time(self._settings.calendar):
            events = working_time.with_waits(events)
        if automated := self._settings.automated:
            events = f"select *, {_as_condition(automated)} as automated from ({events})"
        return events

    def check_against_events(self, events: str) -> None:
        """Raises SettingsError for a setting that does not fit the columns of the ordered `events`."""
        if not self._settings.case_columns():
            return
        # Binding the entries' queries is slow, so the settings are bound to an empty copy of their result.
        self._db.execute(f"create or replace temp table _event_shape as from ({events}) limit 0")
        own = self._db.table("_event_shape").columns
        self._refuse_taken_names(self._settings.event_columns(), own, "events")
        extended, shape = self.with_event_columns(events), self.with_event_columns("from _event_shape")
        if self._settings.automated:
            self._try(("automated",), extended, shape)
        for name, measure in self._settings.measures.items():
            if measure.events:
                queries = (
                    f"select {_enclosed(measure.events)} from ({rows}) group by case_id" for rows in (extended, shape)
                )
                self._try(("measures", name, "events"), *queries)
        for name, check in self._settings.checks.items():
            if check.different and check.different.lower() not in map(str.lower, own):
                problem = f"the events have no column {check.different!r}. {suggestion(check.different, own)}"
                raise SettingsError(f"{self._place(('checks', name, 'different'))}: {problem}")

    def event_queries(self) -> dict[str, str]:
        """By name: `aggregates` and each `spanN` have a row for a case, and `offences` one for an event."""
        measures, queries = list(enumerate(self._settings.measures.values())), {}
        aggregates = [f"{_enclosed(one.events)} as __measure{n}" for n, one in measures if one.events]
        aggregates += ["avg(automated::int) as __automated"] if self._settings.automated else []
        if aggregates:
            queries["aggregates"] = f"select case_id, {', '.join(aggregates)} from _events group by case_id"
        for n, measure in measures:
            if measure.source and measure.target:
                queries[f"span{n}"] = f"select case_id, seconds as __measure{n} from ({self._span(measure)})"
        offences = [
            f"select {n} as check_number, * from ({query})"
            for n, check in enumerate(self._settings.checks.values())
            if (query := checks.offences(check, self._working_time(check.calendar)))
        ]
        return queries | ({OFFENCES: " union all ".join(offences)} if offences else {})

    def published_names(self) -> dict[str, str]:
        """The column of `cases` that each figure of `event_queries` ends up in."""
        measures = {f"__measure{n}": name for n, name in enumerate(self._settings.measures)}
        return measures | {"__automated": "automated_share"}

    def with_case_columns(self, cases: str, results: Mapping[str, str], as_of: datetime) -> str:
        """`results` has, for each of `event_queries`, what follows FROM to read its rows for all the cases."""
        settings, own = self._settings, self._db.sql(cases).columns
        if not (added := settings.case_columns()):
            return cases
        self._refuse_taken_names(added, own, "cases")
        if working_time := self._working_time(settings.calendar):
            cases = working_time.with_durations(cases)
        joins = [f"left join {rows} using (case_id)" for name, rows in results.items() if name != OFFENCES]
        if OFFENCES in results:
            self._db.execute(f"create or replace temp table _offences as {self._judged(results[OFFENCES], as_of)}")
            waits = (
                f"bool_and(in_time) filter (check_number = {n}) as __in_time{n}" for n in range(len(settings.checks))
            )
            joins.append(f"left join (select case_id, {', '.join(waits)} from _offences group by 1) using (case_id)")
        self._db.execute(f"create or replace temp table _variant_counts as {self._variant_counts()}")
        query = f"select * from ({cases}) left join _variant_counts using (variant_id) {' '.join(joins)}"
        if settings.model:
            figures = "select variant_id, deviation_count as __deviations, fitness as __fitness from _alignments"
            query += f" left join ({figures}) using (variant_id)"
        for keys, name, sql in self._case_columns(as_of, has_offences=OFFENCES in results):
            query = f"select *, {sql} as {quote_identifier(name)} from ({query})"
            if keys[-1] in ("sql", "where"):
                self._try(keys, query)
        return f"select {duck.quote_identifiers([*own, *(name for _, name in added)])} from ({query})"

    def violations(self, cases: str) -> str:
        """A query for the table `violations`. `cases` is what follows FROM to read the finished cases."""
        parts = []
        for n, (name, check) in enumerate(self._settings.checks.items()):
            violating = f"""(
                select case_id, variant_id, {self._is_open} as is_open from {cases}
                where {quote_identifier(name)} = 'violated'
            )"""
            if check.sql:
                parts.append(f"""
                    select case_id, {quote_literal(name)} as check_name, null::bigint as seq,
                        {quote_literal(f"Not true: {check.description or check.sql}")} as reason
                    from {violating}""")
            elif check.most is not None or check.fewest is None:
                parts.append(f"""
                    select case_id, {quote_literal(name)} as check_name, seq, reason
                    from _offences join {violating} using (case_id)
                    where check_number = {n} and not (in_time and is_open)""")
            if check.fewest is not None:
                parts.append(f"""
                    select case_id, {quote_literal(name)} as check_name, null::bigint as seq,
                        {quote_literal(checks.shortfall(check))} as reason
                    from {violating} join _variant_counts using (variant_id) where __count{n}_0 < {check.fewest}""")
        return " union all ".join(parts)

    def days_of_the_log(self) -> str:
        """A query for the rows of the log's own calendar that its events need. It reads `_cases`."""
        working_time = self._calendars[self._settings.calendar or ""]
        first, last = (
            f"(select epoch_us({end}) // 86400000000 from _cases)" for end in ("min(started_at)", "max(ended_at)")
        )
        return f"from {working_time.days} where day between {first} and {last}"

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """If a query inside fails on the data, tries each setting's SQL by itself, to name the one that is at fault."""
        try:
            yield
        except (duckdb.ProgrammingError, duckdb.DataError, QueryError):
            for keys, query in self._trials:
                self._bind_or_run(keys, f"select max(hash(__trial)) from ({query}) __trial")
            raise

    @property
    def _is_open(self) -> str:
        return "is_open" if self._settings.closed_by else "false"

    def _working_time(self, calendar: str | None) -> WorkingTime | None:
        return None if calendar is None else self._calendars[calendar]

    def _span(self, measure: Measure) -> str:
        assert measure.source and measure.target
        sides = measure.source.activities, measure.target.activities
        ends = span_ends("_events", *sides, from_last=bool(measure.source.last), to_last=bool(measure.target.last))
        if working_time := self._working_time(measure.calendar):
            return working_time.adding(
                f"select * exclude (seconds) from ({ends})", "seconds", "from_micros", "to_micros"
            )
        return ends

    def _judged(self, offences: str, as_of: datetime) -> str:
        """The offences with `in_time`, which is true where the awaited event could still come within its limit."""
        parts, now = [], f"epoch_us({_instant(as_of)})"
        for n, check in enumerate(self._settings.checks.values()):
            own, in_time = f"from {offences} where check_number = {n}", "waiting_since is not null"
            if check.followed_by and check.within is not None:
                own = checks.with_seconds(own, "waiting_since", now, self._working_time(check.calendar))
                in_time += f" and coalesce(seconds <= {check.within.total_seconds()}, waiting_since > {now})"
            parts.append(f"select check_number, case_id, seq, reason, {in_time} as in_time from ({own})")
        return " union all ".join(parts)

    def _variant_counts(self) -> str:
        """What follows from a case's activities alone is worked out once for each variant."""
        settings, columns = self._settings, ["variant_id"]

        def count(activities: tuple[str, ...]) -> str:
            return f"len(list_filter(activities, lambda step: {is_any_of('step', activities)}))"

        if settings.closed_by:
            columns.append(f"{count(settings.closed_by)} as __closings")
        if settings.rework is not None:
            columns.append(f"{rework_count(settings.rework)} as __rework")
        columns += [
            f"{count(one.count)} as __measure{n}" for n, one in enumerate(settings.measures.values()) if one.count
        ]
        for n, check in enumerate(settings.checks.values()):
            roles = check.activities or [check.subject]
            columns += [f"{count(role)} as __count{n}_{m}" for m, role in enumerate(roles) if role]
        return f"select {', '.join(columns)} from _variants"

    def _case_columns(self, as_of: datetime, *, has_offences: bool) -> Iterator[tuple[Keys, str, str]]:
        """Each column's setting, name and SQL. It may use the columns before it."""
        settings = self._settings
        if settings.closed_by:
            age = f"greatest(epoch_us({_instant(as_of)}) - epoch_us(started_at), 0) / 1e6"
            yield ("closed_by",), "is_open", "__closings = 0"
            yield ("closed_by",), "age_seconds", f"if(is_open, {age}, null)"
        if settings.rework is not None:
            yield ("rework",), "rework_count", "__rework"
        if settings.automated:
            yield ("automated",), "automated_share", "__automated"
        if settings.model:
            yield ("model",), "deviation_count", "__deviations"
            yield ("model",), "fitness", "__fitness"
        for n, (name, measure) in enumerate(settings.measures.items()):
            if measure.sql:
                yield ("measures", name, "sql"), name, _enclosed(measure.sql)
            else:
                yield ("measures", name, "from"), name, f"__measure{n}"
        for n, (name, check) in enumerate(settings.checks.items()):
            in_time = f"__in_time{n}" if has_offences else "null::boolean"
            key = "sql" if check.sql else "where" if check.where else "activity"
            yield ("checks", name, key), name, self._state(n, check, in_time)

    def _state(self, n: int, check: Check, in_time: str) -> str:
        """`in_time` is NULL for a case without offences, and true if each of them could still be made good."""
        applies = [_as_condition(check.where)] if check.where else []
        if check.sql:
            verdict = f"case {_enclosed(check.sql)} when true then 'met' when false then 'violated' else 'pending' end"
            return f"if({' and '.join(applies) or 'true'}, {verdict}, null)"
        if check.most is None and check.fewest is None:
            applies += [f"__count{n}_{m} > 0" for m in range(len(check.activities or [check.subject]))]
        too_few = f"__count{n}_0 < {check.fewest or 0}"
        return f"""case
            when not ({" and ".join(applies) or "true"}) then null
            when not {in_time} then 'violated'
            when {in_time} or {too_few} then if({self._is_open}, 'pending', 'violated')
            else 'met' end"""

    def _refuse_taken_names(self, added: list[tuple[Keys, str]], own: list[str], table: str) -> None:
        taken = {name.lower() for name in own}
        for keys, name in added:
            if name.lower() in taken:
                raise SettingsError(
                    f"{self._place(keys)}: this would add the column {name!r}, which `{table}` has already. "
                    "Rename the attribute, the measure or the check."
                )
            taken.add(name.lower())

    def _try(self, keys: Keys, query: str, without_rows: str | None = None) -> None:
        self._bind_or_run(keys, f"describe {without_rows or query}")
        self._trials.append((keys, query))

    def _bind_or_run(self, keys: Keys, query: str) -> None:
        try:
            self._db.sql(query).fetchall()
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            reason = " ".join(str(error).partition("\n\nLINE")[0].partition("Candidate functions")[0].split())
            raise SettingsError(f"{self._place(keys)}: {reason}{_TEXT_HINT * ('VARCHAR' in reason)}") from None


def _enclosed(expression: str) -> str:
    # The line break ends a comment on the expression's last line.
    return f"({expression}\n)"


def _as_condition(expression: str) -> str:
    return f"({_enclosed(expression)} is true)"


def _instant(moment: datetime) -> str:
    return f"{quote_literal(moment.isoformat())}::timestamptz"
