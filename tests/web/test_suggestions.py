"""Suggested tasks and their savings, by command, route, page and document."""

import json
from datetime import date
from random import Random

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.scratch import Scratch
from tests.serving import Server
from tests.web.test_desktop import fetch, rows, words, work
from tracemill.analysis.desktop import suggestions
from tracemill.errors import SettingsError
from tracemill.pipelines.taskmining.rules.settings import id_of

SETTINGS = """
    pipelines:
      desk:
        type: taskmining
        privacy: {min_group: 3, keep_text: true}
      defined:
        type: taskmining
        privacy: {min_group: 3, keep_text: true}
        tasks:
          Enter: {start: {TargetElementName: Next row}, end: {TargetElementName: <b>Save</b>}}
      focus: {type: taskmining}
      waiting: {type: taskmining}
"""
SHARED, OWN = "Excel to crm: <b>Save</b>", "payroll: Approve"
CUSTOMERS = ("Quillon", "Zephyrine", "Xanthe", "Ysolde", "Wystan", "Vesper")


def click(process, title, control, seconds=2):
    return seconds, process, title, {"EventType": "Left click", "TargetElementName": control}


def working_days():
    """On two days, three clerks each enter 6 customers in 20 s, half of it typing. One also approves 6 payments."""
    chance = Random(1)

    def aimless():
        return [click(f"tool{chance.randrange(9)}", "Tool", chance.choice("abcdef"), 20) for _ in range(5)]

    for day in (1, 2):
        for clerk in range(3):
            steps = []
            for customer in CUSTOMERS:
                form, copied = f"New customer {customer}", {"ClipboardText": customer, "TargetElementId": "B7"}
                steps += [
                    click("excel", "Leads.xlsx - Excel", "Next row"),
                    (2, "excel", "Leads.xlsx - Excel", {"EventType": "Copy to clipboard", **copied}),
                    click("crm", form, "Name"),
                    (2, "crm", form, {"EventType": "Keyboard command", "KeyboardCommand": "CTRL+V"}),
                    click("crm", form, "Note"),
                    (10, "crm", form, {"EventType": "Entered text", "EnteredText": "owes us money"}),
                    click("crm", form, "<b>Save</b>"),
                    *aimless(),
                ]
                if clerk == 0:
                    controls = ("Open", "Details", "Check", "Sign", "Confirm", "Approve")
                    steps += [*(click("payroll", "Payments", control) for control in controls), *aimless()]
            yield from work(f"clerk{clerk}", f"2024-05-0{day}T08:00", *steps)
    yield from work("clerk0", "2024-05-05T08:00", *aimless())  # A Sunday's few minutes make no working day.


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("suggestions") / "acme")
    scratch.configure(SETTINGS)
    with scratch.open() as project:
        for name in ("desk", "defined"):
            project.append_events(name, list(working_days()))
        project.append_events("focus", list(work("clerk0", "2024-05-01T08:00", (9, "mail", "A"), (9, "crm", "B"))))
        project.run("desk", "defined", "focus")
    with Server(scratch) as server:
        server.scratch = scratch
        server.admin, server.viewer = server.caller("admin"), server.caller("viewer")
        for caller in (server.admin, server.viewer):
            caller.base_url = f"{server.url}/rooms/acme/desktop/"
        yield server


def suggested(site, caller, **query):
    return caller.get(f"{site.url}/api/v1/acme/pipelines/desk/suggestions", params=query)


def test_the_command_gives_rules_and_savings(site):
    shared, own = json.loads(site.scratch.cli("suggest", "desk", "--format", "json", "--hourly-rate", "40").stdout)
    assert (own["name"], own["instances"], own["people"], own["automation"]) == (OWN, 12, 1, 1)
    expected = {"name": SHARED, "instances": 36, "people": 3, "median_seconds": 20, "total_seconds": 720}
    expected |= {"automation": 0.5, "recorded_days": 2, "hours_per_year": 25, "saved_money_per_year": 500}
    assert {key: shared[key] for key in expected} == expected
    printed = site.scratch.cli("suggest", "desk").stdout
    assert f'"{SHARED}": {json.dumps(shared["rule"])}' in printed
    assert printed.count("warning: The recording has only 2 working days") == 1
    assert f"warning: {OWN}: The task has only 12 instances" in printed


def test_with_nothing_found_it_says_so_and_what_clicks_would_add(site):
    result = site.scratch.cli("suggest", "focus", "--format", "json")
    assert json.loads(result.stdout) == []
    for told in (result.stderr, words(fetch(site.admin, "suggestions", "focus"))):
        assert "No repeated task that lacks a rule was found in 2 events" in told
        assert "With clicks and keys" in told
    assert "has not published a run yet" in words(fetch(site.admin, "suggestions", "waiting"))


def test_clicks_without_controls_and_overlaps_have_their_own_notes(site):
    with site.scratch.open() as project, project._desktop("focus") as scope:
        found = suggestions.Search([{}], 9, has_controls=False, has_input=True, overlaps=True)
        overlap, controls = suggestions._notes(scope, found)
    assert "counts twice" in overlap and "do not name the button" in controls


