"""The views of a log by name, as `tracemill analyze` and the HTTP API offer them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from tracemill.analysis.process.breakdown import breakdown
from tracemill.analysis.process.filters import filters_from_json
from tracemill.analysis.process.listings import TABLES
from tracemill.analysis.process.log import Log
from tracemill.errors import SettingsError, suggestion
from tracemill.store import sql_sandbox

VIEWS = (*TABLES, "breakdown", "time_between", "compare", "explain", "ranked_deviations", "map")
_VIEW_OF_OPTION = {
    "by": "breakdown",
    "figure": "breakdown",
    "from": "time_between",
    "to": "time_between",
    "against": "compare",
    "outcome": "explain",
}


@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    """The options of the views that take some, as text from a command line or an address."""

    by: Sequence[str] = ()
    figure: Sequence[str] = ()
    """Each is NAME=AGGREGATE."""
    source: Sequence[str] = ()
    target: Sequence[str] = ()
    against: Sequence[str] = ()
    """The other side's filters, as JSON. With none, the other side is the whole log."""
    outcome: Sequence[str] = ()
    """The filters of the cases to explain, as JSON."""

    def check(self, view: str) -> None:
        if view not in VIEWS:
            raise SettingsError(f"There is no view {view!r}. {suggestion(view, VIEWS)}")
        given = {
            "by": self.by,
            "figure": self.figure,
            "from": self.source,
            "to": self.target,
            "against": self.against,
            "outcome": self.outcome,
        }
        for option, its_view in _VIEW_OF_OPTION.items():
            if given[option] and view != its_view:
                raise SettingsError(f"`{option}` goes with the view {its_view}, not with {view}. Leave it out.")
        if view == "time_between" and not (self.source and self.target):
            raise SettingsError("The view time_between needs two activities. Give `from` and `to`.")

    def figures(self) -> dict[str, str]:
        figures: dict[str, str] = {}
        for written in self.figure:
            name, _, aggregate = map(str.strip, written.partition("="))
            if not (name and aggregate) or "(" in name or name in figures:
                raise SettingsError(f"Give the figure {written!r} a name of its own, as in value=sum(amount).")
            figures[name] = aggregate
        return figures


@contextmanager
def stream_view(
    log: Log, view: str, options: ViewOptions, limits: sql_sandbox.Limits | None = None
) -> Iterator[pa.RecordBatchReader]:
    """Yields any view but the map, which is a picture. `limits` is for a caller whose figures are not trusted."""
    options.check(view)
    if view == "breakdown":
        yield breakdown(log.selection, options.by, options.figures(), limits).to_reader()
    elif view == "time_between":
        yield log.time_between(options.source, options.target).to_reader()
    elif view == "compare":
        yield log.compare(log.unfiltered().filter(*filters_from_json(options.against))).to_reader()
    elif view == "explain":
        yield log.explain(*filters_from_json(options.outcome)).to_reader()
    elif view == "ranked_deviations":
        yield log.ranked_deviations().to_reader()
    else:
        with log.stream(view) as batches:
            yield batches
