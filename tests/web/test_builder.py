"""The event-log builder: its guesses and previews in process, and its page and routes on one server."""

import os
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.scratch import Scratch, wait_for
from tests.serving import Server
from tracemill.errors import EditConflictError, SettingsError
from tracemill.project.builder import uploads
from tracemill.project.builder.draft import Draft, remove_log
from tracemill.project.builder.tasks import TASKS
from tracemill.project.settings import ProjectSettings
from tracemill.project.settings_file.editing import edit_settings, read_document

LOG = "case,activity,time\n1,A,2024-01-04 10:00\n1,B,soon\n1,C,2024-01-04 12:00\n"
RECORDING = "TimestampUTC,SystemUser,EventType,ActiveWindow\n2024-01-04 10:00,ann,Left click,Secret window\n"
ROLES = {"case": "case", "activity": "activity", "time": "time"}
SHOP = """
version: 1
sources:
  erp: {type: sql, url: "sqlite:///erp.db"}
  drop: {type: files, path: drop}
pipelines:
  erp: {type: extract, source: erp, tables: {orders: {}, deliveries: {}, invoices: {}}}
  desk: {type: taskmining, source: drop, from: work.csv}
  mixed:
    type: eventlog
    events:
      - {table: erp.orders, case: id, activity: {value: Order}, time: created_at}
      - sql: select '1' as case_id, ActiveWindow as activity, TimestampUTC as time from desk.TM_Labeled_Data
  private:
    type: eventlog
    events: [{table: desk.TM_Labeled_Data, case: EventType, activity: ActiveWindow, time: TimestampUTC}]
"""


def upload(scratch, name, text):
    file = uploads.new_upload(name)
    (path := uploads.path_of(scratch.folder, file)).parent.mkdir(parents=True)
    path.write_text(text, "utf-8")
    return file


def draft_of(file, **entry):
    return Draft(name="log", files={file: {"from": file}}, events=[{"table": file, **ROLES, **entry}])


def saved(scratch, name="log"):
    return Draft.of_saved(read_document(scratch.folder / "tracemill.yaml")[0], name, scratch.folder)


def save(scratch, draft):
    edit_settings(scratch.folder / "tracemill.yaml", ProjectSettings, lambda d: draft.apply(d, scratch.folder))


def preview(scratch, draft):
    document, _ = read_document(scratch.folder / "tracemill.yaml")
    tables = list(draft.apply(document, scratch.folder).values())
    with scratch.open() as project:
        return TASKS["preview"](project, document=document, name=draft.name, file_tables=tables, hidden=[])


@pytest.mark.parametrize(
    ("name", "stored"),
    [("export [1].csv",) * 2, ("10:30?.CSV", "10_30_.CSV"), (".a.csv", "_a.csv"), ("con.csv", "_con.csv")],
)
def test_a_file_keeps_its_name_as_far_as_disks_allow(name, stored):
    assert uploads.stored_name(name) == stored and uploads.is_upload(uploads.new_upload(name))


@pytest.mark.parametrize("file", ["../x.csv", "*.csv", "other.csv", "0123456789abcdef/../x.csv", "/etc/x.csv"])
def test_a_draft_names_no_file_but_an_upload(tmp_path, file):
    with pytest.raises(SettingsError, match="not an uploaded file"):
        draft_of(file).apply({}, tmp_path)


def test_only_abandoned_uploads_are_deleted(scratch):
    used, old, recent = (upload(scratch, "a.csv", LOG) for _ in range(3))
    for file in (used, old):
        os.utime(uploads.path_of(scratch.folder, file).parent, (0, 0))
    uploads.delete_unused(scratch.folder, f"from: {used}")
    assert [uploads.path_of(scratch.folder, file).exists() for file in (used, old, recent)] == [True, False, True]


