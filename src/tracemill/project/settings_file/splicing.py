"""Makes a YAML text say something else by rewriting only the values that differ.

Dumping a whole document would even out blanks and indentation, and move or drop comments along with their neighbours.
"""

import difflib
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from tracemill.project.settings_file.outline import Entry, Node, comments_in, comments_of, outline
from tracemill.project.settings_file.yaml_text import one_line

_WIDTH = 120
_MERGE = "<<"


@dataclass(frozen=True)
class _Wanted:
    """An entry of the new text."""

    key: str | None
    new: Any
    origin: int | None = None
    """The entry of the old text that it is made of."""
    old: Any = None


def spliced(text: str, old: dict[str, Any], new: dict[str, Any], *, literals: bool) -> str:
    """Returns `text`, which parses as `old`, changed to parse as `new`.

    With `literals`, text of several lines is written as a literal block (`key: |`). Read the result back: such a block
    can take in a comment below it, and what a merge key brings in cannot be taken out.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    whole = text if text.endswith("\n") or not text else text + newline
    splicer, root = _Splicer(whole, newline, literals), outline(whole)
    if root is None or root.kind is None:
        return whole + "".join(splicer.fresh(key, value, 0) for key, value in new.items())
    start, end, middle = splicer.collection(root, old, new)
    result = whole[:start] + middle + whole[end:]
    return result if whole == text else result.removesuffix(newline)


def same(left: Any, right: Any) -> bool:
    """Returns whether two values are equal. Unlike `==`, it tells 1 from true."""
    return _as_json(left) == _as_json(right)


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


class _Splicer:
    def __init__(self, text: str, newline: str, literals: bool) -> None:
        self._text = text
        self._newline = newline
        self._literals = literals
        self._step = min(map(len, re.findall(r"^ +(?=[^\s#])", text, re.MULTILINE)), default=2)

    def collection(self, node: Node, old: Any, new: Any) -> tuple[int, int, str]:
        """Returns the start and the end of a span of the text, and what replaces it."""
        wanted = list(_keys(node, old, new) if node.kind is dict else _items(old, new))
        return self._block(node, wanted) if node.style == "block" else self._flow(node, wanted)

    def fresh(self, key: str | None, value: Any, column: int, *, spread: bool = False) -> str:
        """Returns the lines of a new entry."""
        head = " " * column + ("-" if key is None else f"{one_line(key)}:")
        if self._literals and (header := _literal_header(value)):
            return f"{head} {header}{self._newline}{self._indented(value.splitlines(), column + self._step)}"
        line = f"{head} {one_line(value)}"
        spread = spread or (self._literals and _holds_lines(value))
        if not _can_spread(value) or not (spread or len(line) > _WIDTH or (key is not None and _is_section(value))):
            return line + self._newline
        if key is None:
            return f"{head} {self._lines(value, column + 2).lstrip()}"
        return head + self._newline + self._lines(value, column + self._step)

    def _lines(self, value: Any, column: int) -> str:
        entries = value.items() if isinstance(value, dict) else ((None, item) for item in value)
        return "".join(self.fresh(key, inner, column) for key, inner in entries)

    def _indented(self, lines: list[str], column: int) -> str:
        return "".join((line and " " * column + line) + self._newline for line in lines)

    def _block(self, node: Node, wanted: list[_Wanted], *, replaced: bool = False) -> tuple[int, int, str]:
        text, first = self._text, node.entries[0]
        start = text.rfind("\n", 0, first.start) + 1
        column = first.start - start
        follows_dash = bool(text[start : first.start].strip())
        # The comments above a list's first item move with it. Those above a first key may be about all keys.
        while node.kind is list and (above := text.rfind("\n", 0, start - 1) + 1) < start and not follows_dash:
            if not text.startswith(" " * column + "#", above):
                break
            start = above
        ends = [self._last_line_end(entry, column) for entry in node.entries]
        leads = [text[after : entry.start - column] for after, entry in zip([start, *ends], node.entries, strict=False)]
        kept, orphaned = {item.origin for item in wanted}, ""
        for n, (lead, entry) in enumerate(zip(leads, node.entries, strict=True)):
            # An entry that is only removed takes its comments along. They may still be true of one that replaces it.
            if n not in kept and (replaced or (node.kind is dict and None in kept)):
                lead += self._indented(comments_in(text, entry.start, ends[n], [entry]), column)
            # Two blank lines would meet where an entry between them goes.
            lead = orphaned + lead if orphaned.strip() or not lead else lead
            leads[n], orphaned = (lead, "") if n in kept else ("", lead)
        last = node.entries[-1].value
        lines = ""
        for item in wanted:
            if item.origin is None:
                like_last = last.style == "block" and (node.kind is list or _is_section({w.key: w.new for w in wanted}))
                lines += self.fresh(item.key, item.new, column, spread=like_last)
            else:
                entry = node.entries[item.origin]
                lines += leads[item.origin] + " " * column + self._entry(entry, ends[item.origin], item, column)
        lines += orphaned if orphaned.strip() else ""
        return (first.start, ends[-1], lines.lstrip(" ")) if follows_dash else (start, ends[-1], lines)

    def _last_line_end(self, entry: Entry, column: int) -> int:
        """Returns where the entry's last line ends.

        Comments that follow an entry are part of it while they are indented further.
        """
        found = re.compile(rf".*\n( {{{column + 1},}}#.*\n)*").match(self._text, entry.value.end)
        assert found
        return found.end()

    def _flow(self, node: Node, wanted: list[_Wanted]) -> tuple[int, int, str]:
        text, entries = self._text, node.entries
        if not entries:
            return node.end - 1, node.end - 1, ", ".join(map(_pair, wanted))
        limits = [*(entry.start for entry in entries[1:]), node.end - 1]
        gaps = [text[entry.value.end : limit] for entry, limit in zip(entries, limits, strict=True)]
        last_comma = "," * gaps[-1].lstrip().startswith(",")
        gaps = [re.sub(r"^([^#,]*),", r"\1", gap) for gap in gaps]
        comments = [gap.rstrip() for gap in gaps]
        blanks = [gap[len(comment) :] for gap, comment in zip(gaps, comments, strict=True)]
        next_line = self._newline + " " * (entries[0].start - text.rfind("\n", 0, entries[0].start) - 1)
        usual = blanks[-2] if len(entries) > 1 else next_line if "\n" in blanks[-1] else " "
        # A comment on a line of its own outlives the entry before it.
        kept, opening, before = {item.origin for item in wanted}, "", None
        for n, comment in enumerate(comments):
            own_lines = comment.partition("\n")[2]
            if node.kind is dict and None in kept:  # As in a block, so do those of an entry that is replaced.
                inner = comments_in(text, entries[n].start, limits[n], [entries[n]])
                own_lines = "".join(next_line + one for one in inner).removeprefix(self._newline)
            if n in kept:
                before = n
            elif own_lines:
                if before is None:
                    opening += own_lines.lstrip() + (blanks[n] if "\n" in blanks[n] else next_line)
                else:
                    comments[before] += self._newline + own_lines
        parts = [" " if opening and not text[entries[0].start - 1].isspace() else "", opening]
        for position, item in enumerate(wanted, 1):
            if (old := item.origin) is None:
                body, comment, blank = _pair(item), "", usual
            else:
                body, comment = self._entry(entries[old], entries[old].value.end, item, None), comments[old]
                blank = blanks[old] if old < len(entries) - 1 else usual
            comma, blank = (last_comma, blanks[-1]) if position == len(wanted) else (",", blank)
            parts += [body, comma, comment, next_line if comment and "\n" not in blank else blank]
        return entries[0].start, node.end - 1, "".join(parts)

    def _entry(self, entry: Entry, end: int, wanted: _Wanted, column: int | None) -> str:
        """Returns the text from the entry's start to `end`, as it is wanted. Inside brackets, `column` is None."""
        written = self._with_value(entry, end, wanted, column)
        if wanted.key == entry.key:
            return written
        rest = written[entry.head_end - entry.start :].removeprefix(":")
        return f"{one_line(wanted.key)}:{'' if rest[:1].isspace() else ' '}{rest}"

    def _with_value(self, entry: Entry, end: int, wanted: _Wanted, column: int | None) -> str:
        text, node, new = self._text, entry.value, wanted.new
        if json.dumps(wanted.old, default=str) == json.dumps(new, default=str):  # The order of keys counts here.
            return text[entry.start : end]
        unfolds = column is not None and _is_section(new) and not node.entries and entry.key is not None
        if type(new) is node.kind and not unfolds and (new or node.style == "flow"):
            start, stop, middle = self.collection(node, wanted.old, new)
            return text[entry.start : start] + middle + text[stop:end]
        head, anchor = text[entry.start : entry.head_end], f" &{node.anchor}" if node.anchor else ""
        if entry.key is not None and not head.endswith(":"):
            head += ":"
        rest = text[node.end : end]
        if node.style == "block":
            start, stop, comments = self._block(node, [], replaced=new not in ({}, []))
            above = text[entry.head_end : start].replace(anchor, "", 1)
            rest = (above if above.endswith("\n") else self._newline) + comments + text[stop:end]
        elif node.style == "block scalar":
            header, _, lines = text[node.start : node.end].partition("\n")
            rest = "".join(re.findall(r"[ \t]+#[^\r]*", header)) + rest.lstrip(" ")
            if self._literals and (first := re.search(r"(?m)^ *(?=\S)", lines)) and (literal := _literal_header(new)):
                comment, _, below = rest.partition(self._newline)
                body = self._indented(new.splitlines(), len(first[0]))
                return f"{text[entry.start : entry.head_end]}{anchor} {literal}{comment}{self._newline}{body}{below}"
        elif inner := comments_of(text, node):
            if column is None:
                indent = " " * (entry.start - text.rfind("\n", 0, entry.start))
                head = f" {self._indented(inner, len(indent)).lstrip()}{indent}{head}"
            else:
                rest += self._indented(inner, column + self._step)
        if unfolds and column is not None:
            line, _, below = rest.partition("\n")
            return f"{head}{anchor}{line}\n{self._lines(new, column + self._step)}{below}"
        value = DoubleQuotedScalarString(new) if node.style == "double-quoted" and isinstance(new, str) else new
        blank = text[entry.head_end : node.start]
        if node.style == "block" or (entry.head_end > entry.start and not blank):
            blank = " "
        return f"{head}{blank}{f'{anchor} '.lstrip()}{one_line(value)}{rest}"


