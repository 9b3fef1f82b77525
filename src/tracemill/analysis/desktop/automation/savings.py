"""Projects a task's recorded time to a year, and says where the recording is too thin for that."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from tracemill.analysis.desktop.totals import Scope
from tracemill.analysis.formatting import counted
from tracemill.pipelines.taskmining.settings import Savings

_LEAST_DAYS = 15
_LEAST_INSTANCES = 30
_LEAST_HOURS_A_DAY = 4
_LEAST_COVERED = 0.7
_MOST_COVERED = 1.25
_MOST_OVERLONG = 0.2


@dataclass(frozen=True)
class Recording:
    """How much work was recorded, in any task or none."""

    days: int
    """The working days. A day with under a quarter of the usual time, such as a Sunday with one mail, is not one."""
    first_day: date
    last_day: date
    people: int
    people_a_day: float
    hours_a_person_day: float


@dataclass(frozen=True)
class Usage:
    """How often a task was done in a recording, and how long that took."""

    instances: int
    people: int
    median_seconds: float
    total_seconds: float
    active_seconds: float
    busiest_day_share: float
    overlong_share: float = 0
    """The share of the active time that is in instances of over five times the median."""


@dataclass(frozen=True)
class Year:
    instances: float
    hours: float
    saved_hours: float
    saved_fte: float
    saved_money: float | None
    """None until an hourly rate is set."""
    warnings: list[str]


def recording_of(scope: Scope) -> Recording | None:
    (found,) = scope.fetch(f"""
        with days as (
            select Day, sum(ActiveSeconds) as seconds, count(distinct UserId) as present
            from {scope.rows("Active_Time")} group by Day qualify seconds >= median(seconds) over () / 4
        )
        select count(*) as days, min(Day) as first_day, max(Day) as last_day, avg(present) as people_a_day,
            (select count(distinct UserId) from {scope.rows("Active_Time")}) as people,
            sum(seconds) / sum(present) / 3600 as hours_a_person_day
        from days""")
    return Recording(**found) if found["days"] else None


def usage_of(scope: Scope, instances: str) -> Usage | None:
    """Adds up a task's instances. It returns None if there are none, or if too few people have a share in them."""
    (found,) = scope.fetch(f"""
        with instances as materialized ({instances})
        select count(*) as instances, count(distinct UserId) as people,
            round(median(DurationSeconds), 3) as median_seconds, round(sum(DurationSeconds), 3) as total_seconds,
            round(sum(ActiveSeconds), 3) as active_seconds,
            (select sum(ActiveSeconds) from instances group by Day order by 1 desc limit 1)
                / greatest(active_seconds, 1) as busiest_day_share,
            coalesce(sum(ActiveSeconds) filter (ActiveSeconds > (select 5 * median(ActiveSeconds) from instances)), 0)
                / greatest(active_seconds, 1) as overlong_share
        from instances""")
    return Usage(**found) if found["people"] >= scope.min_group else None


def project_year(usage: Usage, automation: float, recording: Recording | None, savings: Savings) -> Year:
    """Takes every working day of a year to be like the recorded ones."""
    factor = savings.days_per_year / (recording.days if recording else 1)
    hours = usage.active_seconds / 3600 * factor
    saved = hours * automation
    money = None if savings.hourly_rate is None else saved * savings.hourly_rate
    warnings = list(_doubts(usage, recording, savings)) if recording else ["No active time was recorded."]
    return Year(usage.instances * factor, hours, saved, saved / savings.hours_per_fte, money, warnings)


def _doubts(usage: Usage, recording: Recording, savings: Savings) -> Iterator[str]:
    days, span = counted(recording.days, "working day"), (recording.last_day - recording.first_day).days + 1
    covered = recording.days / (span * savings.days_per_year / 365)
    if recording.days < _LEAST_DAYS:
        yield f"The recording has only {days}, so a year is a guess. Record at least {_LEAST_DAYS}."
    if covered < _LEAST_COVERED:
        yield (
            f"The recording has {days} in a span of {span:,}. If the work is not done on the other days, "
            "a year has far less of it."
        )
    if covered > _MOST_COVERED and recording.days >= _LEAST_DAYS:
        yield (
            f"People worked on {recording.days:,} of {span:,} days, which is more than {savings.days_per_year} a year. "
            "Raise the working days, or the figures are too low."
        )
    if recording.hours_a_person_day < _LEAST_HOURS_A_DAY:
        yield (
            f"A person's recorded day has only {recording.hours_a_person_day:.1f} active hours. "
            "What they do in the rest of it is not counted."
        )
    if recording.people_a_day < _LEAST_COVERED * recording.people:
        yield (
            f"On an average day, {recording.people_a_day:.1f} of the {recording.people:,} people were recorded. "
            "If the others worked too, the figures are too low."
        )
    if usage.instances < _LEAST_INSTANCES:
        yield f"The task has only {counted(usage.instances, 'instance')}, so its score and its frequency are uncertain."
    if usage.overlong_share > _MOST_OVERLONG:
        yield (
            f"{usage.overlong_share:.0%} of the task's time is in instances of over five times the median. If those "
            "were abandoned and hold other work, the figures are too high: give the rule `restart` or `max_gap`."
        )
    if usage.busiest_day_share > max(1 / 3, 2 / recording.days):
        yield f"{usage.busiest_day_share:.0%} of the task's time fell on one day. It may not recur at this rate."
