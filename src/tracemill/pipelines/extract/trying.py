"""Asks the source about one table, for someone who is editing its settings."""

from contextlib import suppress

import pyarrow as pa

from tracemill.pipelines.extract.files import matching_files, no_files
from tracemill.pipelines.extract.loading import check
from tracemill.pipelines.extract.settings import FILE_KEYS, Extract
from tracemill.pipelines.protocol import Surroundings
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN, Column, FileSource, Nowhere, Selection, TableLayout


def table_layout(pipeline: Extract, name: str, around: Surroundings) -> TableLayout:
    """Of files, the newest stands for all."""
    settings = pipeline.tables[name]
    with around.open_source(pipeline.source) as source:
        if not isinstance(source, FileSource):
            return source.describe(settings.origin or name)
        if not (files := matching_files(source, name, settings.origin)):
            raise no_files(source, name, settings.origin)
        if not settings.model_fields_set & FILE_KEYS:
            return source.describe(files[-1].name)
        # Only a read is told the sheet, the encoding and the types.
        file_format, first = settings.file_format(*pipeline.time_spelling(name, around)), _FirstChunk()
        selection = Selection(
            table=files[-1].name, private=settings.pseudonymize, chunk_rows=100, file_format=file_format
        )
        with suppress(_EnoughError):
            source.read(selection, first)
        return TableLayout(selection.table, first.columns)


def table_problems(pipeline: Extract, name: str, around: Surroundings) -> list[str]:
    """What `check` finds in the table and its parents."""
    tables = {table: pipeline.tables[table] for table in (name, *pipeline.ancestors(name))}
    return check(pipeline.model_copy(update={"tables": tables}), around)


class _EnoughError(Exception):
    pass


class _FirstChunk(Nowhere):
    columns: tuple[Column, ...] = ()

    def write(self, chunk: pa.Table) -> None:
        own = (field for field in chunk.schema if field.name not in (FILE_COLUMN, ROW_COLUMN))
        self.columns = tuple(Column(field.name, field.type) for field in own)
        raise _EnoughError
