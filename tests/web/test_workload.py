"""The Gantt, the deadline report and the runtimes."""

import json
import re
import time
from datetime import datetime
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.entry_points import installed
from tests.pipelines.test_workload import DAY, Batch, utc
from tests.scratch import Scratch
from tests.serving import Server
from tests.web.conftest import HOSTILE
from tracemill.analysis.batch import deadline_report, history, windows
from tracemill.analysis.batch.outage import Outage
from tracemill.analysis.batch.published import opened
from tracemill.analysis.batch.windows import Window
from tracemill.web.workload import axis

MARCH = int(utc("2024-03-04").timestamp())
NOW = int(time.time())
BERLIN = ZoneInfo("Europe/Berlin")
ODD = f"</script>{HOSTILE}'"


def add_nights(batch):
    """`night` must end within an hour, and `report`, which awaits it, within 90 minutes. The fourth night is late."""
    for day in range(5):
        due, extracted, loaded = MARCH + day * DAY, *((3610, 5720) if day == 3 else (610, 1220))
        batch.run(f"n{day}", due, end=loaded)
        if day == 3:
            batch.task("extract", 10, 100, "failed", id="first try", is_latest=False)
        batch.task("extract", extracted - 600, extracted, attempt=2 if day == 3 else 1)
        batch.task("checks", role="parent").task(ODD, 10, 70, inside="checks")
        batch.task("load", extracted + 10, loaded, after="extract")
        batch.run(f"r{day}", due + 600, workflow="report", end=loaded - 290)
        batch.task("send", loaded - 590, loaded - 290, after=f"n{day}.load")
    batch.run("n5", MARCH + 5 * DAY, "failed", end=50).task("extract", 10, 50, "failed")


def add_forks(batch):
    """`steady` is the longer branch, unless `fickle` has a bad day."""
    for day, seconds in enumerate((100, 200, 900)):
        joined = max(seconds, 300)
        batch.run(f"f{day}", MARCH - (9 - day) * DAY, workflow="fork", end=joined + 50)
        batch.task("fickle", 0, seconds).task("steady", 0, 300).task("last", role="parent", after="fickle steady")
        batch.task("join", joined, joined + 50, inside="last")
    batch.run("next", NOW + 3600, "planned", workflow="fork")
    batch.task("fickle", status="planned").task("steady", status="planned")
    batch.task("last", status="planned", role="parent", after="fickle steady")
    batch.task("join", status="planned", inside="last")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    batch = Batch(Scratch(tmp_path_factory.mktemp("workload") / "plant"))
    soon = f"{datetime.fromtimestamp(NOW + 7200, BERLIN):%H:%M}"
    batch.configure(f"deadlines: {{night: '02:00', report: '02:30', held: '{soon}', fork: '{soon}', tight: '01:01'}}")
    add_nights(batch)
    add_forks(batch)
    batch.run("t1", MARCH - 4 * DAY, workflow="tight", end=300).task("only", 0, 300)
    batch.run("t2", MARCH - 3 * DAY, workflow="tight", end=300).task("only", 0, 300)
    batch.run("t3", MARCH - 2 * DAY, workflow="tight", start=1000, end=1700).task("only", 1400, 1700)
    batch.run("now", NOW - 600, "running", workflow="held").task("busy", 0, status="running", estimate=3000)
    batch.task("stuck", status="blocked")
    batch.run("s1", MARCH - 30 * DAY, workflow="supply", end=500).task("deliver", 0, 500)
    batch.run("w1", MARCH - 30 * DAY, workflow="watch", end=15_640).task("sensor", 5, 530, after="s1.deliver")
    batch.task("flaky", 540, 600, "failed", id="flaky try", is_latest=False)
    batch.task("flaky", 15_300, 15_600, attempt=2, after="sensor")
    batch.run("wide", MARCH - 20 * DAY, workflow="wide", end=2000)
    for number in range(2000):
        batch.task(f"part {number}", number, number + 1)
    batch.save()
    batch.scratch.execute("alter table jobs add act_id text; update jobs set act_id = workflow")
    with installed("tracemill.schedulers", tiny="tests.pipelines.schedulers.tiny:KIND"):
        batch.scratch.run()
    # The server's process lacks the tiny scheduler, and the pages read only what is published.
    settings = (batch.scratch.folder / "tracemill.yaml").read_text().replace("tiny", "airflow")
    batch.scratch.configure(f"{settings}  fresh: {{type: workload, source: db, system: airflow}}")
    with Server(batch.scratch) as served:
        yield served


@pytest.fixture(scope="module")
def get(server):
    caller = server.caller("viewer")
    return lambda path, **query: caller.get(f"{server.url}/rooms/plant/workload/{path}", params=query)


