"""Remembers the results of queries. A published run never changes, so a key that has its id never goes stale."""

import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")


class ResultCache:
    """Forgets the least recently used results once it is over either of its limits."""

    def __init__(self, *, max_bytes: int, max_results: int) -> None:
        self._max_bytes = max_bytes
        self._max_results = max_results
        self._results = OrderedDict[Hashable, pa.Table]()
        self._bytes = 0
        self._lock = threading.Lock()

    def find(self, key: Hashable) -> pa.Table | None:
        """Returns the result if it is remembered."""
        result = self._results.get(key)
        return None if result is None else self.get(key, lambda: result)

    def put(self, key: Hashable, result: pa.Table) -> None:
        self.get(key, lambda: result)

    def get_object(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Like `get`, for a result that is no table. It is kept pickled, which gives it a size."""
        kept = self.get(key, lambda: pa.table({"pickled": [pickle.dumps(compute())]}))
        result: T = pickle.loads(kept["pickled"][0].as_py())
        return result

    def get(self, key: Hashable, compute: Callable[[], pa.Table]) -> pa.Table:
        result = self._results.get(key)
        if result is None:
            result = compute()
        with self._lock:
            if key not in self._results:
                self._results[key] = result
                self._bytes += result.nbytes
            self._results.move_to_end(key)
            while self._bytes > self._max_bytes or len(self._results) > self._max_results:
                self._bytes -= self._results.popitem(last=False)[1].nbytes
        return result


RESULTS = ResultCache(max_bytes=100_000_000, max_results=2000)
