"""A task's steps, score and yearly savings, on runs that can be worked out by hand."""

from dataclasses import replace
from datetime import date

import duckdb
import pytest

from tracemill.analysis.desktop.automation.places import Place, places_of
from tracemill.analysis.desktop.automation.profile import profile_of
from tracemill.analysis.desktop.automation.savings import Recording, Usage, project_year, usage_of
from tracemill.analysis.desktop.automation.steps import Step, read_run
from tracemill.analysis.desktop.totals import Scope
from tracemill.analysis.formatting import estimate
from tracemill.pipelines.taskmining.settings import Savings

NAMES = ("Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo")


def event(kind, application="CRM", control=None, seconds=2, **cells):
    named = {"EventType": kind, "Application": application, "TargetElementName": control}
    return {"UserId": "one", "ActiveSeconds": seconds, **named, **cells}


def click(control, application="CRM", **cells):
    return event("Left click", application, control, **cells)


def keys(command, application="CRM"):
    return event("Keyboard command", application, KeyboardCommand=command)


def profile(runs, min_group=1):
    return profile_of(list(map(read_run, runs, places_of(runs))), min_group)


def test_keys_copy_between_the_controls_that_were_clicked_and_time_is_split_by_work():
    def run(row):
        return [
            *(click(f"B{row}", "Excel"), keys("STRG+C", "Excel"), event("Clipboard changed", "Excel")),
            *(
                event("Active window changed"),
                click("氏名"),
                keys("CTRL+V"),
                event("Paste from clipboard", "CRM", "氏名"),
            ),
            *(event("Element changed", "CRM", "氏名"), click("備考"), event("Entered text", seconds=20)),
            *(event("Mouse wheel", seconds=17), click("保存", seconds=999)),
        ]

    found = profile([run(row) for row in range(4)])
    cell, name = Place("Excel", control="B#"), Place("CRM", control="氏名")
    assert [use.step for use in found.steps] == [
        Step("copy", name, source=cell),
        Step("type", Place("CRM", control="備考")),
        Step("click", Place("CRM", control="保存")),
    ]
    assert [use.times for use in found.steps] == [1, 1, 1]
    assert found.work == pytest.approx({"copying": 14 / 55, "clicking": 9 / 55, "typing": 20 / 55, "reading": 12 / 55})
    assert (found.likeness, found.automation, found.warnings) == (1, 0.42, [])


def test_a_clipboard_that_knows_no_window_copies_from_the_cell_that_was_selected():
    run = [event("getCell", "Excel", "A2"), event("copy", "Clipboard"), event("paste", control="Name")]
    (use,) = profile([run] * 3).steps
    assert use.step == Step("copy", Place("CRM", control="Name"), source=Place("Excel", control="A2"))


def test_a_field_that_changes_without_a_paste_was_typed_before():
    found = profile([[click("Note", seconds=30), event("editField", control="Note", seconds=0), click("Save")]] * 3)
    assert (found.work["typing"], found.automation) == (1, 0)


def test_a_loop_is_alike_and_a_detour_or_another_order_is_not():
    def runs(*paths):
        return [list(map(click, path)) for path in paths]

    assert profile(runs("abc", "abbc", "abbbbc")).likeness == 1
    assert profile(runs("abc", "abc", "abc", "cba")).likeness == pytest.approx((3 + 1 / 3) / 4)
    found = profile(runs(*["abc"] * 6, *["abxc"] * 3, "ac"))
    assert found.likeness == pytest.approx((6 + 3 * 6 / 7 + 4 / 5) / 10)
    (detour,) = found.exceptions
    assert (detour.step.place.control, detour.share, detour.after) == ("x", 0.3, 2)
    variants = [(one.share, one.added, one.skipped) for one in found.variants]
    assert variants == [(0.6, [], []), (0.3, [detour.step], []), (0.1, [], [2])]


def test_steps_of_too_few_people_are_scored_but_not_listed():
    runs = [[click(control, UserId=name) for control in "ab"] for name in NAMES]
    runs += [[click(control, UserId="Ada") for control in "axb"]] * 4
    whole, limited = profile(runs), profile(runs, min_group=2)
    assert (len(whole.exceptions), len(whole.variants)) == (1, 2)
    assert (limited.exceptions, len(limited.variants), limited.likeness) == ([], 1, whole.likeness)


