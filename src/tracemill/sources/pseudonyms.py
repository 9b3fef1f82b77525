"""Pseudonyms by keyed hash: the same value gives the same one in every table, and cannot be guessed without the key."""

import hmac
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_DIGITS = 32


def pseudonym(key: bytes, value: str | bytes) -> str:
    return hmac.digest(key, value.encode() if isinstance(value, str) else value, "sha256").hex()[:_DIGITS]


def pseudonymize(chunk: pa.Table, columns: Iterable[str], key: bytes) -> pa.Table:
    """Values are hashed as text, so that 7 in one table still joins "7" in another. NULL and "" stay."""
    for name in columns:
        values = chunk[name] if chunk[name].type == pa.binary() else chunk[name].cast(pa.string())
        distinct = values.unique()
        hashes = pa.array([value and pseudonym(key, value) for value in distinct.to_pylist()], pa.string())
        chunk = chunk.set_column(chunk.column_names.index(name), name, hashes.take(pc.index_in(values, distinct)))
    return chunk
