"""Whatever happens to a run, at whichever step: readers see all of the old one or all of the new one."""

import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import psutil
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder

from tests.pipelines.test_taskmining import TASK, event
from tests.scratch import Scratch, wait_for
from tests.store import faults
from tracemill import Observer
from tracemill.errors import SourceUnavailableError, StoreError

TABLES = "orders: {cursor: [changed]}, prices: {}"
EVERYTHING = """
    select 'orders' as t, id, note from raw.orders union all select 'prices', id, cents::varchar from raw.prices
    order by all"""
OLD = [("orders", 1, "a"), ("orders", 2, "b"), ("prices", 1, "10")]
NEW = [("orders", 1, "a"), ("orders", 2, "B"), ("orders", 3, "c"), ("prices", 1, "11")]
NEWEST = [("orders", 1, "A"), *NEW[1:3], ("prices", 1, "12")]


@pytest.fixture
def due(scratch):
    """One published run; the next must drop a file, add a column, replace a table and make a new one."""
    scratch.extract(TABLES, options="chunk_rows: 1")
    scratch.execute("""
        pragma journal_mode = wal;
        create table orders (id integer primary key, note text, changed timestamp);
        create table prices (id integer primary key, cents integer);
        insert into orders values (1, 'a', '2024-01-01'), (2, 'b', '2024-01-02');
        insert into prices values (1, 10);""")
    scratch.run()
    scratch.extract(TABLES + ", vendors: {}")
    scratch.execute("""
        alter table orders add column buyer text;
        update orders set note = 'B', changed = '2024-01-03' where id = 2;
        insert into orders values (3, 'c', '2024-01-03', 'x');
        update prices set cents = 11;
        create table vendors (id integer primary key);""")
    return scratch


def copies(original):
    for step in itertools.count():
        yield step, Scratch(shutil.copytree(original.folder, original.folder.with_name(f"step{step}")))


@contextmanager
def reader(scratch, allowed):
    """Queries without a break."""
    seen, stop = [], threading.Event()

    def query():
        with scratch.open() as project:
            while not seen or not stop.wait(0.01):
                try:
                    seen.append([tuple(row.values()) for row in project.sql(EVERYTHING).to_pylist()])
                except Exception as error:
                    seen.append(error)

    thread = threading.Thread(target=query)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert seen and [rows for rows in seen if rows not in allowed] == []


def heads(scratch):
    """What a Delta reader that knows nothing of pins sees."""
    query = QueryBuilder()
    for table in ("orders", "prices"):
        query = query.register(table, DeltaTable(scratch.table_folder(f"raw.{table}")))
    sql = "select 'orders' t, id, note from orders union all select 'prices', id, cast(cents as varchar) from prices"
    return sorted(tuple(row.values()) for row in pa.table(query.execute(sql).read_all()).to_pylist())


def assert_next_run_is_right(scratch):
    scratch.execute("update orders set note = 'A', changed = '2024-01-04' where id = 1; update prices set cents = 12")
    scratch.run()
    assert scratch.rows(EVERYTHING) == heads(scratch) == NEWEST
    assert scratch.staged() == []
    assert scratch.rows("select * from meta.locks union all by name from meta.runs where status = 'running'") == []


@pytest.mark.parametrize(
    "fault", ["kill", *(pytest.param(fault, marks=pytest.mark.slow) for fault in ("ctrl-c", "full disk"))]
)
def test_a_fault_at_any_step_leaves_the_old_run_or_the_new(due, fault):
    outcomes = []
    for step, scratch in copies(due):
        with reader(scratch, [OLD, NEW]):
            child, pipe = faults.start(scratch.folder, fault, step)
            where = pipe.recv()
            child.join()
        if where is None:
            break
        succeeded = scratch.value("select count(*) from meta.runs where status = 'succeeded'") == 2
        assert scratch.rows(EVERYTHING) == (NEW if succeeded else OLD), where
        if fault != "kill" and not succeeded:
            assert heads(scratch) == OLD, where
            assert scratch.staged() == [] and not scratch.table_folder("raw.vendors").exists(), where
        outcomes.append((where, succeeded))
        assert_next_run_is_right(scratch)
    assert outcomes.count(("_synced", False)) == 4, "after each commit: a column and three tables"
    assert ("expire", False) in outcomes and ("sweep_tables", True) in outcomes


