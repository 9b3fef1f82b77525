"""An event log without its desktop data, and what the explorer shows of overlapping events and empty values."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.pipelines.conformance.models import bpmn
from tests.scratch import Scratch
from tests.serving import Server
from tracemill.analysis.definitions import preview
from tracemill.errors import PermissionDeniedError
from tracemill.pipelines.eventlog import desktop_data, tables
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.project.dashboards import visibility_for
from tracemill.store.sql_sandbox import Limits

# "Pack" starts first and ends last. In `many`, the empty code is the rarest of 61.
ORDERS = """
create table events (id text, step text, began text, at text, clerk text, region text);
insert into events values
    ('1', 'Order', null, '2024-01-10 08:00', 'ann', 'North'), ('1', 'Pay', null, '2024-01-12 08:00', 'bob', 'North'),
    ('2', 'Order', null, '2024-01-20 08:00', 'ann', ' '), ('3', 'Order', null, '2024-01-21 08:00', 'bob', null),
    ('4', 'Pack', '2024-01-22 08:00', '2024-01-22 12:00', 'bob', 'South'),
    ('4', 'Label', '2024-01-22 09:00', '2024-01-22 10:00', 'ann', 'South');
create table many as with recursive n(i) as (select 0 union all select i + 1 from n where i < 120)
select i as id, '2024-01-01' as at, nullif(i / 2, 60) || 'x' as code from n;
"""
DEFINITIONS = """
    closed_by: [Pay]
    model: orders.bpmn
    measures:
      steps: {events: count(*)}
      paying: {events: "count(*) filter (activity = 'Pay')"}
      reviews: {count: Review}
      twice: {sql: reviews * 2}
      alike: {events: "count(*) filter (activity like 'Rev%')"}
      titles: {events: count(title)}
    checks:
      paid: {always: Pay}
      reviewed: {always: Review}
      watched: {never: Pay, where: last_title is not null}
"""
SETTINGS = f"""
sources: {{erp: {{type: sql, url: "sqlite:///source.db"}}}}
pipelines:
  raw: {{type: extract, source: erp, tables: {{events: {{}}, many: {{}}}}}}
  desk: {{type: taskmining}}
  mixed:
    type: eventlog
    views: {{seen: "select ActiveWindow[-1] as case_id, * from desk.TM_Labeled_Data"}}
    events:
      - &orders {{table: raw.events, case: id, activity: step, start: began, time: at, resource: clerk}}
      - sql: >-
          select case_id, 'Review' as activity, TimestampUTC as time, UserId as resource, ActiveWindow as title
          from seen
      - {{table: raw.events, case: id, activity: {{value: Secret payment}}, time: at,
         where: id in (select case_id from seen)}}
      - sql: select case_id, title as activity, time from _entry1
    case_attributes:
      - &regions {{table: raw.events, case: id, columns: [region]}}
      - sql: select case_id, max(ActiveWindow) as last_title from seen group by 1
{DEFINITIONS}
  plain:
    type: eventlog
    events: [*orders]
    case_attributes: [*regions]
    closed_by: [Pay]
    measures: {{steps: {{events: count(*)}}, paying: {{count: Pay}}}}
    model: {{file: orders.bpmn, ignore: Review}}
    checks: {{paid: {{always: Pay}}}}
  copied: {{type: eventlog, events: [{{table: mixed.events, case: case_id, activity: activity, time: time}}]}}
  many:
    type: eventlog
    events: [{{table: raw.many, case: id, activity: {{value: A}}, time: at}}]
    case_attributes: [{{table: raw.many, case: id, columns: [code]}}]
dashboards:
  board:
    log: mixed
    tiles:
      - {{title: Events, number: sum(steps)}}
      - {{title: Reviews, number: sum(reviews)}}
      - {{title: Reviewed, number: count(*), filters: [{{has: Review}}]}}
      - {{title: Check, checks: [reviewed]}}
      - {{title: Query, sql: select max(title) from mixed.events}}
      - {{title: Clerks, chart: count(*), by: resource}}
