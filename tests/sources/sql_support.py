"""Databases of every kind behind one face, and a sink that keeps what it gets."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from tracemill.sources.protocol import Selection
from tracemill.sources.sql import open_database


@dataclass
class SqliteFile:
    path: Path
    kind = "sqlite"

    @property
    def url(self):
        return f"sqlite:///{self.path}"

    def execute(self, sql):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(f"pragma journal_mode = wal; pragma synchronous = off; {sql}")


@dataclass
class Collected:
    chunks: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    on_write: object = None

    def expect(self, rows):
        pass

    def write(self, chunk):
        self.chunks.append(chunk)
        if self.on_write:
            self.on_write()

    def warn(self, message):
        self.warnings.append(message)

    @property
    def table(self):
        return pa.concat_tables(self.chunks)

    def values(self, column="id"):
        return self.table[column].to_pylist()


def opened(database):
    return closing(open_database(database.url, Path()))


def read(source, table, condition=None, on_write=None, **options):
    sink = Collected(on_write=on_write)
    source.read(Selection(table=table, condition=condition, **options), sink)
    return sink


def load(database, table, condition=None, **options):
    with opened(database) as source:
        return read(source, table, condition, **options)
