"""The manual is checked against the code."""

import re
from pathlib import Path

import pytest
import typer.main

from tracemill.cli import app
from tracemill.project.settings import ProjectSettings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_every_command_and_option_is_documented():
    lines = (ROOT / "docs/commands.md").read_text().partition("## SQL")[0].splitlines()
    for name, command in typer.main.get_command(app).commands.items():
        (line,) = [line for line in lines if re.match(rf"\| `{name}[ `]", line)]
        options = [option for parameter in command.params for option in parameter.opts if option.startswith("--")]
        assert [option for option in options if option not in line] == []


def test_every_setting_is_documented():
    schema = ProjectSettings.model_json_schema()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    manual = "".join(page.read_text() for page in PAGES)
    assert sorted(key for key in keys if not re.search(rf"`{key}`|\b{key}:", manual)) == []


def test_the_readmes_project_is_valid(scratch):
    (settings,) = re.findall(r"```yaml\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    scratch.configure(settings)
    assert scratch.open().settings.run_order() == ["purchasing", "p2p"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
