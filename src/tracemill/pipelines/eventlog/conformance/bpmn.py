"""Reads the diagram of a BPMN 2.0 file, and refuses the elements whose behaviour cannot be followed."""

import re
from collections.abc import Iterator
from typing import Literal

from tracemill.pipelines.eventlog.conformance.diagram import (
    Annotation,
    Area,
    Bounds,
    Diagram,
    Flow,
    Loop,
    ModelError,
    Node,
    NodeKind,
    described,
)
from tracemill.pipelines.eventlog.conformance.xml import Element, check_node_ids, coordinates, one_line, tag_of

_TASKS = ("user", "service", "manual", "script", "send", "receive", "businessRule")
_KINDS: dict[str, NodeKind] = {
    **{f"{kind}Task": "task" for kind in _TASKS},
    "task": "task",
    "callActivity": "task",
    "subProcess": "subprocess",
    "transaction": "subprocess",
    "startEvent": "start",
    "endEvent": "end",
    "intermediateCatchEvent": "intermediate",
    "intermediateThrowEvent": "intermediate",
    "boundaryEvent": "boundary",
    "exclusiveGateway": "exclusive",
    "parallelGateway": "parallel",
    "inclusiveGateway": "inclusive",
    "eventBasedGateway": "event_based",
}
_ANNOTATIONS: dict[str, Literal["text", "data", "store", "group"]] = {
    "textAnnotation": "text",
    "dataObject": "data",
    "dataObjectReference": "data",
    "dataStoreReference": "store",
    "group": "group",
}
# What else a process or a sub-process may hold. None of it bears on the order of steps.
_PASSIVE = {
    *("documentation", "extensionElements", "auditing", "monitoring", "property", "laneSet", "incoming", "outgoing"),
    *("ioSpecification", "ioBinding", "supportedInterfaceRef", "supports", "correlationSubscription", "association"),
    *("resourceRole", "performer", "humanPerformer", "potentialOwner", "categoryValueRef", "sequenceFlow"),
    *("dataInputAssociation", "dataOutputAssociation", "standardLoopCharacteristics"),
    *("multiInstanceLoopCharacteristics", *_ANNOTATIONS),
}
_ADVICE = {
    "complexGateway": "Use an exclusive, a parallel or an inclusive gateway",
    "adHocSubProcess": "Use a sub-process with sequence flows",
}


def read_bpmn(root: Element) -> Diagram:
    return _Reader(root).diagram()


