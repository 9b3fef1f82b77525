"""The rules, a form for one of them, and their preview."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from tracemill.analysis.desktop.rule_preview import Rule, Trial, try_out
from tracemill.analysis.desktop.suggestions import suggest
from tracemill.errors import EditConflictError, SettingsError
from tracemill.pipelines.taskmining.rules.settings import Rules, Task
from tracemill.server.access import QUERY_SLOT, Admin, RequestContext
from tracemill.server.bodies import Body
from tracemill.web.desktop.condition_form import OPERATORS, USUAL_COLUMNS, rarer_columns
from tracemill.web.desktop.drafts import Draft, EventDraft, LabelDraft, Section, TaskDraft, draft_of, label_for
from tracemill.web.desktop.frame import desktop_page
from tracemill.web.desktop.rulebook import KINDS, Opened, Rulebook
from tracemill.web.desktop.views import Text

router = APIRouter(prefix="/desktop/{name}/rules")

_WORDS = {"kinds": KINDS, "operators": OPERATORS, "usual_columns": USUAL_COLUMNS}


class Edit(Body):
    revision: str


class Move(Edit):
    to: int


class Submission(Body):
    """A draft. It replaces the rule that was `opened`, or the one with this `number` at this `revision`, or is new."""

    rule: Draft
    opened: Opened | None = None
    revision: str | None = None
    number: int | None = None
    in_spite_of: str = ""
    """The warning that the user has read and accepted."""

    def place(self, book: Rulebook) -> tuple[int | None, list[str]]:
        """Returns the number of the rule that is replaced, with a warning if someone else has changed that rule."""
        if self.opened is None:
            if self.number is not None and self.revision is None:
                raise SettingsError("Give the `revision` at which the rule had this number.")
            return self.number, []
        number, is_unchanged = book.find(self.rule.section, self.opened)
        rule = f"the {KINDS[self.rule.section]} “{self.opened.name}” since you opened it"
        if number is None:
            return None, [f"Someone has changed or removed {rule}. Saving adds yours as a new one."]
        return number, [] if is_unchanged else [f"Someone has changed {rule}. Saving replaces their version."]


@router.get("", dependencies=[QUERY_SLOT])
def rules(request: Request, context: Admin, name: str) -> Response:
    book = Rulebook(context, name)
    content = {"revision": book.revision, "drafts": book.drafts(), "trial": _trial(context, name, book.rules)}
    return desktop_page(request, context, name, "rules", consequences=book.consequences, **content, **_WORDS)


@router.get("/{section}/new", dependencies=[QUERY_SLOT])
def new_rule(
    request: Request,
    context: Admin,
    name: str,
    section: Section,
    *,
    process: Annotated[list[str], Query(default_factory=list, max_length=20)],
    domain: Annotated[list[str], Query(default_factory=list, max_length=20)],
    application: Text = None,
    title: Text = None,
    suggestion: int | None = None,
) -> Response:
    book = Rulebook(context, name)
    task = TaskDraft() if suggestion is None else _suggested(context, name, book, suggestion)
    blanks: list[Draft] = [label_for(application, title, process, domain), task, EventDraft()]
    draft = next(draft for draft in blanks if draft.section == section)
    return _form(request, context, name, book, draft, None)


@router.get("/{section}/{number}", dependencies=[QUERY_SLOT])
def one_rule(request: Request, context: Admin, name: str, section: Section, number: int) -> Response:
    book = Rulebook(context, name)
    return _form(request, context, name, book, book.draft(section, number), number)


@router.post("/preview", dependencies=[QUERY_SLOT])
def preview(request: Request, context: Admin, name: str, given: Submission) -> Response:
    """Renders the preview beside the form, which changes as the user types."""
    book = Rulebook(context, name, given.revision)
    content = _preview(context, name, book, given.rule, given.place(book)[0])
    return desktop_page(request, context, name, "preview", **content)


@router.post("", status_code=204)
def save(context: Admin, name: str, given: Submission) -> None:
    """Saves a draft. If that would undo someone's edit or break other settings, it first answers 409 with a warning."""
    book = Rulebook(context, name, given.revision)
    number, warnings = given.place(book)
    if breaking := book.consequences(given.rule.section, number, given.rule).breaking:
        warnings.append(f"A name that goes is still used by {', '.join(breaking)}. Change it there after saving.")
    if warnings and (warning := " ".join(warnings)) != given.in_spite_of:
        raise EditConflictError(warning)
    book.save(given.rule, number)


@router.patch("/{section}/{number}", status_code=204)
def move(context: Admin, name: str, section: Section, number: int, given: Move) -> None:
    Rulebook(context, name, given.revision).move(section, number, given.to)


@router.delete("/{section}/{number}", status_code=204)
def remove(context: Admin, name: str, section: Section, number: int, given: Edit) -> None:
    Rulebook(context, name, given.revision).remove(section, number)


def _suggested(context: RequestContext, name: str, book: Rulebook, suggestion: int) -> Draft:
    with context.visibility.open_desktop(name, "suggestions", by_person=False) as scope:
        for task in suggest(scope, book.rules).tasks:
            if task.id == suggestion:
                return draft_of(task.name, Task.model_validate(task.rule))
    raise HTTPException(404, "This task is no longer suggested: it has been saved, or a new run has changed its rule.")


def _form(
    request: Request, context: RequestContext, name: str, book: Rulebook, draft: Draft, number: int | None
) -> Response:
    opened = book.opened(draft.section, number).model_dump() if number else None
    content = {"opened": opened, "rarer_columns": rarer_columns(keep_text=book.rules.privacy.keep_text)}
    return desktop_page(request, context, name, "rule", **content, **_preview(context, name, book, draft, number))


def _preview(context: RequestContext, name: str, book: Rulebook, draft: Draft, number: int | None) -> dict[str, Any]:
    """Tries a draft, even one with no name. With any other fault it is left out, and the saved rules are tried."""
    stand_in = {"screen" if isinstance(draft, LabelDraft) else "name": f"(this {KINDS[draft.section]})"}
    named = draft if draft.name else draft.model_copy(update=stand_in)
    rules: Rules = book.rules
    rule = problem = consequences = None
    try:
        rules, rule = book.with_draft(named, number)
        consequences = book.consequences(named.section, number, named) if draft.name else None
    except SettingsError as error:
        problem = str(error)
    trial = _trial(context, name, rules, rule, named.name)
    found = {"problem": problem, "trial": trial, "consequences": consequences}
    return {"draft": draft, "number": number, "tried": named.name, **found, **_WORDS}


def _trial(
    context: RequestContext, name: str, rules: Rules, rule: Rule | None = None, rule_name: str = ""
) -> Trial | None:
    if name not in context.published.publications:
        return None
    context.visibility.authorize([name], "preview")
    return try_out(name, rules, context.project.settings.timezone, context.published, rule, rule_name)