def test_half_a_guess_is_offered_and_a_recording_shows_no_row(scratch):
    scratch.configure("version: 1")
    texts = ["Kürzel,activity,Date,Time\nx,A,2024-01-15,10:00\n", RECORDING]
    with scratch.open() as project:
        log, recording = (
            TASKS["inspect"](project, file={"from": upload(scratch, "a.csv", text)}, neighbours={}) for text in texts
        )
    assert (log["guess"]["case"], log["guess"]["event"]) == ([], {"activity": "activity", "time": ["Date", "Time"]})
    assert recording["is_recording"] and "Secret" not in str(recording)
    assert "task mining" in preview(scratch, draft_of(upload(scratch, "a.csv", RECORDING)))["problems"][0]["text"]


def inspect(scratch, name, text, neighbours=None, **settings):
    with scratch.open() as project:
        file = {"from": upload(scratch, name, text), **settings}
        return file["from"], TASKS["inspect"](project, file=file, neighbours=neighbours or {})


def test_a_word_for_a_missing_date_is_a_step_that_has_not_happened(scratch):
    scratch.configure("version: 1")
    rows = "".join(f"T{n},2024-01-04,{closed}\n" for n, closed in enumerate(["2024-01-05", "NULL", "-", " ", ""]))
    file, seen = inspect(scratch, "a.csv", f"Ticket,Opened,Closed\n{rows}")
    steps = [{"table": file, "case": "Ticket", **step} for step in seen["guess"]["steps"]]
    found = preview(scratch, Draft(name="log", files={file: {"from": file}}, events=steps))
    assert (found["problems"], found["warnings"], found["totals"]["event_count"]) == ([], [], 6)


def test_tables_are_joined_only_by_columns_that_name_each_other(scratch):
    scratch.configure("version: 1")
    invoices = {"table": "invoices", "case": ["id"], "columns": ["id", "order_id", "sent_at", "paid_at"]}
    text = "id,created_at,closed_at\n1,2024-01-04,2024-01-05\n"
    orders, vendors = (inspect(scratch, name, text, invoices)[1]["guess"] for name in ("orders.csv", "vendors.csv"))
    assert (orders["case"], orders["holds_the_cases"]) == (["id"], True)
    assert (vendors["case"], vendors["holds_the_cases"]) == ([], False) and "same ids" in vendors["cautions"][0]
    last_year = {"table": "orders 2023", "case": ["id"], "columns": ["id", "created_at", "closed_at"]}
    assert inspect(scratch, "orders 2024.csv", text, last_year)[1]["guess"]["case"] == ["id"]


def test_doubts_about_a_file_are_told_in_the_words_of_the_form(scratch):
    scratch.configure("version: 1")
    text = "case;activity;time;amount\n1;Pay;2024-01-04;1.234\n1;pay ;2024-01-05;2.000\n"
    file, seen = inspect(scratch, "a.csv", text)
    assert "Set “Decimal mark”" in seen["notes"][0] and "`" not in seen["notes"][0]
    assert list(inspect(scratch, "a.csv", text, decimal=",")[1]["numbers"]["types"]) == ["amount"]
    assert "spelled differently" in preview(scratch, draft_of(file))["warnings"][0]["text"]
    assert "no header" in inspect(scratch, "a.csv", LOG.partition("\n")[2])[1]["notes"][0]


def test_a_bad_time_is_named_and_its_row_can_be_left_out(scratch):
    scratch.configure("version: 1")
    file = upload(scratch, "a.csv", LOG)
    (problem,) = preview(scratch, draft_of(file))["problems"]
    assert problem["cells"] == [{"row": "a.csv, data row 2", "columns": ("time",), "value": "soon"}]
    found = preview(scratch, draft := draft_of(file, unreadable_times="reject"))
    assert (found["problems"], found["totals"]["event_count"]) == ([], 2)
    save(scratch, draft)
    scratch.run()
    assert scratch.rows("select reason, time, row from log.rejected") == [("unreadable time", "soon", 2)]
    assert scratch.rows("select event_count from log.totals") == [(2,)]


