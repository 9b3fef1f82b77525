"""Task mining on Dask, with two workers beside one. Each worker is bound to a core of its own."""

import json
import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import taskmining
from benchmarks.first_load import check, unloaded
from benchmarks.harness import Contender, empty, measure, race, target, tracemill
from tests import clusters

# Enough for jobs of every kind on each worker, which has then imported all that it needs.
WARM_UP_EVENTS = 1_000_000


def run(scale: float) -> None:
    events, cores = int(10_000_000 * scale), sorted(os.sched_getaffinity(0))
    folder, warm_up = unloaded("cluster", events), unloaded("cluster-warm-up", WARM_UP_EVENTS)
    first_loads, full_runs = {}, {}
    with ExitStack() as running:
        for name, own_cores in (("one worker", cores[:1]), ("two workers", cores[:2])):
            cluster = running.enter_context(clusters.cluster())
            for core in own_cores:
                cluster.add_worker(preexec_fn=partial(os.sched_setaffinity, 0, {core}))
            _use(cluster.address, warm_up, anew=True)
            measure(tracemill(warm_up, "run"))
            use = partial(_use, cluster.address, folder)
            first_loads[f"first load, {name}"] = Contender(tracemill(folder, "run"), partial(use, anew=True))
            full_runs[f"run --full, {name}"] = Contender(tracemill(folder, "run", "--full"), partial(use, anew=False))
        for what, contenders in (("first load", first_loads), ("--full", full_runs)):
            one, two = race(contenders)
            check(folder, events)
            target(f"{what} of {events:,} events, two workers' speed", one.seconds / two.seconds, at_least=1.6)


def _use(address: str, folder: Path, *, anew: bool) -> None:
    (folder / "tracemill.yaml").write_text(json.dumps(taskmining.SETTINGS | {"engine": {"dask": address}}))
    if anew:
        empty(folder / ".tracemill")
