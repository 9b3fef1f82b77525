"""Deviations in words and as a filter, the tab Conformance, and giving a log its model from a browser."""

import json
import random
import re
import socket
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import uvicorn
from lxml import html
from playwright.sync_api import expect

from tests.analysis.process_trees import TokenGame
from tests.pipelines.conformance.models import bpmn
from tests.scratch import Scratch
from tests.serving import Server
from tracemill.analysis.process.conformance import shares
from tracemill.errors import PermissionDeniedError, SettingsError
from tracemill.pipelines.eventlog.conformance.model import read_diagram
from tracemill.project import model_files
from tracemill.project.builder.draft import Draft
from tracemill.project.settings_file.editing import read_document, revision_of
from tracemill.server.app import create_app
from tracemill.server.edit_policy import check_edit
from tracemill.server.room import Room
from tracemill.web import add_pages

DAY = 86400
MODEL = bpmn("start ORDER GOODS BILL PAY end")
# Steps, the number of cases, and the fewest days that one takes.
STORIES = [
    ("Order Goods Bill Pay", 60, 5),
    ("Order Goods Bill Block Pay", 31, 30),
    ("Order Bill Pay", 12, 1),
    ("Order Pay Goods Bill", 3, 7),
    ("Order Goods Goods Bill Pay", 2, 7),
    ("Order Goods", 9, 1),
]
SETTINGS = """
sources: {here: {type: files, path: .}}
pipelines:
  raw: {type: extract, source: here, tables: {steps: {from: steps.csv}}}
  desk: {type: taskmining}
  flow:
    type: eventlog
    events:
      - &steps {table: raw.steps, case: id, activity: step, time: at}
      - sql: select '0' as case_id, ActiveWindow as activity, TimestampUTC as time from desk.TM_Labeled_Data
    case_attributes: [{table: raw.steps, case: id, columns: [vendor]}]
    closed_by: [Pay]
    rework: []
    model: {file: secret.bpmn, ignore: [Private]}
  bare:
    type: eventlog
    events: [*steps]
    model: plain.bpmn
dashboards:
  board: {log: flow, tiles: [{title: Blocked, number: count(*), filters: [{deviation: Block}]}]}
"""


def generated_cases():
    """Each case's steps, start and days. The unfinished ones are the latest."""
    chance = random.Random(3)
    for steps, count, days in STORIES:
        for _ in range(count):
            began = datetime(2024, 1, 1) + timedelta(chance.randrange(90) if "Pay" in steps else 150)
            yield steps.split(), began, days + chance.randrange(4)


CASES = list(generated_cases())


class ThreadedServer(Server):
    """Serves from this process and runs on its threads, which saves importing tracemill three more times."""

    def start(self):
        self.room, self._threads = Room(self.scratches[0].folder), ThreadPoolExecutor()
        self.room.workers.start = lambda _, pipelines, **__: self._threads.submit(self._run, pipelines)
        add_pages(app := create_app([self.room], lambda: False))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._uvicorn = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self._threads.submit(self._uvicorn.run, [self._listener])
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        return self

    def _run(self, pipelines):
        with self.scratches[0].open() as project:
            project.run(*pipelines)

    def stop(self):
        with closing(self.room), self._listener, self._threads:
            self._uvicorn.should_exit = True


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch, lines = Scratch(tmp_path_factory.mktemp("conformance") / "shop"), ["id,step,at,vendor"]
    for number, (steps, began, days) in enumerate(CASES):
        vendor = "Slow" if ("Block" in steps) != (number % 10 == 0) else "Quick"
        times = [*(began + timedelta(hours=n) for n in range(len(steps) - 1)), began + timedelta(days)]
        lines += [f"{number},{step},{at},{vendor}" for step, at in zip(steps, times, strict=True)]
    scratch.write("steps.csv", "\n".join(lines))
    scratch.write("plain.bpmn", MODEL)
    scratch.write("secret.bpmn", bpmn("start ORDER xor1 xor2 GOODS BILL PAY end, xor1 SECRET PRIVATE xor2"))
    scratch.configure(SETTINGS)
    with scratch.open() as project:
        seen = {"TimestampUTC": CASES[0][1].replace(minute=30, tzinfo=UTC), "ActiveWindow": "Secret"}
        cells = {"SystemUser": "ann", "EventType": "Active window changed", "ProcessName": "mail"}
        project.append_events("desk", [seen | cells])
        project.run()
        with ThreadedServer(scratch) as server:
            server.project, server.folder, server.file = project, scratch.folder, scratch.folder / "tracemill.yaml"
            server.address = f"{server.url}/rooms/shop/process"
            yield server


