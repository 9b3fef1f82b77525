"""Adds `case_attributes` to the cases."""

from collections.abc import Callable, Sequence

from tracemill import duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.pipelines.eventlog.rows import POSITION, InputRows
from tracemill.pipelines.eventlog.settings import CaseAttributes

CASE_COLUMNS = ("case_id", "started_at", "ended_at", "duration_seconds", "event_count", "variant_id")

AttributeRows = tuple[CaseAttributes, InputRows]
"""An entry of `case_attributes`, and its rows."""
Split = Callable[[InputRows, str], list[str]]
"""Turns a query on these rows into queries of whole cases that each fit in memory."""


def names_of(settings: CaseAttributes, rows: InputRows) -> dict[str, str]:
    """Returns the column of each of an entry's attributes, by the attribute's name."""
    return settings.columns or {column: column for column in rows.types if column.lower() != "case_id"}


def with_attributes(
    db: duck.Connection,
    cases: str,
    given: Sequence[AttributeRows],
    warn: Callable[[str], None],
    split: Split,
) -> str:
    """Returns the query `cases` with each attribute's first value added.

    A log often has it in one of a case's rows only.
    """
    own, taken = cases, list(CASE_COLUMNS)
    for settings, rows in given:
        attributes = rows.attributes(names_of(settings, rows), taken)
        taken += attributes
        quoted = {name: quote_identifier(name) for name in attributes}
        values = "".join(f", {sql} as {quoted[name]}" for name, sql in attributes.items())
        firsts = "".join(f", arg_min(own.{sql}, {POSITION}) as {sql}" for sql in quoted.values())
        varies = ", ".join(
            f"case when min(own.{sql}) <> max(own.{sql}) then {quote_literal(name)} end" for name, sql in quoted.items()
        )
        table = f"{rows.relation}_by_case"
        case = rows.case_id(settings.case or ["case_id"])
        # Aggregates of text cannot spill.
        for n, part in enumerate(split(rows, f"select {case} as case_id, {POSITION} {values} from {rows.relation}")):
            db.execute(
                f"{f'insert into {table}' if n else f'create or replace temp table {table} as'} "
                f"select case_id {firsts}, coalesce({varies or 'null'}) as __varies from ({part}) own group by 1"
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
