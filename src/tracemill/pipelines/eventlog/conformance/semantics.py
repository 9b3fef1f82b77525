"""Turns a BPMN diagram into a net that allows the same orders of steps.

Each node has a place in which tokens wait for it. A joining gateway has one for each incoming flow instead. Conditions
are not evaluated, so every choice is free.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, count
from typing import TypeVar

from tracemill.pipelines.eventlog.conformance.diagram import GATEWAYS, Flow, ModelError, Node
from tracemill.pipelines.eventlog.conformance.net import Net, Transition
from tracemill.pipelines.eventlog.conformance.structure import Structure

MAX_INCLUSIVE_FLOWS = 8
MAX_TRANSITIONS = 20_000

_CAUGHT_AT_BOUNDARIES = ("error", "escalation", "cancel")

T = TypeVar("T")


@dataclass
class _Scope:
    """A process, or the inside of an activity. A process that is called twice has two."""

    outer: "_Scope | None" = None
    activity: Node | None = None
    places: dict[tuple[str, str], int] = field(default_factory=dict)
    """Its own places, by an element's id and their purpose."""
    inner: list["_Scope"] = field(default_factory=list)
    caught: set[str] = field(default_factory=set)
    """The ids of the activity's boundary events for which something inside it throws."""

    def all_places(self) -> frozenset[int]:
        return frozenset(self.places.values()).union(*(scope.all_places() for scope in self.inner))


@dataclass
class _Draft:
    """A transition whose arcs to whole scopes are filled in once all their places exist."""

    transition: Transition
    waits_for: Sequence[_Scope]
    ends: Sequence[_Scope]


def bpmn_net(structure: Structure, required: Collection[str]) -> Net:
    """`required` are the steps that a case cannot pass silently."""
    return _Builder(structure, required).net()


