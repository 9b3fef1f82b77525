"""Takes a model's file, and matches its steps with the log's activities."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from markupsafe import Markup

from tracemill.analysis.process.conformance import published_model
from tracemill.analysis.process.conformance.drawing import Marks, model_svg
from tracemill.analysis.process.published import PublishedLog
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.conformance.labels import LabelRow, folded
from tracemill.pipelines.eventlog.conformance.model import Model, load_model
from tracemill.pipelines.eventlog.conformance.settings import MAX_BYTES, ModelSettings
from tracemill.project import model_files
from tracemill.project.settings_file.editing import revision_of
from tracemill.server.access import QUERY_SLOT, Analyst, RequestContext
from tracemill.server.bodies import Body, pieces
from tracemill.web.builder.inputs import FileName, delete_unused_uploads
from tracemill.web.conformance.saving import save_model, saved_model
from tracemill.web.definitions.pages import published_log
from tracemill.web.rendering import page

router = APIRouter(prefix="/process/{name}/conformance", dependencies=[QUERY_SLOT])

_MOST_ACTIVITIES = 1000
_IGNORE = "ignore"


class Revision(Body):
    revision: str


class Matching(Revision):
    """What the form sends. The keys of `steps` and `ignored` are positions in the form."""

    draft: str = ""
    """The uploaded file, if the model is a new one."""
    labels: list[str] = []
    steps: dict[int, str] = {}
    """For each of `labels`: `is:ACTIVITY`, `ignore`, `keep` for a list in the settings, or nothing."""
    ignored: dict[int, str] = {}


@dataclass(frozen=True)
class StepChoice:
    label: str
    choice: str
    """As in `Matching.steps`."""
    activities: tuple[str, ...]


@router.put("/files")
async def upload(request: Request, context: Analyst, name: str, file: FileName) -> dict[str, str]:
    """Keeps the file as a draft, if it is a model that can be used."""
    await run_in_threadpool(published_log, request, context, name)
    model_files.stored_name(file)
    content = b"".join([piece async for piece in pieces(request, MAX_BYTES)])
    await run_in_threadpool(load_model, content, ModelSettings(file=file))
    await run_in_threadpool(delete_unused_uploads, context)
    return {"file": await run_in_threadpool(model_files.add_draft, context.project.folder, file, content)}


@router.get("/model")
def model_form(
    request: Request, context: Analyst, name: str, draft: Annotated[str, Query(alias="file")] = ""
) -> Response:
    log = published_log(request, context, name)
    revision, saved = revision_of(context.room.file), saved_model(context, name)
    common = {"name": name, "revision": revision, "draft": draft, "saved": saved}
    if draft:
        model, withheld = _draft_model(context, log, draft), set[str]()
    elif saved and saved.file == log.kpis.model:
        # Only the run knows which of the file's labels come from desktops.
        model, withheld = load_model(published_model.content(log), saved), published_model.withheld_steps(log)
    else:
        return page(request, context, "explorer/conformance/model.html", svg=None, **common)
    activities = _activities(log)
    rows = [row for row in model.labels.rows(activities) if row.element_id not in withheld]
    tones = {"matched": "done", "unmatched": "unmatched", "ignored": "ignored"}
    marks = {row.element_id: Marks(tone=tones[row.status]) for row in rows if row.element_id}
    return page(
        request,
        context,
        "explorer/conformance/model.html",
        svg=Markup(model_svg(published_model.without_labels(model.diagram, withheld), marks)),
        file=model.settings.file,
        warnings=[] if log.without_desktops and not draft else model.warnings,
        steps=_step_choices(model.settings, rows, activities),
        step_count=len(marks),
        matched_count=len({row.element_id for row in rows if row.status == "matched"}),
        activities=activities[:_MOST_ACTIVITIES],
        statuses={row.activity: row.status for row in rows if row.activity},
        **common,
    )


@router.put("/model")
def save(request: Request, context: Analyst, name: str, matching: Matching) -> Response:
    log, folder = published_log(request, context, name), context.project.folder
    if matching.draft:
        before = _draft_model(context, log, matching.draft).settings
        content = model_files.draft_path(folder, matching.draft).read_bytes()
    elif saved := saved_model(context, name):
        before, content = saved, saved.read_file(folder)
    else:
        raise SettingsError(f"{name} has no model any more. Upload one.")
    model = _matched(before, matching, _activities(log))
    if log.without_desktops:
        # The run would tell whether a desktop has an activity of that name, and so confirm any guess.
        known = [] if matching.draft else _unmatched(content, before, log)
        for label in (label for label in _unmatched(content, model, log) if label not in known):
            raise SettingsError(
                f"Choose an activity for the step {label!r}, or leave it out. Only an admin may keep a step that "
                f"matches none, since {name} also has desktop data."
            )
    return save_model(context, log, model, matching.revision, content if matching.draft else b"")


@router.delete("/model")
def remove(request: Request, context: Analyst, name: str, removal: Revision) -> Response:
    """Takes the model out of the settings. Its file stays."""
    return save_model(context, published_log(request, context, name), None, removal.revision)


def _activities(log: PublishedLog) -> list[str]:
    return list(filter(None, log.values(log.column("activity", "events"))))


def _unmatched(content: bytes, settings: ModelSettings, log: PublishedLog) -> list[str]:
    return published_model.names_with("unmatched", load_model(content, settings).labels.rows(_activities(log)))


def _draft_model(context: RequestContext, log: PublishedLog, draft: str) -> Model:
    """A new version of a model takes over what the settings say about its labels and the log's activities."""
    content = model_files.draft_path(context.project.folder, draft).read_bytes()
    model = load_model(content, ModelSettings(file=PurePosixPath(draft).name))
    if (saved := saved_model(context, log.name)) is None:
        return model
    diagram = model.diagram
    names = {folded(name) for one in diagram.nodes for name in (one.id, one.name)}
    pools = {name for pool in diagram.pools for name in (pool.id, pool.name)}
    kept = {
        "activities": {label: mapped for label, mapped in saved.activities.items() if folded(label) in names},
        "ignore": saved.ignore,
        "pool": tuple(pool for pool in saved.pool if pool in pools),
    }
    return load_model(content, model.settings.model_copy(update=kept))


