"""Checks what a user's SQL does and finds the tables that it reads, with DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import duckdb

from tracemill import duck
from tracemill.duck import quote_literal
from tracemill.errors import QueryError, SettingsError

_READS_ONLY = "Give one query that only reads, such as SELECT, DESCRIBE, SUMMARIZE or SHOW ALL TABLES."
# These functions take SQL as a string, which the parser cannot check.
_RUNS_TEXT = ("query", "json_execute_serialized_sql")
_MAKES_ROWS = ("range", "generate_series", "unnest", "repeat", "json_each", "json_tree")
# These need no parentheses, and are then parsed as columns.
_CLOCK_WORDS = re.compile(r"current_(date|time|timestamp)|localtime(stamp)?", re.IGNORECASE)
_CHANGING_FUNCTIONS = re.compile(
    r"now|today|ago|age|(get_)?current_(local)?(date|time|timestamp)|transaction_timestamp|"
    r"random|uuid(v\d)?|gen_random_uuid",
    re.IGNORECASE,
)


@cache
def _parser() -> duck.Connection:
    return duck.connect()


def named_tables(query: str) -> set[tuple[str, str]] | None:
    """Returns the tables that `query` names, or None if it may need all of them, as SHOW and information_schema do."""
    named = tables_read(query)
    listing = any(schema.lower() in ("information_schema", "pg_catalog") for schema, _ in named or ())
    return named if named and not listing else None


def tables_read(query: str, *, bare: bool = False, no_files: bool = False) -> set[tuple[str, str]] | None:
    """Returns the `pipeline.table` names in `query` as written, or None if the parser cannot tell.

    With `bare`, it also returns the names that have no pipeline, such as those of views.

    Raises QueryError unless `query` is one statement that only reads. With `no_files`, it may read nothing but tables.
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
        nodes = list(_nodes(json.loads(duck.value(parser, f"select json_serialize_sql({quote_literal(query)})"))))
    except RecursionError:
        raise QueryError("The query is nested too deeply. Split it into common table expressions.") from None
    for node in nodes:
        # A WITH clause can hold a COPY or a DELETE.
        if str(node.get("type")).endswith("_QUERY_NODE") or node.get("function_name") in _RUNS_TEXT:
            raise QueryError(_READS_ONLY)
        if no_files and (opener := _file_opener(node)):
            raise QueryError(f"{opener} could read a file. Read published tables, named pipeline.table")
    tables = (node for node in nodes if node.get("type") == "BASE_TABLE")
    return {(table["schema_name"], table["table_name"]) for table in tables if bare or table["schema_name"]}


def check_expression(expression: str, subject: str) -> None:
    """Raises SettingsError, starting with `subject`, unless this is one expression that reads no table."""
    # It must parse with and without parentheses, so that it can neither close one nor continue into a clause.
    for query in (f"select {expression}\n", f"select ({expression}\n)"):
        try:
            tree = json.loads(duck.value(_parser().cursor(), f"select json_serialize_sql({quote_literal(query)})"))
        except (duckdb.Error, RecursionError, UnicodeError, TypeError):
            raise SettingsError(
                f"{subject} cannot be read as SQL. Write one expression, such as sum(amount)."
            ) from None
        if tree["error"] or len(tree["statements"]) != 1:
            reason = tree.get("error_message", "it has several statements")
            raise SettingsError(f"{subject} is not an SQL expression: {reason}. Write one such as sum(amount).")
    if any(node.get("class") in ("SUBQUERY", "PARAMETER") for node in _nodes(tree)):
        raise SettingsError(f"{subject} has a query or a parameter inside it. Use only columns and functions.")


def depends_on_its_row_alone(expression: str) -> bool:
    """Returns whether an expression reads no other row, no clock and no random number. Aggregates may read a group."""
    query = f"select json_serialize_sql({quote_literal(f'select ({expression}{chr(10)})')})"
    return not any(
        node.get("class") in ("SUBQUERY", "WINDOW")
        or _CHANGING_FUNCTIONS.fullmatch(node.get("function_name", ""))
        or _CLOCK_WORDS.fullmatch(node.get("column_names", [""])[-1])
        for node in _nodes(json.loads(duck.value(_parser().cursor(), query)))
    )


def expression_parts(expression: str) -> tuple[list[str], list[str]]:
    """Returns the column names and the text constants in an expression that has passed `check_expression`."""
    query = f"select json_serialize_sql({quote_literal(f'select {expression}')})"
    nodes = list(_nodes(json.loads(duck.value(_parser().cursor(), query))))
    columns = [node["column_names"][-1] for node in nodes if node.get("class") == "COLUMN_REF"]
    constants = [leaf for node in nodes if node.get("class") == "CONSTANT" for leaf in _nodes(node)]
    return columns, [text for node in constants for key in ("value", "text") if isinstance(text := node.get(key), str)]


def _file_opener(node: dict[str, Any]) -> str | None:
    if node.get("type") == "TABLE_FUNCTION" and (name := node["function"].get("function_name")) not in _MAKES_ROWS:
        return f"{name}()"
    if node.get("type") == "BASE_TABLE" and not node["schema_name"] and "." in node["table_name"]:
        return repr(node["table_name"])
    return None


def _is_plain_pivot(query: str) -> bool:
    """Returns whether `query` is a PIVOT that only reads.

    A PIVOT that finds its own columns becomes several statements, whose syntax tree DuckDB does not give.
    """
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
