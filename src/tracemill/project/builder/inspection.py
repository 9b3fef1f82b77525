"""Looks at an uploaded file or a published table: its first rows, its columns, and what they seem to mean."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from tracemill.errors import DataError, EncodingError, SourceError
from tracemill.pipelines.extract.settings import TableSettings
from tracemill.project.builder import uploads
from tracemill.project.builder.draft import Mapping
from tracemill.project.builder.empty_dates import has_happened, profile_despite_words
from tracemill.project.builder.guessing import Neighbours, guess
from tracemill.project.builder.wording import naming_fields
from tracemill.project.starter.columns import Profile, proven_date_order
from tracemill.project.starter.numbers import number_settings
from tracemill.project.starter.recordings import is_activitywatch_storage, is_recording, recording_caution
from tracemill.project.starter.sampling import FILE_SAMPLE_ROWS, TABLE_SAMPLE_ROWS, Files, Table
from tracemill.project.starter.sheets import data_sheet
from tracemill.sources.files.encodings import likely_encoding
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN, FileFormat
from tracemill.store.snapshot import Snapshot

_SHOWN_ROWS = 50
_SHOWN_CHARACTERS = 200
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([T ][\d:.+Z-]+)?")


def opened(folder: Path, file: str, file_format: FileFormat) -> Files:
    path = uploads.path_of(folder, file)
    if not path.is_file():
        raise DataError(f"{path.name} is no longer on the server. Choose “Replace”, and upload it again.")
    return Files(path.parent, (path.name,), file_format)


def records_desktops(rows: pa.Table) -> bool:
    rows = rows[:FILE_SAMPLE_ROWS].drop_columns([c for c in (FILE_COLUMN, ROW_COLUMN) if c in rows.column_names])
    return is_recording(rows) or is_activitywatch_storage(rows)


def inspect_file(folder: Path, settings: TableSettings, neighbours: Neighbours) -> Mapping:
    """Returns what the builder shows of a file. A file that cannot be read has a `problem`, and a recording no rows."""
    found: Mapping = {"title": uploads.title_of(settings.origin or "")}
    try:
        files = opened(folder, settings.origin or "", replace(settings.file_format("UTC", None), types={}))
    except DataError as error:
        return found | {"problem": str(error)}
    files = files if settings.sheet else data_sheet(files)
    with suppress(DataError, OSError, EOFError):
        found |= {"sheets": files.sheets(), "sheet": files.format.sheet}
    notes: list[str] = []
    try:
        rows = files.numbered_rows(FILE_SAMPLE_ROWS, notes.append).drop_columns([FILE_COLUMN, ROW_COLUMN])
    except (DataError, SourceError) as error:
        # Task mining sets bad rows aside, so a recording is still one if it has some.
        with suppress(DataError, SourceError):
            found["is_recording"] = is_recording(files.read_with(lenient=True).sample())
        problem = naming_fields(str(error))
        if isinstance(error, EncodingError):
            likely = likely_encoding(files.folder / files.names[0], settings.encoding)
            return found | {"problem": problem, "likely_encoding": likely, "is_recording": False}
        return found if found.get("is_recording") else found | {"problem": problem}
    if records_desktops(rows):
        return found | {"is_recording": True}
    table = Table(found["title"], found["title"], rows, files=files)
    columns = profile_despite_words(rows, table.title)
    numbers = number_settings(table, [column for column in columns if not column.unread_time], notes)
    if recording_caution(table):
        notes.append("This may record what people did on their computers. Every viewer can read all of its rows.")
    if date := next(filter(_DATE.fullmatch, rows.column_names), None):
        notes.append(
            f"A column is named {date!r}, so the file may have no header, and its first row would be lost. "
            "If so, add a line with the columns' names, and choose “Replace”."
        )
    notes = list(map(naming_fields, notes))
    size = {"row_count": len(rows), "has_more": not table.is_whole, "numbers": numbers, "notes": notes}
    return found | size | _described(table.title, rows, columns, (), neighbours)


def inspect_table(published: Snapshot, table: str, neighbours: Neighbours) -> Mapping:
    """Returns what the builder shows of a published table."""
    name = published.named(table)
    with published.reading() as db:
        rows = db.sql(f"from {published.scan(name)} limit {TABLE_SAMPLE_ROWS}").to_arrow_table()
    rows = rows.drop_columns([column for column in (FILE_COLUMN, ROW_COLUMN) if column in rows.column_names])
    pin = published.pins[name]
    size = {"title": table, "row_count": pin.rows, "has_more": False}
    return size | _described(name[1], rows, profile_despite_words(rows, table), pin.key, neighbours)


def _described(
    title: str, rows: pa.Table, columns: list[Profile], key: Sequence[str], neighbours: Neighbours
) -> Mapping:
    return {
        "columns": [{"name": c.name, "is_unique": c.is_unique, "happened": has_happened(c)} for c in columns],
        "rows": [list(map(_shown, row.values())) for row in rows[:_SHOWN_ROWS].to_pylist()],
        "date_order": proven_date_order(columns),
        "guess": asdict(guess(title, columns, key, neighbours)),
    }


def _shown(cell: Any) -> str:
    return "" if cell is None else str(cell)[:_SHOWN_CHARACTERS]
