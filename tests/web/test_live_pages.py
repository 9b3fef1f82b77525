"""What every open page does: it follows runs, keeps unsaved work, and reports a download that fails."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest
from lxml import html
from playwright.sync_api import expect
from python_calamine import CalamineWorkbook

from tests.scratch import Scratch
from tests.serving import PASSWORD, Server
from tests.web.conftest import HOSTILE
from tracemill.errors import DataError
from tracemill.store.runs.observer import Observer
from tracemill.store.runs.run import RunOptions

SETTINGS = """\
sources: {files: {type: files, path: data}, db: {type: sql, url: "sqlite:///shop.db"}}
pipelines:
  raw: {type: extract, source: files, tables: {steps: {from: steps.csv}}}
  flow:
    type: eventlog
    events: [{table: raw.steps, case: id, activity: step, time: at}]
  shop: {type: extract, source: db, tables: {orders: }}
  desktop: {type: taskmining}
dashboards:
  board: {log: flow, tiles: [{title: All cases, number: count(*)}]}
"""
STEPS = (
    "id,step,at\nb,Open,2024-01-01 10:00\nb,Pay,2024-01-03 10:00\nc,Open,2024-01-02 10:00\na,Open,2024-01-05 10:00\n"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("live") / "acme")
    scratch.configure(SETTINGS)
    (scratch.folder / "data").mkdir()
    with closing(sqlite3.connect(scratch.folder / "shop.db")) as db:
        db.execute("create table orders (id integer primary key, at timestamp)")
    publish(scratch, STEPS)
    empty = Scratch(scratch.folder.with_name("empty"))
    empty.configure("version: 1")
    with Server(scratch, empty) as server:
        yield server


def publish(scratch, steps):
    (scratch.folder / "data" / "steps.csv").write_text(steps)
    with scratch.open() as project:
        project.run("raw", "flow", full=True)


def fail(scratch, pipeline):
    def failing(_):
        raise DataError(f"Bad {HOSTILE}")

    with scratch.open() as project, pytest.raises(DataError):
        project.store.run(pipeline, failing, RunOptions(), Observer())


def with_clock(page, address):
    """Opens a page whose timers `page.clock.fast_forward` can hurry."""
    page.clock.install()
    page.goto(address)


def test_a_download_is_what_the_page_shows_or_says_why_not(server, visit):
    def downloaded(label):
        page.locator("details.dropdown").evaluate("menu => menu.open = true")
        with page.expect_download() as download:
            page.get_by_role("link", name=label).click()
        return download.value

    with visit(server, "viewer", refusals=[400]) as page:
        page.goto("tables?table=raw.steps&sort=id&descending=true")
        file = downloaded("as CSV")
        assert file.suggested_filename == "raw.steps.csv"
        assert [line[0] for line in file.path().read_text().splitlines()[1:]] == list("cbba")
        assert pq.read_table(downloaded("as Parquet").path())["id"].to_pylist() == list("cbba")
        with downloaded("as Excel").path().open("rb") as book:
            assert [row[0] for row in CalamineWorkbook.from_filelike(book).get_sheet_by_index(0).to_python()] == [
                "id",
                *"cbba",
            ]

        page.get_by_label("SQL").fill("select 41 + 1 as edited")
        assert downloaded("as CSV").path().read_text("utf-8-sig").split() == ["edited", "42"]
        page.get_by_label("SQL").fill("from raw.missing")
        page.get_by_role("link", name="as CSV").click()
        expect(page.get_by_role("status")).to_contain_text(re.compile("The download failed.*raw.missing"))


def test_each_view_keeps_its_search_order_and_sliders(server, visit):
    with visit(server) as page:
        tabs = page.get_by_role("navigation", name="Views")
        page.goto("process/flow")
        page.get_by_role("slider", name="Activities").fill("1")
        expect(page).to_have_url(re.compile("activities=1"))
        tabs.get_by_role("link", name="Cases", exact=True).click()
        page.get_by_text("Longest").click()
        expect(page).to_have_url(re.compile("order=longest"))
        page.get_by_label("Search cases").fill("b")
        expect(page).to_have_url(re.compile("q=b"))
        tabs.get_by_role("link", name="Map").click()
        expect(page.get_by_role("slider", name="Activities")).to_have_value("1")
        tabs.get_by_role("link", name="Cases", exact=True).click()
        expect(page.get_by_label("Search cases")).to_have_value("b")
        expect(page.get_by_role("radio", name="Longest")).to_be_checked()


def test_a_form_outlasts_a_filter_a_reload_its_session_and_a_changed_file(server, visit):
    scratch = server.scratches[0]
    file = scratch.folder / "tracemill.yaml"
    with visit(server, refusals=[401, 403, 409]) as page:
        page.goto("runs/raw")
        page.get_by_text("Weekly").click()
        page.get_by_label("Time of day").fill("03:15")
        page.get_by_label("Fri").check()
        page.get_by_text("Failed", exact=True).click()
        expect(page.locator("#history")).to_contain_text("No run has failed.")
        expect(page.locator(".outlook h3")).to_have_text("At 03:15 on Monday and Friday")
        page.reload()
        expect(page.get_by_text("What you had typed is back")).to_be_visible()
        expect(page.locator(".outlook h3")).to_have_text("At 03:15 on Monday and Friday")

        with scratch.open() as project:
            project.accounts.revoke(page.context.cookies()[0]["value"])
        page.get_by_role("button", name="Save schedule").click()
        with page.expect_popup() as opened:
            page.get_by_role("button", name="Sign in again").click()
        opened.value.get_by_label("Name").fill("admin")
        opened.value.get_by_label("Password").fill(PASSWORD)
        opened.value.keyboard.press("Enter")
        expect(opened.value.get_by_role("navigation", name="Room")).to_be_visible()
        opened.value.close()

        file.write_text(SETTINGS + "# theirs\n")
        page.get_by_role("button", name="Save schedule").click()
        page.get_by_role("button", name="Load the latest").click()
        expect(page.get_by_role("button", name="Load the latest")).to_have_count(0)
        page.get_by_role("button", name="Save schedule").click()
        expect(page.locator(".figures")).to_contain_text("03:15")
        expect(page.get_by_text("Not saved yet")).to_be_hidden()
        assert "15 3 * * 1,5" in file.read_text() and file.read_text().endswith("# theirs\n")
    file.write_text(SETTINGS)


@pytest.mark.slow
def test_a_draft_brings_back_the_rows_that_were_added_to_a_form(server, visit):
    with visit(server) as page:
        page.goto("model/table?pipeline=shop&table=orders")
        page.locator("[data-add=cursor]").click()
        page.locator("[data-pairs=cursor] .pair input").first.fill("at")
        page.reload()
        expect(page.locator("[data-pairs=cursor] .pair input").first).to_have_value("at", timeout=15_000)
        page.get_by_role("button", name="Discard it").click()
        expect(page.locator("[name=save]")).to_be_disabled()
        expect(page.locator("[data-pairs=cursor] .pair")).to_have_count(0)


def test_a_draft_holds_no_password(server, visit):
    fields = '<input name="a"><input name="b" type="password"><input name="c" data-secret><input name="d">'
    with visit(server) as page:
        page.locator("main").evaluate("(main, fields) => main.innerHTML = `<form>${fields}</form>`", fields)
        for name, value in zip("abcd", ("kept", "hunter2", "hunter2", "postgresql://me:hunter2@db/x"), strict=True):
            page.locator(f"[name={name}]").press_sequentially(value)
        page.reload()
        stored = page.evaluate("JSON.stringify(sessionStorage)")
        assert "kept" in stored and "hunter" not in stored


def test_times_move_on_an_open_page(server, visit):
    with visit(server) as page:
        with_clock(page, "process/flow/variants")
        page.clock.fast_forward("03:00:00")
        expect(page.locator("main > header")).to_contain_text("published 3 h ago")

        with_clock(page, "runs/raw")
        page.get_by_text("Hourly").click()
        page.get_by_label("Minutes past").fill(str((datetime.now(UTC) + timedelta(minutes=30)).minute))
        expect(page.locator(".next-times small").first).to_have_text(re.compile("in (29|30) min"))
        with page.expect_request("**/outlook"):
            page.clock.fast_forward("31:00")


def test_an_open_page_shows_a_new_run_or_offers_it_while_in_use(server, visit):
    scratch = server.scratches[0]
    with visit(server) as page:
        with_clock(page, "dashboards/board")
        query = page.context.new_page()
        query.goto("tables?q=select count(*) from flow.cases")
        query.get_by_label("SQL").fill("select 'half typed")
        expect(page.locator("#freshness")).to_be_hidden()

        publish(scratch, STEPS + "d,Open,2024-01-06 10:00\n,Open,2024-01-07 10:00\n")
        page.clock.fast_forward(5000)
        expect(page.locator(".dashboard")).to_contain_text(re.compile(r"All cases\s*4"))
        expect(page.locator("#freshness")).to_contain_text("flow rejected 1 row")
        expect(query.locator("#freshness")).to_contain_text("flow rejected 1 row")
        expect(query.locator("tbody td")).to_have_text("3")
        query.get_by_role("button", name="Update").click()
        expect(query.locator("tbody td")).to_have_text("4")
        expect(query.get_by_label("SQL")).to_have_value("select 'half typed")

        fail(scratch, "raw")
        page.clock.fast_forward(5000)
        expect(page.locator("#freshness")).to_contain_text(re.compile(f"raw failed.*Bad {re.escape(HOSTILE)}"))
    viewer = server.caller("viewer")
    for path in ("process/flow", "process/flow/case?id=a", "dashboards/board", "tables?table=flow.events"):
        notices = html.fromstring(viewer.get(f"{server.url}/rooms/acme/{path}").text).get_element_by_id("freshness")
        assert re.search("raw failed.*rejected 1 row", notices.text_content(), re.S), path
    publish(scratch, STEPS)
    assert "notice" not in viewer.get(f"{server.url}/rooms/acme/freshness?pipeline=flow").text


def test_a_viewer_learns_that_a_desktop_run_failed_but_not_why(server):
    fail(server.scratches[0], "desktop")
    for path in ("desktop/desktop", "freshness?pipeline=desktop"):
        address = f"{server.url}/rooms/acme/{path}"
        assert "Bad " in server.caller("admin").get(address).text
        text = server.caller("viewer").get(address).text
        assert "desktop failed" in text and "Bad " not in text


def test_the_home_page_names_the_next_step(server):
    scratch = server.scratches[1]
    admin = server.caller("admin", scratch)

    def next_step(settings, run=None):
        scratch.configure(settings)
        if run:
            scratch.run(run)
        page = html.fromstring(admin.get(f"{server.url}/rooms/empty/").text)
        links = page.xpath("//*[@id='take-next-step']/@href") or page.xpath("//main//a/@href")
        return [link.removeprefix("/rooms/empty/") for link in links]

    (scratch.folder / "data").mkdir()
    (scratch.folder / "data" / "steps.csv").write_text(STEPS)
    assert next_step("version: 1") == ["builder", "sources", "desktop", "accounts"]
    assert next_step(SETTINGS.partition("pipelines:")[0]) == ["model"]
    assert next_step(SETTINGS.partition("  flow:")[0]) == ["runs/raw"]
    assert next_step(SETTINGS.partition("  flow:")[0], "raw") == ["builder/new"]