def _keys(node: Node, old: dict[str, Any], new: dict[str, Any]) -> Iterator[_Wanted]:
    written = {entry.key: n for n, entry in enumerate(node.entries)}
    former = _renamed({key: value for key, value in old.items() if key in written}, new, old.keys())
    wanted = [
        _Wanted(key, value, written.get(former.get(key, key)), old.get(former.get(key, key)))
        for key, value in new.items()
        if key in written or key not in old or not same(old[key], value)
    ]
    if _MERGE in written:
        wanted.insert(written[_MERGE], _Wanted(_MERGE, None, written[_MERGE]))
    return iter(wanted)


def _renamed(written: dict[str, Any], new: dict[str, Any], known: Collection[str]) -> dict[str, str]:
    """Returns the former name of each new key that stands for one that is gone.

    It has the same mapping as that one had, or it stands in the same place with a like value.
    """
    gone = {key: place for place, key in enumerate(written) if key not in new}
    former = {}
    for place, (key, value) in enumerate(new.items()):
        for other, its_place in gone.items() if key not in known else ():
            are_mappings = isinstance(value, dict) and isinstance(written[other], dict)
            signs = same(value, written[other]), place == its_place, are_mappings and value.keys() & written[other]
            if sum(map(bool, signs)) >= 2:
                former[key] = other
                del gone[other]
                break
    return former


