"""Keeps the process models that come from a browser. Such a file never takes the place of another."""

import itertools
import re
import secrets
from pathlib import Path

from tracemill.errors import SettingsError, StoreError
from tracemill.project.builder import uploads
from tracemill.system.disk import sync

FOLDER = "models"

_MODEL_FILE = re.compile(r"([^/\\]*?)(\.bpmn|\.pnml|(?:\.bpmn(?:20)?)?\.xml|\.bpmn2)", re.IGNORECASE)
_KEPT = re.compile(rf"{FOLDER}/\w[\w-]*\.(bpmn|pnml)")
_DRAFT = re.compile(r"[0-9a-f]{16}/\w[\w-]*\.(bpmn|pnml)")


def stored_name(name: str) -> str:
    """Returns a file's name in letters, digits, _ and -, which any file system and YAML take as they are."""
    if not (parts := _MODEL_FILE.fullmatch(name)):
        raise SettingsError(
            f"{name[:200]!r} cannot be taken as a model. Give a BPMN 2.0 file (.bpmn), or a .pnml file."
        )
    stem = re.sub(r"[^\w-]+", "_", parts[1])[:50].strip("_-") or "model"
    return uploads.portable(stem + (".pnml" if parts[2].lower() == ".pnml" else ".bpmn"))


def is_kept(written: str) -> bool:
    """Tells whether `keep` could have returned this path."""
    return bool(_KEPT.fullmatch(written))


def keep(project: Path, name: str, content: bytes) -> str:
    """Stores a model, unless it is there already, and returns its path from the project's folder."""
    if (project / FOLDER).resolve() != project.resolve() / FOLDER:
        raise SettingsError(f"The project's folder {FOLDER} is a link, so a browser cannot store a model in it.")
    stem, _, extension = stored_name(name).rpartition(".")
    names = (f"{FOLDER}/{stem}{f'-{number}' * (number > 1)}.{extension}" for number in itertools.count(1))
    return next(written for written in names if _holds(project / written, content))


def add_draft(project: Path, name: str, content: bytes) -> str:
    """Stores a model among the uploads until it is saved or abandoned. Returns a name that nobody else can know."""
    draft = f"{secrets.token_hex(8)}/{stored_name(name)}"
    _holds(project / uploads.FOLDER / draft, content)
    return draft


def draft_path(project: Path, draft: str) -> Path:
    if not (_DRAFT.fullmatch(draft) and (file := project / uploads.FOLDER / draft).is_file()):
        raise SettingsError(f"{draft[:200]!r} is not an uploaded model. Upload it again.")
    return file


def _holds(file: Path, content: bytes) -> bool:
    """Writes the file unless its name is taken, and returns whether it now has this content."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink() or file.exists():
            return not file.is_symlink() and file.is_file() and file.read_bytes() == content
        with file.open("xb") as stream:
            stream.write(content)
        sync(file)
    except OSError as error:
        raise StoreError(f"The model could not be stored in the project's folder: {error.strerror}.") from error
    return True
