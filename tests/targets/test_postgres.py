import subprocess
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.scratch import wait_for
from tracemill.errors import SettingsError, TargetError

TABLES = "orders: {cursor: version, detect_deletes: true}, tags: {}"
EVERYTHING = "select id, note from {0}.orders union all select 0, tag from {0}.tags order by 1, 2"


@pytest.fixture
def shop(scratch, postgres):
    scratch.extract(TABLES, options=f'target: {{url: "{postgres.url}", schema: bi}}')
    scratch.execute("""
        create table orders (id integer primary key, note text, version int); create table tags (tag text);
        insert into orders values (1, 'a', 1), (2, 'b', 2), (3, 'c', 3);
        insert into tags values ('x'), ('x'), ('x'), (''), (null)""")
    scratch.run()
    return scratch


def assert_mirrored(shop, postgres):
    assert postgres.execute(EVERYTHING.format("bi")) == shop.rows(EVERYTHING.format("raw"))
    assert postgres.execute("select * from bi.lo") == []


def change(shop):
    shop.execute("""
        update orders set note = 'B', version = 4 where id = 2; delete from orders where id = 3;
        delete from tags where rowid in (1, 5)""")


def test_a_delta_sends_only_what_changed_and_views_and_grants_survive(shop, postgres):
    postgres.execute("create view notes as select note from bi.orders; grant select on bi.orders to public")
    untouched = postgres.execute("select xmin::text from bi.orders where id = 1")
    change(shop)
    shop.execute("alter table orders add column buyer text")
    shop.run()
    assert_mirrored(shop, postgres)
    assert postgres.execute("select rows_changed from bi.li order by load_id") == [(8,), (5,)]
    assert postgres.execute("select xmin::text from bi.orders where id = 1") == untouched
    assert postgres.execute("select note from notes order by 1") == [("B",), ("a",)]
    assert postgres.execute("select has_table_privilege('public', 'bi.orders', 'select')") == [(True,)]
    with shop.open() as project:
        project.rollback("raw")
    assert_mirrored(shop, postgres)


def test_a_reader_keeps_its_snapshot_through_a_load_of_everything(shop, postgres):
    before = postgres.execute(EVERYTHING.format("bi"))
    with closing(postgres.connect()) as reader:
        reader.execute("set transaction isolation level repeatable read; select 1")
        postgres.execute("update bi.li set run_id = 'long gone'")
        change(shop)
        shop.run()
        assert reader.execute(EVERYTHING.format("bi")).fetchall() == before
    assert_mirrored(shop, postgres)


def test_a_killed_load_changes_nothing_and_a_second_one_is_kept_out(shop, postgres):
    before = postgres.execute(EVERYTHING.format("bi"))
    change(shop)
    with closing(postgres.connect()) as blocker:
        blocker.execute("lock bi.tags in share mode")  # The load has done `orders` when it meets this.
        with subprocess.Popen(shop.command("run"), stdout=subprocess.DEVNULL) as load:
            try:
                wait_for(lambda: postgres.execute("select pid from pg_locks where not granted"))
                assert postgres.execute("select pipeline from bi.lo") == [("raw",)]
                assert postgres.execute(EVERYTHING.format("bi")) == before
                with pytest.raises(TargetError, match="Another load"):
                    shop.run()
            finally:
                load.kill()
    assert postgres.execute(EVERYTHING.format("bi")) == before
    shop.run()
    assert_mirrored(shop, postgres)


def test_a_failed_load_leaves_the_publish_standing_and_the_next_run_catches_up(shop, postgres):
    before = postgres.execute(EVERYTHING.format("bi"))
    postgres.execute("alter table bi.tags add constraint no_y check (tag <> 'y')")
    change(shop)
    shop.execute("insert into tags values ('y')")
    assert "no_y" in shop.cli("run", status=1).stderr
    assert postgres.execute(EVERYTHING.format("bi")) == before
    ((status, warnings),) = shop.rows("select status, warnings from meta.runs order by started_at desc limit 1")
    assert status == "succeeded" and "could not be mirrored" in warnings[0]
    postgres.execute("alter table bi.tags drop constraint no_y")
    shop.run()
    assert_mirrored(shop, postgres)


