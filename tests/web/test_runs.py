"""Run & Schedule."""

import json
import re
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.sap_server import SapServer
from tests.scratch import Scratch, wait_for
from tests.serving import Server
from tests.web.conftest import HOSTILE
from tracemill.errors import DataError, SettingsError
from tracemill.pipelines.schedule import Cron, Once, OnUpload
from tracemill.project.settings_file.editing import revision_of
from tracemill.store.runs.observer import Observer
from tracemill.store.runs.run import RunOptions
from tracemill.web.schedule_form import ScheduleForm, outlook

SETTINGS = """\
timezone: Asia/Tokyo
sources: {s4: SAP}
pipelines:
  raw:  # orders only
    type: extract
    source: s4
    tables: {EKKO: {cursor: [AEDAT]}}

  # Uploads only.
  desktop: {type: taskmining}
"""


@pytest.fixture(scope="module")
def sap():
    with SapServer() as sap:
        yield sap


@pytest.fixture(scope="module")
def server(tmp_path_factory, sap):
    scratch = Scratch(tmp_path_factory.mktemp("runs") / "acme")
    scratch.configure(SETTINGS.replace("SAP", sap.yaml))
    with Server(scratch) as server:
        yield server


@pytest.fixture
def file(server, sap):
    yield (file := server.scratches[0].folder / "tracemill.yaml")
    file.write_text(SETTINGS.replace("SAP", sap.yaml))


def test_run_watch_cancel_and_roll_back(server, sap, visit):
    scratch = server.scratches[0]
    sap.add("EKKO", "EBELN 10; AEDAT DATS", [("1", "20240101"), ("2", "20240301")])
    scratch.run("raw")
    sap.insert("EKKO", [("3", "20240302")])
    with visit(server) as page:
        page.goto("runs")
        page.get_by_role("link", name="raw", exact=True).click()
        expect(page.get_by_role("button", name="Roll back")).to_be_disabled()
        newest = page.locator("#history details").first

        page.get_by_role("button", name="Run delta").click()
        expect(page.locator("#state")).to_contain_text("3 in 1 table")
        expect(newest.locator("summary")).to_contain_text(
            re.compile(r"succeeded\s+delta\s+web or API.*published", re.S)
        )
        newest.locator("summary").click()
        expect(newest.get_by_role("row", name="Publish")).to_contain_text(re.compile(r"\d\.\d\d s"))
        expect(newest).to_contain_text("read 2 rows")

        released = threading.Event()
        sap.on_call = lambda call: released.wait(60)
        page.get_by_role("button", name="Reprocess in full").click()
        expect(page.get_by_label("The run under way")).to_contain_text(
            re.compile("A full run is under way.*Read", re.S)
        )
        page.get_by_role("button", name="Cancel").click()
        expect(newest.locator("summary")).to_contain_text(re.compile(r"cancelled\s+full"))
        released.set()
        assert scratch.value("select count(*) from raw.EKKO") == 3

        page.get_by_role("button", name="Roll back").click()
        expect(page.locator("#state")).to_contain_text("2 in 1 table")
        expect(page.locator("#history .badge")).to_have_text(["cancelled", "rolled back", "succeeded"])
        expect(page.locator("#history details").last).to_contain_text("published")
        page.get_by_text("Cancelled", exact=True).click()
        expect(page.locator("#history .badge")).to_have_text(["cancelled"])


def test_a_schedule_is_shown_in_words_and_saved(server, visit, file):
    before = file.read_text()
    with visit(server, refusals=[400, 409]) as page:
        page.goto("runs/raw")
        expect(page.get_by_text("On upload")).to_have_count(0)
        page.get_by_text("Cron", exact=True).click()
        page.get_by_label("Minute, hour").fill("0 25 * * *")
        expect(page.locator(".outlook")).to_contain_text("bad hour")
        page.get_by_role("button", name="Save schedule").click()
        expect(page.get_by_role("alert")).to_contain_text("'0 25 * * *' is not a schedule")

        page.get_by_text("Weekly").click()
        page.get_by_label("Time of day").fill("03:15")
        page.get_by_label("Fri").check()
        expect(page.locator(".outlook h3")).to_have_text("At 03:15 on Monday and Friday")
        today = datetime.now(ZoneInfo("Asia/Tokyo"))
        days = (today.replace(hour=3, minute=15, second=0) + timedelta(days=n) for n in range(30))
        coming = [f"{day:%a %Y-%m-%d %H:%M}" for day in days if day > today and day.weekday() in (0, 4)]
        expect(page.locator(".next-times time")).to_have_text(coming[:5])
        page.get_by_role("button", name="Save schedule").click()
        expect(page.locator(".figures")).to_contain_text("03:15")
        expect(page.get_by_label("Fri")).to_be_checked()
        assert file.read_text() == before.replace("]}}\n", "]}}\n    schedule: '15 3 * * 1,5'\n")

        file.write_text(theirs := file.read_text() + "# theirs\n")
        page.get_by_text("Manual").click()
        page.get_by_role("button", name="Save schedule").click()
        expect(page.get_by_role("alert")).to_contain_text("Someone else has changed")
        assert file.read_text() == theirs


