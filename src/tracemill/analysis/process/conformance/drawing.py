"""Draws a model in its own layout, with counts and badges on its tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, tostring

from tracemill.analysis.formatting import counted
from tracemill.analysis.process.bpmn.layout import laid_out
from tracemill.analysis.process.conformance import shapes
from tracemill.analysis.process.conformance.shapes import add
from tracemill.pipelines.eventlog.conformance.diagram import Bounds, Diagram, Node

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

    The content of each collapsed sub-process is drawn below the rest, so that no task's marks are out of sight.
    """
    sheets, marks = list(_sheets(diagram)), marks or {}
    if not _has_layout(sheets[0][1]):
        sheets = list(_sheets(laid_out(diagram)))
    svg = Element("svg", {"class": "bpmn", "xmlns": "http://www.w3.org/2000/svg"})
    definitions = add(svg, "defs")
    for kind in _ARROW_HEADS:
        head = add(definitions, "marker", id=f"{kind}-head", refX=10, refY=5, orient="auto")
        head.attrib |= {"markerWidth": "10", "markerHeight": "10", "markerUnits": "userSpaceOnUse"}
        add(head, "path", f"head {kind}", d="M0 1 10 5 0 9z")
    width = height = 0.0
    for holder, written in sheets:
        part = written if holder is None or _has_layout(written) else laid_out(written)
        if not (extent := _extent(part, marks)):
            continue
        if holder:
            add(svg, "text", "heading", f"Inside {holder.name or 'a sub-process'}", x=_MARGIN, y=height + _HEADING / 2)
            height += _HEADING
        place = f"translate({_MARGIN - extent.x:.1f} {height + _MARGIN - extent.y:.1f})"
        _draw(add(svg, "g", transform=place), part, marks, traffic)
        width, height = max(width, extent.width + 2 * _MARGIN), height + extent.height + 2 * _MARGIN
    svg.attrib |= {"width": f"{width:.0f}", "height": f"{height:.0f}"}
    return tostring(svg, encoding="unicode")


def _has_layout(diagram: Diagram) -> bool:
    """Some tools put all shapes or lines at one point, and those for Petri nets leave no room for labels."""
    if any(
        node.kind == "transition" and node.name and node.bounds and node.bounds.width < 60 for node in diagram.nodes
    ):
        return False
    places = [node.bounds for node in diagram.nodes]
    has_lines = all(len(set(flow.waypoints)) > 1 for flow in diagram.flows)
    return has_lines and all(box and box.width > 0 for box in places) and len(set(places)) > len(places) / 2


def _sheets(diagram: Diagram) -> Iterator[tuple[Node | None, Diagram]]:
    """Yields the parts that have coordinates of their own, each with the collapsed sub-process that holds it."""
    nodes = {node.id: node for node in diagram.nodes}

    def holder_of(parent: str) -> Node | None:
        node = nodes.get(parent)
        return node if node is None or node.collapsed else holder_of(node.parent)

    holders = {one.id: holder_of(one.parent) for one in diagram.nodes}
    holders |= {one.id: holder_of(one.parent) for one in diagram.annotations}
    for holder in dict.fromkeys([None, *holders.values()]):
        yield (
            holder,
            Diagram(
                nodes=tuple(one for one in diagram.nodes if holders[one.id] is holder),
                flows=tuple(one for one in diagram.flows if holders.get(one.source) is holder),
                pools=() if holder else diagram.pools,
                lanes=() if holder else tuple(one for one in diagram.lanes if not holder_of(one.process)),
                annotations=tuple(one for one in diagram.annotations if holders[one.id] is holder),
                messages=() if holder else diagram.messages,
                associations=tuple(one for one in diagram.associations if holders.get(one.source) is holder),
            ),
        )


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
    for node in sorted(part.nodes, key=lambda node: node.kind == "boundary"):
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


def _badges(part: Diagram, marks: Mapping[str, Marks]) -> Iterator[tuple[Badge, Bounds]]:
    for node in part.nodes:
        if (box := node.bounds) and (own := marks.get(node.id)):
            # A marker at the task's lower edge must stay in sight.
            bottom = box.y + box.height - (0 if node.loop or node.collapsed else _BADGE_HEIGHT / 3)
            placed = [(badge, bottom + number * _BADGE_STEP) for number, badge in enumerate(own.below)]
            for badge, y in [(own.above, box.y - _BADGE_HEIGHT * 2 / 3), *placed] if own.above else placed:
                width = len(badge.text) * _BADGE_FONT * shapes.CHARACTER_WIDTH + _BADGE_PADDING
                yield badge, Bounds(shapes.centre(box)[0] - width / 2, y, width, _BADGE_HEIGHT)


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
