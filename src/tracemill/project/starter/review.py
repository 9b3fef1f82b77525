"""Proposes the settings for one uploaded file, as `init --from` would."""

from pathlib import Path

from tracemill.errors import SettingsError
from tracemill.project.starter.origins import open_origin
from tracemill.project.starter.proposal import propose


def review(file: str, project: Path, encoding: str | None) -> str:
    """Returns the text of a settings file. It quotes no row, since the file may be a recording."""
    origin = open_origin(file, project, encoding)
    if not origin.has_files:
        raise SettingsError("This is a database. Add it as a source.")
    return propose(origin).text
