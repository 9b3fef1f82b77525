"""Discovers a model from the filtered log, to look at, to download, or to make the log's own."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from markupsafe import Markup

from tracemill.analysis.process import filters as f
from tracemill.analysis.process.conformance.drawing import model_svg
from tracemill.analysis.process.log import DEFAULT_NOISE
from tracemill.errors import EditConflictError, QueryError, SettingsError
from tracemill.pipelines.eventlog.conformance.labels import folded
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings
from tracemill.project.builder.draft import identifier
from tracemill.project.settings_file.editing import revision_of
from tracemill.server.access import QUERY_SLOT, Analyst, Person
from tracemill.server.bodies import Body
from tracemill.server.downloads import download
from tracemill.web.conformance.saving import save_model, saved_model
from tracemill.web.explorer.page import ExplorerPage

router = APIRouter(prefix="/process/{name}/conformance", dependencies=[QUERY_SLOT])

Noise = Annotated[float, Query(ge=0, le=1)]


class Adoption(Body):
    revision: str
    run_id: str
    """The run from which the model that the user saw was discovered."""


@router.get("/discover")
def preview(request: Request, context: Person, name: str, noise: Noise = DEFAULT_NOISE) -> Response:
    explorer = ExplorerPage(request, context, name, "discovery")
    try:
        found = explorer.log.discover(noise=noise)
    except QueryError as error:
        return explorer.render_view("conformance/discover", noise=noise, found=None, problem=str(error))
    return explorer.render_view(
        "conformance/discover",
        noise=noise,
        found=found,
        svg=Markup(model_svg(found.diagram)),
        revision=revision_of(context.room.file),
        renames=_renames(explorer),
        dropped=_dropped_activities(explorer),
    )


@router.get("/discovered.bpmn")
def download_model(request: Request, context: Person, name: str, noise: Noise = DEFAULT_NOISE) -> Response:
    explorer = ExplorerPage(request, context, name, "download of a model")
    return download(name, "bpmn", explorer.log.discover(noise=noise).save)


@router.post("/discovered")
def adopt(request: Request, context: Analyst, name: str, adoption: Adoption, noise: Noise = DEFAULT_NOISE) -> Response:
    explorer = ExplorerPage(request, context, name, "discovery")
    if explorer.log.run_id != adoption.run_id:
        raise EditConflictError(f"{name} has newer data, so the model may differ. Reload, and look at it again.")
    if _renames(explorer):
        raise SettingsError("A filter renames the steps, so no activity would match the model. Remove that filter.")
    found, saved = explorer.log.discover(noise=noise), saved_model(context, name)
    # What was ignored stays so unless it now has a step. An analyst may not even see it, if it comes from desktops.
    steps = {folded(node.name) for node in found.diagram.nodes}
    ignore = [one for one in (saved.ignore if saved else ()) if folded(one) not in steps]
    ignore += [one for one in _dropped_activities(explorer) if one not in ignore]
    model = ModelSettings(file=f"{identifier(name)}.bpmn", ignore=tuple(ignore))
    return save_model(context, explorer.selection.log, model, adoption.revision, found.bpmn().encode())


def _renames(explorer: ExplorerPage) -> bool:
    return any(isinstance(spec, f.Steps) or (isinstance(spec, f.Group) and spec.group) for spec in explorer.filters)


def _dropped_activities(explorer: ExplorerPage) -> list[str]:
    """Returns the activities that filters on events take out of the whole log. They are no concern of the model."""
    on_events = [spec for spec in explorer.filters if isinstance(spec, f.EventFilter)]
    if not on_events or _renames(explorer):
        return []
    logs = (explorer.whole, explorer.whole.filter_leniently(*on_events)[0])
    before, after = (set(log.activities()["activity"].to_pylist()) for log in logs)
    return sorted(before - after)
