"""The shapes of BPMN and of Petri nets, as SVG elements. Their colours come from the page's style sheet."""

import textwrap
from xml.etree.ElementTree import Element, SubElement

from tracemill.pipelines.eventlog.conformance.diagram import EVENTS, GATEWAYS, Annotation, Area, Bounds, Flow, Node

CHARACTER_WIDTH = 0.56
"""The mean width of a character, as a share of the font's size."""

_FONT_SIZES = (14, 13, 12, 11, 10, 9, 8)
_LINE_HEIGHT = 1.15
_LABEL_WIDTH, _TITLE_BAND = 110, 30

# Each symbol is a path around the origin, about 16 units wide.
_ENVELOPE = "M-8-5.5h16v11h-16zl8 6 8-6"
_PENTAGON = "M0-7.5 7-2.3 4.4 6H-4.4L-7-2.3z"
_REWIND = "M0-5v10l-8-5zM7-5v10l-7-5z"
_PERSON = "M-3.5-3.5a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M-7 7a7 7 0 0 1 14 0z"
_GEAR = (
    "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0M0-5v-3M0 5v3M-5 0h-3M5 0h3M3.5 3.5l2 2M-3.5 3.5l-2 2M3.5-3.5l2-2M-3.5-3.5l-2-2"
)
_TRIGGERS = {
    "message": _ENVELOPE,
    "timer": "M-9 0a9 9 0 1 0 18 0a9 9 0 1 0-18 0M2-6 0 0h5",
    "error": "M-7 7-3-7 2 1 7-7 3 7-2-1z",
    "escalation": "M0-8 6 7 0 1-6 7z",
    "signal": "M0-8 7.5 5h-15z",
    "link": "M-7-3h7v-4l8 7-8 7v-4h-7z",
    "conditional": "M-6-8h12v16h-12zM-4-4h8M-4 0h8M-4 4h8",
    "compensate": _REWIND,
    "cancel": "M-5-8 0-3 5-8 8-5 3 0 8 5 5 8 0 3-5 8-8 5-3 0-8-5z",
    "terminate": "M-10 0a10 10 0 1 0 20 0a10 10 0 1 0-20 0",
}
_GATEWAYS = {
    "exclusive": "M-7-8 7 8M7-8-7 8",
    "parallel": "M0-11v22M-11 0h22",
    "inclusive": "M-10 0a10 10 0 1 0 20 0a10 10 0 1 0-20 0",
    "event_based": f"M-12 0a12 12 0 1 0 24 0a12 12 0 1 0-24 0{_PENTAGON}",
}
_TASK_TYPES = {
    "userTask": _PERSON,
    "serviceTask": _GEAR,
    "sendTask": _ENVELOPE,
    "receiveTask": _ENVELOPE,
    "scriptTask": "M-4-7h10c-5 5 3 9-2 14h-10c5-5-3-9 2-14M-3-3h5M-2 0h5M-2 3h5",
    "businessRuleTask": "M-8-6h16v12h-16zM-8-2h16M-8 2h16M-3-2v8",
    "manualTask": "M-8-1l4-5h5l-2 3h9v3h-1v3h-1v3h-14zM1 0h6M1 3h5",
}
_MARKERS = {
    "standard": "M-3 4a5 5 0 1 1 5 .6M-3 0v4h-4",
    "parallel": "M-4-5v10M0-5v10M4-5v10",
    "sequential": "M-5-4h10M-5 0h10M-5 4h10",
    "collapsed": "M-6-6h12v12h-12zM0-4v8M-4 0h8",
}


def add(parent: Element, tag: str, classes: str = "", text: str | None = None, **attributes: object) -> Element:
    """Appends an element. An underscore in an attribute's name stands for a hyphen."""
    written = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, written | ({"class": classes} if classes else {}))
    element.text = text
    return element


def centre(box: Bounds) -> tuple[float, float]:
    return box.x + box.width / 2, box.y + box.height / 2


def label_box(node: Node, box: Bounds) -> Bounds | None:
    """Returns the place of a label that stands outside its shape, as those of events and gateways do."""
    if not node.name or node.kind not in (*EVENTS, *GATEWAYS):
        return None
    return _roomy(node.label_bounds or Bounds(centre(box)[0], box.y + box.height + 4, 0, 0), node.name)


def draw_node(parent: Element, node: Node, box: Bounds) -> None:
    x, y = centre(box)
    if node.kind in GATEWAYS:
        across, down = box.width / 2, box.height / 2
        add(parent, "path", "shape", d=f"M{x} {box.y}l{across} {down} {-across} {down} {-across} {-down}z")
        _symbol(parent, _GATEWAYS[node.kind], x, y, "bold" * (node.kind != "event_based"), box.width / 50)
    elif node.kind in (*EVENTS, "place"):
        radius, dashed = min(box.width, box.height) / 2, " dashed" * (not node.interrupting)
        add(parent, "circle", f"shape{dashed}", cx=x, cy=y, r=radius)
        if node.kind in ("intermediate", "boundary"):
            add(parent, "circle", f"shape{dashed}", cx=x, cy=y, r=max(radius - 3, 0))
        throws = node.kind == "end" or node.tag == "intermediateThrowEvent"
        _symbol(parent, _TRIGGERS.get(node.trigger), x, y, "filled" * throws, radius / 18)
    elif node.kind == "transition" and not node.name:
        _rectangle(parent, box, "silent")
    else:
        _activity(parent, node, box)
    if outside := label_box(node, box):
        _text(parent, node.name, outside, "label", largest=12)