def text_of(reply):
    return " ".join(html.fromstring(reply.raise_for_status().text).text_content().split())


def test_deviations_are_told_apart_and_each_filter_selects_its_cases(server):
    log = server.project.log("flow")
    rows = log.ranked_deviations().to_pylist()
    assert [(row["deviation"], row["place"], row["case_count"]) for row in rows] == [
        ("Block was an extra step", "Always after Bill", 31),
        ("Goods was skipped", "Always due before Bill", 12),
        ("Pay was done out of order", "Always too early", 3),
        ("Goods was repeated", "Always twice in a row", 2),
    ]
    # After a filter on events, variants have other ids and activities other names.
    regrouped = log.filter({"group": {"Paper": ["Bill", "Block", "Goods"]}, "merge_repeats": True})
    for row in rows:
        assert len(regrouped.filter(json.loads(row["filter"])).cases()) == row["case_count"]
    assert regrouped.ranked_deviations().to_pylist() == rows
    assert len(log.filter({"deviation": "Goods"}).cases()) == 14
    assert len(log.filter({"deviation": "Goods", "step": "BILL", "negate": True}).cases()) == len(CASES)
    with pytest.raises(SettingsError, match="calls the step 'GOODS' of its model 'Goods'"):
        log.filter({"deviation": "GOODS"})
    with pytest.raises(SettingsError, match=r"has an activity 'Blok'.*Block"):
        log.filter({"deviation": "Blok"})


def test_added_time_is_the_difference_of_medians_of_closed_cases_unless_chance_explains_it(server):
    def added(has):
        closed = [(has(steps), days) for steps, _, days in CASES if "Pay" in steps]
        own, others = (statistics.median(days for it, days in closed if it == side) for side in (True, False))
        return (own - others) * DAY

    block, skip, *rare = server.project.log("flow").ranked_deviations().to_pylist()
    assert block["added_seconds"] == added(lambda steps: "Block" in steps) > 20 * DAY
    assert block["total_added_seconds"] == 31 * block["added_seconds"]
    assert skip["added_seconds"] == added(lambda steps: "Goods" not in steps) < 0
    assert [row["added_seconds"] for row in rare] == [None, None]


@pytest.mark.parametrize("outcome", [{"deviation": "Block"}, {"column": "deviation_count", "low": 1}])
def test_a_deviation_is_not_explained_by_itself(server, outcome):
    findings = server.project.log("flow").explain(outcome)["finding"].to_pylist()
    assert findings[0].startswith("vendor is Slow")
    assert [one for one in findings for word in ("Block", "fitness", "deviat", "Deviat") if word in one] == []


def test_unfinished_cases_are_set_apart_or_warned_of(server):
    for name, expected in [("flow", shares.Shares(108, 60, 9, 0, 0, 0)), ("bare", shares.Shares(117, 60, 0, 0, 9, 0))]:
        selection = server.project.log(name).selection
        *earlier, last = shares.shares_by_period(selection)[1]
        assert shares.shares(selection) == expected
        assert last.is_provisional and not any(period.is_provisional for period in earlier)
    page = text_of(server.caller("viewer").get(f"{server.address}/bare/conformance"))
    assert "9 recent cases deviate only by stopping early" in page


