"""A model that was discovered from a filtered log."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tracemill.analysis.process.bpmn.layout import laid_out
from tracemill.analysis.process.bpmn.writing import bpmn_text
from tracemill.analysis.process.discovery.diagrams import diagram_of
from tracemill.analysis.process.discovery.inductive_miner import mine
from tracemill.analysis.process.discovery.variants import read_variants, with_open_cases
from tracemill.analysis.process.selection import Selection
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.conformance.diagram import Diagram
from tracemill.targets.exports import export_text


@dataclass(frozen=True)
class DiscoveredModel:
    """A sound process model with a layout. `Log.discover` makes it."""

    name: str
    noise: float
    case_count: int
    open_case_count: int
    """How many of the cases are open. They do not tell how the process ends."""
    left_out: tuple[str, ...]
    """The log's activities that the model lacks, because they counted as noise."""
    diagram: Diagram = field(repr=False)

    def bpmn(self) -> str:
        """Returns the model as BPMN 2.0."""
        about = f"Discovered from {self.case_count:,} cases of {self.name}, with a noise threshold of {self.noise:g}."
        if self.left_out:
            about += f" Left out as noise: {', '.join(self.left_out)}."
        return bpmn_text(self.diagram, self.name, about)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the model as BPMN 2.0."""
        export_text(self.bpmn(), Path(file))


def discover(selection: Selection, noise: float) -> DiscoveredModel:
    if not isinstance(noise, int | float) or not 0 <= noise <= 1:
        raise SettingsError(f"The noise threshold is a share from 0 to 1, such as 0.2, and cannot be {noise!r}.")
    closed, still_open = read_variants(selection)
    diagram = laid_out(diagram_of(mine(with_open_cases(closed, still_open), noise)))
    left_out = set().union(*closed, *still_open) - {node.name for node in diagram.nodes}
    cases = closed.total() + still_open.total()
    return DiscoveredModel(selection.log.name, noise, cases, still_open.total(), tuple(sorted(left_out)), diagram)
