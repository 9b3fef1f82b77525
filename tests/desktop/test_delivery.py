"""No acknowledged upload is lost and none is doubled, whatever happens to the line or the server."""

import gzip
import io
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import chaos
from tracemill.desktop import packing


@pytest.mark.slow
def test_every_event_counts_once_through_a_bad_line_and_a_server_killed_at_each_stage(desk, monkeypatch):
    server, inbox = desk.server, desk.room.folder / ".tracemill/inbox" / desk.pipeline

    statuses = []

    def killed_while_receiving(request):
        with chaos._sent(request, request.body[:100]):
            server.kill()

    def killed_while_storing(request):
        (admitter,) = psutil.Process(server.process.pid).children()
        before, deadline = set(inbox.iterdir()), time.monotonic() + 60
        with chaos._sent(request, request.body):
            while set(inbox.iterdir()) == before:
                assert time.monotonic() < deadline
            admitter.kill()
            server.kill()

    def killed_once_acknowledged(request):
        reply = chaos.deliver(request)
        server.kill()
        return reply

    def killed_before_the_answer_arrives(request):
        killed_once_acknowledged(request)

    def admitter_killed(request):
        (admitter,) = psutil.Process(server.process.pid).children()
        admitter.suspend()
        threading.Timer(1, admitter.kill).start()
        statuses.append((reply := chaos.deliver(request)).status)
        return reply

    kills = [killed_while_storing, killed_while_receiving, killed_before_the_answer_arrives, killed_once_acknowledged]
    faults = [*chaos.FAULTS, admitter_killed, chaos.deliver, *kills]
    desk.line.mishap = lambda request: faults.pop(0) if faults and request.path.endswith("/events") else chaos.deliver
    monkeypatch.setattr(packing, "UPLOAD_EVENTS", 3)
    # With no Ids, and four equal rows each, which the uploads part.
    rows = (f"2024-05-01T10:00:0{n // 4}Z,Left click\n" for n in range(24))
    desk.write("in/today.csv", "TimestampUTC,EventType\n" + "".join(rows))
    with desk.sender() as sender:
        for attempt in itertools.count():
            problems = sender.round()
            if server.process.poll() is not None:
                server.start()
            if not problems:
                break
            assert attempt < 20, problems
    assert (faults, statuses, sender.sent, desk.queued()) == ([], [503], 24, 0)
    assert len(desk.uploaded()) > 24
    assert desk.stored("select count(*) from {events} group by TimestampUTC") == [(4,)] * 6


def test_uploads_that_arrive_together_each_get_their_own_answer(desk):
    def event(id, at="2024-05-01T10:00:00Z"):
        return {"Id": id, "TimestampUTC": at, "SystemUser": "clerk07", "EventType": "Left click"}

    def as_lines(*events):
        return "\n".join(map(json.dumps, events)).encode()

    pq.write_table(pa.Table.from_pylist([event("a"), event("b")]), parquet := io.BytesIO())
    bodies = [
        (as_lines(event("first")), 202, (1, 0)),
        (parquet.getvalue(), 202, (2, 0)),
        (parquet.getvalue()[:-20], 422, None),
        (as_lines(event("c"), event("d", at=None)), 202, (1, 1)),
        (as_lines(event("e", at="25/01/2024 10:00")), 202, (1, 0)),
        # Another sender's date must not settle this one's.
        (as_lines(event("f", at="04/01/2024 10:00")), 422, None),
        (b"{}\n" * 50_000 + b"{}", 413, None),
        (b"", 202, (0, 0)),
    ]
    uploader = desk.server.caller("uploader")

    def answer(body):
        route = f"pipelines/{desk.pipeline}/events"
        reply = uploader.post(route, content=gzip.compress(body), headers={"Content-Encoding": "gzip"})
        counts = (reply.json()["accepted"], reply.json()["set_aside"]) if reply.is_success else None
        return body, reply.status_code, counts

    with ThreadPoolExecutor(len(bodies)) as senders:
        # After the first, the server waits for a group.
        assert [answer(bodies[0][0]), *senders.map(answer, (body for body, *_ in bodies[1:]))] == bodies
    assert desk.stored("select list(Id order by Id) from {events}") == [(["a", "b", "c", "e", "first"],)]
