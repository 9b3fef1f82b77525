"""How `memory_limit`, which is for a run's whole process, is shared out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tracemill import duck

LEAST_LIMIT = 1_000_000_000
_PROGRAM_BYTES = 250_000_000
# The rest is for what DuckDB does not count, and for what allocators have not given back yet.
_DATABASE_SHARE = 0.5
_ARROW_SHARE = 0.3
_IDLE_SHARE = 0.05
# DuckDB cannot spill what a thread is working on.
_BYTES_A_THREAD = 150_000_000


@dataclass(frozen=True)
class Memory:
    limit: int | None = None

    def connect(self, spill: Path) -> duck.Connection:
        if self.limit is None:
            return duck.connect(spill=spill)
        db = duck.connect(spill=spill, memory_limit=f"{self._share(_DATABASE_SHARE)}B")
        db.execute(f"set threads = {self.in_database(_BYTES_A_THREAD, at_most=os.cpu_count() or 1)}")
        return db

    @contextmanager
    def lent_by(self, db: duck.Connection) -> Iterator[None]:
        """Has `db` spill what it holds, so that another database can use its share meanwhile."""
        if self.limit is not None:
            db.execute(f"set memory_limit = '{self._share(_IDLE_SHARE)}B'")
        yield
        if self.limit is not None:
            db.execute(f"set memory_limit = '{self._share(_DATABASE_SHARE)}B'")

    def in_database(self, bytes_each: float, *, at_most: int) -> int:
        """How many things of this size DuckDB can hold without spilling."""
        return self._fitting(_DATABASE_SHARE, bytes_each, at_most)

    def in_arrow(self, bytes_each: float, *, at_most: int) -> int:
        """How many can be held beside DuckDB, where nothing spills."""
        return self._fitting(_ARROW_SHARE, bytes_each, at_most)

    def _fitting(self, share: float, bytes_each: float, at_most: int) -> int:
        return at_most if self.limit is None else max(1, min(at_most, int(self._share(share) / bytes_each)))

    def _share(self, share: float) -> int:
        assert self.limit is not None
        return int((self.limit - _PROGRAM_BYTES) * share)
