"""Reads one run of a task as the steps that a person would name, and splits its time by the kind of work."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from tracemill.analysis.desktop.automation.places import Place
from tracemill.analysis.desktop.totals import Row
from tracemill.pipelines.taskmining.derived.workforce import PASTE_KEYS

COLUMNS = ("UserId", "EventType", "KeyboardCommand", "ActiveSeconds")
READING_AFTER_SECONDS = 5

Work = Literal["copying", "clicking", "typing", "reading"]
Kind = Literal["copy", "paste", "type", "edit", "press", "click", "visit", "other"]
"""What an event tells. `type` is reported as typing begins, and `edit` once a field has its new value."""

_BY_KEYS: dict[Kind, str] = {
    "copy": r"(ctrl|control|strg|cmd|command)\W*([cx]|ins(ert)?)",
    "paste": PASTE_KEYS,
    "type": r"(shift\W*)?(.|space|back(space)?|del(ete)?)",
    "visit": r"((alt|shift|ctrl)\W*)*(tab|(page\W*)?(up|down)|left|right|home|end)",
    "press": r".+",
}
# These are the names that recorders give their events, whatever the language of the desktop.
_BY_EVENT_TYPE: dict[Kind, str] = {
    "copy": r"clipboard changed|(copy|cut).*",
    "paste": r"paste.*",
    "type": r"entered text",
    "edit": r"element changed|(edit|insert).*",
    "click": r".*click.*|(get|select)(cell|range)",
    "visit": r"active window changed|(activated|closed) tab|mouse wheel.*|text selected|keyboard command",
}


class Step(NamedTuple):
    action: Literal["copy", "type", "press", "click", "visit", "other"]
    place: Place
    detail: str = ""
    """The keys that were pressed, or the recorder's name for an `other` action."""
    source: Place | None = None
    """Where a value was copied from, if that happened in this run."""


@dataclass
class Run:
    person: str
    kinds: list[Kind]
    steps: list[Step] = field(default_factory=list)
    seconds: defaultdict[Work, float] = field(default_factory=lambda: defaultdict(float))


def read_run(events: list[Row], places: list[Place]) -> Run:
    run = Run(events[0]["UserId"], [kind_of(event["EventType"], event.get("KeyboardCommand")) for event in events])
    source, focus, is_carrying, previous = None, Place(), False, None
    before: Row = {}
    for event, recorded, kind in zip(events, places, run.kinds, strict=True):
        # Keys come with no control, and go to the one that was clicked last.
        is_in_focus = kind in ("copy", "paste", "type") and recorded == focus.window
        # A report of the clipboard itself may not even know the window.
        if kind == "copy" and before and not (recorded.has_control or event.get("ActiveWindow") or event.get("URL")):
            is_in_focus = True
        focus = place = focus if is_in_focus else recorded
        is_pasted = kind == "edit" and previous == "paste" and run.steps[-1].place == place
        if previous == "type" or (kind == "edit" and not is_pasted):
            run.seconds["typing"] += before.get("ActiveSeconds") or 0
        else:
            waited = before.get("ActiveSeconds") or 0
            is_copying = is_carrying or is_pasted or kind in ("copy", "paste")
            run.seconds["copying" if is_copying else "clicking"] += min(waited, READING_AFTER_SECONDS)
            run.seconds["reading"] += max(waited - READING_AFTER_SECONDS, 0)
        if kind == "copy":
            # The clipboard reports a copy once more, and knows less about it.
            source = source if previous == "copy" and not recorded.has_control else place
        elif kind == "paste":
            if previous == "paste" and before.get("KeyboardCommand") and not event.get("KeyboardCommand"):
                run.steps.pop()  # A browser's extension reports the paste that the keyboard has just reported.
            _add(run.steps, Step("copy", place, source=source))
        elif not is_pasted:
            _add(run.steps, _step(kind, place, event))
        is_carrying = kind == "copy" or (is_carrying and kind != "paste")
        before, previous = event, kind
    return run


@lru_cache(maxsize=1000)
def kind_of(event_type: str, keys: str | None = None) -> Kind:
    by_type = (kind for kind, pattern in _BY_EVENT_TYPE.items() if re.fullmatch(pattern, event_type, re.IGNORECASE))
    by_keys = (kind for kind, pattern in _BY_KEYS.items() if re.fullmatch(pattern, keys or "", re.IGNORECASE))
    kind: Kind = next(by_type, "other")
    return next(by_keys, kind) if kind in ("visit", "other") else kind


def _step(kind: Kind, place: Place, event: Row) -> Step:
    if kind in ("type", "edit"):
        return Step("type", place)
    if kind == "press":
        return Step("press", place.window, event["KeyboardCommand"].upper())
    if kind == "other":
        return Step("other", place, event["EventType"])
    return Step("click", place) if kind == "click" and place.has_control else Step("visit", place.window)


def _add(steps: list[Step], step: Step) -> None:
    """Adds a step. Going to its windows, and clicking into the fields that it copies or fills, are part of it."""
    if steps and step.action == "visit" and steps[-1].place.window == step.place:
        return
    leading_up = [Step("visit", step.place.window)]
    if step.action in ("copy", "type"):
        leading_up.append(Step("click", step.place))
    if step.source:
        leading_up += [Step("click", step.source), Step("visit", step.source.window)]
    while steps and steps[-1] in leading_up:
        steps.pop()
    steps.append(step)
