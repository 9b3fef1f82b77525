"""Where uploaded files are kept. Each gets a folder with a random name, so that no upload overwrites another."""

import re
import secrets
import shutil
import time
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path, PurePosixPath

from tracemill.errors import SettingsError
from tracemill.system.filenames import is_portable

FOLDER = "uploads"
UNUSED_KEPT_FOR = timedelta(days=2)

_OWN_FOLDER = re.compile(r"[0-9a-f]{16}")
_DATA_FILE = re.compile(r"(.*)(\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx|xes)(\.gz)?)", re.IGNORECASE | re.DOTALL)
_LONGEST_STEM_BYTES = 200


def stored_name(name: str) -> str:
    """Returns the name under which a file is kept. It changes only what some file system would refuse or hide."""
    if not (parts := _DATA_FILE.fullmatch(name)) or re.search(r"[/\\]", name):
        raise SettingsError(
            f"{name!r} cannot be taken. Give a CSV, TSV, xlsx, Parquet, JSON or XES file. "
            "Save an older workbook as .xlsx, and unpack a .zip file."
        )
    stem = re.sub(r'[<>:"|?*\x00-\x1f]|^[.~]|^$', "_", parts[1])
    stem = stem.encode(errors="replace")[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    return portable(stem + parts[2])


def portable(name: str) -> str:
    """Returns the name, with an underscore before it if Windows reserves it."""
    return name if is_portable(name) else f"_{name}"


def new_upload(name: str) -> str:
    """Returns an unused path inside the folder of uploads, for a file of this name."""
    return f"{secrets.token_hex(8)}/{stored_name(name)}"


def is_upload(file: str) -> bool:
    """Tells whether `new_upload` could have returned this path. Only who uploaded or saved the file can know it."""
    folder, _, name = file.partition("/")
    return bool(_OWN_FOLDER.fullmatch(folder)) and is_plain_name(name)


def is_plain_name(name: str) -> bool:
    return bool(_DATA_FILE.fullmatch(name)) and is_portable(name) and not name.startswith((".", "~$"))


def path_of(project: Path, file: str) -> Path:
    if not (is_upload(file) or is_plain_name(file)):
        raise SettingsError(f"{file!r} is not an uploaded file. Upload it again.")
    return project / FOLDER / file


def title_of(file: str) -> str:
    return PurePosixPath(file).name


def delete_unused(project: Path, settings_text: str, *, at_once: Collection[str] = ()) -> None:
    """Deletes the uploads that the settings do not name: the files `at_once`, and those of abandoned drafts."""
    dropped = {file.partition("/")[0] for file in at_once}
    oldest = time.time() - UNUSED_KEPT_FOR.total_seconds()
    for folder in (project / FOLDER).glob("*/"):
        is_unused = _OWN_FOLDER.fullmatch(folder.name) and folder.name not in settings_text
        if is_unused and (folder.name in dropped or folder.stat().st_mtime < oldest):
            shutil.rmtree(folder, ignore_errors=True)
