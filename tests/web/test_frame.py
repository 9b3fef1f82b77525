"""Signing in, the home page, the tables, and what holds for every page."""

import re

import pytest
from fastapi import FastAPI
from lxml import html
from playwright.sync_api import expect

from tests.serving import PASSWORD
from tests.web.conftest import HOSTILE
from tracemill import web
from tracemill.server.access import cookie_name


def test_signing_in_leads_to_the_wanted_page_and_signing_out_ends_it(visit, demo):
    demo.token("viewer")
    with visit(demo, None, refusals=[401]) as page:
        page.goto("process/nights/cases?order=longest")
        page.get_by_label("Name").fill("viewer")
        page.get_by_label("Password").fill("not this one")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("radio", name="Longest")).to_be_checked()

        menu = page.get_by_role("navigation", name="Room").get_by_role("link")
        pipelines = ["nights", "p2p", "batch", "desktop"]
        expect(menu).to_have_text(
            ["demo", "Home", "Steering committee", *pipelines, "Run & Schedule", "Tables", "viewer"]
        )
        page.get_by_role("button", name="Switch between light and dark").click()
        page.goto("")
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 19, 27)")
        expect(page.get_by_role("row", name=re.compile("^desktop"))).to_contain_text("succeeded")
        expect(page.locator(".tiles .taskmining")).to_contain_text("Totalsover at least 5 people")
        expect(page.get_by_role("row", name=re.compile("^booking"))).to_contain_text("for admins only")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to demo")
        page.goto("tables")
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to demo")
    elsewhere = demo.caller().get(f"{demo.url}/rooms/demo/sign-in", params={"then": "//example.com"})
    assert 'data-then="/rooms/demo/"' in elsewhere.text


def test_no_page_is_for_strangers_or_clients_and_viewers_change_nothing(demo):
    app = FastAPI()
    app.include_router(web.pages)
    routes = [(method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods]
    assert len(routes) > 15
    stranger, viewer, uploader = (demo.caller(role) for role in (None, "viewer", "uploader"))
    forged = {"Cookie": f"{cookie_name('demo')}={demo.token('admin')}"}
    for method, route in routes:
        if route.endswith(("/sso", "/sso/callback")):
            continue  # Strangers sign in there.
        address = demo.url + re.sub(r"\{\w+\}", "desktop", route.replace("{room}", "demo"))
        assert stranger.request(method, address).status_code == 401, route
        assert uploader.request(method, address).status_code == 403, route
        if method != "GET":
            is_own = route.endswith("/account/password")
            assert viewer.request(method, address).status_code == (422 if is_own else 403), route
            assert stranger.request(method, address, headers=forged).status_code == 403, route


def test_browsing_querying_and_downloading(visit, demo):
    with visit(demo, "viewer") as page:
        page.get_by_role("link", name="Tables").click()
        expect(page.get_by_role("navigation", name="Tables").locator("summary")).to_have_text(
            ["erp", "batch", "nights", "meta"]
        )
        page.get_by_role("link", name="EKKO").click()
        page.get_by_role("link", name="EBELN").click()
        page.get_by_role("link", name="Next").click()
        expect(page.get_by_text("Rows 101 to 200")).to_be_visible()
        expected = demo.scratches[0].value("select EBELN from erp.EKKO order by 1 limit 1 offset 100")
        expect(page.locator("tbody tr").first).to_contain_text(expected)

        page.get_by_label("SQL").fill(f"select '{HOSTILE}' as a, '=1+1' as a, null as b")
        page.keyboard.press("Control+Enter")
        expect(page.locator("tbody td")).to_have_text([HOSTILE, "=1+1", "NULL"])
        page.get_by_text("Download").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="as CSV").click()
        assert "'=1+1" in download.value.path().read_text()

        for query, reason in (("delete from erp.EKKO", "only reads"), ("from p2p.events", "only admins")):
            page.get_by_label("SQL").fill(query)
            page.get_by_role("button", name="Run").click()
            expect(page.get_by_role("alert")).to_contain_text(reason)


def test_pages_of_a_table_sorted_by_few_values_share_no_row(demo):
    viewer, address = demo.caller("viewer"), f"{demo.url}/rooms/demo/tables"
    pages = (viewer.get(address, params={"table": "erp.EKKO", "sort": "WAERS", "first": n}) for n in (0, 100, 200))
    assert len({row.text_content() for page in pages for row in html.fromstring(page.text).xpath("//tbody/tr")}) == 300


@pytest.mark.slow
def test_a_case_of_the_demo_shows_erp_desktop_and_batch_together(visit, demo):
    with visit(demo) as page:
        page.get_by_role("link", name="Follow one case").click()
        expect(page.locator(".timeline h2")).to_have_text(["System events", "Desktop work", "Batch jobs"])
        expect(page.locator("li.desktop .detail").last).to_contain_text("SAP GUI: Enter invoice")
        expect(page.locator("li.batch span.own")).to_have_text("SEND_BANK_FILE")
        page.get_by_role("link", name="Book invoice").last.click()
        expect(page.get_by_role("heading", name="Map of screens")).to_be_visible()
        page.goto("process/p2p/attributes")
        expect(page.get_by_label("Compare cases by")).to_have_value("plant")
        page.get_by_label("Compare cases by").select_option("resource")
        expect(page.locator("#desktop-notice")).to_contain_text("without what came from desktops")
    pages = f"{demo.url}/rooms/demo/process/p2p"
    viewer = demo.caller("viewer")
    for view in ("", "/download?format=csv"):
        assert "Review invoice" not in viewer.get(pages + view).raise_for_status().text
        assert viewer.get(pages.replace("p2p", "booking") + view).status_code == 403
    steering = viewer.get("exports/steering?format=html").text
    assert "only admins" not in steering and "depends on desktop data" not in steering
    audited = demo.scratches[0].rows("select pipeline, detail from meta.audit where account = 'admin'")
    assert {("p2p", "case"), ("desktop", "timeline")} <= set(audited)
