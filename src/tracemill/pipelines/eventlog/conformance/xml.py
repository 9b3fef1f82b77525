"""Parses a model's file, and reads its elements whatever their namespace prefixes."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from lxml import etree

from tracemill.pipelines.eventlog.conformance.diagram import ModelError
from tracemill.pipelines.eventlog.conformance.settings import MAX_BYTES

MAX_NODES = 2_000

# lxml's stubs make every attribute text or bytes.
Element = Any


def parse(content: bytes) -> Element:
    if len(content) > MAX_BYTES:
        raise ModelError(f"it has more than {MAX_BYTES // 1_000_000} MB. Export it without pictures or attachments")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root: Element = etree.fromstring(content.lstrip(b" \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        raise ModelError(f"it is not well-formed XML ({error.msg}). Export it again, as BPMN 2.0 XML") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise ModelError("it has a DOCTYPE, which a model does not need and which is not read. Remove that")
    return root


def tag_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def coordinates(element: Element, *names: str) -> tuple[float, ...]:
    try:
        values = tuple(float(element.get(name, "")) for name in names)
        if all(map(math.isfinite, values)):
            return values
    except ValueError:
        pass
    raise ModelError(f"line {element.sourceline}: <{tag_of(element)}> needs numbers for {', '.join(names)}")


def check_node_ids(ids: Iterable[str]) -> None:
    counts = Counter(ids)
    if counts.total() > MAX_NODES:
        raise ModelError(f"it has {counts.total():,} elements, and the limit is {MAX_NODES:,}. Use a part of it")
    for name, count in counts.items():
        if count > 1 or not name:
            raise ModelError(f"{count} elements have the id {name!r}. Give each an id of its own")