@pytest.fixture
def published(server):
    with server.scratches[0].open() as project, opened(project.store.snapshot(), "batch") as batch:
        yield batch


def drawn(reply):
    assert reply.status_code == 200, reply.text
    tasks = json.loads(re.search(r'<script type="application/json">(.*?)</script>', reply.text)[1])["tasks"]
    return {task["id"]: task for task in tasks}


def names(page):
    return page.locator(".task .label span")


def row(page, name):
    return page.get_by_role("treeitem").filter(has=page.get_by_text(name, exact=True))


@pytest.mark.slow
def test_a_link_opens_a_task_in_its_run_and_the_keyboard_goes_on_from_there(server, visit):
    with visit(server, "viewer") as page:
        page.goto(f"workload/batch?{urlencode({'task': f'n3.{ODD}'})}")
        panel = page.get_by_label("Selected task")
        expect(page.get_by_role("treeitem", selected=True)).to_contain_text(ODD)
        expect(panel.locator("h2")).to_have_text(ODD)
        expect(names(page)).to_have_text(["night", "checks", ODD, "extract", "extract", "load", "report", "send"])
        expect(page.locator(".task:has(.span.critical) .label span")).to_have_text(["extract", "load", "send"])
        # Each arrow is one subpath.
        arrows = {look: page.locator(f"path.{look}").get_attribute("d").count("M") for look in ("critical", "outer")}
        assert arrows == {"critical": 1, "outer": 1}
        run, load = (row(page, name).locator(".span").bounding_box() for name in ("night", "load"))
        flag = row(page, "night").locator(".deadline").bounding_box()
        shares = [(x - run["x"]) / run["width"] for x in (load["x"], flag["x"] + flag["width"] / 2)]
        assert shares == pytest.approx([3620 / 5720, 3600 / 5720], abs=0.002)

        row(page, "load").click()
        expect(panel).to_contain_text("Usually 10 min: from 10 min to 35 min in its last 5 successes")
        attempts = panel.get_by_label("Runtime history").get_by_role("link")
        expect(attempts).to_have_count(5)
        expect(attempts.nth(3)).to_have_accessible_name("2024-03-07 02:00: 35 min, ok")
        expect(panel.get_by_label("Awaited by")).to_contain_text("external, in report")
        panel.get_by_role("link", name="send").click()
        expect(panel.locator("h2")).to_have_text("send")
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("ArrowLeft")
        expect(row(page, "report")).to_have_attribute("aria-expanded", "false")
        expect(row(page, "send")).to_have_count(0)
        assert page.locator("path.outer").get_attribute("d").count("M") == 1

        row(page, "load").dblclick()
        expect(page.locator("#window")).to_have_text("Thu 07 Mar 2024 01:58 to 02:37")
        row(page, "report").click()
        page.reload()
        expect(panel.locator("h2")).to_have_text("report")
        expect(page.locator("#window")).to_have_text("Thu 07 Mar 2024 01:58 to 02:37")