def test_a_schedule_is_set_and_taken_away(server, file):
    before, admin = file.read_text(), server.caller("admin")

    def save(name, kind, caller=admin):
        address = f"{server.url}/rooms/acme/runs/{name}/schedule"
        return caller.put(address, json={"kind": kind, "revision": revision_of(file)})

    assert "only a task-mining pipeline" in save("raw", "upload").json()["detail"]
    assert save("desktop", "upload", server.caller("viewer")).status_code == 403
    assert save("desktop", "upload").status_code == 204
    assert file.read_text() == before.replace("taskmining}", "taskmining, schedule: on-upload}")
    assert save("desktop", "manual").status_code == 204
    assert file.read_text() == before

    file.write_text("pipelines: {desktop: 1}")
    assert save("raw", "daily").status_code == 400
    assert "Save schedule" not in admin.get(f"{server.url}/rooms/acme/runs/raw").text


def test_history_has_pages_and_keeps_desktop_messages_from_viewers(server):
    def failing(run):
        run.warn(f"Odd {HOSTILE}")
        raise DataError(f"Bad {HOSTILE}")

    with server.scratches[0].open() as project:
        for _ in range(26):
            with pytest.raises(DataError):
                project.store.run("desktop", failing, RunOptions(), Observer())
    admin, address = server.caller("admin"), f"{server.url}/rooms/acme/runs?result=failed"
    newer, older = (html.fromstring(admin.get(f"{address}&page={n}").text).get_element_by_id("history") for n in (1, 2))
    assert [badge.text for badge in newer.find_class("badge")] == ["failed"] * 25
    assert newer.xpath(".//nav/a/@href") == ["/rooms/acme/runs?result=failed&page=2"]
    assert [notice.text for notice in older.find_class("notice")] == [f"Bad {HOSTILE}", f"Odd {HOSTILE}"]
    viewer = server.caller("viewer")
    for path in ("runs", "runs/desktop"):
        text = viewer.get(f"{server.url}/rooms/acme/{path}").text
        assert "An admin can see why." in text and "Bad " not in text and "Odd " not in text
        assert re.findall('data-send="(.*?)"', text) == ["DELETE /api/v1/acme/session"]


@pytest.mark.parametrize(("path", "status"), [("runs/rwa", 404), ("runs?page=0", 422), ("runs/raw?result=odd", 422)])
def test_a_bad_address_is_refused(server, path, status):
    assert server.caller("admin").get(f"{server.url}/rooms/acme/{path}").status_code == status


@pytest.mark.parametrize(
    ("schedule", "kind"),
    [
        (None, "manual"),
        (Cron("5 * * * *"), "hourly"),
        (Cron("30 7 * * *"), "daily"),
        (Cron("0 23 * * 0,6"), "weekly"),
        (Cron("0 * * * 1"), "cron"),
        (Cron("*/5 2 1 * *"), "cron"),
        (Once(datetime(2031, 1, 31, 2, 30)), "once"),
        (OnUpload(), "upload"),
    ],
)
def test_the_form_gives_back_the_schedule_that_it_shows(schedule, kind):
    form = ScheduleForm.showing(schedule, "UTC")
    assert (form.kind, form.schedule()) == (kind, schedule)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"kind": "hourly", "minute": "60"}, "from 0 to 59"),
        ({"kind": "daily", "time": ""}, "time of day"),
        ({"kind": "weekly"}, "at least one day"),
        ({"kind": "once", "at": "0001-01-01T00:00"}, "this century"),
        ({"kind": "cron", "cron": "0 2"}, "five fields"),
    ],
)
def test_the_form_says_what_is_missing(fields, problem):
    with pytest.raises(SettingsError, match=problem):
        ScheduleForm(**fields).schedule()


def test_a_time_that_has_passed_runs_at_once_unless_a_scheduled_run_came_since():
    past = Once(datetime(2020, 1, 1))
    assert "runs at once" in outlook(past, "UTC", None, derived=False).note
    assert "no run is due" in outlook(past, "UTC", datetime(2021, 1, 1, tzinfo=UTC), derived=False).note


def test_a_log_that_has_not_run_starts_what_it_reads_and_shows_that_run(server, sap, file):
    sap.add("EBAN", "BANFN 10; BADAT DATS", [("1", "20240101")])
    events = "[{table: fresh.EBAN, case: BANFN, activity: {value: Request}, time: BADAT}]"
    added = (
        f"  fresh: {{type: extract, source: s4, tables: {{EBAN: }}}}\n  flow: {{type: eventlog, events: {events}}}\n"
    )
    file.write_text(file.read_text() + added)
    admin, address = server.caller("admin"), f"{server.url}/rooms/acme/process/flow/cases"
    wait_for(lambda: admin.get(address).status_code == 200)
    (order,) = html.fromstring(admin.get(address).text).xpath("//form[button='Run now']/@data-body")
    released = threading.Event()
    sap.on_call = lambda call: released.wait(60)
    assert admin.post("runs", json=json.loads(order)).status_code == 202
    waiting = admin.get(address).text
    released.set()
    assert "fresh is running" in waiting
    assert "Run now" not in waiting
    wait_for(lambda: "flow" in [run.pipeline for run in server.scratches[0].open().runs() if run.status == "succeeded"])
    assert "2024-01-01 00:00" in admin.get(address).text
