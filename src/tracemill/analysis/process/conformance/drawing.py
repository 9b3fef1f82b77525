"""Draws a model in its own layout, with counts and badges on its tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, tostring

from tracemill.analysis.formatting import counted
from tracemill.analysis.process.conformance import shapes
from tracemill.analysis.process.conformance.parts import parts_of
from tracemill.analysis.process.conformance.shapes import add
from tracemill.pipelines.eventlog.conformance.diagram import Bounds, Diagram

_MARGIN, _HEADING = 16, 44
_BADGE_FONT, _BADGE_HEIGHT, _BADGE_STEP, _BADGE_PADDING = 14, 21, 23, 14
_ARROW_HEADS = ("sequence", "message")


@dataclass(frozen=True)
class Badge:
    text: str
    title: str
    tone: str
    """A class of the page's style sheet."""
    href: str | None = None


@dataclass(frozen=True)
class Marks:
    """What is written on one task."""

    title: str = ""
    tone: str = ""
    above: Badge | None = None
    below: Sequence[Badge] = ()


def model_svg(
    diagram: Diagram, marks: Mapping[str, Marks] | None = None, traffic: Mapping[str, int] | None = None
) -> str:
    """Returns SVG for a page. `marks` goes by the ids of nodes, and `traffic` has the cases on each flow.

    Collapsed sub-processes and a file's other diagrams are drawn below the rest, so that no marks are out of sight.
    """
    marks = marks or {}
    svg = Element("svg", {"class": "bpmn", "xmlns": "http://www.w3.org/2000/svg"})
    definitions = add(svg, "defs")
    for kind in _ARROW_HEADS:
        head = add(definitions, "marker", id=f"{kind}-head", refX=10, refY=5, orient="auto")
        head.attrib |= {"markerWidth": "10", "markerHeight": "10", "markerUnits": "userSpaceOnUse"}
        add(head, "path", f"head {kind}", d="M0 1 10 5 0 9z")
    width = height = 0.0
    for heading, part in parts_of(diagram):
        if not (extent := _extent(part, marks)):
            continue
        if heading:
            add(svg, "text", "heading", heading, x=_MARGIN, y=height + _HEADING / 2)
            height += _HEADING
        place = f"translate({_MARGIN - extent.x:.1f} {height + _MARGIN - extent.y:.1f})"
        _draw(add(svg, "g", transform=place), part, marks, traffic)
        width, height = max(width, extent.width + 2 * _MARGIN), height + extent.height + 2 * _MARGIN
    svg.attrib |= {"width": f"{width:.0f}", "height": f"{height:.0f}"}
    return tostring(svg, encoding="unicode")


def _draw(sheet: Element, part: Diagram, marks: Mapping[str, Marks], traffic: Mapping[str, int] | None) -> None:
    for kind, areas in (("pool", part.pools), ("lane", part.lanes)):
        for area in areas:
            if area.bounds:
                shapes.draw_area(sheet, area, area.bounds, kind)
    for note in part.annotations:
        if note.bounds:
            shapes.draw_annotation(sheet, note, note.bounds)
    for kind, flows in (("association", part.associations), ("message", part.messages)):
        for flow in flows:
            shapes.draw_flow(sheet, flow, kind)
    for flow in part.flows:
        group = add(sheet, "g")
        if traffic:
            cases = traffic.get(flow.id, 0)
            group.set("style", f"--traffic: {cases / max(traffic.values()):.2f}")
            add(group, "title", text=counted(cases, "case"))
        shapes.draw_flow(group, flow, "sequence")
    # Large shapes come first, so that none covers what is drawn in it or on its edge.
    for node in sorted(part.nodes, key=lambda node: -node.bounds.width * node.bounds.height if node.bounds else 0):
        if node.bounds:
            own = marks.get(node.id, Marks())
            group = add(sheet, "g", f"node {node.kind} {own.tone}".strip())
            add(group, "title", text=own.title or node.name or node.kind.replace("_", " "))
            shapes.draw_node(group, node, node.bounds)
    for badge, box in _badges(part, marks):
        link = add(sheet, "a" if badge.href else "g", f"count {badge.tone}")
        link.attrib |= {"href": badge.href, "aria-label": badge.title} if badge.href else {}
        add(link, "title", text=badge.title)
        add(link, "rect", x=box.x, y=box.y, width=box.width, height=box.height, rx=box.height / 2)
        x, y = shapes.centre(box)
        # The length is fixed, since a wider font would run over the badge and hide digits.
        fitted = {"textLength": box.width - _BADGE_PADDING, "lengthAdjust": "spacingAndGlyphs"}
        add(link, "text", "", badge.text, x=x, y=y, font_size=_BADGE_FONT, **fitted)


def _badges(part: Diagram, marks: Mapping[str, Marks]) -> list[tuple[Badge, Bounds]]:
    """Places the badges. One that would cover another moves down, and is left out if it then covers a step."""
    marked = [(node, node.bounds, marks[node.id]) for node in part.nodes if node.bounds and node.id in marks]
    placed = [_placed(own.above, box, box.y - _BADGE_HEIGHT * 2 / 3) for _, box, own in marked if own.above]
    for node, box, own in marked:
        # A marker at the task's lower edge must stay in sight.
        y = box.y + box.height - (0 if node.loop or node.collapsed else _BADGE_HEIGHT / 3)
        for number, badge in enumerate(own.below):
            while any(_overlap(_placed(badge, box, y)[1], other) for _, other in placed):
                y += _BADGE_STEP
            if number and any(_overlap(Bounds(box.x, y, box.width, _BADGE_HEIGHT), other) for _, other, _ in marked):
                break
            placed.append(_placed(badge, box, y))
    return placed


def _placed(badge: Badge, step: Bounds, y: float) -> tuple[Badge, Bounds]:
    width = len(badge.text) * _BADGE_FONT * shapes.CHARACTER_WIDTH + _BADGE_PADDING
    return badge, Bounds(shapes.centre(step)[0] - width / 2, y, width, _BADGE_HEIGHT)


def _overlap(one: Bounds, other: Bounds) -> bool:
    return -one.width < one.x - other.x < other.width and -one.height < one.y - other.y < other.height


def _extent(part: Diagram, marks: Mapping[str, Marks]) -> Bounds | None:
    flows = (*part.flows, *part.messages, *part.associations)
    found = [
        *(one.bounds for one in part.nodes),
        *(shapes.label_box(one, one.bounds) for one in part.nodes if one.bounds),
        *(one.bounds for one in (*part.pools, *part.lanes)),
        *(one.bounds for one in part.annotations),
        *(one.label_bounds for one in flows if one.name),
        *(Bounds(x, y, 0, 0) for one in flows for x, y in one.waypoints),
        *(box for _, box in _badges(part, marks)),
    ]
    if not (boxes := [box for box in found if box]):
        return None
    left, top = min(box.x for box in boxes), min(box.y for box in boxes)
    right, bottom = max(box.x + box.width for box in boxes), max(box.y + box.height for box in boxes)
    return Bounds(left, top, right - left, bottom - top)
