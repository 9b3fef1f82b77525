"""Reads a file of events, and admits its rows into a parcel."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tracemill.pipelines.taskmining.intake.admission import Admission
from tracemill.pipelines.taskmining.intake.caveats import Caveat
from tracemill.pipelines.taskmining.intake.parcels import ARRIVAL_NUMBER, Parcel
from tracemill.sources.protocol import Selection, Source, SourceFile

CHUNK_ROWS = 100_000
"""Formats of times, and browsers, are recognised chunk by chunk. So where chunks end must never depend on the work."""


@dataclass(frozen=True)
class NewFile:
    file: SourceFile
    id: str
    arrival_number: int
    reread: bool


@dataclass(frozen=True)
class FileReader:
    source: Source
    admission: Admission
    out: Path
    warn: Callable[[str], None]
    count: Callable[[int], None]
    """Gets the number of rows that each chunk gave. It raises to end the read."""
    read_ahead: bool
    """Whether a second thread admits each chunk while the source reads the next."""

    def read(self, new: NewFile) -> Parcel:
        admission, parcel = self.admission, Parcel(self.out, new.id, new.reread)

        def admit(chunk: pa.Table) -> None:
            left_out = admission.not_allowed_without_address
            rows = admission.admit_encoded(chunk, new.file.name)
            self.count(len(rows))
            parcel.caveats[Caveat.ADDRESS_NOT_ALLOWED] += admission.not_allowed_without_address - left_out
            parcel.add(admission.db, rows.append_column(ARRIVAL_NUMBER, pa.repeat(new.arrival_number, len(rows))))

        selection = Selection(table=new.file.name, chunk_rows=CHUNK_ROWS, file_format=admission.rules.file_format)
        with ThreadPoolExecutor(1, "admission") as thread:
            sink = _Sink(admit, self.warn, thread if self.read_ahead else None)
            try:
                self.source.read(selection, sink)
            finally:
                sink.wait()
        return parcel


class _Sink:
    """Takes one chunk at a time, in `thread` if there is one."""

    def __init__(
        self, take: Callable[[pa.Table], None], warn: Callable[[str], None], thread: ThreadPoolExecutor | None
    ) -> None:
        self._take = take
        self._warn = warn
        self._thread = thread
        self._lock = threading.Lock()
        self._taking: Future[None] | None = None

    def expect(self, rows: int) -> None:
        """Ignores the count, because one file says nothing about the total."""

    def write(self, chunk: pa.Table) -> None:
        with self._lock:
            self.wait()
            if self._thread:
                self._taking = self._thread.submit(self._take, chunk)
            else:
                self._take(chunk)

    def warn(self, message: str) -> None:
        self._warn(message)

    def wait(self) -> None:
        taking, self._taking = self._taking, None
        if taking:
            taking.result()
