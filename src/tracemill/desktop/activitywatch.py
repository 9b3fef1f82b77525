"""Follows the ActivityWatch on this desktop, and gives the rows that its export would."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

import httpx
import pyarrow as pa

from tracemill.desktop.pauses import Pause, unpaused_parts
from tracemill.errors import SourceError, SourceUnavailableError
from tracemill.secrets import redact
from tracemill.sources.files.activitywatch import AFK, NO_HOST, SCHEMA, TAB, WINDOW, bucket_rows, span
from tracemill.sources.protocol import ROW_COLUMN

ORIGIN = "ActivityWatch"

# Watchers report late after an outage, so this much is read again.
_OVERLAP = timedelta(hours=1)
# The server cuts events off at the start of the range that is asked for.
_LEAD = {WINDOW: timedelta(seconds=1), AFK: timedelta(days=1), TAB: timedelta(hours=1)}

Event = dict[str, Any]

log = logging.getLogger(__name__)


class Activity:
    """What ActivityWatch has recorded of the windows that got the focus at `since` or later."""

    def __init__(self, address: str, since: datetime) -> None:
        self._since = since
        try:
            # It is on this machine, so no proxy may hear of it.
            with httpx.Client(base_url=f"{address.rstrip('/')}/api/0/", trust_env=False, timeout=120) as http:
                self._buckets = dict(self._fetched(http))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = str(error).partition("\n")[0] or type(error).__name__
            raise SourceUnavailableError(redact(f"ActivityWatch does not answer at {address}: {reason}")) from None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise SourceError(redact(f"What answers at {address} is not ActivityWatch.")) from None
        if not any(bucket["type"] == WINDOW for bucket in self._buckets.values()):
            raise SourceError("ActivityWatch has no windows of this machine. Start aw-watcher-window.")

    def rows(self, pauses: Sequence[Pause], ended_by: datetime) -> pa.Table:
        """Later ones may yet grow, or turn out to be on a site that the rules exclude."""
        rows, problems = bucket_rows(
            {
                name: bucket if bucket["type"] == AFK else bucket | {"events": list(_cut(bucket["events"], pauses))}
                for name, bucket in self._buckets.items()
            }
        )
        if problems:
            log.warning("ActivityWatch has %s events that cannot be read, such as %s", len(problems), problems[0])
        settled = [row for row in rows if row["TimestampUTC"] + timedelta(seconds=row["Duration"]) <= ended_by]
        return pa.Table.from_pylist(settled, SCHEMA).append_column(ROW_COLUMN, pa.arange(1, len(settled) + 1))

    def next_since(self, ended_by: datetime) -> datetime:
        """It is always the start of an event, because one that is cut off would get another Id."""
        windows = (bucket["events"] for bucket in self._buckets.values() if bucket["type"] == WINDOW)
        spans = [found for events in windows for event in events if (found := _span(event))]
        done = min(ended_by, max((end for _, end in spans), default=ended_by)) - _OVERLAP
        return min((start for start, end in spans if end >= done), default=self._since)

    def _fetched(self, http: httpx.Client) -> Iterator[tuple[str, dict[str, Any]]]:
        def get(route: str, **query: str) -> Any:
            return http.get(route, params=query).raise_for_status().json()

        host = get("info")["hostname"]
        for name, bucket in get("buckets/").items():
            # Those of other hosts were synced or imported, perhaps from a private machine.
            if (kind := bucket["type"]) in _LEAD and (bucket.get("hostname") or NO_HOST) in (host, NO_HOST):
                route = f"buckets/{quote(name, safe='')}/events"
                events = list(get(route, start=(self._since - _LEAD[kind]).isoformat()))
                if kind == WINDOW:
                    events = [event for event in events if not (found := _span(event)) or found[0] >= self._since]
                elif kind == AFK and not events:  # With no status at all, the user would count as present.
                    events = list(get(route, limit="1"))
                yield name, bucket | {"events": events}


def _span(event: Event) -> tuple[datetime, datetime] | None:
    with suppress(ValueError):
        return span(event)
    return None


def _cut(events: list[Event], pauses: Sequence[Pause]) -> Iterator[Event]:
    for event in events:
        if found := _span(event):
            for start, end in unpaused_parts(*found, pauses):
                yield event | {"timestamp": start.isoformat(), "duration": (end - start).total_seconds()}
        else:
            yield event
