"""Five minutes of uploads from 30,000 desktops, beside a bare uvicorn route; and how soon an upload is visible."""

import asyncio
import gzip
import io
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import httpx
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import HERE, REPEATS, Contender, agree, answer, empty, project, race, target, tracemill
from tracemill import Project, duck
from tracemill.errors import QueryError

USERS, SECONDS, EVENTS_AN_UPLOAD = 30_000, 300, 100
TARGET_RATE = 250
# A little over the target, which a server that only just keeps up could otherwise never show.
OFFERED_RATE = 260
ROUTE = "/api/v1/acme/pipelines/desk"
SETTINGS = """
name: acme
memory_limit: 2GB
pipelines:
  desk:
    type: taskmining
    privacy: {deny: {DomainName: bank.example}, redact: [{pattern: 'P-\\d{6}'}]}
"""
# Not screened by a desktop, so the server does all of it. Each upload has 20 titles of its own, some to be masked.
EVENTS = f"""
    select md5(i::varchar) as Id,
        timestamptz '2024-01-01' + to_seconds(upload // {USERS} * 120 + upload % {USERS} // {TARGET_RATE} + i % 100)
            as TimestampUTC,
        'user' || upload % {USERS} as SystemUser, 'pc-' || upload % {USERS} as MachineName,
        'session-' || upload % {USERS} as SessionId, 'team ' || upload % 40 as Custom1,
        ['Left click', 'Left click', 'Mouse wheel', 'Entered text'][1 + (hash(i) % 4)::int] as EventType,
        ['EXCEL', 'OUTLOOK', 'saplogon', 'chrome'][1 + (title % 4)::int] as ProcessName,
        'Invoice ' || title || ' - ' || case title % 20 when 0 then SystemUser when 1 then 'sales@corp.example'
            else ProcessName end as ActiveWindow,
        if(ProcessName = 'chrome', 'https://crm.example/orders/' || title, null) as URL,
        if(EventType = 'Entered text', 'text ' || i, null) as EnteredText
    from (select i, i // {EVENTS_AN_UPLOAD} as upload, hash(i // 5) % 10000000 as title from range(?, ?) events(i))"""


@dataclass(frozen=True)
class Load:
    rate: float
    seconds_to_answer: float
    """For 99% of the uploads."""
    cpu_seconds: float


