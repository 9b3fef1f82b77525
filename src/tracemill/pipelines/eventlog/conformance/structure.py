"""Looks up how the nodes of a BPMN diagram are connected and nested."""

from collections import defaultdict

from tracemill.errors import suggestion
from tracemill.pipelines.eventlog.conformance.diagram import EVENTS, Diagram, Flow, ModelError, Node, described
from tracemill.pipelines.eventlog.conformance.labels import folded, mapped_activities
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings

_MAX_DEPTH = 50
_CATCHING_LINK = ("link", "intermediateCatchEvent")


class Structure:
    def __init__(self, diagram: Diagram, settings: ModelSettings) -> None:
        self.nodes = {node.id: node for node in diagram.nodes}
        self.incoming: dict[str, list[Flow]] = defaultdict(list)
        self.outgoing: dict[str, list[Flow]] = defaultdict(list)
        self.children: dict[str, list[Node]] = defaultdict(list)
        self.boundaries: dict[str, list[Node]] = defaultdict(list)
        self._settings = settings
        for node in diagram.nodes:
            self.children[node.parent].append(node)
            if node.kind == "boundary":
                self.boundaries[self._host_of(node).id].append(node)
        for flow in diagram.flows:
            source, target = self.nodes.get(flow.source), self.nodes.get(flow.target)
            if not source or not target or source.parent != target.parent:
                what = described("sequenceFlow", flow.name, flow.id)
                raise ModelError(f"{what} does not join two elements of one process or sub-process. Reconnect it")
            self.outgoing[flow.source].append(flow)
            self.incoming[flow.target].append(flow)
        self.processes = self._followed_processes(diagram)
        """The name of each process that cases follow, by its id."""
        self._followed: dict[str, Node] = {}
        for process in self.processes:
            self._follow(process, ())
        self.messages = self._awaited_messages(diagram)
        """The message flows that make an element of one followed pool wait for another pool."""

    def steps(self) -> list[Node]:
        """Returns the nodes that an event could match."""
        kinds = ("task", "subprocess", *EVENTS)
        return [node for node in self._followed.values() if node.kind in kinds and not self.content_of(node)]

    def content_of(self, node: Node) -> str | None:
        """Returns the id of the process or sub-process that a node runs, or None if the node is a single step."""
        content = node.id if node.kind == "subprocess" else node.reference if node.kind == "task" else ""
        if not content or not self._has_activities(content) or mapped_activities(node, self._settings):
            return None
        return content

    def link_target(self, node: Node) -> Node | None:
        """Returns the event at which a throwing link event goes on, or None for any other node."""
        if node.trigger != "link" or node.tag == "intermediateCatchEvent":
            return None
        links = (one for one in self.children[node.parent] if (one.trigger, one.tag) == _CATCHING_LINK)
        found = [one for one in links if folded(one.reference) == folded(node.reference)]
        if len(found) != 1:
            raise ModelError(f"{node} is a link to {len(found)} catching link events. Give just one the same name")
        return found[0]

    def entries(self, container: str) -> list[list[Node]]:
        """Returns the ways in which a process or a sub-process can start, each as the nodes that start together."""
        unreached = [
            node
            for node in self.children[container]
            if not self.incoming[node.id] and node.kind != "boundary" and (node.trigger, node.tag) != _CATCHING_LINK
        ]
        starts = [node for node in unreached if node.kind in ("start", "event_based")]
        for node in (node for node in unreached if starts and node not in starts):
            raise ModelError(f"no sequence flow leads to {node}. Connect it, or remove it")
        if not unreached:
            raise ModelError(f"the process around {self.children[container][0]} has no start. Add a start event")
        return [[start] for start in starts] or [unreached]

    def _host_of(self, boundary: Node) -> Node:
        host = self.nodes.get(boundary.attached_to)
        if host is None or host.kind not in ("task", "subprocess") or host.parent != boundary.parent:
            raise ModelError(f"{boundary} is not attached to a task or a sub-process. Attach it, or remove it")
        return host

    def _has_activities(self, container: str) -> bool:
        """A sub-process that holds only a start and an end is a placeholder, and counts as one step."""
        return any(node.kind not in ("start", "end") or node.trigger for node in self.children.get(container, ()))

    def _followed_processes(self, diagram: Diagram) -> dict[str, str]:
        pools = {pool.process: pool for pool in diagram.pools}
        called = {node.reference for node in diagram.nodes if node.kind == "task" and node.reference != node.parent}
        ids = [one for one in self.children if one not in self.nodes]
        names = {one: pools[one].name or one if one in pools else one for one in ids}
        if not self._settings.pool:
            return {one: name for one, name in names.items() if one not in called} or names
        chosen: dict[str, str] = {}
        for wanted in self._settings.pool:
            found = [one for one in ids if wanted == one or folded(wanted) == folded(names[one])]
            found += [pool.process for pool in diagram.pools if pool.id == wanted and pool.process in names]
            if not found:
                raise ModelError(f"it has no pool {wanted!r} with steps. {suggestion(wanted, names.values())}")
            chosen |= {one: names[one] for one in found}
        return chosen

    def _follow(self, container: str, around: tuple[str, ...]) -> None:
        for node in self.children[container]:
            is_new = node.id not in self._followed
            self._followed[node.id] = node
            if content := self.content_of(node):
                if content in (*around, container) or len(around) == _MAX_DEPTH:
                    raise ModelError(f"{node} calls itself, or is nested over {_MAX_DEPTH} deep. Use a loop instead")
                if is_new:
                    self._follow(content, (*around, container))

    def _awaited_messages(self, diagram: Diagram) -> list[Flow]:
        # What comes from outside can come at any time.
        open_to_outside = {flow.target for flow in diagram.messages if flow.source not in self._followed}
        return [
            flow
            for flow in diagram.messages
            if (target := self._followed.get(flow.target))
            and target.id not in open_to_outside
            and (target.kind in EVENTS or target.tag == "receiveTask")
        ]
