"""Times whole processes, and prints each figure beside its target."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
WORK = HERE / ".work"
REPEATS = 3
NO_TELEMETRY = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DO_NOT_TRACK": "1"}


@dataclass(frozen=True)
class Contender:
    command: list[object]
    before: Callable[[], object] = lambda: None
    """Not timed."""


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float
    output: str


def tracemill(project: Path, *arguments: object) -> list[object]:
    return [sys.executable, "-m", "tracemill", "-C", project, *arguments]


def first_run(project: Path, *arguments: object) -> Contender:
    return Contender(tracemill(project, "run", *arguments), lambda: empty(project / ".tracemill"))


def peer(script: str, *arguments: object) -> list[object]:
    """Peers have an environment of their own: their pins clash with ours, and pm4py is AGPL."""
    environment, requirements = WORK / "peers", HERE / "peers/requirements.txt"
    python, installed = environment / "bin/python", environment / "requirements.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        venv.create(environment, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
        shutil.copy(requirements, installed)
    return [python, HERE / "peers" / script, *arguments]


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def project(name: str, settings: str) -> Path:
    folder = empty(WORK / name)
    (folder / "tracemill.yaml").write_text(settings)
    return folder


def measure(command: list[object]) -> Result:
    """Through a small launcher, because a child's peak memory starts at that of the process it was forked from."""
    with tempfile.NamedTemporaryFile("r") as figures:
        launcher = [sys.executable, "-S", HERE / "launcher.py", figures.name]
        done = subprocess.run(
            [*launcher, *map(str, command)], capture_output=True, text=True, env=os.environ | NO_TELEMETRY
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        seconds, megabytes = map(float, figures.read().split())
    return Result(seconds, megabytes, done.stdout)


def race(contenders: dict[str, Contender], repeats: int = REPEATS) -> list[Result]:
    """They take turns, so that a slow minute hits all alike. Gives each one's median time and highest peak."""
    runs: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            contender.before()
            os.sync()
            runs[name].append(measure(contender.command))
    results = []
    for name, own in runs.items():
        times = [run.seconds for run in own]
        results.append(Result(statistics.median(times), max(run.megabytes for run in own), own[-1].output))
        spread = f"({min(times):.2f} to {max(times):.2f})"
        print(f"  {name:<52}{results[-1].seconds:8.2f} s {spread:<20}{results[-1].megabytes:6.0f} MB", flush=True)
    return results


def target(what: str, value: float, *, at_most: float | None = None, at_least: float | None = None) -> None:
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    goal = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    print(f"  => {what}: {value:.2f}; target {goal}: {'met' if met else 'MISSED'}", flush=True)


def agree(what: str, ours: object, theirs: object) -> None:
    """A time counts only for the right answer."""
    if ours != theirs:
        sys.exit(f"{what}: tracemill has {ours}, expected {theirs}")


def answer(project: Path, query: str) -> list[int]:
    """The one row of whole numbers that `query` gives."""
    row = measure(tracemill(project, "sql", query, "--format", "csv")).output.splitlines()[1]
    return [int(cell.strip('"')) for cell in row.split(",")]
