"""Compares filters with a log, so that a misspelt name is an error and not an empty result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from tracemill.analysis.process import filters as f
from tracemill.analysis.process.conformance import published_model
from tracemill.analysis.process.event_changes import EMPTY_STEP
from tracemill.analysis.process.published import PublishedLog
from tracemill.errors import SettingsError, suggestion

# Finding the nearest name is slow, and a log of window titles can have a million.
_MOST_SUGGESTED = 5000


def mismatches(log: PublishedLog, filters: Sequence[f.Filter], *, skip: int = 0) -> list[str]:
    """Describes what the filters expect of the log's data and do not find. The first `skip` are known to fit.

    A filter that cannot be applied at all, such as one on a column that is not there, raises SettingsError.
    """
    found: list[str] = []
    activities = _Activities(log)
    for number, spec in enumerate(filters):
        if number >= skip:
            found += _column_mismatches(log, spec)
            found += [
                activities.missing(name) for name in dict.fromkeys(spec.activities()) if name not in activities.known
            ]
        activities.follow(spec)
    return found


def names_desktop_data(log: PublishedLog, filters: Sequence[f.Filter]) -> bool:
    """Returns whether saved filters ask for something that a log lacks without its desktop data.

    Such filters would count no case, which is not their true result, and their words could name a person.
    """
    if log.without_desktops is None:
        return False
    activities = _Activities(log)
    for spec in filters:
        is_harmless = isinstance(spec, f.DropEvents) and set(map(str.lower, spec.wanted)) == {"activity"}
        if not is_harmless and (_lacks_a_value(log, spec) or any(n not in activities.known for n in spec.activities())):
            return True
        activities.follow(spec)
    return False


def _lacks_a_value(log: PublishedLog, spec: f.Filter) -> bool:
    match spec:
        case f.AnyOf():
            return any(_lacks_a_value(log, alternative) for alternative in spec.any)
        case f.Deviation():
            return any(_deviation_mismatches(log, spec))
        case f.Column():
            wanted = [(log.column(spec.column, spec.of), spec.values or ())]
        case f.KeepEvents() | f.DropEvents():
            wanted = [(log.column(name, "events"), values) for name, values in spec.wanted.items()]
        case _:
            return False
    return any(
        not len(log.select(f"select 1 from {log.scan('events')} where {column.is_one_of([value])} limit 1"))
        for column, values in wanted
        if column.table == "events" and column.is_text and column.name not in ("activity", "previous_activity")
        for value in filter(None, values)
    )


class _Activities:
    """The names that an event can have, as `group` and `steps` change them."""

    def __init__(self, log: PublishedLog) -> None:
        self._log = log
        self._column = "activity"
        self._grouped_into: dict[str, str] = {}

    @cached_property
    def known(self) -> dict[str, None]:
        """The activities that exist at this point in the filters, most frequent first."""
        values = self._log.values(self._log.column(self._column, "events"))
        return dict.fromkeys(value or EMPTY_STEP for value in values)

    def follow(self, spec: f.Filter) -> None:
        if isinstance(spec, f.Steps) and spec.steps.lower() not in ("activity", "previous_activity"):
            self._column, self._grouped_into = spec.steps, {}
            vars(self).pop("known", None)
        elif isinstance(spec, f.Group):
            renamed = {member: group for group, members in spec.group.items() for member in members}
            self.known = dict.fromkeys(renamed.get(name, name) for name in self.known)
            self._grouped_into |= renamed

    def missing(self, name: str) -> str:
        if name in self._grouped_into:
            return f"An earlier filter has put {name!r} into the group {self._grouped_into[name]!r}. Name that group."
        hint = suggestion(name, islice(self.known, _MOST_SUGGESTED))
        if self._column != "activity":
            return f"After `steps: {self._column}`, the log {self._log.name} has no step {name!r}. {hint}"
        return f"The log {self._log.name} has no activity {name!r}. {hint}"


def _column_mismatches(log: PublishedLog, spec: f.Filter) -> Iterator[str]:
    match spec:
        case f.AnyOf():
            for alternative in spec.any:
                yield from _column_mismatches(log, alternative)
        case f.Column(values=values) if values:
            log.usable_column(spec.column, spec.of).part(spec.part).is_one_of(values)
        case f.Column():
            column = log.usable_column(spec.column, spec.of).part(spec.part)
            if column.is_text and (other := log.non_number(column)):
                problem = (
                    f"The column {column.name!r} holds text that is not a number, such as {other[:100]!r}, and so has "
                    "no range. Filter it with `values`, or give it a type under `types` where it is extracted."
                )
                if any(isinstance(end, str) for end in (spec.low, spec.high, spec.at_most)):
                    raise SettingsError(problem)
                yield problem
            column.is_in_range(spec)
        case f.KeepEvents() | f.DropEvents():
            for name, wanted in spec.wanted.items():
                log.usable_column(name, "events").is_one_of(wanted)
        case f.Deviation():
            yield from _deviation_mismatches(log, spec)
        case f.Steps():
            log.usable_column(spec.steps, "events")
        case f.Succession():
            for name in filter(None, (spec.same, spec.different)):
                log.column(name, "events")


def _deviation_mismatches(log: PublishedLog, spec: f.Deviation) -> Iterator[str]:
    published_model.require_model(log)
    rows = published_model.label_rows(log)
    known = dict.fromkeys(name for row in rows for name in (row.activity, row.label) if name)
    # A step that has a single activity goes by that activity's name.
    steps = Counter(row.element_id for row in rows)
    renamed = {row.label: row.activity for row in rows if row.activity and steps[row.element_id] == 1}
    activities = {row.activity for row in rows}
    for name in spec.deviation:
        if name in renamed and name not in activities:
            yield f"The log {log.name} calls the step {name!r} of its model {renamed[name]!r}. Name that activity."
        elif name not in known:
            hint = suggestion(name, islice(known, _MOST_SUGGESTED))
            yield f"Neither the log {log.name} nor its model has an activity {name!r}. {hint}"
    if spec.step and spec.step not in {*steps, *published_model.withheld_steps(log)}:
        yield f"The model of {log.name} has no step with the id {spec.step!r}. Leave `step` out."
