"""Gives the nodes of a directed graph columns and rows.

The graph is taken apart into chains. The first is the longest way from a start to an end, and each later one branches
off what is placed already. A chain keeps to one row, below the chain that it leaves, or above it if it leads back.
So nested blocks are drawn without crossings, and every edge has a stretch of a row to itself.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise


@dataclass(frozen=True)
class Edge:
    id: str
    source: str
    target: str
    is_exception: bool = False
    """Whether it must branch off, and never continue its source's row."""


@dataclass(frozen=True)
class Grid:
    columns: dict[str, int]
    rows: dict[str, int]
    tracks: dict[str, int]
    """The row that each edge runs along, which is free from its source's column to its target's."""


@dataclass(eq=False)
class _Chain:
    nodes: list[str]
    edges: list[Edge]
    leads_back: bool = False
    branches: list["_Chain"] = field(default_factory=list)
    offset: int = 0
    """Its row, counted from that of the chain that it is a branch of."""

    @property
    def path(self) -> list[str]:
        """Its nodes, with those of earlier chains that it leaves and joins."""
        return [self.edges[0].source, *(edge.target for edge in self.edges)] if self.edges else self.nodes


Outline = dict[int, tuple[int, int]]
"""The first and the last row that a chain and its branches take in each column."""


def arrange(nodes: Sequence[str], edges: Sequence[Edge]) -> Grid:
    whole = _Chain([], [])
    chains = [whole]
    owners: dict[str, int] = {}
    rightwards: dict[str, list[str]] = {node: [] for node in nodes}
    for chain in _chains(nodes, edges):
        path = chain.path
        chains[max(owners.get(path[0], 0), owners.get(path[-1], 0))].branches.append(chain)
        owners |= dict.fromkeys(chain.nodes, len(chains))
        chains.append(chain)
        chain.leads_back = bool(chain.edges) and _reaches(rightwards, path[-1], path[0])
        for left, right in pairwise(reversed(path) if chain.leads_back else path):
            if left != right:
                rightwards[left].append(right)

    columns = _columns(rightwards)
    for chain in chains[2:]:
        # A further start stands close to where it joins.
        if chain.nodes and chain.path[0] == chain.nodes[0] and chain.path[-1] != chain.nodes[-1]:
            for node in reversed(chain.nodes):
                columns[node] = min(columns[right] for right in rightwards[node]) - 1

    outlines: dict[_Chain, Outline] = {}
    for chain in reversed(chains):
        outlines[chain] = _stack_branches(chain, columns, outlines)
    rows = {whole: 0}
    for chain in chains:
        rows |= {branch: rows[chain] + branch.offset for branch in chain.branches}
    return Grid(
        columns,
        {node: rows[chain] for chain in chains for node in chain.nodes},
        {edge.id: rows[chain] for chain in chains for edge in chain.edges},
    )


def _chains(nodes: Sequence[str], edges: Sequence[Edge]) -> Iterator[_Chain]:
    """Yields chains that hold each node and each edge once."""
    leaving: dict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        leaving[edge.source].append(edge)
    entered = {edge.target for edge in edges}
    lengths = _lengths(sorted(nodes, key=entered.__contains__), leaving)
    for node in nodes:
        leaving[node].sort(key=lambda edge: -lengths[edge.target])

    placed: set[str] = set()
    used: set[Edge] = set()
    for root in sorted(nodes, key=lambda node: (node in entered, -lengths[node])):
        pending: deque[Edge | None] = deque([] if root in placed else [None])
        while pending:
            if (first := pending.popleft()) in used:
                continue
            head = first.target if first else root
            way = [*([first] if first else []), *([] if head in placed else _way_on(head, leaving, placed))]
            if len(way) > 1 and way[-1].target == way[0].source:
                way.pop()  # A circle needs a second row for its way back.
            own = [node for node in dict.fromkeys([head, *(edge.target for edge in way)]) if node not in placed]
            placed.update(own)
            used.update(way)
            pending += [edge for node in own for edge in leaving[node]]
            yield _Chain(own, way)


def _lengths(nodes: Sequence[str], leaving: dict[str, list[Edge]]) -> dict[str, int]:
    """Returns the length of the longest way on from each node, leaving out the edges that close a cycle."""
    lengths: dict[str, int] = {}
    seen: set[str] = set()
    pending = [(node, False) for node in reversed(nodes)]
    while pending:
        node, is_explored = pending.pop()
        if is_explored:
            lengths[node] = 1 + max((lengths.get(edge.target, 0) for edge in leaving[node]), default=0)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((edge.target, False) for edge in reversed(leaving[node]))]
    return lengths


def _way_on(head: str, leaving: dict[str, list[Edge]], placed: set[str]) -> list[Edge]:
    """Returns the first way from `head` to a placed node or to an end that passes no node twice, if there is one."""
    way: list[Edge] = []
    seen = {head}
    while (node := way[-1].target if way else head) not in placed:
        onward = [edge for edge in leaving[node] if not edge.is_exception]
        if step := next((edge for edge in onward if edge.target not in seen), None):
            seen.add(step.target)
            way.append(step)
        elif onward and way:
            way.pop()
        else:
            break
    return way


def _reaches(successors: dict[str, list[str]], origin: str, goal: str) -> bool:
    seen, pending = {origin}, [origin]
    while pending and goal not in seen:
        found = set(successors[pending.pop()]) - seen
        seen |= found
        pending += found
    return goal in seen


def _columns(rightwards: dict[str, list[str]]) -> dict[str, int]:
    columns = dict.fromkeys(rightwards, 0)
    for node in reversed(list(TopologicalSorter(rightwards).static_order())):
        for right in rightwards[node]:
            columns[right] = max(columns[right], columns[node] + 1)
    return columns


def _stack_branches(chain: _Chain, columns: dict[str, int], outlines: dict[_Chain, Outline]) -> Outline:
    """Sets the offsets of a chain's branches, with the shortest nearest to it, and returns the outline of them all."""
    span = [columns[node] for node in chain.path]
    outline = dict.fromkeys(range(min(span), max(span) + 1), (0, 0)) if span else {}
    for branch in sorted(chain.branches, key=lambda branch: len(outlines[branch]) if span else 0):
        own = outlines.pop(branch)
        if branch.leads_back:
            branch.offset = min(outline.get(column, (0, 0))[0] - last for column, (_, last) in own.items()) - 1
        else:
            branch.offset = max(outline.get(column, (0, 0))[1] - first for column, (first, _) in own.items()) + 1
        for column, (first, last) in own.items():
            top, bottom = outline.get(column, (0, 0))
            outline[column] = min(top, first + branch.offset), max(bottom, last + branch.offset)
    return outline
