"""Divides a diagram into the parts that have coordinates of their own, and lays out those that lack them."""

from collections.abc import Iterator

from tracemill.analysis.process.bpmn.layout import laid_out
from tracemill.pipelines.eventlog.conformance.diagram import Diagram

_Key = int | str
"""The number of a plane, or else the id of a collapsed sub-process or of a process that is not drawn."""


def parts_of(diagram: Diagram) -> Iterator[tuple[str, Diagram]]:
    """Yields the main part, and then each other one with a heading."""
    (_, main), *others = _divided(diagram)
    if not _has_layout(main):
        yield "", laid_out(diagram)
        return
    yield "", main
    for key, part in others:
        contents = {key, *(node.parent for node in part.nodes)}
        holders = (one for one in diagram.nodes if one.id == key or (one.kind == "task" and one.reference in contents))
        holder = next(holders, None)
        heading = f"Inside {holder.name or 'a sub-process'}" if holder else "Another diagram of the file"
        yield heading, part if _has_layout(part) else laid_out(part)


def _has_layout(diagram: Diagram) -> bool:
    """Some tools put all shapes or lines at one point."""
    places = [node.bounds for node in diagram.nodes]
    has_lines = all(len(set(flow.waypoints)) > 1 for flow in diagram.flows)
    return has_lines and all(box and box.width > 0 for box in places) and len(set(places)) > len(places) / 2


def _divided(diagram: Diagram) -> list[tuple[_Key, Diagram]]:
    """Returns the parts that have nodes, those on planes first."""
    nodes, planes = {node.id: node for node in diagram.nodes}, diagram.planes
    process_planes = {node.parent: planes[node.id] for node in diagram.nodes if node.id in planes}

    def key_of(container: str) -> _Key:
        if (node := nodes.get(container)) is None:
            return process_planes.get(container, container) if planes else 0
        return node.id if node.collapsed else key_of(node.parent)

    keys = {node.id: key_of(node.parent) for node in diagram.nodes}
    drawn = sorted({key for key in keys.values() if isinstance(key, int)})
    in_order = dict.fromkeys([*drawn, *keys.values()])
    keys |= {lane.id: key_of(lane.process) for lane in diagram.lanes}
    keys |= {pool.id: planes.get(pool.id, key_of(pool.process)) for pool in diagram.pools}
    for note in diagram.annotations:
        keys[note.id] = key_of(note.parent) if note.parent in nodes else planes.get(note.id, 0)
    for link in diagram.associations:
        keys[link.id] = keys.get(link.source, keys.get(link.target, planes.get(link.id, 0)))
    return [
        (
            key,
            Diagram(
                nodes=tuple(one for one in diagram.nodes if keys[one.id] == key),
                flows=tuple(one for one in diagram.flows if keys.get(one.source) == key),
                pools=tuple(one for one in diagram.pools if keys[one.id] == key),
                lanes=tuple(one for one in diagram.lanes if keys[one.id] == key),
                annotations=tuple(one for one in diagram.annotations if keys[one.id] == key),
                messages=tuple(one for one in diagram.messages if planes.get(one.id, 0) == key),
                associations=tuple(one for one in diagram.associations if keys[one.id] == key),
            ),
        )
        for key in in_order
    ]
