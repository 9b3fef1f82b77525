"""Runs through the API and by schedule, with a server for each test."""

import json
import sqlite3
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from tests.scratch import wait_for
from tests.server.conftest import ORDERS, clicks, had_runs
from tests.serving import Server
from tracemill import Observer
from tracemill.pipelines.schedule import Cron
from tracemill.server.timetable import next_due
from tracemill.server.workers import Worker
from tracemill.store.catalog import key_values

LOG = "flow: {type: eventlog, events: [{table: raw.orders, case: id, activity: step, time: done}]}"
ENDLESS = "select max(hash(i)) as case_id, 'a' as activity, now() as time from range(1000000000000) t(i)"


def configure(scratch, schedule="null", more=""):
    scratch.configure(f"""
        sources: {{erp: {{type: sql, url: "sqlite:///source.db"}}}}
        pipelines:
          raw: {{type: extract, source: erp, tables: {{orders: {{}}}}, schedule: {schedule}}}
          {more}
    """)


def outcomes(scratch, pipeline):
    with scratch.open() as project:
        return [(run.trigger, run.status) for run in reversed(project.runs(pipeline))]


def been_down(scratch, cron, days):
    with scratch.open() as project, project.store.catalog.writing() as connection:
        since = datetime.now(UTC) - timedelta(days=days)
        key_values.put(connection, "schedule of raw", {"cron": f"{cron} UTC", "since": since.isoformat()})


def test_run_roll_back_clean_discover_and_check(scratch):
    configure(scratch, more=LOG)
    scratch.execute(ORDERS)
    first, _ = scratch.open().run()
    scratch.execute("delete from orders where id = 2")
    with Server(scratch) as server:
        admin = server.caller("admin")
        run_id = admin.post("runs", json={"pipelines": ["raw"], "full": True}).json()["run_id"]
        wait_for(lambda: outcomes(scratch, "flow")[1:] == [("api", "succeeded")])
        assert admin.get(f"runs/{run_id}").json()["mode"] == "full"
        overtaken = admin.post("pipelines/raw/rollback", params={"run_id": first.run_id})
        assert overtaken.status_code == 409 and f"is now {run_id}" in overtaken.json()["detail"]
        assert f"rollback?run_id={run_id}" in admin.get(f"{server.url}/rooms/project/runs/raw").text
        assert admin.post("pipelines/raw/rollback", params={"run_id": run_id}).json() == {"run_id": first.run_id}
        assert scratch.value("select count(*) from flow.cases") == 2
        assert "no earlier run" in admin.post("pipelines/raw/rollback").json()["detail"]
        assert admin.post("pipelines/raw/clean").json()["files_after"] == 1
        assert admin.get("sources/erp/tables").json() == [{"name": "orders", "description": ""}]
        assert admin.get("sources/erp/columns", params={"table": "orders"}).json()["primary_key"] == ["id"]
        assert admin.post("check").json() == {"raw": [], "flow": []}


def test_a_run_has_its_own_process_and_ends_on_a_cancel_or_with_the_server(scratch):
    scratch.configure(f'pipelines: {{slow: {{type: eventlog, events: [{{sql: "{ENDLESS}"}}]}}}}')
    with Server(scratch) as server:
        admin = server.caller("admin")
        wait_for(lambda: outcomes(scratch, "slow") == [("inputs changed", "running")])
        assert scratch.value("select pid from meta.locks") != server.process.pid
        assert admin.post("runs", json={}).status_code == 409
        assert admin.post("pipelines/slow/cancel", params={"run_id": "an earlier one"}).json() == {"cancelled": False}
        wait_for(lambda: admin.get("status").json()["pipelines"][0]["progress"])
        assert admin.post("pipelines/slow/cancel").json() == {"cancelled": True}
        assert admin.post("runs", json={}).status_code == 202
    assert outcomes(scratch, "slow") == [("inputs changed", "cancelled"), ("api", "cancelled")]


def test_saved_sql_has_a_time_limit(scratch):
    scratch.configure(f'pipelines: {{slow: {{type: eventlog, time_limit: 1s, events: [{{sql: "{ENDLESS}"}}]}}}}')
    assert "ran for over 1 s" in scratch.cli("run", status=1).stderr


def test_after_downtime_one_run_catches_up_and_its_log_follows(scratch):
    configure(scratch, '"0 2 1 1 *"', LOG)
    scratch.execute(ORDERS)
    been_down(scratch, "0 2 1 1 *", 1200)
    with Server(scratch), Server(scratch) as second:
        wait_for(lambda: outcomes(scratch, "flow") == [("inputs changed", "succeeded")])
        (raw, _) = second.caller("viewer").get("status").json()["pipelines"]
    assert outcomes(scratch, "raw") == [("schedule", "succeeded")]
    assert datetime.fromisoformat(raw["next_run_at"]) == datetime(datetime.now(UTC).year + 1, 1, 1, 2, tzinfo=UTC)


def test_a_run_that_keeps_dying_is_not_made_all_day_long(scratch):
    configure(scratch, '"0 2 1 1 *"')
    been_down(scratch, "0 2 1 1 *", 1200)
    with scratch.open() as project:
        for due_again in (True, True, False):
            had_runs(project, "raw", 1, 0, trigger="schedule", status="running")
            assert (next_due(project, "raw") < datetime.now(UTC)) == due_again


