"""JSON Lines. Python's parser reads it, because Arrow's and DuckDB's take decimals through floats."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tracemill.sources.files.cells import Cells, InputFile, text_columns
from tracemill.sources.files.declared import declared_numbers
from tracemill.sources.files.numbers import unmistakable
from tracemill.sources.files.spool import Record, Spool, text_arrays

MAX_NESTING = 100


class _Number(str):
    """A number, with its digits as written."""


def read(file: InputFile) -> Cells:
    spool = Spool(file)
    keys: dict[str, None] = {}
    numbers = declared_numbers(file.format)
    with file.text() as stream:
        for number, line in enumerate(file.lines(stream), 1):
            if not line.strip():
                continue
            try:
                record = _record(line, numbers)
            except json.JSONDecodeError as error:
                file.refuse(
                    f"line {number}, character {error.pos + 1}",
                    f"{line.strip()[:200]!r} is not JSON ({error.msg}). Each line must hold one whole object.",
                )
            except RecursionError:
                file.refuse(f"line {number}", f"values are nested deeper than the limit of {MAX_NESTING}.")
            except ValueError as error:
                file.refuse(f"line {number}", f"{error}.")
            if not record.keys() <= keys.keys():
                keys.update(dict.fromkeys(record))
                file.check_width(len(keys))
            spool.add(record, line=number, characters=len(line))
    if not keys:
        file.refuse(None, "it is empty. It needs at least one object with a key.")
    names = file.column_names(keys)

    def batches() -> Iterator[pa.Table]:
        return (pa.table(text_arrays(records, keys), names=names) for records in spool.batches())

    return Cells(text_columns(names), batches, spool.locate)


def _object(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {repeated!r} occurs twice in one object. Rename one")
    return record


_decode = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_object
).decode


def _record(line: str, numbers: set[str]) -> Record:
    record = _decode(line)
    if not isinstance(record, dict):
        raise ValueError(f"{line.strip()[:200]!r} is not an object. Write one {{...}} on each line")
    for key, value in record.items():
        if type(value) is _Number:
            record[key] = unmistakable(str(value)) if key.casefold() in numbers else str(value)
        elif type(value) is not str and value is not None:
            record[key] = _json_text(value, 1)
    if "\\ud" in line or "\\uD" in line:
        try:
            json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"{error.object[error.start]!r} is half of a character. Complete or remove it") from None
    return record


def _json_text(value: object, depth: int) -> str:
    if isinstance(value, dict | list) and depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, dict):
        members = (f"{_json_text(key, depth)}:{_json_text(item, depth + 1)}" for key, item in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_json_text(item, depth + 1) for item in value) + "]"
    return str(value) if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
