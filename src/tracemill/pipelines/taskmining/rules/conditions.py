"""Translates conditions on events from YAML to SQL."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from tracemill.errors import suggestion
from tracemill.pipelines.taskmining.column_names import PERSONAL, PROGRAM_FOLDER, event_type, known_column
from tracemill.quoting import quote_identifier, quote_literal
from tracemill.settings import SettingPathError, listed

if TYPE_CHECKING:
    from tracemill import duck

ALREADY_CHECKED = "already checked"
"""The validation context for rules that a server has checked. Reading them then needs no DuckDB."""

_OPERATORS = ("equals", "contains", "starts_with", "ends_with", "matches", "is_empty", "gt", "lt")
_MAX_PATTERN_CHARACTERS = 2000
_PATTERNS_PER_PASS = 7
# SQLite, in which the recorder runs this SQL, refuses a chain of over 1,000 terms.
_LONGEST_CHAIN = 100

# Recorders that read the address bar give no scheme.
_HOST = r"^\s*(?:(?i:https?|ftp)://(?:[^/?#]*@)?([^/?#:\s]+)|((?:[\w-]+\.)+[A-Za-z]+)(?::\d+)?(?:[/?#]|$))"
DOMAIN_NAME = f"nullif(rtrim(lower(regexp_replace(regexp_extract(URL, '{_HOST}'), '{_HOST}', '\\1\\2')), '.'), '')"
ADDRESS_COLUMNS = ("URL", "DomainName")
_KNOWN_WITHOUT_A_WINDOW = (*PERSONAL, "EventType", "TimestampUTC", "TimestampLocal", *(f"Custom{n}" for n in "12345"))


@dataclass(frozen=True)
class Predicate:
    sql: str
    """The condition as a SQL expression, which is never NULL."""
    sql_for_any_address: str
    """The same expression, but NULL where the outcome depends on the address."""
    sql_for_any_window: str
    """The same expression, but NULL where the outcome depends on more than the person, team, time and type."""
    columns: frozenset[str]
    written: Any
    needs: tuple[str, str] | None = None
    """A column, and a pattern that it matches wherever this holds."""


def _condition(written: object, check: bool) -> Predicate:
    if not isinstance(written, dict) or not written:
        raise ValueError("write a condition as columns with values, such as {ProcessName: excel}")
    parts = []
    for key, value in written.items():
        try:
            combines = key in ("any", "all", "not")
            parts.append(_combined(key, value, check) if combines else _test(known_column(key), value, check))
        except ValueError as problem:
            raise SettingPathError((key, *getattr(problem, "keys", ())), str(problem)) from None
    return _joined("and", parts, written)


def _valid_condition(written: object, info: ValidationInfo) -> Predicate:
    return _condition(written, check=info.context != ALREADY_CHECKED)


def _valid_pattern(pattern: str, info: ValidationInfo) -> str:
    return pattern if info.context == ALREADY_CHECKED else checked_pattern(pattern)


Pattern = Annotated[str, AfterValidator(_valid_pattern)]
Condition = Annotated[
    Predicate,
    PlainValidator(_valid_condition),
    PlainSerializer(lambda predicate: predicate.written),
    WithJsonSchema({"type": "object"}),
]


def first_match_sql(choices: list[tuple[Predicate, str]]) -> list[str]:
    """Returns arguments for COALESCE that give the value of the first condition that holds.

    RE2 tries a choice of patterns in one pass, so neighbouring rules on one column are ruled out together.
    """
    arguments = []
    for column, neighbours in groupby(choices, lambda choice: choice[0].needs and choice[0].needs[0]):
        rest = list(neighbours)
        for group in (rest[start : start + _PATTERNS_PER_PASS] for start in range(0, len(rest), _PATTERNS_PER_PASS)):
            value = f"case {' '.join(f'when {when.sql} then {quote_literal(then)}' for when, then in group)} end"
            if column and len(group) > 2:
                with suppress(ValueError):  # Such as two groups of one name.
                    either = "|".join(f"(?:{when.needs[1]})" for when, _ in group if when.needs)
                    value = f"case when {_sql(column, 'matches', either, check=True)} then {value} end"
            arguments.append(value)
    return arguments


def _joined(operator: str, parts: list[Predicate], written: object) -> Predicate:
    if not parts:
        raise ValueError("the list is empty. Give at least one value or condition")
    if len(parts) > _LONGEST_CHAIN:
        groups = [parts[start : start + _LONGEST_CHAIN] for start in range(0, len(parts), _LONGEST_CHAIN)]
        return _joined(operator, [_joined(operator, group, written) for group in groups], written)
    columns = frozenset(column for part in parts for column in part.columns)
    needs = next((part.needs for part in parts if part.needs), None) if operator == "and" or len(parts) == 1 else None
    sql = f" {operator} ".join(part.sql for part in parts)
    for_any_address = f" {operator} ".join(part.sql_for_any_address for part in parts)
    for_any_window = f" {operator} ".join(part.sql_for_any_window for part in parts)
    return Predicate(f"({sql})", f"({for_any_address})", f"({for_any_window})", columns, written, needs)


def _combined(word: str, value: object, check: bool) -> Predicate:
    # `any: {a: 1, b: 2}` reads as a choice between the two.
    items = [{key: test} for key, test in value.items()] if word == "any" and isinstance(value, dict) else listed(value)
    joined = _joined("and" if word == "all" else "or", [_condition(item, check) for item in items], value)
    if word != "not":
        return joined
    return Predicate(
        f"(not {joined.sql})",
        f"(not {joined.sql_for_any_address})",
        f"(not {joined.sql_for_any_window})",
        joined.columns,
        value,
    )


def _test(column: str, test: object, check: bool) -> Predicate:
    parts = []
    for operator, operands in (test if isinstance(test, dict) else {"equals": test}).items():
        if operator not in _OPERATORS:
            raise ValueError(f"unknown test {operator!r}. {suggestion(operator, _OPERATORS)}")
        tests = []
        for operand in listed(operands):
            needs = (column, str(operand or "")) if operator == "matches" else None
            sql = _sql(column, operator, operand, check)
            for_any_address = "null::boolean" if column in ADDRESS_COLUMNS else sql
            for_any_window = sql if column in _KNOWN_WITHOUT_A_WINDOW else "null::boolean"
            tests.append(Predicate(sql, for_any_address, for_any_window, frozenset([column]), operand, needs))
        parts.append(_joined("or", tests, operands))
    return _joined("and", parts, test)


def _sql(column: str, operator: str, operand: object, check: bool) -> str:
    if isinstance(operand, dict | list):
        raise ValueError(f"{operator} takes a value, or a list of values")
    cell = f"coalesce({quote_identifier(column)}::varchar, '')"
    text = "" if operand is None else str(operand)
    if operator == "is_empty":
        if not isinstance(operand, bool):
            raise ValueError("is_empty takes true or false")
        return f"{cell} {'=' if operand else '<>'} ''"
    if operator == "matches":
        return f"regexp_matches({cell}, {quote_literal(checked_pattern(text) if check else text)}, 'i')"
    if operator in ("gt", "lt"):
        return _compared(column, ">" if operator == "gt" else "<", operand, check)
    if operator != "equals":
        return f"{operator}(lower({cell}), lower({quote_literal(text)}))"
    if column == "ProcessName":
        name = quote_literal(text[:-4] if text.lower().endswith(".exe") else text)
        names = f"(lower({name}), lower({name}) || '.exe')"
        without_folder = f"regexp_replace({cell}, {quote_literal(PROGRAM_FOLDER)}, '')"
        return f"(lower({cell}) in {names} or lower({without_folder}) in {names})"
    return f"lower({cell}) = lower({quote_literal(event_type(text) if column == 'EventType' else text)})"


def _compared(column: str, sign: str, operand: object, check: bool) -> str:
    kind = {"TimestampUTC": "timestamptz", "TimestampLocal": "timestamp"}.get(column, "double")
    bound = f"try_cast({quote_literal(str(operand))} as {kind})"
    if check and _checker().cursor().execute(f"select {bound} is null").fetchall()[0][0]:
        raise ValueError(f"{operand!r} is not a {'number' if kind == 'double' else 'time'}")
    return f"coalesce(try_cast({quote_identifier(column)} as {kind}) {sign} {bound}, false)"


@cache
def _checker() -> "duck.Connection":
    from tracemill import duck

    return duck.connect()


def checked_pattern(pattern: str) -> str:
    """Returns `pattern` if it is valid RE2, whose time grows only with the text, so that no pattern hangs a run."""
    import duckdb

    if len(pattern) > _MAX_PATTERN_CHARACTERS:
        raise ValueError(f"a pattern may have {_MAX_PATTERN_CHARACTERS:,} characters, and this has {len(pattern):,}")
    try:
        _checker().cursor().execute(f"select regexp_matches('', {quote_literal(pattern)}, 'i')")
    except duckdb.Error as error:
        reason = str(error).splitlines()[0].partition("Error: ")[2]
        raise ValueError(
            f"{pattern!r} is not a valid pattern: {reason}. Patterns are RE2, with no lookaround or backreference"
        ) from None
    return pattern


def text_passes(operator: str, operand: str, text: str) -> bool:
    """Returns whether a text passes one test, such as `contains`, as it would in an event's label."""
    if operator == "equals":  # This is the usual test, and needs no query.
        return operand.lower() == text.lower()
    query = f"select {_sql('Screen', operator, operand, check=False)} from (select {quote_literal(text)} as Screen)"
    return bool(_checker().cursor().execute(query).fetchall()[0][0])


def has_group(pattern: str) -> bool:
    import duckdb

    try:
        _checker().cursor().execute(
            f"select regexp_extract('', {quote_literal(f'(?:{pattern})|')}, ['first'])"
        ).fetchall()
    except duckdb.Error:
        return False
    return True