def test_a_search_is_remembered_until_the_run_or_the_rules_change(site, monkeypatch):
    searches = []
    monkeypatch.setattr(suggestions, "_search", lambda *_: searches.append(1) or suggestions.Search([], 0, False))
    with site.scratch.open() as project:

        def count(rules):
            with project._desktop("defined") as scope:
                suggestions.search(scope, rules)
            return len(searches)

        rules = project.settings.task_mining("defined").model_copy(update={"tasks": {}})
        assert [count(rules), count(rules.assuming(hourly_rate=9))] == [1, 1]
        changed = rules.model_copy(update={"tasks": {"Other": project.settings.task_mining("defined").tasks["Enter"]}})
        assert count(changed) == 2
        project.run("defined", full=True)
        assert count(changed) == 3


def test_a_viewer_gets_no_small_group_and_no_rule_and_an_admin_is_audited(site):
    own = fetch(site.admin, "suggestions").xpath("//a[@download]/@href")[1]
    assert ["rule" in task for task in suggested(site, site.admin).json()["tasks"]] == [True, True]
    assert [(task["name"], "rule" in task) for task in suggested(site, site.viewer).json()["tasks"]] == [
        (SHARED, False)
    ]
    page = fetch(site.viewer, "suggestions", hourly_rate=40)
    assert [words(name) for name in page.xpath("//section/header//h2")] == [SHARED]
    assert [text for text in ("payroll", "rule editor", "Save for everyone") if text in words(page)] == []
    assert [caller.get(site.url + own).status_code for caller in (site.admin, site.viewer)] == [200, 400]
    assert site.viewer.put("desk/savings", json={"hourly_rate": 1}).status_code == 403
    assert "No suggestions" in words(fetch(site.viewer, "suggestions", first_day=date(2024, 5, 3)))
    with site.scratch.open() as project:
        audited = project.sql("select detail from meta.audit where action = 'totals of any group size'")
    assert {"suggestions", "document"} <= set(audited["detail"].to_pylist())


def test_a_defined_task_is_worth_what_its_suggestion_was(site):
    page = fetch(site.viewer, "tasks", "defined", hourly_rate=40, currency="EUR")
    assert rows(page, "worth") == [["Enter", "0.50", "100%", "50%", "25", "12.5", "0.01", "500 EUR"]]
    assert "only 2 working days" in words(page)
    one_day = fetch(site.viewer, f"tasks/{id_of('Enter')}", "defined", last_day="2024-05-01", days_per_year=100)
    assert "Hours saved a year 5 of 10" in words(one_day)
    assert "18 instances by 3 people" in words(fetch(site.viewer, "suggestions", last_day="2024-05-01"))


@pytest.mark.parametrize("query", ["hourly_rate=-1", "hourly_rate=nan", "hourly_rate=4,5", "days_per_year=0"])
def test_an_impossible_assumption_is_refused_by_name(site, query):
    reply = site.viewer.get(f"desk/suggestions?{query}")
    assert reply.status_code == 400
    assert f"{query.partition('=')[0]} cannot be" in reply.text


@pytest.mark.parametrize(("pipeline", "task"), [("desk", SHARED), ("defined", "Enter")])
def test_the_document_has_the_steps_and_nothing_that_people_entered(site, tmp_path, pipeline, task):
    site.scratch.cli("export-task", pipeline, task, str(tmp_path / "task.html"))
    text = (tmp_path / "task.html").read_text(encoding="utf-8")
    document = html.fromstring(text)
    assert rows(document, "copies") == [["B7 in Excel: Leads.xlsx - Excel", "Name in crm: New customer …", "100%"]]
    assert [words(step) for step in document.xpath("//*[@id='steps']//li")][-2:] == [
        "Type into Note",
        "Click <b>Save</b>",
    ]
    assert [secret for secret in (*CUSTOMERS, "owes us", "clerk") if secret in text] == []
    assert document.xpath("//script | //link | //*[@src]") == []


def test_an_unknown_task_is_refused_with_a_hint(site, tmp_path):
    with site.scratch.open() as project, pytest.raises(SettingsError, match=OWN):
        project.export_task("desk", "payroll: Aprove", tmp_path / "task.html")


def test_an_admin_saves_a_rate_and_then_a_suggestion(site, visit):
    with visit(site) as page:
        page.goto("desktop/desk/suggestions")
        page.get_by_label("Cost of an hour").fill("40")
        page.keyboard.press("Tab")
        page.get_by_role("button", name="Save for everyone").click()
        expect(page.get_by_role("button", name="Save for everyone")).to_have_count(0)
        assert suggested(site, site.viewer).json()["tasks"][0]["saved_money_per_year"] == 500
        expect(page.locator("#reprocessing")).to_have_count(0)
        page.get_by_role("link", name="Open in the rule editor").first.click()
        expect(page.locator("#preview")).to_contain_text("36")
        page.get_by_role("button", name="Save", exact=True).click()
        page.wait_for_url("**/rules*")
    assert [task["name"] for task in suggested(site, site.admin).json()["tasks"]] == [OWN]
    site.scratch.configure(SETTINGS)
