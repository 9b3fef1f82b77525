"""How well `suggest` finds the tasks of generated recordings, and its time beside `run --full` of the same events."""

import json
import statistics
from dataclasses import replace

import pyarrow.parquet as pq

from benchmarks.harness import WORK, Contender, empty, measure, project, race, target, tracemill
from tests.mixtures import RECIPES, Mixture, f1, suggested_and_found

# The method was tuned on seeds below 500.
SEEDS = range(1000, 1005)
SETTINGS = {
    "sources": {"drop": {"type": "files", "path": "in"}},
    "pipelines": {"desk": {"type": "taskmining", "source": "drop"}},
}


def quality() -> None:
    for name, recipe in RECIPES.items():
        scores = []
        for seed in SEEDS:
            mixture = Mixture(recipe, seed)
            scores.append(f1(suggested_and_found(empty(WORK / "discovery"), mixture.table())[1], mixture.spans))
        target(f"mean F1, {name} (lowest {min(scores):.2f})", statistics.mean(scores), at_least=0.9)


def speed(events: int) -> None:
    recipe = RECIPES["everything at once"]
    sample = Mixture(recipe, SEEDS[0])
    instances = round(events * len(sample.spans) / len(sample.events))
    recording = Mixture(replace(recipe, instances=instances, people=max(events // 2000, 1)), SEEDS[0]).table()
    folder = project("discovery", json.dumps(SETTINGS))
    pq.write_table(recording, empty(folder / "in") / "events.parquet")
    measure(tracemill(folder, "run"))
    ours, full = race(
        {
            f"tracemill suggest, {len(recording):,} events": Contender(
                tracemill(folder, "suggest", "desk", "--format", "json")
            ),
            "tracemill run --full": Contender(tracemill(folder, "run", "--full")),
        }
    )
    found = json.loads(ours.output)
    print(f"  {len(found)} tasks of {recipe.tasks}, {sum(task['instances'] for task in found):,} of {instances:,} runs")
    target("time against --full", ours.seconds / full.seconds, at_most=5)


def run(scale: float) -> None:
    quality()
    speed(int(1_000_000 * scale))
