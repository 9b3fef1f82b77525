"""A backup is one instant of a project, whatever goes on while it is made."""

import shutil
from datetime import timedelta

import pytest

from tests.scratch import Scratch
from tests.store.test_catalog import add, ids, orders
from tracemill.errors import SettingsError, StoreError
from tracemill.store.backup import Backup
from tracemill.store.catalog import publications
from tracemill.store.catalog.lease import Lease


def upload(project, second):
    event = {"SystemUser": "u01", "EventType": "Left click", "TimestampUTC": f"2024-05-01T10:00:{second:02}Z"}
    project.append_events("desk", [event])


def test_a_backup_made_during_a_run_is_restored_on_either_catalog(scratch, catalog_setting, postgres_server, tmp_path):
    add(orders(scratch, catalog_setting), 1, 2, 3, 4)
    with scratch.open() as project, Lease(project.store.catalog, "raw", "run"):
        project.accounts.add_client("plant", "agent")
        project.backup(tmp_path / "backup")
    shutil.rmtree(scratch.folder / ".tracemill")
    shutil.copytree(tmp_path / "backup", scratch.folder, dirs_exist_ok=True)
    if "postgresql" in catalog_setting:
        with pytest.raises(StoreError, match="each restored backup"):
            scratch.run()
        with postgres_server.database() as empty:
            orders(scratch, f"catalog: {empty.url}").open().move_catalog()
    assert ids(scratch) == [1, 2, 3, 4]
    with scratch.open() as project:
        assert [client.name for client in project.accounts.all("client")] == ["plant"]
        project.rollback("raw")
        project.rollback("raw")
    assert ids(scratch) == [1, 2]
    add(scratch, 5)
    assert ids(scratch) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("moment", ["inbox", "_delta_log"])
def test_runs_that_delete_files_under_a_backup_cost_it_no_upload(scratch, tmp_path, monkeypatch, moment):
    scratch.configure("pipelines: {desk: {type: taskmining}}")
    monkeypatch.setattr(publications, "KEPT_AFTER_REPLACEMENT", timedelta(0))
    copy, meanwhile = Backup._copy, [3, 4, 5]

    def overtaken(backup, file, folder):
        if meanwhile and moment in file.relative_to(scratch.folder).parts:
            while meanwhile:
                upload(project, meanwhile.pop(0))
                project.run()
            upload(project, 6)
        copy(backup, file, folder)

    with scratch.open() as project:
        upload(project, 1)
        project.run()
        upload(project, 2)
        monkeypatch.setattr(Backup, "_copy", overtaken)
        project.backup(tmp_path / "backup")
    restored = Scratch(tmp_path / "backup")
    seconds = "select second(TimestampUTC) from desk.TM_Labeled_Data order by 1"
    assert restored.column(seconds) == [1, 2, 3, 4, 5]
    assert restored.run().rows_read == 1
    assert restored.column(seconds) == [1, 2, 3, 4, 5, 6]


def test_a_backup_overwrites_nothing_and_a_failed_one_leaves_no_project(scratch, tmp_path):
    add(orders(scratch), 1)
    with scratch.open() as project:
        for taken in (tmp_path, scratch.folder / "source.db", scratch.folder / ".tracemill/staging"):
            with pytest.raises(SettingsError, match="new or empty folder"):
                project.backup(taken)
        next(scratch.table_folder("raw.orders").glob("*.parquet")).unlink()
        with pytest.raises(StoreError, match=r"missed a file .*\.parquet"):
            project.backup(tmp_path / "backup")
    assert list((tmp_path / "backup").iterdir()) == []


def test_a_backup_holds_the_files_that_came_through_the_builder(scratch, tmp_path):
    scratch.configure("pipelines: {desk: {type: taskmining}}")
    scratch.write("uploads/0123456789abcdef/log.csv", "case,activity\n", modified=1_700_000_000)
    with scratch.open() as project:
        project.backup(tmp_path / "backup")
    copy = tmp_path / "backup/uploads/0123456789abcdef/log.csv"
    assert (copy.read_text(), copy.stat().st_mtime) == ("case,activity\n", 1_700_000_000)
