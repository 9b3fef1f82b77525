"""Input at a limit that the docs state passes, and input past it is refused."""

import asyncio
import gzip
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.sources.test_files import load
from tracemill.errors import DataError, ServerUnavailableError
from tracemill.pipelines.taskmining.rules.conditions import checked_pattern
from tracemill.server.batch_queue import MAX_WAITING_BYTES, BatchQueue
from tracemill.sources.files import parquet


def test_a_sheet_with_a_stray_cell_far_out(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "id")
        sheet.write(20_000, 999, "x")
    with pytest.raises(DataError, match="20,001 rows and 1,000 columns, over the limit of 20,000,000 cells"):
        load(tmp_path, None, "a.xlsx")


def test_gzipped_parquet_that_is_unpacked_in_memory(tmp_path, monkeypatch):
    pq.write_table(pa.table({"id": [1]}), content := io.BytesIO())
    monkeypatch.setattr(parquet, "MAX_UNPACKED_BYTES", content.tell())
    assert len(load(tmp_path, gzip.compress(content.getvalue()), "a.parquet.gz", lenient=True).table) == 1
    monkeypatch.setattr(parquet, "MAX_UNPACKED_BYTES", content.tell() - 1)
    with pytest.raises(DataError, match="Unpack it first"):
        load(tmp_path, None, "a.parquet.gz", lenient=True)


def test_a_pattern():
    assert checked_pattern("x" * 2000)
    with pytest.raises(ValueError, match="2,000 characters"):
        checked_pattern("x" * 2001)


def test_a_desktop_events_cell(scratch):
    scratch.configure("pipelines: {desk: {type: taskmining}}")
    event = {"TimestampUTC": "2024-05-01T10:00:00Z", "SystemUser": "u01", "EventType": "Left click"}
    with scratch.open() as project:
        receipt = project.append_events("desk", [event | {"ActiveWindow": "x" * size} for size in (20_000, 20_001)])
    assert (receipt.accepted, receipt.set_aside) == (1, 1)


def test_uploads_that_wait_to_be_stored():
    stored, batches = threading.Event(), []

    def store(items):
        batches.append(items)
        stored.wait(10)
        return [DataError(item) if item == "bad" else item for item in items]

    async def send(queue):
        sent = []
        for item, size in (("first", 0), ("bad", 0), ("left", 0), ("large", MAX_WAITING_BYTES)):
            sent.append(asyncio.create_task(queue.put(item, size)))
            for _ in range(3):
                await asyncio.sleep(0)
        with pytest.raises(ServerUnavailableError, match="Too many uploads are waiting"):
            await queue.put("one more")
        sent[2].cancel()
        stored.set()
        with pytest.raises(DataError, match="bad"):
            await sent[1]
        assert [await sent[0], await sent[3], await queue.put("later")] == ["first", "large", "later"]

    with closing(BatchQueue(store, min_seconds=0, max_seconds=0)) as queue, ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, send(queue)).result()  # Playwright may have a loop running on this thread.
    assert batches == [["first"], ["bad", "left", "large"], ["later"]]
