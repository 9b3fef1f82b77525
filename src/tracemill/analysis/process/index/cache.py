"""Keeps the arrays of the logs that were used last, within a limit on their bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_MAX_ENTRIES = 200


class ArrayCache:
    def __init__(self) -> None:
        self._entries = OrderedDict[Hashable, tuple[Any, int]]()
        self._lock = threading.Lock()
        # Working arrays out takes about as much memory again as keeping them, so one thread does so at a time.
        self._computing = threading.RLock()

    @property
    def nbytes(self) -> int:
        return sum(size for _, size in self._entries.values())

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, compute: Callable[[], T], max_bytes: int) -> T:
        """Returns what `compute` gave for this key, calling it if need be. It may itself call `get`."""
        found: T | None = self._find(key)
        if found is not None:
            return found
        with self._computing:
            if (found := self._find(key)) is None:
                found = compute()
                with self._lock:
                    self._entries[key] = found, _nbytes(found)
                    while self.nbytes > max_bytes or len(self._entries) > _MAX_ENTRIES:
                        self._entries.popitem(last=False)
        return found

    def _find(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]


def _nbytes(value: Any) -> int:
    if is_dataclass(value) or isinstance(value, tuple):
        parts = value if isinstance(value, tuple) else vars(value).values()
        return sum(map(_nbytes, {id(part): part for part in parts}.values()))
    return 0 if value is None else int(value.nbytes)


ARRAYS = ArrayCache()
