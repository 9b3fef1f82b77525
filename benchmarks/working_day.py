"""A working day of 1,000 desktops, a thirtieth of a large site: the time from an upload to the pages that show it.

A real server runs the pipeline `on-upload`, with an event log on top. Each desktop has one session of 1,920 events
from tracemill's recorder, and sends two minutes of it at a time. Three stretches of the day are played upload by
upload, at four times their speed. The hours between them are sent in bulk, with a run for each hour.
"""

import io
import itertools
import json
import re
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import agree, empty, project, target
from benchmarks.taskmining import SETTINGS
from tests.scratch import Scratch, wait_for
from tests.serving import Server
from tracemill import duck

DESKTOPS = 1000
# In a round, every desktop sends one upload.
ROUND_SECONDS, EVENTS_AN_UPLOAD, SPEED = 120, 8, 4
MORNING, EVENING, ROUNDS_IN_BULK = 10, 230, 30
ROUNDS_TO_LOG_OFF = 30
PROBES, PATIENCE_SECONDS = 15, 1200
PIPELINES = {
    "desk": {"type": "taskmining", "schedule": "on-upload"}
    | {rules: SETTINGS["pipelines"]["desk"][rules] for rules in ("labels", "tasks")},
    "steps": {
        "type": "eventlog",
        "events": [
            {"table": "desk.Task_Steps", "case": case, "activity": "Step", "time": "EndUTC", "order": "Seq"}
            | {"where": f"Application {test} 'probe%'"}
            for case, test in (("InstanceId", "not like"), ("Application", "like"))
        ],
    },
}
PAGES = {"Desktop work": "desktop/desk", "the event log's cases": "process/steps/cases?q=probe"}
EVENTS = f"""
    select md5(i::varchar) as Id, 'user' || desktop as SystemUser, 'session-' || desktop as SessionId,
        to_timestamp($began + desktop / $desktops + place * {ROUND_SECONDS / EVENTS_AN_UPLOAD}) as TimestampUTC,
        ['Left click', 'Left click', 'Left click', 'Mouse wheel', 'Entered text', 'Active window changed',
            'Clipboard changed', 'Paste from clipboard', 'Task Mining Stopped'
        ][if(place = stop, 9, 1 + (hash(i) % 8)::int)] as EventType,
        ['EXCEL', 'OUTLOOK', 'saplogon', 'chrome', 'ledger', 'planner'][1 + (title % 6)::int] as ProcessName,
        'Topic' || title % 70 || ' report ' || title || ' - ' || ProcessName as ActiveWindow,
        'Button ' || hash(-i) % 10 as TargetElementName, 'tracemill 1' as ClientVersion
    from (
        select desktop, place, desktop * 10000 + place as i, hash(i // 5) % 5000 as title,
            ($closing + desktop % {ROUNDS_TO_LOG_OFF} + 1) * {EVENTS_AN_UPLOAD} - 1 as stop
        from range($desktops) desktops(desktop),
            range($first * {EVENTS_AN_UPLOAD}, $last * {EVENTS_AN_UPLOAD}) places(place))
    where place <= stop order by desktop, place"""


def run(scale: float) -> None:
    settings = {"name": "acme", "memory_limit": "2GB", "pipelines": PIPELINES}
    room = Scratch(project("working-day", json.dumps(settings)))
    with Server(room) as server:
        day = Day(server, room, max(1, int(DESKTOPS * scale)))
        day.skip_to(MORNING)
        morning = day.play("in the morning")
        day.skip_to(EVENING)
        evening = day.play("in the evening")
        day.closing = day.round
        closing = day.play("while people log off")
        day.wait_until_published()
    agree("events", room.value("select count(*) from desk.TM_Labeled_Data"), day.events)
    agree("failed runs", room.value("select count(*) from meta.runs where status = 'failed'"), 0)
    for page in PAGES:
        for when, waits in (("the evening", evening), ("logging off", closing)):
            ratio = statistics.median(waits[page]) / statistics.median(morning[page])
            target(f"time to {page}, {when} against the morning", ratio, at_most=1.5)
    longest = max(wait for waits in (morning, evening, closing) for page in PAGES for wait in waits[page])
    target("minutes to any page, at worst", longest / 60, at_most=20)
    empty(room.folder)