"""
TABLES = ("cases", "events", "variants", "edges", "activities", "totals", "violations", "deviations")


def built(scratch):
    scratch.execute(ORDERS)
    scratch.configure(SETTINGS)
    scratch.write("orders.bpmn", bpmn("start Order Review Pay end"))
    # The second event makes a case that only a desktop knows.
    seen = [(datetime(2024, 1, 11, tzinfo=UTC), "Secret 1"), (datetime(2024, 3, 1, tzinfo=UTC), "Secret 9")]
    with scratch.open() as project:
        cells = {"SystemUser": "ann", "EventType": "Active window changed", "ProcessName": "mail"}
        project.append_events("desk", [{"TimestampUTC": at, "ActiveWindow": title, **cells} for at, title in seen])
        project.run()
    return scratch


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(built(Scratch(tmp_path_factory.mktemp("visibility") / "shop"))) as server:
        yield server


def as_viewer(project):
    return visibility_for(project.settings, project.store, "viewer", audited_as=None)


def test_a_viewer_gets_the_log_that_the_other_entries_alone_would_give(server):
    admin, viewer = server.caller("admin"), server.caller("viewer")
    assert admin.get("logs/mixed/totals").json()[0]["case_count"] == 5
    for table in TABLES:
        admin.get(f"logs/mixed/{table}").raise_for_status()  # Nothing that this leaves in a cache may be served.
        shown = viewer.get(f"logs/mixed/{table}")
        assert shown.json() == viewer.get(f"logs/plain/{table}").json()
        assert shown.headers["Tracemill-Desktops"] == "without"
    for name in ("mixed", "mixed.events", "mixed.Cases"):
        shown, plain = (viewer.get(f"exports/{one}").text for one in (name, name.replace("mixed", "plain")))
        assert sorted(shown.splitlines()) == sorted(plain.splitlines())
    assert "Secret" in admin.get("exports/mixed.events").text
    for refused in ("exports/mixed.rejected", "logs/copied/totals", "logs/mixed/breakdown?by=last_title"):
        assert viewer.get(refused).status_code == 403
    state = next(one for one in viewer.get("status").json()["pipelines"] if one["pipeline"] == "mixed")
    assert (state["tables"]["cases"], state["tables"]["violations"], state["last_run"]["rows_written"]) == (4, 0, 0)
    assert "under Process" in viewer.post("sql", json={"query": "from mixed.events"}).text


def test_no_page_shows_a_viewer_desktop_data(server):
    admin, viewer = server.caller("admin"), server.caller("viewer")
    room = f"{server.url}/rooms/shop"
    for view in ("", "/variants", "/times", "/attributes", "/open", "/checks", "/compare", "/cases", "/case?id=1"):
        admin.get(f"{room}/process/mixed{view}").raise_for_status()
        text = viewer.get(f"{room}/process/mixed{view}").raise_for_status().text
        assert "Secret" not in text and "Review" not in text
        assert "Also left out: reviews, twice, alike, titles, reviewed, watched, last_title, title." in text
    assert viewer.get(f"{room}/process/mixed/case?id=9").status_code == 404
    assert "5 cases" not in viewer.get(f"{room}/").text
    assert ['data-unit="written"' in one.get(f"{room}/runs/mixed").text for one in (admin, viewer)] == [True, False]


def test_a_dashboard_hides_only_the_tiles_on_desktop_data(server):
    admin, viewer = server.caller("admin"), server.caller("viewer")
    assert admin.get("exports/board?format=html").text.count("Without desktop data") == 1
    for address in ("exports/board?format=html", f"{server.url}/rooms/shop/dashboards/board"):
        page = html.fromstring(viewer.get(address).text)
        assert page.xpath("//section[p[@class='notice']]//h2/text()") == ["Reviews", "Reviewed", "Check", "Query"]
        assert page.xpath("//*[@class='figure']/text()") == ["6"]
        assert "mixed is shown without what came from desktops" in page.text_content()


def test_an_admin_groups_by_people_without_the_desktop_data(server, visit):
    admin = server.caller("admin")
    for asked in ("breakdown?by=resource", f"edges?filter={json.dumps({'steps': 'resource'})}"):
        assert admin.get(f"logs/mixed/{asked}").json() == admin.get(f"logs/plain/{asked}").json()
    assert admin.get("logs/mixed/totals?desktops=without").json()[0]["case_count"] == 4
    assert admin.get("logs/copied/breakdown?by=resource").status_code == 403
    with visit(server) as page:
        page.goto("process/mixed/attributes")
        page.get_by_label("Compare cases by").select_option("resource")
        expect(page.locator("#desktop-notice")).to_contain_text("tells people apart")
        expect(page.locator(".values tbody th")).to_have_text(["ann", "bob"])
        page.goto("process/mixed/cases")
        page.get_by_role("link", name="Leave it out").click()
        page.get_by_role("link", name="Variants", exact=True).click()
        expect(page.get_by_role("link", name="Include desktop data")).to_be_visible()
        expect(page.locator(".variants")).not_to_contain_text("Review")


def test_a_preview_skips_what_depends_on_desktop_data(server):
    with server.scratches[0].open() as project:
        log = as_viewer(project).open_log("mixed").selection.log
        limits = Limits(time=timedelta(minutes=1), memory_bytes=10**9, rows=0)
        found = preview(log, project.settings.pipelines["mixed"], {}, ["steps", "titles"], limits)
    assert [(column.name, column.numbers["most"]) for column in found.columns] == [("steps", 2)]
    assert "titles depends on desktop data, so it has no preview." in found.warnings


def test_a_run_that_recorded_nothing_is_hidden_until_a_plain_run(scratch, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(desktop_data, "reads_desktops", lambda *_: False)
        built(scratch)
    monkeypatch.setattr(tables, "parts_needed", lambda *_: 2)
    with scratch.open() as project:
        with pytest.raises(PermissionDeniedError, match="After its next run"):
            as_viewer(project).authorize_log("mixed", "page")
        assert [run.pipeline for run in project.run("mixed")] == ["mixed", "copied"]
        assert project.run("mixed") == []
        assert as_viewer(project).open_log("mixed").cases() == project.log("plain").cases()


def test_a_case_that_only_a_desktop_closes_is_neither_open_nor_late():
    settings = EventLog.model_validate(
        {
            "type": "eventlog",
            "events": [{"sql": "select 1"}],
            "closed_by": ["Review"],
            "model": "orders.bpmn",
            "measures": {"age": {"sql": "age_seconds"}, "misfit": {"sql": "1 - fitness"}},
            "checks": {"paid": {"always": "Pay"}, "kept": {"never": "Cancel"}},
        }
    )
    rest = desktop_data.independent_of(desktop_data.DesktopData(activities=("Review",)), settings)
    assert [name for _, name in rest.case_columns()] == ["kept"]


def test_times_never_run_backwards_and_empty_values_have_a_row(server, visit):
    with visit(server, "viewer") as page:
        page.goto("process/plain/case?id=4")
        expect(page.locator(".timeline time")).to_contain_text(["10:00:00", "12:00:00"])
        expect(page.locator(".timeline article").last).to_contain_text("started08:00:00")

        page.goto("process/plain/attributes?by=region")
        expect(page.locator(".values tbody th")).to_have_text(["empty", "North", "South"])
        page.get_by_role("link", name="empty").click()
        page.get_by_role("link", name="Cases", exact=True).click()
        expect(page.locator("tbody th")).to_have_text(["3", "2"])

        page.goto("process/many/attributes?by=code")
        expect(page.locator(".values tbody th").last).to_have_text("empty")
        expect(page.get_by_text("The other values have 22 cases")).to_be_visible()
