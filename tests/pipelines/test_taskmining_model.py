"""However events are split into uploads, repeats, deltas and batches, the tables come out the same."""

import itertools
import os
import random
from datetime import datetime, timedelta
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.pipelines import desktop_model as model
from tests.scratch import Scratch
from tracemill.pipelines.taskmining.derived import batch
from tracemill.pipelines.taskmining.sessions import loading
from tracemill.pipelines.taskmining.sessions import session_store as sessions
from tracemill.store.records.pseudonym_key import KEY_VARIABLE

# Just before a midnight, once long ago and once so far ahead that its sessions stay open.
EVENINGS = [datetime(year, 5, 1, 23, 50, tzinfo=model.ZONE) for year in (2024, 2024, 2124)]
SECONDS = [0, 20, 41, 300, 590, 620, 1220, 1821, 3021, 3621, 4821, 6622]
KINDS = ["Left click"] * 4 + ["Clipboard changed", "Paste from clipboard"] * 2 + [*model.PAUSES, *model.PAUSES.values()]


@st.composite
def events(draw):
    user = draw(st.sampled_from("aab"))
    return {
        "Id": draw(st.sampled_from("pqr")),
        "TimestampUTC": draw(st.sampled_from(EVENINGS)) + timedelta(seconds=draw(st.sampled_from(SECONDS))),
        "SystemUser": f"user-{user}",
        "Custom1": f"team {user}",
        "SessionId": draw(st.sampled_from([None, None, None, "s1", "s2"])),
        "EventType": draw(st.sampled_from(KINDS)),
        "ProcessName": draw(st.sampled_from(["fin", "fin", "notes"])),
        "ActiveWindow": draw(st.sampled_from(["Invoice 7", "Invoice", "Lines", "Lines", "Posted", "Invoice 8 posted"])),
    }


uploads = st.lists(events(), min_size=8, max_size=20)
deltas = st.lists(st.lists(uploads, min_size=1, max_size=2), min_size=2, max_size=3)


def in_order(rows):
    return sorted(rows, key=lambda row: [(cell is None, cell) for cell in row])


def every_table(project):
    (status,) = project.status()
    return {table: project.sql(f"from desk.{table} order by all") for table in status.tables}


@settings(max_examples=int(os.environ.get("EXAMPLES", 2)), phases=[Phase.generate])  # Shrinking takes minutes.
@given(deltas=deltas, batch_rows=st.sampled_from([1, 7, 1000]), memory_rows=st.sampled_from([15, 1000]))
def test_any_split_equals_one_full_run_and_the_model(tmp_path_factory, deltas, batch_rows, memory_rows):
    split, whole = (Scratch(tmp_path_factory.mktemp(name)) for name in ("split", "whole"))
    split.configure(model.SETTINGS.format(batch_rows=batch_rows))
    whole.configure(model.SETTINGS.format(batch_rows=1000))
    arrived = [event for delta in deltas for upload in delta for event in upload]
    with patch.dict(os.environ, {KEY_VARIABLE: "the same key for both"}), split.open() as many, whole.open() as one:
        with patch.object(sessions, "ROWS_IN_MEMORY", memory_rows):
            for delta in deltas:
                for upload in [*delta, deltas[0][0]]:
                    many.append_events("desk", upload)
                many.run()
        one.append_events("desk", arrived)
        one.run(full=True)
        assert every_table(many) == every_table(one)
        many.run(full=True)
        assert every_table(many) == every_table(one)
    expected = model.expected(arrived)
    for name, query in model.QUERIES.items():
        assert in_order(split.rows(query)) == in_order(expected[name]), name


# Each person's habits. The last four give a delta reason to redo a session.
HABITS = ["plain", "named", "recorder", "measured", "two desks", "repeats", "late", "longer", "takeover", "resumes"]
WHOSE = ["Custom1", "UserId", "SessionId"]
FURTHER_TASK = "any: {start: {EventType: Left click}, end: {ProcessName: notes, EventType: copy}, max_gap: 11m}"


