"""An event log as the builder edits it, and the changes to tracemill.yaml that save or remove it.

The entries are the mappings that stand in the file, so keys that the builder does not show pass through unchanged.
"""

import itertools
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tracemill.errors import EditConflictError, SettingsError
from tracemill.pipelines.eventlog.settings import CaseAttributes, Entry, Rows
from tracemill.pipelines.extract.settings import FILE_KEYS, TableSettings
from tracemill.project.builder import uploads
from tracemill.project.settings import ProjectSettings
from tracemill.settings import SettingPathError, short_hash

Mapping = dict[str, Any]

SECTIONS: dict[str, type[Rows]] = {"events": Entry, "case_attributes": CaseAttributes}
_UPLOADS_SOURCE = {"type": "files", "path": uploads.FOLDER}
# A table with any other key, such as `pseudonymize` or `where`, publishes less than its file holds.
_KEYS_OF_A_FILE = {"from", "key", "timezone", "date_order", *FILE_KEYS}
_NAME = re.compile(r"\w([\w -]{0,78}\w)?")


class Draft(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    revision: str | None = None
    """The fingerprint of the saved log that the draft began as, or None for a new log."""
    files: dict[str, Mapping] = Field(default={}, max_length=50)
    """The settings of each uploaded file, by the `table` of its entries. That of a new file is a placeholder."""
    events: list[Mapping] = Field(default=[], max_length=500)
    case_attributes: list[Mapping] = Field(default=[], max_length=500)

    @classmethod
    def of_saved(cls, document: Mapping, name: str, folder: Path) -> Self:
        log = document["pipelines"][name]
        sections = {section: log.get(section) or [] for section in SECTIONS}
        named = {entry.get("table") for entries in sections.values() for entry in entries}
        files = {table: settings for table, settings in uploaded_tables(document, folder).items() if table in named}
        # As JSON, in which the draft comes back from the browser.
        shown = json.loads(json.dumps({"files": files, **sections}, default=str))
        return cls(name=name, revision=short_hash(shown), **shown)

    def entries(self) -> list[tuple[str, int, Mapping]]:
        """Returns each entry with its section and its position in that."""
        return [(section, n, entry) for section in SECTIONS for n, entry in enumerate(getattr(self, section))]

    def apply(self, document: Mapping, folder: Path) -> dict[str, str]:
        """Writes the log and its files into the settings. Returns the table that each of `files` has become."""
        pipelines = document["pipelines"] = document.get("pipelines") or {}
        self._check_name(document, folder)
        before = Draft.of_saved(document, self.name, folder) if self.revision else Draft()
        tables = {table: self._put_file(document, table, folder) for table in self.files}
        log = pipelines.setdefault(self.name, {"type": "eventlog"})
        for section in SECTIONS:
            # An unchanged entry keeps the values that JSON has no type for, such as a date.
            saved = list(zip(getattr(before, section), log.get(section) or [], strict=True))
            placed = [_with_table(entry, tables) for entry in getattr(self, section)]
            entries = [next((written for shown, written in saved if shown == entry), entry) for entry in placed]
            if entries or section == "events":
                log[section] = entries
            else:
                log.pop(section, None)
        _remove_unread(document, before.files.keys() - tables.values())
        return tables

    def _check_name(self, document: Mapping, folder: Path) -> None:
        if self.revision:
            is_log = document["pipelines"].get(self.name, {}).get("type") == "eventlog"
            if not is_log or Draft.of_saved(document, self.name, folder).revision != self.revision:
                raise EditConflictError(
                    f"Someone else has changed or removed {self.name} since you opened it. "
                    "Choose “Discard changes” to see it as it is now."
                )
        elif not _NAME.fullmatch(self.name):
            raise SettingsError("Give the log a name of up to 80 letters, digits, blanks, _ and -.")
        elif self.name.lower() in map(str.lower, _taken_names(document)):
            raise SettingsError(f"The name {self.name!r} is taken. Give the log another.")

    def _put_file(self, document: Mapping, table: str, folder: Path) -> str:
        settings, saved = self.files[table], uploaded_tables(document, folder)
        check_file(settings, [other["from"] for other in saved.values()])
        if table in saved:
            pipeline, _, name = table.partition(".")
        else:
            own = [known.partition(".")[0] for known in saved if known.startswith(f"{self.name}_files")]
            pipeline = own[0] if own else free_name(f"{self.name}_files", _taken_names(document))
            extract = {"type": "extract", "source": uploads_source(document), "tables": {}}
            taken = document["pipelines"].setdefault(pipeline, extract)["tables"]
            name = free_name(identifier(uploads.title_of(settings["from"]).partition(".")[0]), taken)
        document["pipelines"][pipeline]["tables"][name] = settings
        return f"{pipeline}.{name}"


def check_file(settings: Mapping, saved_files: Collection[str]) -> TableSettings:
    """Returns a file's settings, or raises SettingsError unless they name an upload or one of `saved_files`."""
    file = str(settings.get("from"))
    if settings.keys() - _KEYS_OF_A_FILE or not (uploads.is_upload(file) or file in saved_files):
        raise SettingsError(f"{file!r} is not an uploaded file. Upload it again.")
    try:
        return TableSettings.model_validate(settings)
    except ValidationError as invalid:
        raise SettingsError(f"{uploads.title_of(file)}: {_in_words(invalid)}") from None


def parse_entry(section: str, entry: Mapping) -> Rows:
    """Returns an entry's settings, or raises SettingsError with what is missing or wrong."""
    model = SECTIONS[section]
    if "table" in entry and (missing := [key for key in model.needed_with_table if not entry.get(key)]):
        raise SettingsError(f"Choose the {' and the '.join(missing)}.")
    try:
        return model.model_validate(entry)
    except ValidationError as invalid:
        raise SettingsError(_in_words(invalid)) from None


def uploaded_tables(document: Mapping, folder: Path) -> dict[str, Mapping]:
    """Returns the settings of the tables that each hold one whole uploaded file, by their names as pipeline.table.

    A pipeline counts only if all its tables do, because replacing a file loads the pipeline in full.
    """

    def is_one_file(table: Mapping | None) -> bool:
        if not table or table.keys() - _KEYS_OF_A_FILE:
            return False
        file = str(table.get("from"))
        return uploads.is_upload(file) or (uploads.is_plain_name(file) and uploads.path_of(folder, file).is_file())

    sources = _sources_of_uploads(document)
    return {
        f"{name}.{table}": settings
        for name, pipeline in (document.get("pipelines") or {}).items()
        if pipeline["type"] == "extract" and pipeline["source"] in sources
        if all(map(is_one_file, pipeline["tables"].values()))
        for table, settings in pipeline["tables"].items()
    }


def uploads_source(document: Mapping) -> str:
    """Returns the name of the source that is the folder of uploads, which it adds if there is none."""
    sources = document["sources"] = document.get("sources") or {}
    name = next(iter(_sources_of_uploads(document)), None) or free_name("uploads", sources)
    sources.setdefault(name, dict(_UPLOADS_SOURCE))
    return name


def remove_log(document: Mapping, name: str, folder: Path) -> None:
    """Takes a log out of the settings, with the uploaded files that nothing else reads."""
    settings = ProjectSettings.model_validate(document)
    users = [f"the event log {other}" for other in settings.pipelines if name in settings.upstream(other)]
    users += [
        f"the dashboard {dashboard.title or key}"
        for key, dashboard in settings.dashboards.items()
        if any(named == name for _, named, _ in dashboard.named_pipelines())
    ]
    if users:
        raise SettingsError(f"{name} is used by {' and '.join(users)}, so it stays. Change or remove that first.")
    files = Draft.of_saved(document, name, folder).files
    del document["pipelines"][name]
    _remove_unread(document, files)


def identifier(title: str) -> str:
    """Returns a name for a table or a log that SQL takes without quotes, unless it is a keyword."""
    name = re.sub(r"[\W_]+", "_", title.lower())[:50].strip("_")
    return name if name[:1].isalpha() else f"data_{name}".rstrip("_")


def free_name(wanted: str, taken: Collection[str]) -> str:
    names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name.lower() not in map(str.lower, taken))


