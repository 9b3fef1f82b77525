"""Work in parts, on this machine or on a real Dask cluster, gives the tables that one pass gives."""

import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import clusters, jobs
from tests.pipelines import many_files
from tests.scratch import Scratch, wait_for
from tracemill import Observer, duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.engine.engine import started
from tracemill.engine.settings import EngineSettings
from tracemill.errors import EngineError, RunCancelledError, SettingsError
from tracemill.memory import Memory
from tracemill.pipelines.eventlog import quantiles, splitting
from tracemill.store.records.pseudonym_key import KEY_VARIABLE
from tracemill.store.runs.run import RunOptions

LOG = """
    select 'case ' || hash(i) % 150 as case_id, 'step ' || hash(-i) % 3 as step, 'clerk ' || i % 4 as clerk,
        timestamptz '2024-01-01' + to_microseconds((hash(i, 1) % 400000000000)::bigint) as time, time::date as day,
        ['start', 'complete', 'complete', 'schedule'][1 + (hash(i, 2) % 4)::int] as stage
    from range(600) _(i)"""
DESKTOP = """
    select 'e' || i as Id, timestamptz '2024-01-01' + to_milliseconds(i * 1237) as TimestampUTC,
        'user' || i // 100 % 3 as SystemUser, 's' || i // 100 as SessionId, 'Left click' as EventType,
        ['EXCEL', 'chrome'][1 + (hash(i) % 2)::int] as ProcessName, 'Order ' || hash(-i) % 5 as ActiveWindow
    from range(600) _(i)"""
SETTINGS = """
sources: {drop: {type: files, path: in}}
pipelines:
  raw: {type: extract, source: drop, tables: {log: {from: log.parquet}}}
  flow:
    type: eventlog
    events:
      - {table: raw.log, case: case_id, activity: step, time: time, lifecycle: stage, resource: clerk}
      - sql: >
          select case_id, 'pay' as activity, day as time, 10000000000000000000000001::hugeint as big,
            {'by': clerk || ', "x"'} as nested from raw.log where case_id = 'case 7' order by raw.log.time
    case_attributes: [{table: raw.log, case: case_id, columns: [clerk]}]
  desk:
    type: taskmining
    source: drop
    from: desktop.parquet
    batch_rows: 100
    labels: [{screen: First, when: {ActiveWindow: {matches: 'order 1'}}}]
    tasks: {Order: {start: {Screen: First}, end: {ActiveWindow: Order 4}}}
"""