def _step_choices(settings: ModelSettings, rows: list[LabelRow], activities: list[str]) -> list[StepChoice]:
    """Returns the labels that do not match an activity by themselves."""
    mapped, choices = {folded(label): names for label, names in settings.activities.items()}, {}
    own_names, offered = set(map(folded, activities)), activities[:_MOST_ACTIVITIES]
    for row in (row for row in rows if row.element_id):
        label = str(row.element_id if row.element_id in settings.activities else row.label or row.element_id)
        if names := mapped.get(folded(label)):
            choice = f"is:{names[0]}" if len(names) == 1 and names[0] in offered else "keep"
            choices[label] = StepChoice(label, choice, tuple(name for name in names if name in activities))
        elif folded(label) not in own_names:
            choices[label] = StepChoice(label, _IGNORE * (row.status == "ignored"), ())
    return list(choices.values())


def _matched(settings: ModelSettings, matching: Matching, activities: list[str]) -> ModelSettings:
    """Returns the settings with the form's choices. What the form did not show stays as it is."""
    chosen = {label: matching.steps.get(number, "keep") for number, label in enumerate(matching.labels)}
    chosen = {label: choice for label, choice in chosen.items() if choice != "keep"}
    labels = set(map(folded, chosen))
    mapped = {label: names for label, names in settings.activities.items() if folded(label) not in labels}
    newly_mapped = {label: (choice[3:],) for label, choice in chosen.items() if choice.startswith("is:")}
    ticked = list(matching.ignored.values())
    for label, (activity,) in newly_mapped.items():
        if activity not in activities:
            raise SettingsError(f"The log has no activity {activity!r} any more. Reload, and choose another.")
        if activity in ticked:
            raise SettingsError(f"{activity} is chosen for the step {label!r}, and also left out. Undo one of these.")
    shown = labels | set(map(folded, activities[:_MOST_ACTIVITIES]))
    ignore = [name for name in settings.ignore if folded(name) not in shown]
    ignore += [*ticked, *(label for label, choice in chosen.items() if choice == _IGNORE)]
    return settings.model_copy(update={"activities": mapped | newly_mapped, "ignore": tuple(dict.fromkeys(ignore))})
