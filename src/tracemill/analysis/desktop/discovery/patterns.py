"""Groups the values of a column that differ only in their numbers, or in a part that rarely repeats."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

NUMBER = "\0"
"""Stands for a run of digits."""
ANYTHING = "\1"
"""Stands for any text, once in a pattern at most."""

_WORD = re.compile(r"\w+|.", re.DOTALL)
_SPECIAL = re.compile(r"([\\.+*?()|\[\]{}^$])")
_MOST_WORDS = 30
_LONGEST = 300


@dataclass(frozen=True)
class ValuePattern:
    text: str
    """A value in which NUMBER and ANYTHING may stand."""

    def __str__(self) -> str:
        return " ".join(self.text.replace(NUMBER, "#").replace(ANYTHING, "…").split())

    @property
    def says_nothing(self) -> bool:
        return self.text in ("", ANYTHING)

    def covers(self, other: "ValuePattern") -> bool:
        """Whether the values of `other` match this pattern too."""
        prefix, wildcard, suffix = self.text.lower().partition(ANYTHING)
        value = other.text.lower()
        return value.startswith(prefix) and value[len(prefix) :].endswith(suffix) if wildcard else value == prefix

    def test(self) -> object:
        """Returns the simplest test of a rule that matches this pattern."""
        prefix, wildcard, suffix = self.text.partition(ANYTHING)
        if not self.text or self.text == ANYTHING:
            return {"is_empty": not self.text}
        if NUMBER not in self.text:
            ends = {"starts_with": prefix, "ends_with": suffix}
            return {name: text for name, text in ends.items() if text} if wildcard else self.text
        escaped = _SPECIAL.sub(r"\\\1", self.text).replace(NUMBER, r"\d+").replace(ANYTHING, "(?s:.*)")
        return {"matches": f"^{escaped}$".removeprefix("^(?s:.*)").removesuffix("(?s:.*)$")}


def generalize(values: Sequence[str], rare: Sequence[bool], least: int) -> list[str]:
    """Returns a pattern's text for each value. A rare one keeps the start and end that `least` rare values share."""
    words = {value: _WORD.findall(value) for value, is_rare in zip(values, rare, strict=True) if is_rare and value}
    prefixes = _shared_starts(words, least)
    patterns = {}
    by_prefix: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for value, prefix in prefixes.items():
        by_prefix.setdefault(prefix, {})[value] = words[value][len(prefix) :][::-1]
    for prefix, rests in by_prefix.items():
        for value, suffix in _shared_starts(rests, least).items():
            patterns[value] = "".join((*prefix, ANYTHING, *suffix[::-1]))
    return [_shortened(patterns.get(value, value)) for value in values]


def common_pattern(texts: Sequence[str]) -> str:
    """Returns the text of the pattern that has the words with which all these different texts start and end."""
    words = [_WORD.findall(text) for text in texts]
    prefix = _common_start(words)
    suffix = _common_start([one[len(prefix) :][::-1] for one in words])
    return _shortened("".join((*prefix, ANYTHING, *suffix[::-1])))


def _common_start(words: list[list[str]]) -> list[str]:
    columns = takewhile(lambda column: len(set(column)) == 1 and ANYTHING not in column, zip(*words, strict=False))
    return [column[0] for column in columns]


def _shared_starts(words: dict[str, list[str]], least: int) -> dict[str, tuple[str, ...]]:
    """Returns, for each value, the longest start that it shares with a fifth of those that have one word less."""
    starts: dict[str, tuple[str, ...]] = dict.fromkeys(words, ())
    growing = list(words)
    for length in range(1, _MOST_WORDS + 1):
        longer = {value: tuple(words[value][:length]) for value in growing if len(words[value]) >= length}
        counts, parents = Counter(longer.values()), Counter(starts[value] for value in growing)
        # Among many names, a few begin alike by chance. Only the first word may be that of a small minority.
        growing = [
            value
            for value, start in longer.items()
            if counts[start] >= least and (length == 1 or 5 * counts[start] >= parents[start[:-1]])
        ]
        starts |= {value: longer[value] for value in growing}
    return starts


def _shortened(text: str) -> str:
    """Keeps a pattern within the length that a rule may have."""
    return text if len(text) <= _LONGEST else text[:_LONGEST].partition(ANYTHING)[0] + ANYTHING
