"""Decides which steps of a model each activity can stand for."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from tracemill.pipelines.eventlog.conformance.diagram import EVENTS, Node
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings


class LabelRow(NamedTuple):
    """A row of the table `model_labels`."""

    element_id: str | None
    label: str | None
    activity: str | None
    status: Literal["matched", "unmatched", "not_in_model", "ignored", "hidden"]


def folded(name: str) -> str:
    """Returns a name without its letter case, its spacing and its invisible characters, such as soft hyphens."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return "".join(letter for letter in plain if not letter.isspace() and unicodedata.category(letter) != "Cf")


def mapped_activities(node: Node, settings: ModelSettings) -> tuple[str, ...]:
    """Returns the activities that the settings give a node: by its id, else by its label."""
    for key in (node.id, node.name):
        if key in settings.activities:
            return settings.activities[key]
    alike = (names for key, names in settings.activities.items() if node.name and folded(key) == folded(node.name))
    return next(alike, ())


class Labels:
    """Nothing here depends on which activities a log has, so neither does the alignment of a variant."""

    def __init__(self, steps: Iterable[Node], settings: ModelSettings, hidden: Collection[str] = ()) -> None:
        """`hidden` are the activities whose events were left out of the log, wholly or in part."""
        self.steps = {node.id: node for node in steps}
        self._ignored = set(map(folded, settings.ignore))
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._alike: dict[str, set[str]] = defaultdict(set)
        self._found: dict[str, frozenset[str] | None] = {}
        self._ignored_steps, expected = set(), set()
        for node in self.steps.values():
            mapped = mapped_activities(node, settings)
            names = mapped or ((node.name,) if node.name else ())
            for name in names:
                self._exact[name].add(node.id)
                self._alike[folded(name)].add(node.id)
            if self._ignores(node.id) or self._ignores(node.name) or (names and all(map(self._ignores, names))):
                self._ignored_steps.add(node.id)
            # Most events of a model, such as "Order received", are not in any log.
            elif mapped or (node.name and node.kind not in EVENTS):
                expected.add(node.id)
        self._hidden_steps = expected & {step for activity in hidden for step in self.steps_for(activity) or ()}
        self.required = frozenset(expected - self._hidden_steps)
        """The steps that count as skipped when a case passes them without an event."""

    def steps_for(self, activity: str) -> frozenset[str] | None:
        """Returns the ids of the steps that an activity matches, or None if it is ignored. An exact name wins."""
        if activity not in self._found:
            steps = self._exact.get(activity) or self._alike.get(folded(activity)) or set()
            self._found[activity] = None if self._ignores(activity) else frozenset(steps)
        return self._found[activity]

    def rows(self, activities: Iterable[str]) -> Iterator[LabelRow]:
        """Yields the pairs of steps and a log's activities, and what is left over on both sides."""
        matches, left_over = defaultdict(list), []
        for activity in sorted(activities):
            steps = self.steps_for(activity)
            if not steps:
                left_over.append(LabelRow(None, None, activity, "ignored" if steps is None else "not_in_model"))
            for step in steps or ():
                matches[step].append(activity)
        for step, node in self.steps.items():
            if step in matches:
                yield from (LabelRow(step, node.name, activity, "matched") for activity in matches[step])
            elif step in self.required:
                yield LabelRow(step, node.name, None, "unmatched")
            elif step in self._hidden_steps or step in self._ignored_steps:
                yield LabelRow(step, node.name, None, "hidden" if step in self._hidden_steps else "ignored")
        yield from left_over

    def _ignores(self, name: str) -> bool:
        return bool(name) and folded(name) in self._ignored
