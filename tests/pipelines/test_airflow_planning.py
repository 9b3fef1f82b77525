"""Scheduled DAGs and their planned runs. The forecast reaches 72 hours ahead."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.pipelines.airflow_database import Airflow, cron, timetable
from tracemill.pipelines.workload.schedulers.airflow import definitions, planning

DAY = timedelta(days=1)
SOON = (datetime.now(UTC) + timedelta(hours=2)).replace(minute=0, second=0, microsecond=0)
DAILY = f"0 {SOON.hour} * * *"
WORK = {"work": {}}


def planned(scratch):
    query = "select workflow, list(due_at order by due_at) from batch.con where phase = 'planned' and parent_id is null"
    return dict(scratch.rows(f"{query} group by 1"))


def test_only_live_dags_plan_runs(scratch):
    airflow = Airflow(scratch, 3)
    daily = {"schedule": cron(DAILY), "next_due": SOON}
    airflow.dag("daily", {"etl.load": {"downstream_task_ids": ["report"]}, "report": {}}, **daily)
    airflow.dag("sensing", {"wait": {"external_task_id": "report"}}, links=[("sensor", "wait", "daily")], **daily)
    airflow.dag("ending", WORK, **daily, end=SOON + DAY)
    airflow.dag("paused", WORK, **daily, is_paused=True)
    airflow.dag("broken", WORK, **daily, has_import_errors=True)
    airflow.dag("stale", WORK, **daily, is_stale=True)
    airflow.dag("ended", WORK, schedule=cron(DAILY))
    airflow.dag("manual", WORK)
    airflow.dag("fed", WORK, schedule=timetable("AssetTriggered"))
    airflow.dag("once", WORK, schedule=timetable("Once"), next_due=SOON)
    airflow.dag("plugin", WORK, schedule={"__type": "plugins.Workdays", "__var": {}}, next_due=SOON)
    airflow.dag("late", WORK, schedule=cron(DAILY), next_due=SOON - 2 * DAY)
    overdue, warning = airflow.load().warnings

    three_days = [SOON, SOON + DAY, SOON + 2 * DAY]
    assert planned(scratch) == {
        "daily": three_days,
        "sensing": three_days,
        "late": three_days,
        "ending": three_days[:2],
        "once": [SOON],
        "plugin": [SOON],
    }
    assert "overdue: 1, such as 'late'" in overdue
    assert "'plugin' (Workdays) cannot be followed" in warning
    assert dict(scratch.rows("select status, list(name order by name) from batch.act group by 1")) == {
        "running": ["daily", "ending", "fed", "late", "once", "plugin", "sensing"],
        "blocked": ["broken", "paused"],
        "unknown": ["stale"],
        "ok": ["ended"],
    }
    run = f"scheduled__{(SOON + DAY).isoformat()}"
    assert scratch.rows(f"select from_id, to_id from batch.dep where contains(to_id, '{run}') order by 2") == [
        (f"daily/{run}/etl.load#1", f"daily/{run}/report#1"),
        (f"daily/{run}/report#1", f"sensing/{run}/wait#1"),
    ]


@pytest.mark.parametrize(("version", "first"), [(2, SOON - DAY), (3, SOON)])
def test_a_planned_run_has_the_name_that_airflow_will_give_it(scratch, version, first):
    names = [f"scheduled__{(first + days * DAY).isoformat()}" for days in range(3)]
    airflow = Airflow(scratch, version)
    schedule = cron(DAILY, kind="CronDataInterval")
    at_its_limit = {"next_dagrun": SOON - DAY, "next_dagrun_create_after": None}
    airflow.dag("a", WORK, schedule=schedule, next_due=SOON, end=SOON + DAY, **at_its_limit)
    airflow.run("a", names[0], 0, None, "running")
    airflow.load()
    runs = scratch.rows("select workflow_run, phase, act_id from batch.con where role = 'parent' order by 1")
    assert runs == [(names[0], "active", "a"), (names[1], "planned", "a"), (names[2], "planned", "a")]


def test_an_unfinished_run_that_the_scheduler_passes_over_is_blocked(scratch):
    airflow = Airflow(scratch, 3)
    for dag_id, flags in {"live": {}, "paused": {"is_paused": True}, "stale": {"is_stale": True}}.items():
        airflow.dag(dag_id, WORK, **flags)
        for state in ("queued", "running", "success"):
            airflow.run(dag_id, state, 0, 1 if state == "success" else None, state)
    airflow.load()
    assert dict(scratch.rows("select workflow, list(status order by workflow_run) from batch.con group by 1")) == {
        "live": ["waiting", "running", "ok"],
        "paused": ["blocked", "blocked", "ok"],
        "stale": ["blocked", "blocked", "ok"],
    }


def test_limits_and_unreadable_definitions_give_warnings(scratch, monkeypatch):
    monkeypatch.setattr(planning, "MAX_RUNS_OF_A_DAG", 5)
    monkeypatch.setattr(planning, "MAX_PLANNED_TASKS", 6)
    monkeypatch.setattr(definitions, "MAX_UNPACKED_BYTES", 1000)
    airflow = Airflow(scratch, 3)
    airflow.dag("busy", WORK, schedule=cron("* * * * *"), next_due=SOON)
    airflow.dag("daily", WORK, schedule=cron(DAILY), next_due=SOON)
    airflow.dag("huge", {"work": {"doc": "x" * 1000}}, schedule=cron(DAILY), next_due=SOON, compress=True)
    airflow.run("huge", "r", 0, 1).task("work", 0, 1)
    huge, busy, total = airflow.load().warnings

    assert {name: len(runs) for name, runs in planned(scratch).items()} == {"busy": 5, "daily": 1}
    assert "'huge' cannot be read" in huge
    assert "next 5 runs of 'busy'" in busy
    assert f"stops at {SOON + DAY:%Y-%m-%d %H:%M}" in total
    assert scratch.value("select status from batch.con where task_id = 'huge/r/work#1'") == "ok"


def test_an_odd_definition_costs_only_its_own_dag(scratch):
    airflow = Airflow(scratch, 3)
    airflow.dag("daily", WORK, schedule=cron(DAILY), next_due=SOON)
    airflow.dag("odd", {"work": {"task_type": ["Bash"]}}, schedule=cron(DAILY), next_due=SOON)
    airflow.dag("rare", WORK, schedule=timetable("DeltaTrigger", delta={"years": 9000}), next_due=SOON)
    odd, rare = airflow.load().warnings
    assert "'odd' cannot be read" in odd and "'rare' (DeltaTriggerTimetable) cannot be followed" in rare
    assert planned(scratch).keys() == {"daily", "rare"}
