import inspect
import sys
from collections import Counter
from random import Random

import pytest

from tests.analysis.process_trees import TokenGame, in_words, random_trace, random_tree, variants
from tests.scratch import Scratch
from tracemill.analysis.process.discovery import variants as reading
from tracemill.analysis.process.discovery.diagrams import diagram_of
from tracemill.analysis.process.discovery.follows import frequent_pairs
from tracemill.analysis.process.discovery.inductive_miner import mine
from tracemill.errors import QueryError, SettingsError


def random_log(chance):
    letters = "abcde"[: chance.randint(1, 5)]
    traces = (tuple(chance.choices(letters, k=chance.randint(1, 6))) for _ in range(chance.randint(1, 7)))
    return {trace: chance.choice((1, 1, 3, 20)) for trace in traces}


def test_every_model_is_sound_and_without_noise_allows_every_trace():
    chance = Random(1)
    for _ in range(80):
        log = random_log(chance)
        game = TokenGame(diagram_of(mine(log, 0)))
        assert game.is_sound(), log
        assert all(map(game.allows, log)), log
        noise = chance.choice((0.1, 0.2, 0.5, 1))
        assert TokenGame(diagram_of(mine(log, noise))).is_sound(), log
        assert mine(dict(reversed(log.items())), noise) == mine(log, noise)


def test_a_random_tree_is_found_again_and_its_diagram_allows_nothing_else():
    chance = Random(2)
    for _ in range(40):
        tree = random_tree(chance, "abcdefg"[: chance.randint(2, 7)])
        log = Counter(tuple(random_trace(chance, tree)) for _ in range(250))
        assert in_words(mine(log, 0)) == in_words(tree)
        if "loop" not in in_words(tree) and len(log) < 10:
            game = TokenGame(diagram_of(tree))
            others = {tuple(chance.sample("abcdefg"[: len(trace) + 1], len(trace))) for trace in list(log) * 5}
            others |= {trace[:-1] for trace in log}
            assert set(filter(game.allows, others)) <= set(log)


@pytest.mark.parametrize(
    ("log", "noise", "tree"),
    [
        (variants(abc=90, ac=10), 0, "sequence(a choice(- b) c)"),
        (variants(abc=80, ac=20), 0.2, "sequence(a b c)"),
        (variants(abc=79, ac=21), 0.2, "sequence(a choice(- b) c)"),
        (variants(abc=90, abbc=10), 0, "sequence(a loop(b -) c)"),
        (variants(abc=90, abbc=10), 0.2, "sequence(a b c)"),
        (variants(abcd=100, abcbd=1, acdb=1, dabc=1), 0.2, "sequence(a b c d)"),
        (variants(ab=50, cd=50, abcd=1, cdab=1), 0.2, "choice(sequence(a b) sequence(c d))"),
        (variants(a=1, ab=1, abc=1), 0, "sequence(a choice(- sequence(b choice(- c))))"),
        (variants(ab=1, abab=1), 0, "loop(sequence(a b) -)"),
        (variants(abcd=1, dacb=1, abdc=1, badc=1, cbad=1), 0, "parallel(a b c d)"),
    ],
)
def test_known_logs_give_known_trees(log, noise, tree):
    assert in_words(mine(log, noise)) == tree


def test_rare_steps_keep_their_place():
    log = variants(abcd=60, abxycd=10, abxy=1, dabc=1, abcdab=1)
    assert in_words(mine(log, 0.2)) == "sequence(a b choice(- sequence(x y)) c d)"


def test_only_the_way_by_which_a_step_is_mostly_reached_is_spared():
    pairs = Counter({("a", "b"): 100, ("b", "c"): 100, ("c", "d"): 100, ("a", "x"): 3, ("b", "x"): 2})
    pairs += Counter({("a", "y"): 3, ("b", "y"): 2, ("c", "y"): 2})
    assert set(frequent_pairs(pairs, 0.2)) == {("a", "b"), ("b", "c"), ("c", "d"), ("a", "x")}


def test_choices_that_end_together_share_a_gateway():
    diagram = diagram_of(mine(variants(a=1, ab=1, abc=1), 0))
    assert Counter(node.kind for node in diagram.nodes) == {"start": 1, "task": 3, "exclusive": 3, "end": 1}


def test_a_deep_tree_needs_no_deep_stack():
    steps = [f"step {number}" for number in range(50)]
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 30)
    try:
        diagram = diagram_of(mine({tuple(steps[:length]): 1 for length in range(1, 51)}, 0))
    finally:
        sys.setrecursionlimit(limit)
    assert TokenGame(diagram).allows(steps[:25])
    assert not TokenGame(diagram).allows(steps[:25] + steps[26:])


def test_open_cases_do_not_make_the_rest_optional():
    closed, still_open = variants(abcd=5, abd=1), variants(a=50, ab=50, axb=2, ay=1)
    assert reading.with_open_cases(closed, still_open) == variants(abcd=5, abd=1, axbcd=2, ay=1)
    assert reading.with_open_cases({}, still_open) == still_open


def test_a_filtered_log_has_its_own_model(shop):
    game = TokenGame(shop.discover(0).diagram)
    assert all(map(game.allows, shop.variants()["activities"].to_pylist()))
    model = shop.filter({"column": "region", "values": ["north"]}).discover(0)
    assert model.case_count == 2
    assert TokenGame(model.diagram).allows(["Create", "Pay"])
    assert not TokenGame(model.diagram).allows(["Create"])


def test_the_command_writes_what_the_api_gives(project, shop, tmp_path):
    Scratch(project.folder).cli("export", "shop", str(tmp_path / "model.bpmn"), "--noise", "0")
    assert (tmp_path / "model.bpmn").read_text("utf-8") == shop.discover(0).bpmn() != shop.discover(0.5).bpmn()
    with pytest.raises(SettingsError, match="only to a discovered model"):
        project.export("raw.shop", tmp_path / "log.parquet", noise=0.2)


@pytest.mark.parametrize("noise", [-0.1, 20, float("nan"), "0.2"])
def test_a_threshold_is_a_share(shop, noise):
    with pytest.raises(SettingsError, match="from 0 to 1"):
        shop.discover(noise)


def test_too_little_and_too_much_are_refused(shop, monkeypatch):
    with pytest.raises(QueryError, match="no case of shop"):
        shop.filter({"column": "amount", "low": 1000}).discover()
    monkeypatch.setattr(reading, "MAX_STEPS", 9)
    with pytest.raises(QueryError, match="10 steps in all"):
        shop.discover()
    monkeypatch.setattr(reading, "MAX_ACTIVITIES", 2)
    with pytest.raises(QueryError, match="has 3 activities"):
        shop.discover()
