import csv
import json
import sqlite3
from contextlib import closing

import pytest
from ruamel.yaml import YAML

from tests.sources.test_files_formats import xlsx
from tracemill import Project
from tracemill.errors import EncodingError, SettingsError, SourceError
from tracemill.project.starter import write_starter
from tracemill.project.starter.origins import _without_password
from tracemill.project.starter.review import review


def start(folder, text, name="log.csv"):
    (folder / name).write_text(text, "utf-8")
    return "\n".join(write_starter(folder, str(folder / name)))


def settings(folder):
    return YAML(typ="safe").load(folder / "tracemill.yaml")


def mined(folder, query="select case_id, activity, strftime(time, '%m-%d %H:%M') from process.events order by 1, seq"):
    project = Project.open(folder)
    project.run()
    return [tuple(row.values()) for row in project.sql(query).to_pylist()]


def test_an_empty_project_and_its_examples_are_valid(tmp_path):
    write_starter(tmp_path)
    Project.open(tmp_path)
    assert (tmp_path / ".gitignore").read_text() == ".tracemill/\n"
    file = tmp_path / "tracemill.yaml"
    file.write_text(file.read_text().replace(": {}\n", ":\n").replace("\n#  ", "\n  "))
    Project.open(tmp_path)
    assert list(settings(tmp_path)["pipelines"]) == ["raw", "process"]


@pytest.mark.parametrize(("name", "encoding"), [("log.csv", "cp1252"), ("log.txt", "utf-16")])
def test_a_file_in_another_encoding_needs_only_that_named(scratch, name, encoding):
    file = scratch.folder / name
    file.write_bytes("case\tactivity\ttime\n1\tPrüfen\t2024-01-14 10:00\n".encode(encoding))
    with pytest.raises(EncodingError, match=f"not utf-8 text.*--encoding {encoding}"):
        write_starter(scratch.folder, str(file))
    scratch.cli("init", "--from", name, "--encoding", encoding)
    assert mined(scratch.folder) == [("1", "Prüfen", "01-14 10:00")]


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    write_starter(tmp_path)
    assert (tmp_path / ".gitignore").read_text() == "mine"
    with pytest.raises(SettingsError, match="exists already"):
        write_starter(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "Case ID,Activity,Timestamp\n007,B,2024-01-14 11:00\n007,A,2024-01-14 10:00\n",
        "case:concept:name,concept:name,time:timestamp,case:x\n007,A,2024-01-14T10:00Z,1\n007,B,2024-01-14T11:00Z,1\n",
        "Fall-Nr;Aktivität;Datum;Uhrzeit\n007;B;14.01.2024;11:00\n007;A;14.01.2024;10:00\n",
        "orderId,status,changedAt,origin\n007,A,1/14/2024 10:00 AM,x\n007,B,1/14/2024 11:00 AM,x\n",
    ],
)
def test_plain_columns_need_no_editing(tmp_path, text):
    start(tmp_path, text, "2024 log [a].csv")
    assert settings(tmp_path)["sources"]["data"]["path"] == "."
    assert mined(tmp_path) == [("007", "A", "01-14 10:00"), ("007", "B", "01-14 11:00")]


def test_a_sorting_column_orders_by_number(tmp_path):
    start(tmp_path, "_CASE_KEY,ACTIVITY_EN,EVENTTIME,_SORTING\n1,B,2024-01-04 10:00,10\n1,A,2024-01-04 10:00,9\n")
    assert [activity for _, activity, _ in mined(tmp_path)] == ["A", "B"]


@pytest.mark.parametrize(
    "text",
    [
        "case,task,Start Timestamp,Complete Timestamp,User\n1,A,2024-01-04 10:00,2024-01-04 11:00,U1\n",
        "case,task,Date,Start time,End time,User\n1,A,2024-01-04,10:00,11:00,U1\n",
    ],
)
def test_start_and_end(tmp_path, text):
    start(tmp_path, text)
    assert mined(tmp_path, "select hour(start), hour(time), resource from process.events") == [(10, 11, "U1")]