def test_a_new_cron_schedule_has_missed_nothing_and_a_set_time_comes_once(scratch):
    configure(scratch, '"0 2 * * *"')
    scratch.execute(ORDERS)
    been_down(scratch, "0 3 * * *", 5)
    assert next_due(scratch.open(), "raw") > datetime.now(UTC)
    configure(scratch, '{at: "2020-01-01 02:00"}')
    assert next_due(scratch.open(), "raw") == datetime(2020, 1, 1, 2, tzinfo=UTC)
    scratch.run(trigger="schedule")
    assert next_due(scratch.open(), "raw") is None


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2024-03-30 00:00", ["03-30 01:30", "03-31 01:00", "04-01 00:30"]),
        ("30 2 * * *", "2024-10-26 00:00", ["10-26 00:30", "10-27 00:30", "10-28 01:30"]),
        ("0 * * * *", "2024-10-26 23:30", ["10-27 00:00", "10-27 01:00", "10-27 02:00"]),
    ],
)
def test_clock_changes_neither_skip_nor_double_a_run(cron, start, expected):
    last, found = datetime.fromisoformat(f"{start}Z"), []
    for _ in expected:
        due = Cron(cron).next_after(last, "Europe/Berlin")
        found.append(f"{due:%m-%d %H:%M}")
        last = due + timedelta(seconds=2)
    assert found == expected


@pytest.mark.slow
def test_uploads_share_runs_and_a_rollback_waits_for_the_next_upload(scratch):
    scratch.configure("pipelines: {desk: {type: taskmining}}")
    with Server(scratch) as server:
        uploader, admin = server.caller("uploader"), server.caller("admin")

        def upload(user):
            body = "\n".join(map(json.dumps, clicks(user, "ledger")))
            assert uploader.post("pipelines/desk/events", content=body).json()["accepted"] == 2

        for user in ("u01", "u02", "u03"):
            upload(user)
        scratch.configure("pipelines: {desk: {type: taskmining, schedule: on-upload, privacy: {min_group: 2}}}")
        wait_for(lambda: outcomes(scratch, "desk") == [("upload", "succeeded")])
        upload("u04")
        wait_for(lambda: outcomes(scratch, "desk") == [("upload", "succeeded")] * 2)
        admin.post("pipelines/desk/rollback").raise_for_status()
        assert admin.get("status").json()["pipelines"][0]["next_run_at"] is None
        assert admin.post("pipelines/desk/forget", json={"user": "u01"}).json() == {"erased_events": 2}
    assert scratch.value("select count(*) from desk.TM_Labeled_Data") == 6
    assert scratch.rows("select action, detail from meta.audit offset 1") == [
        ("privacy changed", "min_group: 2"),
        ("erasure ordered", ""),
    ]


def test_an_upload_during_a_run_is_due_afterwards_and_a_failure_is_not_retried_at_once(scratch):
    class Uploading(Observer):
        def step(self, pipeline, step):
            if step == "publish":
                project.append_events("desk", clicks("u02", "ledger"))

    class Failing(Observer):
        def step(self, pipeline, step):
            raise RuntimeError

    scratch.configure("pipelines: {desk: {type: taskmining, schedule: on-upload}}")
    with scratch.open() as project:
        project.run(observer=Uploading())
        assert next_due(project, "desk") < datetime.now(UTC) + timedelta(seconds=2)
        with pytest.raises(RuntimeError):
            project.run(observer=Failing())
        assert next_due(project, "desk") == project.runs()[0].ended_at + timedelta(seconds=60)
        project.run()
        assert next_due(project, "desk") is None


def test_a_run_but_no_query_outlives_a_killed_server_and_a_mistake_in_the_settings_only_holds_schedules(
    scratch, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("temporary")))
    configure(scratch)
    scratch.execute(ORDERS)
    with Server(scratch) as server, ThreadPoolExecutor() as asking:
        admin = server.caller("admin")
        asking.submit(admin.post, "sql", json={"query": ENDLESS})
        wait_for(psutil.Process(server.process.pid).children)
        (query,) = psutil.Process(server.process.pid).children()
        wait_for(lambda: "tracemill.store.sql_sandbox" in query.cmdline())
        (scratch_of_query,) = temporary.glob("tracemill-*/0")
        with closing(sqlite3.connect(scratch.folder / "source.db")) as blocker:
            blocker.execute("begin exclusive")
            assert admin.post("runs").status_code == 202
            server.kill()
        wait_for(lambda: not query.is_running() or query.status() == psutil.STATUS_ZOMBIE)
        assert not scratch_of_query.exists()
        wait_for(lambda: outcomes(scratch, "raw") == [("api", "succeeded")])
        server.start()
        configure(scratch, "nightly")
        state = admin.get("status").json()
        assert "line 3" in state["settings_problem"]
        assert state["pipelines"][0]["tables"] == {"orders": 2}


def test_a_workers_crash_leaves_no_secret_in_the_log(scratch, capfd):
    scratch.configure("version: 1")
    assert "status 1" in str(Worker(scratch.folder, "postgresql://reader:hunter22@db", {}).result.exception(60))
    assert "postgresql://reader:***@db" in capfd.readouterr().err


def test_tls(scratch):
    scratch.configure("version: 1")
    certificate, key = scratch.folder / "server.pem", scratch.folder / "server.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    subprocess.run(
        ["openssl", *request.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    assert "PEM files" in scratch.cli("serve", "--tls-cert", "server.pem", status=2).stderr
    with Server(scratch, options=["--tls-cert", certificate, "--tls-key", key]) as server:
        wait_for(lambda: "/welcome/" in server.log.read_text())
        link = server.log.read_text().split()[-1]
        reply = httpx.get(link, verify=ssl.create_default_context(cafile=certificate), trust_env=False)
    assert "secure" in reply.headers["set-cookie"].lower()
