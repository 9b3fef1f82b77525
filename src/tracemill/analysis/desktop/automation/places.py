"""Describes where events happened, without the parts of titles and controls that are data or may name a person.

No list of words is involved. What nearly every run of a task has is part of the application, and what varies is data.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

from tracemill.analysis.desktop.totals import Row

_NAMES = ("TargetElementName", "Name_UIAA", "ElementLabelSAP", "ElementNameSAP", "ActiveElementName")
_IDS = ("TargetElementId", "AutomationId_UIAA", "ElementIdSAP")
_TYPES = ("TargetElementType", "ControlType_UIAA", "ControlType")
_ENTERED = ("EnteredText", "ClipboardText", "SelectedText")
_FIELD_VALUES = ("TargetElementValue", "Value_UIAA", "ElementTextSAP")
COLUMNS = ("Application", "Screen", "ActiveWindow", "URL", *_NAMES, *_IDS, *_TYPES, *_ENTERED, *_FIELD_VALUES)

# Titles there are subjects and people's names.
_CONVERSATIONS = ("Outlook", "Teams", "Gmail", "Google Chat", "Google Meet", "Google Calendar")
_NAMED_BY_CONTENT = re.compile(r"(list|data|tree) ?item|(grid|table )?cell|row|option|li|td|tr", re.IGNORECASE)
_LEAST_RUNS = 3
_NEARLY_ALL = 0.9
_LEAST_CHOICES = 3
_LONGEST_TEXT = 200
_OMITTED = "…"
_WORD = re.compile(r"[^\W\d_]+")


class Place(NamedTuple):
    application: str = ""
    screen: str = ""
    title: str = ""
    address: str = ""
    control: str = ""
    control_id: str = ""

    @property
    def labels(self) -> tuple[str, str]:
        return self.application, self.screen

    @property
    def window(self) -> "Place":
        return self._replace(control="", control_id="")

    @property
    def has_control(self) -> bool:
        return bool(self.control or self.control_id)


def places_of(runs: list[list[Row]]) -> list[list[Place]]:
    """Returns the place of each event of a task's runs."""
    recorded = list(map(_as_recorded, runs))
    describe = cache(_Vocabulary(recorded).describe)
    return [list(map(describe, run)) for run in recorded]


class _Vocabulary:
    """Knows in how many runs each word of a title, and each name of a control, occurs in each application."""

    def __init__(self, runs: list[list[Place]]) -> None:
        self._usual = max(len(runs) / 2, _LEAST_RUNS)
        self._applications = Counter(name for run in runs for name in {place.application for place in run})
        self._screens = Counter(screen for run in runs for screen in {place.labels for place in run})
        self._words = Counter(word for run in runs for word in _words(set(run)))
        self._controls = Counter(control for run in runs for control in _controls(set(run)))
        following = defaultdict(set)
        for run in runs:
            for before, place in zip([Place(), *run], run, strict=False):
                name = (place.application, _without_numbers(place.control))
                if place.control and self._controls[name] < self._usual:
                    following[place.application, _without_numbers(before.control)].add(name)
        # Several names in one spot are the entries of a list, such as customers.
        self._choices = {name for names in following.values() if len(names) >= _LEAST_CHOICES for name in names}

    def describe(self, place: Place) -> Place:
        title, address = (self._usual_words(place, text) for text in (place.title, place.address))
        name, id = (self._control(place.application, text) for text in (place.control, place.control_id))
        return Place(place.application, place.screen, title, address, name, id)

    def _usual_words(self, place: Place, text: str) -> str:
        if place.application in _CONVERSATIONS:
            return ""
        # Half would not do: one large customer can be in more titles than that.
        least = max(self._usual, _NEARLY_ALL * self._screens[place.labels])
        kept = _WORD.sub(lambda word: word[0] if self._words[place.labels, word[0]] >= least else _OMITTED, text)
        return re.sub(rf"{_OMITTED}(\W*{_OMITTED})+", _OMITTED, _without_numbers(kept)) if _WORD.search(kept) else ""

    def _control(self, application: str, text: str) -> str:
        if self._controls[application, text] >= self._usual:
            return text
        key = (application, pattern := _without_numbers(text))
        is_side_trip = application in _CONVERSATIONS or self._applications[application] < self._usual
        least = self._usual if is_side_trip or key in self._choices else _LEAST_RUNS
        return pattern if self._controls[key] >= least else ""


def _as_recorded(run: list[Row]) -> list[Place]:
    """Returns the events' places with their texts whole, except for values that the run is known to have entered."""
    values = {_first(event, [name]) for event in run for name in _ENTERED if name in event}
    # The value of a clicked button is its caption.
    values |= {_first(event, _FIELD_VALUES) for event in run if "click" not in event["EventType"].lower()}
    entered = "|".join(re.escape(value) for value in sorted(values, key=len, reverse=True) if len(value) > 2)
    cleaned = partial(re.compile(rf"(?<!\w)(?:{entered})(?!\w)", re.IGNORECASE).sub, _OMITTED) if entered else str
    return [
        Place(
            event.get("Application") or "",
            event.get("Screen") or "",
            cleaned(_first(event, ["ActiveWindow"])),
            cleaned(re.split("[?#]", _first(event, ["URL"]))[0]),
            "" if _NAMED_BY_CONTENT.fullmatch(_first(event, _TYPES)) else cleaned(_first(event, _NAMES)),
            cleaned(_first(event, _IDS)),
        )
        for event in run
    ]


def _first(event: Row, columns: Iterable[str]) -> str:
    return " ".join(next(filter(None, map(event.get, columns)), "").split())[:_LONGEST_TEXT]


def _words(places: set[Place]) -> set[tuple[tuple[str, str], str]]:
    return {(place.labels, word) for place in places for word in _WORD.findall(f"{place.title} {place.address}")}


def _controls(places: set[Place]) -> set[tuple[str, str]]:
    texts = {(place.application, text) for place in places for text in (place.control, place.control_id)}
    return texts | {(application, _without_numbers(text)) for application, text in texts}


def _without_numbers(text: str) -> str:
    return re.sub(r"\d+", "#", text)
