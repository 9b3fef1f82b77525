"""Finds the slot of a title or URL whose frequent values, such as regular customers, make no difference to the work."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tracemill.analysis.desktop.discovery.patterns import ANYTHING, NUMBER, common_pattern
from tracemill.analysis.desktop.discovery.sequence import MIN_INSTANCES, Flags, Numbers

_WORD = re.compile(rf"[\w{NUMBER}{ANYTHING}]+")
_LONGEST_SLOT = 6
_LEAST_VALUES = 3
_MOST_VALUES = 5000
_NEARBY_EVENTS = 8
_LONGEST_VISIT = 100
_SAMPLED_VISITS = 20


@dataclass(frozen=True)
class _Surroundings:
    """What happens before, during and after some visits to a window."""

    visits: int
    visits_with: Counter[object]


def merge_slots(texts: list[str], of_event: Numbers, work: Numbers, has_control: Flags) -> list[str]:
    """Returns a pattern's text for each text. Those that differ in one slot, and have alike work, get the same.

    `of_event` is the number of each event's text, and `work` that of what the event did, in whichever window.
    """
    counts = np.bincount(of_event, minlength=len(texts))
    frequent = [code for code in np.argsort(-counts)[:_MOST_VALUES].tolist() if counts[code] >= MIN_INSTANCES]
    surroundings, merged = cache(_observer(texts, of_event, work, has_control)), dict[int, str]()
    for group in _differing_in_one_slot(texts, frequent):
        codes = [code for code in group if code not in merged]
        if _are_several(texts, codes):
            alike = [codes[number] for number in _alike(list(map(surroundings, codes)))]
            # A wildcard would select the others too.
            if _are_several(texts, alike) and len(alike) >= 0.75 * len(codes):
                merged |= dict.fromkeys(alike, common_pattern([texts[code] for code in alike]))
    return [merged.get(code, text) for code, text in enumerate(texts)]


def _are_several(texts: list[str], codes: Sequence[int]) -> bool:
    return len(codes) >= (2 if any(ANYTHING in texts[code] for code in codes) else _LEAST_VALUES)


def _differing_in_one_slot(texts: list[str], codes: list[int]) -> list[tuple[int, ...]]:
    """Returns the groups of texts that are the same but for a few adjacent words, the largest first."""
    groups = defaultdict(list)
    for code in codes:
        words = list(_WORD.finditer(text := texts[code]))
        for number, first in enumerate(words):
            for last in words[number : number + min(_LONGEST_SLOT, len(words) - 1)]:
                groups[text[: first.start()], text[last.end() :]].append(code)
    return sorted(dict.fromkeys(tuple(group) for group in groups.values() if len(group) > 1), key=len, reverse=True)


def _observer(texts: list[str], of_event: Numbers, work: Numbers, has_control: Flags) -> Callable[[int], _Surroundings]:
    by_text = np.argsort(of_event, kind="stable")
    bounds = np.searchsorted(of_event[by_text], np.arange(len(texts) + 1))
    # Where no control is ever named, only its title says what a window is for.
    is_bare = np.bincount(of_event, has_control, len(texts)) == 0
    words = cache(lambda code: frozenset(_WORD.findall(texts[code]) if is_bare[code] else ()))

    def observe(code: int) -> _Surroundings:
        own, own_words = by_text[bounds[code] : bounds[code + 1]], frozenset(_WORD.findall(texts[code]))
        arrivals = np.flatnonzero(np.diff(own, prepend=-_LONGEST_VISIT) > _NEARBY_EVENTS)
        firsts, lasts = own[arrivals], own[np.append(arrivals[1:], len(own)) - 1]
        visits_with: Counter[object] = Counter()
        sample = np.linspace(0, len(firsts) - 1, min(len(firsts), _SAMPLED_VISITS)).astype(int)
        for first, last in zip(firsts[sample].tolist(), lasts[sample].tolist(), strict=True):
            near = slice(max(first - _NEARBY_EVENTS, 0), min(last, first + _LONGEST_VISIT) + _NEARBY_EVENTS + 1)
            seen = set(zip(of_event[near].tolist(), work[near].tolist(), strict=True))
            # The name in this title is often in its neighbours' too.
            visits_with.update({(text == code, done, words(text) - own_words) for text, done in seen})
        return _Surroundings(len(sample), visits_with)

    return observe


def _alike(group: list[_Surroundings]) -> list[int]:
    """Returns the places of those in the group that have the same usual work as the rest of it."""
    visits, pooled = sum(one.visits for one in group), Counter[object]()
    for one in group:
        pooled.update(one.visits_with)
    common = {step for step, count in pooled.items() if 4 * count >= visits}

    def is_like_the_rest(one: _Surroundings) -> bool:
        steps = list(common | one.visits_with.keys())
        hits, totals = (np.array([counter[step] for step in steps]) for counter in (one.visits_with, pooled))
        ours, theirs = hits / one.visits, (totals - hits) / (visits - one.visits)
        less, more = np.minimum(ours, theirs), np.maximum(ours, theirs)
        # A step that comes with one value and not with another shows that they stand for different tasks.
        is_telling = (more >= 0.85) & (less <= 0.1) & (one.visits >= _LEAST_VALUES)
        return not is_telling.any() and less[more >= 0.7].sum() > 0.6 * more[more >= 0.7].sum()

    return [number for number, one in enumerate(group) if is_like_the_rest(one)]
