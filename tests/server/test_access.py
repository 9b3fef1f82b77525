"""Nothing crosses rooms or roles."""

import gzip
import json
import re
import time
from datetime import timedelta
from functools import partial

import httpx
import pytest

from tests.serving import PASSWORD
from tracemill.server.throttle import Throttle

ROLES = ("admin", "analyst", "viewer", "agent", "uploader", "monitor")
WHO_MAY = {
    "admin analyst viewer": """GET status, GET runs, GET runs/{run_id}, GET tables, POST sql, GET exports/{name},
        GET pipelines/{name}/totals/{by}, GET pipelines/{name}/suggestions, GET pipelines/{name}/backtest,
        GET logs/{name}/{view}, DELETE session""",
    "admin analyst": "POST runs, POST pipelines/{name}/cancel",
    "admin": """POST check, POST pipelines/{name}/rollback,
        POST pipelines/{name}/clean, POST pipelines/{name}/forget, POST pipelines/{name}/preview,
        DELETE pipelines/{name}, GET pipelines/{name}/desktops, GET privacy,
        GET sources/{source}/tables, GET sources/{source}/columns""",
    "admin monitor": "GET metrics",
    "agent": """PUT agent, POST agent/{instance}/poll, DELETE agent/{instance},
        PUT agent/{instance}/jobs/{job}/calls/{call}/blocks/{number},
        PUT agent/{instance}/jobs/{job}/calls/{call}/answer""",
    "uploader": "POST pipelines/{name}/events, GET pipelines/{name}/rules, POST pipelines/{name}/desktops",
}
ROUTES = {tuple(route.split()): roles.split() for roles, routes in WHO_MAY.items() for route in routes.split(",")}


def test_the_list_of_routes_is_whole(site):
    paths = site.admin.get(f"{site.server.url}/openapi.json").json()["paths"]
    described = {(method.upper(), path.removeprefix("/api/v1/{room}/")) for path in paths for method in paths[path]}
    assert described - ROUTES.keys() == {("GET", "/healthz"), ("POST", "/oauth/token"), ("POST", "session")}
    assert ROUTES.keys() <= described


@pytest.mark.parametrize("role", ROLES)
def test_every_route_against_a_role(site, role):
    own, stranger = site.server.caller(role), site.server.caller()
    foreign = site.server.caller(role, site.other).headers
    # Signing out comes last, since it ends the token.
    for (method, route), roles in sorted(ROUTES.items(), key=lambda entry: entry[0][1] == "session"):
        path = re.sub(r"\{\w+\}", "1", route)
        assert stranger.request(method, path).status_code == 401, route
        assert stranger.request(method, path, headers=foreign).status_code == 401, route
        # Names that do not exist, so that nothing runs in the room that other tests share.
        status = own.request(method, path, json={"pipelines": ["1"]} if route == "runs" else None).status_code
        assert (status not in (401, 403) and status < 500) if role in roles else status == 403, (route, status)


def test_an_unknown_room_looks_like_any_other(site):
    assert site.admin.get(f"{site.server.url}/api/v1/nowhere/status").status_code == 401
    assert site.server.caller("viewer", site.other).get("status").json()["pipelines"] == []


def test_client_credentials_by_form_and_by_basic_until_the_client_is_removed(site):
    client, http = site.server.add_client("scraper", "monitor"), site.server.caller()
    url, grant = f"{site.server.url}/oauth/token", {"grant_type": "client_credentials"}
    replies = [http.post(url, data=grant | client), http.post(url, data=grant, auth=tuple(client.values()))]
    bearers = [{"Authorization": f"Bearer {reply.json()['access_token']}"} for reply in replies]
    assert [http.get("metrics", headers=bearer).status_code for bearer in bearers] == [200, 200]
    assert http.post(url, data={"grant_type": "password"} | client).json()["error"] == "unsupported_grant_type"

    wrong = [http.post(url, data=grant | client | {"client_secret": "x"}).status_code for _ in range(11)]
    assert wrong == [401] * 10 + [429]
    assert http.post(url, data=grant | client).status_code == 200
    for secret in (client["client_secret"], replies[0].json()["access_token"], PASSWORD):
        assert site.acme.files_holding(secret) == []

    site.acme.cli("clients", "remove", "scraper")
    assert http.get("metrics", headers=bearers[0]).status_code == 401
    assert http.post(url, data=grant | client).json()["error"] == "invalid_client"


def test_oauth_answers_as_its_rfcs_say(site):
    client, http = site.server.add_client("by-the-book", "monitor"), site.server.caller()
    url, grant, basic = f"{site.server.url}/oauth/token", {"grant_type": "client_credentials"}, tuple(client.values())
    reply = http.post(url, data=grant | {"scope": "admin", "client_id": basic[0], "client_secret": ""}, auth=basic)
    assert (reply.headers["cache-control"], reply.headers["pragma"]) == ("no-store", "no-cache")
    assert reply.json()["scope"] == "monitor"
    for fields in (grant | client, {"grant_type": ["client_credentials"] * 2}, {}):
        assert http.post(url, data=fields, auth=basic).json()["error"] == "invalid_request"

    bearers = [{}, {"Authorization": "Bearer stale"}, {"Authorization": f"Bearer {reply.json()['access_token']}"}]
    assert [http.get("tables", headers=bearer).headers["www-authenticate"] for bearer in bearers] == [
        'Bearer realm="tracemill"',
        'Bearer realm="tracemill", error="invalid_token"',
        'Bearer error="insufficient_scope"',
    ]


