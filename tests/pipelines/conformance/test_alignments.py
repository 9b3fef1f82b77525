"""Alignments are optimal, by a search that tries everything and by r4pm, and the same whatever else was aligned."""

import random
from collections import Counter, deque
from uuid import UUID

import pytest

from tests.pipelines.conformance.models import bpmn, loaded, pnml
from tracemill.errors import RunCancelledError, SettingsError
from tracemill.pipelines.eventlog.conformance import search
from tracemill.pipelines.eventlog.conformance.model import load_model
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings

ORDER = bpmn("start A and B and2 D end, and C and2")


def random_net(chance, special_arcs):
    """Any net at all, sound or not, with the graph of its markings. Its ends are markings that it can reach."""
    while True:
        transitions = []
        for _ in range(chance.randint(5, 9)):
            arcs = [
                (kind, p, chance.choice([1] * 9 + [2]))
                for kind in ("in", "out")
                for p in chance.sample(range(7), chance.choice([1, 1, 2]))
            ]
            arcs += [(kind, chance.randrange(7), 1) for kind in special_arcs if chance.random() < 0.25]
            transitions.append((chance.choice(["A", "B", "C", "D", None, None]), arcs))
        start = (1, 1, 1, 0, 0, 0, 0)
        graph = marking_graph(transitions, start)
        if graph and len(graph) > 5:
            return transitions, start, chance.sample([m for m in graph if any(m)], chance.choice([1, 1, 2])), graph


def marking_graph(transitions, start):
    graph, waiting = {}, [start]
    while waiting and len(graph) < 60:
        marking = waiting.pop()
        graph[marking] = []
        for label, arcs in transitions:
            if all(marking[p] >= n if kind == "in" else kind != "inhibitor" or not marking[p] for kind, p, n in arcs):
                after = list(marking)
                for wanted in ("in", "reset", "out"):
                    for _, p, n in (arc for arc in arcs if arc[0] == wanted):
                        after[p] = {"in": after[p] - n, "reset": 0, "out": after[p] + n}[wanted]
                graph[marking].append((label, tuple(after)))
        waiting += [after for _, after in graph[marking] if after not in graph]
    return None if waiting else graph


def least_cost(graph, start, finals, word):
    seen, queue = set(), deque([(0, 0, start)])
    while queue:
        cost, done, marking = queue.popleft()
        if done == len(word) and marking in finals:
            return cost
        if (done, marking) not in seen:
            seen.add((done, marking))
            queue.append((cost + 1, min(done + 1, len(word)), marking))
            for label, after in graph[marking]:
                if label is None:
                    queue.appendleft((cost, done, after))
                else:
                    queue.append((cost + 1, done, after))
                    if word[done : done + 1] == label:
                        queue.appendleft((cost, done + 1, after))
    return None


def can_end(graph, finals):
    found = set(finals)
    while more := {m for m in graph if m not in found and any(after in found for _, after in graph[m])}:
        found |= more
    return found


def as_model(transitions, start, finals):
    return loaded(pnml(transitions, dict(enumerate(start)), [dict(enumerate(final)) for final in finals]))


def words(chance, count):
    return ["".join(chance.choices("AABBCCDDE", k=chance.randint(0, 6))) for _ in range(count)]


def test_costs_are_those_of_a_search_that_tries_everything():
    chance, costs = random.Random(1), Counter()
    for _ in range(100):
        transitions, start, finals, graph = random_net(chance, ("inhibitor", "reset"))
        model = as_model(transitions, start, finals)
        assert model.shortest_run == least_cost(graph, start, finals, "")
        for word in words(chance, 6):
            for is_open, ends in ((False, finals), (True, can_end(graph, finals))):
                cost = len(model.align(word, is_open=is_open).deviations)
                assert cost == least_cost(graph, start, ends, word), (transitions, finals, word, is_open)
                costs[cost] += 1
    assert min(costs[cost] for cost in range(6)) > 10


