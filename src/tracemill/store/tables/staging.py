"""The next version of one table, built as Parquet files that no reader can see yet."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tracemill import duck
from tracemill.duck import quote_identifier, quote_identifiers
from tracemill.errors import DataError, StoreError
from tracemill.store.tables import parquet
from tracemill.store.tables.delta import TableVersion
from tracemill.store.tables.parquet import FILE_INDEX, FILE_POSITION, DataFile
from tracemill.store.tables.schemas import GrowingSchema
from tracemill.store.tables.types import stored_as
from tracemill.system.disk import move
from tracemill.system.filenames import portable_name

_SMALL_FILE_ROWS = 25_000
_COMPACTED_ROWS = 100_000
_SMALL_FILES_TOLERATED = 16


@dataclass(frozen=True)
class Matching:
    """Selects the rows whose `columns` equal those of some row of the query `values`. NULL equals NULL here."""

    columns: Sequence[str]
    values: str


class _Settled(NamedTuple):
    files: list[DataFile]
    rows_written: int
    changed: bool


class StagedTable:
    """A table's next version: its new rows, and the published files that it keeps.

    `Run.replace` and `Run.amend` create it.
    """

    def __init__(
        self,
        db: duck.Connection,
        name: str,
        folder: Path,
        token: str,
        *,
        base: TableVersion | None,
        key: Sequence[str] = (),
        found_by: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.base = base
        self.key = list(key)
        self.kept: list[DataFile] = list(base.files) if base else []
        self.added: list[DataFile] = []
        self.rows_written = 0
        self.changed = base is None
        self._settled = _Settled(list(self.kept), 0, self.changed)
        self._db = db
        self._folder = folder.with_name(portable_name(folder.name))
        self._token = token
        self._found_by = list(found_by)
        self._columns = GrowingSchema(name, base and base.schema)
        self._written_as: dict[Path, pa.Schema] = {}
        self._expected_rows = base.rows if base else 0
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._folder.mkdir(parents=True)

    @property
    def schema(self) -> pa.Schema:
        return self._columns.schema

    @property
    def files(self) -> list[DataFile]:
        return [*self.kept, *self.added]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def new_rows(self) -> str:
        """The SQL that reads the rows written so far, for a FROM clause."""
        return parquet.scan(self.added, self.schema)

    @property
    def old_rows(self) -> str:
        """The SQL that reads the published rows that this table started from, for a FROM clause."""
        return parquet.scan(self._settled.files, self.schema)

    @property
    def all_rows(self) -> str:
        """The SQL that reads the table as it would be published now, for a FROM clause."""
        return parquet.scan(self.files, self.schema)

    def write(self, chunk: pa.Table) -> None:
        """Adds rows. Several threads may call it at once."""
        with self._lock:
            chunk = chunk.rename_columns(self._columns.admit(chunk.schema))
            path = self._folder / f"{self._next_name()}.parquet"
        if chunk.num_rows:
            parquet.write(chunk, path)
            self._take(path, chunk.schema)

    def adopt(self, file: Path) -> None:
        """Adds the rows of a Parquet file in the run's scratch folder.

        Its column names must match the table's exactly.
        """
        schema = pq.read_schema(file)
        with self._lock:
            self._columns.admit(schema)
            path = self._folder / f"{self._next_name()}.parquet"
        move(file, path)
        self._take(path, schema)

    def matching(self, match: Matching) -> str:
        """Returns the SQL that reads the matching published rows in a FROM clause, skipping files that hold none."""
        rows = parquet.scan(self.candidates([match]), self.schema)
        return f"(from {rows} old semi join ({match.values}) wanted on {same('old', 'wanted', match.columns)})"

    def settle(self) -> None:
        """Makes all rows so far count as published, so that a further delta can be applied on top."""
        self.kept, self.added = self.files, []
        self._settled = _Settled(list(self.kept), self.rows_written, self.changed)

    def write_query(self, query: str, file_bytes: str = parquet.QUERY_FILE_BYTES) -> None:
        """Adds the rows of a DuckDB query, in files of about `file_bytes`."""
        self._count_new(self._copy(query, file_bytes))

    def supersede(self, *outdated: Matching) -> None:
        """Drops the published rows that match any of `outdated`. Call it once, after writing the new rows.

        Only files that hold such rows are rewritten, and none if the new rows are the very same.
        """
        candidates = self.candidates(outdated)
        if not candidates:
            return
        scan = parquet.scan(candidates, self.schema, positions=True)
        matches = (
            f"select {FILE_INDEX} as file, {FILE_POSITION} as position from {scan} old "
            f"semi join ({match.values}) outdated on {same('old', 'outdated', match.columns)}"
            for match in outdated
        )
        self._db.execute(f"create or replace temp table _outdated as {' union '.join(matches)}")
        counts = dict(self._db.sql("select file, count(*) from _outdated group by file order by file").fetchall())
        if sum(counts.values()) == self.rows_written - self._settled.rows_written and self._all_new_rows_are_among(
            scan
        ):
            self.discard_new_rows()
            return
        for index, count in counts.items():
            file = candidates[index]
            self.kept.remove(file)
            self._expected_rows -= count
            self.changed = True
            if count < file.rows:
                self._copy(
                    f"select {quote_identifiers(self.schema.names)} from "
                    f"{parquet.scan([file], self.schema, positions=True)} "
                    f"where {FILE_POSITION} not in (select position from _outdated where file = {index})"
                )

    def discard_new_rows(self) -> None:
        """Drops the new rows. Their files stay until the run ends, so SQL from `new_rows` can still read them."""
        self._expected_rows -= self.rows_written - self._settled.rows_written
        self.added, self.rows_written, self.changed = [], self._settled.rows_written, self._settled.changed

    def check_key(self) -> None:
        """Raises DataError if two new rows share a key.

        Call it before `supersede`, which then removes the published rows that have a new row's key.
        """
        key = quote_identifiers(self.key)
        repeated = duck.rows(self._db, f"select {key} from {self.new_rows} group by all having count(*) > 1 limit 1")
        if repeated:
            shown = ", ".join(f"{column} = {value!r}" for column, value in repeated[0].items())
            raise DataError(f"{self.name} has several rows with the key {shown}. Set `key` to columns that are unique.")

    def compact(self, tolerated: int = _SMALL_FILES_TOLERATED) -> None:
        """Joins small published files, in the order they were written, if there are more than `tolerated`."""
        published = {file.path for file in self.base.files} if self.base else set()
        small = [file for file in self.kept if file.rows < _SMALL_FILE_ROWS and file.path in published]
        if len(small) > tolerated:
            for files in parquet.grouped(small, _COMPACTED_ROWS):
                self._rewrite(files)

    def finish(self) -> None:
        """Gives every file the table's final types, and checks that no row was lost or gained on the way."""
        schema = self.schema
        for file in self.files:
            written_as = self._written_as.get(file.path) or (self.base and self.base.schema)
            if any(column.type != schema.field(column.name).type for column in written_as or ()):
                self._rewrite([file])
        if self.base and schema != self.base.schema:
            self.changed = True
        if self.rows != self._expected_rows:
            raise StoreError(f"{self.name} should have {self._expected_rows:,} rows, but its files hold {self.rows:,}.")

    def candidates(self, outdated: Sequence[Matching]) -> list[DataFile]:
        """Returns the published files that may hold a match, judging by their bounds."""
        found: set[int] = set()
        for match in outdated:
            bounded = [column for column in match.columns if any(column in file.bounds for file in self.kept)]
            ranges, tests = {"file": pa.array(range(len(self.kept)), pa.int64())}, ["true"]
            for n, column in enumerate(bounded):
                bounds = [file.bounds.get(column, (None, None)) for file in self.kept]
                ranges[f"low{n}"], ranges[f"high{n}"] = map(pa.array, zip(*bounds, strict=True))
                tests.append(
                    f"coalesce(outdated.{quote_identifier(column)} between ranges.low{n} and ranges.high{n}, true)"
                )
            self._db.register("_ranges", pa.table(ranges))
            values = f"select distinct {quote_identifiers(bounded) or 1} from ({match.values})"
            query = f"select file from _ranges ranges semi join ({values}) outdated on {' and '.join(tests)}"
            found.update(index for (index,) in self._db.sql(query).fetchall())
        return [self.kept[index] for index in sorted(found)]

    def _all_new_rows_are_among(self, published: str) -> bool:
        outdated = (
            f"select {quote_identifiers(self.schema.names)} from {published} published semi join _outdated "
            f"on {FILE_INDEX} = _outdated.file and {FILE_POSITION} = _outdated.position"
        )
        return not duck.value(self._db, f"select true from (from {self.new_rows} except all {outdated}) limit 1")

    def _rewrite(self, files: list[DataFile]) -> None:
        paths = {file.path for file in files}
        self.kept = [file for file in self.kept if file.path not in paths]
        self.added = [file for file in self.added if file.path not in paths]
        self._copy(f"select * from {parquet.scan(files, self.schema)}")

    def _copy(self, query: str, file_bytes: str = "1TB") -> int:
        """Writes a query's rows, by default into one file, so that related rows such as a session's stay together."""
        result = self._db.sql(query)
        schema = pa.schema(zip(result.columns, map(stored_as, result.types), strict=True))
        names = self._columns.admit(schema)
        columns = ", ".join(
            f"{quote_identifier(column.name)} as {quote_identifier(name)}"
            for column, name in zip(schema, names, strict=True)
        )
        folder = self._folder / self._next_name()
        rows, paths = parquet.export(self._db, f"select {columns} from ({query})", folder, file_bytes)
        files = [parquet.inspect(path, self._found_by) for path in paths]
        self._note([file for file in files if file.rows], pa.schema(zip(names, schema.types, strict=True)))
        return rows

    def _take(self, path: Path, schema: pa.Schema) -> None:
        file = parquet.inspect(path, self._found_by)
        with self._lock:
            self._note([file] if file.rows else [], schema)
            self._count_new(file.rows)

    def _note(self, files: list[DataFile], schema: pa.Schema) -> None:
        self.added += files
        self._written_as.update((file.path, schema) for file in files)

    def _count_new(self, rows: int) -> None:
        self.rows_written += rows
        self._expected_rows += rows
        self.changed |= rows > 0

    def _next_name(self) -> str:
        return f"{self._token}_{next(self._numbers):07}"


def same(left: str, right: str, columns: Sequence[str]) -> str:
    """Returns a join condition on `columns` under which NULL equals NULL."""
    return " and ".join(
        f"{quote_identifier(left, c)} is not distinct from {quote_identifier(right, c)}" for c in columns
    )