class _Builder:
    def __init__(self, structure: Structure, required: Collection[str]) -> None:
        self._model, self._required = structure, required
        self._numbers = count()
        self._drafts: list[_Draft] = []
        self._messages = _Scope()
        self._inclusive_joins: list[tuple[_Scope, list[int], list[_Draft]]] = []
        self._repeating_boundaries: list[tuple[_Scope, int, _Draft]] = []

    def net(self) -> Net:
        running, ended = next(self._numbers), next(self._numbers)
        initial, scopes = {running: 1}, [_Scope() for _ in self._model.processes]
        for process, scope in zip(self._model.processes, scopes, strict=True):
            entries = self._model.entries(process)
            awaited = [entry[0] for entry in entries if entry[0].kind == "start" and self._inboxes(entry[0])]
            start = self._place(scope, process, "start")
            for node in awaited:
                for message in self._inboxes(node):
                    self._add([message], [self._place(scope, node.id)])
            if others := [entry for entry in entries if entry[0] not in awaited]:
                initial[start] = 1
                self._enter(scope, start, others)
                if awaited:
                    self._add([start], [])
            self._content(scope, process)
        starting = {flow.id for flow in self._model.messages if self._model.nodes[flow.target].kind == "start"}
        unanswered = [place for (flow, _), place in self._messages.places.items() if flow in starting]
        self._add([running], [ended], inhibitors=unanswered, waits_for=scopes, ends=[self._messages])
        self._finish_inclusive_joins()
        self._finish_repeating_boundaries()
        return Net(tuple(map(_finished, self._drafts)), initial, ({ended: 1},))

    def _content(self, scope: _Scope, container: str) -> None:
        for node in self._model.children[container]:
            if node.kind in GATEWAYS:
                self._gateway(scope, node)
            elif node.kind == "boundary":
                self._event(scope, node, self._place(scope, node.id))
            else:
                waiting = self._after_message(scope, node)
                if node.kind not in ("task", "subprocess"):
                    self._event(scope, node, waiting)
                elif self._model.content_of(node) or node.loop or self._model.boundaries[node.id]:
                    self._activity(scope, node, waiting)
                else:
                    self._leave(scope, node, [waiting], step=node.id)

    def _gateway(self, scope: _Scope, node: Node) -> None:
        incoming = [self._place_at_end(scope, flow) for flow in self._model.incoming[node.id]]
        if node.kind == "inclusive" and len(incoming) > 1:
            joined = self._place(scope, node.id, "joined")
            drafts = [self._add(some, [joined]) for some in _subsets(incoming, node) if some]
            self._inclusive_joins.append((scope, incoming, drafts))
            self._leave(scope, node, [joined])
        else:
            self._leave(scope, node, list(dict.fromkeys(incoming)) or [self._place(scope, node.id)])

    def _event(self, scope: _Scope, node: Node, waiting: int) -> None:
        takes = [waiting]
        throws = node.tag in ("endEvent", "intermediateThrowEvent")
        if target := self._model.link_target(node):
            self._add(takes, [self._place(scope, target.id)], step=node.id, path=(node.id,))
        elif throws and (catch := self._catcher(scope, node)):
            inside, boundary = catch
            assert inside.outer and inside.activity
            inside.caught.add(boundary.id)
            caught = self._place(inside.outer, boundary.id)
            if boundary.interrupting:
                running = self._place(inside.outer, inside.activity.id, "running")
                self._add([*takes, running], [caught], ends=[inside], step=node.id, path=(node.id,))
            else:
                self._leave(scope, node, takes, also=[caught], step=node.id)
        elif throws and node.trigger in ("terminate", "error", "cancel"):
            # A terminate event ends its own level. An error that nothing catches ends the process.
            while node.trigger == "error" and scope.outer:
                scope = scope.outer
            self._add(takes, self._outboxes(node), ends=[scope], step=node.id, path=(node.id,))
        else:
            self._leave(scope, node, takes, step=node.id)

    def _catcher(self, scope: _Scope, throw: Node) -> tuple[_Scope, Node] | None:
        while throw.trigger in _CAUGHT_AT_BOUNDARIES and scope.outer:
            boundaries = self._model.boundaries[scope.activity.id] if scope.activity else []
            for reference in (throw.reference, ""):
                for boundary in boundaries:
                    if (boundary.trigger, boundary.reference) == (throw.trigger, reference):
                        return scope, boundary
            scope = scope.outer
        return None

    def _activity(self, scope: _Scope, node: Node, waiting: int) -> None:
        """Adds a sub-process, or a task that repeats or has boundary events."""
        inside = _Scope(scope, node)
        scope.inner.append(inside)
        # One run of the activity, and what counts its runs. A terminate event inside it ends only the former.
        body, counters = _Scope(inside), _Scope(inside)
        inside.inner += [body, counters]
        running, start = self._place(scope, node.id, "running"), self._place(body, node.id, "start")
        due, allowed = (self._place(counters, node.id, purpose) for purpose in ("due", "allowed"))
        if content := self._model.content_of(node):
            self._enter(body, start, self._model.entries(content))
            self._content(body, content)
        else:
            self._add([start], [], step=node.id, path=(node.id,))
        fewest, most = node.repeats
        runs = Counter({running: 1, due: fewest, allowed: (most or fewest) - fewest})
        runs += self._boundaries(scope, inside, counters, node)
        self._add([waiting], runs, inhibitors=[running], path=(node.id,) if content else ())
        busy, turn = frozenset[int](), [body]
        if content and node.loop == "parallel":
            busy, turn = self._before_first_step(body, start, node, content), []
        self._add([due], [start], inhibitors=busy, waits_for=turn)
        if most is None:
            self._add([running], [running, start], inhibitors=[*busy, due], waits_for=turn)
        elif most > fewest:
            self._add([allowed], [start], inhibitors=[*busy, due], waits_for=turn)
        finished = self._place(scope, node.id, "finished")
        self._add([running], [finished], inhibitors=[due], waits_for=[body], ends=[counters])
        self._leave(scope, node, [finished], named=False)

    def _boundaries(self, scope: _Scope, inside: _Scope, counters: _Scope, node: Node) -> Counter[int]:
        """Lets the boundary events fire while the activity runs. Returns the tokens that they need at its start."""
        running, tokens = self._place(scope, node.id, "running"), Counter[int]()
        for boundary in (one for one in self._model.boundaries[node.id] if one.id not in inside.caught):
            caught = self._place(scope, boundary.id)
            for message in [[place] for place in self._inboxes(boundary)] or [[]]:
                if boundary.interrupting:
                    self._add([running, *message], [caught], ends=[inside])
                else:
                    tokens[first := self._place(counters, boundary.id, "first")] = 1
                    self._add([running, first, *message], [running, caught])
                    again = self._add([running, *message], [running, caught], inhibitors=[first])
                    self._repeating_boundaries.append((scope, caught, again))
        return tokens

    def _before_first_step(self, body: _Scope, start: int, node: Node, content: str) -> frozenset[int]:
        """Returns the places of a parallel instance that has done nothing yet. One such instance at a time is enough.

        Instances share their places, which is exact only if each has a single token.
        """
        for child in self._model.children[content]:
            forks = len(self._model.outgoing[child.id]) > 1 and child.kind not in ("exclusive", "event_based")
            if forks or body.inner or child.trigger == "terminate" or len(self._model.entries(content)[0]) > 1:
                raise ModelError(
                    f"{node} runs several instances in parallel, which is supported only if they hold nothing but "
                    "plain tasks, events and exclusive choices. Mark it as sequential, or map it to one activity"
                )
        silent = (draft for draft in self._drafts if draft.transition.step not in self._required)
        return _reachable(start, _arcs(silent, body))

    def _enter(self, scope: _Scope, start: int, entries: list[list[Node]]) -> None:
        for entry in entries:
            self._add([start], [self._place(scope, node.id) for node in entry])

    def _after_message(self, scope: _Scope, node: Node) -> int:
        """Returns the place of a token that has reached the node, and has the message that the node waits for."""
        waiting = self._place(scope, node.id)
        if (node.kind == "start" and not scope.outer) or not self._inboxes(node):
            return waiting
        received = self._place(scope, node.id, "received")
        for message in self._inboxes(node):
            self._add([waiting, message], [received])
        return received

    def _leave(
        self,
        scope: _Scope,
        node: Node,
        takes: list[int],
        *,
        step: str = "",
        also: Sequence[int] = (),
        named: bool = True,
    ) -> None:
        """Passes the node, and gives a token to each flow of any one of its choices."""
        choices, path = self._choices(node), (node.id,) if named else ()
        gives = [*also, *self._outboxes(node)]
        if len(choices) > 1 and step:
            passed = self._place(scope, node.id, "passed")
            self._add(takes, [*gives, passed], step=step, path=path)
            takes, gives, step, path = [passed], [], "", ()
        for flows in choices:
            targets = [self._place_at_end(scope, flow) for flow in flows]
            self._add(takes, [*gives, *targets], step=step, path=(*path, *(flow.id for flow in flows)))

    def _choices(self, node: Node) -> list[list[Flow]]:
        """Returns each set of outgoing flows that can get a token together."""
        flows = self._model.outgoing[node.id]
        if node.kind == "parallel" or len(flows) < 2:
            return [flows]
        if node.kind in ("exclusive", "event_based"):
            return [[flow] for flow in flows]
        default = [flow for flow in flows if flow.default]
        others = [flow for flow in flows if not flow.default]
        optional = [flow for flow in others if flow.conditional]
        # A default means nothing without conditions beside it, but ARIS exports it and leaves them out.
        if node.kind == "inclusive" or (default and not optional):
            optional = others
        always = [flow for flow in others if flow not in optional]
        return [chosen for some in _subsets(optional, node) if (chosen := [*always, *(some or default)])]

    def _finish_inclusive_joins(self) -> None:
        """As BPMN defines it, a join waits for each token that can reach an empty incoming flow but no filled one."""
        for scope, incoming, drafts in self._inclusive_joins:
            own = set(map(id, drafts))
            backward = _arcs((draft for draft in self._drafts if id(draft) not in own), scope, backward=True)
            upstream = {place: _reachable(place, backward) for place in incoming}
            for draft in drafts:
                filled = draft.transition.takes
                awaited = {source for place in incoming if place not in filled for source in upstream[place]}
                awaited = awaited.difference(*(upstream[place] for place in filled))
                draft.transition = replace(draft.transition, inhibitors=frozenset(awaited))

    def _finish_repeating_boundaries(self) -> None:
        """A boundary event that does not interrupt fires again only when its last token is gone, to keep them few."""
        for scope, caught, draft in self._repeating_boundaries:
            inhibitors = draft.transition.inhibitors | _reachable(caught, _arcs(self._drafts, scope))
            draft.transition = replace(draft.transition, inhibitors=inhibitors)

    def _place(self, scope: _Scope, element: str, purpose: str = "waiting") -> int:
        if (element, purpose) not in scope.places:
            scope.places[element, purpose] = next(self._numbers)
        return scope.places[element, purpose]

    def _place_at_end(self, scope: _Scope, flow: Flow) -> int:
        joins = self._model.nodes[flow.target].kind in ("parallel", "inclusive")
        return self._place(scope, flow.id, "arrived") if joins else self._place(scope, flow.target)

    def _inboxes(self, node: Node) -> list[int]:
        return [self._place(self._messages, flow.id) for flow in self._model.messages if flow.target == node.id]

    def _outboxes(self, node: Node) -> list[int]:
        return [self._place(self._messages, flow.id) for flow in self._model.messages if flow.source == node.id]

    def _add(
        self,
        takes: Iterable[int],
        gives: Iterable[int],
        *,
        inhibitors: Iterable[int] = (),
        waits_for: Sequence[_Scope] = (),
        ends: Sequence[_Scope] = (),
        step: str = "",
        path: tuple[str, ...] = (),
    ) -> _Draft:
        if len(self._drafts) == MAX_TRANSITIONS:
            raise ModelError(f"it has more than {MAX_TRANSITIONS:,} ways to pass its elements. Use a part of it")
        transition = Transition(
            dict(Counter(takes)), dict(+Counter(gives)), frozenset(inhibitors), step=step, path=path
        )
        self._drafts.append(_Draft(transition, waits_for, ends))
        return self._drafts[-1]


