"""What the reader of every format is given, and what it hands on."""

import gzip
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NoReturn, cast

import pyarrow as pa

from tracemill.errors import DataError, SettingsError
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN, Column, FileFormat

MAX_COLUMNS = 2_000
MAX_LINE_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Cells:
    """A file's rows, before declared types apply."""

    columns: tuple[Column, ...]
    batches: Callable[[], Iterator[pa.Table]]
    """Each call starts again at the first row."""
    locate: Callable[[int], str]
    """Where a person finds the data row with this number, such as "line 7". May be slow."""
    types: Mapping[str, str] = field(default_factory=dict)
    """Types that the file itself declares for text columns."""
    writes_points: bool = True
    """Whether 1.234 has a decimal point, if nothing else tells."""


@dataclass(frozen=True)
class InputFile:
    name: str
    path: Path
    format: FileFormat
    warn: Callable[[str], None]
    cleanup: ExitStack
    """Closed when the read ends."""

    def binary(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.name.lower().endswith(".gz") else self.path.open("rb")

    def text(self) -> IO[str]:
        try:
            return io.TextIOWrapper(self.cleanup.enter_context(self.binary()), self.format.encoding, newline="")
        except LookupError:
            raise SettingsError(f"{self.name}: `encoding` {self.format.encoding!r} is unknown. Try cp1252.") from None

    def lines(self, stream: IO[str]) -> Iterator[str]:
        """The lines of a stream that is at its start, without a byte-order mark."""
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                self.refuse(f"line {number}", f"it is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
            yield line.removeprefix("\ufeff") if number == 1 else line

    def refuse(self, where: str | None, problem: str) -> NoReturn:
        raise DataError(f"{self.name}, {where}: {problem}" if where else f"{self.name}: {problem}") from None

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            self.refuse(None, f"it has more columns than the limit of {MAX_COLUMNS:,}.")

    def column_names(self, written: Iterable[str]) -> list[str]:
        """Names that differ in more than letter case, as Delta and DuckDB need: a second `id` becomes `id_2`."""
        names = [name or f"column_{position}" for position, name in enumerate(written, 1)]
        self.check_width(len(names))
        taken = {FILE_COLUMN, ROW_COLUMN}
        reserved = {name.casefold() for name in names}
        for position, name in enumerate(names):
            if name.casefold() in taken:
                numbered = (f"{name}_{number}" for number in itertools.count(2))
                names[position] = next(new for new in numbered if new.casefold() not in reserved)
                reserved.add(names[position].casefold())
                self.warn(f"{self.name}: the column name {name!r} is taken, so one is loaded as {names[position]!r}.")
            taken.add(names[position].casefold())
        return names


def text_columns(names: Iterable[str]) -> tuple[Column, ...]:
    return tuple(Column(name, pa.string()) for name in names)
