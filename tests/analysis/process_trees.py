"""Random process trees, and what a diagram allows, worked out by playing tokens through it."""

from collections import Counter, defaultdict
from functools import cache

from tracemill.analysis.process.discovery.trees import Block


def random_tree(chance, activities, *, in_loop=False):
    """A tree of the kind that the miner is proven to find again: no step is optional, and no loop's body can start
    and end with the same activity."""
    if len(activities) == 1:
        return activities[0]
    operators = ["sequence", "choice", "parallel"] + ["loop"] * (len(activities) > 2)
    operator = "sequence" if in_loop else chance.choice(operators)
    at = chance.randint(1 + (operator == "loop"), len(activities) - 1)
    first = random_tree(chance, activities[:at], in_loop=operator == "loop")
    return Block(operator, (first, random_tree(chance, activities[at:])))


def random_trace(chance, tree):
    if not isinstance(tree, Block):
        return [tree] if tree else []
    if tree.operator == "choice":
        return random_trace(chance, chance.choice(tree.children))
    if tree.operator == "loop":
        trace = random_trace(chance, tree.children[0])
        while chance.random() < 0.4:
            trace += random_trace(chance, chance.choice(tree.children[1:])) + random_trace(chance, tree.children[0])
        return trace
    parts = [random_trace(chance, child) for child in tree.children]
    if tree.operator == "sequence":
        return [activity for part in parts for activity in part]
    trace = []
    while parts := [part for part in parts if part]:
        trace.append(chance.choice(parts).pop(0))
    return trace


def in_words(tree):
    """Writes a tree so that those that differ only in nesting, or in the order of branches, read the same."""
    if not isinstance(tree, Block):
        return tree or "-"

    def flat(operator, children):
        for child in children:
            yield from flat(operator, child.children) if getattr(child, "operator", "") == operator else [child]

    if tree.operator == "loop":
        words = [in_words(tree.children[0]), *sorted(map(in_words, flat("choice", tree.children[1:])))]
    else:
        words = list(map(in_words, flat(tree.operator, tree.children)))
    return f"{tree.operator}({' '.join(sorted(words) if tree.operator in ('choice', 'parallel') else words)})"


class TokenGame:
    """A state is the set of flows that hold a token."""

    def __init__(self, diagram):
        self.nodes = {node.id: node for node in diagram.nodes}
        self.targets = {flow.id: self.nodes[flow.target] for flow in diagram.flows}
        self.entering, self.leaving = defaultdict(set), defaultdict(set)
        for flow in diagram.flows:
            self.entering[flow.target].add(flow.id)
            self.leaving[flow.source].add(flow.id)
        (start,) = [node for node in diagram.nodes if node.kind == "start"]
        self.first = frozenset(self.leaving[start.id])
        self.moves = cache(lambda state: list(self._moves(state)))

    def _moves(self, state):
        for flow in state:
            node = self.targets[flow]
            taken = self.entering[node.id] if node.kind == "parallel" else {flow}
            ways = [{way} for way in self.leaving[node.id]] if node.kind == "exclusive" else [self.leaving[node.id]]
            for given in ways * (taken <= state):
                assert not given & (state - taken), "two tokens on one flow"
                yield node.name if node.kind == "task" else None, state - taken | given

    def reach(self, states, *, silently):
        found = list(states)
        seen = set(found)
        for state in found:
            new = {then for step, then in self.moves(state) if not (silently and step)} - seen
            seen |= new
            found += new
        return seen

    def allows(self, trace):
        states = self.reach({self.first}, silently=True)
        for activity in trace:
            after = {then for state in states for step, then in self.moves(state) if step == activity}
            states = self.reach(after, silently=True)
        return frozenset() in states

    def is_sound(self):
        states = self.reach({self.first}, silently=False)
        before = defaultdict(set)
        for state in states:
            for _, then in self.moves(state):
                before[then].add(state)
        can_end = [frozenset()]
        for state in can_end:
            can_end += before.pop(state, ())
        return set(can_end) == states and set().union(*states) == set(self.targets)


def variants(**counts):
    return Counter({tuple(trace): count for trace, count in counts.items()})
