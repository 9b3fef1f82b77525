"""Defines what every format's reader takes, an InputFile, and what it returns, Cells."""

import codecs
import gzip
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NoReturn, cast

import pyarrow as pa

from tracemill.errors import DataError, EncodingError, SettingsError
from tracemill.sources.files.encodings import likely_encoding
from tracemill.sources.protocol import FILE_COLUMN, PROBLEM_COLUMN, ROW_COLUMN, Column, FileFormat

MAX_COLUMNS = 2_000
MAX_LINE_CHARACTERS = 4_000_000
TOO_LONG = f"it is longer than the limit of {MAX_LINE_CHARACTERS:,} characters."
NOT_TEXT = "it holds half of a character, or bytes that are not in the `encoding`."

_SURROGATE = re.compile("[\ud800-\udfff]")
# Marks bad bytes for `is_text` to find. Python's own surrogateescape cannot mark those of UTF-16.
codecs.register_error("tracemill.mark", lambda error: ("\udcff", cast(UnicodeDecodeError, error).end))


@dataclass(frozen=True)
class Cells:
    """A file's rows, before declared types apply."""

    columns: tuple[Column, ...]
    batches: Callable[[], Iterator[pa.Table]]
    """Yields the rows, from the first on each call. A lenient read's batches end with the column `_problem`."""
    locate: Callable[[int], str]
    """Returns where a person finds the data row with this number, such as "line 7". It may be slow."""
    types: Mapping[str, str] = field(default_factory=dict)
    """Types that the file itself declares for text columns."""
    writes_points: bool = True
    """True if 1.234 is taken to have a decimal point when no other value settles it."""


@dataclass(frozen=True)
class InputFile:
    name: str
    path: Path
    format: FileFormat
    warn: Callable[[str], None]
    cleanup: ExitStack
    """Holds the open streams, and is closed when the read ends."""
    rows: range | None = None
    """The only rows to read, counted from 0. Parquet alone can skip to them."""
    warned: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        """Gives a warning only once, although many rows or several passes over the file report it."""
        if message not in self.warned:
            self.warned.add(message)
            self.warn(message)

    def binary(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.name.lower().endswith(".gz") else self.path.open("rb")

    def text(self) -> IO[str]:
        errors = "tracemill.mark" if self.format.lenient else "strict"
        try:
            return io.TextIOWrapper(self.cleanup.enter_context(self.binary()), self.format.encoding, errors, newline="")
        except (LookupError, ValueError):
            raise SettingsError(f"{self.name}: `encoding` {self.format.encoding!r} is unknown. Try cp1252.") from None

    def lines(self, stream: IO[str]) -> Iterator[str]:
        """Yields the lines of a stream that is at its start, without a byte-order mark."""
        for number, line in enumerate(iter(lambda: self.next_line(stream), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS and not self.format.lenient:
                self.refuse(f"line {number}", TOO_LONG)
            if number == 1 and "\0" in line and likely_encoding(self.path).startswith("utf"):
                self.refuse_encoding(1)
            yield line.removeprefix("\ufeff") if number == 1 else line

    def next_line(self, stream: IO[str]) -> str:
        """Returns the next line.

        One over the limit is cut short but stays over it, and a lenient read skips its rest.
        """
        line = rest = stream.readline(MAX_LINE_CHARACTERS + 2)
        while self.format.lenient and len(rest) > MAX_LINE_CHARACTERS and not rest.endswith(("\n", "\r")):
            rest = stream.readline(MAX_LINE_CHARACTERS + 2)
        return line

    def refuse(self, where: str | None, problem: str, *quotes: str, column: str | None = None) -> NoReturn:
        """Raises a DataError that names the file and the place.

        `quotes` are the parts of `problem` that may come from a row, as a library's reason may too.
        """
        place = f"{self.name}, {where}" if where else self.name
        raise DataError(f"{place}: {problem}").quoting(*quotes, column=column) from None

    def refuse_encoding(self, line: int) -> NoReturn:
        likely = likely_encoding(self.path, self.format.encoding)
        if likely == self.format.encoding.lower():
            self.refuse(f"line {line}", f"the {likely} text is damaged here. Export the file again.")
        advice = f" to {likely}" if likely.startswith(("utf-16", "utf-32")) else f", for example to {likely}"
        problem = f"this is not {self.format.encoding} text. Set `encoding`{advice}."
        raise EncodingError(f"{self.name}, line {line}: {problem}") from None

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            self.refuse(None, f"it has more columns than the limit of {MAX_COLUMNS:,}.")

    def column_names(self, written: Iterable[str]) -> list[str]:
        """Returns names that differ in more than letter case, as Delta and DuckDB need.

        A second `id` becomes `id_2`.
        """
        names = [name or f"column_{position}" for position, name in enumerate(written, 1)]
        self.check_width(len(names))
        taken = {FILE_COLUMN, ROW_COLUMN, *([PROBLEM_COLUMN] if self.format.lenient else [])}
        reserved = {name.casefold() for name in names}
        for position, name in enumerate(names):
            if name.casefold() in taken:
                numbered = (f"{name}_{number}" for number in itertools.count(2))
                names[position] = next(new for new in numbered if new.casefold() not in reserved)
                reserved.add(names[position].casefold())
                self.warn(f"{self.name}: the column name {name!r} is taken, so one is loaded as {names[position]!r}.")
            taken.add(names[position].casefold())
        return names


def is_text(content: str) -> bool:
    return content.isascii() or not _SURROGATE.search(content)


def without_problems(batch: pa.Table) -> pa.Table:
    return batch.append_column(PROBLEM_COLUMN, pa.nulls(batch.num_rows, pa.string()))


def text_columns(names: Iterable[str]) -> tuple[Column, ...]:
    return tuple(Column(name, pa.string()) for name in names)
