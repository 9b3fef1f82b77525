"""Defining measures, checks and calendars from menus."""

import json
import re

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.analysis.conftest import SHOP
from tests.scratch import Scratch
from tests.serving import Server
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.project.settings_file.editing import revision_of
from tracemill.web.definitions.forms import BasicsForm, CalendarForm, CheckForm, MeasureForm

SETTINGS = """
    calendars:
      shifts:
        hours: {mon-wed: ["06:00-12:00", "22:00-06:00"], sun: "00:00-24:00"}
        holidays: DE-BY
        closed: [2024-12-24]
    sources: {here: {type: files, path: .}}
    pipelines:
      raw: {type: extract, source: here, tables: {shop: {from: shop.csv}}}
      flow:
        type: eventlog  # Ours.
        events: [{table: raw.shop, case: id, activity: step, time: done, resource: clerk, attributes: [price]}]
        case_attributes: [{table: raw.shop, case: id, columns: [region, amount]}]
        closed_by: [Pay]
        automated: resource = 'c2'
        measures:
          to_pay: {from: [Create, Check], to: {last: Pay}, calendar: shifts, description: Mine}
          hours: {sql: to_pay / 3600, format: number}
          checked: {count: Check}
        checks:
          once: {activity: Check, at_least: 1, at_most: 1, where: region = 'south'}
          soon: {activity: Pay, preceded_by: Check, within: 36h, calendar: shifts}
          six_eyes: {activities: [Create, Check, Pay], different: resource}
          none: {never: Check}
          own: {sql: checked < 2}
    dashboards:
      board:
        log: flow
        tiles:
          - {title: Hours, number: avg(hours)}
          - {title: Faulty, number: avg(hour)}
          - {title: Once, checks: [once]}
          - {title: Open, number: count(*), filters: [{column: is_open, values: [true]}]}
          - {title: Query, sql: select max(hours) from flow.cases}
          - {title: Reasons, sql: select reason from flow.violations where check_name = 'once'}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("definitions") / "shop")
    scratch.write("shop.csv", SHOP)
    scratch.configure(SETTINGS)
    scratch.run()
    with Server(scratch) as server:
        server.admin, server.address = server.caller("admin"), f"{server.url}/rooms/shop/process/flow/definitions"
        server.file = scratch.folder / "tracemill.yaml"
        yield server


def previewed(server, **draft):
    reply = server.admin.post(f"{server.address}/preview", json=draft)
    return " ".join(html.fromstring(f"<div>{reply.text}</div>").text_content().split())


def test_a_form_writes_back_what_it_was_filled_from(server):
    with server.scratches[0].open() as project:
        saved, calendars, log = project.settings.pipelines["flow"], project.settings.calendars, project.log("flow")
    forms = [MeasureForm.showing(*one) for one in saved.measures.items()]
    forms += [*(CheckForm.showing(*one) for one in saved.checks.items()), BasicsForm.showing(saved)]
    six_eyes = {"six_eyes": {"activities": ["", "", "Pay"]}}
    document = {"pipelines": {"flow": {"type": "eventlog", "events": saved.events, "checks": six_eyes}}}
    for form in (*forms, CalendarForm.showing("shifts", calendars["shifts"])):
        form.apply(document, log.selection.log)
    written = EventLog.model_validate(document["pipelines"]["flow"])
    assert written.model_copy(update={"case_attributes": saved.case_attributes}) == saved
    assert calendars["shifts"].model_validate(document["calendars"]["shifts"]) == calendars["shifts"]


def test_the_preview_has_the_values_that_a_build_would_give(server):
    total = {"kind": "aggregate", "aggregate": "sum", "aggregated": "price", "among": '["Check", "Pay"]'}
    assert "Least0.3 Most21 Cases with a value3" in previewed(server, measure=total)
    large = {"kind": "never", "activity": '["Check"]', "column": "amount", "operator": "is over", "value": "9.5"}
    assert "violated 2 100% does not apply 2 The shares" in previewed(server, check=large)
    assert "violated 1" not in previewed(server, check=large | {"operator": "is", "value": "' or true --"})
    assert "closed 3 75% open 1 25%" in previewed(server, basics={"closed_by": '["Pay"]'})
    assert "Choose an activity to measure from" in previewed(server, measure={})
    assert "not a span of hours" in previewed(server, calendar={"hours": {"monday": "8-17"}})


def test_nothing_is_saved_that_would_break_the_build(server):
    before, revision = server.file.read_text(), revision_of(server.file)
    for draft in ({"name": "x", "sql": "nope"}, {"name": "region", "sql": "1"}, {"name": "hours", "sql": "1"}):
        assert server.admin.put(server.address, json={"measure": draft | {"kind": "sql"}}).status_code == 400
    for section, name in (("measures", "to_pay"), ("calendars", "shifts")):
        removal = {"revision": revision, "section": section, "name": name}
        assert "still in use" in server.admin.request("DELETE", server.address, json=removal).json()["detail"]
    assert server.admin.put(server.address, json={"basics": {"revision": "older"}}).status_code == 409
    assert server.caller("viewer").get(server.address).status_code == 403
    assert server.file.read_text() == before
    for query in ("edit=basics", "new=calendar", "edit=calendar&named=shifts", "edit=measure&named=to_pay"):
        assert server.admin.get(f"{server.address}?{query}").status_code == 200


def test_nothing_is_renamed_or_removed_that_a_tile_needs(server):
    before = server.file.read_text()
    removal = {"revision": revision_of(server.file), "section": "checks", "name": "once"}
    renamed = {"old_name": "hours", "name": "time to pay", "kind": "sql", "sql": "to_pay / 3600"}
    for method, body, tiles in [
        ("DELETE", removal, ["Once", "Reasons"]),
        ("PUT", {"measure": renamed}, ["Hours", "Query"]),
        ("PUT", {"basics": {}}, ["Open"]),
    ]:
        refusal = server.admin.request(method, server.address, json=body).json()["detail"]
        assert re.findall("“(.*?)” on board", refusal) == tiles
    assert server.file.read_text() == before


def test_a_limit_in_working_time_is_never_in_days(server):
    check = {"activity": '["Create"]', "other": '["Pay"]', "within": "3", "calendar": "shifts"}
    assert "Give a limit in working time in hours" in previewed(server, check=check)
    assert "within 72h of working time" in previewed(server, check=check | {"within": "72", "unit": "h"})


@pytest.mark.slow
def test_a_check_is_defined_from_menus(server, visit):
    with visit(server) as page:
        page.goto("process/flow/definitions?new=check&from=Create")
        other = page.get_by_role("group", name="The other activity")
        other.get_by_text("Choose…").click()
        other.get_by_label("Pay").check()
        page.get_by_label("Name").click()
        page.get_by_label("Name").fill("paid in time")
        page.get_by_label("Within").fill("2")
        expect(page.get_by_label("Preview")).to_contain_text("Pay came 6.0 d after Create, and the limit is 2d")
        expect(page.get_by_text("Working it out")).to_be_hidden()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("row", name="paid in time")).to_contain_text("Create is followed by Pay within 2d")
        expect(page.get_by_text("The published log has all these definitions")).to_be_visible()
    assert "# Ours." in server.file.read_text()
    cases = server.admin.get("logs/flow/cases", params={"filter": json.dumps({"has": "Create"})}).json()
    assert [case["paid in time"] for case in cases] == ["met", "met", "violated", "pending"]
