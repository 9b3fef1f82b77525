"""Calendars, open cases, measures and checks, against plain Python on a log with ties and clock changes."""

import json
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from tests.pipelines import plain_kpis as plain
from tests.pipelines.plain_kpis import STEP, Event
from tests.scratch import Scratch
from tracemill.errors import SettingsError
from tracemill.pipelines.calendars import Calendar
from tracemill.pipelines.eventlog import tables
from tracemill.pipelines.eventlog.kpis.working_time import working_days

CALENDARS = {
    "office": {"hours": {"Mon-Fri": ["08:00-12:00", "13:00-17:00"]}, "holidays": "de-by", "closed": "2024-10-25"},
    "night": {"hours": {"thu-sat": ["22:00-06:00", "23:00-23:30"]}, "closed": ["2024-03-29"]},
}
SPANS = {
    "plain": {"from": "A", "to": "B"},
    "again": {"from": "A", "to": "A", "calendar": "office"},
    "to_last": {"from": ["A", "C"], "to": {"last": "B"}, "calendar": "night"},
    "from_last": {"from": {"last": "A"}, "to": ["B", "D"]},
}
MEASURES = SPANS | {
    "bs": {"count": "B"},
    "spent": {"events": "sum(cost::int) filter (activity = 'A' and not automated) -- by hand"},
    "costly": {"sql": "spent > 10 * bs"},
}
CHECKS = {
    "always": {"always": "C"},
    "never": {"never": ["C", "D"]},
    "once": {"activity": "A", "at_most": 1},
    "twice": {"activity": "B", "at_least": 2, "at_most": 2},
    "before": {"activity": "B", "preceded_by": "A"},
    "just_before": {"activity": "B", "preceded_by": ["A", "B"], "within": "1h", "calendar": "night"},
    "after": {"activity": "A", "followed_by": "B"},
    "soon": {"activity": "A", "followed_by": "B", "within": "24h"},
    "soon_at_work": {"activity": "A", "followed_by": "B", "within": "8h", "calendar": "office"},
    "four_eyes": {"activities": ["A", ["B", "C"]], "different": "resource"},
    "two_approvers": {"activities": ["B", "B"], "different": "resource"},
    "if_costly": {"always": "C", "where": "costly"},
}
SETTINGS = {"calendar": "office", "closed_by": "D", "rework": ["C"], "automated": "resource like 'bot%'"}


def generated():
    chance, cases = random.Random(3), {}
    for number in range(150):
        time, events = chance.choice([datetime(2024, 3, 27, tzinfo=UTC), datetime(2024, 10, 23, tzinfo=UTC)]), []
        for _ in range(chance.randint(1, 7)):
            time += STEP * chance.choice([0, 0, 1, 2, 15, 48, 48, 71])
            events.append(Event(chance.choice("AABBCD"), time, chance.choice(["bot1", "r1", "r2", None]), number % 30))
        cases[f"c{number}"] = events
    newest = max(event.time for events in cases.values() for event in events)
    # Open cases that are still within a limit, exactly at it, and past it.
    return cases | {f"late{n}": [Event("A", newest - timedelta(hours=n), "r1", 1)] for n in (1, 24, 25, 240)}, newest


CASES, AS_OF = generated()


def configure(scratch, cases, *, calendars=CALENDARS, **settings):
    rows = (f"{id},{e.activity},{e.time},{e.resource or ''},{e.cost}" for id, events in cases.items() for e in events)
    scratch.write("log.csv", "\n".join(["id,step,done,who,cost", *rows]))
    entry = {"table": "raw.log", "case": "id", "activity": "step", "time": "done", "resource": "who"}
    pipelines = {
        "raw": {"type": "extract", "source": "here", "tables": {"log": {"from": "log.csv"}}},
        "flow": {"type": "eventlog", "events": [entry | {"attributes": ["cost"]}], **settings},
    }
    top = {"timezone": "Europe/Berlin", "calendars": calendars, "sources": {"here": {"type": "files", "path": "."}}}
    scratch.configure(json.dumps(top | {"pipelines": pipelines}, indent=1))


