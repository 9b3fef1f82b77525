"""Finds the settings that depend on a rule's names, and makes the other rules follow a renamed label."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tracemill.analysis.desktop.rule_preview import Rule
from tracemill.pipelines.taskmining.columns import LABELS, known_column
from tracemill.pipelines.taskmining.rules import builtin_labels
from tracemill.pipelines.taskmining.rules.conditions import text_passes
from tracemill.pipelines.taskmining.rules.settings import BusinessEvent, Label, Rules, id_of
from tracemill.project.settings import ProjectSettings
from tracemill.quoting import quote_literal
from tracemill.settings import listed
from tracemill.web.desktop.condition_form import Written

_BUILT_IN = dict(zip(LABELS, (builtin_labels.APPLICATION, builtin_labels.SCREEN, builtin_labels.DOCUMENT), strict=True))
_SQL_TEXT = re.compile(r"'((?:[^']|'')*)'")
_passes = lru_cache(maxsize=10_000)(text_passes)


@dataclass(frozen=True)
class Renaming:
    """One of a label's names changes."""

    column: str
    old: str
    new: str
    old_remains: bool
    """Whether another label, or a built-in one, still gives the old name."""

    def applied_to(self, names: Any) -> Any:
        """Returns a name, or a list of names, with the new name in place of the old one or beside it."""
        before = listed(names)
        if not any(map(self.is_old, before)):
            return names
        instead = [] if self.new.lower() in (str(name).lower() for name in before) else [self.new]
        after = []
        for name in before:
            after += [name] * self.old_remains + instead if self.is_old(name) else [name]
        return after if isinstance(names, list) or len(after) > 1 else after[0]

    def is_old(self, name: object) -> bool:
        return str(name).lower() == self.old.lower()

    def follow(self, pipeline: Written) -> None:
        """Changes a pipeline's settings, as they are written, wherever they give the old name in full."""
        if self.column == "Application" and "productive" in pipeline:
            pipeline["productive"] = self.applied_to(pipeline["productive"])
        for _, holder, key in _tests(pipeline, self.column):
            if not isinstance(test := holder[key], dict):
                holder[key] = self.applied_to(test)
            elif "equals" in test:
                test["equals"] = self.applied_to(test["equals"])


@dataclass(frozen=True)
class Consequences:
    renamings: list[Renaming]
    following: list[str]
    """The settings that are changed along with the rule."""
    breaking: list[str]
    """The settings that rely on a name which goes, and that are left as they are."""


class References:
    """The uses that one task-mining pipeline's names have, in its own rules and in event logs and dashboards."""

    def __init__(self, settings: ProjectSettings, pipeline: str) -> None:
        self._settings, self._pipeline = settings, pipeline
        self._rules: Rules = settings.task_mining(pipeline)

    def of_change(self, name: str, rule: Rule, new_name: str = "", new: Rule | None = None) -> Consequences:
        """Returns what follows from replacing one of the rules, or from removing it if there is no `new` one."""
        if isinstance(rule, Label):
            return self._of_label(rule, new if isinstance(new, Label) else None)
        gone = [name, str(id_of(name))] if name != new_name else []
        if isinstance(rule, BusinessEvent):
            others = (event for event in (*self._rules.business_events.values(), new) if event is not rule)
            kept = {key for event in others if isinstance(event, BusinessEvent) for key in event.attributes}
            gone += [key for key in rule.attributes if key not in kept]
        return Consequences([], [], self._readers_of(gone))

    def _of_label(self, label: Label, new: Label | None) -> Consequences:
        renamings, following, breaking = [], [], []
        for column in LABELS:
            before, after = label.value(column), new and new.value(column)
            if not before or before == after:
                continue
            others = {(other.value(column) or "").lower() for other in self._rules.labels if other is not label}
            remains = before.lower() in others or quote_literal(before).lower() in _BUILT_IN[column].lower()
            renamed = bool(after) and before.lower() != (after or "").lower()
            if after and renamed:
                renamings.append(Renaming(column, before, after, remains))
            for place, operator, operands in self._uses[column]:
                if not any(_passes(operator, operand, before) for operand in operands):
                    continue
                if renamed and operator == "equals":
                    following.append(place)
                elif not (after and any(_passes(operator, operand, after) for operand in operands)):
                    breaking.append(place)
            breaking += self._readers_of([before])
        return Consequences(renamings, list(dict.fromkeys(following)), list(dict.fromkeys(breaking)))

    @cached_property
    def _uses(self) -> dict[str, list[tuple[str, str, list[str]]]]:
        """For each label column, where it is tested, by which operator, and against which texts."""
        written = self._rules.model_dump(include=set(Rules.model_fields))
        uses: dict[str, list[tuple[str, str, list[str]]]] = {column: [] for column in LABELS}
        uses["Application"].append(("the list of productive applications", "equals", list(self._rules.productive)))
        for column in LABELS:
            for place, holder, key in _tests(written, column):
                tests = holder[key] if isinstance(holder[key], dict) else {"equals": holder[key]}
                for operator in tests.keys() - {"is_empty", "gt", "lt"}:
                    uses[column].append((place, operator, [str(operand) for operand in listed(tests[operator])]))
        return uses

    def _readers_of(self, names: list[str]) -> list[str]:
        wanted = {name.lower() for name in names}
        return [place for place, texts in self._readers.items() if any(_mentions(text, wanted) for text in texts)]

    @cached_property
    def _readers(self) -> dict[str, set[str]]:
        """The event logs that are built on the pipeline and the dashboards on those, each with all its texts."""
        settings, reached, found = self._settings, {self._pipeline}, {}
        for name in settings.run_order():
            if settings.upstream(name) & reached:
                reached.add(name)
                found[f"the event log {name}"] = settings.pipelines[name].model_dump(exclude_defaults=True)
        for name, dashboard in settings.dashboards.items():
            if any(log in reached and kind == "eventlog" for _, log, kind in dashboard.named_pipelines()):
                found[f"the dashboard {name}"] = dashboard.model_dump(exclude_defaults=True)
        return {place: set(_texts(written)) for place, written in found.items()}


def _tests(pipeline: Written, column: str) -> Iterator[tuple[str, Written, str]]:
    """Yields each test of the column in a pipeline's rules: the rule in words, the test's mapping, and its key."""
    rules = [
        (f"the label “{label.get('screen') or label.get('application') or label.get('document')}”", label)
        for label in pipeline.get("labels", ())
    ]
    for section, kind in {"tasks": "task", "business_events": "business event"}.items():
        rules += [(f"the {kind} “{name}”", rule) for name, rule in pipeline.get(section, {}).items()]
    for place, rule in rules:
        conditions = [rule[key] for key in ("when", "start", "end") if key in rule]
        while conditions:
            for key, value in (condition := conditions.pop()).items():
                if key in ("any", "all", "not"):
                    conditions += listed(value)
                elif known_column(key) == column:
                    yield place, condition, key


def _texts(value: object) -> Iterator[str]:
    """Yields every text in the settings in lower case, and the quoted texts and long numbers inside it, as in SQL."""
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif isinstance(value, str):
        yield value.lower()
        yield from (text.replace("''", "'").lower() for text in _SQL_TEXT.findall(value))
        yield from re.findall(r"\d{9,}", value)


def _mentions(text: str, names: set[str]) -> bool:
    """Returns whether the text is one of the names, a step (`Application: Screen`) with one, or a LIKE pattern."""
    if "%" in text and (parts := [part for part in text.split("%") if part]):
        return any(name == text or all(part in name for part in parts) for name in names)
    return any(text == name or text.startswith(f"{name}: ") or text.endswith(f": {name}") for name in names)