def test_saving_keeps_what_the_builder_does_not_show(scratch):
    text = """version: 1
sources: {data: {type: files, path: uploads}}
pipelines:
  raw: {type: extract, source: data, tables: {a: {from: a.csv}}}
  log:
    type: eventlog
    events:
      # The clerks' steps.
      - {table: raw.a, case: case, activity: activity, time: {value: 1970-01-01}, origin: Clerks}
      - sql: select '1' as case_id, 'Z' as activity, now() as time  # A marker.
    measures:
      steps: {sql: event_count}
"""
    (file := scratch.folder / "tracemill.yaml").write_text(text)
    (scratch.folder / "uploads").mkdir()
    (scratch.folder / "uploads" / "a.csv").write_text(LOG)
    save(scratch, stale := saved(scratch))
    assert file.read_text() == text and list(stale.files) == ["raw.a"]
    (draft := saved(scratch)).events[0]["resource"] = "case"
    save(scratch, draft)
    assert all(part in file.read_text() for part in ("# The clerks", "origin: Clerks", "# A marker", "steps: {sql"))
    with pytest.raises(EditConflictError):
        save(scratch, stale)
    edit_settings(file, ProjectSettings, lambda document: remove_log(document, "log", scratch.folder))
    assert not read_document(file)[0]["pipelines"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("builder") / "shop")
    (scratch.folder / "drop").mkdir(parents=True)
    (scratch.folder / "drop" / "work.csv").write_text(RECORDING)
    with closing(sqlite3.connect(scratch.folder / "erp.db")) as db:
        db.executescript("""
            create table orders (id integer primary key, status text, created_at text, approved_at text);
            create table deliveries (id integer primary key, order_id integer, status text, delivered_at text);
            create table invoices (id integer primary key, order_id integer, created_at text);
            insert into orders values (1, 'open', '2024-03-01', '2024-03-02'), (2, 'new', '2024-03-01', null);
            insert into deliveries values (7, 1, 'done', '2024-03-03');
            insert into invoices values (9, 1, '2024-03-04');""")
    scratch.configure(SHOP)
    scratch.run()
    with Server(scratch) as server:
        yield server


def save_and_build(page, server, name):
    def is_built():
        with server.scratches[0].open() as project:
            runs = project.runs(name)
        return len(runs) > earlier and runs[0].status == "succeeded"

    with server.scratches[0].open() as project:
        earlier = len(project.store.runs(name))
    page.get_by_role("button", name="Save and build").click()
    # A slow build leads to the list of logs instead of the map.
    page.wait_for_url(re.compile(f"/(process/{name}|builder)$"), timeout=120_000)
    wait_for(is_built)


def test_an_analyst_builds_on_no_desktop_data(shop):
    analyst, builder = shop.caller("analyst"), f"{shop.url}/rooms/shop/builder"
    for table in ("desk.TM_Labeled_Data", "mixed.events"):
        assert analyst.post(f"{builder}/rows", json={"table": table}).status_code == 403
    assert analyst.delete(f"{builder}/logs/private").status_code == 403
    kept = saved(shop.scratches[0], "mixed").model_dump()
    shown = analyst.post(f"{builder}/preview", json=kept).text
    assert "Order" in shown and "Secret" not in shown and "from desktops is left out" in shown
    for source, status in (("desk.TM_Labeled_Data", 403), ("_events", 400)):
        added = {**kept, "case_attributes": [{"sql": f"select '1' as case_id, * from {source}"}]}
        assert analyst.put(f"{builder}/logs", json=added).status_code == status


