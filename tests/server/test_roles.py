"""What each role may do on the pages, and what an analyst cannot get at."""

import json
import re

import pytest
from fastapi.routing import iter_route_contexts

from tests.scratch import Scratch, wait_for
from tests.server.conftest import ORDERS, clicks
from tests.serving import Server
from tracemill.server.app import create_app
from tracemill.web import add_pages

ROLES = ("viewer", "analyst", "admin")
# The least role for the routes that match. Any route that is not listed must be an admin's.
LEAST_ROLE = {
    r"GET /(sign-in|sso|sso/callback)": None,
    r"\w+ /(builder.*|pin|process/\{name\}/definitions.*)|(POST|PATCH|DELETE) /dashboards/.*": "analyst",
    r"\w+ /process/\{name\}/conformance/(model|files|discovered)": "analyst",
    r"GET /desktop/\{name\}/(people|desktops|rules.*|tasks/.*/instances)": "admin",
    r"GET /(|freshness|runs.*|tables.*|(dashboards|process|workload|desktop)/.*)|\w+ /account(/password)?": "viewer",
}
SECRET = "solitaire"
SETTINGS = """
    name: acme
    notify: {email: {host: 127.0.0.1, port: 1, from: tracemill@acme.example, to: boss@acme.example}}
    sources: {erp: {type: sql, url: "sqlite:///source.db"}}
    pipelines:
      raw: {type: extract, source: erp, tables: {orders: {}}}
      desk: {type: taskmining}
      mixed:
        type: eventlog
        events:
          - {table: raw.orders, case: id, activity: step, time: done}
          - sql: select 1 as case_id, ProcessName as activity, TimestampUTC as time from desk.TM_Labeled_Data
      clicks:
        type: eventlog
        events: [{table: desk.TM_Labeled_Data, case: SessionId, activity: ProcessName, time: TimestampUTC}]
    dashboards:
      open: {tiles: [{text: Hello}]}
      council: {send_personal_data: true, tiles: [{text: Hello}]}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("roles") / "acme")
    scratch.configure(SETTINGS)
    scratch.execute(ORDERS)
    with scratch.open() as project:
        project.append_events("desk", clicks("u01", SECRET))
        project.run()
    with Server(scratch) as started:
        yield started


def on_pages(server, role):
    caller = server.caller(role)
    caller.base_url = f"{server.url}/rooms/acme/"
    return caller


def revision(server, dashboard):
    with server.scratches[0].open() as project:
        return {"revision": project.settings.dashboards[dashboard].revision}


def test_every_route_of_the_pages_against_each_role(server):
    """`test_access.py` does the same for the API. No request has a body, so none changes anything."""
    add_pages(app := create_app([], lambda: False))
    callers = {role: on_pages(server, role) for role in (None, "agent", "uploader", "monitor", *ROLES)}
    routes = [route for route in iter_route_contexts(app.routes) if (route.path or "").startswith("/rooms/")]
    assert len(routes) > 90
    wrong = []
    for route in routes:
        (method,), path = route.methods, route.path.removeprefix("/rooms/{room}")
        least = next((role for form, role in LEAST_ROLE.items() if re.fullmatch(form, f"{method} {path}")), "admin")
        for role, caller in callers.items():
            status = caller.request(method, re.sub(r"\{\w+\}", "1", path)).status_code
            may = least is None or role in ROLES[ROLES.index(least) :]
            if not (status not in (401, 403) and status < 500 if may else status == (403 if role else 401)):
                wrong.append((role, method, path, status))
    assert wrong == []


def test_an_analyst_runs_only_the_event_logs_that_they_can_open(server):
    analyst = server.caller("analyst")
    for pipelines in ([], ["raw"], ["desk"], ["clicks"], ["mixed", "raw"]):
        assert analyst.post("runs", json={"pipelines": pipelines}).status_code == 403
    assert [analyst.post(f"pipelines/{name}/cancel").status_code for name in ("raw", "mixed")] == [403, 200]


def test_an_analysts_measures_see_no_desktop_data(server):
    analyst, address, scratch = on_pages(server, "analyst"), "process/mixed/definitions", server.scratches[0]

    def measure(sql):
        return {"measure": {"name": "steps", "kind": "events", "events": sql}}

    listed = measure("string_agg(activity)")
    assert SECRET in on_pages(server, "admin").post(f"{address}/preview", json=listed).text
    form = analyst.get(address, params={"new": "measure"}).text
    assert SECRET not in form and "an SQL formula" not in form
    assert analyst.post("process/clicks/definitions/preview", json=listed).status_code == 403

    # Whether a build fails on these, or leaves them out, would tell what the desktop data holds.
    fails = f"case when max(activity) = '{SECRET}' then error('yes') else true end"
    for draft, refusal in (
        (measure(fails), "Only an admin"),
        ({"measure": {"name": "m", "kind": "sql", "sql": "event_count"}}, "Only an admin"),
        ({"check": {"name": "c", "kind": "sql", "sql": "event_count > 1"}}, "Only an admin"),
        ({"check": {"name": "c", "kind": "never", "activity": '["Create"]', "condition": "true"}}, "Only an admin"),
        ({"basics": {"condition": "activity = 'Create'"}}, "Only an admin"),
        ({"measure": {"name": "m", "kind": "count", "counted": '["guess"]'}}, "that you can see"),
        ({"basics": {"column": "origin", "operator": "contains", "value": "sol"}}, "that you can see"),
    ):
        reply = analyst.put(address, json=draft)
        assert (reply.status_code, refusal in reply.text) == (400, True), reply.text
    assert "Only an admin" in analyst.post(f"{address}/preview", json=listed).text
    chosen = {"name": "last", "kind": "aggregate", "aggregate": "last", "aggregated": "origin", "among": '["Create"]'}
    assert analyst.put(address, json={"measure": chosen}).status_code == 204

    assert on_pages(server, "admin").put(address, json=listed).status_code == 204
    described = {"measure": listed["measure"] | {"old_name": "steps", "description": "All steps"}}
    text = analyst.post(f"{address}/preview", json=described).text
    assert ("Create" in text, SECRET in text) == (True, False), text
    assert analyst.put(address, json=described).status_code == 204
    api = server.caller("analyst")
    assert api.post("runs", json={"pipelines": ["mixed"]}).status_code in (202, 409)
    wait_for(lambda: "steps" in scratch.column("select column_name from (describe mixed.cases)"))
    assert SECRET in scratch.value("select string_agg(steps) from mixed.cases")
    assert "Create" in api.get("logs/mixed/cases").text
    seen = [api.get("logs/mixed/cases"), api.get("exports/mixed.cases?format=csv"), api.get("runs")]
    assert [reply.url for reply in seen if SECRET in reply.text] == []


def test_an_analysts_tiles_see_no_desktop_data(server):
    analyst = on_pages(server, "analyst")
    for tile in (
        {"sql": "select distinct ProcessName from desk.TM_Labeled_Data"},
        {"sql": "select ProcessName::int from query_table('desk.TM_Labeled_Data')"},
        {"sql": "select distinct activity from mixed.events"},
        {"log": "clicks", "map": True},
        {"desktop": "desk"},
    ):
        assert SECRET not in analyst.get("pin", params={"tile": json.dumps(tile)}).text
        assert analyst.post("pin", json={"tile": tile, "dashboard": "open"}).status_code == 201
    assert SECRET in on_pages(server, "admin").get("dashboards/open").text
    seen = [analyst.get("dashboards/open?arrange=true"), server.caller("analyst").get("exports/open?format=html")]
    assert [(reply.status_code, SECRET in reply.text) for reply in seen] == [(200, False)] * 2


def test_an_analyst_has_no_data_sent_to_anyone(server):
    analyst, named = on_pages(server, "analyst"), {"title": "Ours", "description": ""}
    mail = {"schedule": "0 7 * * mon", "to": "me@acme.example"}
    assert analyst.patch("dashboards/open", json=revision(server, "open") | named | mail).status_code == 403
    assert analyst.patch("dashboards/open", json=revision(server, "open") | named).status_code == 204
    council = revision(server, "council")
    refused = [
        analyst.post("pin", json={"tile": {"text": "x"}, "dashboard": "council"}),
        analyst.patch("dashboards/council/tiles/0", json=council | {"options": {"text": "x"}}),
        analyst.request("DELETE", "dashboards/council", json=council),
    ]
    assert [reply.status_code for reply in refused] == [403] * 3
    assert "Arrange" not in analyst.get("dashboards/council").text


def test_a_mistake_in_the_settings_is_not_quoted_to_an_analyst(server):
    file = server.scratches[0].folder / "tracemill.yaml"
    good, analyst = file.read_text(), on_pages(server, "analyst")
    file.write_text(f"{good}timezone: hunter2\n")
    try:
        reply = analyst.post("pin", json={"tile": {"text": "x"}})
        assert (reply.status_code, "hunter2" in reply.text + analyst.get("builder").text) == (409, False)
    finally:
        file.write_text(good)
