"""A model that is ready for use: read, matched with the settings, and known to be able to end."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from lxml import etree

from tracemill.errors import SettingsError, suggestion
from tracemill.pipelines.eventlog.conformance import xml
from tracemill.pipelines.eventlog.conformance.bpmn import read_bpmn
from tracemill.pipelines.eventlog.conformance.diagram import Diagram, ModelError
from tracemill.pipelines.eventlog.conformance.labels import Labels, folded, mapped_activities
from tracemill.pipelines.eventlog.conformance.net import Net
from tracemill.pipelines.eventlog.conformance.pnml import read_pnml
from tracemill.pipelines.eventlog.conformance.search import MAX_STATES, Search, SearchLimitError
from tracemill.pipelines.eventlog.conformance.semantics import bpmn_net
from tracemill.pipelines.eventlog.conformance.settings import ModelSettings
from tracemill.pipelines.eventlog.conformance.structure import Structure


class Deviation(NamedTuple):
    kind: Literal["extra", "skipped"]
    seq: int
    """The extra event, or the event before which the skipped step was due. After the last event, it is one more."""
    element_id: str | None
    """The skipped step, or the last step that was matched before the extra event."""


@dataclass(frozen=True)
class Alignment:
    deviations: list[Deviation]
    fitness: float
    path: list[str]
    """The ids of the nodes and flows that the case passed, in order, with the steps that it skipped."""
    event_elements: list[str | None]
    """The step that each event matched."""


class Model:
    def __init__(
        self, content: bytes, settings: ModelSettings, hidden: Collection[str], checkpoint: Callable[[], None]
    ) -> None:
        root = xml.parse(content)
        self.settings = settings
        self.text: str = etree.tostring(root, encoding="unicode")
        self.diagram, net = _read(root)
        self._pools: list[str] = []
        if net is None:
            structure = Structure(self.diagram, settings)
            self.labels = Labels(structure.steps(), settings, hidden)
            self._pools = list(structure.processes.values())
            net = bpmn_net(structure, self.labels.required)
        else:
            self.labels = Labels((node for node in self.diagram.nodes if node.kind == "transition"), settings, hidden)
        self._search = Search(net, self.labels.required, checkpoint)
        try:
            shortest = self._search.replay(())
        except SearchLimitError:
            raise ModelError(
                f"no way to its end was found within the limit of {MAX_STATES:,} states. "
                "Look for a loop that starts parallel branches without joining them"
            ) from None
        if shortest is None:
            raise ModelError(
                "it can never reach its end. Look for a parallel join that waits for branches of which only one is "
                "taken, or for a loop with no way out"
            )
        self.shortest_run = sum(move.skipped for move in shortest if move)

    def align(self, activities: Sequence[str], *, is_open: bool = False) -> Alignment:
        """Returns an optimal alignment of a case with these activities, or raises SearchLimitError."""
        goals = {
            seq: steps for seq, name in enumerate(activities, 1) if (steps := self.labels.steps_for(name)) is not None
        }
        # An activity that the model does not know is extra in any alignment, so the search need not see it.
        known = {seq: steps for seq, steps in goals.items() if steps}
        seqs, path, skipped = iter(known), [], []
        elements: list[str | None] = [None] * len(activities)
        skipped_before: dict[int, list[str]] = {}
        for move in self._search.replay(list(known.values()), is_open=is_open) or ():
            if move is None:
                next(seqs)
                continue
            path += [element for transition in move.fired for element in transition.path]
            if move.skipped:
                skipped.append(move.fired[-1].step)
            elif move.matched:
                seq = next(seqs)
                elements[seq - 1], skipped_before[seq], skipped = move.fired[-1].step, skipped, []
        deviations, last = [], None
        for seq in goals:
            if elements[seq - 1] is None:
                deviations.append(Deviation("extra", seq, last))
            else:
                deviations += [Deviation("skipped", seq, step) for step in skipped_before[seq]]
                last = elements[seq - 1]
        deviations += [Deviation("skipped", len(activities) + 1, step) for step in skipped]
        return Alignment(deviations, 1 - len(deviations) / (len(goals) + self.shortest_run or 1), path, elements)

    @cached_property
    def warnings(self) -> list[str]:
        """What could make the results mislead, whatever the log holds."""
        return list(self._warnings())

    def _warnings(self) -> Iterator[str]:
        steps = self.labels.steps.values()
        if len(self._pools) > 1 and not self.settings.pool:
            yield f"each case is held against all of the pools {', '.join(map(repr, self._pools))}. `pool` chooses."
        for node in steps:
            is_unnamed = node.kind in ("task", "subprocess") and not node.name
            if is_unnamed and not mapped_activities(node, self.settings) and node.id not in self.settings.ignore:
                yield f"{node} has no name, so no case needs it. Name it, or put its id in `activities` or `ignore`."
        for step in self._search.impossible_steps():
            yield f"no complete run passes {self.labels.steps[step]}, so its events are extra. Check the joins near it."
        labels = [node.name for node in steps if node.name]
        known = {*self.labels.steps, *map(folded, labels)}
        for key in self.settings.activities:
            if key not in known and folded(key) not in known:
                yield f"`activities` names {key!r}, which is no step of the model. {suggestion(key, labels)}"


def read_diagram(content: bytes) -> Diagram:
    """Returns what a BPMN or a PNML file draws, or raises ModelError."""
    return _read(xml.parse(content))[0]


def load_model(
    content: bytes,
    settings: ModelSettings,
    *,
    hidden: Collection[str] = (),
    checkpoint: Callable[[], None] = lambda: None,
) -> Model:
    """Raises SettingsError for a model that cannot be used.

    No case is blamed for lacking a `hidden` activity. Searches call `checkpoint` often, which may raise to stop them.
    """
    try:
        return Model(content, settings, hidden, checkpoint)
    except ModelError as error:
        raise SettingsError(f"The model {settings.file} cannot be used: {str(error).rstrip('.')}.") from None


def _read(root: xml.Element) -> tuple[Diagram, Net | None]:
    if xml.tag_of(root) == "pnml":
        return read_pnml(root)
    if xml.tag_of(root) == "definitions":
        return read_bpmn(root), None
    raise ModelError(f"it starts with <{xml.tag_of(root)}>, so it is neither BPMN nor PNML. Export it as BPMN 2.0 XML")
