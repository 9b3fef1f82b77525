from dataclasses import replace
from itertools import combinations, pairwise
from random import Random

from lxml import etree

from tests.analysis.process_trees import random_tree
from tracemill.analysis.process.bpmn.layout import laid_out
from tracemill.analysis.process.bpmn.writing import bpmn_text
from tracemill.analysis.process.discovery.diagrams import diagram_of
from tracemill.pipelines.eventlog.conformance.bpmn import read_bpmn
from tracemill.pipelines.eventlog.conformance.diagram import Area, Diagram, Flow, Node


def corners(box):
    return box.x, box.y, box.x + box.width, box.y + box.height


def lines(flow):
    return [(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)) for (x1, y1), (x2, y2) in pairwise(flow.waypoints)]


def overlap(one, other):
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def inside(inner, outer):
    return outer[0] <= inner[0] and outer[1] <= inner[1] and inner[2] <= outer[2] and inner[3] <= outer[3]


def share_a_stretch(one, other):
    left, top, right, bottom = *map(max, one[:2], other[:2]), *map(min, one[2:], other[2:])
    return left <= right and top <= bottom and (left, top) != (right, bottom)


def check_layout(diagram):
    nodes = {node.id: node for node in diagram.nodes}
    boxes = {part.id: corners(part.bounds) for part in (*diagram.nodes, *diagram.lanes, *diagram.pools)}
    for one, other in combinations(diagram.nodes, 2):
        if one.parent == other.parent and one.id != other.attached_to and other.id != one.attached_to:
            assert not overlap(boxes[one.id], boxes[other.id]), (one, other)
    for node in diagram.nodes:
        assert all(inside(boxes[node.id], boxes[around]) for around in (node.lane, node.parent) if around in boxes)
    for flow in diagram.flows:
        assert inside(flow.waypoints[0] * 2, boxes[flow.source])
        assert inside(flow.waypoints[-1] * 2, boxes[flow.target])
        siblings = [boxes[node.id] for node in diagram.nodes if node.parent == nodes[flow.source].parent]
        for line in lines(flow):
            assert line[0] == line[2] or line[1] == line[3]
            assert not any(overlap(line, box) for box in siblings), flow
    for one, other in combinations(diagram.flows, 2):
        if not {one.source, one.target} & {other.source, other.target}:
            assert not any(share_a_stretch(a, b) for a in lines(one) for b in lines(other)), (one, other)


def test_nested_blocks_are_drawn_from_left_to_right_without_crossings():
    chance = Random(3)
    for _ in range(40):
        diagram = laid_out(diagram_of(random_tree(chance, "abcdefghijkl"[: chance.randint(1, 12)])))
        check_layout(diagram)
        in_order = sorted(diagram.nodes, key=lambda node: node.bounds.x)
        assert (in_order[0].kind, in_order[-1].kind) == ("start", "end")
        for one, other in combinations(diagram.flows, 2):
            assert not any(overlap(a, b) for a in lines(one) for b in lines(other)), (one, other)


def test_any_graph_is_drawn_with_no_line_through_a_shape():
    chance = Random(4)
    for _ in range(100):
        lanes = [Area(f"lane{number}", process="p") for number in range(chance.randint(0, 3))]
        nodes = [Node("sub", "subprocess", parent="p"), Node("late", "boundary", parent="p", attached_to="sub")]
        for number in range(chance.randint(1, 12)):
            kind = chance.choice(["task", "task", "exclusive", "place", "transition", "intermediate"])
            name = "word " * chance.choice([0, 1, 30])
            nodes.append(Node(f"n{number}", kind, name, parent="sub" if chance.random() < 0.2 else "p"))
        nodes = [
            replace(n, lane=chance.choice(lanes).id) if lanes and n.id != "late" and n.parent == "p" else n
            for n in nodes
        ]
        pairs = (chance.choices(nodes, k=2) for _ in range(chance.randint(0, 25)))
        flows = [
            Flow(f"f{at}", a.id, b.id) for at, (a, b) in enumerate(pairs) if a.parent == b.parent and b.id != "late"
        ]
        check_layout(laid_out(Diagram(tuple(nodes), tuple(flows), (Area("pool", process="p"),), tuple(lanes))))


def test_a_written_file_is_read_back_with_its_layout():
    diagram = laid_out(diagram_of(random_tree(Random(5), ['"a" & <b>', "ü\u200cü", "c", "d", "e"])))
    read = read_bpmn(etree.fromstring(bpmn_text(diagram, "a \x01 name").encode()))
    assert [replace(node, tag="") for node in read.nodes] == list(diagram.nodes)
    assert read.flows == diagram.flows