@pytest.mark.parametrize(
    "telling",
    [
        lambda n: click("Open", ActiveWindow=f"Customer {NAMES[n]} - CRM"),
        lambda n: click("Open", ActiveWindow=f"Customer {NAMES[n > 6]} - CRM"),
        lambda n: click("Open", URL=f"https://crm.example/{NAMES[n % 3]}?owner=Ada"),
        lambda n: click("Open", "Teams", ActiveWindow="Chat | Ada"),
        lambda n: click(NAMES[n % 3]),
        lambda n: click("Ada", TargetElementType="ListItem"),
        lambda n: click("Ada", "Slack", ActiveWindow="Ada - Slack") if n < 4 else click("Open"),
        lambda n: event("Entered text", "CRM", "Search for Ada", EnteredText="ada", ActiveWindow="Ada - CRM"),
    ],
)
def test_names_in_titles_and_controls_are_left_out(telling):
    found = profile([[click("New"), telling(n), click("Save")] for n in range(10)])
    assert "Save" in repr(found)
    assert [name for name in NAMES if name in repr(found)] == []


def test_a_frequent_customer_does_not_make_a_second_window():
    found = profile([[click("Open", ActiveWindow=f"Order {n} of {NAMES[n > 5]} - CRM")] for n in range(10)])
    assert ([use.step.place.title for use in found.steps], found.likeness) == (["Order # of … - CRM"], 1)


@pytest.mark.parametrize(
    ("run", "warning"),
    [
        ([event("Active window changed"), event("Active window changed", "Excel")], "only windows"),
        ([event("Eingabe"), click("Save")], "50% of the events are of types"),
        ([click("Save")], "no active time"),
    ],
)
def test_a_score_on_thin_events_has_a_warning(run, warning):
    (given,) = profile([run] * 3).warnings
    assert warning in given


MONTH = Recording(20, date(2024, 4, 1), date(2024, 4, 26), people=10, people_a_day=9, hours_a_person_day=6)
USAGE = Usage(400, 10, median_seconds=200, total_seconds=90_000, active_seconds=72_000, busiest_day_share=0.1)


def test_a_year_has_as_much_on_each_working_day_as_the_recording():
    year = project_year(USAGE, 0.8, MONTH, Savings(hourly_rate=50, hours_per_fte=1600))
    assert vars(year) == {
        "instances": 5000,
        "hours": 250,
        "saved_hours": 200,
        "saved_fte": 0.125,
        "saved_money": 10_000,
        "warnings": [],
    }
    assert project_year(USAGE, 0.8, MONTH, Savings()).saved_money is None
    assert list(map(estimate, (12345.6, 0.1249, 0.001, 0))) == ["12,300", "0.12", "<0.01", "0"]


def test_the_time_in_overlong_instances_is_measured():
    instances = """
        select 'one' as UserId, 1 as Day, seconds as DurationSeconds, seconds as ActiveSeconds
        from unnest([10, 10, 10, 50, 120]) t(seconds)"""
    with duckdb.connect() as db:
        scope = Scope(published=None, db=db, pipeline="desk", zone="UTC", min_group=1)
        assert usage_of(scope, instances).overlong_share == 0.6


@pytest.mark.parametrize(
    ("recording", "usage", "warning"),
    [
        ({"days": 5, "last_day": date(2024, 4, 5)}, {}, "only 5 working days"),
        ({"last_day": date(2024, 9, 30)}, {}, "20 working days in a span of 183"),
        ({"days": 26}, {}, "26 of 26 days"),
        ({"hours_a_person_day": 1}, {}, "only 1.0 active hours"),
        ({"people_a_day": 2}, {}, "2.0 of the 10 people"),
        ({}, {"instances": 8}, "only 8 instances"),
        ({}, {"busiest_day_share": 0.6}, "60% of the task's time fell on one day"),
        ({}, {"overlong_share": 0.4}, "40% of the task's time is in instances of over five times"),
    ],
)
def test_a_year_from_a_thin_recording_has_a_warning(recording, usage, warning):
    (given,) = project_year(replace(USAGE, **usage), 1, replace(MONTH, **recording), Savings()).warnings
    assert warning in given
