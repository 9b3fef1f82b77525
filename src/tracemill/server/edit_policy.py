"""Decides what an edit from a browser may change in the settings.

Whoever edits tracemill.yaml can load a jar, name any file and read any environment variable. A room's admin cannot, so
every edit is compared here with lists of what is allowed. What an edit leaves unchanged is never judged.
"""

from collections.abc import Collection, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from tracemill.errors import PermissionDeniedError, SettingsError
from tracemill.project import model_files
from tracemill.project.project import SETTINGS_FILE
from tracemill.secrets import REFERENCE
from tracemill.sources.addresses import address_of
from tracemill.store.folders import DATA_FOLDER

Section = Mapping[str, Any]

SQLITE = "sqlite:///"
HARMLESS_SOURCE_KEYS = {"timezone", "timeout", "agent_wait"}
"""These keys change neither where a source points nor how it logs on."""

_SECTIONS = {"sources", "pipelines", "dashboards", "calendars", "timezone", "date_order", "sso"}
_SOURCE_KEYS = {
    "sql": {"type", "url", "stored_password"},
    "sap": {"type", "url", "client", "user", "stored_password"},
    "files": {"type", "path"},
    "agent": {"type", "agent"},
}
_TIMING_KEYS = {"schedule", "stale_after", "time_limit"}
_WORKLOAD_KEYS = {"type", "source", "system", "forecast_hours", "deadlines", "clients", "lookback"}
_SSO_KEYS = {
    *("issuer", "client_id", "stored_secret", "label", "roles", "default_role"),
    *("groups_claim", "scopes", "public_url"),
}


def check_edit(before: Section, after: Section, folder: Path) -> None:
    """Raises an error unless a browser may turn the document `before` into `after`, in the project at `folder`."""
    _allow_only(_SECTIONS, _changed(before, after), "")
    used = stored_passwords(before)
    sources, pipelines = before.get("sources") or {}, before.get("pipelines") or {}
    for name, source in (after.get("sources") or {}).items():
        if _changed(sources.get(name, {}), source) - HARMLESS_SOURCE_KEYS:
            _check_source(name, source, used, folder)
    for name, pipeline in (after.get("pipelines") or {}).items():
        _check_pipeline(name, pipelines.get(name, {}), pipeline)
        if (file := _model_file(pipeline)) not in (None, _model_file(pipelines.get(name, {}))):
            _check_model_file(name, str(file), folder)
    if after.get("sso"):
        _check_sso(before.get("sso") or {}, after["sso"], used)


def stored_passwords(document: Section) -> set[str]:
    """Returns the ids of the stored passwords that the settings use."""
    ids = [source.get("stored_password") for source in (document.get("sources") or {}).values()]
    return set(filter(None, [*ids, (document.get("sso") or {}).get("stored_secret")]))


def check_path(written: str, folder: Path) -> None:
    """Raises an error unless the path leads to the project's own data files, wherever its symbolic links go."""
    typed = PureWindowsPath(written)
    is_plain = written.isprintable() and set(written).isdisjoint(":?%\\") and not REFERENCE.search(written)
    if is_plain and not (typed.anchor or written.startswith("~") or _is_hidden(typed.parts)):
        try:
            if _holds_only_data((folder / written).resolve(), folder.resolve()):
                return
        except (OSError, RuntimeError):
            raise SettingsError(f"The path {written!r} cannot be followed. Check its length and its links.") from None
    raise PermissionDeniedError(
        f"{written!r} cannot be used from a browser. Write a plain path below the project's folder, such as exports or "
        f"data/erp.db, that is not hidden and not part of another project. Any other path is set in {SETTINGS_FILE}."
    )


def _holds_only_data(path: Path, project: Path) -> bool:
    if project not in path.parents or _is_hidden(path.relative_to(project).parts):
        return False
    store = (project / DATA_FOLDER).resolve()
    if path.is_relative_to(store) or store.is_relative_to(path):
        return False
    # Another room's folder may lie inside this one.
    above = (parent / SETTINGS_FILE for parent in path.parents if project in parent.parents)
    return not (any(file.exists() for file in above) or any(path.rglob(SETTINGS_FILE)))


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") for part in parts)


def _check_source(name: str, source: Section, used_passwords: set[str], folder: Path) -> None:
    place, kind = f"sources.{name}.", source.get("type", "")
    _allow_only(_SOURCE_KEYS.get(kind, set()), source.keys() - HARMLESS_SOURCE_KEYS, place)
    _refuse_variables(source, source, place)
    url = source.get("url", "")
    if kind == "files":
        check_path(source["path"], folder)
    elif kind == "sql" and url.startswith(SQLITE):
        check_path(url.removeprefix(SQLITE), folder)
    elif kind != "agent":
        # Written back, an address has no password, and nothing that another parser could read differently.
        if (address := address_of(url)) is None or address.url != url or bool(address.user) != (kind == "sql"):
            raise _file_only(f"{place}url")
        if source.get("stored_password") in (None, *used_passwords):
            raise PermissionDeniedError(f"The connection of {name} has changed, so enter its password again.")


def _check_pipeline(name: str, before: Section, after: Section) -> None:
    changed, kind = _changed(before, after), after.get("type")
    if kind in ("extract", "eventlog", "taskmining"):
        # Their SQL is checked with the settings, and reads only published tables.
        allowed = changed - {"target"}
    elif kind == "workload" and after.get("system") in ("airflow", "automic"):
        allowed = _TIMING_KEYS | _WORKLOAD_KEYS
    else:
        allowed = _TIMING_KEYS | ({"deadlines"} if kind == "workload" else set())
    _allow_only(allowed, changed, f"pipelines.{name}.")


def _model_file(pipeline: Section) -> object:
    model = pipeline.get("model")
    return model.get("file") if isinstance(model, Mapping) else model


def _check_model_file(pipeline: str, written: str, folder: Path) -> None:
    """A page shows a model's labels and faults, so no other kind of file may be named, not even through a link."""
    if not model_files.is_kept(written) or (folder / written).resolve() != folder.resolve() / written:
        raise _file_only(f"pipelines.{pipeline}.model")
    check_path(written, folder)


def _check_sso(before: Section, after: Section, used_passwords: set[str]) -> None:
    changed = _changed(before, after) & after.keys()
    _allow_only(_SSO_KEYS, changed, "sso.")
    _refuse_variables(after, changed, "sso.")
    keeps_a_secret = "client_secret" in after or after.get("stored_secret") in used_passwords
    if keeps_a_secret and changed & {"issuer", "stored_secret"}:
        raise PermissionDeniedError("The provider's address has changed, so enter the client's secret again.")


def _changed(before: Section, after: Section) -> set[str]:
    return {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}


def _allow_only(allowed: Collection[str], keys: Collection[str], place: str) -> None:
    if refused := sorted(key for key in keys if key not in allowed):
        raise _file_only(place + refused[0])


def _refuse_variables(section: Section, keys: Collection[str], place: str) -> None:
    for key in keys:
        if REFERENCE.search(str(section[key])):
            raise PermissionDeniedError(f"{place}{key}: a ${{VARIABLE}} can be used only in {SETTINGS_FILE} itself.")


def _file_only(setting: str) -> PermissionDeniedError:
    return PermissionDeniedError(f"{setting} cannot be set like this from a browser. Edit {SETTINGS_FILE} instead.")
