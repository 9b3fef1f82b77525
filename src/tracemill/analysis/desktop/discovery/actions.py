"""Numbers the kinds of action in desktop events, and writes a set of them as a rule's condition."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill.analysis.desktop.discovery.patterns import ANYTHING, NUMBER, ValuePattern, generalize
from tracemill.analysis.desktop.discovery.sequence import MIN_INSTANCES, Flags, Numbers
from tracemill.analysis.desktop.discovery.slots import merge_slots
from tracemill.pipelines.taskmining.sorted_arrays import flat

_TITLES = ("ActiveWindow", "URL")
PLACES = ("ProcessName", "TransactionSAP", *_TITLES)
CONTROLS = (
    *("KeyboardCommand", "TargetElementName", "Name_UIAA", "ElementNameSAP", "ActiveElementName"),
    *("TargetElementId", "AutomationId_UIAA", "ElementIdSAP"),
)
COLUMNS = ("EventType", *PLACES, *CONTROLS)
"""The columns that tell actions apart."""
_NUMBERS_MATTER = ("EventType", "ProcessName", "KeyboardCommand", "TransactionSAP")
_STRETCH_EVENTS = 30


class Actions:
    """The kinds of action in some events. An action is a pattern for each of the columns that the events have."""

    def __init__(self, events: pa.Table) -> None:
        present = [name for name in COLUMNS if name in events.column_names and events[name].null_count < len(events)]
        codes, texts = dict[str, Numbers](), dict[str, list[str]]()
        for name in present:
            codes[name], texts[name] = _column_patterns(name, flat(events[name]))
        work = _numbered([codes[name] for name in present if name not in _TITLES], len(events))
        has_control = np.zeros(len(events), bool)
        for name in set(present) & set(CONTROLS):
            has_control |= np.array(list(map(bool, texts[name])))[codes[name]]
        for name in set(present) & set(_TITLES):
            merged, texts[name] = _distinct(pa.array(merge_slots(texts[name], codes[name], work, has_control)))
            codes[name] = merged[codes[name]]
        self._patterns = {name: list(map(ValuePattern, texts[name])) for name in present}
        self.of_event = _numbered([work, *(codes[name] for name in present if name in _TITLES)], len(events))
        """The number of each event's action."""
        _, example, self._counts = np.unique(self.of_event, return_index=True, return_counts=True)
        self._codes = {name: column[example] for name, column in codes.items()}
        self._matching = cache(self._match)
        self.places = _numbered([column for name, column in self._codes.items() if name in PLACES], len(self))
        """For each action, a number that is the same for all actions in one window."""

    def __len__(self) -> int:
        return len(self._counts)

    def patterns(self, action: int) -> dict[str, ValuePattern]:
        return {name: self._patterns[name][codes[action]] for name, codes in self._codes.items()}

    def selected_with(self, action: int) -> Flags:
        """Marks the actions that a condition for `action` selects. A wildcard can make those more than itself."""
        return self._selected(action, self._codes)

    def condition(self, actions: Collection[int]) -> dict[str, Any]:
        """Returns a short condition that selects the events of these actions."""
        wanted = np.logical_or.reduce([self.selected_with(action) for action in actions])
        choices: list[dict[str, Any]] = []
        for action in sorted(actions, key=lambda action: -self._counts[action]):
            patterns = self.patterns(action)
            choice = {name: patterns[name].test() for name in self._needed(action, wanted)}
            if choice not in choices:
                choices.append(choice)
        common = {name: test for name, test in choices[0].items() if all(c.get(name) == test for c in choices)}
        rests = [{name: test for name, test in choice.items() if name not in common} for choice in choices]
        return common | {"any": rests} if all(rests) else common

    def _needed(self, action: int, wanted: Flags) -> list[str]:
        """Returns the columns to test. A window and a control stay in any case, as later events may need them."""
        patterns = self.patterns(action)
        telling = [name for name, pattern in patterns.items() if not pattern.says_nothing]
        places, controls = ([name for name in kind if name in telling] for kind in (PLACES, CONTROLS))
        kept = {"EventType", *places[-1:], *controls[:1]}
        names = list(patterns)
        for name in sorted(names, key=lambda name: name not in telling)[::-1]:
            others = [other for other in names if other != name]
            if name not in kept and not (self._selected(action, others) & ~wanted).any():
                names = others
        return names

    def _selected(self, action: int, names: Collection[str]) -> Flags:
        selected: Flags = np.logical_and.reduce([self._matching(name, self._codes[name][action]) for name in names])
        return selected

    def _match(self, name: str, code: int) -> Flags:
        patterns = self._patterns[name]
        if ANYTHING not in (wanted := patterns[code]).text:
            return np.equal(self._codes[name], code)
        return np.array([bool(other.text) and wanted.covers(other) for other in patterns])[self._codes[name]]


def _column_patterns(name: str, column: pa.Array) -> tuple[Numbers, list[str]]:
    """Returns the number of each cell's pattern, and the patterns' texts. Like rules, it ignores letter case."""
    encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
    values = encoded.dictionary
    if name not in _NUMBERS_MATTER:
        values = pc.replace_substring_regex(values, r"\d+", NUMBER)
    codes, texts = _distinct(values)
    codes = codes[encoded.indices.to_numpy()]
    if name not in _NUMBERS_MATTER:
        # A name can fill many events of one instance, so what counts is in how many stretches of events it is.
        stretch = np.arange(len(codes)) // np.clip(len(codes) // 40, 1, _STRETCH_EVENTS)
        rare = np.bincount(np.unique(stretch * len(texts) + codes) % len(texts)) < MIN_INSTANCES
        merged, texts = _distinct(pa.array(generalize(texts, rare.tolist(), MIN_INSTANCES), pa.string()))
        codes = merged[codes]
    return codes, texts


def _distinct(values: pa.Array) -> tuple[Numbers, list[str]]:
    codes = pc.utf8_lower(values).dictionary_encode().indices.to_numpy().astype(np.int64)
    return codes, values.take(np.unique(codes, return_index=True)[1]).to_pylist()


def _numbered(columns: list[Numbers], length: int) -> Numbers:
    """Numbers the combinations of the columns' values, in the order in which they first occur."""
    numbers = np.zeros(length, np.int64)
    for column in columns:
        combined = pa.array(numbers * (column.max() + 1) + column)
        numbers = combined.dictionary_encode().indices.to_numpy().astype(np.int64)
    return numbers
