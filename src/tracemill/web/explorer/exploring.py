"""What every view of a log shares: the filters in its address, and the links that change them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastapi import HTTPException, Request, Response

from tracemill.pipelines.eventlog import analyses
from tracemill.pipelines.eventlog.excerpt import Excerpt
from tracemill.pipelines.eventlog.filters import Attribute, Filter
from tracemill.server.access import Visit
from tracemill.web.rendering import NotRunYetError, page, room_url
from tracemill.web.wording import PSEUDONYM, duration, number

_ALWAYS_THERE = (Attribute("events", "resource"), Attribute("events", "origin"))


@dataclass(frozen=True)
class Exploring:
    request: Request
    visit: Visit
    log: Excerpt

    def page(self, template: str, **content: Any) -> Response:
        whole = self.log.unfiltered()
        return page(
            self.request,
            self.visit,
            f"explorer/{template}.html",
            exploring=self,
            name=self.log.name,
            totals=analyses.totals(self.log),
            whole=analyses.totals(whole),
            all_activities=[row["activity"] for row in analyses.activities(whole)],
            **content,
        )

    @property
    def written(self) -> list[str]:
        return [one.written for one in self.log.filters]

    def link(self, *path: str, **query: object) -> str:
        """To a view, with the same filters."""
        return room_url(self.visit.room.name, "process", self.log.name, *path, **query, f=self.written)

    def adding(self, *parts: object) -> list[str]:
        return list(dict.fromkeys([*self.written, Filter.of(*parts).written]))

    def replacing(self, old: Filter, *new: Filter) -> list[str]:
        return [one.written for given in self.log.filters for one in (new if given == old else [given])]

    @cached_property
    def attributes(self) -> list[str]:
        """Those that cases may be grouped and filtered by. In desktop data, a person is not one of them."""
        known, settings = self.log.log.attributes, self.visit.project.settings
        names = sorted(known, key=lambda name: known[name] in _ALWAYS_THERE)
        desktops = (one for one in settings.pipelines.values() if one.type == "taskmining")
        if self.log.name not in self.visit.personal or all(one.privacy.per_person for one in desktops):
            return names
        return [name for name in names if not self._names_people(known[name])]

    def require(self, attribute: str) -> None:
        self.log.log.attribute(attribute)
        if attribute not in self.attributes:
            raise HTTPException(403, f"Desktop data is not broken down by {attribute}: `privacy.per_person` is off.")

    def _names_people(self, attribute: Attribute) -> bool:
        query = f"select {attribute.text} as value from _{attribute.table} where {attribute.text} is not null limit 100"
        sample = self.log.unfiltered().rows(query, attribute.table)
        return attribute.column == "resource" or any(PSEUDONYM.fullmatch(row["value"]) for row in sample)

    @staticmethod
    def in_words(one: Filter) -> str:
        first, last = one.arguments[0], one.arguments[-1]
        if one.kind == "duration":
            return f"Takes {_range(first and duration(first), None if last is None else duration(last), 'under')}"
        if one.kind == "between":
            least, most = (None if end is None else number(end) for end in one.arguments[1:])
            return f"{first} is {_range(least, most, 'up to')}"
        return {
            "activity": f"With {first}",
            "repeats": f"Repeats {first}",
            "starts": f"Starts with {first}",
            "ends": f"Ends with {first}",
            "path": f"{first} → {last}",
            "variant": f"Variant {first}",
            "period": f"Started {_range(first, last, 'up to')}",
            "is": f"{first} is {last or 'empty'}",
        }[one.kind]


@contextmanager
def exploring(request: Request, visit: Visit, name: str, view: str) -> Iterator[Exploring]:
    visit.pipeline(name, "eventlog")
    visit.reach([name], "page", view)
    if name not in visit.published.publications:
        raise NotRunYetError(page(request, visit, "explorer/waiting.html", name=name))
    filters = [Filter.parse(written) for written in request.query_params.getlist("f")]
    with visit.published.reading() as db:
        found = Exploring(request, visit, Excerpt(db, visit.published, name, filters, visit.project.settings.timezone))
        for one in filters:
            if one.kind in ("is", "between"):
                found.require(one.arguments[0])
        yield found


def _range(low: object, high: object, up_to: str) -> str:
    if low and high:
        return f"{low} to {high}"
    return f"from {low}" if low else f"{up_to} {high}" if high else "anything"
