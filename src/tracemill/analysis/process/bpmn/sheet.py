"""Lays out one process or sub-process: turns its grid into coordinates, and routes its flows at right angles."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tracemill.analysis.process.bpmn.grid import Edge, Grid, arrange
from tracemill.pipelines.eventlog.conformance.diagram import EVENTS, GATEWAYS, Bounds, Flow, Node, Point

Size = tuple[float, float]

_GUTTER = 30
_CHANNEL = 14
"""The distance between vertical lines in the gutter between two columns."""
_ROW_MARGIN = 26
_TRACK_HEIGHT = 36
"""That of a row which has only lines."""
_MIN_LANE = 120
_LABEL_WIDTH, _LABEL_HEIGHT = 90, 28
BOUNDARY_PITCH = 44


class _Port(NamedTuple):
    """Where flows leave a node, or enter it. Flows with the same port may share a line."""

    node: str
    is_exit: bool
    side: int
    """1 for the right, -1 for the left."""


class _Route(NamedTuple):
    exit: _Port
    track: int
    entry: _Port


class Sheet:
    """The layout of the nodes that share a parent, with the origin at its top left corner."""

    def __init__(
        self, nodes: Sequence[Node], flows: Sequence[Flow], sizes: Mapping[str, Size], lanes: Sequence[str] = ()
    ) -> None:
        self._nodes = {node.id: node for node in nodes}
        self._sizes = sizes
        self._hosts = {node.id: node.attached_to or node.id for node in nodes}
        self._attached: dict[str, list[str]] = defaultdict(list)
        for node in nodes:
            if node.attached_to:
                self._attached[node.attached_to].append(node.id)
        edges = [
            Edge(flow.id, self._hosts[flow.source], self._hosts[flow.target], flow.source != self._hosts[flow.source])
            for flow in flows
        ]
        grid = arrange([node.id for node in nodes if not node.attached_to], edges)

        # Each lane repeats those rows of the grid that it needs.
        lane_of = _lane_numbers([self._nodes[node] for node in grid.rows], edges, lanes)
        rows = {node: (lane_of[node], row) for node, row in grid.rows.items()}
        tracks = {edge.id: self._track(edge, grid, lane_of) for edge in edges}
        in_order = sorted({*rows.values(), *tracks.values()})
        numbers = {row: number for number, row in enumerate(in_order)}
        self._columns = {node: grid.columns[host] for node, host in self._hosts.items()}
        self._rows = {node: numbers[rows[host]] for node, host in self._hosts.items()}

        self._occupied = {(self._columns[node], self._rows[node]) for node in rows}
        self._verticals: dict[tuple[int, int], tuple[str, bool]] = {}
        """Whose line runs from a cell to the one below it."""
        self._detours: set[tuple[_Port, int]] = set()
        """The ports, with their tracks, that are reached through a gutter."""
        routes = {flow.id: self._route(flow, numbers[tracks[flow.id]]) for flow in flows}

        self._xs: dict[int, float] = {}
        self._channels: dict[_Port, float] = {}
        self.width = self._space_columns(flows)
        self._ys: dict[int, float] = {}
        self.lane_heights = self._space_rows([lane for lane, _ in in_order], len(lanes))
        self.height = sum(self.lane_heights)
        self.nodes = [replace(node, bounds=self._bounds(node.id), label_bounds=self._label(node)) for node in nodes]
        self.flows = [self._drawn(flow, routes[flow.id]) for flow in flows]

    def _track(self, edge: Edge, grid: Grid, lane_of: dict[str, int]) -> tuple[int, int]:
        """Returns the lane and the row that an edge runs along. It changes lanes at a gateway, if it has one."""
        row = grid.tracks[edge.id]
        ends = (edge.source, edge.target) if self._is_box(edge.source) else (edge.target, edge.source)
        if on_track := [node for node in ends if grid.rows[node] == row]:
            return lane_of[on_track[0]], row
        if grid.columns[edge.target] < grid.columns[edge.source] and lane_of[edge.target] < lane_of[edge.source]:
            # A way back to a higher lane passes below the way down, which it would otherwise cross.
            row = 2 * max(grid.tracks.values()) + len(grid.rows) - row
        return lane_of[edge.source], row

    def _is_box(self, node: str) -> bool:
        return self._nodes[node].kind not in (*GATEWAYS, "place", "boundary")

    def _route(self, flow: Flow, track: int) -> _Route:
        side = -1 if self._columns[flow.target] < self._columns[flow.source] else 1
        route = _Route(_Port(flow.source, True, side), track, _Port(flow.target, False, -side))
        for port in (route.exit, route.entry):
            if self._rows[port.node] != track and not self._claim_vertical(port, track, leads_back=side < 0):
                self._detours.add((port, track))
        return route

    def _claim_vertical(self, port: _Port, track: int, *, leads_back: bool) -> bool:
        """Reserves the line straight up or down from a node to a track, if that suits the node and is free."""
        column, row, host = self._columns[port.node], self._rows[port.node], self._hosts[port.node]
        if (self._is_box(port.node) and not leads_back) or (host != port.node and track < row):
            return False
        if host == port.node and self._attached[host] and track > row:
            return False
        top, bottom = sorted((row, track))
        cells, owner = [(column, at) for at in range(top, bottom)], (port.node, port.is_exit)
        if self._occupied.intersection(cells[1:]) or any(self._verticals.get(cell, owner) != owner for cell in cells):
            return False
        self._verticals |= dict.fromkeys(cells, owner)
        return True

    def _space_columns(self, flows: Sequence[Flow]) -> float:
        widths: dict[int, float] = defaultdict(float)
        for node, column in self._columns.items():
            widths[column] = max(widths[column], self._sizes[node][0])
        gutters: dict[int, list[_Port]] = defaultdict(list)
        # Within a gutter, the lines of the column on its left come first.
        for port in sorted({port for port, _ in self._detours}, key=lambda port: (-port.side, port)):
            gutters[self._columns[port.node] + (port.side > 0)].append(port)
        for_labels: dict[int, float] = defaultdict(float)
        for flow in flows:
            if (column := self._columns[flow.target]) == self._columns[flow.source] + 1:
                for_labels[column] = max(for_labels[column], _label_width(flow) + 12)
        x = 0.0
        for column in range(max(widths, default=0) + 2):
            ports = gutters[column]
            self._channels |= {port: x + _GUTTER // 2 + at * _CHANNEL for at, port in enumerate(ports)}
            x += max(_GUTTER + max(len(ports) - 1, 0) * _CHANNEL, for_labels[column])
            self._xs[column] = x + widths[column] / 2
            x += widths[column]
        return x

    def _space_rows(self, row_lanes: list[int], lane_count: int) -> list[float]:
        heights: list[float] = [_TRACK_HEIGHT] * len(row_lanes)
        for node, row in self._rows.items():
            extra = 2 * _LABEL_HEIGHT * self._has_outer_label(self._nodes[node]) + 70 * bool(self._attached[node])
            heights[row] = max(heights[row], self._sizes[node][1] + extra + 2 * _ROW_MARGIN)
        lane_heights: list[float] = []
        for lane in range(lane_count or 1):
            own = {row: heights[row] for row, its in enumerate(row_lanes) if its == lane}
            height = max(sum(own.values()), _MIN_LANE)
            y = sum(lane_heights) + (height - sum(own.values())) // 2
            for row, row_height in own.items():
                self._ys[row] = y + row_height / 2
                y += row_height
            lane_heights.append(height)
        return lane_heights

    def _centre(self, node: str) -> Point:
        x, y = self._xs[self._columns[node]], self._ys[self._rows[node]]
        if (host := self._hosts[node]) == node:
            return x, y
        events = self._attached[host]
        return x + (events.index(node) - (len(events) - 1) / 2) * BOUNDARY_PITCH, y + self._sizes[host][1] / 2

    def _bounds(self, node: str) -> Bounds:
        (x, y), (width, height) = self._centre(node), self._sizes[node]
        return Bounds(x - width / 2, y - height / 2, width, height)

    @staticmethod
    def _has_outer_label(node: Node) -> bool:
        return bool(node.name) and node.kind in (*EVENTS, *GATEWAYS, "place")

    def _label(self, node: Node) -> Bounds | None:
        """Puts a name above a gateway and below an event, unless a line leaves there."""
        if not self._has_outer_label(node):
            return None
        box, column, row = self._bounds(node.id), self._columns[node.id], self._rows[node.id]
        x = box.x + box.width / 2
        if node.attached_to:
            return Bounds(x + 4, box.y + box.height, _LABEL_WIDTH, _LABEL_HEIGHT)
        above, below = box.y - _LABEL_HEIGHT - 4, box.y + box.height + 4
        sides = [(above, row - 1), (below, row)][:: 1 if node.kind in GATEWAYS else -1]
        for y, cell_row in sides:
            if (column, cell_row) not in self._verticals:
                return Bounds(x - _LABEL_WIDTH / 2, y, _LABEL_WIDTH, _LABEL_HEIGHT)
        return Bounds(x - _LABEL_WIDTH - 4, above, _LABEL_WIDTH, _LABEL_HEIGHT)

    def _drawn(self, flow: Flow, route: _Route) -> Flow:
        leaving, entering = self._to_track(route.exit, route.track), self._to_track(route.entry, route.track)
        label = None
        if flow.name:
            (x, y), width = leaving[-1], _label_width(flow)
            height = _LABEL_HEIGHT if width == _LABEL_WIDTH else _LABEL_HEIGHT // 2
            label = Bounds(x + 6 if route.exit.side > 0 else x - 6 - width, y - height - 4, width, height)
        return replace(flow, waypoints=(*leaving, *reversed(entering)), label_bounds=label)

    def _to_track(self, port: _Port, track: int) -> list[Point]:
        """Returns the points from a node's outline to a track."""
        (x, y), (width, height), track_y = self._centre(port.node), self._sizes[port.node], self._ys[track]
        at_side = (x + port.side * width / 2, y)
        if self._rows[port.node] == track:
            return [at_side]
        if (port, track) not in self._detours:
            return [(x, y + height / 2 if track_y > y else y - height / 2), (x, track_y)]
        channel = self._channels[port]
        if self._hosts[port.node] == port.node:
            return [at_side, (channel, y), (channel, track_y)]
        under = y + height / 2 + _LABEL_HEIGHT
        return [(x, y + height / 2), (x, under), (channel, under), (channel, track_y)]


def _label_width(flow: Flow) -> int:
    return min(_LABEL_WIDTH, 8 * len(flow.name))


def _lane_numbers(nodes: Iterable[Node], edges: Sequence[Edge], lanes: Sequence[str]) -> dict[str, int]:
    """Returns the position of each node's lane. A node that is in none takes that of the node before it."""
    before = {edge.target: edge.source for edge in reversed(edges)}
    numbers: dict[str, int] = {}
    for node in nodes:
        numbers[node.id] = lanes.index(node.lane) if node.lane in lanes else numbers.get(before.get(node.id, ""), 0)
    return numbers
