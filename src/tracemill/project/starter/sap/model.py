"""Writes a model's template out for the tables that are there."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import jinja2

from tracemill.errors import SettingsError, suggestion
from tracemill.project.settings_file.yaml_text import one_line
from tracemill.project.starter.sap.extraction import Extraction
from tracemill.project.starter.sap.inventory import Inventory, inventory_of_copy
from tracemill.project.starter.sap.system import inventory_of_any_system, inventory_of_system, is_sap
from tracemill.project.starter.sap.tables import MODELS, SapTable


def model_settings(
    name: str, origin: str | None, project: Path, *, encoding: str | None = None, extension: str = ""
) -> tuple[str, list[str]]:
    """Returns the text of tracemill.yaml, and notes. `extension` is a template that extends the model's."""
    model = model_named(name)
    if origin and is_sap(origin):
        inventory = inventory_of_system(model, origin, project)
    elif origin:
        inventory = inventory_of_copy(model, origin, project, encoding)
    else:
        inventory = inventory_of_any_system(model)
    text, notes = written_model(name, inventory, extension)
    return text, [*notes, "SAP stores local times. Set `timezone` to its zone."]


def model_named(name: str) -> Mapping[str, SapTable]:
    if name not in MODELS:
        raise SettingsError(f"There is no template {name!r}. {suggestion(name, MODELS)}")
    return MODELS[name]


def written_model(name: str, inventory: Inventory, extension: str = "") -> tuple[str, list[str]]:
    """Returns the text of tracemill.yaml for the tables in `inventory`, and notes. The first lists those it loads."""
    model = model_named(name)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tracemill.project.starter.sap"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = one_line
    templates.tests["available"] = inventory.has
    template = templates.from_string(extension) if extension else templates.get_template(f"{name}-controls.yaml.jinja")
    helpers = _TemplateHelpers(inventory)
    common = {
        **{table: f"erp.{table}" for table in model},
        "has": inventory.has,
        "gives": helpers.gives,
        "each_with": lambda needs, ways: [f"{needs} {way}" for way in ways],
        "needs_all_rows": helpers.needs_all_rows,
        "has_clients": inventory.has_clients,
        "source": inventory.source,
        "date_order": inventory.date_order,
    }

    # A draft shows which tables and columns the event log reads. Only those are loaded.
    draft = template.render(common, notes=[], tables={}, repairs={})
    words = set(re.findall(r"erp\.\w+|\w+", draft))
    read = {
        table: layout.with_all_rows() if table in helpers.unfiltered else layout
        for table, layout in model.items()
        if f"erp.{table}" in words
    }
    extraction = Extraction(read, inventory, words)
    tables = {table: (layout.title, extraction.settings(table)) for table, layout in read.items()}
    repairs = {table: query for table in read if (query := extraction.repair(table))}
    notes = [*inventory.notes, *helpers.notes()]
    text = template.render(common | {table: table for table in repairs}, notes=notes, tables=tables, repairs=repairs)
    loads = f"The pipeline `erp` loads: {', '.join(tables)}."
    return text, [loads, *notes]


class _TemplateHelpers:
    """Answers a template's questions about the tables, and records what it leaves out for want of them."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._left_out: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.unfiltered: set[str] = set()

    def gives(self, parts: str, *ways: str) -> bool:
        """Tells whether any of the `ways` has all that it needs. If none has, the `parts` are recorded as left out."""
        missing = [self._inventory.missing(way) for way in ways]
        if not all(missing):
            return True
        least = [needs for needs in missing if not any(set(other) < set(needs) for other in missing)]
        wanted = ", or ".join(dict.fromkeys(" and ".join(needs) for needs in least))
        self._left_out[wanted][parts] = None
        return False

    def notes(self) -> list[str]:
        return [f"Left out for lack of {wanted}: {', '.join(lost)}." for wanted, lost in self._left_out.items()]

    def needs_all_rows(self, table: str) -> str:
        self.unfiltered.add(table)
        return ""
