"""Rules as the editor's form holds them. A draft may be unfinished: `written` then says what it lacks."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from tracemill.analysis.desktop.rule_preview import Rule
from tracemill.errors import SettingsError
from tracemill.pipelines.taskmining.rules.settings import Label, Task
from tracemill.server.bodies import Body
from tracemill.web.desktop.condition_form import Group, Row, Written, as_group

Section = Literal["labels", "tasks", "business_events"]


def _blank(column: str, operator: str = "equals") -> Group:
    return Group(parts=[Row(column=column, operator=operator, values=[""])])


class LabelDraft(Body):
    section: Literal["labels"] = "labels"
    application: str = ""
    screen: str = ""
    document: str = ""
    when: Group = _blank("ActiveWindow", "contains")

    @property
    def name(self) -> str:
        return self.screen or self.application or self.document

    def written(self) -> Written:
        return _given(
            application=self.application, screen=self.screen, document=self.document, when=self.when.written()
        )


class TaskDraft(Body):
    section: Literal["tasks"] = "tasks"
    name: str = ""
    description: str = ""
    start: Group = _blank("Screen")
    end: Group = _blank("Screen")
    restart: bool = False
    max_gap: str = ""

    def written(self) -> Written:
        conditions = {"start": self.start.written(), "end": self.end.written()}
        return _given(description=self.description, **conditions, restart=self.restart, max_gap=self.max_gap)


class AttributeDraft(Body):
    name: str = ""
    column: str = "ActiveWindow"
    pattern: str = ""


class EventDraft(Body):
    section: Literal["business_events"] = "business_events"
    name: str = ""
    when: Group = _blank("Screen")
    attributes: list[AttributeDraft] = Field(default=[], max_length=200)

    def written(self) -> Written:
        attributes = {draft.name: {"from": draft.column, **_given(pattern=draft.pattern)} for draft in self.attributes}
        if "" in attributes or len(attributes) < len(self.attributes):
            raise SettingsError("Give each attribute a name of its own.")
        return _given(when=self.when.written(), attributes=attributes)


Draft = Annotated[LabelDraft | TaskDraft | EventDraft, Field(discriminator="section")]


def draft_of(name: str, rule: Rule) -> Draft:
    if isinstance(rule, Label):
        names = {key: rule.value(key) or "" for key in ("application", "screen", "document")}
        return LabelDraft.model_validate(names | {"when": as_group(rule.when.written)})
    if isinstance(rule, Task):
        return TaskDraft(
            name=name,
            description=rule.description or "",
            start=as_group(rule.start.written),
            end=as_group(rule.end.written),
            restart=rule.restart,
            max_gap="" if rule.max_gap is None else _duration_text(rule.max_gap),
        )
    attributes = [AttributeDraft(name=n, column=a.column, pattern=a.pattern or "") for n, a in rule.attributes.items()]
    return EventDraft(name=name, when=as_group(rule.when.written), attributes=attributes)


def label_for(application: str | None, title: str | None, processes: list[str], domains: list[str]) -> LabelDraft:
    """Proposes a label for a window, which can be saved as it is.

    It tests the web domains or the processes if it can, since a label that tests the application cannot name it.
    Numbers in a title vary, so it tests the longest part without any.
    """
    if not (application or title):
        return LabelDraft()
    places = {"DomainName": domains, "ProcessName": processes, "Application": [application] if application else []}
    rows: list[Row | Group] = [Row(column=c, operator="equals", values=found) for c, found in places.items() if found]
    if steady := max((part.strip(" -:,.|#/()") for part in re.split(r"\d+", title or "")), key=len):
        window = Row(column="ActiveWindow", operator="contains", values=[steady])
    elif title:
        pattern = r"\d+".join(map(re.escape, re.split(r"\d+", title)))
        window = Row(column="ActiveWindow", operator="matches", values=[f"^{pattern}$"])
    else:
        window = Row(column="ActiveWindow", operator="is_empty")
    screen = " ".join(steady.partition(" - ")[0].split()) or application or "Window"
    return LabelDraft(screen=screen, when=Group(parts=[*rows[:1], window]))


def _given(**settings: object) -> Written:
    return {key: value for key, value in settings.items() if value}


def _duration_text(gap: timedelta) -> str:
    seconds = gap.total_seconds()
    unit, size = next(((u, size) for u, size in (("d", 86400), ("h", 3600), ("m", 60)) if not seconds % size), ("s", 1))
    return f"{seconds / size:f}".rstrip("0").removesuffix(".") + unit
