"""How long --help takes."""

import sys

from benchmarks.harness import Contender, race, target


def run(scale: float) -> None:
    contenders = {
        "tracemill --help": Contender([sys.executable, "-m", "tracemill", "--help"]),
        "Python alone": Contender([sys.executable, "-c", ""]),
    }
    ours, _ = race(contenders, repeats=9)
    target("seconds", ours.seconds, at_most=0.3)