def tables(scratch, pipeline):
    with scratch.open() as project:
        names = [name for name in project.store.snapshot().pins if name[0] == pipeline]
        return {name: project.sql(f"from {quote_identifier(*name)} order by all") for name in names}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A project, with the tables and warnings of plain runs."""
    scratch = Scratch(tmp_path_factory.mktemp("scale") / "a [project]")
    (scratch.folder / "in").mkdir()
    with duck.connect() as db:
        for name, query in (("log.parquet", LOG), ("desktop.parquet", DESKTOP)):
            db.execute(f"copy ({query}) to {quote_literal(scratch.folder / 'in' / name)}")
    scratch.configure(SETTINGS)
    with scratch.open() as project:
        warnings = {record.pipeline: record.warnings for record in project.run()}
    expected = {pipeline: tables(scratch, pipeline) for pipeline in ("flow", "desk")}
    assert len(expected["flow"]["flow", "variants"]) > 30 and len(expected["desk"]["desk", "Task_Instances"]) > 30

    def is_repeated(pipeline, top):
        scratch.configure(top + SETTINGS)
        record = scratch.run(pipeline, full=True)
        assert tables(scratch, pipeline) == expected[pipeline]
        assert record.warnings == warnings[pipeline]
        assert scratch.staged() == []
        return record

    return SimpleNamespace(scratch=scratch, is_repeated=is_repeated)


@pytest.fixture(scope="module")
def dask():
    with clusters.cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(dask):
    """With no workers at first."""
    yield dask
    dask.remove(*dask.processes[1:])
    del dask.processes[1:]


def engine(cluster, wait="30s"):
    return f"engine: {{dask: '{cluster.address}', wait: {wait}}}"


def perform(scratch, address, work_to_do, wait="30s"):
    """Publishes what the jobs write as `flow.rows`."""

    def work(run):
        with started(address and EngineSettings(dask=address, wait=wait), run) as running:
            table = run.replace("rows")
            for written in running.perform(work_to_do):
                table.adopt(written[0][1])

    with scratch.open() as project:
        project.store.run("flow", work, RunOptions(), Observer())


def attempts(scratch):
    return [folder for folder in scratch.folder.glob(".tracemill/staging/*/jobs-*/*") if folder.is_dir()]


def test_a_log_in_parts_equals_the_whole(alone, monkeypatch):
    monkeypatch.setattr(splitting, "_MOST_ROWS_A_PART", 200)
    assert "split" in alone.is_repeated("flow", "memory_limit: 1GB").timings


def test_quantiles_in_passes_are_duckdbs_own():
    rows = """(select hash(i) % (1 + i % 40) as k,
        case i % 7 when 0 then null when 1 then 0 when 2 then 60 else (hash(-i) % 10 ** (i % 13)) / 1e3 end as v
        from range(3000) _(i) where i < {})"""
    with duck.connect() as db:
        for size, keys in ((0, []), (1, ["k"]), (9, ["k"]), (3000, ["k"]), (3000, [])):
            asked = (rows.format(size), keys, "count(*) as n", "v", {"median": 0.5, "p90": 0.9})
            whole, passes = (
                duck.rows(db, f"from ({way(*asked)}) order by all")
                for way in (quantiles.in_memory, quantiles.in_passes)
            )
            assert passes == [row | {"p90": row["p90"] and pytest.approx(row["p90"], rel=1e-15)} for row in whole]


def test_the_limit_is_shared_out_and_too_little_is_refused(scratch):
    with Memory(1_000_000_000).connect(scratch.folder) as db:
        assert duck.value(db, "select current_setting('memory_limit')") == "357.6 MiB"
    assert splitting.parts_needed(100_000_000, 0, Memory(2_000_000_000)) == 23
    assert splitting.parts_needed(10_000_000, 0, Memory()) == 1
    for written, message in (("999MB", "too little.*at least 1GB"), ("2000000000", "not a size")):
        scratch.configure(f"memory_limit: {written}")
        with pytest.raises(SettingsError, match=message):
            scratch.open()


@pytest.mark.slow
def test_a_cluster_gives_the_same_tables_though_a_worker_is_killed(alone, cluster):
    victim = cluster.add_worker()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(alone.is_repeated, "desk", engine(cluster))
        wait_for(lambda: attempts(alone.scratch) or run.done())
        victim.kill()
        assert not run.done()
        cluster.add_worker()
        run.result()
    cluster.add_worker()
    assert "split" in alone.is_repeated("flow", engine(cluster)).timings


@pytest.mark.slow
@pytest.mark.parametrize("key", [many_files.KEY, "another key than the project's"])
def test_workers_take_a_first_load_and_without_the_key_leave_the_files(scratch, cluster, monkeypatch, key):
    many_files.use_small_jobs(monkeypatch.setattr)
    monkeypatch.setenv(KEY_VARIABLE, many_files.KEY)
    cluster.add_worker(env=os.environ | {KEY_VARIABLE: key})
    arrived = many_files.prepare(scratch, top=engine(cluster))
    warnings = scratch.run().warnings
    many_files.assert_as_in_the_model(scratch, arrived)
    assert any("could not read 3 files" in warning for warning in warnings) == (key != many_files.KEY)


@pytest.mark.slow
def test_a_worker_given_up_for_dead_adds_no_rows_and_a_cancel_frees_the_cluster(scratch, cluster):
    from distributed import Client

    scratch.configure("")
    signs = scratch.folder / "signs"
    signs.mkdir()
    cluster.add_worker(env=jobs.ENVIRONMENT)
    with ThreadPoolExecutor() as pool, Client(cluster.address, set_as_default=False) as client:
        cluster.add_worker(env=jobs.ENVIRONMENT)
        run = pool.submit(perform, scratch, cluster.address, [jobs.StallingOnce(signs)])
        wait_for((signs / "stalled").exists)
        stalled = (signs / "stalled").read_text()
        client.sync(client.scheduler.unregister, address=stalled, stimulus_id="silent", close=False)
        run.result()
        assert (signs / "wrote late").exists()
        assert scratch.column("from flow.rows") == ["right"]

        run = pool.submit(perform, scratch, cluster.address, [jobs.Endless(signs)] * 5)
        wait_for(lambda: list(signs.glob("begun *")))
        with scratch.open() as project:
            assert project.store.cancel("flow")
        with pytest.raises(RunCancelledError):
            run.result()
        wait_for(lambda: len(list(signs.glob("begun *"))) == len(list(signs.glob("ended *"))), seconds=10)
        assert len(list(signs.glob("begun *"))) < 5
        assert client.submit(abs, -1).result(10) == 1
    assert scratch.column("from flow.rows") == ["right"]
    assert scratch.staged() == []


def test_a_cancel_ends_a_job_on_this_machine(scratch):
    scratch.configure("")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(perform, scratch, None, [jobs.Endless(scratch.folder)] * 2)
        wait_for(lambda: list(scratch.folder.glob("begun *")))
        with scratch.open() as project:
            assert project.store.cancel("flow")
        with pytest.raises(RunCancelledError):
            run.result(10)
    assert len(list(scratch.folder.glob("ended *"))) == 1


def test_no_workers_and_another_version_are_explained(alone, cluster, tmp_path):
    with pytest.raises(EngineError, match=r"has had no workers for 0\.5 s"):
        alone.is_repeated("flow", engine(cluster, wait="0.5s"))
    (tmp_path / "tracemill-9.9.dist-info").mkdir()
    (tmp_path / "tracemill-9.9.dist-info/METADATA").write_text("Name: tracemill\nVersion: 9.9\n")
    cluster.add_worker(env=os.environ | {"PYTHONPATH": str(tmp_path)})
    with pytest.raises(EngineError, match=r"worker tcp://127\S+ cannot be used: it has tracemill 9\.9, and this run"):
        alone.is_repeated("flow", engine(cluster))


def test_unshared_storage_and_a_lost_scheduler_are_explained(scratch, tmp_path, monkeypatch):
    scratch.configure("")
    with clusters.cluster() as own, ThreadPoolExecutor() as pool:
        own.add_worker(env=jobs.ENVIRONMENT, cwd=tmp_path)
        # A relative folder is there for this process, and not for the worker.
        monkeypatch.chdir(scratch.folder)
        run = SimpleNamespace(scratch=Path(), memory=Memory(), raise_if_stopped=lambda: None)
        with (
            pytest.raises(EngineError, match=r"cannot write to .* Mount"),
            started(EngineSettings(dask=own.address), run),
        ):
            pass
        run = pool.submit(perform, scratch, own.address, [jobs.Endless(tmp_path)], wait="2s")
        wait_for(lambda: list(tmp_path.glob("begun *")))
        own.scheduler.kill()
        with pytest.raises(EngineError, match="went away"):
            run.result(30)


def test_an_unreachable_scheduler_a_bad_address_and_a_missing_extra_are_explained(alone, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        top = f"engine: {{dask: '127.0.0.1:{deaf.getsockname()[1]}', wait: 0.5s}}"
        with pytest.raises(EngineError, match=r"scheduler at 127\S+ cannot be reached"):
            alone.is_repeated("flow", top)
        monkeypatch.setitem(sys.modules, "distributed", None)
        monkeypatch.delitem(sys.modules, "tracemill.engine.cluster")
        with pytest.raises(SettingsError, match=r"tracemill\[dask\]"):
            alone.is_repeated("flow", top)
    for written, remedy in (
        ("{dask: local}", "not a scheduler's address"),
        ("scheduler:8786", "like {dask: "),
        ("{dask: scheduler:8786, wait: 0s}", "such as 30s"),
    ):
        with pytest.raises(SettingsError, match=remedy):
            alone.is_repeated("flow", f"engine: {written}")


def test_a_port_that_accepts_and_stays_silent_is_given_up(tmp_path):
    run = SimpleNamespace(scratch=tmp_path, memory=Memory(), raise_if_stopped=lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = EngineSettings(dask=f"127.0.0.1:{silent.getsockname()[1]}", wait="0.5s")
        with pytest.raises(EngineError, match="not its dashboard's"), started(settings, run):
            pass


def test_a_job_that_times_out_fails_and_is_not_waited_for(tmp_path):
    deadline = time.monotonic() + 20

    def raise_if_stopped():
        assert time.monotonic() < deadline

    run = SimpleNamespace(scratch=tmp_path, memory=Memory(), raise_if_stopped=raise_if_stopped)
    with clusters.cluster() as own:
        own.add_worker(env=jobs.ENVIRONMENT)
        with started(EngineSettings(dask=own.address), run) as engine, pytest.raises(TimeoutError, match="shared"):
            list(engine.perform([jobs.timing_out]))
