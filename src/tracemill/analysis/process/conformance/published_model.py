"""The model against which a run held its cases, as the reader of that run may see it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from tracemill.analysis.process.published import PublishedLog
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.conformance.diagram import Diagram
from tracemill.pipelines.eventlog.conformance.labels import LabelRow, folded

WITHHELD = "(not shown)"


def require_model(log: PublishedLog) -> None:
    if log.kpis.model is None:
        raise SettingsError(f"The log {log.name} has no model, and so no deviations. Set its `model`, and run it.")


def content(log: PublishedLog) -> bytes:
    return str(log.select(f"select text from {log.scan('model')}")[0][0]).encode()


def label_rows(log: PublishedLog) -> list[LabelRow]:
    """Returns the rows of `model_labels`, without those of the steps that are withheld."""
    withheld = withheld_steps(log)
    return [row for row in _all_rows(log) if row.element_id not in withheld]


def withheld_steps(log: PublishedLog) -> set[str]:
    """Returns the ids of the steps whose labels may come from desktops, if the log is shown without that data."""
    if log.without_desktops is None:
        return set()
    rows = _all_rows(log)
    shown = {folded(row.activity) for row in rows if row.activity}
    return {
        row.element_id
        for row in rows
        if row.element_id and row.status in ("hidden", "ignored") and folded(row.label or "") not in shown
    }


def without_labels(diagram: Diagram, withheld: Collection[str]) -> Diagram:
    nodes = (replace(node, name=WITHHELD) if node.id in withheld else node for node in diagram.nodes)
    return replace(diagram, nodes=tuple(nodes))


def names_with(status: str, rows: Iterable[LabelRow]) -> list[str]:
    """Returns the distinct activities, or else labels, of the rows that have this status."""
    return list(dict.fromkeys(row.activity or row.label or str(row.element_id) for row in rows if row.status == status))


def _all_rows(log: PublishedLog) -> list[LabelRow]:
    return [LabelRow(**row) for row in log.select(f"from {log.scan('model_labels')}").to_pylist()]