def _literal_header(value: Any) -> str | None:
    """Returns the header under which text of several lines can be written as it is, or None if there is none."""
    if not isinstance(value, str) or "\n" not in value or value[0].isspace() or value.endswith("\n\n"):
        return None
    if not all(line.isprintable() and not line.isspace() for line in value.split("\n")):
        return None
    return "|" if value.endswith("\n") else "|-"


def _items(old: list[Any], new: list[Any]) -> Iterator[_Wanted]:
    """Matches new items with old ones. Each is unchanged, has moved, or else replaces the item that stood there."""
    before, after = list(map(_as_json, old)), list(map(_as_json, new))
    steps = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    origins = {
        first + n: start + n for kind, start, end, first, _ in steps if kind == "equal" for n in range(end - start)
    }
    free = sorted(set(range(len(old))) - set(origins.values()))
    for position, item in enumerate(after):
        if position not in origins and (moved := next((n for n in free if before[n] == item), None)) is not None:
            origins[position] = moved
            free.remove(moved)
    for _, start, end, first, last in steps:
        changed = (position for position in range(first, last) if position not in origins)
        origins |= dict(zip(changed, (n for n in range(start, end) if n in free), strict=False))
    for position, item in enumerate(new):
        origin = origins.get(position)
        yield _Wanted(None, item, origin, None if origin is None else old[origin])


def _pair(wanted: _Wanted) -> str:
    return one_line(wanted.new) if wanted.key is None else f"{one_line(wanted.key)}: {one_line(wanted.new)}"


def _holds_lines(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_lines, value.values() if isinstance(value, dict) else value))
    return bool(_literal_header(value))


def _can_spread(value: Any) -> bool:
    return bool(value) and (isinstance(value, dict) or _is_section(value))


def _is_section(value: Any) -> bool:
    """Returns whether the value holds only mappings, or holds something that does. Each of those gets its own lines."""
    if not isinstance(value, dict | list):
        return False
    inner = list(value.values() if isinstance(value, dict) else value)
    return bool(inner) and (all(isinstance(item, dict) for item in inner) or any(map(_is_section, inner)))
