"""Any sequence of deltas gives the tables of a full run, and a run that cannot be a delta says why."""

import itertools
import json
import shutil
from datetime import datetime, timedelta
from random import Random

import pytest

from tests.pipelines.test_kpis import CALENDARS
from tests.scratch import Scratch
from tests.store import faults
from tracemill import Observer
from tracemill.errors import DataError
from tracemill.pipelines.eventlog import kind, tables
from tracemill.pipelines.eventlog.delta import changes
from tracemill.store.catalog import publications
from tracemill.store.runs.run import RunOptions
from tracemill.store.sql_parsing import depends_on_its_row_alone

MODEL = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="p">
<startEvent id="s"/><task id="o" name="Order"/><task id="a" name="A"/><task id="d" name="D"/><endEvent id="e"/>
<sequenceFlow id="1" sourceRef="s" targetRef="o"/><sequenceFlow id="2" sourceRef="o" targetRef="a"/>
<sequenceFlow id="3" sourceRef="a" targetRef="d"/><sequenceFlow id="4" sourceRef="d" targetRef="e"/>
</process></definitions>"""
STEPS = {"table": "raw.steps", "case": "case", "activity": "step", "time": "done"}
EVERYTHING = {
    "events": [
        {
            "sql": """select "case" as case_id, 'Order' as activity, day as time, name as resource
                from raw.orders join raw.buyers using (buyer)"""
        },
        STEPS | {"resource": "who", "lifecycle": "phase", "attributes": ["cost"], "where": "cost < 9"},
        {"table": "raw.notes", "case": "case", "activity": "step", "time": "done"},
        {"sql": """select "case" as case_id, step as activity, done as time from raw.notes order by note"""},
    ],
    "case_attributes": [{"table": "raw.orders", "case": "case", "columns": ["buyer"]}],
    "calendar": "office",
    "closed_by": "D",
    "automated": "resource = 'bot'",
    "measures": {
        "span": {"from": "A", "to": "B"},
        "spent": {"events": "sum(cost)"},
        "halved": {"sql": "spent // 2"},
        "above_average": {"sql": "age_seconds > avg(age_seconds) over ()"},
    },
    "checks": {"soon": {"activity": "A", "followed_by": "B", "within": "2d"}, "once": {"activity": "A", "at_most": 1}},
    "model": "model.bpmn",
}


def configure(scratch, **log):
    # Each table is read whole, in files of a few rows. `notes` has no key, so that its rows' positions break ties.
    extracted = {"steps": {"cursor": "version"}, "orders": {}, "buyers": {}, "notes": {}}
    pipelines = {
        "raw": {"type": "extract", "source": "erp", "tables": extracted, "chunk_rows": 15},
        "flow": {"type": "eventlog", "events": [STEPS], **log},
    }
    sources = {"erp": {"type": "sql", "url": "sqlite:///source.db"}}
    scratch.configure(json.dumps({"calendars": CALENDARS, "sources": sources, "pipelines": pipelines}))


@pytest.fixture
def erp(scratch):
    scratch.write("model.bpmn", MODEL)
    scratch.execute("""
        create table steps (id integer primary key, "case" text, step text, done text, who text, phase text,
            cost integer, version integer);
        create table orders ("case" text primary key, day date, buyer integer);
        create table buyers (buyer integer primary key, name text);
        create table notes ("case" text, step text, done timestamp, note integer);
        insert into buyers values (0, 'first'), (1, 'second');
        insert into steps values (1, 'c1', 'A', '2024-03-01 08:00', null, null, 1, 0),
            (2, 'c1', 'B', '2024-03-01 09:00', null, null, 1, 0),
            (3, 'c2', 'A', '2024-03-02 08:00', null, null, 1, 0);""")
    configure(scratch)
    return scratch


def change(erp, chance, version):
    def case():
        return f"'c{chance.randrange(4 * version, 4 * version + 9) if chance.random() < 0.9 else chance.randrange(9)}'"

    def time():
        return f"'{datetime(2024, 3, 1) + timedelta(days=5 * version, hours=12 * chance.randrange(4))}'"

    for _ in range(20):
        step, who, phase = (
            chance.choice(values)
            for values in (["'A'", "'A'", "'B'", "'D'", "' '"], ["'bot'", "null"], ["'start'", "null", "null", "'x'"])
        )
        values = f"{chance.randrange(25 * version + 20)}, {case()}, {step}, {time()}, {who}, {phase}"
        erp.execute(f"replace into steps values ({values}, {chance.randrange(10)}, {version})")
    erp.execute(f"""
        replace into orders values ({case()}, date({time()}), {chance.randrange(2)});
        update buyers set name = 'buyer {version}' where buyer = {chance.randrange(4)};
        insert into notes select column1, column2, {time()}, 0 from (values ({(both := case())}, 'B'), ({both}, 'C'));
        update notes set note = {chance.randrange(-9, 9)} where rowid = {chance.randrange(1, 5)};
        delete from notes where rowid = {chance.randrange(12)}""")


def published(scratch, log="flow"):
    with scratch.open() as project:
        (status,) = (one for one in project.status() if one.pipeline == log)
        found = {name: project.table(f"{log}.{name}") for name in status.tables}
    return {name: (table.schema, sorted(table.to_pylist(), key=repr)) for name, table in found.items()}


def rebuilt(scratch):
    copy = Scratch(shutil.copytree(scratch.folder, scratch.folder.with_name("copy"), dirs_exist_ok=True))
    assert copy.run("flow", full=True).mode == "full"
    found = published(copy)
    shutil.rmtree(copy.folder)
    return found


def run(scratch, **options):
    """The log's run, after that of its input."""
    with scratch.open() as project:
        project.runner(Observer()).run(["raw"], RunOptions(**options), rebuild=False)
    return scratch.run("flow")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_any_sequence_of_deltas_gives_the_tables_of_a_full_run(erp, seed, monkeypatch):
    chance = Random(seed)
    configure(erp, **EVERYTHING)
    change(erp, chance, 1 if seed else 2)
    assert run(erp).mode == "full"
    for version in range(2 if seed else 3, 6):
        change(erp, chance, version)
        if deletes := version == 4:
            erp.execute("""delete from steps where "case" in ('c9', 'c13') or done >= '2024-03-22'""")
        with monkeypatch.context() as patch:
            if version == 3:
                patch.setattr(tables, "parts_needed", lambda *_: 2)
            assert run(erp, full=deletes).mode == "delta"
        if version >= 4 or seed:
            assert published(erp) == rebuilt(erp), version


