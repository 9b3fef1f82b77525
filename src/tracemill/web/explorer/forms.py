"""Turns what a form of the explorer sends into a filter."""

import json
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from tracemill.analysis.process import listings
from tracemill.analysis.process.log import Log
from tracemill.errors import SettingsError
from tracemill.web.explorer.addresses import Mapping, column_keys, period_filter
from tracemill.web.explorer.measuring import Measuring

# A form sends its empty fields too.
_Optional = BeforeValidator(lambda given: given or None)
_Number = Annotated[Annotated[float, Field(gt=-1e37, lt=1e37)] | None, _Optional]
_Day = Annotated[date | None, _Optional]
# A longer variant would not fit in an address, and goes by its rank.
_MOST_VARIANT_CHARACTERS = 1500

View = Literal[
    "",
    "variants",
    "times",
    "between",
    "attributes",
    "cases",
    "open",
    "checks",
    "why",
    "compare",
    "conformance",
    "conformance/discover",
]


class FilterForm(BaseModel):
    """The fields of all the filter forms. `kind` says which of them count."""

    kind: Literal[
        "activity", "succession", "period", "duration", "variants", "values", "range",
        "keep_activities", "keep_values", "drop_values", "trim", "group", "handovers",
    ]  # fmt: skip
    view: View = ""
    activity: list[str] = []
    later: list[str] = []
    test: Literal["has", "lacks", "starts", "ends", "repeats"] = "has"
    relation: Literal["follows", "path"] = "follows"
    negate: bool = False
    first_only: bool = False
    limit: Literal["", "within", "over"] = ""
    people: Literal["", "same", "different"] = ""
    low: _Number = None
    high: _Number = None
    amount: Annotated[Annotated[float, Field(ge=0, le=1e6)] | None, _Optional] = None
    unit: Annotated[int, Field(ge=1, le=86400)] = 1
    first_day: _Day = None
    last_day: _Day = None
    variant: list[int] = []
    attribute: str = ""
    value: list[str] = []
    group: str = ""
    merge: bool = False

    def filters(self, log: Log, measuring: Measuring) -> list[Mapping]:
        """Returns the filters as mappings, to go after those of `log`."""
        if self.kind != "duration":
            return [self._filter(log)]
        unit = 0.01 if measuring.format == "percent" else self.unit
        return measuring.between(*(end and float(f"{end * unit:.15g}") for end in (self.low, self.high)))

    def _filter(self, log: Log) -> Mapping:
        negation = {"negate": True} if self.negate or self.test == "lacks" else {}
        match self.kind:
            case "activity":
                return {self.test.replace("lacks", "has"): self._chosen(self.activity, "an activity")} | negation
            case "succession":
                people = {self.people: "resource"} if self.people else {}
                pair = {self.relation: [self.activity, self.later]} | ({"first": True} if self.first_only else {})
                return pair | self._time_limit() | people | negation
            case "period":
                return period_filter(self.first_day, self.last_day)
            case "variants":
                steps = {n: listings.variant_steps(log.selection, n) for n in self._chosen(self.variant, "a variant")}
                return variants_filter(steps) | negation
            case "values":
                return self._column(log) | {"values": self._chosen(self.value, "a value")} | negation
            case "range":
                if self.low is None and self.high is None:
                    raise SettingsError("The range has no limit. Go back, and type at least one.")
                return self._column(log) | {"low": self.low, "high": self.high}
            case "keep_activities":
                kept = self._chosen(self.activity, "an activity")
                unticked = {row["activity"] for row in listings.activities(log.selection)} - set(kept)
                # Unticking a few must spare the rare activities that the form does not list.
                if 0 < len(unticked) < len(kept):
                    return {"drop_events": {"activity": sorted(unticked)}}
                return {"keep_events": {"activity": kept}}
            case "keep_values" | "drop_values":
                wanted = {self._column(log)["column"]: self._chosen(self.value, "a value")}
                return {self.kind.replace("values", "events"): wanted}
            case "trim":
                return {"trim": [self.activity, self.later]}
            case "group":
                members = {self.group.strip(): self._chosen(self.activity, "an activity")} if self.group.strip() else {}
                if not members and (self.activity or not self.merge):
                    raise SettingsError("The group has no name. Go back, and give it one.")
                return {"group": members, "merge_repeats": self.merge}
            case _:
                return {"steps": self._column(log)["column"]}

    def _column(self, log: Log) -> Mapping:
        return column_keys(self.attribute, log.selection.log)

    def _time_limit(self) -> Mapping:
        if self.amount is None:
            return {}
        return {self.limit or "within": timedelta(seconds=self.amount * self.unit)}

    @staticmethod
    def _chosen(values: list[Any], what: str) -> list[Any]:
        if not values:
            raise SettingsError(f"Nothing was chosen. Go back, and choose {what}.")
        return values


def variants_filter(steps: dict[int, list[str]]) -> Mapping:
    """Returns a filter for the variants with these ids. It names their steps where it can, since ranks change."""
    if len(json.dumps(steps)) > _MOST_VARIANT_CHARACTERS or len(steps) > 10 or not all(steps.values()):
        return {"column": "variant_id", "values": list(steps)}
    each = [{"variant": activities} for activities in steps.values()]
    return each[0] if len(each) == 1 else {"any": each}
