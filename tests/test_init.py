import csv
import sqlite3
from contextlib import closing

import pytest
from ruamel.yaml import YAML

from tracemill import Project
from tracemill.errors import EncodingError, SettingsError
from tracemill.project.starter import write_starter
from tracemill.project.starter.origins import _without_password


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
    with pytest.raises(EncodingError, match="not utf-8 text"):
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
