"""What the editor shows of the rules, and of the one that is being written, on the latest events."""

from dataclasses import dataclass

from tracemill import duck
from tracemill.analysis.desktop.preview import ALIKE, BUSINESS_EVENTS, TASKS, UNLABELLED, sample
from tracemill.analysis.desktop.recorder_gaps import RecorderGap, lack_for
from tracemill.analysis.desktop.totals import Row
from tracemill.duck import quote_literal
from tracemill.pipelines.taskmining.columns import LABELS
from tracemill.pipelines.taskmining.rules.conditions import Predicate
from tracemill.pipelines.taskmining.rules.settings import BusinessEvent, Label, Rules, Task, id_of
from tracemill.store.snapshot import Snapshot

Rule = Label | Task | BusinessEvent

_WINDOWS_SHOWN = 6
_UNLABELLED_SHOWN = 12
_VALUES_OFFERED = 100
_OFFERED = (*LABELS, "EventType", "ProcessName", "ActiveWindow", "DomainName", "TargetElementName", "KeyboardCommand")


@dataclass(frozen=True)
class Matches:
    """The events in which one condition holds."""

    events: int
    named: int
    """How many of them get a name from the label. For other rules, it is all of them."""
    overruled: int
    """How many of them an earlier label names differently."""
    windows: list[Row]
    """The windows of the `named` events."""
    gap: RecorderGap | None


@dataclass(frozen=True, kw_only=True)
class Trial:
    events: int
    labelled_share: float | None
    """The share of the active time that is spent on a named screen."""
    unlabelled: list[Row]
    label_events: list[int]
    """For each label, the events that get a name from it."""
    label_matches: list[int]
    """For each label, the events that meet its condition, although an earlier label may name them."""
    tasks: dict[str, Row]
    business_events: dict[str, Row]
    values: dict[str, list[str]]
    """The most frequent values of the columns that rules usually test."""
    matches: dict[str, Matches]
    """The matches of the rule that is being edited, under `when`, `start` or `end`."""
    attributes: list[Row]


def try_out(
    pipeline: str, rules: Rules, zone: str, published: Snapshot, rule: Rule | None = None, name: str = ""
) -> Trial:
    """Tries the rules on the latest events. `rule` is the one being edited, and `name` is its name among `rules`."""
    with sample(pipeline, rules, zone, published) as db:
        share = "sum(ActiveSeconds * (Screen is not null)::int) / nullif(sum(ActiveSeconds), 0)"
        winners = _winners(rules)
        named = ", ".join(f"count(*) filter ({number} in __winners)" for number in range(len(rules.labels)))
        matching = ", ".join(f"count(*) filter ({label.when.sql})" for label in rules.labels)
        (whole,) = duck.rows(
            db,
            f"""select count(*) as events, {share} as labelled_share, [{named}]::bigint[] as label_events,
                [{matching}]::bigint[] as label_matches
            from (select *, {winners} as __winners from events)""",
        )
        wins = next((f"{n} in {winners}" for n, label in enumerate(rules.labels) if label is rule), "true")
        conditions = {key: value for key, value in rule or () if isinstance(value, Predicate)}
        return Trial(
            **whole,
            unlabelled=_unlabelled(db),
            tasks={row["Task"]: row for row in duck.rows(db, TASKS)},
            business_events={row["BusinessEvent"]: row for row in duck.rows(db, BUSINESS_EVENTS)},
            values={column: _frequent(db, column) for column in _OFFERED},
            matches={key: _matches(db, condition, rule, wins) for key, condition in conditions.items()},
            attributes=_attributes(db, name) if isinstance(rule, BusinessEvent) else [],
        )


def _winners(rules: Rules) -> str:
    """Returns SQL for a list: the numbers of the labels that give an event its application, screen and document."""
    cases = (
        " ".join(f"when {label.when.sql} then {n}" for n, label in enumerate(rules.labels) if label.value(column))
        for column in LABELS
    )
    return f"[{', '.join(f'case {whens} else -1 end' if whens else '-1' for whens in cases)}]"


def _unlabelled(db: duck.Connection) -> list[Row]:
    """Returns the largest windows that have no screen, with the `Processes` and `Domains` that cover their events."""
    covering = "if(bool_and(coalesce({0}, '') <> '') and count(distinct {0}) <= 10, list_sort(list(distinct {0})), [])"
    return duck.rows(
        db,
        f"""with largest as ({UNLABELLED} limit {_UNLABELLED_SHOWN}),
        places as (
            select Application, min(ActiveWindow) as Example, {covering.format("ProcessName")} as Processes,
                {covering.format("DomainName")} as Domains
            from events where Screen is null group by Application, {ALIKE}
        )
        select largest.*, Processes, Domains from largest join places
            on largest.Application is not distinct from places.Application
            and largest.Example is not distinct from places.Example
        order by ActiveSeconds desc, Events desc, 1, 2""",
    )


def _frequent(db: duck.Connection, column: str) -> list[str]:
    query = f"select {column} from events where {column} <> '' group by all order by count(*) desc, 1"
    return [value for (value,) in db.sql(f"{query} limit {_VALUES_OFFERED}").fetchall()]


def _matches(db: duck.Connection, condition: Predicate, rule: Rule | None, wins: str) -> Matches:
    names = {label: value for label in LABELS if isinstance(rule, Label) and (value := rule.value(label))}
    overruled = " or ".join(f"{label} <> {quote_literal(value)}" for label, value in names.items()) or "false"
    held = f"from events where {condition.sql}"
    figures = f"count(*) as events, count(*) filter ({wins}) as named, count(*) filter ({overruled}) as overruled"
    (counts,) = duck.rows(db, f"select {figures} {held}")
    windows = duck.rows(
        db,
        f"""select min(ActiveWindow) as Example, Application, Screen, count(distinct ActiveWindow) as Titles,
            count(*) as Events
        {held} and {wins} group by {ALIKE}, Application, Screen
        order by Events desc, 1, 2, 3 limit {_WINDOWS_SHOWN}""",
    )
    return Matches(**counts, windows=windows, gap=None if counts["events"] else lack_for(db, "events", [condition]))


def _attributes(db: duck.Connection, business_event: str) -> list[Row]:
    return duck.rows(
        db,
        f"""select Name, count(*) as Found, min(distinct Value, 3) as Examples
        from Business_Event_Object_Attributes join Business_Event_Instances using (InstanceId)
        where BusinessEventId = {id_of(business_event)} group by Name""",
    )
