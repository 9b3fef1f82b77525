"""The expected times of the cron cases are those that Airflow 3.3.2's own timetables give."""

from datetime import UTC, datetime

import pytest

from tests.pipelines.airflow_database import cron, timetable
from tracemill.pipelines.workload.schedulers.airflow.timetables import timetable_of

BERLIN = "Europe/Berlin"


def utc(text):
    return datetime.fromisoformat(f"2026-{text}").replace(tzinfo=UTC)


CASES = {
    "skipped time": (cron("30 2 * * *", BERLIN), "03-28 01:30, 03-29 01:30, 03-30 00:30"),
    "repeated time": (cron("30 2 * * *", BERLIN), "10-24 00:30, 10-25 01:30, 10-26 01:30"),
    "hourly in spring": (cron("0 * * * *", BERLIN), "03-29 00:00, 03-29 01:00, 03-29 02:00"),
    "hourly in autumn": (cron("0 * * * *", BERLIN), "10-24 23:00, 10-25 00:00, 10-25 01:00, 10-25 02:00"),
    "either kind of day": (cron("0 0 */2 * 1"), "03-13 00:00, 03-15 00:00, 03-16 00:00"),
    "preset": (cron("@quarterly"), "01-01 00:00, 04-01 00:00"),
    "fixed offset": (cron("0 6 * * *", 7200), "03-28 04:00, 03-29 04:00"),
    "several": (
        timetable("MultipleCronTrigger", expressions=["0 6 * * *", "30 18 * * *"], timezone="UTC"),
        "05-01 06:00, 05-01 18:30, 05-02 06:00",
    ),
    "delta": (timetable("DeltaTrigger", delta=86400.0), "03-28 12:00, 03-29 12:00"),
    "months": (timetable("DeltaDataInterval", delta={"months": 1}), "01-31 00:00, 02-28 00:00, 03-28 00:00"),
    "events": (timetable("Events", event_dates=["2026-05-03T12:00:00+02:00"]), "05-01 00:00, 05-03 10:00"),
    "assets or time": (
        {"__type": "airflow.timetables.assets.AssetOrTimeSchedule", "__var": {"timetable": cron("@daily")}},
        "05-01 00:00, 05-02 00:00",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_run_follows_from_the_one_before(case):
    encoded, times = CASES[case]
    expected = [utc(time) for time in times.split(", ")]
    assert list(map(timetable_of({"timetable": encoded}).step, expected[:-1])) == expected[1:]


@pytest.mark.parametrize(
    ("dag", "following"),
    [
        ({"schedule_interval": "@daily", "timezone": BERLIN}, "05-01 22:00"),
        ({"schedule_interval": {"__type": "timedelta", "__var": 5400.0}}, "05-01 01:30"),
        ({}, "05-02 00:00"),
    ],
)
def test_airflow_2_may_store_a_schedule_interval_instead(dag, following):
    found = timetable_of(dag)
    assert (found.step(utc("05-01 00:00")), found.runs_after_interval) == (utc(following), True)


@pytest.mark.parametrize(
    "encoded",
    [
        cron("0 6 * * * 30"),
        cron("R 6 * * *"),
        cron("0 6 * * *", "Mars/Olympus"),
        timetable("DeltaTrigger", delta={"weekday": [4]}),
        {**cron("0 6 * * *"), "__type": "plugins.CronTriggerTimetable"},
    ],
)
def test_what_cannot_be_followed_is_not_guessed(encoded):
    assert timetable_of({"timetable": encoded}).step is None
