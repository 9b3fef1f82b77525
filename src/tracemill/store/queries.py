"""What a user's SQL does, and what it reads, from DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import duckdb

from tracemill import duck
from tracemill.errors import QueryError

_READS_ONLY = "Give one query that only reads, such as SELECT, DESCRIBE, SUMMARIZE or SHOW ALL TABLES."
# These take SQL as a string, out of the parser's sight.
_RUNS_TEXT = ("query", "json_execute_serialized_sql")


@cache
def _parser() -> duck.Connection:
    return duck.connect()


def tables_read(query: str) -> set[tuple[str, str]] | None:
    """The `pipeline.table` names in `query`, as written, or None if the parser cannot tell.

    Raises QueryError unless `query` is one statement that only reads.
    """
    parser = _parser().cursor()
    try:
        kinds = [statement.type for statement in parser.extract_statements(query)]
    except duckdb.Error as error:
        raise QueryError(str(error)) from error
    if kinds == [duckdb.StatementType.MULTI] and _is_plain_pivot(query):
        return None
    if kinds != [duckdb.StatementType.SELECT]:
        raise QueryError(_READS_ONLY)
    try:
        nodes = list(_nodes(json.loads(duck.value(parser, f"select json_serialize_sql({duck.text(query)})"))))
    except RecursionError:
        raise QueryError("The query is nested too deeply. Split it into common table expressions.") from None
    for node in nodes:
        # A WITH clause can hold a COPY or a DELETE.
        if str(node.get("type")).endswith("_QUERY_NODE") or node.get("function_name") in _RUNS_TEXT:
            raise QueryError(_READS_ONLY)
    tables = (node for node in nodes if node.get("type") == "BASE_TABLE")
    return {(table["schema_name"], table["table_name"]) for table in tables if table["schema_name"]}


def _is_plain_pivot(query: str) -> bool:
    """A PIVOT that finds its own columns becomes several statements, which DuckDB will not describe."""
    encoded = query.encode()
    code = (start for start, kind in duckdb.tokenize(query) if kind.name in ("keyword", "identifier"))
    word = re.compile(rb'"?(\w*)')
    words = {found[1].decode().lower() for start in code if (found := word.match(encoded, start))}
    return "pivot" in words and words.isdisjoint(("copy", "create", "insert", "export", *_RUNS_TEXT))


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
