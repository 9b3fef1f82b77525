"""What both kinds of catalog guarantee, which folder a catalog belongs to, and the move to PostgreSQL."""

import math
import shutil
import threading
from contextlib import contextmanager, suppress
from datetime import timedelta

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.scratch import Scratch, wait_for
from tracemill.errors import AlreadyRunningError, SettingsError, StoreError
from tracemill.store.catalog import database as catalog
from tracemill.store.catalog import key_values, lease, migrations
from tracemill.store.catalog import postgres as in_postgres
from tracemill.store.catalog.lease import Lease
from tracemill.store.runs import protocol


def orders(scratch, top=""):
    scratch.extract("orders: {cursor: [id]}", top=top)
    scratch.execute("create table if not exists orders (id integer primary key)")
    return scratch


def add(scratch, *ids):
    for id in ids:
        scratch.execute(f"insert into orders values ({id})")
        scratch.run()


def ids(scratch):
    return scratch.column("from raw.orders order by id")


@pytest.fixture
def opened(scratch, catalog_setting):
    with orders(scratch, catalog_setting).open() as project:
        yield project.store.catalog


@pytest.fixture
def shared(scratch, postgres):
    return orders(scratch, f"catalog: {postgres.url}")


def test_a_reader_keeps_its_view_and_never_waits(opened):
    with opened.reading() as early:
        assert key_values.get(early, "n") is None
        with opened.writing() as writer:
            key_values.put(writer, "n", 1)
            with opened.reading() as meanwhile:
                assert key_values.get(meanwhile, "n") is None
        assert key_values.get(early, "n") is None
    with opened.reading() as late:
        assert key_values.get(late, "n") == 1


def test_writers_take_turns(opened):
    def count():
        for _ in range(10):
            with opened.writing() as connection:
                key_values.put(connection, "n", (key_values.get(connection, "n") or 0) + 1)

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with opened.reading() as connection:
        assert key_values.get(connection, "n") == 40


def test_odd_text_and_numbers_can_be_stored(opened):
    with opened.writing() as connection:
        key_values.put(connection, "a\0b", ["\0", math.inf])
        assert key_values.get(connection, "a\0b") == ["\0", math.inf]


def test_the_migrations_give_the_same_catalog_as_a_new_project_gets(opened):
    with opened.writing() as connection:
        catalog.metadata.drop_all(connection)
        connection.exec_driver_sql("drop table alembic_version")
        migrations.upgrade(connection)
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == catalog.REVISION
        assert compare_metadata(context, catalog.metadata) == []


def test_accounts_outlast_the_migration_for_single_sign_on(scratch, catalog_setting):
    with orders(scratch, catalog_setting).open() as project:
        secret = project.accounts.add_client("plant", "agent")
        with project.store.catalog.writing() as connection:
            for column in ("issuer", "subject"):
                connection.exec_driver_sql(f"alter table accounts drop column {column}")
            connection.exec_driver_sql("alter table runs drop column full_reason")
            connection.exec_driver_sql("update alembic_version set version_num = '0002'")
    with scratch.open() as project:
        assert project.accounts.client(*secret.values()).name == "plant"
        admitted = project.accounts.admit("https://login.example", "4711", "reader", "viewer")
        assert project.accounts.provider_user("https://login.example", "4711") == admitted


def test_a_newer_format_is_refused_also_by_a_process_that_was_there_first(scratch, opened):
    with opened.writing() as connection:
        connection.exec_driver_sql("update alembic_version set version_num = '9999'")
    with pytest.raises(StoreError, match=r"format 9999.*Upgrade tracemill"):
        scratch.rows("from meta.runs")
    with pytest.raises(StoreError, match="format 9999"), opened.writing():
        pass


def test_a_publish_whose_answer_is_lost_counts(scratch, monkeypatch):
    publish = protocol.Execution._publish

    def unanswered(*arguments):
        publish(*arguments)
        raise StoreError("The connection was lost.")

    monkeypatch.setattr(protocol.Execution, "_publish", unanswered)
    add(orders(scratch), 1)
    assert ids(scratch) == [1]


def test_a_paused_writer_is_thrown_out_and_commits_nothing(shared, monkeypatch):
    with shared.open() as project:
        opened = project.store.catalog
        monkeypatch.setattr(in_postgres, "PAUSE_SECONDS", 0.5)
        with pytest.raises(StoreError, match="could not be used"), opened.writing() as paused:
            monkeypatch.undo()
            key_values.put(paused, "by", "the paused one")
            with opened.writing() as connection:
                key_values.put(connection, "by", "the next one")
        with opened.reading() as connection:
            assert key_values.get(connection, "by") == "the next one"


def test_a_writer_paused_within_a_batch_costs_the_next_one_a_bounded_wait(shared, postgres, monkeypatch):
    with (
        shared.open() as project,
        suppress(psycopg.OperationalError, StoreError),
        project.store.catalog.writing() as paused,
    ):
        driver = paused.connection.driver_connection
        with driver.pipeline() as batch:
            driver.execute("set local idle_in_transaction_session_timeout = 100")
            batch.pgconn.send_flush_request()
            batch.pgconn.flush()
            monkeypatch.setattr(in_postgres, "LOCK_WAIT_SECONDS", 1)
            monkeypatch.setattr(in_postgres, "PAUSE_SECONDS", 0.5)
            with pytest.raises(StoreError, match="lock timeout"):
                shared.run()
            monkeypatch.undo()
            wait_for(lambda: not postgres.execute("select 1 from pg_locks where locktype = 'advisory'"))
            add(shared, 1)
    assert ids(shared) == [1]


