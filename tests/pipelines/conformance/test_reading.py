"""Which orders of steps each construct of BPMN and PNML allows, and which files are refused."""

import pytest

from tests.pipelines.conformance.models import bpmn, flow_elements, language, loaded, pnml
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.conformance.diagram import Area, Bounds
from tracemill.pipelines.eventlog.conformance.model import read_diagram

LOOP = "<standardLoopCharacteristics {}/>"
MANY = '<multiInstanceLoopCharacteristics isSequential="{}">{}</multiInstanceLoopCharacteristics>'
TWO = "<loopCardinality>2</loopCardinality>"
TERMINATE, TIMER = "<terminateEventDefinition/>", "<timerEventDefinition/>"
ERROR, ESCALATION, LINK = (
    '<errorEventDefinition errorRef="{}"/>',
    "<escalationEventDefinition/>",
    '<linkEventDefinition name="{}"/>',
)
A_THEN_B = flow_elements("start2 A B end2")
CALLED = f'<process id="called">{A_THEN_B}</process>'


def pools(*messages, second="start2 C D end2", **details):
    flows = "".join(f'<messageFlow id="{a}{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in messages)
    return f"""<process id="second">{flow_elements(second, **details)}</process><collaboration id="c">
        <participant id="p1" name="Shop" processRef="main"/><participant id="p2" name="Bank" processRef="second"/>
        <participant id="p3" name="Customer"/>{flows}</collaboration>"""


LANGUAGES = {
    "exclusive": (bpmn("start xor A xor2 C end, xor B xor2"), "AC BC"),
    "parallel": (bpmn("start and A and2 C end, and B and2"), "ABC BAC"),
    "inclusive": (bpmn("start or A or2 C end, or B or2"), "ABC AC BAC BC"),
    "inclusive default": (bpmn("start or A or2 end, or B or2, or C or2", **{"or": 'default="or-C"'}), "A AB B BA C"),
    "inclusive join of a branch that may leave": (
        bpmn("start and A or D end, and B xor or, xor C end2"),
        "ABCD ABD ABDC BACD BAD BADC BCAD",
    ),
    "inclusive join in a loop": (
        bpmn("start xor or A or2 C xor2 end, or B or2, xor2 xor"),
        "ABC ABCAC ABCBC AC ACABC ACAC ACBAC ACBC BAC BACAC BACBC BC BCABC BCAC BCBAC BCBC",
    ),
    "event-based": (bpmn("start race catch A end, race catch2 B end", catch=TIMER), "A B"),
    "loop of flows": (bpmn("start A xor C end, xor B A"), "ABAC AC"),
    "several starts and ends": (bpmn("start A C xor end, start2 B C, xor D end2"), "AC ACD BC BCD"),
    "no start or end": (bpmn("A C, B"), "ABC ACB BAC"),
    "split and join with no gateway": (bpmn("start A B D end, A C D"), "ABCDD ABDCD ACBDD ACDBD"),
    "conditional flows": (bpmn("start A ?B, A ?C, A D", A='default="A-D"'), "AB ABC AC ACB AD"),
    "a default whose conditions were not exported": (bpmn("start A B, A C", A='default="A-C"'), "AB AC"),
    "a conditional flow beside a plain one": (bpmn("start A ?B, A C"), "ABC AC ACB"),
    "duplicate labels": (bpmn("start A1 B A2 end"), "ABA"),
    "unnamed task": (bpmn("start A task B end"), "AB"),
    "named events are optional": (bpmn("start B end", start='name="A"', end='name="C"'), "AB ABC B BC"),
    "loop marker": (bpmn("start A B end", A=LOOP.format("")), "AAAAB AAAB AAB AB"),
    "loop tested first": (bpmn("start A B end", A=LOOP.format('testBefore="true" loopMaximum="2"')), "AAB AB B"),
    "two instances": (bpmn("start A B end", A=MANY.format("false", TWO)), "AAB"),
    "sequential instances": (bpmn("start sub end", sub=MANY.format("true", "") + A_THEN_B), "AB ABAB"),
    "parallel instances": (bpmn("start sub C end", sub=MANY.format("false", "") + A_THEN_B), "AABBC ABABC ABC"),
    "sub-process waits for all": (bpmn("start sub C end", sub=flow_elements("start2 and A end2, and B")), "ABC BAC"),
    "empty sub-process": (bpmn("start sub B end", sub='name="A"'), "AB"),
    "calls": (
        bpmn("start call C call2", CALLED, call='calledElement="x:called"', call2='calledElement="called"'),
        "ABCAB",
    ),
    "call to another file": (bpmn("start call end", call='name="A" calledElement="elsewhere"'), "A"),
    "terminate": (bpmn("start and A end, and B C end2", end=TERMINATE), "A AB ABC BA BAC BCA"),
    "terminate in a sub-process": (
        bpmn("start sub C end", sub=flow_elements("start2 and A end2, and B", end2=TERMINATE)),
        "ABC AC BAC",
    ),
    "boundary of a task": (bpmn("start A B end, on C end", on=f'attachedToRef="A"|{TIMER}'), "AB AC C"),
    "boundary of a sub-process": (
        bpmn("start sub C end, on D end", sub=A_THEN_B, on=f'attachedToRef="sub"|{TIMER}'),
        "ABC ABD AD D",
    ),
    "boundary that does not interrupt": (
        bpmn("start A end, on B end2", on='attachedToRef="A" cancelActivity="false"'),
        "A AB ABB ABBB ABBBB BA BAB BABB BABBB BBA BBAB BBABB BBBA BBBAB BBBBA",
    ),
    "errors": (
        bpmn(
            "start sub C end, on D end, on2 E end",
            sub=flow_elements(
                "start2 A xor end2, xor B end3, xor end4", end3=ERROR.format("x"), end4=ERROR.format("y")
            ),
            on=f'attachedToRef="sub"|{ERROR.format("x")}',
            on2=f'attachedToRef="sub"|{ERROR.format("")}',
        ),
        "ABD AC AE",
    ),
    "error that nothing catches": (
        bpmn("start sub C end", sub=flow_elements("start2 xor A end2, xor B end3", end3=ERROR.format("x"))),
        "AC B",
    ),
    "escalation": (
        bpmn(
            "start sub end, on C end3",
            sub=flow_elements("start2 A throw B end2", throw=ESCALATION),
            on=f'attachedToRef="sub" cancelActivity="false"|{ESCALATION}',
        ),
        "ABC ACB",
    ),
    "link": (bpmn("start A throw, catch B end", throw=LINK.format("On"), catch=LINK.format("on")), "AB"),
    "pools": (bpmn("start A end", pools()), "ACD CAD CDA"),
    "messages": (
        bpmn("start A catch B end", pools(("A", "start2"), ("C", "catch"), ("p3", "start"))),
        "ACBD ACDB",
    ),
    "a pool that is not always called": (bpmn("start xor A end, xor B end", pools(("A", "start2"))), "ACD B"),
    "weights": (
        pnml([("A", [("in", 0, 1), ("out", 1, 1)]), ("B", [("in", 1, 2), ("out", 2, 1)])], {0: 2}, [{2: 1}]),
        "AAB",
    ),
    "silent transitions and two final markings": (
        pnml(
            [("A+COMPLETE", [("in", 0, 1), ("out", 1, 1)]), (None, [("in", 0, 1), ("out", 2, 1)])],
            {0: 1},
            [{1: 1}, {2: 1}],
        ),
        "- A",
    ),
    "no markings": (pnml([("A", [("in", 0, 1), ("out", 1, 1)])], {}, [{1: 0}]), "A"),
}


@pytest.mark.parametrize("name", LANGUAGES)
def test_a_construct_allows_just_these_orders(name):
    text, words = LANGUAGES[name]
    assert language(loaded(text)) == words


def test_settings_choose_pools_and_map_steps():
    both = bpmn("start A catch end", pools(("A", "start2"), ("D", "catch")))
    assert "'Shop', 'Bank'" in loaded(both).warnings[0]
    assert [language(loaded(both, pool=pool)) for pool in ("shop", "p2")] == ["A", "CD"]
    with pytest.raises(SettingsError, match=r"no pool 'Bnak' with steps\. Did you mean 'Bank'"):
        loaded(both, pool="Bnak")
    text = bpmn("start sub task end", sub=f'name="Both"|{A_THEN_B}', end='name="Done"')
    assert "the task with the id task has no name" in loaded(text).warnings[0]
    mapped = loaded(text, activities={"both": ["A", "C"], "task": "D", "Done": "E", "Dome": "A"})
    assert language(mapped) == "ADE CDE"
    assert mapped.warnings == ["`activities` names 'Dome', which is no step of the model. Did you mean 'Done'?"]


def test_a_branch_that_can_never_end_is_reported():
    (warning,) = loaded(bpmn("start xor A end, xor B xor2 and end, xor2 catch and")).warnings
    assert warning.startswith("no complete run passes the userTask 'B' (id B)")


DRAWN = """<?xml version="1.0" encoding="{encoding}"?>
<!-- saved by a modeller -->
<semantic:definitions xmlns:semantic="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:v="urn:vendor"
    xmlns:di="http://www.omg.org/spec/BPMN/20100524/DI" xmlns:dc="http://www.omg.org/spec/DD/20100524/DC">
  <semantic:collaboration id="c"><semantic:participant id="pool" name="AG" processRef="v:p"/></semantic:collaboration>
  <semantic:process id="p">
    <semantic:extensionElements><v:task id="a" name="Not a step"/></semantic:extensionElements>
    <semantic:laneSet><semantic:lane id="lane" name="Einkauf"/></semantic:laneSet>
    <semantic:manualTask id="a" name="Prüfen &amp;&#10;  frei&#173;geben " startQuantity="1" isForCompensation="false"/>
    <semantic:sendTask id="b" name="Größe&#160;melden"/>
    <semantic:sequenceFlow id="f" sourceRef="a" targetRef="b"/>
    <semantic:textAnnotation id="note"><semantic:text>Täglich</semantic:text></semantic:textAnnotation>
  </semantic:process>
  <di:BPMNDiagram><di:BPMNPlane>
    <di:BPMNShape bpmnElement="a"><dc:Bounds x="1.5" y="2" width="100" height="80"/></di:BPMNShape>
    <di:BPMNShape bpmnElement="note"><dc:Bounds x="0" y="0" width="9" height="9"/></di:BPMNShape>
    <di:BPMNEdge bpmnElement="f"><v:waypoint x="1" y="2"/><v:waypoint x="3" y="4"/></di:BPMNEdge>
  </di:BPMNPlane></di:BPMNDiagram>
</semantic:definitions>"""


@pytest.mark.parametrize(
    ("declared", "codec"), [("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16"), ("windows-1252", "cp1252")]
)
def test_a_file_is_read_as_modellers_save_it(declared, codec):
    model = loaded(DRAWN.format(encoding=declared).replace("\n", "\r\n").encode(codec))
    assert model.align(["prüfen & Freigeben", "GRÖSSE MELDEN"]).event_elements == ["a", "b"]
    diagram = read_diagram(model.text.encode())
    assert diagram == model.diagram
    assert [node.bounds for node in diagram.nodes] == [Bounds(1.5, 2, 100, 80), None]
    assert diagram.flows[0].waypoints == ((1, 2), (3, 4))
    assert diagram.pools + diagram.lanes == (Area("pool", "AG", None, "p"), Area("lane", "Einkauf", None, "p"))
    assert diagram.annotations[0].name == "Täglich"


REFUSED = {
    "not well-formed XML": bpmn("start A end")[:-5],
    "neither BPMN nor PNML": "<AML/>",
    "DOCTYPE": '<!DOCTYPE definitions [<!ENTITY a "b">]>' + bpmn("start A end"),
    "more than 10 MB": bpmn("start A end") + " " * 10_000_000,
    "2,001 elements": bpmn(" ".join(f"A{n}" for n in range(2001))),
    "no process with any steps": bpmn(""),
    "2 elements have the id 'A'": bpmn("start A sub", sub=A_THEN_B),
    r"the complexGateway 'Vote' \(id complex\) is not supported": bpmn("start complex", complex='name="Vote"'),
    "id sub is not supported. Draw an event sub-process": bpmn("start A, sub", sub='triggeredByEvent="true"'),
    "id throw is not supported. Draw compensation": bpmn("start throw", throw="<compensateEventDefinition/>"),
    "id sub runs several instances": bpmn("sub", sub=MANY.format("false", "") + flow_elements("A B, A C")),
    r"no sequence flow leads to the userTask 'B' \(id B\)": bpmn("start A end, B end"),
    "id A-B does not join": bpmn("start A B").replace('targetRef="B"', 'targetRef="gone"'),
    "id on is not attached": bpmn("start A, on B"),
    "id throw is a link to 0": bpmn("start throw", throw=LINK.format("x")),
    "id call calls itself": bpmn("start call", call='calledElement="main"'),
    "id or has over 8 flows": bpmn("start or," + ",".join(f"or A{n}" for n in range(9))),
    "never reach its end": bpmn("start xor A and end, xor B and"),
    "a loop with no way out": bpmn("start A B A"),
    "no final marking, and 2 places": pnml([("A", [("in", 0, 1), ("out", 1, 1), ("out", 2, 1)])], {0: 1}, []),
    "the read arc with the id a0": pnml([("A", [("read", 0, 1)])], {0: 1}, []),
    "'many' is not a number": pnml([("A", [("in", 0, "many")])], {0: 1}, []),
}


@pytest.mark.parametrize("problem", REFUSED)
def test_a_model_that_cannot_be_followed_is_refused(problem):
    with pytest.raises(SettingsError, match=f"The model model.xml cannot be used: .*{problem}"):
        loaded(REFUSED[problem])
