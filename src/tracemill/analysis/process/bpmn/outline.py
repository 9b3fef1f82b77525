"""Makes a diagram with lanes from a short outline of a process."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tracemill.analysis.process.bpmn.gateways import without_needless_gateways
from tracemill.analysis.process.bpmn.layout import laid_out
from tracemill.analysis.process.bpmn.writing import PROCESS
from tracemill.pipelines.eventlog.conformance.diagram import Area, Diagram, Flow, Node, NodeKind


@dataclass(frozen=True)
class Outline:
    """A process as its main path, and the paths that branch off it.

    A path is written as "Order > Accepted? > [Yes] > Deliver > Done". A name that a lane lists is a task, a question is
    an exclusive gateway, and one in brackets labels a flow. Any other is the start or an end.
    """

    title: str
    lanes: Mapping[str, Sequence[str]]
    main_path: str
    branches: Sequence[str]

    def diagram(self, has_activity: Callable[[str], bool]) -> Diagram:
        """Returns the diagram with a layout. A missing activity is left out, and so is any branch that has it."""
        lane_of = {task: _id(lane) for lane, tasks in self.lanes.items() for task in tasks}
        missing = {task for task in lane_of if not has_activity(task)}
        main, *branches = (path.split(" > ") for path in (self.main_path, *self.branches))
        paths = [[step for step in main if step not in missing], *filter(missing.isdisjoint, branches)]
        links = [link for path in paths for link in _links(path)]
        entries = Counter(target for _, _, target in links)

        # What is not a task stands in the lane of the step before it, and the start in that of the first task.
        first_lane = next(lane_of[step] for step in paths[0] if step in lane_of)
        nodes = {main[0]: Node(_id(main[0]), "start", main[0], parent=PROCESS, lane=first_lane)}
        flows = []
        for source, label, target in links:
            join = f"before_{_id(target)}"
            if target not in nodes:
                kind: NodeKind = "task" if target in lane_of else "exclusive" if target.endswith("?") else "end"
                lane = lane_of.get(target, nodes[source].lane)
                if entries[target] > 1:
                    nodes[join] = Node(join, "exclusive", parent=PROCESS, lane=lane)
                    flows.append(Flow("", join, _id(target)))
                nodes[target] = Node(_id(target), kind, target, parent=PROCESS, lane=lane)
            flows.append(Flow("", _id(source), join if join in nodes else _id(target), label))
        diagram = Diagram(
            tuple(nodes.values()),
            tuple(replace(flow, id=f"flow_{at}") for at, flow in enumerate(flows, 1)),
            pools=(Area("pool", self.title, process=PROCESS),),
            lanes=tuple(Area(_id(lane), lane, process=PROCESS) for lane in self.lanes),
        )
        return laid_out(without_needless_gateways(diagram))


def _links(path: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yields the source, the label and the target of each flow."""
    source, label = path[0], ""
    for step in path[1:]:
        if step.startswith("["):
            label = step.strip("[]")
        else:
            yield source, label, step
            source, label = step, ""


def _id(name: str) -> str:
    return name.lower().rstrip("?").replace(" ", "_")
