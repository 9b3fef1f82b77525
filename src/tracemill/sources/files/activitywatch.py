"""ActivityWatch's buckets as desktop events: a row for each stretch in which a window had the focus."""

import hashlib
import itertools
import uuid
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import pyarrow as pa

from tracemill.sources.files.browsers import BROWSERS
from tracemill.sources.files.cells import NOT_TEXT, Cells, InputFile, is_text
from tracemill.sources.protocol import PROBLEM_COLUMN, Column

# The watchers poll, which leaves short gaps. ActivityWatch's own reports fill the same.
FILLED_GAP = timedelta(seconds=5)
SCHEMA = pa.schema(
    [
        ("Id", pa.string()),
        ("TimestampUTC", pa.timestamp("us", "UTC")),
        *((name, pa.string()) for name in ("_default_user", "MachineName", "EventType")),
        *((name, pa.string()) for name in ("ProcessName", "ActiveWindow", "URL")),
        ("Duration", pa.float64()),
    ]
)

WINDOW, AFK, TAB = "currentwindow", "afkstatus", "web.tab.current"
NO_HOST = "unknown"
_BROWSER_OF = {process: name for name, processes in BROWSERS.items() for process in processes}

Bucket = Mapping[str, Any]
Row = dict[str, Any]


class _Event(NamedTuple):
    start: datetime
    end: datetime
    data: tuple[str, ...]
    """A window's application and title, a status, or a tab's address."""
    salt: str = ""


def exported_buckets(value: object) -> Mapping[str, Bucket] | None:
    """None if `value` is no export. One bucket may also stand alone."""
    if not isinstance(value, dict):
        return None
    buckets = {str(value.get("id")): value} if value.get("type") in (WINDOW, AFK, TAB) else value.get("buckets")
    fits = isinstance(buckets, dict) and all(
        isinstance(bucket, dict) and isinstance(bucket.get("type"), str) and isinstance(bucket.get("events"), list)
        for bucket in buckets.values()
    )
    return buckets if fits else None


def read(file: InputFile, buckets: Mapping[str, Bucket]) -> Cells:
    if not any(bucket["type"] == WINDOW for bucket in buckets.values()):
        file.refuse(None, f"this ActivityWatch export has no bucket of the type {WINDOW}. Export all buckets.")
    rows, problems = bucket_rows(buckets)
    if problems and not file.format.lenient:
        file.refuse(None, problems[0])
    schema = SCHEMA.append(pa.field(PROBLEM_COLUMN, pa.string())) if file.format.lenient else SCHEMA
    table = pa.Table.from_pylist([*rows, *({PROBLEM_COLUMN: problem} for problem in problems)], schema)
    return Cells(tuple(map(Column, SCHEMA.names, SCHEMA.types)), lambda: iter([table]), lambda row: f"row {row}")


def bucket_rows(buckets: Mapping[str, Bucket]) -> tuple[list[Row], list[str]]:
    """Rows of `SCHEMA`, oldest first, and the reasons why events could not be read.

    `buckets` maps ids to `type`, `hostname`, `created` and `events`, as in an export. A row covers one unbroken
    stretch of presence, and keeps its Id and time when its event grows.
    """
    events: dict[tuple[str, str, str | None], list[_Event]] = defaultdict(list)
    problems = []
    for position, (name, bucket) in enumerate(buckets.items(), 1):
        kind, host = bucket["type"], str(bucket.get("hostname") or NO_HOST)
        salt = f"{host} {_created(bucket)}"
        for number, event in enumerate(bucket["events"] if kind in (WINDOW, AFK, TAB) else (), 1):
            try:
                parsed = _event(event, kind, salt)
                events[kind, host, _watched_browser(name) if kind == TAB else None].append(parsed)
            except ValueError as error:
                # Not by the bucket's id, which holds the host's name.
                problems.append(f"bucket {position} ({kind}), event {number}: {error}")
    hosts = sorted(host for kind, host, _ in events if kind == WINDOW)
    rows: list[Row] = []
    for host in hosts:
        tabs: dict[str | None, list[_Event]] = defaultdict(list)
        for (kind, owner, browser), found in events.items():
            # Browser extensions often do not know their host. Among several, it cannot be told.
            if kind == TAB and (owner == host or (owner == NO_HOST and len(hosts) == 1)):
                tabs[browser] += found
        rows += _host_rows(host, events[WINDOW, host, None], events.get((AFK, host, None)), tabs)
    return sorted(rows, key=lambda row: row["TimestampUTC"]), problems


def span(event: Any) -> tuple[datetime, datetime]:
    """Its start and end. Raises ValueError with the reason if it has none."""
    try:
        start = datetime.fromisoformat(event["timestamp"])
        start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
        end = start + timedelta(seconds=event.get("duration", 0))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError("it needs a `timestamp` in ISO 8601 and a `duration` in seconds.") from None
    if end < start:
        raise ValueError("its `duration` is negative.")
    return start, end


