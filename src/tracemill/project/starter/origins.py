"""What `--from` points at: the source's settings, its tables, and the first rows of each."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from tracemill.errors import DataError, EncodingError, SettingsError, SourceError, SourceUnavailableError
from tracemill.secrets import REFERENCE, redact
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN, FileFormat, Selection
from tracemill.sources.settings import FilesSettings, SqlSettings

MAX_TABLES = 50
FILE_SAMPLE_ROWS, TABLE_SAMPLE_ROWS = 50_000, 5_000
PASSWORD = "DB_PASSWORD"
_DATA_FILE = re.compile(r"[^.~].*\.(csv|tsv|jsonl|ndjson|parquet|xlsx|xes)(\.gz)?", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^:/]*:)(.+)(?=@)|([?&;](?:password|passwd|pwd)=)([^&;]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    origin: str
    """A table's name at the source, or a pattern of file names."""
    title: str
    sample: pa.Table
    primary_key: tuple[str, ...] = ()


@dataclass
class Origin:
    source: dict[str, str]
    """As the settings file will give it."""
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    encoding: str | None = None

    @property
    def has_files(self) -> bool:
        return self.source["type"] == "files"


def open_origin(origin: str, project: Path, encoding: str | None, wanted: Callable[[str], bool] = bool) -> Origin:
    """Samples the tables or files whose names are `wanted`. Raises EncodingError if they need an `encoding`."""
    if "://" in origin and not origin.startswith("sqlite:///"):
        return _database(origin, _without_password(origin), wanted)
    path = Path(origin.removeprefix("sqlite:///")).expanduser().absolute()
    try:
        if path.is_dir():
            names = sorted(file.name for file in path.iterdir() if _DATA_FILE.fullmatch(file.name))
            return _files(path, names, project, encoding, wanted)
        with path.open("rb") as stream:
            is_sqlite = stream.read(16) == b"SQLite format 3\0"
    except OSError as error:
        raise SettingsError(
            f"Cannot read {redact(origin)}: {error.strerror}. Give a file, a folder or a URL."
        ) from error
    if is_sqlite:
        return _database(f"sqlite:///{path}", f"sqlite:///{_seen_from(project, path)}", wanted)
    return _files(path.parent, [path.name], project, encoding, wanted)


def _seen_from(project: Path, path: Path) -> str:
    project, path = project.resolve(), path.resolve()
    return (path.relative_to(project) if path.is_relative_to(project) else path).as_posix()


def _without_password(url: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        return found[0] if REFERENCE.fullmatch(found[2] or found[4]) else f"{found[1] or found[3]}${{{PASSWORD}}}"

    return _URL_PASSWORD.sub(replacement, url)


def _database(url: str, written_url: str, wanted: Callable[[str], bool]) -> Origin:
    settings = SqlSettings(type="sql", url=url)
    origin = Origin({"type": "sql", "url": written_url})
    if PASSWORD in written_url:
        origin.notes.append(f"The password is not in tracemill.yaml. Set the environment variable {PASSWORD} to it.")
    with closing(settings.open(Path.cwd())) as source:
        names = [table.name for table in source.tables()]
    if not names:
        raise SettingsError(f"{written_url} has no tables that this user may read. Check the database's name.")
    names = list(filter(wanted, names))
    for name in _limited(names, origin):
        try:
            with closing(settings.open(Path.cwd())) as source:
                key = source.describe(name).primary_key
            sample = _sample(settings, Selection(table=name, chunk_rows=TABLE_SAMPLE_ROWS))
            origin.tables.append(Table(name, name, sample, key))
        except SourceUnavailableError:
            raise
        except (SourceError, DataError) as error:
            origin.notes.append(f"Left out {name}: {redact(str(error))}")
    if names and not origin.tables:
        raise SourceError(f"No table of {written_url} can be read. {origin.notes[-1]}")
    return origin


def _files(
    folder: Path, names: list[str], project: Path, encoding: str | None, wanted: Callable[[str], bool]
) -> Origin:
    if not names:
        raise SettingsError(f"{folder} holds no CSV, TSV, JSON Lines, Parquet, xlsx or XES file. Give another folder.")
    settings = FilesSettings(type="files", path=str(folder))
    origin = Origin({"type": "files", "path": _seen_from(project, folder)}, encoding=encoding)
    file_format = FileFormat(encoding=encoding) if encoding else FileFormat()

    def table(pattern: str, name: str) -> Table:
        try:
            first_rows = Selection(table=name, chunk_rows=FILE_SAMPLE_ROWS, file_format=file_format)
            sample = _sample(settings, first_rows).drop_columns([FILE_COLUMN, ROW_COLUMN])
        except DataError as error:
            if isinstance(error, EncodingError) and not encoding:
                raise
            # The remedy is often a setting of the table, so the table is still proposed.
            origin.notes.append(str(error))
            sample = pa.table({})
        return Table(pattern, pattern.split(".")[0], sample)

    # log-2024-01.csv and log-2024-02.csv are one table, if they have the same columns.
    series = defaultdict(list)
    for name in filter(wanted, names):
        series[re.sub(r"\d[\d._-]*\d|\d", "[0-9]*", glob.escape(name))].append(name)
    for pattern in _limited(list(series), origin):
        tables = [table(glob.escape(name), name) for name in series[pattern][:MAX_TABLES]]
        if len(tables) > 1 and all(other.sample.schema == tables[0].sample.schema for other in tables):
            sample = max((other.sample for other in tables), key=len)
            tables = [Table(pattern, pattern.replace("[0-9]*", "").split(".")[0], sample)]
        origin.tables += tables
    return origin


def _limited(names: list[str], origin: Origin) -> list[str]:
    if len(names) > MAX_TABLES:
        origin.notes.append(
            f"Took the first {MAX_TABLES} of {len(names):,} tables. `tracemill discover data` lists all."
        )
    return names[:MAX_TABLES]


class _EnoughError(Exception):
    """Ends a read."""


class _FirstRows:
    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.chunks: list[pa.Table] = []

    def write(self, chunk: pa.Table) -> None:
        self.chunks.append(chunk)
        if sum(map(len, self.chunks)) >= self.rows:
            raise _EnoughError

    def expect(self, rows: int) -> None: ...

    def warn(self, message: str) -> None: ...


def _sample(settings: SqlSettings | FilesSettings, selection: Selection) -> pa.Table:
    """About one chunk."""
    sink = _FirstRows(selection.chunk_rows)
    # Opened afresh, because a read that is broken off can spoil a connection.
    with closing(settings.open(Path.cwd())) as source, suppress(_EnoughError):
        source.read(selection, sink)
    return pa.concat_tables(sink.chunks)
