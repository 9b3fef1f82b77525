"""The rows behind an entry, as a DuckDB relation whose columns can be looked up as users write them."""

import copy
from collections.abc import Mapping, Sequence
from typing import Self

from tracemill import duck
from tracemill.duck import quote_identifier
from tracemill.errors import DataError, suggestion
from tracemill.pipelines.eventlog.settings import Rows
from tracemill.pipelines.eventlog.traces import TRACE_NAME, trace_ids
from tracemill.sources.protocol import FILE_COLUMN
from tracemill.store.snapshot import Snapshot, TableName, explaining_query_errors
from tracemill.store.sql_parsing import depends_on_its_row_alone
from tracemill.store.tables.parquet import FILE_INDEX, FILE_POSITION, DataFile, scan

POSITION = "__tracemill_position"
FILE_NUMBER = f"({POSITION} >> 32)"
"""SQL for the place of a row's file among those that the relation reads."""
_BLANKS = " \t\N{NO-BREAK SPACE}"


class InputRows:
    """The rows of one entry.

    `relation` has the input's columns and POSITION, which follows the stored order or the query's.
    """

    def __init__(
        self,
        db: duck.Connection,
        published: Snapshot,
        rows: Rows,
        views: Mapping[str, str],
        *,
        relation: str,
        place: str,
        dry: bool = False,
    ) -> None:
        """Creates the relation in `db`, which must already have the tables and `views`.

        With `dry`, the relation has its columns and no rows.
        """
        self._db = db
        self.relation = relation
        self.place = place
        self.case_warning: str | None = None
        self.tracked_table: TableName | None = None
        """The table, if each of its rows alone decides what it gives. Its files then show what has changed."""
        self._whole_table: str | None = None
        self._published, self._settings = published, rows
        inputs = sorted({published.find(*table) for table in rows.inputs(views)})
        limit = "limit 0" if dry else ""
        with explaining_query_errors(place):
            if rows.sql:
                self.origin = ", ".join(map(".".join, inputs)) or "query"
                self.key: list[str] = []
                # Run once, since it is read several times.
                db.sql(rows.sql).create_view(f"{relation}_query")
                db.execute(f"create temp table {relation}_result as from {relation}_query {limit}")
                db.execute(f"create temp view {relation} as select *, rowid as {POSITION} from {relation}_result")
            else:
                name = published.find(*rows.table_name)
                self.origin = ".".join(name)
                self.key = published.pins[name].key
                self._whole_table = None if dry else published.scan(name)
                self.tracked_table = name if not rows.where or depends_on_its_row_alone(rows.where) else None
                db.execute(f"create temp view {relation} as {self._of(published.scan(name, positions=True))} {limit}")
        shape = db.table(relation)
        self.types = {
            name: str(kind) for name, kind in zip(shape.columns, shape.types, strict=True) if name != POSITION
        }

    def in_files(self, files: Sequence[DataFile], name: str) -> Self:
        """Returns the rows that lie in `files` of the tracked table. `name` tells the relation from others."""
        assert self.tracked_table
        schema = self._published.version(self.tracked_table).schema
        return self._as("view", name, self._of(scan(files, schema, positions=True)))

    def where(self, condition: str, name: str) -> Self:
        """Returns a copy of the rows that meet an SQL condition."""
        return self._as("table", name, f"from {self.relation} where {condition}")

    def count(self) -> int:
        return int(duck.value(self._db, f"select count(*) from {self.relation}"))

    def has(self, column: str) -> bool:
        return column.lower() in map(str.lower, self.types)

    def column(self, written: str) -> str:
        for name in self.types:
            if name.lower() == written.lower():
                return name
        raise DataError(f"{self.place}: {self.origin} gives no column {written!r}. {suggestion(written, self.types)}")

    def text(self, written: str) -> str:
        """Returns SQL for the column as text without surrounding blanks, or NULL if that leaves nothing."""
        column = self.column(written)
        text = f"{quote_identifier(column)}::varchar"
        if self.types[column] in ("DOUBLE", "FLOAT"):
            return rf"regexp_replace({text}, '\.0$', '')"
        if self.types[column] != "VARCHAR":
            return text
        # trim() is slow, and almost never needed.
        ends = " or ".join(f"suffix({text}, '{blank}')" for blank in _BLANKS)
        padded = f"unicode({text}) in (-1, {', '.join(str(ord(blank)) for blank in _BLANKS)}) or {ends}"
        return f"case when {padded} then nullif(trim({text}, '{_BLANKS}'), '') else {text} end"

    def is_blank(self, written: str) -> str:
        """Returns SQL for whether `text` is NULL. It is much faster, since a file's statistics mostly settle it."""
        cell = quote_identifier(column := self.column(written))
        if self.types[column] != "VARCHAR":
            return f"({cell} is null)"
        starts_blank = f"{cell} < '!' or prefix({cell}, '{_BLANKS[-1]}')"
        return f"({cell} is null or (({starts_blank}) and trim({cell}, '{_BLANKS}') = ''))"

    def case_id(self, columns: Sequence[str]) -> str:
        """Returns SQL for the case id.

        Several columns are joined by a slash. A slash inside a value is escaped, so that two ids never become one.
        """
        if self._whole_table and self.has(FILE_COLUMN) and [column.lower() for column in columns] == [TRACE_NAME]:
            shared = f"{self.relation}_shared_names"
            case, warning = trace_ids(self._db, self._whole_table, self.text(TRACE_NAME), scratch_table=shared)
            self.case_warning = warning and f"{self.place}: {warning}"
            return case
        if len(columns) == 1:
            return self.text(columns[0])
        return " || '/' || ".join(rf"replace(replace({self.text(c)}, '\', '\\'), '/', '\/')" for c in columns)

    def attributes(self, named: dict[str, str], taken: Sequence[str]) -> dict[str, str]:
        """Returns the SQL of each attribute, by its name in the log."""
        for name, column in named.items():
            if name.lower() in map(str.lower, taken) or name.startswith("__"):
                raise DataError(
                    f"{self.place}: the name {name!r} is taken. Give the attribute another, as in "
                    f"{{other_name: {column}}}, or with AS in a query."
                )
        return {name: quote_identifier(self.column(column)) for name, column in named.items()}

    def _of(self, stored: str) -> str:
        return (
            f"select * exclude ({FILE_INDEX}, {FILE_POSITION}), "
            f"({FILE_INDEX}::bigint << 32) + {FILE_POSITION} as {POSITION} "
            f"from {stored} as {quote_identifier(self._settings.table_name[1])} "
            f"where ({self._settings.where or 'true'}\n)"
        )

    def _as(self, kind: str, name: str, query: str) -> Self:
        other = copy.copy(self)
        other.relation = f"{self.relation}_{name}"
        self._db.execute(f"create temp {kind} {other.relation} as {query}")
        return other