@pytest.fixture(scope="module", params=["whole", "in parts"])
def log(request, tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("kpis"))
    configure(scratch, CASES, measures=MEASURES, checks=CHECKS | {"own": {"sql": "not costly"}}, **SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "in parts":
            patch.setattr(tables, "parts_needed", lambda *_: 2)
        scratch.run()
    with scratch.open() as project:
        yield project.log("flow")


def by_case(table, *columns):
    return {row["case_id"]: tuple(row[column] for column in columns) for row in table.to_pylist()}


def is_open(events):
    return all(event.activity != "D" for event in events)


def check_working_time(log, cases):
    assert by_case(log.cases(), "working_seconds") == {
        id: (plain.seconds(events[0].time, events[-1].time, "office"),) for id, events in cases.items()
    }
    assert log.events()["working_wait_seconds"].to_pylist() == [
        wait
        for id in sorted(cases)
        for wait in (None, *(plain.seconds(a.time, b.time, "office") for a, b in pairwise(cases[id])))
    ]


def test_working_time_is_that_of_the_events_that_are_left(log):
    check_working_time(log, CASES)
    without = log.filter({"drop_events": {"activity": "A"}})
    left = {id: kept for id, events in CASES.items() if (kept := [e for e in events if e.activity != "A"])}
    check_working_time(without, left)
    assert by_case(without.cases(), "plain", "once").items() <= by_case(log.cases(), "plain", "once").items()


def test_spans(log):
    assert by_case(log.cases(), *SPANS) == {
        id: tuple(plain.span(events, measure) for measure in SPANS.values()) for id, events in CASES.items()
    }


def costly(events):
    by_hand = [event.cost for event in events if event.activity == "A" and event.resource != "bot1"]
    return sum(by_hand) > 10 * sum(event.activity == "B" for event in events) if by_hand else None


def test_open_cases_rework_automation_and_formulas(log):
    def rework(events):
        return sum(e.activity == "C" or e.activity in [x.activity for x in events[:n]] for n, e in enumerate(events))

    assert by_case(log.cases(), "is_open", "age_seconds", "rework_count", "automated_share", "costly") == {
        id: (
            is_open(events),
            (AS_OF - events[0].time).total_seconds() if is_open(events) else None,
            rework(events),
            pytest.approx(sum(event.resource == "bot1" for event in events) / len(events)),
            costly(events),
        )
        for id, events in CASES.items()
    }
    for same in (log, log.filter({"column": "event_count", "low": 1})):
        assert same.totals()["rework_case_count"].to_pylist() == [sum(rework(events) > 0 for events in CASES.values())]
        (step,) = [row for row in same.activities().to_pylist() if row["activity"] == "C"]
        assert step["rework_case_count"] == step["case_count"]


@pytest.mark.parametrize("name", CHECKS)
def test_checks_and_their_violations(log, name):
    check, found = CHECKS[name], defaultdict(list)
    expected = {
        id: plain.judge(events, check, is_open(events), AS_OF) if "where" not in check or costly(events) else (None, [])
        for id, events in CASES.items()
    }
    for row in log.violations().to_pylist():
        if row["check_name"] == name:
            found[row["case_id"]].append(row["seq"])
    assert {id: (state, found[id]) for id, (state,) in by_case(log.cases(), name).items()} == expected
    assert {"met", "violated"} <= {state for state, _ in expected.values()}


def test_a_check_in_sql_is_pending_while_it_is_null(log):
    states = {False: "met", True: "violated", None: "pending"}
    assert by_case(log.cases(), "own") == {id: (states[costly(events)],) for id, events in CASES.items()}
    assert log.violations()["check_name"].to_pylist().count("own") == sum(bool(costly(one)) for one in CASES.values())


def test_a_violation_says_what_happened(log):
    reasons = log.filter({"column": "case_id", "values": ["late25"]}).violations()["reason"].to_pylist()
    assert "A was not followed by B" in reasons
    assert {
        "C did not happen",
        "A happened more than once",
        "B came 1.5 d after A, and the limit is 1d",
        "B has the same resource as A",
    } <= set(log.violations()["reason"].to_pylist())


@pytest.mark.parametrize(
    ("hours", "zone", "first_day", "expected"),
    [
        # The clocks skip from 02:00 to 03:00, so the shift opens at 03:00.
        ({"sun": "02:30-04:00"}, "Europe/Berlin", "2024-03-30", 1),
        ({"sun": "00:00-24:00"}, "Europe/Berlin", "2024-10-26", 25),
        ({"sat-sun": "06:00\N{EN DASH}06:00"}, "Asia/Kathmandu", "2024-01-06", 48),
    ],
)
def test_hours_count_as_the_time_that_really_passes(hours, zone, first_day, expected):
    worked = working_days(Calendar(hours=hours, timezone=zone), "UTC")["worked_before"].to_pylist()
    day = (datetime.fromisoformat(first_day) - datetime(1970, 1, 1)).days
    assert worked[day + 3] - worked[day] == expected * 3600e6


FEW = {id: CASES[id] for id in ("c0", "c1", "c2")}


@pytest.mark.parametrize(
    ("settings", "place", "message"),
    [
        ({"calendar": "ofice"}, '"ofice"', "Did you mean 'office'"),
        ({"calendars": {"x": {"hours": {"mon-fry": "08:00-17:00"}}}}, '"mon-fry"', "not a day"),
        ({"calendars": {"x": {"hours": {"mon": "8-17"}}}}, '"mon"', "not a span of hours"),
        ({"calendars": {"x": {"hours": {"mon-fri": "08:00-17:00", "fri": "08:00-12:00"}}}}, '"fri"', "named twice"),
        ({"calendars": {"x": {"hours": {"mon": "08:00-17:00"}, "holidays": "DE-XX"}}}, '"holidays"', "no region"),
        ({"measures": {"m": {"from": "A"}}}, '"m"', "incomplete"),
        ({"measures": {"m": {"count": "A", "sql": "1"}}}, '"sql"', "does not go with"),
        ({"measures": {"m": {"sql": "(select 1)"}}}, '"sql"', "has a query"),
        ({"measures": {"m": {"sql": "later"}, "later": {"count": "A"}}}, '"sql"', "later"),
        ({"measures": {"m": {"events": "cost"}}}, '"events": "cost"', "GROUP BY"),
        ({"measures": {"m": {"events": "sum(cost)"}}}, '"events": "sum', "until `types`"),
        ({"measures": {"m": {"events": "sum(activity::int)"}}}, '"events": "sum', "Could not convert"),
        ({"measures": {"m": {"sql": "case_id::int"}}}, '"sql"', "Could not convert"),
        ({"measures": {"Event_Count": {"count": "A"}}}, '"Event_Count"', "has already"),
        ({"automated": "resuorce = 'x'"}, '"automated"', "resuorce"),
        ({"checks": {"c": {"always": "A", "within": "1d"}}}, '"within"', "does not go with `always`"),
        ({"checks": {"c": {"always": "A", "where": "amount > 1"}}}, '"where"', "amount"),
        ({"checks": {"c": {"activities": ["A", "B"], "different": "resorce"}}}, '"different"', "mean 'resource'"),
    ],
    ids=lambda given: str(given)[:50],
)
def test_a_mistake_is_reported_with_its_line_and_publishes_nothing(scratch, settings, place, message):
    configure(scratch, FEW, **settings)
    lines = (scratch.folder / "tracemill.yaml").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if place in text)
    with pytest.raises(SettingsError, match=rf"tracemill\.yaml, line {line}: .*{message}"):
        scratch.run()
    assert not list(scratch.folder.glob(".tracemill/tables/flow/*"))


def test_what_could_mislead_is_warned_about_and_a_changed_calendar_rebuilds(scratch):
    cases = {"1": [Event("Order", AS_OF, None, 1), Event("Pay", datetime(9999, 12, 30, tzinfo=UTC), "r1", 1)]}
    checks = {"c": {"activities": ["Order", "Pay"], "different": "resource"}}
    configure(scratch, cases, calendar="night", closed_by="Paid", checks=checks)
    with scratch.open() as project:
        warnings = "\n".join(project.run()[-1].warnings)
    for warning in ("no event has the activity 'Paid'", "1 events have no resource", "outside the years 1970 to 2099"):
        assert warning in warnings
    assert scratch.rows("select working_seconds, age_seconds from flow.cases") == [(None, 0)]
    configure(
        scratch, cases, calendars={"night": CALENDARS["office"]}, calendar="night", closed_by="Paid", checks=checks
    )
    with scratch.open() as project:
        assert project.status()[1].outdated == "its settings changed"