def test_open_cases_do_not_teach_a_discovered_model_to_stop_early(server):
    model = server.project.log("flow").discover(0)
    assert (model.case_count, model.open_case_count) == (117, 9)
    assert not TokenGame(model.diagram).allows(["Order", "Goods"])


def test_a_viewer_gets_the_page_and_the_view_but_no_desktop_step(server):
    admin, viewer, analyst = (server.caller(role) for role in ("admin", "viewer", "analyst"))
    assert "SECRET" in text_of(admin.get(f"{server.address}/flow/conformance"))
    for caller, page in [(viewer, ""), (viewer, "/discover"), (viewer, "/discovered.bpmn"), (analyst, "/model")]:
        source = caller.get(f"{server.address}/flow/conformance{page}").raise_for_status().text.lower()
        assert "goods" in source and "private" not in source and "secret" not in source.replace("secret.bpmn", "")
    quick = json.dumps({"column": "vendor", "values": ["Quick"]})
    row = next(row for row in viewer.get("logs/flow/ranked_deviations", params={"filter": quick}).json())
    shown = text_of(viewer.get(f"{server.address}/flow/conformance", params={"f": quick, "rank": "time"}))
    assert (row["deviation"], row["case_count"]) == ("Goods was skipped", 11) and "skipped: 11" in shown
    assert viewer.get("logs/flow/cases", params={"filter": '{"deviation": "SECRET"}'}).status_code == 400
    assert viewer.put(f"{server.address}/flow/conformance/files?file=a.bpmn", content=MODEL).status_code == 403


def test_a_timeline_marks_what_was_skipped_extra_and_moved(server):
    viewer = server.caller("viewer")

    def marks(case):
        page = html.fromstring(viewer.get(f"{server.address}/flow/case?id={case}").text)
        found = page.xpath("//li[contains(@class, 'missing') or .//p[contains(@class, 'deviation')]]/article")
        return [" ".join(f"{one.findtext('.//h3')} {one.find('p').text_content()}".split()) for one in found]

    assert marks(60) == ["Block Extra: the model does not have this step here"]
    assert marks(91) == ["Goods Skipped: it was due by here"]
    assert marks(103) == ["Pay Too early", "Pay Due here by the model, but done earlier"]


def test_a_refused_change_leaves_the_project_as_it_was(server):
    analyst, address, before = server.caller("analyst"), f"{server.address}/flow/conformance", server.file.read_text()
    revision = {"revision": revision_of(server.file)}
    for name, content, words in [
        ("a.bpmn", bpmn("start xor A and end, xor B and"), "can never reach its end"),
        ("a.bpmn", "<definitions", "a.bpmn cannot be used"),
        ("../tracemill.yaml", MODEL, "cannot be taken as a model"),
    ]:
        assert words in analyst.put(f"{address}/files", params={"file": name}, content=content).json()["detail"]
    for draft in ("../tracemill.yaml", "0123456789abcdef/../../plain.bpmn"):
        assert "not an uploaded model" in analyst.put(f"{address}/model", json={"draft": draft, **revision}).text
    guess = analyst.put(f"{address}/files?file=a.bpmn", content=bpmn("start ORDER GUESS end")).json()["file"]
    assert "Only an admin may" in analyst.put(f"{address}/model", json={"draft": guess, **revision}).text
    assert "would break the tile “Blocked”" in analyst.request("DELETE", f"{address}/model", json=revision).text
    assert server.file.read_text() == before and not (server.folder / "models").exists()


