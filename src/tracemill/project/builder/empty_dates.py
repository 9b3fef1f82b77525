"""Finds the words that an export writes for a missing date, such as NULL, so that the column still counts as dates."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from tracemill.duck import quote_identifier, quote_literal
from tracemill.project.starter.columns import Profile, profile

_WORDS = ("", "-", "--", "\N{EN DASH}", "null", "(null)", "\\n", "none", "n/a", "#n/a", "na", "nan", "nat")


def profile_despite_words(rows: pa.Table, place: str) -> list[Profile]:
    """Profiles the columns. One that holds only times and words for a missing date is profiled as times."""
    columns = {column.name: column for column in profile(rows, place)}
    for name, column in columns.items():
        if column.kind == "other" and _words_in(column.cells):
            is_word = pc.is_in(_folded(column.cells), pa.array(_WORDS))
            (dates,) = profile(pa.table({name: column.cells.filter(pc.invert(is_word))}), place)
            if dates.kind in ("instant", "day"):
                columns[name] = replace(dates, cells=column.cells, is_complete=False)
    return list(columns.values())


def has_happened(column: Profile) -> str:
    """Returns the condition under which a row has a date in this column."""
    name = quote_identifier(column.name)
    if words := _words_in(column.cells):
        return f"lower(trim({name})) not in ({', '.join(map(quote_literal, words))})"
    return f"{name} is not null"


def _words_in(cells: pa.ChunkedArray) -> list[str]:
    if cells.type != pa.string():
        return []
    return sorted(set(pc.unique(_folded(cells)).to_pylist()).intersection(_WORDS))


def _folded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lower(pc.utf8_trim(cells, " "))