def test_costs_are_those_of_r4pm():
    from r4pm import bindings

    def uuid(n):
        return str(UUID(int=n))

    def tokens(marking):
        return {uuid(place): count for place, count in enumerate(marking) if count}

    chance, unit_costs = random.Random(2), {"log_move_cost": 1, "model_move_cost": 1}
    options = {"cost_fn": unit_costs | {"silent_move_cost": 0, "sync_move_cost": 0}}
    for _ in range(20):
        transitions, start, finals, _ = random_net(chance, ())
        net = {
            "places": {uuid(p): {"id": uuid(p)} for p in range(7)},
            "transitions": {uuid(n): {"id": uuid(n), "label": label} for n, (label, _) in enumerate(transitions, 7)},
            "arcs": [
                {"from_to": {"type": "PlaceTransition", "nodes": [uuid(p), uuid(n)]}, "weight": weight}
                if kind == "in"
                else {"from_to": {"type": "TransitionPlace", "nodes": [uuid(n), uuid(p)]}, "weight": weight}
                for n, (_, arcs) in enumerate(transitions, 7)
                for kind, p, weight in arcs
            ],
            "initial_marking": tokens(start),
            "final_markings": [tokens(finals[0])],
        }
        model = as_model(transitions, start, finals[:1])
        for word in words(chance, 5):
            assert len(model.align(word).deviations) == bindings.align_trace(net, list(word), options)["cost"]


def test_an_alignment_does_not_depend_on_those_before_it():
    chance = random.Random(3)
    for _ in range(20):
        net, tried = random_net(chance, ("inhibitor", "reset"))[:3], words(chance, 10)
        forward, backward = as_model(*net), as_model(*net)
        assert [forward.align(word) for word in tried] == [backward.align(word) for word in reversed(tried)][::-1]


@pytest.mark.parametrize(
    ("word", "is_open", "deviations"),
    [
        ("ABBCD", False, [("extra", 3, "B")]),
        ("XACXD", False, [("extra", 1, None), ("extra", 4, "C"), ("skipped", 5, "B")]),
        ("AC", False, [("skipped", 3, "B"), ("skipped", 3, "D")]),
        ("AC", True, []),
        ("ACD", True, [("skipped", 3, "B")]),
    ],
)
def test_ties_go_to_the_explanation_that_people_expect(word, is_open, deviations):
    assert loaded(ORDER).align(word, is_open=is_open).deviations == deviations


def test_an_alignment_has_its_path_and_leaves_out_what_is_ignored():
    alignment = loaded(bpmn("start A xor B C end, xor D E1 E2 C"), ignore=["x", "a"]).align("XAYC")
    assert alignment.path == ["start", "start-A", "A", "A-xor", "xor", "xor-B", "B", "B-C", "C", "C-end", "end"]
    assert alignment.event_elements == [None, None, None, "C"]
    assert alignment.deviations == [("extra", 3, None), ("skipped", 4, "B")]
    assert alignment.fitness == 1 - 2 / (2 + 2)


def test_an_exact_name_wins_over_one_that_differs_in_case():
    model = loaded(bpmn("start Pay PAY end"))
    assert [len(model.align(case.split()).deviations) for case in ("Pay PAY", "PAY Pay", "pay pay")] == [0, 2, 0]


def test_wide_parallel_models_take_few_states(monkeypatch):
    monkeypatch.setattr(search, "MAX_STATES", 20_000)
    steps = [a + b for a in "ABC" for b in "ABCDEFGH"]
    branches = (f"and xor{n} {step} xor10{n} and2, xor{n} xor10{n}" for n, step in enumerate(steps))
    model = loaded(bpmn(f"start and, {','.join(branches)}, and2 Z end"))
    assert model.align([*steps[::-2], steps[-1]]).deviations == [("extra", 13, "AB"), ("skipped", 14, "Z")]


def test_a_model_that_makes_tokens_without_end_hits_the_limit_or_is_cancelled(monkeypatch):
    endless = pnml([(None, [("in", 0, 1), ("out", 0, 1), ("out", 1, 1)])], {0: 1}, [{0: 1, 1: 10**8}])
    calls = iter(range(100))

    def checkpoint():
        if next(calls, None) is None:
            raise RunCancelledError

    with pytest.raises(RunCancelledError):
        load_model(endless.encode(), ModelSettings(file="m"), checkpoint=checkpoint)
    monkeypatch.setattr(search, "MAX_STATES", 2_000)
    with pytest.raises(SettingsError, match="no way to its end was found within the limit"):
        loaded(endless)
