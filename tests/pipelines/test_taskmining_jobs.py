"""A load that jobs read and merge side by side is the same, as private and as safe as one that is not."""

import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipelines import many_files
from tests.scratch import wait_for
from tracemill.engine.jobs import JobRunner
from tracemill.errors import RunCancelledError
from tracemill.pipelines.taskmining.intake import file_reading, spool
from tracemill.pipelines.taskmining.intake.reading_jobs import ReadingJob
from tracemill.pipelines.taskmining.sessions.loading import NewSessions
from tracemill.store.records.pseudonym_key import KEY_VARIABLE

KILLED_IN_A_JOB = """
import os, signal, sys
from tests.pipelines import many_files
from tests.scratch import wait_for
from tracemill import Project
many_files.use_small_jobs(setattr)
many_files.loading.session_tables = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
Project.open(sys.argv[1]).run()"""


@pytest.fixture
def arrived(scratch, monkeypatch):
    many_files.use_small_jobs(monkeypatch.setattr)
    monkeypatch.setenv(KEY_VARIABLE, many_files.KEY)
    return many_files.prepare(scratch)


def test_jobs_store_what_the_model_does_and_write_nothing_unmasked(scratch, arrived, monkeypatch):
    jobs, attempt, delete = [], JobRunner.attempt, spool.Spool.delete

    def as_on_a_cluster(runner, job):
        jobs.append(type(job))
        payload = pickle.dumps(job)
        assert many_files.KEY.encode() not in payload
        return attempt(runner, pickle.loads(payload))

    def search_and_delete(spooled):
        assert any(file.suffix == ".arrow" for file in scratch.files_holding("Invoice 7"))
        assert [scratch.files_holding(secret) for secret in many_files.SECRETS] == [[], [], []]
        delete(spooled)

    monkeypatch.setattr(JobRunner, "attempt", as_on_a_cluster)
    with monkeypatch.context() as first:
        first.setattr(spool.Spool, "delete", search_and_delete)
        assert scratch.run().rows_read == 301
    assert jobs.count(ReadingJob) == 5 and jobs.count(NewSessions) > 1
    assert scratch.rows("select Origin, Row from desk.Set_Aside") == [("1.parquet", 242)]

    # Some of these join stored sessions, by time or by id, and some are far from all.
    jobs.clear()
    later = many_files.events(2, 210, hours=(1, 7, 60))
    pq.write_table(pa.Table.from_pylist(later), scratch.folder / "in/4.parquet")
    # The fault is in the last part, and yet no row of the file may be stored.
    times = [*["2024-05-01 10:00:00"] * 100, "04/01/2024 10:00"]
    held_back = [event | {"TimestampUTC": time} for event, time in zip(later, times, strict=False)]
    pq.write_table(pa.Table.from_pylist(held_back), scratch.folder / "in/5.parquet")
    scratch.run()
    assert NewSessions in jobs
    many_files.assert_as_in_the_model(scratch, arrived + later)
    assert scratch.column("select Origin from desk.Set_Aside where Row is null") == ["5.parquet"]


def test_a_cancel_ends_a_job_that_reads_at_its_next_chunk(scratch, arrived, monkeypatch):
    monkeypatch.setattr(file_reading, "CHUNK_ROWS", 1)
    chunks, write = [], spool.write

    def write_once_cancelled(events, file):
        chunks.append(file)
        wait_for(lambda: not (file.parent.parent / "open").exists())
        write(events, file)

    monkeypatch.setattr(spool, "write", write_once_cancelled)
    with ThreadPoolExecutor() as pool, scratch.open() as project:
        run = pool.submit(scratch.run)
        wait_for(lambda: chunks)
        assert project.store.cancel("desk")
        with pytest.raises(RunCancelledError):
            run.result()
    assert len(chunks) <= 2 and scratch.staged() == []


@pytest.mark.slow
def test_a_run_that_is_killed_in_a_job_loses_and_doubles_nothing(scratch, arrived):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_JOB, scratch.folder], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL and scratch.staged()
    scratch.run()
    many_files.assert_as_in_the_model(scratch, arrived)
    assert scratch.staged() == []
