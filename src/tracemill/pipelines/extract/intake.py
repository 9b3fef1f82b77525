"""Takes a source's chunks into a staged table."""

import threading
from collections.abc import Callable, Sequence

import pyarrow as pa

from tracemill.pipelines.extract.cursors import Cursor
from tracemill.pipelines.extract.settings import TableSettings
from tracemill.sources.pseudonyms import pseudonymize
from tracemill.store.run import Run
from tracemill.store.staging import StagedTable


class Intake:
    """A `Sink`. Pseudonyms are made before a chunk touches the disk."""

    def __init__(
        self,
        run: Run,
        staged: StagedTable,
        settings: TableSettings,
        pseudonym_key: Callable[[], bytes],
        cursors: Sequence[Cursor] = (),
    ) -> None:
        self.columns: list[str] = []
        """Those of the last chunk."""
        self._run = run
        self._staged = staged
        self._settings = settings
        self._key = pseudonym_key() if settings.pseudonymize else b""
        self._cursors = cursors
        self._expected: int | None = None
        self._lock = threading.Lock()

    def expect(self, rows: int) -> None:
        self._expected = rows

    def write(self, chunk: pa.Table) -> None:
        self._run.raise_if_stopped()
        with self._lock:
            self.columns = chunk.column_names
            for cursor in self._cursors:
                cursor.advance(chunk)
        self._staged.write(pseudonymize(chunk, filter(self._settings.is_pseudonymized, chunk.column_names), self._key))
        self._run.count_read(self._staged.name, chunk.num_rows, self._expected)

    def warn(self, message: str) -> None:
        self._run.warn(message)
