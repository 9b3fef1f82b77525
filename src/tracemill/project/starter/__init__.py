"""Writes a first tracemill.yaml, proposed from the user's data or taken from a ready model."""

from importlib.resources import files
from pathlib import Path

from tracemill.errors import SettingsError
from tracemill.project.starter.origins import open_origin
from tracemill.project.starter.proposal import propose
from tracemill.project.starter.sap import REFERENCE_MODELS, model_settings, with_reference_model

__all__ = ["write_starter"]


def write_starter(
    folder: Path, origin: str | None = None, template: str | None = None, encoding: str | None = None
) -> list[str]:
    """Starts a project in `folder`, and returns notes on what to check.

    `origin` is a data file, a folder, an SQLite file or a database URL.
    """
    settings, ignored = folder / "tracemill.yaml", folder / ".gitignore"
    if settings.exists():
        raise SettingsError(f"{settings} exists already. Edit it, or choose another folder.")
    if template is not None:
        text, notes = model_settings(template, origin, folder, encoding=encoding)
    elif origin is None:
        text = files(__name__).joinpath("empty.yaml").read_text("utf-8")
        notes = ["Run `tracemill serve` to go on in a browser, or edit tracemill.yaml, whose comments hold examples."]
    else:
        opened = open_origin(origin, folder, encoding)
        proposal = propose(opened)
        text, notes = proposal.text, [*opened.notes, *proposal.cautions, *proposal.notes]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if template is not None:
            text = with_reference_model(REFERENCE_MODELS[template], text, folder)
        settings.write_text(text, "utf-8")
        if not ignored.exists():
            ignored.write_text(".tracemill/\n", "utf-8")
    except OSError as error:
        raise SettingsError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    return notes
