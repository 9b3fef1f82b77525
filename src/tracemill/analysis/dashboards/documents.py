"""Writes a dashboard as one HTML file that loads nothing, and as plain text."""

from tracemill.analysis.dashboards import axes
from tracemill.analysis.dashboards.results import Point, Report, TileResult
from tracemill.analysis.html_files import render_file

CHART_FUNCTIONS = {
    function.__name__: function for function in (axes.value_axis, axes.round_axis, axes.label_sizes, axes.fitting_sizes)
}
"""What the templates charts.html and dashboards/tiles.html call."""

_MOST_LINES = 12


def as_html(report: Report) -> str:
    return render_file("dashboards/file.html", ("studio.css", "dashboard.css"), report=report, **CHART_FUNCTIONS)


def as_text(report: Report) -> str:
    """Returns the figures as the body of a mail. Maps and tables are left to the file."""
    head = [report.title, *(f"{name} as of {at:%Y-%m-%d %H:%M %Z}" for name, at in report.published_at.items())]
    head += [f"Cases: {'; '.join(report.filters)}"] if report.filters else []
    paragraphs = [head, report.notices, *map(_lines, report.tiles)]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def point_in_words(result: TileResult, point: Point) -> str:
    value = result.content.text or result.written(point.value)
    return f"{point.label}: {value}" if point.label else value


def _lines(result: TileResult) -> list[str]:
    content, heading = result.content, result.heading
    heading += f" ({'; '.join(result.scope)})" if result.scope else ""
    if result.problem:
        return [f"{heading}: {result.problem}"]
    if content.shape == "number":
        lines = [f"{heading}: {point_in_words(result, content.points[0])}"]
    elif content.shape == "text":
        lines = [f"{heading}: {content.text}" if heading else content.text]
    elif content.shape == "bars" and len(content.drawn) <= _MOST_LINES:
        lines = [f"{heading}:", *(f"  {point_in_words(result, point)}" for point in content.drawn)]
        lines += [f"  and {cut:,} more"] if (cut := len(content.points) - len(content.drawn)) else []
    else:
        lines = [f"{heading}: see the attached file."]
    if result.judged:
        lines.append(f"  Target {'MISSED' if result.missed else 'met'}: {result.target_in_words}")
    return lines + [f"  Warning: {warning}" for warning in result.warnings]
