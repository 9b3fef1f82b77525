import itertools

import numpy as np
import pytest

from tests.mixtures import RECIPES, Mixture, Recipe, f1, suggested_and_found
from tracemill.analysis.desktop.discovery.actions import Actions
from tracemill.analysis.desktop.discovery.patterns import ANYTHING, NUMBER, ValuePattern, generalize
from tracemill.analysis.desktop.discovery.routines import find_routines


def instances(mixture, *, taken=()):
    """The spans that discovery finds, one list for each task, without the cost of a project."""
    events = mixture.table()
    session = events["SessionId"].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
    is_taken = np.zeros(len(events), bool)
    for first, last in taken:
        is_taken[first : last + 1] = True
    fits = find_routines(Actions(events), session, 2.0 * np.arange(len(events)), is_taken)
    return [list(zip(fit.instances.first.tolist(), fit.instances.last.tolist(), strict=True)) for fit in fits]


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "careless work"])
def test_the_tasks_of_a_mixture_are_found(name):
    mixture = Mixture(RECIPES[name], seed=200)
    assert f1([span for task in instances(mixture) for span in task], mixture.spans) >= 0.9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("titles_only", [False, True])
def test_aimless_activity_gives_no_suggestion(seed, titles_only):
    assert instances(Mixture(Recipe(tasks=0, people=3, titles_only=titles_only), seed)) == []


def test_what_is_defined_already_is_not_found_again():
    mixture = Mixture(RECIPES["four tasks"], seed=200)
    known, *others = instances(mixture)
    assert sorted(instances(mixture, taken=known)) == sorted(others)


def test_suggested_rules_give_exactly_their_instances_and_do_not_overlap(scratch):
    mixture = Mixture(RECIPES["ten people, with mail and chat"], seed=200)
    suggested, found = suggested_and_found(scratch.folder, mixture.table())
    assert len(suggested) == 5 and len(found) == sum(task["instances"] for task in suggested)
    assert f1(found, mixture.spans) >= 0.95
    found.sort()
    assert all(earlier[1] < later[0] for earlier, later in itertools.pairwise(found))
    assert sum(task["total_seconds"] for task in suggested) == sum(2 * (last - first) for first, last in found)


def test_rare_names_in_a_title_become_a_wildcard():
    titles = [f"Customer {name} - CRM" for name in ("Alpha", "Beta", "Gamma", "Delta", "Omega")]
    patterns = generalize([*titles, "Inbox"], [True] * 5 + [False], least=5)
    assert patterns == [f"Customer {ANYTHING} - CRM"] * 5 + ["Inbox"]


@pytest.mark.parametrize(
    ("pattern", "test"),
    [
        ("Save", "Save"),
        ("", {"is_empty": True}),
        (f"Customer {ANYTHING} - CRM", {"starts_with": "Customer ", "ends_with": " - CRM"}),
        (f"Order {NUMBER} (new)", {"matches": r"^Order \d+ \(new\)$"}),
        (f"Order {NUMBER} {ANYTHING}", {"matches": r"^Order \d+ "}),
    ],
)
def test_a_pattern_becomes_the_simplest_test_of_a_rule(pattern, test):
    assert ValuePattern(pattern).test() == test
