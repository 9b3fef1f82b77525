from lxml import html

from tests.pipelines.conformance.models import bpmn, flow_elements, pnml
from tracemill.analysis.process.conformance.drawing import Badge, Marks, model_svg
from tracemill.pipelines.eventlog.conformance.model import read_diagram


def plane(*lines, **corners):
    shapes = "".join(
        f'<BPMNShape bpmnElement="{name}"><Bounds x="{x}" y="{y}" width="100" height="80"/></BPMNShape>'
        for name, (x, y) in corners.items()
    )
    points = '<waypoint x="311" y="47"/><waypoint x="555" y="47"/>'
    edges = "".join(f'<BPMNEdge bpmnElement="{line}">{points}</BPMNEdge>' for line in lines)
    return f"<BPMNDiagram><BPMNPlane>{shapes}{edges}</BPMNPlane></BPMNDiagram>"


def drawn(text, marks=None):
    return html.fromstring(model_svg(read_diagram(text.encode()), marks))


def names_by_part(svg):
    return [[line.strip() for line in part.xpath(".//tspan/text()")] for part in svg.xpath("g")]


def test_a_model_is_drawn_in_its_own_layout_and_its_labels_stay_text():
    # The file has no shapes for what the collapsed sub-process holds.
    text = bpmn("A sub", plane("A-sub", A=(11, 7), sub=(555, 7)), sub=flow_elements("INNER LAST"))
    svg = drawn(text.replace('name="A"', 'name="&lt;script&gt;&quot;&amp;"'))
    assert svg.xpath("//rect/@x")[:2] == ["11.0", "555.0"]
    assert names_by_part(svg) == [['<script>"&'], ["INNER", "LAST"]] and not svg.xpath("//script")


def test_each_diagram_of_a_file_has_a_place_of_its_own():
    others = "".join(f'<process id="{name}">{flow_elements(name.upper())}</process>' for name in "bcd")
    planes = plane("call-call2", call=(11, 7), call2=(555, 7)) + plane(B=(11, 7)) + plane(D=(11, 7))
    calls = {"call": 'name="Buy" calledElement="b"', "call2": 'name="Pay" calledElement="c"'}
    svg = drawn(bpmn("call call2", others + planes, **calls))
    assert names_by_part(svg) == [["Buy", "Pay"], ["B"], ["D"], ["C"]]
    assert svg.xpath("text/text()") == ["Inside Buy", "Another diagram of the file", "Inside Pay"]
    assert svg.xpath("g[1]//rect/@x") == ["11.0", "555.0"]


def test_a_petri_net_is_laid_out():
    svg = drawn(pnml([("A", [("in", 0, 1), ("out", 1, 1)]), (None, [("in", 1, 1), ("out", 2, 1)])], {0: 1}, []))
    assert names_by_part(svg) == [["A"]]
    assert len(set(svg.xpath("//circle/@cx"))) == 3 and len(svg.xpath("//rect[@class='silent']")) == 1


def test_badges_do_not_cover_the_step_below():
    marks = {name: Marks(below=[Badge(f"{name}{rank}", "", "extra") for rank in (1, 2, 3)]) for name in "AB"}
    svg = drawn(bpmn("A, B", plane(A=(0, 0), B=(0, 125))), marks)
    assert svg.xpath("//*[contains(@class, 'count')]/text/text()") == ["A1", "A2", "B1", "B2", "B3"]


def test_wide_badges_of_neighbours_do_not_cover_each_other():
    marks = {name: Marks(below=[Badge("+ Remove payment…: 1,326", "", "extra")]) for name in "AB"}
    svg = drawn(bpmn("A, B", plane(A=(0, 0), B=(130, 0))), marks)
    assert svg.xpath("//*[contains(@class, 'count')]/rect/@y") == ["73.0", "96.0"]
