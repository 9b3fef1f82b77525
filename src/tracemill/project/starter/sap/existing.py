"""Writes a model for a source that a project already has, as sections to add to that project's settings."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tracemill.errors import DataError, SettingsError, SourceError, SourceUnavailableError
from tracemill.pipelines.extract.probe import first_chunk
from tracemill.pipelines.protocol import PipelineContext
from tracemill.project.settings_file.reading import parse_document, plain
from tracemill.project.starter.origins import Origin, Table
from tracemill.project.starter.sampling import TABLE_SAMPLE_ROWS
from tracemill.project.starter.sap.inventory import Inventory, inventory_of_copy, inventory_of_origin, is_wanted
from tracemill.project.starter.sap.model import model_named, written_model
from tracemill.project.starter.sap.system import inventory_of_source
from tracemill.project.starter.sap.tables import SapTable
from tracemill.secrets import expand, redact
from tracemill.sources.protocol import FileSource, Selection, Source
from tracemill.sources.settings import FilesSettings, SqlSettings


def model_sections(
    template: str, source: str, family: str, names: Mapping[str, str], encoding: str | None, context: PipelineContext
) -> tuple[dict[str, Any], list[str]]:
    """Returns the model's `pipelines` and `dashboards`, and notes on what was left out.

    `family` is the kind of the source. `names` says what to call the `extract`, the `log` and the `dashboard`.
    """
    text, notes = written_model(template, _inventory(model_named(template), source, family, encoding, context))
    written = plain(parse_document(text, template), template)
    (extract, log), (dashboard,) = written["pipelines"].values(), written["dashboards"].values()
    if date_order := written.get("date_order"):
        for table in extract["tables"].values():
            table["date_order"] = date_order
    sections = {
        "pipelines": {names["extract"]: extract | {"source": source}, names["log"]: _reading(log, names["extract"])},
        "dashboards": {names["dashboard"]: dashboard | {"log": names["log"]}},
    }
    return sections, [redact(note.replace("`erp`", names["extract"])) for note in notes]


def _reading(value: Any, extract: str) -> Any:
    """Returns a part of the event log's settings, with its tables taken from the pipeline `extract`."""
    if isinstance(value, dict):
        return {key: _reading(inner, extract) for key, inner in value.items()}
    if isinstance(value, list):
        return [_reading(inner, extract) for inner in value]
    return re.sub(r"\berp(?=\.[A-Z])", extract, value) if isinstance(value, str) else value


def _inventory(
    model: Mapping[str, SapTable], name: str, family: str, encoding: str | None, context: PipelineContext
) -> Inventory:
    settings = context.sources[name]
    if isinstance(settings, FilesSettings):
        folder = context.folder / Path(expand(settings.path)).expanduser()
        return inventory_of_copy(model, str(folder), context.folder, encoding)
    with context.open_source(name) as source:
        if family == "sap":
            return inventory_of_source(model, source, {"type": "sap"})
        if isinstance(source, FileSource):
            raise SettingsError(f"The files of {name} are not in a folder of the server. Choose another source.")
        # Only the kind of database shapes the model, so the rest of the URL stays out of it.
        url = expand(settings.url) if isinstance(settings, SqlSettings) else ""
        origin = Origin({"type": "sql", "url": "postgresql" if url.startswith("postgres") else ""})
        for table in [table.name for table in source.tables() if is_wanted(table.name, model)]:
            _add_sample(origin, source, table)
    return inventory_of_origin(model, origin)


def _add_sample(origin: Origin, source: Source, table: str) -> None:
    try:
        rows = first_chunk(source, Selection(table=table, chunk_rows=TABLE_SAMPLE_ROWS))
        origin.tables.append(Table(table, table, rows))
    except SourceUnavailableError:
        raise
    except (SourceError, DataError) as error:
        origin.notes.append(f"Left out {table}: {error}")
