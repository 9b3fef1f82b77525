"""Compares the runs of a task: which steps are usual, what departs from them, and how far it can be automated."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from difflib import SequenceMatcher
from statistics import fmean, median
from typing import get_args

from tracemill.analysis.desktop.automation.places import Place
from tracemill.analysis.desktop.automation.steps import Run, Step, Work

_VARIANTS_LISTED = 5
_EXCEPTIONS_LISTED = 20
_MOST_UNKNOWN = 0.25


@dataclass(frozen=True)
class StepUse:
    step: Step
    share: float
    """The share of the runs that have the step."""
    times: int
    """How often such a run has it, as a median."""
    after: int
    """The number of the usual step that most often comes before it, from 1, or 0 at the start."""


@dataclass(frozen=True)
class Variant:
    share: float
    added: list[Step]
    skipped: list[int]
    """The numbers of the usual steps that it lacks, from 1."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    runs: int
    """How many runs were compared."""
    likeness: float
    work: dict[Work, float]
    """The share of the time that each kind of work takes."""
    steps: list[StepUse]
    """The steps that at least half of the runs have, in their usual order."""
    exceptions: list[StepUse]
    unlisted_share: float
    """The share of the runs that have a step which is in neither list."""
    variant_count: int
    variants: list[Variant]
    warnings: list[str]

    @property
    def mechanical(self) -> float:
        return self.work["copying"] + self.work["clicking"]

    @property
    def automation(self) -> float:
        return round(self.likeness * self.mechanical, 2)

    @property
    def copies(self) -> list[StepUse]:
        return [use for use in (*self.steps, *self.exceptions) if use.step.action == "copy"]

    @property
    def controls(self) -> dict[Place, list[Place]]:
        """The windows of the listed steps, each with the controls that are used in it."""
        steps = (use.step for use in (*self.steps, *self.exceptions))
        places = dict.fromkeys(place for step in steps for place in (step.source, step.place) if place)
        windows = sorted(dict.fromkeys(place.window for place in places), key=lambda window: window.application)
        return {one: [place for place in places if place.has_control and place.window == one] for one in windows}


def profile_of(runs: list[Run], min_group: int) -> Profile:
    """Compares runs. A step or a variant is listed only if `min_group` people have it, but all count for the scores."""
    # A loop counts once, so that an order with five items is like one with two.
    paths = [list(dict.fromkeys(run.steps)) for run in runs]
    positions, times, people = defaultdict(list), defaultdict(list), defaultdict(set)
    for run, path in zip(runs, paths, strict=True):
        counts = Counter(run.steps)
        for position, step in enumerate(path):
            positions[step].append(position / len(path))
            times[step].append(counts[step])
            people[step].add(run.person)
    usual = sorted((step for step in times if 2 * len(times[step]) >= len(runs)), key=lambda s: median(positions[s]))
    shown = {step for step in times if len(people[step]) >= min_group}
    numbers = {step: number for number, step in enumerate(filter(shown.__contains__, usual), 1)}
    unusual = (step for step in times if step in shown and step not in numbers and len(times[step]) > 1)
    exceptions = sorted(unusual, key=lambda step: -len(times[step]))[:_EXCEPTIONS_LISTED]
    after = _usual_predecessors(paths, numbers)
    uses = {
        step: StepUse(step, len(times[step]) / len(runs), round(median(times[step])), after[step])
        for step in (*numbers, *exceptions)
    }
    variants = defaultdict(list)
    for run, path in zip(runs, paths, strict=True):
        variants[frozenset(path)].append(run.person)
    return Profile(
        runs=len(runs),
        likeness=fmean([SequenceMatcher(None, path, usual, autojunk=False).ratio() for path in paths] or [0]),
        work=_shares_of_time(runs),
        steps=[uses[step] for step in numbers],
        exceptions=[uses[step] for step in exceptions],
        unlisted_share=fmean([not uses.keys() >= set(path) for path in paths] or [0]),
        variant_count=len(variants),
        variants=[
            Variant(
                len(persons) / len(runs),
                [step for step in exceptions if step in steps],
                [number for step, number in numbers.items() if step not in steps],
            )
            for steps, persons in sorted(variants.items(), key=lambda variant: -len(variant[1]))
            if len(set(persons)) >= min_group and steps <= uses.keys()
        ][:_VARIANTS_LISTED],
        warnings=_warnings(runs),
    )


def _usual_predecessors(paths: list[list[Step]], numbers: dict[Step, int]) -> dict[Step, int]:
    before = defaultdict[Step, Counter[int]](Counter)
    for path in paths:
        latest = 0
        for step in path:
            before[step][latest] += 1
            latest = numbers.get(step, latest)
    return {step: counts.most_common(1)[0][0] for step, counts in before.items()}


def _shares_of_time(runs: list[Run]) -> dict[Work, float]:
    seconds = {work: sum(run.seconds[work] for run in runs) for work in get_args(Work)}
    return {work: spent / (sum(seconds.values()) or 1) for work, spent in seconds.items()}


def _warnings(runs: list[Run]) -> list[str]:
    kinds = Counter(kind for run in runs for kind in run.kinds)
    if not any(any(run.seconds.values()) for run in runs):
        return ["The instances take no active time, so there is nothing to score."]
    if kinds.keys() <= {"visit"}:
        return ["The events tell only windows. Typing and copying cannot be told from reading, so the score is rough."]
    if (unknown := kinds["other"] / kinds.total()) > _MOST_UNKNOWN:
        return [
            f"{unknown:.0%} of the events are of types that tracemill does not know. They count as clicks, "
            "so the score is too high if some of them are typing."
        ]
    return []
