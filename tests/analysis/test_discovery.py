import itertools
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from tests.mixtures import RECIPES, Mixture, Recipe, f1, suggested_and_found
from tracemill.analysis.desktop.discovery.actions import Actions
from tracemill.analysis.desktop.discovery.patterns import ANYTHING, NUMBER, ValuePattern, generalize
from tracemill.analysis.desktop.discovery.routines import find_routines


def instances(events, *, taken=()):
    """The spans that discovery finds, one list for each task, without the cost of a project."""
    session = events["SessionId"].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
    is_taken = np.zeros(len(events), bool)
    for first, last in taken:
        is_taken[first : last + 1] = True
    fits = find_routines(Actions(events), session, 2.0 * np.arange(len(events)), is_taken)
    return [list(zip(fit.instances.first.tolist(), fit.instances.last.tolist(), strict=True)) for fit in fits]


@pytest.mark.parametrize("name", RECIPES)
def test_the_tasks_of_a_mixture_are_found(name):
    mixture = Mixture(RECIPES[name], seed=200)
    assert f1([span for task in instances(mixture.table()) for span in task], mixture.spans) >= 0.9


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("titles_only", [False, True])
def test_aimless_activity_gives_no_suggestion(seed, titles_only):
    assert instances(Mixture(Recipe(tasks=0, people=3, titles_only=titles_only), seed).table()) == []


def test_what_is_defined_already_is_not_found_again():
    mixture = Mixture(RECIPES["four tasks"], seed=200)
    known, *others = instances(mixture.table())
    assert sorted(instances(mixture.table(), taken=known)) == sorted(others)


def test_a_rule_is_changed_so_that_it_keeps_out_of_a_defined_task():
    mixture = Mixture(Recipe(tasks=1, instances=40, slips=0), seed=200)
    first, _ = mixture.spans[7]
    (found,) = instances(mixture.table(), taken=[(first, first)])
    assert len(found) == 40 and not any(start <= first <= end for start, end in found)


def test_a_single_task_with_several_endings_is_one_task():
    mixture = Mixture(RECIPES["one task"], seed=213)
    (found,) = instances(mixture.table())
    assert f1(found, mixture.spans) >= 0.95


def clicks(steps):
    rows = [{"ActiveWindow": title, "TargetElementName": control} for title, control in steps]
    return pa.Table.from_pylist([{"SessionId": "s", "EventType": "Left click", **row} for row in rows])


def windows(steps):
    actions = Actions(clicks(steps))
    return {str(actions.patterns(action)["ActiveWindow"]) for action in range(len(actions))}


def test_regular_customers_are_one_window_but_workbooks_that_lead_to_different_work_are_not():
    names = Random(1).choices(("Quillon", "Xanthe & Sons", "Vesper"), k=30)
    same = [(f"Customer {name} - CRM", control) for name in names for control in "abcdefghij"]
    assert windows(same) == {"Customer … - CRM"}
    forms = [[(f"{name} - Excel", "A1"), *(("Form", name + field) for field in "abcdefghij")] for name in names]
    assert windows(itertools.chain(*forms)) == {"Form", *(f"{name} - Excel" for name in names)}


def test_a_task_that_begins_by_picking_a_customer_is_one_task():
    names = Random(1).choices(("Quillon", "Xanthe", "Vesper"), k=45)
    (found,) = instances(clicks(("CRM", control) for name in names for control in (name, *"abcdefg")))
    assert f1(found, [(first, first + 7) for first in range(0, 45 * 8, 8)]) == 1


def test_suggested_rules_give_exactly_their_instances_and_do_not_overlap(scratch):
    mixture = Mixture(RECIPES["regular customers in titles"], seed=201)
    suggested, found = suggested_and_found(scratch.folder, mixture.table())
    assert len(suggested) == 4 and len(found) == sum(task["instances"] for task in suggested)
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


def test_careless_work_that_defeats_the_strict_search_is_searched_again():
    mixture = Mixture(RECIPES["careless work"], seed=402)
    assert f1([span for task in instances(mixture.table()) for span in task], mixture.spans) >= 0.9
