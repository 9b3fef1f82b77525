"""Where each value stands in a YAML text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ruamel.yaml import YAML, events

_COLON = re.compile(r"([ \t]*:)?")
_DASH = re.compile(r"^[^#\n]*?(-)(?=\s)", re.MULTILINE)
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")


@dataclass(frozen=True)
class Node:
    start: int
    end: int
    kind: type[dict[str, Any]] | type[list[Any]] | None = None
    """The type of the collection, or None for a scalar or an alias."""
    style: Literal["block", "flow", "double-quoted", "block scalar", ""] = ""
    anchor: str | None = None
    entries: list["Entry"] = field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    """A key with its value, or an item of a list."""

    key: str | None
    start: int
    head_end: int
    """The position just after the colon or the dash."""
    value: Node


def outline(text: str) -> Node | None:
    """Returns the root node, or None if the text holds only comments."""
    found = YAML(typ="safe", pure=True).parse(text)
    first = next((event for event in found if isinstance(event, events.NodeEvent)), None)
    return None if first is None else _node(first, found, text)


def comments_in(text: str, start: int, end: int, entries: Sequence[Entry]) -> list[str]:
    """Returns the comments in a span of the text, which holds these entries. A # inside a key or a value is none."""
    found = []
    for entry in entries:
        value = entry.value
        found += _COMMENT.findall(text, start, entry.start) + _COMMENT.findall(text, entry.head_end, value.start)
        found += comments_of(text, value)
        start = value.end
    return found + _COMMENT.findall(text, start, end)


def comments_of(text: str, node: Node) -> list[str]:
    """Returns the comments inside a value. A block scalar can have one, behind its | or >."""
    if node.kind:
        return comments_in(text, node.start, node.end, node.entries)
    if node.style == "block scalar":
        return _COMMENT.findall(text[node.start : node.end].partition("\n")[0])
    return []


def _node(event: Any, following: Iterator[Any], text: str) -> Node:
    start = event.start_mark.index
    if not isinstance(event, events.CollectionStartEvent):
        # A literal's mark lies behind the blank lines that follow it.
        end = start + len(text[start : event.end_mark.index].rstrip(" \r\n"))
        if isinstance(event, events.AliasEvent):
            return Node(start, end)
        if event.style in ("|", ">"):
            return Node(start, end, style="block scalar", anchor=event.anchor)
        return Node(start, end, style="double-quoted" if event.style == '"' else "", anchor=event.anchor)
    is_mapping, entries = isinstance(event, events.MappingStartEvent), list[Entry]()
    while not isinstance(inner := next(following), events.CollectionEndEvent):
        first = _node(inner, following, text)
        if is_mapping:
            colon = _COLON.match(text, first.end)
            assert colon
            key, head, value = (
                getattr(inner, "value", ""),
                (first.start, colon.end()),
                _node(next(following), following, text),
            )
        elif event.flow_style:
            key, head, value = None, (first.start, first.start), first
        else:
            after = entries[-1].value.end if entries else start
            dash = _DASH.search(text[after : first.start + 1])
            assert dash
            key, head, value = None, (after + dash.start(1), after + dash.end(1)), first
        entries.append(Entry(key, *head, value if value.end > value.start else Node(head[1], head[1])))
    end = inner.end_mark.index if event.flow_style else entries[-1].value.end
    # The pair in `[a: b]` has no braces to write between, so it counts as one value.
    if event.flow_style and is_mapping and entries and entries[0].start == start:
        return Node(start, entries[0].value.end)
    return Node(
        start, end, dict if is_mapping else list, "flow" if event.flow_style else "block", event.anchor, entries
    )