def test_a_browser_can_name_only_model_files_and_overwrites_none(tmp_path):
    kept = [model_files.keep(tmp_path, "My flow.BPMN20.xml", content) for content in (b"1", b"2", b"1")]
    assert kept == ["models/My_flow.bpmn", "models/My_flow-2.bpmn", "models/My_flow.bpmn"]
    (tmp_path / "models/link.bpmn").symlink_to(tmp_path / "data.csv")
    assert model_files.keep(tmp_path, "link.bpmn", b"3") == "models/link-2.bpmn"

    def edit(before, after):
        check_edit(*({"pipelines": {"p": {"type": "eventlog", "model": one}}} for one in (before, after)), tmp_path)

    edit("../own.bpmn", {"file": "../own.bpmn", "ignore": ["A"]})
    edit(None, kept[0])
    for file in ("data.csv", "../a.bpmn", "models/../a.bpmn", "/models/a.bpmn", "models/link.bpmn", "models/${A}.bpmn"):
        for written in (file, {"file": file}):
            with pytest.raises(PermissionDeniedError, match=r"pipelines\.p\.model"):
                edit(None, written)


def test_the_builder_keeps_the_model(server):
    document, _ = read_document(server.file)
    draft = Draft.of_saved(document, "flow", server.folder)
    draft.events.pop()
    draft.apply(document, server.folder)
    assert document["pipelines"]["flow"]["model"] == {"file": "secret.bpmn", "ignore": ["Private"]}


def saved_model(server, log):
    return read_document(server.file)[0]["pipelines"][log]["model"]


def test_a_dropped_model_is_matched_saved_and_run(server, visit):
    with visit(server, "analyst") as page:
        page.goto("process/bare/conformance")
        expect(page.locator(".bpmn a.skipped[href*='/cases?f='][href*=Goods]")).to_contain_text("skipped: 12")
        page.set_viewport_size({"width": 320, "height": 800})
        expect(page.locator("pan-zoom[data-cropped] svg")).to_have_attribute("style", re.compile(r"scale\(0\.65\)"))
        page.get_by_role("button", name="Fit", exact=True).click()
        expect(page.locator("pan-zoom[data-fitted]:not([data-cropped])")).to_be_visible()
        files = page.evaluate_handle(
            "text => { const d = new DataTransfer(); d.items.add(new File([text], 'ours.bpmn')); return d }",
            bpmn("start ORDER DELIVERY SIGN BILL PAY end"),
        )
        page.locator("pan-zoom").dispatch_event("drop", {"dataTransfer": files})
        page.get_by_label("The activity for DELIVERY").select_option("Goods")
        page.get_by_label("The activity for SIGN").select_option("Leave the step out")
        page.get_by_label("Block", exact=True).check()
        page.get_by_role("button", name="Use this model").click()
        expect(page.locator(".share")).to_contain_text("77.8%")  # 91 of 117
        matched = {"activities": {"DELIVERY": ["Goods"]}, "ignore": ["Block", "SIGN"]}
        assert saved_model(server, "bare") == {"file": "models/ours.bpmn", **matched}


def test_a_discovered_model_becomes_the_logs_and_ignores_what_the_filters_drop(server, monkeypatch):
    started = []
    monkeypatch.setattr(server.room.workers, "start", lambda _, pipelines, **__: started.extend(pipelines))
    analyst, unblocked = server.caller("analyst"), {"f": '{"drop_events": {"activity": "Block"}}', "noise": 0}
    preview = analyst.get(f"{server.address}/flow/conformance/discover", params=unblocked)
    (form,) = html.fromstring(preview.text).xpath("//form[contains(@data-send, 'discovered')]")
    method, address = form.get("data-send").split()
    assert analyst.request(method, server.url + address, json=json.loads(form.get("data-body"))).status_code == 201
    assert saved_model(server, "flow") == {"file": "models/flow.bpmn", "ignore": ["Private", "Block"]}
    assert started == ["flow"]
    steps = {node.name for node in read_diagram((server.folder / "models/flow.bpmn").read_bytes()).nodes}
    assert steps >= {"Order", "Goods", "Bill", "Pay"} and steps.isdisjoint({"Block", "Secret"})
