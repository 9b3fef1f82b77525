"""Renders a page as one HTML file that loads nothing. It shares the pages' templates and styles, so both look alike."""

from collections.abc import Iterable
from importlib.resources import files

import jinja2

from tracemill.analysis import formatting


def render_file(template: str, sheets: Iterable[str], /, **content: object) -> str:
    """Renders a template, which gets the text of the style sheets as `style`. Its macros see `content` too."""
    loader = jinja2.PackageLoader("tracemill", "web/templates")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {name: getattr(formatting, name) for name in ("counted", "estimate", "number", "percent")}
    templates.filters["duration"] = formatting.brief
    templates.globals |= content
    style = "".join((files("tracemill") / "web" / "static" / name).read_text(encoding="utf-8") for name in sheets)
    return templates.get_template(template).render(style=style)