def _with_table(entry: Mapping, tables: dict[str, str]) -> Mapping:
    return {**entry, "table": tables[entry["table"]]} if entry.get("table") in tables else entry


def _taken_names(document: Mapping) -> list[str]:
    return [*document["pipelines"], *(document.get("dashboards") or {})]


def _sources_of_uploads(document: Mapping) -> list[str]:
    return [name for name, source in (document.get("sources") or {}).items() if source == _UPLOADS_SOURCE]


def _remove_unread(document: Mapping, tables: Collection[str]) -> None:
    """Removes those of `tables` that no pipeline reads and no dashboard mentions, and pipelines that are left empty."""
    if not tables:
        return
    pipelines = ProjectSettings.model_validate(document).pipelines.values()
    read = {".".join(table).lower() for pipeline in pipelines for table in pipeline.inputs()}
    dashboards = str(document.get("dashboards")).lower().replace('"', "")
    for table in tables:
        if table.lower() not in read and table.lower() not in dashboards:
            pipeline, _, name = table.partition(".")
            del document["pipelines"][pipeline]["tables"][name]
            if not document["pipelines"][pipeline]["tables"]:
                del document["pipelines"][pipeline]


def _in_words(invalid: ValidationError) -> str:
    error = invalid.errors()[0]
    cause = error.get("ctx", {}).get("error")
    keys = [*error["loc"][:1], *(cause.keys if isinstance(cause, SettingPathError) else ())]
    return "".join(f"{key}: " for key in keys) + str(cause or error["msg"]).removesuffix(".") + "."
