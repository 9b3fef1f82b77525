"""However events are split into uploads, repeats, deltas and batches, the tables come out the same."""

import os
from datetime import datetime, timedelta
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.pipelines import desktop_model as model
from tests.scratch import Scratch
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
    return {table: project.sql(f"from desk.{table} order by all").to_pylist() for table in status.tables}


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
