"""Sets Application, Screen and Document by the first custom rule that holds, or else by a built-in one."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.pipelines.taskmining.columns import LABELS, cells
from tracemill.pipelines.taskmining.intake.spellings import spelled_program
from tracemill.pipelines.taskmining.rules import builtin_labels
from tracemill.pipelines.taskmining.rules.conditions import DOMAIN_NAME, first_match_sql
from tracemill.pipelines.taskmining.rules.settings import Rules
from tracemill.pipelines.taskmining.sorted_arrays import differs, flat


class DistinctCombinations:
    """The distinct combinations of some columns. Rules run on these, which are usually few, not on each event."""

    def __init__(self, db: duck.Connection, events: pa.Table, columns: Iterable[str]) -> None:
        given = {name: flat(cells(events, name)) for name in sorted(columns)}
        code = pa.repeat(0, len(events))
        for column in given.values():
            if column.null_count < len(column):
                encoded = column.dictionary_encode()
                own = pc.add(encoded.indices.cast(pa.int64()), 1).fill_null(0)
                code = pc.add(pc.multiply(code.cast(pa.int64()), len(encoded.dictionary) + 1), own)
                code = code.dictionary_encode().indices
        self._of_event = code
        # Codes are given out in order, so the first event of a combination raises the highest code so far.
        firsts = differs(pc.cumulative_max(code))
        self._db = db
        self._rows = pa.table({name: column.filter(firsts) for name, column in given.items()})

    def evaluate(self, query: str) -> dict[str, pa.Array]:
        """Returns a query's columns for each event.

        The query must give one row for each of `combinations`, in order.
        """
        self._db.register("combinations", self._rows)
        with duck.single_threaded(self._db):
            found = self._db.sql(query).to_arrow_table()
        return {
            name: (flat(column).dictionary_encode() if column.type == pa.string() else flat(column)).take(
                self._of_event
            )
            for name, column in zip(found.column_names, found.columns, strict=True)
        }


def labels(db: duck.Connection, events: pa.Table, rules: Rules, spellings: Mapping[str, str]) -> dict[str, pa.Array]:
    """Returns the columns Application, Screen, Document and DomainName."""

    def first_rule(label: str, otherwise: str) -> str:
        choices = [(rule.when, value) for rule in rules.labels if (value := rule.value(label))]
        return f"coalesce({', '.join([*first_match_sql(choices), otherwise])})::varchar"

    tested = {column for rule in rules.labels for column in rule.when.columns}
    columns = {*tested, *builtin_labels.COLUMNS, "ProcessName", "URL"} - {*LABELS, "DomainName"}
    processes = flat(cells(events, "ProcessName")).dictionary_encode()
    programs = pa.array([spelled_program(name, spellings) for name in processes.dictionary.to_pylist()], pa.string())
    events = events.append_column("__program", pa.DictionaryArray.from_arrays(processes.indices, programs))
    fallback = "coalesce(__builtin, DomainName, __program)"
    return DistinctCombinations(db, events, {*columns, "__program"}).evaluate(f"""
        with hosts as (select *, {DOMAIN_NAME} as DomainName from combinations),
        built_in as (select *, {builtin_labels.APPLICATION} as __builtin from hosts),
        applications as (select *, {first_rule("Application", fallback)} as Application from built_in),
        screens as (select *, {first_rule("Screen", builtin_labels.SCREEN)} as Screen from applications)
        select Application, Screen, {first_rule("Document", builtin_labels.DOCUMENT)} as Document, DomainName
        from screens""")
