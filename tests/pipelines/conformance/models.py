"""Writes small BPMN and PNML files from a short notation."""

import re
from itertools import count, pairwise

from tracemill.pipelines.eventlog.conformance.model import load_model
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings

TAGS = {
    "start": "startEvent",
    "end": "endEvent",
    "xor": "exclusiveGateway",
    "and": "parallelGateway",
    "or": "inclusiveGateway",
    "race": "eventBasedGateway",
    "catch": "intermediateCatchEvent",
    "throw": "intermediateThrowEvent",
    "on": "boundaryEvent",
    "sub": "subProcess",
    "call": "callActivity",
    "complex": "complexGateway",
    "task": "task",
}


def flow_elements(chains, **details):
    """Each chain, such as `start A xor1`, joins its nodes by flows. `?B` is reached by a conditional flow.

    A word in capitals is a task, named without its digits. `details` has a node's attributes, or XML to put in it,
    or both with `|` between them.
    """
    chains = [chain.split() for chain in chains.split(",")]
    xml = []
    for node in dict.fromkeys(word.lstrip("?") for chain in chains for word in chain):
        kind, detail = re.sub(r"\d", "", node), details.get(node, "")
        attributes, _, inside = ("", "", detail) if detail.startswith("<") else detail.partition("|")
        tag, name = (TAGS[kind], "") if kind in TAGS else ("userTask", f'name="{kind}"')
        xml.append(f'<{tag} id="{node}" {name} {attributes}>{inside}</{tag}>')
    for source, target in (pair for chain in chains for pair in pairwise(chain)):
        condition = "<conditionExpression>x</conditionExpression>" * target.startswith("?")
        source, target = source.lstrip("?"), target.lstrip("?")
        ends = f'id="{source}-{target}" sourceRef="{source}" targetRef="{target}"'
        xml.append(f"<sequenceFlow {ends}>{condition}</sequenceFlow>")
    return "".join(xml)


def bpmn(chains, beside="", **details):
    process = f'<process id="main">{flow_elements(chains, **details)}</process>'
    return f'<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">{process}{beside}</definitions>'


def pnml(transitions, initial, finals):
    """Each transition is a label or None, and a list of arcs as a kind, a place and a weight."""
    places = {*initial, *(place for final in finals for place in final)}
    places |= {place for _, arcs in transitions for _, place, _ in arcs}
    xml, numbers = [], count()
    for place in sorted(places):
        xml.append(
            f'<place id="p{place}"><initialMarking><text>{initial.get(place, 0)}</text></initialMarking></place>'
        )
    for n, (label, arcs) in enumerate(transitions):
        silent = '<toolspecific tool="ProM" activity="$invisible$"/>' * (label is None)
        xml.append(f'<transition id="t{n}"><name><text>{label or "tau"}</text></name>{silent}</transition>')
        for kind, place, weight in arcs:
            source, target = (f"t{n}", f"p{place}") if kind == "out" else (f"p{place}", f"t{n}")
            xml.append(
                f'<arc id="a{next(numbers)}" source="{source}" target="{target}">'
                f"<inscription><text>{weight}</text></inscription>"
                f"<arctype><text>{'normal' if kind in ('in', 'out') else kind}</text></arctype></arc>"
            )
    markings = "".join(
        "<marking>" + "".join(f'<place idref="p{p}"><text>{n}</text></place>' for p, n in final.items()) + "</marking>"
        for final in finals
    )
    return f'<pnml><net id="n"><page id="g">{"".join(xml)}</page><finalmarkings>{markings}</finalmarkings></net></pnml>'


def loaded(text, hidden=(), **settings):
    content = text if isinstance(text, bytes) else text.encode()
    return load_model(content, ModelSettings(file="model.xml", **settings), hidden=hidden)


def language(model, longest=5):
    """The sequences of one-letter activities that fit the model, as sorted words."""
    words, prefixes = [], [""]
    for prefix in prefixes:
        if not model.align(prefix).deviations:
            words.append(prefix or "-")
        if len(prefix) < longest:
            prefixes += [prefix + step for step in "ABCDE" if not model.align(prefix + step, is_open=True).deviations]
    return " ".join(sorted(words))
