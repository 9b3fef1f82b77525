"""CSV and its kin. The `csv` module reads the first lines and explains faults; Arrow reads the rest."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, NoReturn

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tracemill.errors import SettingsError
from tracemill.sources.files.cells import MAX_LINE_CHARACTERS, Cells, InputFile
from tracemill.sources.files.header import SAMPLE_LINES, Row, find_header, require_header, table_below

# The first wins a tie. Commas come last because they also occur in numbers and prose.
_DELIMITERS = "\t;|,"
_BLOCK_CHARACTERS = MAX_LINE_CHARACTERS // 2
_OPEN_QUOTE = re.compile(r'"(?:[^"]++|"")*+')


def read(file: InputFile) -> Cells:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_CHARACTERS))
    lines = _first_lines(file)
    delimiter = "\t" if file.format.delimiter in ("tab", r"\t") else file.format.delimiter
    if lines and (hint := re.fullmatch(r'"?sep=([\t -~])"?[\s,;]*', lines[0], re.IGNORECASE)):
        delimiter, lines[0] = delimiter or hint[1], "\n"
    delimiter = delimiter or max(_DELIMITERS, key=lambda candidate: _fit(lines, candidate, file.format.header_line))
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise SettingsError(f"{file.name}: `delimiter` must be one character, such as ';', not {delimiter!r}.")
    sample = list(_rows(lines, delimiter))
    header = require_header(file, sample)
    # Some programs end only the header with a separator, or only the rows.
    first = next((row for row in sample if row.line > header.line), header)
    width = len(
        first.cells if header.extent <= len(first.cells) and first.extent <= len(header.cells) else header.cells
    )
    file.check_width(width)
    body = _Body(file, delimiter, header, width)
    return table_below(file, header, sample, body.batches, body.locate, writes_points=delimiter == ",")


def _first_lines(file: InputFile) -> list[str]:
    lines, size = [], 0
    with file.text() as stream:
        for line in itertools.islice(file.lines(stream), SAMPLE_LINES + (file.format.header_line or 0)):
            lines.append(line)
            if (size := size + len(line)) > MAX_LINE_CHARACTERS:
                break
    if lines and "\0" in lines[0]:
        file.refuse("line 1", f"this is not {file.format.encoding} text. Set `encoding`, for example to utf-16-le.")
    return lines


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter)
    line = 1
    for cells in reader:
        if any(map(str.strip, cells)):
            yield Row(line, reader.line_num, cells)
        line = reader.line_num + 1


def _fit(lines: list[str], delimiter: str, header_line: int | None) -> float:
    """By how many the rows that match the header outnumber those that do not."""
    rows = list(_rows(lines, delimiter))
    header = find_header(rows, header_line)
    if header is None or len(header.cells) == 1:
        # With no separator in the header, a comma further down is more likely a fault than any other sign.
        return -len(lines) - (1 if delimiter == "," else 2)
    below = (row for row in rows if row.line >= header.line)
    return sum(1 if row.extent <= len(header.cells) and header.extent <= len(row.cells) else -1 for row in below)


def _without_padding(batch: pa.Table) -> pa.Table:
    first, *others = batch.columns
    trimmed = (pc.utf8_ltrim(column, " ") for column in others)
    return pa.table([first, *(pc.if_else(pc.equal(cells, ""), None, cells) for cells in trimmed)], batch.column_names)


@dataclass(frozen=True)
class _Body:
    """The lines below the header."""

    file: InputFile
    delimiter: str
    header: Row
    width: int

    def batches(self) -> Iterator[pa.Table]:
        names = [str(position) for position in range(self.width)]
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if any(_rows([row.text], self.delimiter)) else "skip",
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        # A header typed as `id, step, time` shows that the blanks belong to the separator.
        padded = self.width > 1 and all(name.startswith(" ") for name in self.header.cells[1:])
        with self.file.text() as stream:
            for _ in itertools.islice(self.file.lines(stream), self.header.last_line):
                pass
            for block in map(str.encode, self._blocks(stream)):
                whole = pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False)
                try:
                    batch = pyarrow.csv.read_csv(pa.BufferReader(block), whole, parsing, as_text)
                except pa.ArrowInvalid as error:
                    self._explain(str(error))
                yield _without_padding(batch) if padded else batch

    def locate(self, row: int) -> str:
        return f"line {next(itertools.islice(self._checked_rows(), row - 1, None)).line}"

    def _blocks(self, stream: IO[str]) -> Iterator[str]:
        """Runs of whole rows whose quotes are sound. Arrow would let a stray quote swallow the rows after it."""
        inside = rf"[^{re.escape(self.delimiter)}\r\n]"
        sound = re.compile(rf'(?:[^"]++|(?<!{inside}){_OPEN_QUOTE.pattern}"(?!{inside})|(?<={inside})")*+')
        while text := stream.read(_BLOCK_CHARACTERS):
            last_row = len(text) - 1 - max(text.rfind("\n"), text.rfind("\r"))
            pieces = [text, stream.readline(MAX_LINE_CHARACTERS + 1)]
            last_row += len(pieces[1])
            unchecked = "".join(pieces)
            while last_row <= MAX_LINE_CHARACTERS and (match := sound.match(unchecked)):
                if match.end() == len(unchecked):
                    break
                line = stream.readline(MAX_LINE_CHARACTERS + 1)
                if not line or not _OPEN_QUOTE.fullmatch(unchecked, match.end()):
                    self._explain("a quote is out of place.")
                pieces.append(line)
                last_row += len(line)
                unchecked = '"' + line
            else:
                self._explain(f"a row is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
            yield "".join(pieces)

    def _explain(self, problem: str) -> NoReturn:
        """Reads again, row by row, to name the line of a fault."""
        for _ in self._checked_rows():
            pass
        self.file.refuse(None, problem)

    def _checked_rows(self) -> Iterator[Row]:
        skipped = self.header.last_line
        line = skipped + 1
        with self.file.text() as stream:
            lines = itertools.islice(self.file.lines(stream), skipped, None)
            reader = csv.reader(lines, delimiter=self.delimiter, strict=True)
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        row = Row(line, skipped + reader.line_num, cells)
                        self._check(row)
                        yield row
                    line = skipped + reader.line_num + 1
            except csv.Error:
                self.file.refuse(
                    f"line {line}",
                    "a quoted cell is not closed, or text follows its closing quote. "
                    'Put the whole cell in quotes, and write a quote inside it as "".',
                )

    def _check(self, row: Row) -> None:
        if sum(map(len, row.cells)) > MAX_LINE_CHARACTERS:
            self.file.refuse(f"line {row.line}", f"the row is over the limit of {MAX_LINE_CHARACTERS:,} characters.")
        if len(row.cells) != self.width:
            self.file.refuse(
                f"line {row.line}",
                f"{self.delimiter.join(row.cells)[:200]!r} has {len(row.cells)} cells, but the table that starts on "
                f"line {self.header.line} has {self.width}. Mend the row, putting cells that hold {self.delimiter!r} "
                "in quotes, or set `delimiter` or `header_line`.",
            )