@pytest.mark.slow
def test_deltas_of_files_that_come_and_go_and_of_a_log_that_reads_the_log(scratch):
    def deliver(name, *rows):
        scratch.write(f"in/{name}.csv", "\n".join(["plant,job,step,day,began,ended", *rows]), modified=next(clock))
        with scratch.open() as project:
            return [record.mode for record in project.run()[1:]]

    def both_logs():
        return published(scratch), published(scratch, "again")

    clock = itertools.count(1_700_000_000, 100)
    shifts = {"table": "raw.shifts", "case": ["plant", "job"], "activity": "step", "timezone": "Pacific/Auckland"}
    entries = [
        shifts | {"start": ["day", "began"], "time": ["day", "ended"]},
        shifts | {"activity": {"value": "Book"}, "time": "day"},
        shifts | {"time": {"value": "2024-01-01"}, "where": "step = 'B'"},
    ]
    by_activity = {"case": "activity", "activity": "case_id", "time": "time"}
    pipelines = {
        "raw": {"type": "extract", "source": "drop", "tables": {"shifts": {"from": "*.csv"}}},
        "flow": {"type": "eventlog", "events": entries},
        "again": {"type": "eventlog", "events": [{"table": "flow.events", **by_activity}]},
    }
    scratch.configure(json.dumps({"sources": {"drop": {"type": "files", "path": "in"}}, "pipelines": pipelines}))
    deliver("m", "a/b,c,A,2024-03-01,23:30,00:15", "a,b/c,A,2024-03-01,08:00,", "x,1,A,,08:00,09:00")
    assert deliver("n", "a/b,c,B,2024-03-20,07:00,08:00", ",1,A,2024-03-20,07:00,08:00") == ["delta"] * 2
    scratch.cli("clean")
    assert deliver("a", "a/b,c,C,2024-03-20,07:00,08:00", "x,1,B,2024-02-01,07:00,08:00") == ["delta"] * 2
    scratch.cli("rollback", "flow")
    (scratch.folder / "in/n.csv").unlink()
    assert deliver("m", "a/b,c,D,2024-03-01,23:30,00:15", "a,b/c,A,2024-03-01,08:00,") == ["delta"] * 2
    by_deltas = both_logs()
    scratch.run("flow", "again", full=True)
    assert by_deltas == both_logs()


