"""Reads a Petri net from a PNML file, with the final markings and silent transitions that ProM and pm4py write."""

import re
from collections import Counter, defaultdict

from tracemill.pipelines.eventlog.conformance.diagram import Diagram, Flow, ModelError, Node, described
from tracemill.pipelines.eventlog.conformance.net import Net, Tokens, Transition
from tracemill.pipelines.eventlog.conformance.xml import Element, check_node_ids, one_line, tag_of

_ARC_TYPES = ("normal", "inhibitor", "reset")


def read_pnml(root: Element) -> tuple[Diagram, Net]:
    nets = list(root.iter("{*}net"))
    if len(nets) != 1:
        raise ModelError(f"it holds {len(nets)} nets. Save one net in a file")
    for element in root.iter("{*}referencePlace", "{*}referenceTransition", "{*}hlinitialMarking", "{*}hlinscription"):
        what = described(tag_of(element), "", element.get("id") or element.getparent().get("id"))
        raise ModelError(f"{what} is not supported. Save a plain place/transition net, on one page")
    elements = [one for one in root.iter("{*}place", "{*}transition") if tag_of(one.getparent()) in ("net", "page")]
    nodes = list(map(_node, elements))
    check_node_ids(node.id for node in nodes)
    arcs = [(_flow(arc, n), arc) for n, arc in enumerate(root.iter("{*}arc"))]
    diagram = Diagram(tuple(nodes), tuple(flow for flow, _ in arcs))
    places = {node.id: n for n, node in enumerate(nodes) if node.kind == "place"}
    transitions = _transitions(nodes, arcs, places)
    marked = {n: count for n in places.values() if (count := _number(elements[n], "{*}initialMarking/", 0))}
    initial = marked or _only_place(places, {flow.target for flow in diagram.flows}, "initial")
    finals = _final_markings(root, places) or (_only_place(places, {flow.source for flow in diagram.flows}, "final"),)
    return diagram, Net(transitions, initial, finals)


def _node(element: Element) -> Node:
    """Positions are not read: tools for Petri nets leave no room for labels, so a net is always laid out anew."""
    if tag_of(element) == "place":
        return Node(element.get("id", ""), "place")
    silent = any(tool.get("activity") == "$invisible$" for tool in element.iterfind("{*}toolspecific"))
    # ProM adds the lifecycle transition to an activity's name, in the log's letter case.
    name = re.sub(r"(?i)\+complete$", "", one_line(element.findtext("{*}name/{*}text")))
    return Node(element.get("id", ""), "transition", "" if silent else name)


def _flow(arc: Element, number: int) -> Flow:
    return Flow(arc.get("id") or f"arc {number + 1}", arc.get("source", ""), arc.get("target", ""))


def _transitions(nodes: list[Node], arcs: list[tuple[Flow, Element]], places: dict[str, int]) -> tuple[Transition, ...]:
    steps = [node.id for node in nodes if node.kind == "transition"]
    weights: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    before: dict[str, list[str]] = defaultdict(list)
    after: dict[str, list[str]] = defaultdict(list)
    for flow, arc in arcs:
        kind = one_line(arc.findtext("{*}arctype/{*}text"))
        kind = kind or next((one.get("value") for one in arc.iterfind("{*}type")), "normal")
        weight = _number(arc, "{*}inscription/", 1)
        if kind not in _ARC_TYPES or not weight or (kind != "normal" and weight > 1):
            raise ModelError(f"the {kind} arc with the id {flow.id} and the weight {weight} is not supported")
        if flow.source in places and flow.target in steps:
            weights[flow.target, kind][places[flow.source]] += weight
            before[flow.target] += [flow.source, flow.id] * (kind == "normal")
        elif flow.source in steps and flow.target in places and kind == "normal":
            weights[flow.source, "out"][places[flow.target]] += weight
            after[flow.source].append(flow.id)
        else:
            raise ModelError(f"the arc with the id {flow.id} does not join a place and a transition. Redraw it")
    return tuple(
        Transition(
            takes=dict(weights[step, "normal"]),
            gives=dict(weights[step, "out"]),
            inhibitors=frozenset(weights[step, "inhibitor"]),
            resets=frozenset(weights[step, "reset"]),
            step=step,
            path=(*before[step], step, *after[step]),
        )
        for step in steps
    )


def _final_markings(root: Element, places: dict[str, int]) -> tuple[Tokens, ...]:
    markings = []
    for marking in root.iterfind(".//{*}finalmarkings/{*}marking"):
        counts = {place.get("idref"): _number(place, "", 1) for place in marking.iterfind("{*}place")}
        for name in (name for name in counts if name not in places):
            raise ModelError(f"its final marking names the place {name!r}, which it does not have")
        markings.append({places[name]: count for name, count in counts.items() if count})
    return tuple(filter(None, markings))


def _only_place(places: dict[str, int], others: set[str], which: str) -> Tokens:
    found = [n for name, n in places.items() if name not in others]
    if len(found) != 1:
        raise ModelError(f"it has no {which} marking, and {len(found)} places could be meant. Save it with one")
    return {found[0]: 1}


def _number(element: Element, inside: str, default: int) -> int:
    text = one_line(element.findtext(inside + "{*}text") or element.findtext(inside + "{*}value"))
    if text and not (text.isdecimal() and len(text) < 10):
        raise ModelError(f"line {element.sourceline}: {text[:40]!r} is not a number of tokens")
    return int(text) if text else default
