"""The source protocol's requests and answers as JSON. Whatever JSON has no word for is tagged with its type."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from tracemill.errors import SourceError
from tracemill.sources import conditions, protocol

EXPECTED_ROWS = b"tracemill.expected_rows"
"""In a block's Parquet metadata."""

_RECORDS: dict[str, Any] = {
    name: record
    for module in (conditions, protocol)
    for name, record in vars(module).items()
    if isinstance(record, type) and is_dataclass(record)
}
_SCALARS: dict[str, Callable[[str], object]] = {
    "Decimal": Decimal,
    "float": float,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "DataType": lambda packed: pa.ipc.read_schema(pa.py_buffer(base64.b64decode(packed))).types[0],
}


def encode(value: object) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": {key: encode(item) for key, item in value.items()}}
    if isinstance(value, pa.DataType):
        return {"DataType": base64.b64encode(pa.schema([("", value)]).serialize()).decode()}
    if is_dataclass(value):
        # Defaults stay out, so that an older agent can follow a request that uses nothing new.
        given = {f.name: getattr(value, f.name) for f in fields(value) if getattr(value, f.name) != f.default}
        return {type(value).__name__: {name: encode(item) for name, item in given.items()}}
    return {next(kind.__name__ for kind in (Decimal, float, datetime, date) if isinstance(value, kind)): str(value)}


def decode(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(map(decode, plain))
    if not isinstance(plain, dict):
        return plain
    ((kind, content),) = plain.items()
    if kind in _SCALARS:
        return _SCALARS[kind](content)
    members = {name: decode(item) for name, item in content.items()}
    try:
        return members if kind == "dict" else _RECORDS[kind](**members)
    except (KeyError, TypeError):
        raise SourceError(f"The server and the agent disagree on what a {kind} is. Upgrade the older one.") from None