def run(scale: float) -> None:
    uploads = max(int(OFFERED_RATE * SECONDS * scale), OFFERED_RATE)
    for name, write, count in (("Parquet", _parquet, uploads), ("gzipped JSON Lines", _json_lines, uploads // 5)):
        print(f" {count:,} uploads as {name}")
        _sustained(list(_bodies(count, write)))
    _visible()


def _sustained(bodies: list[bytes]) -> None:
    folder = project("uploads", SETTINGS)
    with _served([sys.executable, HERE / "peers/bare_route.py"]) as (process, port):
        bare = _load("a bare uvicorn route", process, port, bodies[: OFFERED_RATE * 20], "", {})
    with _tracemill(folder) as (process, port, token, client):
        ours = _load("tracemill serve", process, port, bodies, token, client)
        for one in _family(process):
            one.kill()  # What it has acknowledged must survive that.
    (stores,) = race({"tracemill run": Contender(tracemill(folder, "run"))}, repeats=1)
    target("the run's peak against the limit of 2GB", stores.megabytes * 2**20 / 2e9, at_most=1)
    stored = answer(folder, "select count(*), count(distinct UserId) from desk.TM_Labeled_Data")
    agree("events and users", stored, [len(bodies) * EVENTS_AN_UPLOAD, min(len(bodies), USERS)])
    target("an upload's processor time against the bare route's", ours.cpu_seconds / bare.cpu_seconds, at_most=3)
    target("uploads a second, none lost", ours.rate, at_least=TARGET_RATE)
    empty(folder)


def _visible() -> None:
    folder = project("uploads", f"{SETTINGS}    schedule: on-upload\n")
    waits = []
    with _tracemill(folder) as (_, port, token, _), Project.open(folder) as opened:
        for number, body in enumerate(_bodies(REPEATS, _parquet), 1):
            time.sleep(10)  # So that the server is quiet.
            began = time.monotonic()
            address, headers = f"http://127.0.0.1:{port}{ROUTE}/events", {"Authorization": f"Bearer {token}"}
            httpx.post(address, content=body, headers=headers, trust_env=False).raise_for_status()
            while _events_in(opened) < number * EVENTS_AN_UPLOAD:
                if time.monotonic() - began > 120:
                    sys.exit("An upload did not become visible in two minutes.")
                time.sleep(0.25)
            waits.append(time.monotonic() - began)
    print(f" on a quiet server, an upload was visible after {', '.join(f'{wait:.1f}' for wait in waits)} s")
    target("seconds until it is visible, at worst", max(waits), at_most=10)


def _events_in(opened: Project) -> int:
    try:
        return opened.sql("select count(*) from desk.TM_Labeled_Data")[0][0].as_py()
    except QueryError:  # Before the first run.
        return 0


def _bodies(count: int, write: Callable[[pa.Table], bytes]) -> Iterator[bytes]:
    """All are made beforehand, so that the generator leaves the processors to the server."""
    with duck.connect() as db:
        for first in range(0, count, 1000):
            limits = [first * EVENTS_AN_UPLOAD, min(first + 1000, count) * EVENTS_AN_UPLOAD]
            events = db.sql(EVENTS, params=limits).to_arrow_table()
            yield from (write(events.slice(at, EVENTS_AN_UPLOAD)) for at in range(0, len(events), EVENTS_AN_UPLOAD))


def _parquet(events: pa.Table) -> bytes:
    pq.write_table(events, body := io.BytesIO(), compression="zstd", write_statistics=False)
    return body.getvalue()


def _json_lines(events: pa.Table) -> bytes:
    return gzip.compress("\n".join(json.dumps(event, default=str) for event in events.to_pylist()).encode(), 1)


@contextmanager
def _served(command: list[object]) -> Iterator[tuple[psutil.Process, int]]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
            httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False, timeout=60).raise_for_status()
            yield psutil.Process(server.pid), port
        finally:
            server.terminate()


@contextmanager
def _tracemill(folder: Path) -> Iterator[tuple[psutil.Process, int, str, dict[str, str]]]:
    with Project.open(folder) as opened:
        client = opened.accounts.add_client("desktops", "uploader") | {"grant_type": "client_credentials"}
    with _served(tracemill(folder, "serve", "--port", 0)) as (process, port):
        token = httpx.post(f"http://127.0.0.1:{port}/oauth/token", data=client, trust_env=False).json()["access_token"]
        yield process, port, token, client


def _load(name: str, server: psutil.Process, port: int, bodies: list[bytes], token: str, client: dict) -> Load:
    """Uploads leave on time whether or not earlier ones were answered, each on a connection of its own."""
    waits: list[float] = []
    megabytes = 0.0

    async def desktop(number: int, due: float, connections: asyncio.Semaphore) -> None:
        async with connections:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            for request in _requests(number, bodies[number], token, client):
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"content-length: (\d+)", head)
                reply = await reader.readexactly(int(length[1]) if length else 0)
                if not head.startswith(b"HTTP/1.1 20"):
                    raise RuntimeError(f"{name} answered {head + reply}")
            waits.append(time.monotonic() - due)
            writer.close()

    async def desktops() -> None:
        nonlocal megabytes
        connections = asyncio.Semaphore(900)  # Below the usual limit of open files.
        async with asyncio.TaskGroup() as group:
            for number in range(len(bodies)):
                await asyncio.sleep((due := began + number / OFFERED_RATE) - time.monotonic())
                group.create_task(desktop(number, due, connections))
                if number % OFFERED_RATE == 0:
                    megabytes = max(megabytes, sum(one.memory_info().rss for one in _family(server)) / 1e6)

    began, before = time.monotonic(), _cpu_seconds(server)
    asyncio.run(desktops())
    cpu_seconds = (_cpu_seconds(server) - before) / len(bodies)
    rate = len(bodies) / (time.monotonic() - began)
    load = Load(rate, statistics.quantiles(waits, n=100)[-1], cpu_seconds)
    print(
        f"  {name:<24}{rate:6.0f} a second, 99% answered in {load.seconds_to_answer:.2f} s, "
        f"{cpu_seconds * 1000:.2f} ms of processor time each, {megabytes:.0f} MB",
        flush=True,
    )
    return load


def _family(server: psutil.Process) -> list[psutil.Process]:
    return [server, *server.children()]


def _cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in _family(server))


def _requests(number: int, body: bytes, token: str, client: dict[str, str]) -> Iterator[bytes]:
    """As `send` calls: for a token every hour, for the rules and to check in every quarter of one."""

    def request(line: str, header: str, content: bytes = b"") -> bytes:
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{header}\r\n"
        return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content

    if number % 30 == 0:
        yield request(
            "POST /oauth/token", "Content-Type: application/x-www-form-urlencoded", urlencode(client).encode()
        )
    if checks_in := number % 15 in (0, 7):
        yield request(f"GET {ROUTE}/rules", "Accept: application/json")
    kind = "vnd.apache.parquet" if body.startswith(b"PAR1") else "x-ndjson\r\nContent-Encoding: gzip"
    yield request(f"POST {ROUTE}/events", f"Content-Type: application/{kind}", body)
    if checks_in:
        facts = {"machine": f"pc-{number % USERS}", "user": f"user{number % USERS}", "version": "1", "queued_events": 0}
        yield request(f"POST {ROUTE}/desktops", "Content-Type: application/json", json.dumps(facts).encode())
