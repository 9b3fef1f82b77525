"""Generated recordings of several tasks in random order, whose true instances are known.

A task has optional steps, loops, retries, branches, several endings and steps that other tasks share. Its titles and
ids hold numbers, and its words are made of random letters from several scripts.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

from tracemill import Project

START = datetime(2024, 3, 4, 8, tzinfo=UTC)
_SCRIPTS = ("abcdefghiklmnoprstuäöü", "абвгдежзиклмнопрст", "請求書注文顧客入力確認保存")
_TYPES = ("Left click", "Left click", "Entered text", "Copy to clipboard", "Paste from clipboard")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    tasks: int = 4
    instances: int = 160
    people: int = 1
    noise: float = 0.0
    """How often mail and chat come between two instances. They interrupt one a fifth as often."""
    slips: float = 0.01
    """How often a step is left out or done twice."""
    shared_edges: bool = False
    """Whether tasks may begin or end with the same steps."""
    batches: bool = False
    """Whether people do one task many times in a row."""
    titles_only: bool = False
    controls: bool = True
    """Whether events name their control. Without that, many steps of a task look the same."""
    shuffled: float = 0.0
    """How often four steps in the middle of a task are done in any order."""
    regulars: int = 0
    """How many customers nine in ten instances are for. If there are any, most titles name the customer."""


RECIPES = {
    "one task": Recipe(tasks=1, instances=40),
    "four tasks": Recipe(),
    "eight tasks, some rare": Recipe(tasks=8, instances=240),
    "ten instances of each task": Recipe(tasks=5, instances=40),
    "shared openings and endings": Recipe(tasks=5, shared_edges=True),
    "in batches": Recipe(batches=True, people=3),
    "ten people, with mail and chat": Recipe(tasks=5, instances=300, people=10, noise=0.6),
    "everything at once": Recipe(tasks=6, instances=400, people=10, noise=0.6, slips=0.02, shared_edges=True),
    "careless work": Recipe(slips=0.08, shuffled=0.5),
    "clicks without controls": Recipe(controls=False, people=4, noise=0.3),
    "window titles only": Recipe(people=4, noise=0.6, titles_only=True),
    "regular customers in titles": Recipe(people=3, noise=0.3, regulars=6),
}


class Mixture:
    """`events` are the rows of a recording, and `spans` the first and last row of each true instance."""

    def __init__(self, recipe, seed):
        self._recipe, self._random = recipe, Random(seed)
        self._letters = self._random.choice(_SCRIPTS)
        self._programs = [self._word() for _ in range(4)]
        self._regulars = [self._word() for _ in range(recipe.regulars)]
        self._aimless = [self._window() for _ in range(7)]
        self._shared = [self._steps(1, 4) for _ in range(3)]
        self._opening, self._endings = self._steps(1, 4), [self._steps(1, 2) for _ in range(2)]
        self.events, self.spans = [], []
        tasks = [self._task() for _ in range(recipe.tasks)]
        shares = [self._random.choice((1, 2, 5)) for _ in tasks]
        chosen = [task for task, share in zip(tasks, shares, strict=True) for _ in self._share(share / sum(shares))]
        self._random.shuffle(chosen)
        for person in range(recipe.people):
            own = chosen[person :: recipe.people]
            self._work(f"clerk{person}", sorted(own, key=tasks.index) if recipe.batches else own)

    def table(self):
        return pa.Table.from_pylist(self.events)

    def _share(self, share):
        return range(max(10, round(share * self._recipe.instances)))

    def _word(self):
        return "".join(self._random.choices(self._letters, k=self._random.randint(4, 8)))

    def _window(self):
        program = self._random.choice(self._programs)
        slots = ("", " {number}", " {number}", " {name}") + (" {name}",) * (4 if self._regulars else 0)
        return program, f"{self._word()}{self._random.choice(slots)} - {program}"

    def _values(self):
        number, is_regular = self._random.randint(1, 99999), self._regulars and self._random.random() < 0.9
        return {"number": number, "name": self._random.choice(self._regulars) if is_regular else self._word()}

    def _steps(self, least, most):
        window, steps = self._window(), []
        for _ in range(self._random.randint(least, most)):
            if self._recipe.titles_only or self._random.random() < 0.3:
                window = self._window()
            control = self._word() + self._random.choice(("", "", "{number}"))
            steps.append((self._random.choice(_TYPES), *window, control))
        return steps

    def _task(self):
        """Returns a list of parts. A part is a list of choices, and how often one of them is done at least and most."""
        chance, shares = self._random, self._recipe.shared_edges
        parts = [([self._opening], 1, 1)] if shares and chance.random() < 0.6 else []
        parts.append(([self._steps(2, 5)], 1, 1))
        if chance.random() < 0.3:
            parts += [([self._steps(2, 5)], 1, 1)][: chance.randint(0, 1)]
            ((attempt,), *_), error = parts[-1], self._steps(1, 2)
            parts.append(([[], [], error + attempt], 1, 2))
        for _ in range(chance.randint(1, 2 if self._recipe.titles_only else 7)):
            parts.append(
                chance.choice(
                    (
                        ([self._steps(2, 8)], 1, 1),
                        ([self._steps(1, 3)], 0, 1),
                        ([self._steps(2, 5)], 1, chance.choice((2, 4, 7))),
                        ([self._steps(1, 5), self._steps(1, 5)], 1, 1),
                        ([chance.choice(self._shared)], 1, 1),
                    )
                )
            )
        if shares and chance.random() < 0.6:
            return [*parts, ([self._steps(1, 3)], 1, 1), (self._endings[: chance.randint(1, 2)], 1, 1)]
        return [*parts, ([self._steps(1, 7) for _ in range(chance.choice((1, 1, 2, 3)))], 1, 1)]

    def _work(self, user, tasks):
        chance, recipe = self._random, self._recipe
        for task in tasks:
            if chance.random() < recipe.noise:
                self._wander(user)
            values, first = self._values(), len(self.events)
            steps = [
                step
                for choices, *times in task
                for _ in range(chance.randint(*times))
                for step in chance.choice(choices)
            ]
            for start in range(2, len(steps) - 6, 4):
                if recipe.shuffled and chance.random() < recipe.shuffled:
                    steps[start : start + 4] = chance.sample(steps[start : start + 4], 4)
            interrupted = chance.randrange(1, len(steps)) if chance.random() < recipe.noise / 5 else None
            for number, step in enumerate(steps):
                if number == interrupted:
                    self._wander(user)
                for _ in range(chance.choice((0, 2)) if chance.random() < recipe.slips else 1):
                    self._record(user, step, values)
            self.spans.append((first, len(self.events) - 1))
        if not tasks:
            for _ in range(recipe.instances):
                self._wander(user)

    def _wander(self, user):
        chance = self._random
        for _ in range(chance.randint(1, 5)):
            (window,) = chance.choices(self._aimless, range(1, len(self._aimless) + 1))
            values = self._values()
            self._record(user, ("Active window changed", *window, ""), values)
            for _ in range(0 if self._recipe.titles_only else chance.randint(0, 5)):
                self._record(user, (chance.choice(_TYPES), *window, ""), values)

    def _record(self, user, step, values):
        kind, program, title, control = step
        if self._recipe.titles_only:
            kind, control = "Active window changed", ""
        self.events.append(
            {
                "Id": str(len(self.events)),
                # Even spacing gives no boundary away.
                "TimestampUTC": START + timedelta(seconds=2 * len(self.events)),
                "SystemUser": user,
                "SessionId": user,
                "EventType": kind,
                "ProcessName": program,
                "ActiveWindow": title.format(**values),
                "TargetElementName": (self._recipe.controls and control.format(**values)) or None,
            }
        )


def suggested_and_found(project_folder, events):
    """Loads the events, takes the suggested rules as tasks, and returns them with their complete instances' rows."""

    def run(tasks):
        desk = {"type": "taskmining", "source": "drop", "tasks": tasks}
        settings = {"sources": {"drop": {"type": "files", "path": "in"}}, "pipelines": {"desk": desk}}
        (project_folder / "tracemill.yaml").write_text(json.dumps(settings))
        project = Project.open(project_folder)
        project.run(full=True)
        return project

    (project_folder / "in").mkdir(parents=True)
    pq.write_table(events, project_folder / "in/events.parquet")
    with run({}) as project:
        suggested = project.suggest("desk").as_dicts()
    if not suggested:
        return [], []
    first, last = (f"((epoch({edge}) - {START.timestamp()}) / 2)::int" for edge in ("StartUTC", "EndUTC"))
    with run({task["name"]: task["rule"] for task in suggested}) as project:
        found = project.sql(f"select {first} as a, {last} as b from desk.Task_Instances where Status = 'complete'")
    return suggested, [(row["a"], row["b"]) for row in found.to_pylist()]


def f1(found, true):
    """The F1 score over instances. One is found if a span shares four fifths of the events that are in either."""

    def matches(one, other):
        shared = min(one[1], other[1]) - max(one[0], other[0]) + 1
        return shared >= 0.8 * (max(one[1], other[1]) - min(one[0], other[0]) + 1)

    return 2 * sum(any(matches(one, other) for other in found) for one in true) / (len(found) + len(true))
