"""Serves together the requests that arrive together, for work that costs much the same whatever its size."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tracemill.errors import ServerUnavailableError

MAX_WAITING_BYTES = 200_000_000
# What an open request holds, besides its body.
_REQUEST_BYTES = 20_000
# From 100 items a second, each batch is larger than the last, until the longest interval is reached.
_SECONDS_AN_ITEM = 0.01

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass
class _Batch(Generic[Item, Outcome]):
    items: list[Item] = field(default_factory=list)
    size: int = 0
    outcomes: Sequence[Outcome | Exception] = ()
    done: asyncio.Event = field(default_factory=asyncio.Event)


class BatchQueue(Generic[Item, Outcome]):
    """Passes all waiting items to `work`, which runs on a thread and returns an outcome for each, in order.

    An item that finds the queue idle is served at once. The next batch starts between `min_seconds` and `max_seconds`
    after the last one did, and later the larger that was.
    """

    def __init__(
        self, work: Callable[[list[Item]], Sequence[Outcome | Exception]], *, min_seconds: float, max_seconds: float
    ) -> None:
        self._work = work
        self._min_seconds, self._max_seconds = min_seconds, max_seconds
        self._waiting = _Batch[Item, Outcome]()
        self._serving: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "intake")

    async def put(self, item: Item, size: int = 0) -> Outcome:
        """Returns the item's outcome, or raises it. A caller who leaves does not take the item back."""
        batch, position = self._waiting, len(self._waiting.items)
        if batch.size > MAX_WAITING_BYTES:
            raise ServerUnavailableError("Too many uploads are waiting. Send it again in a minute.")
        batch.items.append(item)
        batch.size += size + _REQUEST_BYTES
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        await batch.done.wait()
        if isinstance(outcome := batch.outcomes[position], Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        """Waits for the work that is under way."""
        self._thread.shutdown()

    async def _serve(self) -> None:
        while (batch := self._waiting).items:
            self._waiting = _Batch()
            interval = min(max(len(batch.items) * _SECONDS_AN_ITEM, self._min_seconds), self._max_seconds)
            next_at = time.monotonic() + interval
            try:
                batch.outcomes = await asyncio.wrap_future(self._thread.submit(self._work, batch.items))
            except Exception as error:
                batch.outcomes = [error] * len(batch.items)
            batch.done.set()
            await asyncio.sleep(next_at - time.monotonic())