@pytest.mark.slow
def test_a_log_is_built_from_three_tables(visit, shop):
    with visit(shop, "analyst") as page:
        page.goto("builder/new?table=erp.orders&table=erp.deliveries&table=erp.invoices")
        page.get_by_label("erp.orders").get_by_label("Step", exact=True).first.fill("Ordered")
        page.get_by_label("erp.invoices").get_by_label("Case", exact=True).wait_for()
        page.reload()
        save_and_build(page, shop, "orders")
    scratch = shop.scratches[0]
    steps = ["Ordered", "Approved", "Delivered", "Invoice created"]
    assert sorted(scratch.rows("select activities from orders.variants")) == [(steps[:1],), (steps,)]
    assert scratch.rows("select status, deliveries_status from orders.cases where case_id = '1'") == [("open", "done")]


@pytest.mark.slow
def test_a_file_is_mapped_mended_replaced_and_removed(visit, shop):
    def file(name, *rows):
        text = "\n".join(["id;po_number;activity;Date;Time;note", *rows])
        return {"name": name, "mimeType": "text/csv", "buffer": text.encode("cp1252")}

    scratch = shop.scratches[0]
    with visit(shop, "analyst") as page:
        page.goto("builder/new")
        rows = ["1;P;Prüfen;04/01/2024;10:00;a", "2;P;Zahlen;bald;11:00;b"]
        page.get_by_label("Add files").set_input_files(file("Käufe \N{EN DASH} [1] ${HOME}.csv", *rows))
        page.get_by_role("button", name="Read it as Windows").click()
        page.get_by_label("Case", exact=True).select_option("id")
        page.get_by_label("Time of day", exact=True).select_option("Time")
        page.get_by_label("Times without a zone").select_option("Asia/Tokyo")
        page.get_by_role("button", name="Day first").click()
        expect(page.locator("#preview li")).to_have_text("bald 11:00 in Date and Time, data row 2")
        page.get_by_role("button", name="Leave these rows out").click()
        page.get_by_label("Name of the log").fill("buys")
        save_and_build(page, shop, "buys")
        events = "select case_id, activity, strftime(time, '%m-%d %H'), po_number, note from buys.events"
        assert scratch.rows(events) == [("1", "Prüfen", "01-04 01", "P", "a")]
        page.goto("builder/logs/buys")
        page.get_by_label("Case", exact=True).wait_for()
        page.get_by_label("Replace").set_input_files(file("export [1].csv", "3;Q;Senden;05/01/2024;10:00;c"))
        page.get_by_role("cell", name="Senden").wait_for()
        save_and_build(page, shop, "buys")
        assert scratch.rows(events) == [("3", "Senden", "01-05 01", "Q", "c")]
        page.goto("builder")
        page.get_by_label("buys", exact=True).get_by_role("button", name="Remove").click()
        expect(page.get_by_label("buys", exact=True)).to_have_count(0)
    assert "buys" not in (scratch.folder / "tracemill.yaml").read_text()
    assert not list(scratch.folder.glob("uploads/*/*.csv"))


@pytest.mark.slow
def test_a_dropped_recording_goes_to_task_mining_and_the_first_routes_still_work(visit, scratch):
    scratch.configure("# Ours.\nversion: 1\n")
    with Server(scratch) as server, visit(server) as page:
        admin, start = server.caller("admin"), f"{server.url}/rooms/{scratch.open().name}/start?file=log.csv"
        assert admin.put(start, content=LOG.replace("soon", "2024-01-04 11:00")).status_code == 204
        assert "/builder/new?file=" in admin.get(start).headers["location"]
        assert admin.post(start, json={"timezone": "Asia/Tokyo"}).status_code == 204
        page.locator("[type=file]").set_input_files({"name": "a [1].csv", "mimeType": "", "buffer": RECORDING.encode()})
        page.get_by_role("button", name="Load the recording").click()
        page.wait_for_url("**/desktop/desktop")
        wait_for(lambda: all(status.published_at for status in scratch.open().status()))
    assert scratch.rows("select (select count(*) from process.events), count(*) from desktop.TM_Labeled_Data") == [
        (3, 1)
    ]