def _created(bucket: Bucket) -> str:
    """In one spelling, so that an Id does not depend on whether UTC is written as Z."""
    written = str(bucket.get("created"))
    try:
        return span({"timestamp": written})[0].isoformat()
    except ValueError:
        return written


def _event(event: Any, kind: str, salt: str) -> _Event:
    start, end = span(event)
    data = event.get("data")
    keys = {WINDOW: ("app", "title"), AFK: ("status",), TAB: ("url",)}[kind]
    if not isinstance(data, dict) or keys[0] not in data or not all(isinstance(data.get(k), str | None) for k in keys):
        raise ValueError(f"its `data` needs {' and '.join(keys)} as text.")
    values = ("",) if kind == TAB and data.get("incognito") else tuple(data.get(key) or "" for key in keys)
    if not is_text("".join((salt, *values))):
        raise ValueError(NOT_TEXT)
    return _Event(start, end, values, salt)


def _watched_browser(bucket_id: str) -> str | None:
    """From an id such as aw-watcher-web-firefox_host."""
    word = bucket_id.partition("_")[0].rpartition("-")[2].lower()
    return next((name for name in BROWSERS if name.lower() == word), None)


def _host_rows(
    host: str, windows: list[_Event], statuses: list[_Event] | None, tabs: Mapping[str | None, list[_Event]]
) -> Iterator[Row]:
    presence = None if statuses is None else _presence(statuses)
    timelines = {
        browser: [stretch for stretch, _ in _timeline(tabs.get(browser) or tabs.get(fallback, []))]
        for browser in BROWSERS
        # Chromium's extension calls itself Chrome.
        for fallback in ["Chrome" if browser == "Chromium" else None]
    }
    for stretch, event in _timeline(windows):
        process, title = event.data
        browser = _BROWSER_OF.get(process.lower().removesuffix(".exe"))
        parts = [stretch] if presence is None else _within(presence, stretch)
        if stretch.start == event.start and not (parts and parts[0].start == event.start):
            parts.insert(0, stretch._replace(end=stretch.start))
        for part in parts:
            seen = _within(timelines[browser], part) if browser else []
            url = max(seen, key=lambda tab: tab.end - tab.start).data[0] if seen else None
            values = (host, host, "Active window changed", process or None, title or None, url or None)
            row = (_id(event, part.start), part.start, *values, (part.end - part.start).total_seconds())
            yield dict(zip(SCHEMA.names, row, strict=True))


def _timeline(events: Iterable[_Event]) -> Iterator[tuple[_Event, _Event]]:
    """Stretches that do not overlap, each with its event. A later event interrupts an earlier one, which may resume."""
    # A heartbeat can leave several copies of one event, of which the longest counts.
    longest = {(event.start, event.data): event for event in sorted(events)}
    interrupted: list[_Event] = []
    for event, following in itertools.pairwise([*sorted(longest.values()), None]):
        assert event is not None
        start = event.start
        while True:
            while interrupted and interrupted[-1].end <= event.end:
                interrupted.pop()
            if following and following.start < event.end:
                interrupted.append(event)
            last = not interrupted or (following is not None and following.start <= event.end)
            reaches = following and last and following.start - event.end <= FILLED_GAP
            yield event._replace(start=start, end=following.start if following and reaches else event.end), event
            if last:
                break
            start, event = event.end, interrupted.pop()


def _presence(statuses: list[_Event]) -> list[_Event]:
    present: list[_Event] = []
    for stretch, _ in _timeline(statuses):
        if stretch.data != ("not-afk",) or stretch.start == stretch.end:
            continue
        if present and present[-1].end == stretch.start:
            stretch = stretch._replace(start=present.pop().start)
        present.append(stretch)
    return present


def _within(timeline: list[_Event], span: _Event) -> list[_Event]:
    """The parts of a timeline that lie in the span."""
    parts = []
    at = bisect_right(timeline, span.start, key=lambda stretch: stretch.end)
    while at < len(timeline) and (timeline[at].start < span.end or timeline[at].start == span.start):
        parts.append(
            timeline[at]._replace(start=max(timeline[at].start, span.start), end=min(timeline[at].end, span.end))
        )
        at += 1
    return parts


def _id(event: _Event, start: datetime) -> str:
    """The salt holds the instant when the bucket was created. No row does, so guesses at the host cannot be tried."""
    identity = "\0".join((event.salt, event.start.isoformat(), start.isoformat(), *event.data))
    return str(uuid.UUID(bytes=hashlib.sha256(identity.encode()).digest()[:16]))