def test_lost_connections_are_replaced(shared, postgres):
    with shared.open() as project:
        project.run()
        others = "from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
        assert postgres.execute(f"select pg_terminate_backend(pid, 10000) {others}")
        assert project.run()[0].status == "succeeded"


@contextmanager
def clock_off_by(seconds):
    with pytest.MonkeyPatch.context() as patch:
        for module in (in_postgres, lease, protocol):
            patch.setattr(module, "now", lambda: catalog.now() + timedelta(seconds=seconds))
        yield


def test_a_host_with_a_wrong_clock_can_read_but_takes_no_lease_over(shared):
    add(shared, 1)
    with shared.open() as project, Lease(project.store.catalog, "raw", "run") as held:
        with clock_off_by(90), pytest.raises(StoreError, match=r"clock is \d+ s ahead of .* NTP"):
            assert ids(shared) == [1]
            shared.run()
        held.verify()
    with clock_off_by(-90), pytest.raises(StoreError, match="s behind"):
        shared.run()


def test_runs_stay_in_order_between_clocks_that_differ_a_little(shared):
    with clock_off_by(2.9):
        first = shared.run()
    with clock_off_by(-2.9):
        second = shared.run()
    assert shared.column("select run_id from meta.runs") == [first.run_id, second.run_id]


def test_the_password_comes_from_the_environment_and_stays_out_of_errors(scratch, postgres, monkeypatch):
    role = f"{postgres.name}_mill"
    postgres.execute(f"""
        create role {role} login password 'r1ght/p@ss';
        create schema tracemill_catalog authorization {role};
        create table alembic_version as select 'of another program' as version_num""")
    orders(scratch, f"catalog: {postgres.url.replace('postgres@', role + ':${CATALOG_PASSWORD}@')}")
    with pytest.raises(SettingsError, match="CATALOG_PASSWORD"):
        scratch.run()
    monkeypatch.setenv("CATALOG_PASSWORD", "wr0ng/p@ss")
    with pytest.raises(StoreError, match="password authentication failed") as refusal:
        scratch.run()
    assert "wr0ng" not in str(refusal.value)
    monkeypatch.setenv("CATALOG_PASSWORD", "r1ght/p@ss")
    add(scratch, 1)
    assert ids(scratch) == [1] and scratch.files_holding("r1ght") == []


def test_another_project_or_a_copy_cannot_use_the_catalog(shared, postgres, tmp_path):
    add(shared, 1)
    copy = Scratch(shutil.copytree(shared.folder, tmp_path / "copy"))
    for stranger in (copy, orders(Scratch(tmp_path / "other"), f"catalog: {postgres.url}")):
        with pytest.raises(StoreError, match="belongs to the data in"):
            stranger.run()
    shutil.rmtree(shared.folder / ".tracemill")
    with pytest.raises(StoreError, match="right folder is mounted"):
        shared.run()


def test_an_empty_catalog_never_gets_at_existing_tables(scratch, postgres, catalog_setting):
    add(orders(scratch), 1)
    files = scratch.data_files("raw.orders")
    (scratch.folder / ".tracemill/catalog.db").unlink()
    with pytest.raises(StoreError, match=r"is empty, but .* holds tables"):
        orders(scratch, catalog_setting).open().clean()
    assert scratch.data_files("raw.orders") == files
    assert not (scratch.folder / ".tracemill/catalog.db").exists()


def test_a_catalog_that_is_older_than_the_tables_deletes_nothing(scratch, tmp_path):
    add(orders(scratch), 1)
    shutil.copy(file := scratch.folder / ".tracemill/catalog.db", tmp_path)
    add(scratch, 2)
    files = scratch.data_files("raw.orders")
    shutil.copy(tmp_path / "catalog.db", file)
    with scratch.open() as project:
        for action in (project.run, project.clean):
            with pytest.raises(StoreError, match="older than the tables"):
                action()
    assert scratch.data_files("raw.orders") == files
    (scratch.folder / ".tracemill/last-runs/raw").unlink()
    add(scratch, 3)
    assert ids(scratch) == [1, 2, 3]


def test_a_project_moves_to_postgresql(scratch, postgres):
    add(orders(scratch), 1, 2)
    with scratch.open() as before:
        secret = before.accounts.add_client("plant", "agent")
        orders(scratch, f"catalog: {postgres.url}")
        with pytest.raises(StoreError, match="tracemill move-catalog"):
            scratch.run()
        with Lease(before.store.catalog, "raw", "run"), pytest.raises(AlreadyRunningError):
            scratch.open().move_catalog()
        scratch.cli("move-catalog")
        with pytest.raises(StoreError):
            before.run()
    add(scratch, 3)
    with scratch.open() as project:
        assert project.accounts.client(*secret.values()).name == "plant"
        project.rollback("raw")
        project.rollback("raw")
    assert ids(scratch) == [1]
    assert postgres.execute("select count(*) from tracemill_catalog.runs") == [(3,)]


def test_a_move_overwrites_no_catalog(shared, postgres, tmp_path):
    add(shared, 1)
    other = orders(Scratch(tmp_path / "other"))
    add(other, 7)
    with pytest.raises(SettingsError, match="holds a catalog already"):
        orders(other, f"catalog: {postgres.url}").open().move_catalog()
    assert (ids(shared), ids(orders(other))) == ([1], [7])