class _Reader:
    def __init__(self, root: Element) -> None:
        self._root = root
        self._namespace = root.tag.removesuffix("definitions")
        # A called process may be drawn on several planes. The first one counts.
        self._drawn: dict[str, Element] = {}
        self._planes: dict[str, int] = {}
        for number, plane in enumerate(root.iter("{*}BPMNPlane")):
            for element in plane.iter("{*}BPMNShape", "{*}BPMNEdge"):
                self._drawn.setdefault(_id(element.get("bpmnElement")), element)
                self._planes.setdefault(_id(element.get("bpmnElement")), number)
        self._defaults = {element.get("default") for element in self._all("*")}
        # An inner lane comes after the lane around it, and so wins.
        self._lanes = {
            _id(one.text): lane.get("id", "") for lane in self._all("lane") for one in lane.iterfind("{*}flowNodeRef")
        }
        self._by_id = {element.get("id"): element for element in self._all("*")}

    def diagram(self) -> Diagram:
        nodes = tuple(node for process in self._all("process") for node in self._nodes(process))
        if not nodes:
            raise ModelError("it holds no process with any steps. Export a process or a collaboration diagram")
        check_node_ids(node.id for node in nodes)
        return Diagram(
            nodes=nodes,
            flows=tuple(map(self._flow, self._all("sequenceFlow"))),
            pools=tuple(self._area(pool, _id(pool.get("processRef"))) for pool in self._all("participant")),
            lanes=tuple(self._area(lane, self._container(lane)) for lane in self._all("lane")),
            annotations=tuple(self._annotation(one) for one in self._all(*_ANNOTATIONS) if self._bounds(one)),
            messages=tuple(map(self._flow, self._all("messageFlow"))),
            associations=tuple(
                map(self._flow, self._all("association", "dataInputAssociation", "dataOutputAssociation"))
            ),
            planes=self._planes,
        )

    def _all(self, *tags: str) -> list[Element]:
        return list(self._root.iter(*(self._namespace + tag for tag in tags)))

    def _container(self, element: Element) -> str:
        around = element.iterancestors("{*}process", "{*}subProcess", "{*}transaction")
        return next((one.get("id", "") for one in around), "")

    def _nodes(self, container: Element) -> Iterator[Node]:
        for element in container.iterchildren(self._namespace + "*"):
            if tag_of(element) not in _PASSIVE:
                yield (node := self._node(element))
                if node.kind == "subprocess":
                    yield from self._nodes(element)

    def _node(self, element: Element) -> Node:
        tag, shape = tag_of(element), self._drawn.get(element.get("id"))
        definitions = [one for one in element if tag_of(one).endswith("EventDefinition")]
        for named in element.iterfind("{*}eventDefinitionRef"):
            if (definition := self._by_id.get(_id(named.text))) is None:
                raise ModelError(f"{_described(element)} refers to {named.text!r}, which the file does not have")
            definitions.append(definition)
        triggers = [tag_of(one).removesuffix("EventDefinition") for one in definitions]
        if advice := _unsupported(element, triggers):
            raise ModelError(f"{_described(element)} is not supported. {advice}")
        references = [_id(one.get(key)) for one in definitions for key in ("errorRef", "escalationRef")]
        if triggers == ["link"]:
            # Some tools leave the link itself without a name.
            references = [one_line(definitions[0].get("name")), one_line(element.get("name"))]
        loop, repeats = _loop(element)
        return Node(
            id=element.get("id", ""),
            kind=_KINDS[tag],
            name=one_line(element.get("name")),
            bounds=self._bounds(element),
            parent=self._container(element),
            label_bounds=self._bounds(element, "{*}BPMNLabel/"),
            tag=tag,
            trigger="multiple" if len(triggers) > 1 else "".join(triggers),
            reference=next(filter(None, references), _id(element.get("calledElement"))),
            attached_to=_id(element.get("attachedToRef")),
            interrupting=_flag(element, "cancelActivity", default=True),
            loop=loop,
            repeats=repeats,
            collapsed=_KINDS[tag] == "subprocess" and shape is not None and not _flag(shape, "isExpanded"),
            lane=self._lanes.get(element.get("id", ""), ""),
        )

    def _flow(self, element: Element) -> Flow:
        edge = self._drawn.get(element.get("id"))
        points = () if edge is None else (coordinates(point, "x", "y") for point in edge.iterfind("{*}waypoint"))
        source, target = (_id(element.get(end) or element.findtext("{*}" + end)) for end in ("sourceRef", "targetRef"))
        return Flow(
            id=element.get("id") or f"{source} to {target}",
            source=source,
            target=target,
            name=one_line(element.get("name")),
            waypoints=tuple((x, y) for x, y in points),
            label_bounds=self._bounds(element, "{*}BPMNLabel/"),
            conditional=element.find("{*}conditionExpression") is not None,
            default=element.get("id", "") in self._defaults,
        )

    def _area(self, element: Element, process: str) -> Area:
        shape = self._drawn.get(element.get("id"))
        horizontal = shape is None or _flag(shape, "isHorizontal", default=True)
        return Area(element.get("id", ""), one_line(element.get("name")), self._bounds(element), process, horizontal)

    def _annotation(self, element: Element) -> Annotation:
        name, kind = one_line(element.get("name") or element.findtext("{*}text")), _ANNOTATIONS[tag_of(element)]
        return Annotation(element.get("id", ""), kind, name, self._bounds(element), self._container(element))

    def _bounds(self, element: Element, inside: str = "") -> Bounds | None:
        shape = self._drawn.get(element.get("id"))
        found = None if shape is None else shape.find(inside + "{*}Bounds")
        return None if found is None else Bounds(*coordinates(found, "x", "y", "width", "height"))


def _unsupported(element: Element, triggers: list[str]) -> str | None:
    """Returns what to do about an element whose behaviour cannot be followed, or None for any other."""
    if tag_of(element) not in _KINDS:
        return _ADVICE.get(tag_of(element), "Replace it with tasks, events and gateways")
    if _flag(element, "triggeredByEvent"):
        return "Draw an event sub-process as a boundary event on a sub-process"
    if _flag(element, "isForCompensation") or "compensate" in triggers:
        return "Draw compensation with sequence flows"
    if element.get("eventGatewayType") == "Parallel":
        return "Use a start event and a parallel gateway"
    if {element.get("startQuantity", "1"), element.get("completionQuantity", "1")} - {"0", "1"}:
        return "Set its startQuantity and completionQuantity to 1"
    if len(triggers) > 1 and {"terminate", "error", "escalation", "cancel", "link"}.intersection(triggers):
        return "Give it one event definition"
    return None


def _loop(element: Element) -> tuple[Loop | None, tuple[int, int | None]]:
    if (marker := element.find("{*}standardLoopCharacteristics")) is not None:
        return "standard", (0 if _flag(marker, "testBefore") else 1, _count(marker.get("loopMaximum")))
    if (marker := element.find("{*}multiInstanceLoopCharacteristics")) is not None:
        most = _count(marker.findtext("{*}loopCardinality"))
        fewest = most if most and not one_line(marker.findtext("{*}completionCondition")) else 1
        return "sequential" if _flag(marker, "isSequential") else "parallel", (fewest, most)
    return None, (1, 1)


def _count(text: str | None) -> int | None:
    """Returns a positive whole number, or None for anything else, such as an expression."""
    return int(found[0]) if (found := re.fullmatch(r"[1-9][0-9]{0,8}", one_line(text))) else None


def _described(element: Element) -> str:
    return described(tag_of(element), one_line(element.get("name")), element.get("id", ""))


def _flag(element: Element, name: str, *, default: bool = False) -> bool:
    return default if element.get(name) is None else element.get(name).strip() in ("true", "1")


def _id(reference: str | None) -> str:
    """Returns the id in a reference, which may have a namespace prefix."""
    return (reference or "").strip().rpartition(":")[2]
