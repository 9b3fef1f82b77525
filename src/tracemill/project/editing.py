"""Changes a settings file for someone, keeping its comments and layout, and never over another person's edit."""

import difflib
import hashlib
import io
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from tracemill.errors import EditConflictError, SettingsError, StoreError
from tracemill.project.settings_file import parse_document, parse_settings, read_text
from tracemill.store.delta import sync

Change = Callable[[Any], object]
"""Alters the document, whose mappings and lists are ruamel's, in place."""


def read_document(file: Path) -> tuple[Any, str]:
    """The settings as they are written, and their revision."""
    text = read_text(file)
    return parse_document(text, file.name), _revision(text)


def edit_settings(file: Path, model: type[BaseModel], change: Change, revision: str | None = None) -> str:
    """Writes the change if the result is valid and the file is still at `revision`. Returns the new revision."""
    text = read_text(file)
    document = parse_document(text, file.name)
    unchanged = _dumped(document)
    change(document)
    edited = _with_own_layout(text, unchanged, _dumped(document))
    if revision in (None, _revision(text)):
        parse_settings(edited, model, file.name)
    if revision not in (None, _revision(text)) or read_text(file) != text:
        raise EditConflictError(f"Someone else has changed {file.name}. Reload, and make your change again.")
    _replace(file.resolve(), edited)
    return _revision(edited)


def _revision(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _dumped(document: Any) -> str:
    writer, text = YAML(), io.StringIO()
    writer.width = 1_000_000
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(document, text)
    return text.getvalue()


def _with_own_layout(original: str, unchanged: str, changed: str) -> str:
    """ruamel evens out blanks and joins wrapped lines. This gives the untouched lines back as they were typed."""
    typed, before, after = (text.splitlines(keepends=True) for text in (original, unchanged, changed))
    as_typed: dict[int, str] = {}
    for _, start, end, first, last in difflib.SequenceMatcher(None, before, typed, autojunk=False).get_opcodes():
        if end - start == last - first:
            as_typed |= zip(range(start, end), typed[first:last], strict=True)
        elif end - start == 1:
            as_typed[start] = "".join(typed[first:last])
    for start, first, length in difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks():
        for n in range(length):
            after[first + n] = as_typed.get(start + n, after[first + n]).removesuffix("\n") + "\n"
    restored = "".join(after)
    try:
        same = _dumped(parse_document(restored, "")) == _dumped(parse_document(changed, ""))
        return restored if same else changed
    except SettingsError:  # The file has another indentation than the new lines.
        return changed


def _replace(file: Path, text: str) -> None:
    partial = file.with_name(f".{file.name}.{secrets.token_hex(4)}")
    try:
        partial.touch(0o600)
        partial.write_text(text, encoding="utf-8")
        shutil.copymode(file, partial)
        sync(partial)
        partial.replace(file)
    except OSError as error:
        raise StoreError(f"{file} could not be written: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)
