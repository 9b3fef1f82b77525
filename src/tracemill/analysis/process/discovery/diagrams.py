"""Turns a process tree into the tasks, gateways and flows of BPMN."""

from collections import Counter
from dataclasses import replace

from tracemill.analysis.process.bpmn.gateways import without_needless_gateways
from tracemill.analysis.process.bpmn.writing import PROCESS
from tracemill.analysis.process.discovery.trees import Block, Tree
from tracemill.pipelines.eventlog.conformance.diagram import Diagram, Flow, Node, NodeKind


def diagram_of(tree: Tree) -> Diagram:
    """Returns a diagram that allows what the tree does. It has no layout yet."""
    nodes: list[Node] = []
    flows: list[Flow] = []

    def add(kind: NodeKind, name: str = "") -> str:
        nodes.append(Node(str(len(nodes)), kind, name, parent=PROCESS))
        return nodes[-1].id

    def connect(source: str, target: str) -> None:
        flows.append(Flow(str(len(flows)), source, target))

    # Each tree is to be built between two nodes that exist.
    pending: list[tuple[str, Tree, str]] = [(add("start"), tree, add("end"))]
    while pending:
        before, tree, after = pending.pop()
        if tree is None:
            connect(before, after)
        elif not isinstance(tree, Block):
            connect(before, task := add("task", tree))
            connect(task, after)
        elif tree.operator == "sequence":
            # These gateways only pass on, and are removed below.
            stops = [before, *(add("exclusive") for _ in tree.children[1:]), after]
            pending += reversed(list(zip(stops, tree.children, stops[1:], strict=False)))
        else:
            first, last = (add("parallel" if tree.operator == "parallel" else "exclusive") for _ in range(2))
            connect(before, first)
            connect(last, after)
            for at, child in reversed(list(enumerate(tree.children))):
                pending.append((last, child, first) if at and tree.operator == "loop" else (first, child, last))
    return _numbered(without_needless_gateways(Diagram(tuple(nodes), tuple(flows))))


def _numbered(diagram: Diagram) -> Diagram:
    """Gives ids such as `task_1`, with no gaps."""
    counts: Counter[str] = Counter()
    ids = {}
    for node in diagram.nodes:
        counts[node.kind] += 1
        ids[node.id] = f"{node.kind}_{counts[node.kind]}"
    flows = (Flow(f"flow_{at}", ids[flow.source], ids[flow.target]) for at, flow in enumerate(diagram.flows, 1))
    return Diagram(tuple(replace(node, id=ids[node.id]) for node in diagram.nodes), tuple(flows))
