"""What every view of a log shares: the filters in its address, and the links that change them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from fastapi import Request, Response

from tracemill.analysis.process import aggregates, descriptions, listings
from tracemill.analysis.process.columns import LogColumn
from tracemill.analysis.process.filters import AnyOf, CaseFilter, Filter, FilterLike, Pair, validate_filter
from tracemill.analysis.process.log import Log
from tracemill.analysis.process.selection import Row, Selection
from tracemill.analysis.process.timing import OPEN
from tracemill.errors import SettingsError
from tracemill.server.access import RequestContext
from tracemill.web.explorer import addresses, forms
from tracemill.web.explorer.measuring import Measuring
from tracemill.web.rendering import NotRunYetError, page, room_url

Written = list[str]
"""Filters as an address has them."""


@dataclass(frozen=True)
class Chip:
    """One filter in the row above a view, with the filters that each of its links leads to."""

    words: list[str]
    """The filter's alternatives, which are shown with "or" between them."""
    negated: bool
    changes_events: bool
    removed: Written
    inverted: Written | None
    connective: str | None
    """What joins it to the chip before: "and", or "then" where their order matters."""
    joined_by_or: Written | None
    split_by_and: Written | None


class ExplorerPage:
    """One request for a view of a log. The templates have it as `explorer`."""

    period_filter = staticmethod(addresses.period_filter)
    variants_filter = staticmethod(forms.variants_filter)
    open_filter = OPEN

    def __init__(self, request: Request, context: RequestContext, name: str, view: str) -> None:
        context.pipeline(name, "eventlog")
        context.visibility.authorize_log(name, "page", view)
        if name not in context.published.publications:
            raise NotRunYetError(page(request, context, "explorer/waiting.html", name=name))
        self._request = request
        self._context = context
        given = request.query_params
        if given.get("desktops", "without") != "without":
            raise SettingsError("In the address, `desktops` can only be without.")
        context.visibility.using_log(name, self._read_address, without_desktops="desktops" in given)

    def _read_address(self, opened: Log) -> None:
        """Raises PerPersonError if the address singles out people, and the log does not allow that."""
        log, given = opened.selection.log, self._request.query_params
        self.measuring = Measuring.in_address(given, log)
        self.whole = Log(Selection(log, (), self.measuring.timing))
        filters = addresses.filters_in_address(given.getlist("f"), log)
        # An address is a saved filter, and may be older than the data.
        self.log, self.problems = self.whole.filter_leniently(*filters) if filters else (self.whole, [])
        self.filters = self.log.selection.filters
        self.written: Written = _written(self.filters)
        self.problems += self.measuring.problems
        # The filters that are held for a comparison.
        self.held = addresses.filters_in_address(given.getlist("held"), log) if "held" in given else None
        if log.hides_people:
            self.whole.filter_leniently(*self.held or ())
            grouped_by = {given.get("by"), given.get("attribute"), given.get("split", "").removeprefix("column:")}
            for column in (*log.case_attributes, *log.event_attributes):
                if addresses.attribute_label(column.table, column.name, log) in grouped_by:
                    log.usable_column(column.name, column.table)

    @property
    def can_choose_desktops(self) -> bool:
        """Whether the account may see the log both with and without its desktop data."""
        visibility = self._context.visibility
        return visibility.sees_personal_data and visibility.can_leave_out_desktops(self.log.name)

    @property
    def selection(self) -> Selection:
        return self.log.selection

    def render(self, template: str, **content: Any) -> Response:
        return page(
            self._request,
            self._context,
            f"explorer/{template}.html",
            explorer=self,
            measuring=self.measuring,
            aggregates=aggregates,
            kpis=self.selection.log.kpis,
            name=self.log.name,
            whole=listings.totals(self.whole.selection),
            **content,
        )

    def render_view(self, template: str, **content: Any) -> Response:
        """Like `render`, for a template that extends explorer/frame.html."""
        return self.render(template, totals=listings.totals(self.selection), **content)

    def link(self, *path: str, **query: object) -> str:
        """Returns the address of a view, with the same filters unless `f` gives others."""
        return room_url(self._context.room.name, "process", self.log.name, *path, **self.parameters | query)

    @property
    def parameters(self) -> dict[str, object]:
        """What every link and form carries from one view to the next."""
        desktops = {"desktops": "without"} if "desktops" in self._request.query_params else {}
        return {"f": self.written, **self.measuring.parameters, "held": _written(self.held or ()), **desktops}

    def other_parameters(self, *names: str) -> list[tuple[str, str]]:
        """Returns the parameters of this page's address, without the named ones."""
        return [(name, value) for name, value in self._request.query_params.multi_items() if name not in names]

    def adding(self, *added: FilterLike, negate: bool = False) -> Written:
        """Returns the filters with more after them. One that is in force already is not repeated."""
        written = list(self.written)
        in_force = written[len(written) - len(self.last_case_filters) :] or written[-1:]
        for parsed in map(validate_filter, added):
            one = (parsed.inverted() if negate and isinstance(parsed, CaseFilter) else parsed).as_json()
            written += [] if one in in_force else [one]
        return written

    @staticmethod
    def writing(*filters: FilterLike) -> Written:
        return _written(list(map(validate_filter, filters)))

    @staticmethod
    def mappings(filters: Sequence[Filter]) -> list[addresses.Mapping]:
        return [spec.as_mapping() for spec in filters]

    def in_words(self, filters: Sequence[Filter]) -> str:
        return " and ".join(descriptions.describe(spec, self.selection.log.kpis) for spec in filters) or "All cases"

    def clauses(self, filters: Sequence[Filter]) -> str:
        """Returns the words that follow "cases" in a sentence about those that pass the filters."""
        return " and ".join(descriptions.clause(spec, self.selection.log.kpis) for spec in filters)

    def tile(self, title: str, *added: FilterLike, **keys: object) -> addresses.Mapping:
        """Returns a dashboard's tile on this log, under these filters and the added ones."""
        filters = [json.loads(written) for written in self.adding(*added)]
        return {"title": title[:300], **keys, "log": self.log.name} | ({"filters": filters} if filters else {})

    def measured_tile(self, title: str, **keys: object) -> addresses.Mapping:
        """Like `tile`, for a figure on the chosen measure. Its filters and its title say which cases count."""
        measuring = self.measuring
        title += " of closed cases" * measuring.timing.closed_only + (f" by {keys['by']}" if "by" in keys else "")
        return self.tile(title, *measuring.measured_cases, **keys, format=measuring.format)

    @cached_property
    def last_case_filters(self) -> dict[str, tuple[Filter, ...]]:
        """The last filter, the last two and so on, under keys such as `last:2`, while they keep whole cases."""
        count = len(list(takewhile(lambda spec: isinstance(spec, CaseFilter), reversed(self.filters))))
        return {f"last:{n}": self.filters[-n:] for n in range(1, count + 1)}

    @property
    def changes_events(self) -> bool:
        return len(self.last_case_filters) < len(self.filters)

    @cached_property
    def measured_counts(self) -> Row:
        return listings.measured_counts(self.selection)

    def pair(self, source: str, target: str) -> Pair:
        """Returns two activities from the address. The page warns of one that the log does not have."""
        self.problems += self.log.filter_leniently({"follows": [source, target]})[1]
        return (source,), (target,)

    def starting_with(self, added: FilterLike) -> Written:
        """Returns the filters with `added` first, for a filter that refers to the events as they are published."""
        return list(dict.fromkeys([validate_filter(added).as_json(), *self.written]))

    @cached_property
    def activities(self) -> list[str]:
        """The most frequent activities that are left under the filters."""
        return [row["activity"] for row in listings.activities(self.selection)]

    @cached_property
    def colours(self) -> dict[str, int]:
        """A number for each activity, which stays the same under most filters."""
        published = [row["activity"] for row in listings.activities(self.whole.selection)]
        return {name: number for number, name in enumerate(dict.fromkeys([*published, *self.activities]))}

    @cached_property
    def attributes(self) -> dict[str, LogColumn]:
        """The columns that cases may be grouped and filtered by, under their labels."""
        log = self.selection.log
        allowed = filter(log.may_group_by, (*log.case_attributes, *log.event_attributes))
        return {addresses.attribute_label(column.table, column.name, log): column for column in allowed}

    @cached_property
    def offered_attributes(self) -> dict[str, LogColumn]:
        """The `attributes`, and those that name people, which can be used once the desktop data is left out."""
        if not (self.selection.log.hides_people and self.can_choose_desktops):
            return self.attributes
        log = self._context.visibility.open_log(self.log.name, without_desktops=True).selection.log
        columns = (*log.case_attributes, *log.event_attributes)
        return self.attributes | {addresses.attribute_label(one.table, one.name, log): one for one in columns}

    def column_keys(self, label: str) -> addresses.Mapping:
        return addresses.column_keys(label, self.selection.log)

    @property
    def chips(self) -> list[Chip]:
        return [self._chip(number) for number in range(len(self.filters))]

    def _chip(self, number: int) -> Chip:
        spec, before, after = self.filters[number], self.filters[:number], self.filters[number + 1 :]
        previous = before[-1] if before else None
        case_filter = spec if isinstance(spec, CaseFilter) else None
        either = _either(previous, spec) if isinstance(previous, CaseFilter) and case_filter else None
        can_split = isinstance(spec, AnyOf) and not spec.negate
        return Chip(
            words=descriptions.alternatives(spec, self.selection.log.kpis),
            negated=bool(case_filter and case_filter.negate),
            changes_events=case_filter is None,
            removed=_written([*before, *after]),
            inverted=_written([*before, case_filter.inverted(), *after]) if case_filter else None,
            connective=None
            if previous is None
            else "and"
            if isinstance(previous, CaseFilter) and case_filter
            else "then",
            joined_by_or=_written([*before[:-1], either, *after]) if either else None,
            split_by_and=_written([*before, *spec.any, *after]) if isinstance(spec, AnyOf) and can_split else None,
        )


def _either(*filters: Filter) -> Filter | None:
    """Returns one filter for the cases that pass any of these, or None where `any` cannot say that."""
    if any(isinstance(spec, AnyOf) and spec.negate for spec in filters):
        return None
    return validate_filter(
        {"any": [each for spec in filters for each in (spec.any if isinstance(spec, AnyOf) else [spec])]}
    )


def _written(filters: Sequence[Filter]) -> Written:
    return [spec.as_json() for spec in filters]
