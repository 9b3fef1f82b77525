"""Loads that follow one another."""

from datetime import timedelta

import pytest

from tests.pipelines.airflow_database import TODAY, Airflow, at
from tracemill.errors import SourceError
from tracemill.pipelines.workload.schedulers.airflow import extraction

DAY = 24 * 60


def statuses(scratch, dag_id):
    return dict(scratch.rows(f"select task_id, status from batch.con where workflow = '{dag_id}'"))


def history(scratch):
    columns = "task_id, parent_id, instance, status, attempt, is_latest, activated_at, started_at, ended_at"
    return scratch.rows(f"select {columns} from batch.con order by all"), scratch.rows("from batch.dep order by all")


@pytest.mark.parametrize("version", [2, 3])
def test_deltas_arrive_at_what_a_full_load_gives(scratch, version, request):
    airflow = Airflow(scratch, version, request.getfixturevalue("postgres") if version == 3 else None)
    airflow.dag("a", {"kick": {"downstream_task_ids": ["work"]}, "work": {}}, links=[("trigger", "kick", "b")])
    airflow.dag("b", {"wait": {"external_task_id": "kick"}}, links=[("sensor", "wait", "a")])
    old = airflow.run("a", "old", 0, 5)
    old.task("kick", 0, 5)
    old.xcom("kick", "trigger_run_id", "child")
    marked = airflow.run("a", "marked", 10, 15, "failed")
    marked.task("kick", 10, 15, "failed")
    empty = airflow.run("a", "empty", 20, 25)
    empty.task("work", state="skipped", tries=0)
    child = airflow.run("b", "child", 4, None, "running", kind="manual")
    child.task("wait", 8, 8, "up_for_reschedule")
    child.check("wait", 6)
    mapping = airflow.run("a", "mapping", DAY, None, "running")
    mapping.task("work", state=None, tries=0)
    airflow.run("a", "bad clock", 30, 31, updated_at=TODAY + timedelta(days=400))
    airflow.load()
    assert statuses(scratch, "b") == {"b/child": "running", "b/child/wait#1": "running"}

    airflow.run("a", "late commit", DAY - 10, DAY - 9)
    marked.task("kick", 10, 15, updated_at=at(2 * DAY))
    airflow.execute("delete from task_instance where task_id = 'work'; delete from task_reschedule")
    for index in (0, 1):
        empty.task("work", 2 * DAY, 2 * DAY + 1, index=index)
        mapping.task("work", 2 * DAY, 2 * DAY + 1, index=index)
    # It ends without a fresh stamp, so it is read only for having been unfinished.
    airflow.run("b", "child", 4, 20, kind="manual")
    child.earlier_try("wait", 12, 13)
    child.task("wait", 19, 20, tries=2)
    airflow.load()

    assert statuses(scratch, "b") == {"b/child": "ok", "b/child/wait#1": "failed", "b/child/wait#2": "ok"}
    assert scratch.value("select started_at from batch.con where task_id = 'b/child/wait#1'") == at(6)
    by_deltas = history(scratch)
    assert [row[0] for row in by_deltas[0] if row[0].startswith("a/empty/")] == ["a/empty/work#1", "a/empty/work[1]#1"]
    assert [edge[:2] for edge in by_deltas[1]] == [("a/old/kick#1", "b/child"), ("a/old/kick#1", "b/child/wait#2")]
    airflow.execute("delete from dag_run where run_id = 'marked'; delete from task_instance where run_id = 'marked'")
    airflow.load(full=True)
    assert history(scratch) == by_deltas


def test_a_delta_leaves_old_runs_alone_until_since_reaches_them(scratch, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_ID_RANGES", 2)
    airflow = Airflow(scratch, 3)
    airflow.dag("a", {"work": {}})
    starts = [3 * DAY, 0, 3 * DAY, 0, DAY, 0, 3 * DAY]
    for number, start in enumerate(starts):
        airflow.run("a", str(number), start, start + 1)
    airflow.load()
    airflow.execute("update dag_run set state = 'failed'")

    airflow.load()
    failed = "select workflow_run from batch.con where status = 'failed' order by 1"
    assert scratch.column(failed) == ["0", "1", "2", "6"]  # Run 1 lies in the smaller gap.
    airflow.load(since=at(DAY))
    assert "4" in scratch.column(failed)


def test_more_unfinished_runs_than_sqlite_takes_conditions(scratch):
    airflow = Airflow(scratch, 2)
    airflow.dag("a", {"work": {}}, is_paused=True)
    airflow.execute("begin")
    for number in range(1100):
        airflow.run("a", str(number), 0, None, "queued")
    airflow.execute("commit")
    airflow.load()
    airflow.load()
    assert scratch.rows("select status, count(*) from batch.con group by 1") == [("blocked", 1100)]


def test_without_a_history_table_the_tries_that_were_seen_stay(scratch):
    airflow = Airflow(scratch, 2)
    airflow.execute("drop table task_instance_history")
    airflow.dag("a", {"work": {}})
    run = airflow.run("a", "r", 0, 1, "failed")
    run.task("work", 0, 1, "failed")
    assert "before 2.10" in airflow.load().warnings[0]
    airflow.run("a", "r", 5, None, "running")
    run.task("work", 0, 1, "queued", queued_dttm=at(5))
    airflow.load()
    tries = scratch.rows("select attempt, status, is_latest from batch.con where role = 'single' order by 1")
    assert tries == [(1, "failed", False), (2, "waiting", True)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("drop table dag_run", "no table 'dag_run'"),
        ("alter table dag_run drop updated_at", "dag_run has no column 'updated_at'"),
    ],
)
def test_another_database_is_refused(scratch, change, message):
    airflow = Airflow(scratch, 2)
    airflow.execute(change)
    with pytest.raises(SourceError, match=f"{message}.*Airflow 2.5 or later"):
        airflow.load()
