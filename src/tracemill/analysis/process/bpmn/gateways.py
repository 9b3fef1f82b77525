"""Removes the gateways that a model can do without."""

from collections import defaultdict
from dataclasses import replace

from tracemill.pipelines.eventlog.conformance.diagram import Diagram, Flow, Node


def without_needless_gateways(diagram: Diagram) -> Diagram:
    """Returns a diagram that allows the same, with no gateway that only passes on, and no two-step split or join."""
    nodes = {node.id: node for node in diagram.nodes}
    flows = list(diagram.flows)
    while True:
        flows = _without_repeats(flows, nodes)
        if not (found := _needless(nodes, flows)):
            return replace(diagram, nodes=tuple(nodes.values()), flows=tuple(flows))
        gateway, link = found
        heir = link.source if link.target == gateway else link.target
        del nodes[gateway]
        flows = [
            replace(flow, source=heir)
            if flow.source == gateway
            else replace(flow, target=heir)
            if flow.target == gateway
            else flow
            for flow in flows
            if flow is not link
        ]


def _without_repeats(flows: list[Flow], nodes: dict[str, Node]) -> list[Flow]:
    """Keeps one of the flows that join the same two gateways, and none from a gateway to itself."""
    kept: dict[object, Flow] = {}
    for flow in flows:
        if nodes[flow.source].kind != "exclusive" or nodes[flow.target].kind != "exclusive":
            kept[flow.id] = flow
        elif flow.source != flow.target:
            kept.setdefault((flow.source, flow.target), flow)
    return list(kept.values())


def _needless(nodes: dict[str, Node], flows: list[Flow]) -> tuple[str, Flow] | None:
    """Returns a gateway, and its flow to the neighbour that can take its place."""
    entering: dict[str, list[Flow]] = defaultdict(list)
    leaving: dict[str, list[Flow]] = defaultdict(list)
    for flow in flows:
        entering[flow.target].append(flow)
        leaving[flow.source].append(flow)
    for node in nodes.values():
        if node.kind not in ("exclusive", "parallel"):
            continue
        match entering[node.id], leaving[node.id]:
            case [_], [onward]:
                return node.id, onward
            case _ if node.name:
                continue
            case [link], _ if nodes[link.source].kind == node.kind and len(entering[link.source]) == 1:
                return node.id, link
            case _, [link] if nodes[link.target].kind == node.kind and len(leaving[link.target]) == 1:
                return node.id, link
    return None
