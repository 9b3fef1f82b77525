"""A snapshot of everything that was published at one instant, and the DuckDB connections that query it."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tracemill import duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.errors import QueryError, SettingsError, StoreError, VersionExpiredError, suggestion
from tracemill.memory import Memory
from tracemill.store.catalog import readers
from tracemill.store.catalog.publications import Pin, Publication
from tracemill.store.folders import Folders
from tracemill.store.sql_parsing import named_tables
from tracemill.store.tables import parquet
from tracemill.store.tables.delta import TableVersion
from tracemill.system.disk import scratch_folder
from tracemill.system.signals import interrupting_on_ctrl_c

TableName = tuple[str, str]
"""The name of a pipeline, and the name of one of its tables."""

# These are the words in which DuckDB, Linux and Windows report a missing file.
_FILE_IS_GONE = ("No files found", "No such file", "cannot find the file")


class Snapshot:
    """The table versions that were published at one instant. It shows the same rows whatever is published later."""

    def __init__(
        self, folders: Folders, published: dict[str, Publication], meta: dict[str, pa.Table], memory_limit: int | None
    ) -> None:
        self.publications = published
        self.pins: dict[TableName, Pin] = {
            (pipeline, table): pin
            for pipeline, publication in self.publications.items()
            for table, pin in publication.tables.items()
        }
        self._meta = meta
        self._folders = folders
        self.memory = Memory(memory_limit)
        self._versions: dict[TableName, TableVersion] = {}

    @property
    def names(self) -> list[TableName]:
        return [*self.pins, *(("meta", table) for table in self._meta)]

    def without(self, pipelines: Collection[str], *, runs_of: Collection[str] = ()) -> "Snapshot":
        """Returns a snapshot that hides `pipelines`, their runs and the audit log.

        It also hides the runs of the pipelines `runs_of`, because a run's error may quote a row.
        """
        hidden = pa.array([*pipelines, *runs_of], pa.string())
        meta = {
            name: table.filter(pc.invert(pc.is_in(table["pipeline"], hidden)))
            for name, table in self._meta.items()
            if name != "audit"
        }
        shown = {name: publication for name, publication in self.publications.items() if name not in pipelines}
        return Snapshot(self._folders, shown, meta, self.memory.limit)

    def only(self, pipeline: str, tables: Collection[str]) -> "Snapshot":
        """Returns a snapshot that has only these tables of one pipeline."""
        publication = self.publications[pipeline]
        pins = {table: pin for table, pin in publication.pins.items() if table in tables}
        return Snapshot(self._folders, {pipeline: replace(publication, pins=pins)}, {}, self.memory.limit)

    def read_by(self, query: str) -> list[TableName]:
        """Returns the tables that `query` reads, or all tables if the parser cannot tell."""
        named = named_tables(query)
        return self.names if named is None else [self.find(*name) for name in named]

    def has_run(self, pipelines: Iterable[str]) -> bool:
        return set(map(str.lower, pipelines)) <= set(map(str.lower, self.publications))

    def find(self, pipeline: str, table: str) -> TableName:
        """Returns the table that SQL means by this name, whatever its letter case, or raises QueryError."""
        written = f"{pipeline}.{table}"
        known = {".".join(name).lower(): name for name in self.names}
        if written.lower() in known:
            return known[written.lower()]
        if not any(name.lower() == pipeline.lower() for name, _ in self.names):
            hint = f"If {pipeline} is a pipeline, run it first."
        else:
            hint = suggestion(written, map(".".join, self.names))
        raise QueryError(f"No table {written} is published. {hint}")

    def named(self, written: str) -> TableName:
        """Returns the table that a user wrote as `pipeline.table`."""
        pipeline, _, table = written.partition(".")
        if not table:
            hint = suggestion(written, map(".".join, self.names))
            raise SettingsError(f"Name a table as pipeline.table, not {written!r}. {hint}")
        return self.find(pipeline, table)

    def version(self, name: TableName) -> TableVersion:
        if name not in self._versions:
            pipeline, table = name
            self._versions[name] = self.earlier_version(name, self.publications[pipeline].pins[table].version)
        return self._versions[name]

    def share_versions(self) -> None:
        """Reads each table's Delta log once for all snapshots of the same runs that call this."""
        runs = tuple(publication.run_id for publication in self.publications.values())
        self._versions = _shared_versions(self._folders.tables, runs, tuple(pin.version for pin in self.pins.values()))

    def earlier_version(self, name: TableName, version: int) -> TableVersion:
        """Returns a Delta version of a table, or raises VersionExpiredError. Nothing keeps its files from a sweep."""
        return self._folders.table(*name).read(version)

    def scan(self, name: TableName, *, positions: bool = False) -> str:
        """Returns the SQL that reads the table in a FROM clause."""
        version = self.version(name)
        return parquet.scan(version.files, version.schema, positions=positions)

    def connect(self, scratch: Path) -> duck.Connection:
        """Opens a DuckDB database that can read the project's tables and the folder `scratch`, and no other file."""
        db = self.memory.connect(scratch / "spill")
        folders = ", ".join(map(quote_literal, parquet.path_forms(self._folders.tables, scratch)))
        db.execute(f"set allowed_directories = [{folders}]; set enable_external_access = false")
        return db

    def held(self) -> AbstractContextManager[None]:
        """Keeps the snapshot's files until the block ends or an hour has passed, however many runs are published."""
        return readers.holding(self._folders, self.publications)

    @contextmanager
    def database(self) -> Iterator[duck.Connection]:
        """Opens a DuckDB database with its own scratch folder. For a short read, use `reading`."""
        with scratch_folder(otherwise=self._folders.staging / "query") as scratch, self.connect(scratch) as db:
            yield db

    @contextmanager
    def reading(self) -> Iterator[duck.Connection]:
        """Opens a DuckDB database, holds the snapshot's files, and translates query errors and Ctrl-C."""
        with self.held(), self.database() as db, interrupting_on_ctrl_c(db.interrupt), explaining_query_errors():
            yield db

    def expose(self, db: duck.Connection, names: Iterable[TableName]) -> None:
        """Creates views named `pipeline.table`. Each costs a read of a Delta log, so name only the tables needed."""
        for name in names:
            if name in self.pins:
                db.execute(_view(name, self.scan(name)))
            else:
                db.register(f"_meta_{name[1]}", self._meta[name[1]])
                db.execute(_view(name, quote_identifier(f"_meta_{name[1]}")))

    def views(self, names: Iterable[TableName], scratch: Path) -> tuple[list[str], list[str]]:
        """Returns the statements that create the views of `expose` in another process, and the files that they read."""
        statements, files = [], []
        for name in names:
            if name in self.pins:
                statements.append(_view(name, self.scan(name)))
                files += [file.path for file in self.version(name).files]
            else:
                files.append(scratch / f"{name[1]}.parquet")
                pq.write_table(self._meta[name[1]], files[-1])
                statements.append(_view(name, f"read_parquet({quote_literal(files[-1])})"))
        return statements, sorted(parquet.path_forms(*files))


@lru_cache(16)
def _shared_versions(*key: Hashable) -> dict[TableName, TableVersion]:
    return {}


def _view(name: TableName, rows: str) -> str:
    schema = f"create schema if not exists {quote_identifier(name[0])}"
    return f"{schema}; create or replace view {quote_identifier(*name)} as select * from {rows}"


@contextmanager
def explaining_query_errors(place: str = "") -> Iterator[None]:
    """Turns DuckDB's errors into tracemill's, including those that Arrow passes on as OSError while streaming."""
    try:
        yield
    except (duckdb.Error, OSError) as error:
        message = str(error)
        if ".parquet" in message and any(words in message for words in _FILE_IS_GONE):
            raise VersionExpiredError(
                "The query outlived the version of a table that it was reading, which has been cleaned away. "
                "Run it again."
            ) from error
        if isinstance(error, duckdb.IOException):
            raise StoreError(message) from error
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise QueryError(f"{place}: {message}" if place else message) from error
