"""Proposes `types` for the columns of text that hold amounts and other numbers. Ids stay text."""

import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.errors import DataError
from tracemill.project.starter.columns import Profile, distinct_values
from tracemill.project.starter.sampling import Table
from tracemill.project.starter.vocabulary import (
    mentions_an_entity,
    names_a_code,
    names_a_measure,
    names_an_entity,
    names_money,
)
from tracemill.sources.files.numbers import decimal_mark, read_number

SCANNED_ROWS = 2_000_000

_FRACTION = re.compile(r"[.,](\d+)\D*$")
_LONGEST_WHOLE_NUMBER = 15


def number_settings(table: Table, columns: Iterable[Profile], notes: list[str]) -> dict[str, object]:
    """Returns the table's `types`, and `decimal` if it is needed, for those of `columns` that hold numbers."""
    texts = [c for c in columns if c.kind == "other" and c.cells.type == pa.string() and not names_a_code(c.words)]
    examples: dict[str, dict[str, str]] = {column.name: {} for column in texts}

    def take(chunk: pa.Table) -> None:
        for name, by_shape in examples.items():
            by_shape |= _one_of_each_shape(chunk[name]) | by_shape

    def keep_numbers(db: duck.Connection) -> None:
        for column in (column for column in texts if examples.get(column.name)):
            values = list(examples[column.name].values())
            if non_number := _non_number(db, values):
                del examples[column.name]
                if names_a_measure(column.words) and any(re.search(r"\d", value) for value in values):
                    notes.append(f"{table.origin}: {column.name!r} stays text, because it holds {non_number!r}.")

    with duck.connect() as db:
        take(table.sample)
        keep_numbers(db)
        if examples and table.files and not table.is_whole:
            # A fault further down is left for the run to report.
            with suppress(DataError):
                table.files.scan(tuple(examples), take, SCANNED_ROWS)
            keep_numbers(db)
        numbers = {
            column: values
            for column in texts
            if (values := list(examples.get(column.name, {}).values()))
            and not _is_id(column, values, table.origin, notes)
        }
        return _settings(db, table, numbers, notes)


def _settings(
    db: duck.Connection, table: Table, numbers: dict[Profile, list[str]], notes: list[str]
) -> dict[str, object]:
    marks: dict[Profile, str] = {}
    doubts: dict[Profile, str] = {}
    for column, values in numbers.items():
        if any(set(value) & set(".,") for value in values):
            db.register("numbers", pa.table({column.name: values}))
            try:
                marks[column] = decimal_mark(db, "numbers", column.name, writes_points=False, place=table.origin)
            except DataError as doubt:
                doubts[column] = str(doubt)
    # One export has one decimal mark, so any column may settle it for the others.
    shown = next(iter(marks.values())) if len(set(marks.values())) == 1 else None
    shown = (table.files and table.files.format.decimal) or shown
    types = {}
    for column, values in numbers.items():
        if column in doubts and not _can_be_read(table, column, shown):
            notes.append(f"{doubts[column]} Then add it to `types`. Until then it is text.")
        else:
            types[column.name] = _numeric_type(column, values, marks.get(column))
    needs_mark = shown and any(column.name in types for column in doubts)
    return {**({"types": types} if types else {}), **({"decimal": shown} if needs_mark else {})}


def _can_be_read(table: Table, column: Profile, mark: str | None) -> bool:
    """Asks the file's reader, which may know more than the text shows, as it does of a workbook's numbers."""
    assert table.files
    try:
        table.files.read_with(types={column.name: "double"}, decimal=mark).sample()
    except DataError:
        return False
    return True


def _numeric_type(column: Profile, values: list[str], mark: str | None) -> str:
    """Returns an exact type if there is one.

    A later value that does not fit then stops the run, and is never rounded.
    """
    fractions = (_FRACTION.search(value) for value in values)
    places = max((len(found[1]) for found in fractions if found and mark in (None, found[0][0])), default=0)
    digits = max(len(re.sub(r"\D", "", value)) for value in values)
    if any("e" in value.lower() for value in values) or digits + places > 38:
        return "double"
    if not places and not names_money(column.words):
        return "bigint"
    places = max(places, 2)
    return f"decimal({18 if digits + places <= 16 else 38},{places})"


def _one_of_each_shape(cells: pa.ChunkedArray) -> dict[str, str]:
    """Returns an example for each shape of value.

    12.50 and 99.99 have one shape. A leading zero makes another, and all words share one.
    """
    values = pc.unique(pc.utf8_trim_whitespace(cells.cast(pa.string()))).drop_null()
    shapes = pc.replace_substring_regex(values, r"^(\D*)0", r"\1#")
    shapes = pc.replace_substring_regex(shapes, r"\d", "9")
    shapes = pc.replace_substring_regex(shapes, r"(?s).*[^\PLeE].*", "text")
    first = pa.table({"shape": shapes, "value": values}).group_by("shape", use_threads=False)
    found = first.aggregate([("value", "first")]).to_pydict()
    return {shape: value for shape, value in zip(found["shape"], found["value_first"], strict=True) if value}


def _non_number(db: duck.Connection, values: list[str]) -> str | None:
    """Returns a value that is not a number, or that would lose its leading zero as one."""
    db.register("numbers", pa.table({"cell": values}))
    read = ", ".join(read_number("cell", mark, "double", pa.float64()) for mark in ".,")
    query = rf"select min(cell) from numbers where coalesce({read}) is null or not regexp_matches(cell, '\d')"
    found: str | None = duck.value(db, rf"{query} or regexp_matches(cell, '^[^\d.,]*0\d')")
    return found and found[:100]


def _is_id(column: Profile, values: list[str], place: str, notes: list[str]) -> bool:
    """Tells whether a column of numbers stays text. Adds a note where they could be measures after all."""
    if _looks_like_ids(column, values):
        return True
    has_fractions = any(map(_FRACTION.search, values))
    if names_an_entity(column.words):
        is_id, is_doubtful = True, has_fractions
    elif has_fractions:
        is_id = is_doubtful = not names_a_measure(column.words) and _differ_only_in_zeros(column)
    else:
        is_id = mentions_an_entity(column.words)
        is_doubtful = is_id and len(set(map(len, values))) > 1
    if is_doubtful:
        notes.append(
            f"{place}: {column.name!r} stays text, because its values, such as {values[0]!r}, may be ids. "
            "If they are amounts or quantities, add the column to `types`."
        )
    return is_id


def _differ_only_in_zeros(column: Profile) -> bool:
    """Tells whether a numeric type would make two values one, as it would the releases 1.1 and 1.10."""
    fractions = [value for value in distinct_values(column.cells) if _FRACTION.search(value)]
    return len({value.rstrip("0") for value in fractions}) < len(fractions)


def _looks_like_ids(column: Profile, values: list[str]) -> bool:
    """Judges by the values' shape. Whole numbers of one length lose nothing as text, because they sort rightly."""
    is_measure = names_a_measure(column.words)
    if any(re.fullmatch(rf"\D?\d{{{_LONGEST_WHOLE_NUMBER + 1},}}", value) for value in values):
        return not is_measure or max(map(len, values)) > 18
    lengths = {len(value) for value in values}
    is_code = all(value.isdigit() for value in values) and len(lengths) == 1 and min(lengths) >= 4
    return not is_measure and (is_code or any(re.match(r"\+\d[\d ]{7,}$", value) for value in values))