class Day:
    def __init__(self, server: Server, room: Scratch, desktops: int) -> None:
        self.round, self.closing, self.events = 0, 10**6, 0
        self._room, self._desktops = room, desktops
        self._uploader, self._admin = server.caller("uploader"), server.caller("admin")
        self._pages = {name: f"{server.url}/rooms/acme/{path}" for name, path in PAGES.items()}
        self._began = datetime.now(UTC) - timedelta(hours=8)
        self._probes = itertools.count(1)

    def skip_to(self, last: int) -> None:
        while self.round < last:
            events = self._next_rounds(min(ROUNDS_IN_BULK, last - self.round))
            for part in events.to_batches(25_000):
                self._send(pa.table(part))
            self.wait_until_published()

    def wait_until_published(self) -> None:
        with self._room.open() as opened:
            wait_for(lambda: not opened.store.inbox("desk").pending(), PATIENCE_SECONDS)

    def play(self, when: str) -> dict[str, list[float]]:
        """Lets the desktops send until every page shows every probe. Returns each page's waits in seconds."""
        since, stored = datetime.now(UTC), self.events
        with ThreadPoolExecutor(1) as watcher, ThreadPoolExecutor(16) as desktops:
            watching, sent = watcher.submit(self._watch), []
            while not watching.done():
                uploads, began = list(self._uploads(self._next_rounds(1))), time.monotonic()
                for number, upload in enumerate(uploads):
                    if not watching.done():  # Otherwise the rest of the round goes at once.
                        time.sleep(max(0, began + number / len(uploads) * ROUND_SECONDS / SPEED - time.monotonic()))
                    sent.append(desktops.submit(self._send, upload))
            for upload in sent:
                upload.result()
        print(f" {when}, with {stored:,} events stored")
        for page, waits in watching.result().items():
            what = f"from an upload to {page}"
            print(f"  {what:<52}{statistics.median(waits):8.2f} s ({min(waits):.2f} to {max(waits):.2f})")
        self._print_runs(since)
        return watching.result()

    def _print_runs(self, since: datetime) -> None:
        """Prints where the runs' time went, as the median of each step."""
        with self._room.open() as opened:
            for pipeline in PIPELINES:
                runs = [run.timings for run in opened.store.runs(pipeline, 500) if run.started_at >= since]
                runs = [timings for timings in runs if "publish" in timings]
                names = dict.fromkeys(itertools.chain(*runs))
                steps = (f"{name} {statistics.median(run.get(name, 0) for run in runs):.2f}" for name in names)
                print(f"  {len(runs)} runs of {pipeline}, in seconds: {', '.join(steps)}", flush=True)

    def _watch(self) -> dict[str, list[float]]:
        """Sends a probe each second, and reloads the pages until they show the last."""
        sent: dict[int, float] = {}
        seen: dict[str, dict[int, float]] = {page: {} for page in PAGES}
        began = time.monotonic()
        while waiting := [page for page in PAGES if len(seen[page]) < PROBES]:
            if time.monotonic() - began > PATIENCE_SECONDS:
                sys.exit(f"A probe did not reach {waiting[0]} in {PATIENCE_SECONDS} seconds.")
            if len(sent) < PROBES:
                sent[number := next(self._probes)] = time.monotonic()
                self._send(self._probe(number))
            for page in waiting:
                for number in _probes_on(self._admin.get(self._pages[page])) & sent.keys():
                    seen[page].setdefault(number, time.monotonic() - sent[number])
            time.sleep(1 - (time.monotonic() - began) % 1)
        return {page: list(waits.values()) for page, waits in seen.items()}

    def _probe(self, number: int) -> pa.Table:
        """A second of work on a task, in an application whose name the pages then show."""
        began = self._began + timedelta(seconds=2 * number)
        usual = {"SystemUser": "prober", "ProcessName": f"probe{number}", "ActiveWindow": "Topic0 report"}
        clicks = [
            usual | {"TimestampUTC": began + timedelta(seconds=second), "TargetElementName": button}
            for second, button in enumerate(("Field", "Button 0"))
        ]
        self.events += len(clicks)
        return pa.Table.from_pylist([click | {"EventType": "Left click"} for click in clicks])

    def _next_rounds(self, count: int) -> pa.Table:
        given = {"began": self._began.timestamp(), "desktops": self._desktops, "closing": self.closing}
        with duck.connect() as db:
            events = db.sql(EVENTS, params=given | {"first": self.round, "last": self.round + count}).to_arrow_table()
        self.round += count
        self.events += len(events)
        return events

    def _uploads(self, events: pa.Table) -> Iterator[pa.Table]:
        return (events.slice(first, EVENTS_AN_UPLOAD) for first in range(0, len(events), EVENTS_AN_UPLOAD))

    def _send(self, events: pa.Table) -> None:
        pq.write_table(events, body := io.BytesIO(), write_statistics=False)
        headers = {"Content-Type": "application/vnd.apache.parquet"}
        self._uploader.post("pipelines/desk/events", content=body.getvalue(), headers=headers).raise_for_status()


def _probes_on(page: httpx.Response) -> set[int]:
    return set(map(int, re.findall(r"probe(\d+)", page.raise_for_status().text)))