def working_day(chance, user, habit):
    """One person's events in order. A few kinds prevail, so that what the others began lies far back."""

    def uneven(values):
        weights = [chance.random() ** 4 for _ in values]
        return lambda: chance.choices(values, weights)[0]

    kind = uneven([*KINDS[:-4], "copy", "Session Locked", "Session Unlocked", "User Idle Started", "User Idle Ended"])
    program, keys = uneven(["fin", "fin", "notes", None]), uneven([None, None, "Ctrl+V"])
    window = uneven(["Invoice 7", "Invoice", "Lines", "Posted", "Invoice 8 posted"])
    pause = uneven([0, 0.5, 3, 7.000001, 20, 21, 150, 300, 301, 600, 601, 1801 if habit != "resumes" else 1])
    at = EVENINGS[-1]
    for number in range(chance.randrange(5, 60)):
        at += timedelta(seconds=pause())
        is_own = habit == "recorder" or (habit == "takeover" and chance.random() < 0.5)
        yield {
            "Id": str(number),
            "TimestampUTC": at,
            "SystemUser": f"user-{user}",
            "Custom1": habit,
            "SessionId": {"named": "s", "recorder": "s", "two desks": chance.choice("st")}.get(habit),
            "EventType": "Task Mining Stopped" if habit == "resumes" and chance.random() < 0.3 else kind(),
            "ProcessName": program(),
            "ActiveWindow": window(),
            "KeyboardCommand": keys(),
            "ClientVersion": "tracemill 1" if is_own else None,
            "Duration": chance.random() * chance.choice([9, 4000]) if habit in ("measured", "longer") else None,
        }


def uploads_of(chance, day, habit, count):
    """Cuts a person's events into `count` uploads, none of which is sure to hold any."""
    cuts = [0, *sorted(chance.randrange(len(day) + 1) for _ in range(count - 1)), len(day)]
    if habit == "late":
        day.append(day.pop(chance.randrange(len(day))))
    for first, last in itertools.pairwise(cuts):
        again = day[max(0, first - chance.randrange(9)) : first] if habit in ("repeats", "longer") else []
        yield [event | {"Duration": event["Duration"] and event["Duration"] + 5} for event in again] + day[first:last]


@pytest.mark.parametrize(("crowd", "runs"), [(20, 3), pytest.param(100, 6, marks=pytest.mark.slow)])
def test_open_sessions_are_extended_to_the_tables_of_one_full_run(tmp_path_factory, monkeypatch, crowd, runs):
    """Hundreds of people share each run, which tries as many cases as hundreds of runs would."""
    chance, habits = random.Random(crowd), HABITS * crowd
    people = [uploads_of(chance, list(working_day(chance, *who)), who[1], runs) for who in enumerate(habits)]
    deltas = [list(itertools.chain(*uploads)) for uploads in zip(*people, strict=True)]
    split, whole = (Scratch(tmp_path_factory.mktemp(name)) for name in ("split", "whole"))
    for scratch in (split, whole):
        scratch.configure(
            model.SETTINGS.format(batch_rows=10**6).replace("first:", f"{FURTHER_TASK}\n          first:")
        )
    monkeypatch.setenv(KEY_VARIABLE, "the same key for both")
    with split.open() as many, whole.open() as one:
        stored, redone = set(), set()
        for delta in deltas:
            many.append_events("desk", pa.Table.from_pylist(delta))
            with patch.object(batch, "Timeline", wraps=batch.Timeline) as derived_whole:
                many.run()
            for call in derived_whole.call_args_list:
                redone |= stored & (seen := set(map(str, call.args[0].select(WHOSE).to_pylist())))
                stored |= seen
        assert {habit for habit in HABITS if any(repr(habit) in session for session in redone)} == set(HABITS[-4:])
        one.append_events("desk", pa.Table.from_pylist(list(itertools.chain(*deltas))))
        one.run()
        assert every_table(many) == every_table(one)


def merged_in_slices(scratch, users, seconds):
    """The stored and the new events of each merge in the run's process, and the events of each job. 400 fit at once."""
    scratch.configure(model.SETTINGS.format(batch_rows=1000))
    crowd = [
        {"SystemUser": f"user-{user}", "TimestampUTC": EVENINGS[0] + timedelta(seconds=at), "EventType": "Left click"}
        for user in range(users)
        for at in seconds
    ]
    with (
        patch.object(sessions, "ROWS_IN_MEMORY", 400),
        patch.object(sessions, "merge", wraps=sessions.merge) as merge,
        patch.object(loading, "new_sessions", wraps=loading.new_sessions) as job,
        scratch.open() as project,
    ):
        project.append_events("desk", crowd)
        project.run()
    assert scratch.rows("select EventCount, count(*) from desk.Sessions group by all") == [(len(seconds), users)]
    return ([len(call.args[at]) for call in calls.call_args_list] for calls, at in ((merge, 1), (merge, 2), (job, 1)))


def test_a_crowded_night_is_merged_by_jobs_and_each_event_once(scratch):
    stored, new, in_jobs = merged_in_slices(scratch, 200, (0, 0, 1200))
    assert (stored, new, sum(in_jobs)) == ([], [], 600) and max(in_jobs) <= 200


@pytest.mark.parametrize(("users", "events"), [(1, 600), (4, 150)])
def test_the_day_of_a_few_busy_users_is_merged_in_slices_too(scratch, users, events):
    _, new, _ = merged_in_slices(scratch, users, range(0, 15 * events, 15))
    assert sum(new) == users * events and max(new) <= 400