def _finished(draft: _Draft) -> Transition:
    inhibitors = draft.transition.inhibitors.union(*(scope.all_places() for scope in draft.waits_for))
    resets = frozenset[int]().union(*(scope.all_places() for scope in draft.ends))
    return replace(draft.transition, inhibitors=inhibitors, resets=resets)


def _subsets(flows: Sequence[T], node: Node) -> Iterator[tuple[T, ...]]:
    if len(flows) > MAX_INCLUSIVE_FLOWS:
        raise ModelError(f"{node} has over {MAX_INCLUSIVE_FLOWS} flows that can be combined freely. Split it in two")
    return (some for size in range(len(flows) + 1) for some in combinations(flows, size))


def _arcs(drafts: Iterable[_Draft], scope: _Scope, *, backward: bool = False) -> dict[int, set[int]]:
    """Returns the scope's own places to which a token can go from each, or from which it can come."""
    own, arcs = set(scope.places.values()), defaultdict[int, set[int]](set)
    for draft in drafts:
        takes, gives = own.intersection(draft.transition.takes), own.intersection(draft.transition.gives)
        for place in gives if backward else takes:
            arcs[place] |= takes if backward else gives
    return arcs


def _reachable(start: int, arcs: dict[int, set[int]]) -> frozenset[int]:
    found, waiting = {start}, [start]
    while waiting:
        new = arcs.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return frozenset(found)
