"""Gives a model a layout from left to right, with its pools, lanes and sub-processes."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

from tracemill.analysis.process.bpmn.sheet import BOUNDARY_PITCH, Sheet, Size
from tracemill.pipelines.eventlog.conformance.diagram import GATEWAYS, Area, Bounds, Diagram, Flow, Node

_MARGIN = 40
_HEADER = 30
"""The strip for the name of a pool, a lane or a sub-process."""
_LETTER_WIDTH, _LINE_HEIGHT = 8, 16


def laid_out(diagram: Diagram) -> Diagram:
    """Returns the diagram with new bounds and waypoints for everything in it. Sub-processes are drawn open."""
    sheets = _sheets(diagram)
    inner = {node.id for node in diagram.nodes}
    processes = dict.fromkeys([*(pool.process or pool.id for pool in diagram.pools), *sheets])
    pools = {pool.process or pool.id: pool for pool in diagram.pools}
    left = _MARGIN + _HEADER * (bool(diagram.pools) + bool(diagram.lanes))
    right = left + max((sheet.width for sheet in sheets.values()), default=600)

    boxes: dict[str, Bounds] = {}
    pending: list[tuple[Sheet, float, float]] = []
    y: float = _MARGIN
    for process in (process for process in processes if process not in inner):
        sheet = sheets.get(process)
        height = sheet.height if sheet else 2 * _HEADER
        if process in pools:
            boxes[pools[process].id] = Bounds(_MARGIN, y, right - _MARGIN, height)
        if sheet:
            pending.append((sheet, left, y))
            top = y
            for lane, lane_height in zip(_lanes(diagram, process), sheet.lane_heights, strict=False):
                boxes[lane] = Bounds(left - _HEADER, top, right - left + _HEADER, lane_height)
                top += lane_height
        y += height + _MARGIN

    nodes: dict[str, Node] = {}
    flows: dict[str, Flow] = {}
    while pending:
        sheet, dx, dy = pending.pop()
        for node in sheet.nodes:
            box, label = _moved(node.bounds, dx, dy), _moved(node.label_bounds, dx, dy)
            assert box
            boxes[node.id] = box
            nodes[node.id] = replace(
                node, bounds=box, label_bounds=label, collapsed=node.id not in sheets and node.kind == "subprocess"
            )
            if node.id in sheets:
                pending.append((sheets[node.id], box.x, box.y + _HEADER))
        for flow in sheet.flows:
            points = tuple((x + dx, y + dy) for x, y in flow.waypoints)
            flows[flow.id] = replace(flow, waypoints=points, label_bounds=_moved(flow.label_bounds, dx, dy))

    # Notes and data say nothing about the order of steps, so they stand in a row below.
    notes = [note for note in diagram.annotations if note.kind != "group"]
    for at, note in enumerate(notes):
        boxes[note.id] = Bounds(left + at * 180, y, *(_box_size(note.name) if note.kind == "text" else (40, 50)))

    def placed(areas: tuple[Area, ...]) -> tuple[Area, ...]:
        return tuple(replace(area, bounds=boxes[area.id], horizontal=True) for area in areas if area.id in boxes)

    def joined(links: tuple[Flow, ...]) -> tuple[Flow, ...]:
        return tuple(_across(link, boxes) for link in links if link.source in boxes and link.target in boxes)

    return Diagram(
        nodes=tuple(nodes[node.id] for node in diagram.nodes),
        flows=tuple(flows.get(flow.id) or _across(flow, boxes) for flow in diagram.flows),
        pools=placed(diagram.pools),
        lanes=placed(diagram.lanes),
        annotations=tuple(replace(note, bounds=boxes[note.id]) for note in notes),
        messages=joined(diagram.messages),
        associations=joined(diagram.associations),
    )


def _sheets(diagram: Diagram) -> dict[str, Sheet]:
    """Returns the layout of each process and of each sub-process that has content, by its id."""
    parents = {node.id: node.parent for node in diagram.nodes}
    nodes: dict[str, list[Node]] = defaultdict(list)
    flows: dict[str, list[Flow]] = defaultdict(list)
    for node in diagram.nodes:
        nodes[node.parent].append(node)
    for flow in diagram.flows:
        if parents[flow.source] == parents[flow.target]:
            flows[parents[flow.source]].append(flow)
    outermost_first = [parent for parent in nodes if parent not in parents]
    for parent in outermost_first:
        outermost_first.extend(node.id for node in nodes[parent] if node.id in nodes)

    boundary_events = Counter(node.attached_to for node in diagram.nodes)
    sheets: dict[str, Sheet] = {}
    for parent in reversed(outermost_first):
        sizes = {}
        for node in nodes[parent]:
            content = sheets.get(node.id)
            width, height = (content.width, content.height + _HEADER) if content else _size(node)
            sizes[node.id] = max(width, BOUNDARY_PITCH * boundary_events[node.id]), height
        lanes = [] if parent in parents else _lanes(diagram, parent)
        sheets[parent] = Sheet(nodes[parent], flows[parent], sizes, lanes)
    return {parent: sheets[parent] for parent in outermost_first}


def _lanes(diagram: Diagram, process: str) -> list[str]:
    """Returns the lanes that hold nodes themselves. One that is empty, or only holds other lanes, is not drawn."""
    used = {node.lane for node in diagram.nodes if node.parent == process}
    return [lane.id for lane in diagram.lanes if lane.id in used]


def _size(node: Node) -> Size:
    if node.kind in GATEWAYS:
        return 50, 50
    if node.kind == "transition" and not node.name:
        return 16, 40
    return _box_size(node.name) if node.kind in ("task", "subprocess", "transition") else (36, 36)


def _box_size(text: str) -> Size:
    longest_word = max(map(len, text.split()), default=0)
    width = min(max(110, _LETTER_WIDTH * longest_word + 16), 170)
    return width, max(80, _LINE_HEIGHT * (math.ceil(_LETTER_WIDTH * len(text) / (width - 20)) + 1))


def _moved(box: Bounds | None, dx: float, dy: float) -> Bounds | None:
    return box and replace(box, x=box.x + dx, y=box.y + dy)


def _across(link: Flow, boxes: dict[str, Bounds]) -> Flow:
    """Routes a message or an association, which may cross other shapes, from the top or the bottom of its source."""
    source, target = boxes[link.source], boxes[link.target]
    downwards = source.y < target.y
    x1, y1 = source.x + source.width / 2, source.y + source.height * downwards
    x2, y2 = target.x + target.width / 2, target.y + target.height * (not downwards)
    bend = y2 - _MARGIN / 2 if downwards else y2 + _MARGIN / 2
    points = ((x1, y1), (x2, y2)) if x1 == x2 else ((x1, y1), (x1, bend), (x2, bend), (x2, y2))
    return replace(link, waypoints=points, label_bounds=None)
