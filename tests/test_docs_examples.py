"""The manual's Python examples run, page by page, on the purchasing part of the demo."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.test_docs import PAGES
from tracemill import Project
from tracemill.demo.erp import write_erp
from tracemill.demo.story import VENDORS, simulate
from tracemill.project.starter.sap import REFERENCE_MODELS, model_settings, with_reference_model

NOW = datetime(2025, 4, 16, 10, tzinfo=UTC)
# The page on plug-ins quotes a package, which has tests of its own.
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if page.name != "plugins.md" and (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The variables that each page's examples leave behind."""
    folder = tmp_path_factory.mktemp("manual") / "tracemill-demo"
    folder.mkdir()
    write_erp(folder / "erp.db", simulate(NOW - timedelta(days=120), NOW))
    settings, _ = model_settings("sap-p2p", str(folder / "erp.db"), folder)
    settings = with_reference_model(REFERENCE_MODELS["sap-p2p"], settings, folder)
    settings = settings.replace("\npipelines:\n", "\npipelines:\n  desktop: {type: taskmining}\n")
    (folder / "tracemill.yaml").write_text(settings, "utf-8")
    with Project.open(folder) as project:
        project.append_events("desktop", [{"TimestampUTC": NOW, "SystemUser": "clerk01", "EventType": "Left click"}])
        project.run("erp", "desktop")
    variables = {page: {} for page in EXAMPLES}
    with contextlib.chdir(folder.parent):
        for page, blocks in EXAMPLES.items():
            for number, block in enumerate(blocks, 1):
                exec(compile(block, f"{page}, example {number}", "exec"), variables[page])
    yield variables
    variables["notebooks.md"]["project"].close()


# One test, so that parallel workers do not each build the project.
def test_the_examples_give_what_their_pages_say(results):
    tutorial = results["tutorial.md"]
    assert set(tutorial["suspects"]) == {vendor.name for vendor in VENDORS if vendor.overbills}
    assert tutorial["findings"][0]["finding"] == "With Block payment"
    assert tutorial["early"][0]["finding"].removeprefix("vendor is ") in tutorial["suspects"]
    assert (tutorial["project"].folder.parent / "blocked.xlsx").exists()

    notebook = results["notebooks.md"]
    assert notebook["frame"].columns == ["month", "1000", "2000", "3000"]
    assert notebook["frame"]["2000"].median() > notebook["frame"]["1000"].median()
    assert notebook["event_count"] == notebook["ordering"].events().num_rows

    assert results["taskmining.md"]["receipt"].accepted == 1
