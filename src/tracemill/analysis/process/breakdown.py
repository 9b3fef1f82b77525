"""Groups cases by columns or by when they started, with figures for each group."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from tracemill.analysis.process.periods import PERIODS, period_of
from tracemill.analysis.process.selection import Selection, Table
from tracemill.duck import quote_identifier
from tracemill.errors import QueryError, SettingsError
from tracemill.store import sql_sandbox
from tracemill.store.sql_parsing import check_expression, expression_parts


def breakdown(
    selection: Selection, by: Sequence[str], figures: Mapping[str, str], limits: sql_sandbox.Limits | None = None
) -> pa.Table:
    """Returns a row for each group. With `limits`, the figures are untrusted SQL, and run in a sandbox."""
    log, keys, joins, order = selection.log, {}, [], []
    own = {name.lower() for columns in log.columns.values() for name in columns}
    for number, name in enumerate(by, 1):
        if name.lower() in PERIODS and name.lower() not in own:
            keys[name] = period_of("started_at", name.lower(), log.zone)
            order.append(str(number))
        elif (column := log.usable_column(name)).table == "cases":
            keys[column.name] = column.as_text if column.is_text else column.sql
        else:
            keys[column.name] = f"__value{number}"
            values = f"select distinct case_id, {column.sql} as __value{number} from events"
            joins.append(f"left join ({values} where {column.as_text} is not null) using (case_id)")
    _refuse_repeats([*by, "case_count", *figures])
    for name, figure in figures.items():
        check_expression(figure, f"The figure {name!r}")
        log.refuse_left_out(columns_used := expression_parts(figure)[0])
        for used in columns_used:
            if used.lower() in map(str.lower, log.columns["cases"]):
                log.usable_column(used, "cases")
    # The line break ends a comment on a figure's last line.
    columns = keys | {"case_count": "count(*)"} | {name: f"({figure}\n)" for name, figure in figures.items()}
    positions = [str(number) for number in range(1, len(by) + 1)]
    query = f"""
        select {", ".join(f"{sql} as {quote_identifier(name)}" for name, sql in columns.items())}
        from cases {" ".join(joins)} group by {", ".join(positions) or "()"}
        order by {", ".join([*order, f"{len(by) + 1} desc", *positions])}"""
    tables: list[Table] = ["cases", "events"] if joins else ["cases"]
    try:
        if limits and figures:
            return selection.select_untrusted(query, tables, limits)
        with selection.reading(*tables) as db:
            return db.sql(query).to_arrow_table()
    except QueryError as error:
        if not str(error).startswith(("Binder Error", "Catalog Error", "Parser Error")):
            raise
        reason = str(error).partition("\n\nLINE")[0]
        hint = "Columns to group by come first, without a name, as in breakdown('plant'). " * ("by" in figures)
        raise SettingsError(
            f"A figure must be an aggregate over `cases`, such as sum(amount). {hint}{reason}"
        ) from None


def _refuse_repeats(names: Sequence[str]) -> None:
    lowered = [name.lower() for name in names]
    for name in names:
        if lowered.count(name.lower()) > 1:
            raise SettingsError(f"The breakdown would have two columns called {name!r}. Give a figure another name.")