def test_a_delta_reads_only_the_changed_cases_and_keeps_the_other_files(erp):
    run(erp)
    before = erp.data_files("flow.events")
    erp.execute("insert into steps values (4, 'c3', 'A', '2024-04-01 08:00', null, null, 1, 1)")
    record = run(erp)
    assert (record.mode, record.full_reason, record.rows_read) == ("delta", None, 1)
    erp.execute("insert into steps values (5, 'c3', 'B', '2024-04-01 07:00', null, null, 1, 2)")
    assert run(erp).rows_read == 2
    with erp.open() as project:
        assert before < {file.path.name for file in project.store.snapshot().version(("flow", "events")).files}
    assert erp.rows("select activity, wait_seconds from flow.events where case_id = 'c3' order by seq") == [
        ("B", None),
        ("A", 3600),
    ]
    erp.cli("rollback", "raw")
    assert erp.value("select count(*) from flow.events") == 4
    assert published(erp) == rebuilt(erp)


def test_a_delta_also_amends_the_tables_without_desktops(erp):
    def record(name, *clicks, event="Left click"):
        rows = (f"2024-03-0{day}T08:30:00Z,clerk,{event},{title}" for day, title in clicks)
        erp.write(f"in/{name}.csv", "\n".join(["TimestampUTC,SystemUser,EventType,ActiveWindow", *rows]))

    settings = json.loads((erp.folder / "tracemill.yaml").read_text())
    settings["sources"]["drop"] = {"type": "files", "path": "in"}
    settings["pipelines"]["desk"] = {"type": "taskmining", "source": "drop"}
    clicks = {"table": "desk.TM_Labeled_Data", "case": "ActiveWindow", "activity": "EventType", "time": "TimestampUTC"}
    checks = {"once": {"activity": ["A", "Right click"], "at_most": 1}}
    settings["pipelines"]["flow"] |= {"events": [STEPS, clicks], "checks": checks, "model": "model.bpmn"}
    erp.configure(json.dumps(settings))
    record("first", (1, "c1"))
    erp.run()
    record("second", (2, "c2"), (3, "c9"))
    erp.execute("insert into steps values (4, 'c1', 'A', '2024-04-01 08:00', null, null, 1, 1)")
    with erp.open() as project:
        assert project.run()[-1].mode == "delta"
    assert erp.value("select count(*) from flow.events_without_desktops") == 4
    assert published(erp) == rebuilt(erp)
    # The only check names this activity, so viewers can no longer be shown its violations.
    record("third", (4, "c1"), event="Right click")
    with erp.open() as project:
        assert project.run()[-1].full_reason == "what it takes from desktops changed"
    assert "is published" in erp.cli("sql", "from flow.violations_without_desktops", status=1).stderr


def test_what_is_forgotten_stays_in_no_kept_file_and_no_internal_table(scratch):
    query = "select ActiveWindow as case_id, ActiveWindow as activity, TimestampUTC as time from desk.TM_Labeled_Data"
    pipelines = {
        "desk": {"type": "taskmining", "source": "drop"},
        "flow": {"type": "eventlog", "events": [{"sql": query}]},
    }
    scratch.configure(json.dumps({"sources": {"drop": {"type": "files", "path": "in"}}, "pipelines": pipelines}))
    header = "TimestampUTC,EventType,SystemUser,ActiveWindow"
    rows = (f"2024-03-01T08:30:00Z,Left click,{user},{title}" for user, title in [("leaver", "Zebra"), ("clerk", "Ox")])
    scratch.write("in/day.csv", "\n".join([header, *rows]))
    scratch.run()
    assert {"@fingerprints", "events"} < {file.parent.name for file in scratch.files_holding("Zebra")}
    scratch.cli("forget", "desk", "--user", "leaver")
    assert scratch.files_holding("Zebra") == []
    assert scratch.column("select full_reason from meta.runs where pipeline = 'flow' and full_reason is not null") == [
        "data was erased from what it reads"
    ]


def test_placeholder_dates_that_leave_the_years_1_to_9999_in_utc(erp):
    erp.execute("""insert into steps values (4, 'c3', 'A', '0001-01-01 00:00+01:00', null, null, 1, 0),
        (5, 'c4', 'A', '9999-12-31 23:00-05:00', null, null, 1, 0)""")
    run(erp)
    erp.execute("update steps set step = 'C', version = 1 where id > 3")
    assert run(erp).mode == "delta"
    assert erp.column("select activity from flow.events order by time") == ["C", "A", "B", "A", "C"]


