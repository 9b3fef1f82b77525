"""Adds `case_attributes` to the cases."""

from collections.abc import Callable, Sequence

from tracemill import duck
from tracemill.pipelines.eventlog.rows import POSITION, InputRows
from tracemill.pipelines.eventlog.settings import CaseAttributes

CASE_COLUMNS = ("case_id", "started_at", "ended_at", "duration_seconds", "event_count", "variant_id")


def with_attributes(
    db: duck.Connection, cases: str, given: Sequence[tuple[CaseAttributes, InputRows]], warn: Callable[[str], None]
) -> str:
    """The query `cases`, with each attribute's first value. A log often has it in one of a case's rows only."""
    own, taken = cases, list(CASE_COLUMNS)
    for settings, rows in given:
        named = settings.columns or {column: column for column in rows.types if column.lower() != "case_id"}
        attributes = rows.attributes(named, taken)
        taken += attributes
        firsts = "".join(f", arg_min({sql}, {POSITION}) as {duck.name(name)}" for name, sql in attributes.items())
        varies = ", ".join(
            f"case when min({sql}) <> max({sql}) then {duck.text(name)} end" for name, sql in attributes.items()
        )
        table = f"{rows.relation}_by_case"
        db.execute(
            f"create temp table {table} as select {rows.case_id(settings.case or ['case_id'])} as case_id {firsts}, "
            f"coalesce({varies or 'null'}) as __varies from {rows.relation} group by 1"
        )
        conflicts = (
            f"select __varies, count(*), min(case_id) from {table} where case_id is not null and __varies is not null"
        )
        for name, count, example in db.sql(f"{conflicts} group by 1 order by 1").fetchall():
            warn(
                f"{rows.place}: {name!r} has several values in {count:,} cases, such as {example!r}. The first is used."
            )
        if not duck.value(db, f"select true from ({own}) semi join {table} using (case_id) limit 1"):
            warn(f"{rows.place}: no row of {rows.origin} belongs to a case of the log. Compare their case ids.")
        cases = f"select * exclude (__varies) from ({cases}) left join {table} using (case_id)"
    return cases
