"""A process map as SVG, laid out by the Graphviz inside PyGraphviz."""

import math
import os
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pygraphviz
from lxml import etree

from tracemill.analysis.formatting import brief, rounded
from tracemill.analysis.graphviz import escaped, laid_out, printable
from tracemill.analysis.process.process_map import Activity, Edge, ProcessMap
from tracemill.targets.exports import export_text

_FONT, _LINE_HEIGHT = "Helvetica", 14.5
_INK, _MUTED, _LINE, _FAINT, _SLOW = "#16263a", "#566579", "#6d7f98", "#c3ccd9", "#d1432f"
_SHADES = ("#eef4fc", "#d3e3f8", "#a9c8f0", "#3b74c4", "#1d4c94")
_DARK_SHADES = _SHADES[3:]
_STYLES = {"frequent": "solid", "connecting": "dashed", "indirect": "dotted"}
_SVG = "{http://www.w3.org/2000/svg}"


Measure = Literal["frequency", "time"]
Look = dict[str, object]
"""The Graphviz attributes of a node or an edge."""


@dataclass(frozen=True)
class MapDrawing:
    """A process map that draws itself in a notebook. `process` has its activities and edges as data."""

    process: ProcessMap = field(repr=False)
    by: Measure = "frequency"

    def svg(self, *, caption: bool = True) -> str:
        return draw_map(self.process, self.by, caption=caption)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the drawing as an SVG file."""
        export_text(self.svg(), Path(file))

    def _repr_svg_(self) -> str:
        return self.svg()


def draw_map(process: ProcessMap, by: Measure = "frequency", *, caption: bool = True) -> str:
    """Returns an `<svg>` element with no script or link.

    The group `activity-N` draws `process.activities[N]`, and `edge-N` draws `process.edges[N]`.
    """
    slow_from = _slow_threshold(process)
    return laid_out_map(
        process,
        lambda activity: _activity_look(activity, process, by),
        lambda edge: _edge_look(edge, process, by, slow_from),
        _caption(process, slow_from) if caption else None,
    )


def laid_out_map(
    process: ProcessMap,
    activity_look: Callable[[Activity], Look],
    edge_look: Callable[[Edge], Look],
    caption: str | None = None,
) -> str:
    """Like `draw_map`, with the caller's looks. An activity's look includes its `tooltip`."""
    graph = pygraphviz.AGraph(directed=True, strict=False, name="map")
    # The classes let a page put its own colours in.
    graph.graph_attr["class"] = "map"
    if caption:
        graph.graph_attr.update(fontname=_FONT, label=caption, labelloc="t", labeljust="l")
    # The limits bound the time that the layout takes.
    graph.graph_attr.update(pad=0.15, nodesep=0.3, ranksep=0.16, nslimit=20, nslimit1=20)
    graph.node_attr.update(fontname=_FONT, fontsize=13, shape="box", style="rounded,filled", margin="0.15,0.02")
    graph.edge_attr.update(fontname=_FONT, fontsize=12, arrowsize=0.6)

    tooltips = {"graph0": process.name, "start": "Start", "end": "End"}
    for end, colour, rank in (("start", "#2b8a5c", "source"), ("end", _INK, "sink")):
        look = {"shape": "circle", "fixedsize": True, "width": 0.52, "fontsize": 11, "fontcolor": "white"}
        graph.add_node(end, id=end, label=end.title(), color=colour, fillcolor=colour, **look)
        graph.add_subgraph([end], name=f"{end}-rank", rank=rank)
    # Numbered, so that users' text is never a name in Graphviz.
    ids: dict[str | None, str] = {}
    for number, activity in enumerate(process.activities):
        ids[activity.name] = node = f"activity-{number}"
        attributes = activity_look(activity)
        tooltips[node] = str(attributes.pop("tooltip"))
        graph.add_node(node, id=node, **attributes)
    for number, edge in enumerate(process.edges):
        source, target = ids.get(edge.source, "start"), ids.get(edge.target, "end")
        graph.add_edge(source, target, id=f"edge-{number}", **edge_look(edge))
        tooltips[f"edge-{number}"] = f"{edge.source or 'Start'} → {edge.target or 'End'}"

    svg = etree.fromstring(laid_out(graph.string()), etree.XMLParser(remove_comments=True))
    for group in svg.iter(f"{_SVG}g"):
        for title in group.findall(f"{_SVG}title"):
            title.text = printable(tooltips[group.get("id", "")])
        if "node" in group.get("class", "").split():
            _centre_label(group)
    return etree.tostring(svg, encoding="unicode")


def _centre_label(node: etree._Element) -> None:
    """Centres a node's lines of text. Graphviz places them by the server's font, which the reader may not have."""
    if (circle := node.find(f"{_SVG}ellipse")) is not None:
        x, y = float(circle.attrib["cx"]), float(circle.attrib["cy"])
    else:
        path = node.findall(f"{_SVG}path")[0]
        outline = [float(number) for number in re.findall(r"-?[\d.]+", path.get("d", ""))]
        x, y = ((min(along) + max(along)) / 2 for along in (outline[::2], outline[1::2]))
    lines = node.findall(f"{_SVG}text")
    for number, line in enumerate(lines):
        middle = y + (number - (len(lines) - 1) / 2) * _LINE_HEIGHT
        # A capital letter is about 0.7 of the font's size high, and `y` is its foot.
        foot = middle + 0.35 * float(line.attrib["font-size"])
        line.attrib.update({"text-anchor": "middle", "x": f"{x:.2f}", "y": f"{foot:.2f}"})


def activity_label(name: str, figure: str) -> str:
    lines = textwrap.wrap(printable(name[:200]), 26, max_lines=3, placeholder="…") or [" "]
    rows = [*(f"<b>{escaped(line)}</b>" for line in lines), f'<font point-size="12">{escaped(figure)}</font>']
    return _stacked(rows, "center")


def edge_layout(edge: Edge, figures: list[str], share: float, stress: float) -> Look:
    """`share` says how straight an edge is drawn, and `stress` how thick. Both are from 0 to 1."""
    # The empty lines lift a loop's label above the edges that leave its box sideways.
    label = f"   {' · '.join(figures)}\\l" * bool(figures) + " \\l" * 2 * (edge.source == edge.target)
    return {
        "label": label,
        "style": _STYLES[edge.kind],
        "penwidth": round(0.8 + 5 * stress**0.7, 2),
        # Heavy edges come out short and straight, so the main flow reads from top to bottom.
        "weight": 1 + round(30 * share),
    }


def _activity_look(activity: Activity, process: ProcessMap, by: Measure) -> Look:
    share, figure = activity.count / process.activities[0].count, f"{activity.count:,}"
    if by == "time":
        longest = max(other.median_seconds or 0 for other in process.activities)
        share = (activity.median_seconds or 0) / (longest or 1)
        figure = "instant" if activity.median_seconds is None else brief(activity.median_seconds)
    depth = min(int(len(_SHADES) * share), len(_SHADES) - 1)
    shade = _SHADES[depth]
    return {
        "class": f"activity shade-{depth}{' timed' * (by == 'time')}",
        "label": activity_label(activity.name, figure),
        "tooltip": f"{activity.name}: {activity.count:,} events in {activity.case_count:,} cases",
        "fillcolor": shade,
        "color": shade if shade in _DARK_SHADES else "#8fb0dc",
        "fontcolor": "white" if shade in _DARK_SHADES else _INK,
    }


def _edge_look(edge: Edge, process: ProcessMap, by: Measure, slow_from: float) -> Look:
    share = stress = edge.count / (max(other.count for other in process.edges) or 1)
    if by == "time":
        stress = (edge.median_seconds or 0) / (max(other.median_seconds or 0 for other in process.edges) or 1)
    is_slow = rounded(edge.median_seconds or 0) >= slow_from
    figures = [f"{edge.count:,}"] if edge.count and by == "frequency" else []
    figures += [] if edge.median_seconds is None else [brief(edge.median_seconds)]
    return edge_layout(edge, figures, share, stress) | {
        "class": "slow" if is_slow else "path" if edge.is_path else "border",
        "color": _SLOW if is_slow else _LINE if edge.is_path else _FAINT,
        "fontcolor": _SLOW if is_slow else _MUTED,
    }


def _slow_threshold(process: ProcessMap) -> float:
    """Returns the median wait from which a path is slow: it is in the slowest fifth, and slower than the middle one."""
    # Rounded, so that equal labels get equal colours.
    waits = sorted(rounded(edge.median_seconds) for edge in process.edges if edge.median_seconds is not None)
    slowest = waits[len(waits) * 4 // 5 :]
    return next((wait for wait in slowest if wait > waits[(len(waits) - 1) // 2]), math.inf)


def _caption(process: ProcessMap, slow_from: float) -> str:
    real = [edge for edge in process.edges if edge.kind != "indirect"]
    shares = {
        "activities": (len(process.activities), process.activity_count),
        "paths": (sum(edge.is_path for edge in real), process.path_count),
        "starts and ends": (sum(not edge.is_path for edge in real), process.start_and_end_count),
    }
    kinds = {edge.kind for edge in process.edges}
    lines = [f"Cases: {process.case_count:,}. Events: {process.event_count:,}. Paths show their count and median wait."]
    if hidden := [f"{total - shown:,} of {total:,} {what}" for what, (shown, total) in shares.items() if shown < total]:
        lines.append(f"Hidden as less frequent: {', '.join(hidden)}.")
    if slow_from < math.inf:
        lines.append(f'<font color="{_SLOW}">Red: the slowest paths, from {brief(slow_from)}.</font>')
    if "connecting" in kinds:
        lines.append("Dashed: rare, and shown only to keep an activity connected.")
    if "indirect" in kinds:
        lines.append("Dotted: by way of hidden activities.")
    title = f'<font point-size="18" color="{_INK}"><b>{escaped(printable(process.name))}</b></font>'
    return _stacked([title, *(f'<font point-size="10" color="{_MUTED}">{line}</font>' for line in lines), " "], "left")


def _stacked(rows: list[str], align: str) -> str:
    cells = "".join(f'<tr><td align="{align}">{row}</td></tr>' for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'