def test_a_ticket_export_gives_a_step_for_each_date(tmp_path):
    start(
        tmp_path,
        "Ticket ID,Status,created_at,Resolved Date,Due date,Phone\n"
        "T1,done,2024-01-04 10:00,2024-01-05 09:00,2024-02-01,1700000000\nT2,open,2024-01-06 08:00,,2024-02-01,\n",
    )
    steps = [("T1", "Created", "01-04 10:00"), ("T1", "Resolved", "01-05 09:00"), ("T2", "Created", "01-06 08:00")]
    assert mined(tmp_path) == steps
    assert mined(tmp_path, "select Status from process.cases order by case_id") == [("done",), ("open",)]


def test_odd_names_survive_yaml_and_sql(tmp_path):
    steps, others = ['it\'s "done": #1', "a, {b}"], ["null", "1.0", "two\nlines", "*x"]
    with (tmp_path / "order.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([["id", *steps, *others], ["1", "2024-01-04", "2024-01-05", *"wxyz"]])
    write_starter(tmp_path, str(tmp_path / "order.csv"))
    assert [activity for _, activity, _ in mined(tmp_path)] == ['It\'s "done": #1', "A, {b}"]
    assert mined(tmp_path, "from process.cases")[0][-4:] == tuple("wxyz")


def test_day_and_month_are_not_guessed(tmp_path):
    assert "Set `date_order`" in start(tmp_path, "case,activity,time\n1,A,04/01/2024 10:00\n")
    assert "date_order" not in settings(tmp_path)


@pytest.mark.parametrize(("opened", "closed"), [("13/01/2024", "02/03/2024"), ("1/13/2024", "3/2/2024")])
def test_one_column_settles_day_and_month_for_the_others(tmp_path, opened, closed):
    assert "date_order" not in start(tmp_path, f"id,opened,closed\n1,{opened},{closed}\n")
    assert mined(tmp_path) == [("1", "Opened", "01-13 00:00"), ("1", "Closed", "03-02 00:00")]


def test_unclear_columns_are_not_guessed(tmp_path):
    assert "'x', 'y', 'z'" in start(tmp_path, "x,y,z\n1,A,2024-01-04\n")
    assert list(settings(tmp_path)["pipelines"]) == ["raw"]


def test_a_series_of_files_is_one_table(tmp_path):
    (tmp_path / "in").mkdir()
    for month in "12":
        (tmp_path / f"in/log-2024-0{month}.csv").write_text(f"case,activity,time\n1,A{month},2024-0{month}-04 10:00\n")
    write_starter(tmp_path, str(tmp_path / "in"))
    assert mined(tmp_path) == [("1", "A1", "01-04 10:00"), ("1", "A2", "02-04 10:00")]


def test_a_cursor_needs_a_key_and_a_change_time(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("""
            create table orders (id integer primary key, created_at text, paid_at text, updated_at text);
            insert into orders values (1, '2024-01-04 10:00:00', '2024-01-05 10:00:00', '2024-01-05 10:00:00');
            create table notes (id integer primary key, created_at timestamp);
            create table keyless (updated_at timestamp);
            create table dotted (id integer primary key, updated_at text);
            insert into dotted values (1, '14.01.2024')""")
    write_starter(tmp_path, str(tmp_path / "shop.db"))
    assert settings(tmp_path)["sources"]["data"]["url"] == "sqlite:///shop.db"
    tables = settings(tmp_path)["pipelines"]["raw"]["tables"]
    assert {name: t["cursor"] for name, t in tables.items() if "cursor" in t} == {
        "orders": ["created_at", "updated_at"]
    }
    for _ in ("full", "delta"):
        assert mined(tmp_path) == [("1", "Created", "01-04 10:00"), ("1", "Paid", "01-05 10:00")]


@pytest.mark.parametrize(
    ("url", "written"),
    [
        ("postgresql://me:p@ss:w@db:5432/erp", "postgresql://me:${DB_PASSWORD}@db:5432/erp"),
        ("postgresql://me@db/erp?password=abc&x=1", "postgresql://me@db/erp?password=${DB_PASSWORD}&x=1"),
        ("postgresql://me:${MINE}@db/erp", "postgresql://me:${MINE}@db/erp"),
        ("postgresql://me@db:5432/erp", "postgresql://me@db:5432/erp"),
    ],
)
def test_a_password_is_never_written(url, written):
    assert _without_password(url) == written


def test_a_missing_origin_writes_nothing(tmp_path):
    with pytest.raises(SettingsError, match="Cannot read"):
        write_starter(tmp_path / "new", str(tmp_path / "absent.csv"))
    assert not (tmp_path / "new").exists()


def table_settings(folder):
    (table,) = settings(folder)["pipelines"]["raw"]["tables"].values()
    return table


def proposed_entries(folder):
    return settings(folder)["pipelines"]["process"]["events"]


def activitywatch(host):
    event = {"timestamp": "2024-01-04T10:00:00Z", "duration": 5, "data": {"app": "word.exe", "title": "Notice"}}
    return json.dumps({"buckets": {"w": {"type": "currentwindow", "hostname": host, "events": [event]}}})


RECORDING = (
    "timeStamp,userID,targetApp,eventType,url\n"
    "2024-01-04T10:00:00Z,clerk07,Excel,getCell,\n2024-01-04T10:00:05Z,,OS-Clipboard,copy,\n"
)


@pytest.mark.parametrize(
    ("name", "text", "applications"),
    [
        ("export.json", activitywatch("pc"), ["word.exe"]),
        ("log.csv", RECORDING, ["Excel", "OS-Clipboard"]),
        ("log.csv", RECORDING + "a,row,of,too,many,cells,here\n", ["Excel", "OS-Clipboard"]),
        ("log.csv", "EventType,ProcessName,ActiveWindow\npaste,b,x\ncopy,a,y\npaste,c,z\n", ["b", "a", "c"]),
        ("log.csv", "timestamp,duration,app,title\n2024-01-04T10:00:00Z,5,mail,Notice\n", ["mail"]),
    ],
    ids=["activitywatch", "rows with no user", "a bad row", "no times", "focus only"],
)
def test_a_recording_goes_into_task_mining(tmp_path, name, text, applications):
    start(tmp_path, text, name)
    assert [pipeline["type"] for pipeline in settings(tmp_path)["pipelines"].values()] == ["taskmining"]
    query = "select list(ProcessName order by Seq), count(distinct UserId) from desktop.TM_Labeled_Data"
    assert mined(tmp_path, query) == [(applications, 1)]


@pytest.mark.parametrize(
    "text",
    [
        "case,ProcessName,EventType,time\n1,Purchasing,Order,2024-01-04\n",
        "application,activity,title,time\n1,Submit,Dr,2024-01-04\n",
        "case,application,activity,time\n1,Excel,Open,2024-01-04\n",
    ],
)
def test_a_business_log_is_no_recording(tmp_path, text):
    start(tmp_path, text)
    assert list(settings(tmp_path)["pipelines"]) == ["raw", "process"]


def test_no_extract_covers_a_recording_in_its_folder(tmp_path):
    log = "case,activity,time\n1,A,2024-01-04\n"
    files = {"log1.csv": log, "log2.csv": log, "log3-pc.csv": RECORDING, "package.json": '{"name": "x"}'}
    for name, text in (files | {f"aw-{host}.json": activitywatch(host) for host in ("east", "west")}).items():
        (tmp_path / name).write_text(text)
    write_starter(tmp_path, str(tmp_path))
    assert table_settings(tmp_path) == {"from": "log[0-9].csv"}
    recorded = [one["from"] for one in settings(tmp_path)["pipelines"].values() if one["type"] == "taskmining"]
    assert recorded == ["a*.json", "log3-pc.csv"]


def test_a_broken_export_gets_no_extract_that_would_read_the_next_one(tmp_path):
    with pytest.raises(SettingsError, match="cut off"):
        start(tmp_path, activitywatch("pc")[:-9], "export.json")


def test_the_proposal_for_an_upload_quotes_no_row_of_a_recording(tmp_path):
    (tmp_path / "export.json").write_text(activitywatch("pc"))
    shown = review(str(tmp_path / "export.json"), tmp_path, "utf-8")
    assert "taskmining" in shown and "Notice" not in shown


def test_activitywatchs_own_database_is_not_extracted(tmp_path):
    with closing(sqlite3.connect(tmp_path / "aw.db")) as db:
        db.execute("create table eventmodel (id integer primary key, timestamp text, datastr text)")
    with pytest.raises(SourceError, match="records desktop work"):
        write_starter(tmp_path, str(tmp_path / "aw.db"))


@pytest.mark.parametrize(
    ("column", "values"),
    [("lifecycle:transition", "start complete"), ("Event Type", "START Complete"), ("status", "Started completed")],
)
def test_a_start_and_its_completion_are_one_event(tmp_path, column, values):
    rows = [f"1,A,{value},2024-01-04 1{hour}:00" for hour, value in enumerate(values.split())]
    start(tmp_path, "\n".join([f"case,task,{column},time", *rows]))
    assert mined(tmp_path, "select activity, hour(start), hour(time) from process.events") == [("A", 10, 11)]


def test_a_status_with_other_values_is_no_lifecycle(tmp_path):
    start(tmp_path, "case,task,status,time\n" + "".join(f"1,A,{s},2024-01-04\n" for s in ("started", "end", "lost")))
    assert "lifecycle" not in proposed_entries(tmp_path)[0]


def xes(*traces):
    """Each trace is its name and its activities, which have no times."""
    named = '<string key="concept:name" value="{}"/>'.format
    events = [(name, "".join(f"<event>{named(step)}</event>" for step in steps)) for name, steps in traces]
    kind = '<string key="kind" value="x"/>'
    return "<log>{}</log>".format("".join(f"<trace>{name and named(name)}{kind}{e}</trace>" for name, e in events))


def test_each_trace_is_a_case_also_across_files_and_without_times(tmp_path):
    (tmp_path / "log1.xes").write_text(xes(("7", "CBA"), ("7", "B"), ("", "A")))
    (tmp_path / "log2.xes").write_text(xes(("7", "BA"), ("8", "C")))
    assert "durations mean nothing" in "".join(write_starter(tmp_path, str(tmp_path)))
    query = """select case_id, string_agg(activity, '' order by seq) from process.events
        join process.cases using (case_id) where "case:kind" = 'x' group by 1 order by 1"""
    cases = {"7 (2)": "B", "7 (log1.xes)": "CBA", "7 (log2.xes)": "BA", "8": "C", "trace 3": "A"}
    assert dict(mined(tmp_path, query)) == cases
    assert "occur in more than one XES file" in str(Project.open(tmp_path).runs("process")[0].warnings)


def test_a_table_with_no_times_is_taken_in_file_order(tmp_path):
    assert "durations mean nothing" in start(tmp_path, "case,activity,candidate\n1,B,x1\n1,A,x2\n")
    assert [activity for _, activity, _ in mined(tmp_path)] == ["B", "A"]


def test_a_time_column_that_is_still_empty_is_the_time(tmp_path):
    start(tmp_path, "case,activity,time\n1,A,\n")
    assert proposed_entries(tmp_path)[0]["time"] == "time"


@pytest.mark.parametrize(("column", "value"), [("end_time", "soon"), ("quand", "15 janvier 2024"), ("Date", "2024w03")])
def test_times_that_cannot_be_read_are_quoted(tmp_path, column, value):
    notes = start(tmp_path, f"case,activity,{column}\n1,A,{value}\n")
    assert f"the values of {column!r}, such as {value!r}, cannot be read" in notes and "plainly" not in notes
    assert list(settings(tmp_path)["pipelines"]) == ["raw"]


@pytest.mark.parametrize("value", ["45306.375", "45306", "2024-01-15/09:00:00", "15-01-2024 09:00:00:250"])
def test_rarer_spellings_are_taken_for_times(tmp_path, value):
    start(tmp_path, f"case,activity,time\n1,A,{value}\n")
    assert mined(tmp_path, "select time::date::varchar from process.events") == [("2024-01-15",)]


def test_a_year_that_may_come_first_is_asked_about(tmp_path):
    assert "year-first" in start(tmp_path, "case,activity,time,due\n1,A,24-01-28,13/01/2024\n1,B,24-02-03,\n")
    assert "date_order" not in table_settings(tmp_path)


def test_amounts_get_types_and_ids_do_not(tmp_path):
    start(
        tmp_path,
        "case,activity,time,cost,Menge,x,price,customer,cost_center,zip,bin,y,note\n"
        "1,10,2024-01-04,18400.10,2,0.125,5,17,41,10115,007,4500000001,1\n"
        "1,20,2024-01-05,99.99,10,-1.5,,4,7,9999,12,4500000002,none\n",
    )
    types = {"cost": "decimal(18,2)", "Menge": "bigint", "x": "decimal(18,3)", "price": "decimal(18,2)"}
    assert table_settings(tmp_path)["types"] == types
    assert mined(tmp_path, "select max(cost)::varchar from process.events") == [("18400.10",)]


def test_one_column_settles_the_decimal_mark_for_the_others(tmp_path):
    start(tmp_path, "case;activity;time;Betrag;Menge\n1;A;04.01.2024;1.250,5-;1.000\n")
    assert mined(tmp_path, "select Betrag::double, Menge::double from process.events") == [(-1250.5, 1000)]


@pytest.mark.parametrize(("cost", "note"), [("1.234", "Set `decimal`"), ("12 EUR", "stays text")])
def test_an_amount_that_stays_text_is_named(tmp_path, cost, note):
    assert note in start(tmp_path, f"case;activity;time;cost\n1;A;04.01.2024;{cost}\n")
    assert "types" not in table_settings(tmp_path)


def test_types_fit_the_rows_beyond_the_sample(tmp_path):
    start(tmp_path, "a,b,c\n" + "1,1,1\n" * 60_000 + "0.125,01,n/a\n")
    assert table_settings(tmp_path)["types"] == {"a": "decimal(18,3)"}


def test_plans_and_record_keeping_are_no_steps(tmp_path):
    others = "RequiredDate,sys_updated_on,sys_created_on,Promised,ETA,requested_delivery,LastModified,_loaded_at"
    start(tmp_path, f"id,requested_at,Established,ShippedDate,{others}\n1" + ",2024-01-04" * 11)
    assert [entry["activity"]["value"] for entry in proposed_entries(tmp_path)] == [
        "Requested",
        "Established",
        "Shipped",
    ]


@pytest.mark.parametrize("case", ["po_number", "shipment_no"])
def test_a_row_id_is_not_the_case_of_an_activity(tmp_path, case):
    start(tmp_path, f"id,{case},activity,start_time,end_time\n1,45,A,2024-01-04 10:00,2024-01-04 11:00\n")
    (entry,) = proposed_entries(tmp_path)
    assert (entry["case"], entry["start"], entry["time"]) == (case, "start_time", "end_time")


@pytest.mark.parametrize(("day", "begin"), [("date", "start"), ("start_date", "start_time")])
def test_one_date_serves_a_start_and_an_end(tmp_path, day, begin):
    start(tmp_path, f"case;activity;{day};{begin};end;due\n1;B;2024-10-24;23:30;00:15;2024-11-01\n")
    (entry,) = proposed_entries(tmp_path)
    assert (entry["start"], entry["time"]) == ([day, begin], [day, "end"])


def test_the_sheet_with_the_events_is_chosen(tmp_path):
    log = [["case", "activity", "time", "weight"], [1, "A", "2024-01-04 10:00", 1.234]]
    sheets = {"Read me": [["About"], ["This export"]], "Users": [["id", "team"], *[[1, "x"]] * 9], "Log": log}
    (tmp_path / "log.xlsx").write_bytes(xlsx(**sheets, Empty=[]))
    write_starter(tmp_path, str(tmp_path / "log.xlsx"))
    assert mined(tmp_path, "select activity, weight::double from process.events") == [("A", 1.234)]