def test_a_target_that_someone_changed_is_mended(shop, postgres):
    postgres.execute("delete from bi.orders where id < 3; drop table bi.tags")
    change(shop)
    shop.run()
    assert_mirrored(shop, postgres)


def test_a_full_run_brings_back_rows_that_someone_deleted(shop, postgres):
    postgres.execute("truncate bi.orders; insert into bi.tags values ('stray')")
    shop.run(full=True)
    assert_mirrored(shop, postgres)


def test_a_load_gives_up_on_a_reader_that_holds_its_table(shop, postgres, monkeypatch):
    monkeypatch.setattr("tracemill.targets.postgres._TABLE_WAIT", "100ms")
    change(shop)
    shop.execute("alter table orders add column buyer text")
    with closing(postgres.connect()) as reader:
        reader.execute("select from bi.orders")
        with pytest.raises(TargetError, match=r"another session holds a lock.*End its transaction"):
            shop.run()
    shop.run()
    assert_mirrored(shop, postgres)


def test_a_changed_type_and_a_dropped_table(shop, postgres):
    shop.execute("drop table orders; create table orders (id text primary key); insert into orders values ('x')")
    shop.extract("orders: {}", options=f'target: {{url: "{postgres.url}", schema: bi}}')
    shop.run(full=True)
    assert postgres.execute("select id, note from bi.orders") == [("x", None)]
    assert postgres.execute("select * from bi.tags") == []


def test_a_table_that_is_not_ours_is_left_alone(scratch, postgres):
    postgres.execute("create schema raw; create table raw.orders as select 7 as id")
    scratch.execute("create table orders (id integer primary key)")
    scratch.extract("orders: {}", options=f'target: {{url: "{postgres.url}"}}')
    with pytest.raises(SettingsError, match="did not make"):
        scratch.run()
    assert postgres.execute("select * from raw.orders") == [(7,)]


def test_values_and_names_arrive_exactly(scratch, postgres):
    query = r"""select 1 case_id, 'a"b' || chr(10) || '\.' activity,
        timestamptz '2024-01-01 10:00:00.123456+02' as time, 12345678901234567890.5 "100% {Odd}",
        0.1::double d, '\x00\xFF'::blob b, date '0001-01-01' as day, 'x' || chr(0) z"""
    scratch.configure(f"pipelines:\n  flow:\n    type: eventlog\n    target: {{url: '{postgres.url}'}}\n    events:\n")
    settings = scratch.folder / "tracemill.yaml"
    settings.write_text(settings.read_text() + f"    - sql: |\n        {query}\n")
    assert "mirrored to its target" in scratch.cli("run").stdout
    assert postgres.execute('select activity, time, "100% {Odd}", d, b, day, z from flow.events') == [
        ('a"b\n\\.', datetime(2024, 1, 1, 8, 0, 0, 123456, UTC), Decimal("12345678901234567890.5"), 0.1, b"\0\xff",
         date.min, "x\ufffd"),
    ]  # fmt: skip
    assert postgres.execute("select activities from flow.variants") == [(['a"b\n\\.'],)]
    assert "NUL" in scratch.value("select warnings[1] from meta.runs")


def test_nul_in_a_list_is_replaced_and_its_spelling_is_not(scratch, postgres):
    query = r"select 1 case_id, chr(0) || '\u0000\' || chr(0) activity, date '2024-01-01' as time"
    scratch.configure(f"pipelines:\n  flow:\n    type: eventlog\n    target: {{url: '{postgres.url}'}}\n    events:\n")
    settings = scratch.folder / "tracemill.yaml"
    settings.write_text(settings.read_text() + f"    - sql: |\n        {query}\n")
    scratch.run()
    assert postgres.execute("select activities from flow.variants") == [(["\ufffd\\u0000\\\ufffd"],)]


def test_forgetting_reaches_the_target(scratch, postgres):
    scratch.configure(f'pipelines: {{desk: {{type: taskmining, target: {{url: "{postgres.url}"}}}}}}')
    events = [
        {"Id": user[0], "TimestampUTC": "2024-05-01", "SystemUser": user, "EventType": "x"} for user in ("a1", "b1")
    ]
    with scratch.open() as project:
        project.append_events("desk", events)
        project.run()
        project.forget("desk", "a1")
    assert postgres.execute('select "Id" from desk."TM_Labeled_Data"') == [("b",)]