@pytest.mark.parametrize("at", ["expire", pytest.param("any step", marks=pytest.mark.slow)])
def test_a_kill_while_a_session_is_extended_counts_no_event_twice(scratch, at):
    """A checkpoint that was ahead of the published tables, or behind them, would spoil the next delta's totals."""

    def send(scratch, minute, window):
        with scratch.open() as project:
            project.append_events("raw", [event(str(minute), began + timedelta(minutes=minute), window)])

    figures = """
        select (select list(TimeDelta order by Seq) from raw.TM_Labeled_Data), (select count(*) from raw.Tasks_Join),
            (select sum(ActiveSeconds) from raw.Active_Time), ActiveSeconds, Status from raw.Task_Instances"""
    began = datetime.now(UTC)
    scratch.configure(f"pipelines: {{raw: {{type: taskmining, {TASK}}}}}")
    send(scratch, 0, "Invoice")
    send(scratch, 1, "Lines")
    scratch.run()
    send(scratch, 3, "Lines")
    old, new = [([60, None], 2, 60, 60, "incomplete")], [([60, 120, None], 3, 180, 180, "incomplete")]
    for step, copy in copies(scratch) if at == "any step" else [(at, scratch)]:
        child, pipe = faults.start(copy.folder, "kill", step)
        where = pipe.recv()
        child.join()
        succeeded = copy.value("select count(*) from meta.runs where status = 'succeeded'") == 2
        assert copy.rows(figures) == (new if succeeded else old), where
        send(copy, 7, "Posted")
        copy.run()
        assert copy.rows(figures) == [([60, 120, 240, None], 4, 420, 420, "complete")], where
        if where is None:
            break
    assert step > 40 if at == "any step" else where == at


def test_a_holder_that_wakes_after_a_takeover_changes_nothing(due):
    outcomes = set()
    for step, scratch in copies(due):
        child, pipe = faults.start(scratch.folder, "pause", step)
        if (where := pipe.recv()) is None:
            break
        try:
            wait_for(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED)  # noqa: B023
            with closing(sqlite3.connect(scratch.folder / ".tracemill/catalog.db")) as catalog, catalog:
                catalog.execute("update leases set heartbeat_at = datetime(heartbeat_at, '-31 seconds')")
            scratch.execute("update orders set note = 'A', changed = '2024-01-04' where id = 1")
            scratch.execute("update prices set cents = 12")
            scratch.run()
        finally:
            os.kill(child.pid, signal.SIGCONT)
        with reader(scratch, [NEWEST]):
            outcomes.add(pipe.recv())
            child.join()
        assert scratch.rows(EVERYTHING) == NEWEST, where
        assert_next_run_is_right(scratch)
    assert outcomes == {"done", "LeaseLostError"}


@pytest.mark.parametrize("action", ["rollback", "clean"])
@pytest.mark.slow
def test_a_kill_at_any_step_of_maintenance_leaves_one_whole_run(due, action):
    due.run()
    for step, scratch in copies(due):
        child, pipe = faults.start(scratch.folder, "kill", step, action)
        where = pipe.recv()
        child.join()
        assert scratch.rows(EVERYTHING) in ([OLD, NEW] if action == "rollback" else [NEW]), where
        assert_next_run_is_right(scratch)
        if where is None:
            break
    assert step > 4


def test_a_former_holders_late_commit_is_not_built_on(due):
    class Intruder(Observer):
        def step(self, pipeline, step):
            if step == "publish":
                DeltaTable(due.table_folder("raw.orders")).delete("id = 1")

    due.run(observer=Intruder())
    assert due.rows(EVERYTHING) == heads(due) == NEW


def test_a_disk_that_is_really_full(due, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        data = due.folder / ".tracemill"
        shutil.move(data, disk / "data")
        data.symlink_to(disk / "data")
        due.execute("""
            create table big (id integer primary key, noise text);
            with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
            insert into big select i, hex(randomblob(100)) from n""")
        due.extract(TABLES + ", big: {}", options="chunk_rows: 2000")
        with pytest.raises(StoreError, match="is full"):
            due.run()
        assert due.rows(EVERYTHING) == OLD and due.staged() == []
        assert due.column("select status from meta.runs") == ["succeeded", "failed"]
        due.extract(TABLES)
        assert_next_run_is_right(due)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_source_connection_lost_between_two_tables(scratch, postgres):
    postgres.execute("""
        create table orders (id int primary key, note text, changed timestamp);
        create table prices (id int primary key, cents int);
        insert into orders values (1, 'a', '2024-01-01'), (2, 'b', '2024-01-02'); insert into prices values (1, 10)""")
    scratch.extract(TABLES, url=postgres.url)
    scratch.run()
    postgres.execute("""
        update orders set note = 'B', changed = '2024-01-03' where id = 2;
        insert into orders values (3, 'c', '2024-01-03'); update prices set cents = 11""")

    class Cutter(Observer):
        def progress(self, pipeline, table, rows, expected):
            if not rows:
                return
            postgres.execute("""
                select pg_terminate_backend(pid, 5000) from pg_stat_activity
                where datname = current_database() and pid <> pg_backend_pid()""")

    with reader(scratch, [OLD]), pytest.raises(SourceUnavailableError):
        scratch.run(observer=Cutter())
    assert scratch.staged() == []
    scratch.run()
    assert scratch.rows(EVERYTHING) == NEW
