from itertools import combinations

import pytest

from tests.analysis.process_trees import TokenGame
from tests.analysis.test_model_layout import check_layout
from tracemill.project.starter import write_starter
from tracemill.project.starter.sap import REFERENCE_MODELS


@pytest.mark.parametrize("outline", REFERENCE_MODELS.values(), ids=REFERENCE_MODELS)
def test_a_model_is_sound_whichever_activities_the_tables_lack(outline):
    tasks = {task for lane in outline.lanes.values() for task in lane}
    for count in (0, 1, 2, len(tasks) - 2):
        for missing in combinations(sorted(tasks - {"Create order"}), count):
            diagram = outline.diagram(tasks.difference(missing).__contains__)
            assert {node.name for node in diagram.nodes if node.kind == "task"} == tasks.difference(missing)
            assert TokenGame(diagram).is_sound()
            check_layout(diagram)


def test_purchases_may_come_in_parts_but_are_not_paid_unreceived():
    game = TokenGame(REFERENCE_MODELS["sap-p2p"].diagram(lambda activity: True))
    ordered, goods, invoice, paid = (
        ["Create requisition", "Create order"],
        "Receive goods",
        "Post invoice",
        "Clear invoice",
    )
    assert game.allows([*ordered, "Release order", "Release order", goods, goods, invoice, paid])
    assert game.allows([*ordered, goods, invoice, goods, invoice, paid, paid])
    assert not game.allows([*ordered, invoice, goods, paid])
    assert not game.allows([*ordered, goods, invoice, paid, invoice, paid])


def test_a_template_brings_its_model_and_replaces_no_file(scratch):
    scratch.write("models/o2c.bpmn", "mine")
    write_starter(scratch.folder, None, "sap-o2c")
    assert (scratch.folder / "models/o2c.bpmn").read_text() == "mine"
    with scratch.open() as project:
        assert project.settings.pipelines["o2c"].model.file == "models/o2c-2.bpmn"
    assert (scratch.folder / "models/o2c-2.bpmn").read_text().count("<task ") == 6