def test_a_column_may_be_named_as_a_function_that_reads_the_clock():
    assert depends_on_its_row_alone("max(age) > 18 and uuid is not null and today")
    assert not any(map(depends_on_its_row_alone, ["age(born)", "due < CURRENT_DATE", "localtimestamp", "uuid()"]))


def test_a_time_that_cannot_be_read_fails_a_delta_too(erp):
    run(erp)
    erp.execute("insert into steps values (4, 'c3', 'A', 'soon', null, null, 1, 1)")
    with pytest.raises(DataError, match=r"'soon' .* \(id = 4\) is not a time"):
        run(erp)


def test_new_rows_take_the_order_of_day_and_month_from_the_old(erp):
    erp.execute("update steps set done = '03/14/2024 08:00'")
    run(erp)
    for day in (1, 2):
        erp.execute(f"insert into steps values (3 + {day}, 'c3', 'A', '04/0{day}/2024 08:00', null, null, 1, {day})")
        assert run(erp).mode == "delta"
    assert erp.column("select month(time) from flow.events where case_id = 'c3'") == [4, 4]


def test_a_condition_that_reads_other_rows_is_applied_to_the_old_ones_again(erp):
    configure(erp, events=[STEPS | {"where": "version = (select max(version) from raw.steps)"}])
    run(erp)
    erp.execute("insert into steps values (4, 'c3', 'A', '2024-04-01 08:00', null, null, 1, 1)")
    assert run(erp).mode == "delta"
    assert erp.column("select case_id from flow.events") == ["c3"]
    with erp.open() as project:
        assert not any(name.startswith(publications.INTERNAL) for one in project.status() for name in one.tables)
    assert "is published" in erp.cli("sql", 'from flow."@fingerprints"', status=1).stderr


def test_a_rebuild_says_why(erp, monkeypatch):
    def reason_after(statement):
        erp.execute(f"update steps set version = version + 1, cost = cost + 1; {statement}")
        record = run(erp)
        assert record.mode == "full"
        return record.full_reason

    assert reason_after("") is None
    assert reason_after("alter table steps add plant text") == "the columns or the time formats of raw.steps changed"
    monkeypatch.setattr(changes, "_FEWEST_TO_REBUILD", 0)
    assert reason_after("update steps set step = 'C'") == "most of its cases changed (2)"
    checks = {"no_a": {"activity": "A", "at_most": 0}, "no_c": {"activity": "C", "at_most": 0}}
    configure(erp, automated="time > now() - interval 1 day", checks=checks)
    assert reason_after("") == "its settings changed"
    configure(erp, automated="time > now() - interval 1 day", checks=dict(reversed(checks.items())))
    assert reason_after("") == "the order of its settings changed"
    assert reason_after("") == "`automated` reads the clock or has a window function"
    monkeypatch.setattr(kind, "version", lambda _: "99")
    assert reason_after("") == "another version of tracemill or of its libraries built it"


def test_a_log_is_rebuilt_if_the_version_that_it_last_read_is_gone(erp):
    run(erp)
    (file,) = erp.table_folder("raw.steps").glob("*.parquet")
    erp.execute("update steps set step = 'C', version = 1")
    with erp.open() as project:
        project.runner(Observer()).run(["raw"], RunOptions(), rebuild=False)
    file.unlink()
    assert erp.run("flow").full_reason == "the version of raw.steps that it last read is no longer kept"
    assert erp.column("select activity from flow.activities") == ["C"]


@pytest.mark.slow
def test_a_delta_that_is_killed_at_any_step_leaves_the_old_log(erp):
    configure(erp, events=[STEPS, {"sql": "select 'c1' as case_id, 'Z' as activity, max(done) as time from raw.steps"}])
    run(erp)
    erp.execute("update steps set done = '2024-03-05 08:00', version = 1 where id = 1")
    with erp.open() as project:
        project.runner(Observer()).run(["raw"], RunOptions(), rebuild=False)
    old, new = published(erp), rebuilt(erp)
    # Each attempt starts from what the one before it left.
    for step in itertools.count(0, 6):
        child, pipe = faults.start(erp.folder, "kill", step, pipeline="flow")
        where = pipe.recv()
        child.join()
        if (found := published(erp)) != old:
            break
        assert where is not None
    assert found == new and step >= 18
    assert erp.column("select distinct mode from meta.runs where pipeline = 'flow' and status = 'failed'") == ["delta"]