@pytest.mark.slow
def test_the_window_the_picker_and_the_mode_keep_each_other(server, visit):
    with visit(server) as page:
        page.goto("workload/batch")
        expect(page.locator("[aria-level='1'] .label span")).to_have_text(["held", "fork"])
        busy, line = row(page, "busy").locator(".span").bounding_box(), page.locator(".rules b").bounding_box()
        loaded = float(page.locator("gantt-chart").get_attribute("data-loaded"))
        assert (line["x"] - busy["x"]) / busy["width"] == pytest.approx((loaded - NOW + 600) / 3000, abs=0.01)

        page.get_by_text("Long-running tasks: all").click()
        page.get_by_role("checkbox", name="fork").check()
        expect(page.get_by_text("Long-running tasks: 1")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("group", name="Tasks to show").get_by_text("Critical path").click()
        expect(names(page)).to_have_text(["fork", "steady", "last", "join"])
        page.get_by_text("Pessimistic", exact=True).click()
        expect(names(page)).to_have_text(["fork", "fickle", "last", "join"])

        page.locator("#window").click()
        page.get_by_label("From").fill("2024-02-24T00:00")
        page.get_by_label("To", exact=True).fill("2024-02-25T12:00")
        page.get_by_role("button", name="Show").click()
        expect(page.locator("#window")).to_have_text("Sat 24 Feb 2024 00:00 to Sun 25 Feb 12:00")
        expect(page.locator(".gantt output")).to_have_text("2 runs, 8 tasks")
        track = page.locator(".rules").bounding_box()
        page.mouse.move(track["x"] + track["width"] / 2, track["y"] + 10)
        page.mouse.down()
        page.mouse.move(track["x"] + track["width"] * 0.9, track["y"] + 10)
        page.mouse.up()
        expect(page.locator(".gantt output")).to_have_text("1 run, 4 tasks")
        expect(page.locator("#window")).to_contain_text(re.compile("Sat 24 Feb 2024 1(7:5|8:0)"))
        assert all(part in page.url for part in ("act=fork", "mode=pessimistic", "only=critical"))
        assert "task=" not in page.url


def test_only_the_rows_in_sight_are_in_the_page(server, visit):
    with visit(server) as page:
        page.goto("workload/batch?from=2024-02-13T00:00")
        expect(names(page)).to_have_text(["wide"])
        page.get_by_role("button", name="Expand all").click()
        page.get_by_role("tree").press("End")
        expect(row(page, "part 1999")).to_be_in_viewport()
        assert names(page).count() < 60
        page.get_by_label("Find a task").fill("T 123")
        expect(names(page)).to_have_text(["wide", "part 123", *(f"part 123{digit}" for digit in range(10))])
        page.goto("workload/batch?task=wide.part+1500")
        expect(page.get_by_role("treeitem", name="part 1500", selected=True)).to_be_in_viewport()


def test_the_deadline_report_leads_to_the_cause_and_the_runtimes_to_a_task(server, visit):
    with visit(server, "viewer") as page:
        page.goto("workload/batch/deadlines")
        expect(page.locator("#night-2024-03-04 tr")).to_have_count(0)
        page.get_by_label("night, 2024-03-04: met").click()
        expect(page.locator("#night-2024-03-04 tr").first).to_contain_text("39.7 min to spare")
        page.get_by_text("Missed or at risk").click()
        expect(page.locator("#night-2024-03-04 tr")).to_have_count(0)
        late = page.locator("#night-2024-03-07 tr").last
        expect(late).to_contain_text("10.5 min late")
        expect(late.locator("li")).to_have_text(
            ["+50 minextract in night needed 2 attempts", "+25 minload in night ran longer than its usual 10 min"]
        )
        late.get_by_role("link", name="extract").click()
        expect(page.get_by_role("treeitem", selected=True)).to_have_accessible_name(
            "extract, attempt 2, ok, 10 min, critical path"
        )

        page.get_by_role("link", name="Runtimes").click()
        page.get_by_label("Find a task or workflow").fill(HOSTILE)
        expect(page.locator("tbody th")).to_have_text([f"{ODD} in night"])
        page.get_by_role("link", name=ODD).click()
        expect(page.get_by_label("Selected task")).to_contain_text("Fri 08 Mar 01:00:10")


@pytest.mark.parametrize(
    ("mode", "fickle", "critical"),
    [("optimistic", 100, "steady"), ("realistic", 200, "steady"), ("pessimistic", 900, "fickle")],
)
def test_each_mode_has_its_own_starts_ends_and_critical_path(get, mode, fickle, critical):
    tasks = {task["name"]: task for task in drawn(get("batch", act="fork", mode=mode)).values()}
    joined = max(fickle, 300)
    assert {name: (task["start"] - NOW - 3600, task["end"] - NOW - 3600) for name, task in tasks.items()} == {
        "fork": (0, joined + 50),
        "fickle": (0, fickle),
        "steady": (0, 300),
        "last": (joined, joined + 50),
        "join": (joined, joined + 50),
    }
    assert {name for name, task in tasks.items() if "critical" in task} == {critical, "last", "join"}


def test_the_critical_path_accounts_for_a_retry_and_a_sensors_wait(server, visit):
    with visit(server, "viewer") as page:
        page.goto("workload/batch?task=w1")
        panel = page.get_by_label("Selected task")
        expect(panel.get_by_label("Critical path").locator("li")).to_have_text(
            [
                "Until sensor starts 5 s",
                "sensor waiting for another run 8.2 min",
                "sensor usually 30 s 30 s",
                "Until flaky starts 10 s",
                "flaky 1 earlier attempt, until the last one began 4.1 h",
                "flaky 5 min",
                "After the last task 40 s",
                "In all 4.3 h",
            ]
        )
        panel.get_by_role("link", name="sensor").first.click()
        expect(panel.locator("dl")).to_contain_text("Its own time30 s")
        expect(panel.get_by_label("Runtime history").get_by_role("link")).to_have_accessible_name(re.compile(" 30 s"))

        page.get_by_role("link", name="Runtimes").click()
        page.get_by_label("Find a task or workflow").fill("flaky")
        expect(page.locator("tbody tr")).to_have_text([re.compile(r"flaky.*only on retries.*5 min", re.S)])
        page.get_by_label("Find a task or workflow").fill("stuck")
        expect(page.locator("tbody tr")).to_have_text([re.compile("It has not succeeded yet")])


@pytest.mark.parametrize("mode", ["realistic", "pessimistic"])
def test_each_critical_path_adds_up_to_its_parents_runtime(published, mode):
    for task_id in ("n3", "n3.checks", "r3", "n5", "f2", "next", "now", "t3", "wide"):
        profile = history.profile(published, task_id, mode)
        assert sum(step.seconds for step in profile.critical_path) == pytest.approx(profile.task.seconds), task_id


def test_delays_name_what_stopped_a_run_or_cost_it_time(published):
    found = {
        run: (
            [task.task_id for task in delay.stopped],
            [(loss.task.task_id, loss.kind, loss.seconds) for loss in delay.losses],
            delay.seconds_late_anyway,
        )
        for run, delay in deadline_report.report(published, "Europe/Berlin", None).delays.items()
    }
    losses = [("n3.extract", "retried", 3000), ("n3.load", "ran long", 1500)]
    assert found == {
        "n3": ([], losses, 0),
        "r3": ([], losses, 0),
        "n5": (["n5.extract"], [], 0),
        "now": (["now.stuck"], [], 0),
        "t1": ([], [], 240),
        "t2": ([], [], 240),
        "t3": ([], [("t3", "started late", 1000), ("t3.only", "waited", 400)], 240),
    }


def test_the_report_gives_the_reason_also_while_loads_fail(server, get):
    assert "The run or one of its tasks is blocked." in get("batch/deadlines").text
    with server.scratches[0].open() as project:
        tomorrow = datetime.fromtimestamp(NOW + DAY, BERLIN)
        outage = Outage("Loads have failed.", now=tomorrow, given_up_until=tomorrow)
        with opened(project.store.snapshot(), "batch", outage) as batch:
            outcomes = deadline_report.report(batch, "Europe/Berlin", None).outcomes
    assert {one.task_id: (one.state, one.reason) for one in outcomes if one.is_unconfirmed and one.task_id} == {
        "now": ("missed", "The run or one of its tasks is blocked. Loads have failed."),
        "next": ("missed", "Loads have failed."),
    }


def test_nights_come_in_pages(published, monkeypatch):
    monkeypatch.setattr(deadline_report, "NIGHTS_A_PAGE", 2)
    report = deadline_report.report(published, "America/New_York", utc("2024-03-06").date())
    assert [(outcome.night.day, outcome.task_id) for outcome in report.outcomes] == [
        (6, "n3"),
        (6, "r3"),
        (5, "n2"),
        (5, "r2"),
    ]
    assert report.earlier.day == 4


def test_a_crowded_window_keeps_the_selected_run_and_those_in_its_middle(published, monkeypatch):
    monkeypatch.setattr(windows, "MOST_TASKS", 10)
    found = windows.contents(published, Window(MARCH, MARCH + 4 * DAY), "realistic", ["night"], "n0.load")
    assert ([run.task_id for run in found.runs], found.left_out) == (["n0", "n2"], 3)
    assert found.acts == {"night": 5, "report": 4}


@pytest.mark.parametrize(
    ("start", "hours", "labels"),
    [
        ("2024-10-26 22:00", 6, ["27 Oct", "01:00", "02:00", "02:00", "03:00", "04:00"]),
        ("2024-03-30 22:10", 12, ["31 Mar", "04:00", "06:00", "08:00", "10:00", "12:00"]),
    ],
)
def test_ticks_follow_the_clock_when_it_changes(start, hours, labels):
    first = int(utc(start).timestamp())
    assert [label for _, label, _ in axis.ticks(Window(first, first + hours * 3600), "Europe/Berlin")] == labels


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        ("batch", {"from": "2024-03-05T00:00", "to": "2024-03-04T00:00"}, 400, "must end after it starts"),
        ("batch", {"from": "0001-01-01T00:00"}, 400, "between the years"),
        ("batch", {"to": "soon"}, 422, "query.to"),
        ("batch", {"mode": "hopeful"}, 422, "'realistic'"),
        ("batch", {"task": "gone'"}, 200, "has no task gone"),
        ("batch", {"from": "2001-01-01T00:00"}, 200, "No runs in this window"),
        ("batch", {"from": "1970-01-02T00:00", "to": "2999-12-01T00:00", "act": "'"}, 200, "that you picked have none"),
        ("batch/task", {"task": "gone"}, 404, "no task 'gone'"),
        ("batch/deadlines", {"until": "0001-01-01"}, 200, "No deadlines up to"),
        ("bacth", {}, 404, "Did you mean 'batch'"),
        ("fresh/deadlines", {}, 200, "has not published a run yet"),
    ],
)
def test_odd_addresses_get_a_reason(get, path, query, status, words):
    reply = get(path, **query)
    assert (reply.status_code, words in reply.text) == (status, True), reply.text
