"""Asks the source about one table, for someone who is editing its settings."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from tracemill.errors import DataError, SourceError, SourceUnavailableError
from tracemill.pipelines.extract.files import matching_files, no_files
from tracemill.pipelines.extract.key_probe import MOST_ROWS, KeyProbe
from tracemill.pipelines.extract.loading import check
from tracemill.pipelines.extract.plan import TablePlan, plan_table
from tracemill.pipelines.extract.settings import FILE_KEYS, Extract, TableSettings
from tracemill.pipelines.protocol import PipelineContext
from tracemill.sources.conditions import Verbatim
from tracemill.sources.protocol import (
    FILE_COLUMN,
    ROW_COLUMN,
    Column,
    FileSource,
    NullSink,
    Selection,
    Source,
    TableLayout,
)


def table_layout(pipeline: Extract, name: str, context: PipelineContext) -> TableLayout:
    """Returns a table's columns and key. For a table of files, they are those of the newest file."""
    settings = pipeline.tables[name]
    with context.open_source(pipeline.source) as source:
        if not isinstance(source, FileSource):
            return source.describe(settings.origin or name)
        selection = _newest_file(source, pipeline, name, context)
        # Only a read is told the sheet, the encoding, the types and what is private.
        if not (settings.model_fields_set & FILE_KEYS or settings.pseudonymize):
            return source.describe(selection.table)
        own = (field for field in first_chunk(source, selection).schema if field.name not in (FILE_COLUMN, ROW_COLUMN))
        return TableLayout(selection.table, tuple(Column(field.name, field.type) for field in own))


def table_problems(pipeline: Extract, name: str, context: PipelineContext) -> list[str]:
    """Returns the problems that `check` finds in the table and its parents, or else a key that is not unique.

    A file is read up to the first rows that pass the filter.
    """
    tables = {table: pipeline.tables[table] for table in (name, *pipeline.ancestors(name))}
    if problems := check(pipeline.model_copy(update={"tables": tables}), context):
        return problems
    settings = pipeline.tables[name]
    with context.open_source(pipeline.source) as source:
        try:
            if isinstance(source, FileSource):
                columns = settings.columns and tuple(dict.fromkeys([*settings.columns, *(settings.key or ())]))
                condition = Verbatim(settings.where) if settings.where else None
                newest = replace(_newest_file(source, pipeline, name, context), columns=columns, condition=condition)
                first_chunk(source, newest)
                keys = _keys_of_files(source, name, settings, newest)
            else:
                keys = _keys_of_table(source, pipeline, name, context)
            return _key_problems(source, name, keys, context)
        except SourceUnavailableError:
            raise
        except (DataError, SourceError) as error:
            return [str(error)]


def first_chunk(source: Source, selection: Selection) -> pa.Table:
    """Returns the selection's first chunk, and reads no further."""
    first = _FirstChunk()
    with suppress(_StopReadingError):
        source.read(selection, first)
    return first.chunk


def _keys_of_files(source: FileSource, name: str, settings: TableSettings, newest: Selection) -> list[Selection]:
    """Returns a selection for each file, because a key may come again in a later file, whose row then wins."""
    files = matching_files(source, name, settings.origin) if settings.key else []
    return [replace(newest, table=file.name, columns=settings.key, chunk_rows=100_000) for file in reversed(files)]


def _keys_of_table(source: Source, pipeline: Extract, name: str, context: PipelineContext) -> list[Selection]:
    """Returns the selection of the table's key, unless the source itself keeps that key unique."""
    plans: dict[str, TablePlan] = {}
    for table in reversed([name, *pipeline.ancestors(name)]):
        plans[table] = plan_table(pipeline, table, source, context, plans)
    plan = plans[name]
    if not plan.key or (plan.layout.primary_key and set(plan.layout.primary_key) <= set(plan.key)):
        return []
    private = tuple(column.name for column in plan.layout.columns if plan.settings.is_pseudonymized(column.name))
    return [Selection(table=plan.layout.name, columns=plan.key, condition=plan.scope, private=private)]


def _key_problems(source: Source, name: str, selections: list[Selection], context: PipelineContext) -> list[str]:
    probe = KeyProbe(source)
    for keys in selections:
        if repeated := probe.repeated(keys):
            return [f"{keys.table} has several rows with the key {repeated}. Choose a key whose values are unique."]
    if probe.gave_up:
        context.warn(f"{name}: the key is unique in the first {MOST_ROWS:,} rows. A run checks the others.")
    return []


def _newest_file(source: FileSource, pipeline: Extract, name: str, context: PipelineContext) -> Selection:
    settings = pipeline.tables[name]
    if not (files := matching_files(source, name, settings.origin)):
        raise no_files(source, name, settings.origin)
    file_format = settings.file_format(*pipeline.time_spelling(name, context))
    return Selection(table=files[-1].name, private=settings.pseudonymize, chunk_rows=1000, file_format=file_format)


class _StopReadingError(Exception):
    pass


class _FirstChunk(NullSink):
    chunk: pa.Table

    def write(self, chunk: pa.Table) -> None:
        self.chunk = chunk
        raise _StopReadingError
