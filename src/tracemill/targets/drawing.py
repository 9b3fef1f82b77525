"""A process map as SVG, laid out by the Graphviz inside PyGraphviz."""

import html
import math
import textwrap

import pygraphviz
from lxml import etree

from tracemill.targets.process_map import Activity, Edge, ProcessMap

_FONT = "Helvetica"
_INK, _MUTED, _LINE, _SLOW = "#16263a", "#566579", "#7b8ca3", "#d1432f"
_SHADES = ("#eef4fc", "#d3e3f8", "#a9c8f0", "#3b74c4", "#1d4c94")
_DARK_SHADES = _SHADES[3:]
_STYLES = {"frequent": "solid", "connecting": "dashed", "indirect": "dotted"}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
_SVG = "{http://www.w3.org/2000/svg}"


def draw_map(process: ProcessMap) -> str:
    """An `<svg>` element with no script or link. The group `activity-N` is `process.activities[N]`; so for `edge-N`."""
    slow_from = _slow_threshold(process)
    graph = pygraphviz.AGraph(directed=True, strict=False, name="map")
    graph.graph_attr.update(fontname=_FONT, label=_caption(process, slow_from), labelloc="t", labeljust="l")
    # The limits bound the time that the layout takes.
    graph.graph_attr.update(pad=0.3, nodesep=0.4, ranksep=0.3, nslimit=20, nslimit1=20)
    graph.node_attr.update(fontname=_FONT, fontsize=12, shape="box", style="rounded,filled", margin="0.18,0.08")
    graph.edge_attr.update(fontname=_FONT, fontsize=10, arrowsize=0.7)

    tooltips = {"graph0": process.name, "start": "Start", "end": "End"}
    for end, colour, rank in (("start", "#2b8a5c", "source"), ("end", _INK, "sink")):
        look = {"shape": "circle", "margin": 0.03, "width": 0.6, "fontsize": 10, "fontcolor": "white"}
        graph.add_node(end, id=end, label=end.title(), color=colour, fillcolor=colour, **look)
        graph.add_subgraph([end], name=f"{end}-rank", rank=rank)
    # Numbered, so that users' text is never a name in Graphviz.
    ids: dict[str | None, str] = {}
    for number, activity in enumerate(process.activities):
        ids[activity.name] = node = f"activity-{number}"
        graph.add_node(node, id=node, **_activity_look(activity, process.activities[0].count))
        tooltips[node] = f"{activity.name}: {activity.count:,} events in {activity.case_count:,} cases"
    busiest = max((edge.count for edge in process.edges), default=0) or 1
    for number, edge in enumerate(process.edges):
        source, target = ids.get(edge.source, "start"), ids.get(edge.target, "end")
        graph.add_edge(source, target, id=f"edge-{number}", **_edge_look(edge, busiest, slow_from))
        tooltips[f"edge-{number}"] = f"{edge.source or 'Start'} → {edge.target or 'End'}"

    svg = etree.fromstring(graph.draw(format="svg", prog="dot"), etree.XMLParser(remove_comments=True))
    for group in svg.iter(f"{_SVG}g"):
        for title in group.findall(f"{_SVG}title"):
            title.text = _printable(tooltips[group.get("id", "")])
    return etree.tostring(svg, encoding="unicode")


def _activity_look(activity: Activity, most: int) -> dict[str, object]:
    shade = _SHADES[min(len(_SHADES) * activity.count // most, len(_SHADES) - 1)]
    lines = textwrap.wrap(_printable(activity.name[:200]), 26, max_lines=3, placeholder="…") or [" "]
    name = "<br/>".join(map(_escaped, lines))
    return {
        "label": f'<<b>{name}</b><br/><font point-size="10">{activity.count:,}</font>>',
        "fillcolor": shade,
        "color": shade if shade in _DARK_SHADES else "#8fb0dc",
        "fontcolor": "white" if shade in _DARK_SHADES else _INK,
    }


def _edge_look(edge: Edge, busiest: int, slow_from: float) -> dict[str, object]:
    share = edge.count / busiest
    is_slow = (edge.median_seconds or 0) >= slow_from
    label = f"  {edge.count:,}\\l" if edge.count else ""
    if edge.median_seconds is not None:
        label += f"  {_duration(edge.median_seconds)}\\l"
    return {
        "label": label,
        "style": _STYLES[edge.kind],
        "penwidth": round(0.8 + 5 * share**0.7, 2),
        # Heavy edges come out short and straight, so the main flow reads from top to bottom.
        "weight": 1 + round(30 * share),
        "color": _SLOW if is_slow else _LINE,
        "fontcolor": _SLOW if is_slow else _MUTED,
    }


def _slow_threshold(process: ProcessMap) -> float:
    """The median wait from which a path is slow: it is in the slowest fifth, and slower than the middle one."""
    waits = sorted(edge.median_seconds for edge in process.edges if edge.median_seconds is not None)
    slowest = waits[len(waits) * 4 // 5 :]
    return next((wait for wait in slowest if wait > waits[(len(waits) - 1) // 2]), math.inf)


def _caption(process: ProcessMap, slow_from: float) -> str:
    hidden_activities = process.activity_count - len(process.activities)
    hidden_paths = process.path_count - sum(edge.is_path for edge in process.edges)
    kinds = {edge.kind for edge in process.edges}
    lines = [f"Cases: {process.case_count:,}. Events: {process.event_count:,}. Paths show their count and median wait."]
    if hidden_activities or hidden_paths:
        lines.append(
            f"Hidden as less frequent: {hidden_activities:,} of {process.activity_count:,} activities, "
            f"{hidden_paths:,} of {process.path_count:,} paths."
        )
    if slow_from < math.inf:
        lines.append(f'<font color="{_SLOW}">Red: the slowest paths, from {_duration(slow_from)}.</font>')
    if "connecting" in kinds:
        lines.append("Dashed: rare, and shown only to keep an activity connected.")
    if "indirect" in kinds:
        lines.append("Dotted: by way of hidden activities.")
    title = f'<font point-size="18" color="{_INK}"><b>{_escaped(_printable(process.name))}</b></font>'
    rows = [title, *(f'<font point-size="10" color="{_MUTED}">{line}</font>' for line in lines), " "]
    cells = "".join(f'<tr><td align="left">{row}</td></tr>' for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'


def _duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("s", 1))
    return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " if c.isspace() else "\N{REPLACEMENT CHARACTER}" for c in text)


def _escaped(text: str) -> str:
    """Graphviz reads `\\N` and its like as placeholders, even in an HTML label."""
    return html.escape(text).replace("\\", "\\\\")
