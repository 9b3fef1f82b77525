"""Writes a model of tasks, gateways, starts and ends, with its layout, as BPMN 2.0."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracemill.pipelines.eventlog.conformance.diagram import GATEWAYS, Bounds, Diagram, NodeKind

_NAMESPACES = {
    "xmlns": "http://www.omg.org/spec/BPMN/20100524/MODEL",
    "xmlns:bpmndi": "http://www.omg.org/spec/BPMN/20100524/DI",
    "xmlns:dc": "http://www.omg.org/spec/DD/20100524/DC",
    "xmlns:di": "http://www.omg.org/spec/DD/20100524/DI",
}
_TAGS: dict[NodeKind, str] = {
    "task": "task",
    "start": "startEvent",
    "end": "endEvent",
    "exclusive": "exclusiveGateway",
    "parallel": "parallelGateway",
}
PROCESS = "process"
"""The id of the one process, and so the parent of every node."""


def bpmn_text(diagram: Diagram, name: str, documentation: str = "") -> str:
    """Returns the XML of a diagram that has a layout, and at most one pool."""
    root = Element("definitions", _NAMESPACES, id="definitions", targetNamespace="urn:tracemill", exporter="tracemill")
    for pool in diagram.pools:
        _add(
            _add(root, "collaboration", id="collaboration"),
            "participant",
            id=pool.id,
            name=pool.name,
            processRef=PROCESS,
        )
    process = _add(root, "process", id=PROCESS, name=name, isExecutable="false")
    if documentation:
        _add(process, "documentation").text = _for_xml(documentation)
    _add_model(process, diagram)
    drawn = "collaboration" if diagram.pools else PROCESS
    _add_layout(
        _add(_add(root, "bpmndi:BPMNDiagram", id="diagram"), "bpmndi:BPMNPlane", id="plane", bpmnElement=drawn), diagram
    )
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_model(process: Element, diagram: Diagram) -> None:
    if diagram.lanes:
        lanes = _add(process, "laneSet", id="lanes")
        for lane in diagram.lanes:
            element = _add(lanes, "lane", id=lane.id, name=lane.name)
            for node in diagram.nodes:
                if node.lane == lane.id:
                    _add(element, "flowNodeRef").text = node.id
    entering, leaving = defaultdict(list), defaultdict(list)
    for flow in diagram.flows:
        entering[flow.target].append(flow.id)
        leaving[flow.source].append(flow.id)
    for node in diagram.nodes:
        element = _add(process, _TAGS[node.kind], id=node.id, name=node.name)
        if node.kind in GATEWAYS:
            element.set("gatewayDirection", "Diverging" if len(leaving[node.id]) > 1 else "Converging")
        for tag, flows in (("incoming", entering), ("outgoing", leaving)):
            for flow_id in flows[node.id]:
                _add(element, tag).text = flow_id
    for flow in diagram.flows:
        _add(process, "sequenceFlow", id=flow.id, name=flow.name, sourceRef=flow.source, targetRef=flow.target)


def _add_layout(plane: Element, diagram: Diagram) -> None:
    for area in (*diagram.pools, *diagram.lanes):
        _add_bounds(
            _add(plane, "bpmndi:BPMNShape", id=f"{area.id}_di", bpmnElement=area.id, isHorizontal="true"), area.bounds
        )
    for node in diagram.nodes:
        marker = "true" if node.kind == "exclusive" else ""
        shape = _add(plane, "bpmndi:BPMNShape", id=f"{node.id}_di", bpmnElement=node.id, isMarkerVisible=marker)
        _add_bounds(shape, node.bounds)
        _add_label(shape, node.label_bounds)
    for flow in diagram.flows:
        edge = _add(plane, "bpmndi:BPMNEdge", id=f"{flow.id}_di", bpmnElement=flow.id)
        for x, y in flow.waypoints:
            _add(edge, "di:waypoint", x=f"{x:.0f}", y=f"{y:.0f}")
        _add_label(edge, flow.label_bounds)


def _add_label(parent: Element, box: Bounds | None) -> None:
    if box:
        _add_bounds(_add(parent, "bpmndi:BPMNLabel"), box)


def _add_bounds(parent: Element, box: Bounds | None) -> None:
    _add(parent, "dc:Bounds", **{key: f"{value:.0f}" for key, value in vars(box).items()})


def _for_xml(text: str) -> str:
    """Replaces the characters that XML cannot hold."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", " ", text)


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {key: _for_xml(value) for key, value in attributes.items() if value})
