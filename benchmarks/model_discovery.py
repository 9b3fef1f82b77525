"""Fitness and precision of discovered models, beside those of pm4py's inductive miner. pm4py judges both."""

import json
from random import Random
from statistics import mean

from benchmarks.harness import measure, peer, project, target, tracemill
from tests.analysis.process_trees import random_trace, random_tree

SETTINGS = """
sources: {drop: {type: files, path: .}}
pipelines:
  raw: {type: extract, source: drop, tables: {log: {from: log.csv}}}
  flow:
    type: eventlog
    events: [{table: raw.log, case: case_id, activity: activity, time: time}]
"""
ACTIVITIES = "abcdefgh"
LOGS, CASES = 5, 100
DISTURBED = 0.15
NOISE = 0.2


def generated_log(seed: int, cases: int) -> str:
    """Plays a random process tree. Some cases then lose an event, gain one, or have two swapped."""
    chance = Random(seed)
    tree, lines = random_tree(chance, ACTIVITIES), ["case_id,activity,time"]
    for case in range(cases):
        trace = random_trace(chance, tree)
        if chance.random() < DISTURBED:
            at = chance.randrange(len(trace))
            pair = trace[at : at + 2]
            trace[at : at + 2] = chance.choice([pair[1:], [chance.choice(ACTIVITIES), *pair], pair[::-1]])
        lines += [f"{case},{step},2024-01-01 {at // 60:02}:{at % 60:02}:00" for at, step in enumerate(trace)]
    return "\n".join(lines)


def run(scale: float) -> None:
    judged = []
    for seed in range(max(1, round(LOGS * scale))):
        folder = project("model_discovery", SETTINGS)
        log, model = folder / "log.csv", folder / "model.bpmn"
        log.write_text(generated_log(seed, CASES))
        measure(tracemill(folder, "run"))
        measure(tracemill(folder, "export", "flow", model, "--noise", NOISE))
        output = measure(peer("pm4py_model_quality.py", log, model, NOISE)).output
        judged.append(json.loads(output.splitlines()[-1]))
        print(f"  log {seed}  {_beside(*judged[-1])}", flush=True)
    ours, theirs = ([mean(figure) for figure in zip(*miner, strict=True)] for miner in zip(*judged, strict=True))
    print(f"  mean   {_beside(ours, theirs)}")
    target("fitness against pm4py's", ours[0] / theirs[0], at_least=0.98)
    target("precision against pm4py's", ours[1] / theirs[1], at_least=0.98)


def _beside(ours: list[float], theirs: list[float]) -> str:
    figures = zip(("fitness", "precision", "gateways"), ours, theirs, strict=True)
    return "  ".join(f"{name} {own:.3f} (pm4py {other:.3f})" for name, own, other in figures)