def draw_flow(parent: Element, flow: Flow, kind: str) -> None:
    """`kind` is sequence, message or association."""
    if len(flow.waypoints) < 2:
        return
    add(parent, "polyline", f"flow {kind}", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in flow.waypoints))
    if flow.name:
        middle = len(flow.waypoints) // 2
        (x1, y1), (x2, y2) = flow.waypoints[middle - 1 : middle + 1]
        box = flow.label_bounds or Bounds((x1 + x2) / 2, (y1 + y2) / 2 - 18, 0, 0)
        _text(parent, flow.name, _roomy(box, flow.name), "label", largest=12)


def draw_area(parent: Element, area: Area, box: Bounds, kind: str) -> None:
    """`kind` is pool or lane."""
    _rectangle(parent, box, kind)
    band = Bounds(box.x, box.y, *((_TITLE_BAND, box.height) if area.horizontal else (box.width, _TITLE_BAND)))
    if kind == "pool":
        _rectangle(parent, band, "pool band")
    x, y = centre(band)
    length = box.height if area.horizontal else box.width
    turned = add(parent, "g", transform=f"translate({x} {y}) rotate({-90 * area.horizontal})")
    _text(turned, area.name, Bounds(-length / 2, -_TITLE_BAND / 2, length, _TITLE_BAND), "title", largest=13)


def draw_annotation(parent: Element, note: Annotation, box: Bounds) -> None:
    width, height = box.width, box.height
    rim = f"a{width / 2} 6 0 0 0 {width} 0"
    outlines = {
        "text": f"m12 0h-12v{height}h12",
        "data": f"h{width - 10}l10 10v{height - 10}h{-width}zm{width - 10} 0v10h10",
        "store": f"m0 6v{height - 12}{rim}v{12 - height}a{width / 2} 6 0 0 0 {-width} 0{rim}",
        "group": f"h{width}v{height}h{-width}z",
    }
    add(parent, "path", f"annotation{' dashed' * (note.kind == 'group')}", d=f"M{box.x} {box.y}{outlines[note.kind]}")
    below = _roomy(Bounds(centre(box)[0], box.y + height + 4, 0, 0), note.name)
    place = {"text": box, "group": Bounds(box.x, box.y, width, 24)}.get(note.kind, below)
    _text(parent, note.name, place, "label", largest=12)


def _activity(parent: Element, node: Node, box: Bounds) -> None:
    is_open = node.kind == "subprocess" and not node.collapsed
    classes = "shape" + " hollow" * is_open + " called" * (node.tag == "callActivity")
    _rectangle(parent, box, classes, rx=0 if node.kind == "transition" else 10)
    _symbol(parent, _TASK_TYPES.get(node.tag), box.x + 13, box.y + 13, "filled" * (node.tag == "sendTask"), 0.8)
    markers = [_MARKERS[name] for name in (node.loop, "collapsed" * node.collapsed) if name]
    for number, marker in enumerate(markers):
        _symbol(parent, marker, centre(box)[0] + 17 * (number - (len(markers) - 1) / 2), box.y + box.height - 10)
    margin = 0 if is_open else min(box.height / 8, 10)
    room = Bounds(box.x + 3, box.y + margin, box.width - 6, 26 if is_open else box.height - 2 * margin)
    _text(parent, node.name, room, "name")


def _rectangle(parent: Element, box: Bounds, classes: str, rx: int = 0) -> None:
    add(parent, "rect", classes, x=box.x, y=box.y, width=box.width, height=box.height, rx=rx)


def _symbol(parent: Element, path: str | None, x: float, y: float, classes: str = "", scale: float = 1) -> None:
    if path:
        add(parent, "path", f"symbol {classes}".strip(), d=path, transform=f"translate({x} {y}) scale({scale:.2f})")


def _roomy(box: Bounds, text: str) -> Bounds:
    """Widens a label's box around its middle, since the tool that measured it had another font."""
    width = max(box.width * 1.15, _LABEL_WIDTH)
    lines = len(_wrapped(text, width, 12))
    return Bounds(centre(box)[0] - width / 2, box.y, width, max(box.height, lines * 12 * _LINE_HEIGHT))


def _wrapped(text: str, width: float, size: int) -> list[str]:
    return textwrap.wrap(text[:500], max(int(width / (size * CHARACTER_WIDTH)), 1))


def _text(parent: Element, text: str, box: Bounds, classes: str, largest: int = _FONT_SIZES[0]) -> None:
    """Centres text in a box, in the largest font in which it fits without a broken word. What never fits is cut."""
    if not text.strip():
        return
    longest_word = max(map(len, text.split()))
    for size in (size for size in _FONT_SIZES if size <= largest):
        lines, room = _wrapped(text, box.width, size), max(int(box.height / (size * _LINE_HEIGHT) + 0.01), 1)
        if len(lines) <= room and longest_word * size * CHARACTER_WIDTH <= box.width:
            break
    if len(lines) > room:
        lines = [*lines[: room - 1], f"{lines[room - 1][:-1]}…"]
    x, y = centre(box)
    element = add(parent, "text", classes, font_size=size)
    for number, line in enumerate(lines):
        add(element, "tspan", text=f"{line} ", x=x, y=y + (number - (len(lines) - 1) / 2) * size * _LINE_HEIGHT)
