"""One pipeline's rules at one revision of the settings, and the changes that the editor makes to them."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

from fastapi import HTTPException
from pydantic import ValidationError

from tracemill.analysis.desktop.rule_preview import Rule
from tracemill.errors import EditConflictError, SettingsError
from tracemill.pipelines.protocol import fingerprint
from tracemill.pipelines.taskmining.rules.settings import Rules
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.project.settings_file.editing import revision_of
from tracemill.server.access import RequestContext
from tracemill.server.bodies import Body
from tracemill.web.desktop.drafts import Draft, Section, draft_of
from tracemill.web.desktop.references import Consequences, References, Renaming

Entries = list[tuple[str, Any]]
"""A section's rules in order, each with its name. Labels have none, so a rule is known by its number, from 1."""

KINDS: dict[Section, str] = {"labels": "label", "tasks": "task", "business_events": "business event"}


class Opened(Body):
    """A rule as it was when its form was opened. It is found again by this, whatever else changes in the settings."""

    number: int
    name: str
    namesakes: int
    """How many rules of its section had that name."""
    fingerprint: str


class Rulebook:
    def __init__(self, context: RequestContext, name: str, revision: str | None = None) -> None:
        """Opens the rules. With a `revision`, it refuses settings that have changed since then."""
        context.pipeline(name, "taskmining")
        self._context, self._name = context, name
        # The revision first: if the file changes in between, a later edit is refused, and none hits the wrong rule.
        self.revision = revision_of(context.room.file)
        settings = context.room.project.settings
        self.rules, self._references = settings.task_mining(name), References(settings, name)
        if context.room.problem:
            raise SettingsError(f"The rules can be edited once the settings are corrected. {context.room.problem}")
        if revision not in (None, self.revision):
            raise EditConflictError("Someone else has changed the settings. Reload, and make your change again.")

    def drafts(self) -> dict[Section, list[Draft]]:
        return {section: [draft_of(*entry) for entry in self._entries(section)] for section in get_args(Section)}

    def draft(self, section: Section, number: int) -> Draft:
        entries = self._entries(section)
        if not 1 <= number <= len(entries):
            raise HTTPException(404, f"{self._name} has no {KINDS[section]} number {number}.")
        return draft_of(*entries[number - 1])

    def opened(self, section: Section, number: int) -> Opened:
        draft = self.draft(section, number)
        namesakes = sum(draft_of(*entry).name == draft.name for entry in self._entries(section))
        return Opened(number=number, name=draft.name, namesakes=namesakes, fingerprint=_fingerprint(draft))

    def find(self, section: Section, opened: Opened) -> tuple[int | None, bool]:
        """Returns the number that a rule has now, and whether the rule is still as it was opened.

        One that has changed is known by its name. One that is gone has no number.
        """
        drafts = [draft_of(*entry) for entry in self._entries(section)]
        nearest_first = sorted(enumerate(drafts, 1), key=lambda numbered: abs(numbered[0] - opened.number))
        for number, draft in nearest_first:
            if _fingerprint(draft) == opened.fingerprint:
                return number, True
        namesakes = [number for number, draft in nearest_first if draft.name == opened.name]
        # Labels may share a name, and then another one must not be overwritten.
        is_certain = namesakes and (section != "labels" or len(namesakes) == opened.namesakes == 1)
        return namesakes[0] if is_certain else None, False

    def consequences(self, section: Section, number: int | None, draft: Draft | None = None) -> Consequences:
        """Returns what it means for other settings if a rule is replaced by the draft or, with no draft, removed."""
        new = (draft.name, self._checked(draft, number)) if draft else ("", None)
        if number is None:
            return Consequences([], [], [])
        return self._references.of_change(*self._entries(section)[number - 1], *new)

    def with_draft(self, draft: Draft, number: int | None) -> tuple[Rules, Rule]:
        """Returns the rules as saving would leave them, and the draft among them. With no `number` it is a new one."""
        entries, rule = self._entries(draft.section), self._checked(draft, number)
        entries[_place(number, entries)] = [(draft.name, rule)]
        return self.rules.model_copy(update={draft.section: _collected(draft.section, entries)}), rule

    def save(self, draft: Draft, number: int | None) -> None:
        """Saves a draft. Rules that test a label's old name get the new one."""
        renamings = self.consequences(draft.section, number, draft).renamings

        def change(entries: Entries) -> None:
            written = draft.written()
            if number is not None:
                written = _as_typed(entries[number - 1][1], self._unchanged(draft, number), written)
            entries[_place(number, entries)] = [(draft.name, written)]

        self._edit(draft.section, change, renamings)

    def move(self, section: Section, number: int, to: int) -> None:
        for place in (number, to):
            self.draft(section, place)
        self._edit(section, lambda entries: entries.insert(to - 1, entries.pop(number - 1)))

    def remove(self, section: Section, number: int) -> None:
        self.draft(section, number)
        self._edit(section, lambda entries: entries.pop(number - 1))

    def _entries(self, section: Section) -> Entries:
        return _listed(getattr(self.rules, section))

    def _unchanged(self, draft: Draft, number: int) -> dict[str, Any]:
        try:
            return self.draft(draft.section, number).written()
        except SettingsError:  # The settings allow a little more than the form, such as a test for empty text.
            return {}

    def _checked(self, draft: Draft, number: int | None) -> Rule:
        section, kind, written = draft.section, KINDS[draft.section], draft.written()
        if number is not None:
            self.draft(section, number)
        if not draft.name.strip():
            raise SettingsError(f"Give the {kind} a name.")
        if any(name == draft.name and n != number for n, (name, _) in enumerate(self._entries(section), 1)):
            raise SettingsError(f"There is already a {kind} named {draft.name!r}. Choose another name.")
        if _has_nul(draft.model_dump()):
            raise SettingsError("The rule holds a NUL character, which no event has. Type the text again.")
        alone = {section: _collected(section, [(draft.name, written)]), "privacy": self.rules.privacy}
        try:
            pipeline = TaskMining.model_validate({"type": "taskmining", **alone})
        except ValidationError as invalid:
            first = invalid.errors()[0]
            problem = str(first.get("ctx", {}).get("error", first["msg"]))
            raise SettingsError(problem[0].upper() + problem[1:] + "." * (problem[-1] not in ".?")) from None
        rule: Rule = _listed(getattr(pipeline, section))[0][1]
        return rule

    def _edit(self, section: Section, change: Callable[[Entries], object], renamings: Sequence[Renaming] = ()) -> None:
        def in_document(document: Any) -> None:
            pipeline = document["pipelines"][self._name]
            change(entries := _listed(pipeline.get(section, ())))
            pipeline[section] = _collected(section, entries)
            for renaming in renamings:
                renaming.follow(pipeline)

        self._context.room.edit(in_document, self.revision, self._context.account.name)
        self._context.visibility.record("rules changed", self._name, section)


def _listed(section: Any) -> Entries:
    return list(section.items()) if isinstance(section, dict) else [("", rule) for rule in section]


def _collected(section: Section, entries: Entries) -> Any:
    return [rule for _, rule in entries] if section == "labels" else dict(entries)


def _place(number: int | None, entries: Entries) -> slice:
    return slice(len(entries), None) if number is None else slice(number - 1, number)


def _as_typed(typed: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Returns `after`, with whatever the form has not changed left as someone typed it."""
    unchanged = {key for key in typed if before and before.get(key) == after.get(key)}
    return {key: typed[key] if key in unchanged else after[key] for key in typed | after if key in unchanged | {*after}}


def _fingerprint(draft: Draft) -> str:
    return fingerprint(draft.model_dump(mode="json"))


def _has_nul(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_nul, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\0" in value
