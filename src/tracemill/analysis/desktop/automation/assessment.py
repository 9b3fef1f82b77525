"""Puts together all that is known of one task, defined or suggested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracemill.analysis.desktop.automation import places, steps
from tracemill.analysis.desktop.automation.instances import Instances, of_defined_task, sample_runs
from tracemill.analysis.desktop.automation.profile import Profile, profile_of
from tracemill.analysis.desktop.automation.savings import Recording, Usage, Year, project_year, recording_of, usage_of
from tracemill.analysis.desktop.totals import Scope
from tracemill.analysis.formatting import counted, number
from tracemill.pipelines.taskmining.settings import Savings


@dataclass(frozen=True)
class Assessment:
    usage: Usage
    profile: Profile
    recording: Recording | None
    savings: Savings

    @property
    def year(self) -> Year:
        return project_year(self.usage, self.profile.automation, self.recording, self.savings)

    @property
    def warnings(self) -> list[str]:
        return [*self.profile.warnings, *self.year.warnings]

    @property
    def assumptions(self) -> str:
        """Says what the yearly figures rest on. It is the same for all tasks in a scope."""
        savings, recording = self.savings, self.recording
        days = f"the {counted(recording.days, 'recorded day')}" if recording else "the recording"
        people = f" of {counted(recording.people, 'person', 'people')}" if recording else ""
        rate = f"{number(savings.hourly_rate)} {savings.currency}".strip()
        cost = "" if savings.hourly_rate is None else f", and an hour costs {rate}"
        return (
            f"A year is {savings.days_per_year} working days like {days}{people}, with no seasons. "
            "The saving is the task's active time multiplied by its score, before the cost of automating it. "
            f"A full-time equivalent is {savings.hours_per_fte:,} hours{cost}."
        )

    def figures(self) -> dict[str, Any]:
        """Returns the figures as JSON has them."""
        usage, profile, year = self.usage, self.profile, self.year
        parts = [("likeness", profile.likeness), *profile.work.items()]
        return {
            **{name: getattr(usage, name) for name in ("instances", "people", "median_seconds", "total_seconds")},
            "automation": profile.automation,
            "automation_parts": {name: round(share, 3) for name, share in parts},
            "active_seconds": usage.active_seconds,
            "variants": profile.variant_count,
            "recorded_days": self.recording.days if self.recording else 0,
            "hours_per_year": round(year.hours, 1),
            "saved_hours_per_year": round(year.saved_hours, 1),
            "saved_fte": round(year.saved_fte, 3),
            "saved_money_per_year": None if year.saved_money is None else round(year.saved_money),
            "assumptions": self.savings.model_dump(),
            "warnings": self.warnings,
        }


def assess(scope: Scope, instances: Instances, task: int, savings: Savings) -> Assessment | None:
    """Assesses a task, unless too few people have done it. The result is remembered under the id `task`."""

    def study() -> tuple[Usage, Profile] | None:
        if not (usage := usage_of(scope, instances.timed)):
            return None
        events = sample_runs(scope, instances, (*steps.COLUMNS, *places.COLUMNS))
        return usage, profile_of(list(map(steps.read_run, events, places.places_of(events))), scope.min_group)

    if not (studied := scope.remembered(("task", task), study)):
        return None
    return Assessment(*studied, scope.remembered("recording", lambda: recording_of(scope)), savings)


def assess_defined(scope: Scope, task_id: int, savings: Savings) -> Assessment | None:
    return assess(scope, of_defined_task(scope, task_id), task_id, savings)


def shared_warnings(tasks: Sequence[Assessment]) -> list[str]:
    """Returns the warnings that every task has, such as those about the recording."""
    return [text for text in tasks[0].warnings if all(text in task.warnings for task in tasks)] if tasks else []


def all_warnings(tasks: Mapping[str, Assessment]) -> list[str]:
    """Returns the shared warnings once, and then each task's own after its name."""
    shared = shared_warnings(list(tasks.values()))
    return shared + [f"{name}: {text}" for name, task in tasks.items() for text in task.warnings if text not in shared]
