"""Single sign-on against a provider's process."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.identity_provider import identity_provider
from tests.scratch import Scratch
from tests.serving import PASSWORD, Server
from tracemill.errors import SettingsError

ROLES = {"admin": "it", "analyst": ["CN=Process, OU=Groups"], "viewer": ["staff"]}
PUBLIC = "https://tracemill.example"


class Company:
    def __init__(self, scratch, server, provider):
        self.scratch, self.server, self.provider = scratch, server, provider
        self.room = f"{server.url}/rooms/acme/"
        self.client = provider.register(f"{self.room}sso/callback", f"{PUBLIC}/rooms/acme/sso/callback")

    def configure(self, **changes):
        usual = {"issuer": self.provider.issuer, "client_id": self.client[0], "client_secret": self.client[1]}
        self.scratch.configure(f"name: acme\nsso: {json.dumps(usual | {'roles': ROLES} | changes)}\n")

    def way_back(self, browser, subject, then="", **form):
        """Signs in at the provider, and returns the address to which that sends the browser."""
        address = browser.get(f"{self.room}sso", params={"then": then}).headers["location"]
        return self.provider.http.post(address, data={"sub": subject, **form}).headers["location"]

    def sign_in(self, subject, then="", **claims):
        self.provider.knows(subject, **claims)
        browser = self.server.caller()
        return browser, browser.get(self.way_back(browser, subject, then))

    def account(self, subject):
        with self.scratch.open() as project:
            found = project.accounts.provider_user(self.provider.issuer, subject)
        return found and (found.name, found.role)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("sso") / "acme")
    scratch.configure("name: acme")
    with identity_provider() as provider, Server(scratch) as server:
        yield Company(scratch, server, provider)


@pytest.fixture
def company(running):
    running.configure()
    return running


def test_the_role_follows_the_groups_at_each_sign_in(company):
    first, reply = company.sign_in("s1", "/rooms/acme/runs?a=1&b=%22", email="one@acme.example", groups=["staff", "it"])
    assert (reply.status_code, reply.headers["location"]) == (303, "/rooms/acme/runs?a=1&b=%22")
    assert (company.account("s1"), first.get("privacy").status_code) == (("one@acme.example", "admin"), 200)

    company.sign_in("s1", email="renamed@acme.example", groups="CN=Process, OU=Groups")
    assert (company.account("s1"), first.get("privacy").status_code) == (("one@acme.example", "analyst"), 403)

    last, reply = company.sign_in("s1", groups=["<guests>"])
    assert (reply.status_code, "your groups (&lt;guests&gt;) have no role" in reply.text) == (403, True)
    assert (first.get("status").status_code, last.get("status").status_code) == (401, 401)
    actions = company.scratch.column("select action from meta.audit where account like 'one@%' order by recorded_at")
    assert actions == ["user added", "role changed", "user removed"]


def test_groups_come_from_any_claim_or_from_userinfo_and_a_default_role_takes_the_rest(company):
    company.sign_in("s2", groups=["it"], id_token={"groups": None})
    assert company.account("s2")[1] == "admin"
    company.configure(groups_claim="realm_access.roles", default_role="viewer")
    company.sign_in("s2", groups=["it"])
    company.sign_in("s3", realm_access={"roles": ["it"]})
    company.configure(groups_claim="https://acme.example/groups", default_role="viewer")
    company.sign_in("s4", **{"https://acme.example/groups": ["it"]})
    assert [company.account(subject)[1] for subject in ("s2", "s3", "s4")] == ["viewer", "admin", "admin"]
    company.configure(default_role="viewer")
    assert "too many groups" in company.sign_in("s5", _claim_names={"groups": "src1"})[1].text


def test_a_providers_name_takes_over_no_account_and_passwords_keep_working(company):
    company.server.token("admin")
    for subject, name in {"n1": "Admin", "n2": "Admin", "n3": "owner", "n4": "../Front Desk"}.items():
        browser, _ = company.sign_in(subject, preferred_username=name, groups=["staff"])
        assert browser.get("privacy").status_code == 403
    assert [company.account(f"n{n}")[0] for n in (1, 2, 3, 4)] == ["Admin-2", "Admin-3", "owner-2", "_Front_Desk"]
    assert browser.post("session", json={"name": "Admin-2", "password": ""}).status_code == 401
    assert browser.post("session", json={"name": "admin", "password": PASSWORD}).status_code == 200
    assert "has no password here" in company.scratch.cli("users", "password", "Admin-2", status=2).stderr


@pytest.mark.parametrize(
    "fault",
    [{"aud": "another"}, {"iss": "https://other.example"}, {"nonce": "old"}, {"exp": 1}, {"forged": True}],
    ids=lambda fault: next(iter(fault)),
)
def test_a_wrong_id_token_is_refused(company, fault):
    browser, reply = company.sign_in("wrong", groups=["it"], id_token=fault)
    assert (reply.status_code, "ID token is not valid" in reply.text) == (403, True)
    assert (company.account("wrong"), browser.get("status").status_code) == (None, 401)


def test_the_way_back_works_once_in_the_browser_that_began_and_stays_in_the_room(company):
    company.provider.knows("s6", groups=["staff"])
    browser, other = company.server.caller(), company.server.caller()
    wanted = ["//other.example/", "https://other.example/rooms/acme/", "/rooms/acme/?" + "x" * 5000]
    tabs = [company.way_back(browser, "s6", then) for then in wanted]
    assert "began in another browser" in other.get(tabs[0]).text
    assert [browser.get(tab).headers["location"] for tab in tabs] == ["/rooms/acme/"] * 3
    assert browser.get(tabs[0]).status_code == 400


def test_behind_a_proxy_the_provider_is_given_the_public_address(company):
    def begun(**headers):
        reply = company.server.caller().get(f"{company.room}sso", headers={"Host": "tracemill.example", **headers})
        cookie = set(reply.headers["set-cookie"].lower().split("; "))
        assert cookie >= {"secure", "httponly", "samesite=lax"}
        return parse_qs(urlsplit(reply.headers["location"]).query)["redirect_uri"]

    assert begun(**{"X-Forwarded-Proto": "https"}) == [f"{PUBLIC}/rooms/acme/sso/callback"]
    company.configure(public_url=f"{PUBLIC}/")
    assert begun() == [f"{PUBLIC}/rooms/acme/sso/callback"]


def test_a_refusal_is_explained_beside_the_password_form(company):
    browser = company.server.caller()
    denied = browser.get(company.way_back(browser, "s7", action="deny"))
    assert (denied.status_code, "did not sign you in" in denied.text, 'name="password"' in denied.text) == (
        403,
        True,
        True,
    )
    for secret, words in {"not-the-secret": "check the client's id and secret", "${UNSET}": "lacks its client"}.items():
        company.configure(client_secret=secret)
        shown = unescape(company.sign_in("s7", groups=["it"])[1].text)
        assert (words in shown, secret in shown) == (True, False)
    company.configure(issuer=f"{company.provider.issuer}/realms/none")
    assert "answered 404" in browser.get(f"{company.room}sso").text


def test_a_provider_that_hangs_or_is_down_holds_up_nobody_else(company):
    browser, admin = company.server.caller(), company.server.caller("admin")
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor() as pool:
        company.configure(issuer=f"http://127.0.0.1:{silent.getsockname()[1]}")
        waiting = pool.submit(browser.get, f"{company.room}sso")
        with silent.accept()[0]:
            assert (admin.get("status").status_code, waiting.done()) == (200, False)
    assert (waiting.result().status_code, "cannot be reached" in waiting.result().text) == (503, True)


def test_the_form_keeps_the_secret_to_itself_and_to_its_provider(company):
    company.scratch.configure("name: acme  # ours\n")
    admin, address = company.server.caller("admin"), f"{company.room}accounts/sso"

    def send(method, **form):
        revision = admin.get(address).text.partition('{"revision": "')[2].partition('"')[0]
        return admin.request(method, address, json={"revision": revision} | form)

    form = {"issuer": f"{company.provider.issuer}/.well-known/openid-configuration", "client_id": company.client[0]}
    assert "nobody could sign in" in send("PUT", **form).text
    form["roles"] = {"viewer": "staff\r\n CN=A, OU=B \n"}
    assert "answered 404" in send("PUT", **form | {"issuer": f"{company.provider.issuer}/none"}).text
    assert send("PUT", **form, secret=company.client[1]).status_code == 204
    browser, _ = company.sign_in("f1", groups=["CN=A, OU=B"])
    assert send("PUT", **form, label="Acme").status_code == 204
    assert send("PUT", **form, revision="stale").status_code == 409
    assert "Enter the new provider" in send("PUT", **form | {"issuer": f"{company.provider.issuer}/x"}).text
    assert browser.get("status").status_code == 200
    assert company.client[1] not in admin.get(address).text + (company.scratch.folder / "tracemill.yaml").read_text()

    assert send("PUT", **form | {"roles": {"analyst": "staff"}}).status_code == 204
    assert browser.get("status").status_code == 401
    assert company.sign_in("f1", groups=["staff"])[0].get("status").status_code == 200
    assert send("DELETE").status_code == 204
    assert company.scratch.files_holding(company.client[1]) == []
    assert (company.scratch.folder / "tracemill.yaml").read_text() == "name: acme  # ours\n"


def test_sessions_end_when_the_file_names_no_provider(company):
    browser, _ = company.sign_in("s8", groups=["staff"])
    assert browser.get("status").status_code == 200
    company.scratch.configure("name: acme")
    assert browser.get("status").status_code == 401


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("issuer: 'http://login.example', default_role: viewer", "has no TLS"),
        ("issuer: login.example, default_role: viewer", "not a plain web address"),
        ("issuer: 'https://login.example', roles: {viewers: staff}", "unknown key"),
        ("issuer: 'https://login.example', default_role: admin", "default_role"),
    ],
)
def test_settings_that_would_let_the_wrong_people_in_are_refused(scratch, written, problem):
    scratch.configure(f"sso: {{client_id: tracemill, {written}}}")
    with pytest.raises(SettingsError, match=problem):
        scratch.open()