def test_tokens_expire(site):
    with site.acme.open() as project:
        token = project.accounts.issue(project.accounts.user("admin", PASSWORD), timedelta(seconds=-1))
    assert site.admin.get("status", headers={"Authorization": f"Bearer {token}"}).status_code == 401


def test_a_session_cookie_needs_its_csrf_token_to_change_anything(site):
    made = json.loads(site.acme.cli("users", "add", "manager", "--role", "admin").stdout)
    assert "manager" in site.acme.cli("users", "list").stdout
    browser = site.server.caller()
    reply = browser.post("session", json={**made, "name": "Manager"})
    assert "httponly" in reply.headers["set-cookie"].lower()
    assert browser.get("status").status_code == 200
    assert browser.post("pipelines/raw/cancel").status_code == 403
    proof = {"X-CSRF-Token": reply.json()["csrf_token"]}
    assert browser.post("pipelines/raw/cancel", headers=proof).json() == {"cancelled": False}
    site.acme.cli("users", "password", "manager")
    assert browser.get("status").status_code == 401


def test_a_form_on_another_site_cannot_sign_in(site):
    body = json.dumps({"name": "admin", "password": PASSWORD})
    reply = site.server.caller().post("session", content=body, headers={"Content-Type": "text/plain"})
    assert reply.status_code == 422
    assert PASSWORD not in reply.text


def test_guessing_a_password_is_slowed(site):
    guess = partial(site.server.caller().post, "session", json={"name": "nobody", "password": "x"})
    assert [guess().status_code for _ in range(4)] == [401] * 4
    began, wait = time.monotonic(), 1
    assert guess().status_code == 401
    # On a busy machine a guess can outlast its own wait, and the next one then passes.
    while (reply := guess()).status_code == 401:
        assert time.monotonic() - began >= 2 * wait - 1
        wait *= 2
    assert reply.status_code == 429 and 1 <= int(reply.headers["retry-after"]) <= wait


def test_the_wait_doubles_and_a_success_clears_only_ones_own_failures():
    clock = [0.0]
    throttle, waits = Throttle(lambda: clock[0]), []
    for _ in range(14):
        while wait := throttle.attempt({"name": 2}):
            waits.append(wait)
            clock[0] += wait
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]
    assert [throttle.attempt({name: 5, "address": 3}) for name in "abc"] == [0, 0, 0]
    throttle.succeeded("c", "address")
    assert [throttle.attempt({name: 5, "address": 3}) for name in "de"] == [0, 1]


def test_the_first_link_works_once(site):
    link = re.search(r"http\S+/welcome/acme/\S+", site.server.log.read_text())[0]
    first, second = site.server.caller(), site.server.caller()
    assert first.get("status", headers={"Authorization": f"Bearer {link.rpartition('/')[2]}"}).status_code == 401
    for browser in (first, second):
        assert browser.get(link).headers["location"] == "/rooms/acme/"
    assert (first.get("privacy").status_code, second.get("privacy").status_code) == (200, 401)


def test_bodies_have_limits_also_in_pieces_and_unpacked(site):
    large = b" " * 2_000_001
    assert site.admin.post("sql", content=large).status_code == 413
    assert site.admin.post("sql", content=iter([large])).status_code == 413
    bomb = gzip.compress(b" " * 33_000_000, 1)
    reply = site.server.caller("uploader").post(
        "pipelines/desk/events", content=bomb, headers={"Content-Encoding": "gzip"}
    )
    assert (reply.status_code, "once unpacked" in reply.text) == (413, True)


def test_a_result_has_a_limit(site):
    reply = site.admin.post("sql", json={"query": "select repeat('x', 250000) from range(801)"})
    assert (reply.status_code, "The result is over 200 MB" in reply.text) == (400, True)


@pytest.mark.parametrize("body", ['{"query": "select \\ud800"}', "[" * 100_000, '{"\\ud800": 1}', b"\xff"], ids=len)
def test_a_broken_body_is_the_callers_fault(site, body):
    assert site.admin.post("sql", content=body, headers={"Content-Type": "application/json"}).status_code in (400, 422)


def test_a_port_that_is_taken_and_rooms_of_one_name_are_refused(site):
    assert "Try another --host or --port" in site.other.cli("serve", "--port", str(site.server.port), status=2).stderr
    assert "both name the room" in site.other.cli("serve", ".", ".", "--port", "0", status=2).stderr
    assert httpx.get(f"{site.server.url}/healthz", trust_env=False).json() == {"status": "ok"}
