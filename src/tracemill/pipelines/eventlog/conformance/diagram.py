"""A process model as plain data: what is drawn, where, and how it is connected."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

NodeKind = Literal[
    "task",
    "subprocess",
    "start",
    "end",
    "intermediate",
    "boundary",
    "exclusive",
    "parallel",
    "inclusive",
    "event_based",
    "place",
    "transition",
]
"""The last two are those of a Petri net. A call activity is a task."""
Loop = Literal["standard", "parallel", "sequential"]
Point = tuple[float, float]

EVENTS: tuple[NodeKind, ...] = ("start", "end", "intermediate", "boundary")
GATEWAYS: tuple[NodeKind, ...] = ("exclusive", "parallel", "inclusive", "event_based")


class ModelError(ValueError):
    """A model cannot be used. The message says why, and whoever catches it adds the name of the file."""


@dataclass(frozen=True)
class Bounds:
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Node:
    id: str
    kind: NodeKind
    name: str = ""
    """It is on one line, and empty for a silent transition."""
    bounds: Bounds | None = None
    parent: str = ""
    """The id of the process or the sub-process that holds it."""
    label_bounds: Bounds | None = None
    tag: str = ""
    """The name of its XML element, such as `userTask` or `intermediateThrowEvent`."""
    trigger: str = ""
    """An event's kind, such as `message`, `timer`, `error`, `link` or `terminate`."""
    reference: str = ""
    """The id of an event's error or escalation, the name of its link, or the id of a called process."""
    attached_to: str = ""
    interrupting: bool = True
    loop: Loop | None = None
    repeats: tuple[int, int | None] = (1, 1)
    """How often an activity runs each time that it is reached: at least, and at most."""
    collapsed: bool = False
    """Whether a sub-process is drawn without its content, whose bounds are then on a plane of their own."""
    lane: str = ""
    """The id of the innermost lane that lists it."""

    def __str__(self) -> str:
        return described(self.tag or self.kind, self.name, self.id)


@dataclass(frozen=True)
class Flow:
    id: str
    source: str
    target: str
    name: str = ""
    waypoints: tuple[Point, ...] = ()
    label_bounds: Bounds | None = None
    conditional: bool = False
    default: bool = False


@dataclass(frozen=True)
class Area:
    """A pool or a lane."""

    id: str
    name: str = ""
    bounds: Bounds | None = None
    process: str = ""
    horizontal: bool = True


@dataclass(frozen=True)
class Annotation:
    """Something that is drawn but says nothing about the order of steps."""

    id: str
    kind: Literal["text", "data", "store", "group"] = "text"
    name: str = ""
    bounds: Bounds | None = None
    parent: str = ""


@dataclass(frozen=True)
class Diagram:
    nodes: tuple[Node, ...]
    flows: tuple[Flow, ...]
    """The sequence flows, or the arcs of a Petri net."""
    pools: tuple[Area, ...] = ()
    lanes: tuple[Area, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    messages: tuple[Flow, ...] = ()
    associations: tuple[Flow, ...] = ()
    planes: Mapping[str, int] = field(default_factory=dict)
    """The number of the BPMNPlane on which each element is drawn, by its id. Each plane has its own coordinates."""


def described(tag: str, name: str, element_id: str) -> str:
    """Returns the words by which a message points to an element of a model's file."""
    return f"the {tag} {name!r} (id {element_id})" if name else f"the {tag} with the id {element_id}"
