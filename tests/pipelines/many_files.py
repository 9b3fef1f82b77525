"""A project whose few desktop events are read and merged in many jobs, as millions would be."""

import random
from datetime import datetime, timedelta
from textwrap import dedent

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from tests.pipelines import desktop_model as model
from tests.pipelines.test_taskmining_model import in_order
from tracemill.pipelines.taskmining.intake import file_reading, reading_jobs
from tracemill.pipelines.taskmining.sessions import loading
from tracemill.pipelines.taskmining.sessions import session_store as sessions

KEY = "the key of the project"
SECRETS = ("user-", "ceo@corp.example", "denied title")
"""Text in the files that must never be written."""
_START = datetime(2024, 5, 1, 23, tzinfo=model.ZONE)


def use_small_jobs(set_attribute):
    for module, name, value in (
        (file_reading, "CHUNK_ROWS", 100),
        (reading_jobs, "CHUNK_ROWS", 100),
        (reading_jobs, "_CHUNKS_PER_JOB", 1),
        (reading_jobs, "_BYTES_PER_JOB", 1),
        (reading_jobs, "LOCAL_SLOTS", 2),
        (loading, "LOCAL_SLOTS", 2),
        (sessions, "ROWS_IN_MEMORY", 200),
    ):
        set_attribute(module, name, value)


def events(seed, count, hours=(0, 6, 7, 30)):
    """Sessions with and without ids, over midnight in UTC, with repeats and equal times. User a is the busiest."""
    pick = random.Random(seed).choice
    return [
        {
            "Id": pick("pq"),
            "TimestampUTC": _START + timedelta(hours=pick(hours), seconds=pick([0, 20, 1821, 2690, 2710])),
            "SystemUser": f"user-{(user := pick('aaaabcdefgh'))}",
            "Custom1": f"team {user}",
            "SessionId": pick([None, None, "s1"]) if user in "abc" else None,
            "EventType": pick(["Left click", "Left click", "Clipboard changed", "Paste from clipboard"]),
            "ProcessName": pick(["fin", "fin", "notes"]),
            "ActiveWindow": pick(["Invoice 7", "Lines", "Posted"]),
            "Custom2": f"ceo@corp.example to user-{user}",
        }
        for _ in range(count)
    ]


def prepare(scratch, top=""):
    """Writes the settings and the files, and returns the events that must be stored, in order of arrival."""
    rules = "    source: drop\n    privacy: {deny: {ActiveWindow: denied title}}\n"
    sources = "sources: {drop: {type: files, path: in}}"
    scratch.configure(f"{top}\n{sources}{dedent(model.SETTINGS.format(batch_rows=1000))}{rules}")
    (folder := scratch.folder / "in").mkdir()
    arrived = events(1, 300)
    denied, timeless = arrived[0] | {"ActiveWindow": "Denied title"}, arrived[0] | {"TimestampUTC": None}
    pq.write_table(pa.Table.from_pylist([denied, *arrived[:240], timeless]), folder / "1.parquet", row_group_size=70)
    pyarrow.csv.write_csv(pa.Table.from_pylist(arrived[240:270]), folder / "2.csv")
    pq.write_table(pa.Table.from_pylist(arrived[270:]), folder / "3.parquet")
    return arrived


def assert_as_in_the_model(scratch, arrived):
    expected = model.expected(arrived)
    for name in ("events", "tasks"):
        assert in_order(scratch.rows(model.QUERIES[name])) == in_order(expected[name]), name
