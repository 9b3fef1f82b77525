"""Edits a settings file, keeping its comments and layout, and never over another person's edit."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tracemill.errors import EditConflictError, SettingsError, StoreError
from tracemill.project.settings_file.reading import parse_document, parse_settings, plain, read_text
from tracemill.project.settings_file.splicing import same, spliced
from tracemill.system.disk import retrying_while_in_use, sync

Change = Callable[[Any], object]
"""A function that alters the document in place.

The document is made of dicts and lists, and each use of an alias is a copy of its own.
"""

_BYTE_ORDER_MARK = "\ufeff"


def read_document(file: Path) -> tuple[Any, str]:
    """Returns the settings as they are written, and their revision."""
    text = _exact_text(file)
    return _document(text, file.name), _revision(text)


def revision_of(file: Path) -> str:
    """Returns the file's revision, even if the file is not valid YAML."""
    return _revision(_exact_text(file))


def edit_settings(file: Path, model: type[BaseModel], change: Change, revision: str | None = None) -> str:
    """Writes the change if the result is valid and the file is still at `revision`. Returns the new revision."""
    text = _text_at(file, revision)
    after = _valid(text, model, change, file.name)
    if after != _text_at(file, _revision(text)):
        if not os.access(file, os.W_OK):
            raise StoreError(f"{file.name} is read-only for the user that tracemill runs as, so nothing was saved.")
        replace_file(file, after.encode())
    return _revision(after)


def previewed(file: Path, model: type[BaseModel], change: Change, revision: str | None) -> Any:
    """Returns the document that `edit_settings` would write. It refuses what that would refuse."""
    return _document(_valid(_text_at(file, revision), model, change, file.name), file.name)


def edited(text: str, change: Change, place: str) -> str:
    """Returns `text` after the change. All that the change leaves alone stays as it was typed."""
    # The byte order mark is set aside, or the first line would seem indented.
    mark = _BYTE_ORDER_MARK * text.startswith(_BYTE_ORDER_MARK)
    text = text.removeprefix(mark)
    current = _document(text, place)
    wanted = plain(current, place)
    change(wanted)
    wanted = plain(wanted, place)
    for literals, rounds in ((True, 1), (False, 2)):
        after, reached = text, current
        with suppress(SettingsError):
            # A change under an anchor also reaches its aliases. The second round gives those their values back.
            for _ in range(rounds):
                after = spliced(after, reached, wanted, literals=literals)
                if same(reached := _document(after, place), wanted):
                    return mark + after
    raise SettingsError(
        f"{place} cannot take this change without another, as where a value is shared through an anchor (&name). "
        "Nothing was saved. Make the change in the file itself."
    )


def replace_file(file: Path, content: bytes, *, allowed_mode: int = 0o777) -> None:
    """Replaces the file atomically. It keeps mode and owner, so that a change by root locks nobody out."""
    file = file.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=file.parent) as folder:
            old, new = file.stat(), Path(folder, file.name)
            new.write_bytes(content)
            sync(new)
            if sys.platform == "win32":
                retrying_while_in_use(lambda: _replace_keeping_permissions(file, new))
            else:
                os.chown(new, old.st_uid, old.st_gid)
                new.chmod(old.st_mode & allowed_mode)
                new.replace(file)
    except OSError as error:
        raise StoreError(
            f"{file} cannot be changed: {error.strerror}. Run as its owner, and make its folder writable."
        ) from None


if sys.platform == "win32":

    def _replace_keeping_permissions(file: Path, new: Path) -> None:
        """After a plain rename, the file would have the access list of the temporary folder, not its own."""
        import ctypes

        replace = ctypes.WinDLL("kernel32", use_last_error=True).ReplaceFileW
        if not replace(str(file), str(new), str(new.with_name("replaced")), 0, None, None):
            error = ctypes.WinError(ctypes.get_last_error())
            if not file.exists():  # It failed half way.
                new.with_name("replaced").replace(file)
            raise error


def _valid(text: str, model: type[BaseModel], change: Change, place: str) -> str:
    # The old text is validated too, so that `change` can rely on the document's shape.
    parse_settings(text, model, place)
    parse_settings(after := edited(text, change, place), model, place)
    return after


def _document(text: str, place: str) -> dict[str, Any]:
    if not isinstance(document := plain(parse_document(text, place), place), dict):
        raise SettingsError(f"{place} should hold keys with values.")
    return document


def _text_at(file: Path, revision: str | None) -> str:
    text = _exact_text(file)
    if revision not in (None, _revision(text)):
        raise EditConflictError(f"Someone else has changed {file.name}. Reload, check the form, and save again.")
    return text


def _exact_text(file: Path) -> str:
    return read_text(file, exact=True)


def _revision(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
