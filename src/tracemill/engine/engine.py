"""The engine, to which a pipeline hands its jobs. It runs them in local threads or on a Dask cluster."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Protocol

from tracemill.engine.jobs import Job, JobRunner, Result
from tracemill.engine.settings import EngineSettings
from tracemill.errors import SettingsError
from tracemill.store.runs.run import Run

LOCAL_SLOTS = min(os.cpu_count() or 1, 8)
"""The most jobs that run side by side without a cluster."""

_POLL_SECONDS = 0.1


class Engine(Protocol):
    @property
    def slots(self) -> int:
        """The number of jobs that the engine runs at once."""

    def perform(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        """Runs the jobs, and yields one result for each in the jobs' order."""


@contextmanager
def started(settings: EngineSettings | None, run: Run, *, side_by_side: int = 1) -> Iterator[Engine]:
    """Starts an engine, and stops any jobs that still run when the block ends.

    Without a cluster, `side_by_side` jobs run at once on one core each. If that is 1, the job uses all cores.
    """
    folder = run.scratch / f"jobs-{uuid.uuid4().hex}"
    runner = JobRunner(folder, run.memory, single_threaded=bool(settings) or side_by_side > 1)
    if settings:
        try:
            from tracemill.engine.cluster import connected
        except ModuleNotFoundError as error:
            raise SettingsError(f"`engine` needs Dask ({error}). Install it: pip install 'tracemill[dask]'") from None
        with runner.opened(), connected(settings, runner, run.raise_if_stopped) as cluster:
            yield cluster
    else:
        with ExitStack() as stack:
            pool = ThreadPoolExecutor(side_by_side, "job")
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.enter_context(runner.opened())
            yield _Threads(pool, side_by_side, runner, run.raise_if_stopped)


class _Threads:
    def __init__(
        self, pool: ThreadPoolExecutor, slots: int, runner: JobRunner, raise_if_stopped: Callable[[], None]
    ) -> None:
        self.slots = slots
        self._pool = pool
        self._runner = runner
        self._raise_if_stopped = raise_if_stopped

    def perform(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        for future in [self._pool.submit(self._runner.attempt, job) for job in jobs]:
            self._raise_if_stopped()
            while not wait([future], _POLL_SECONDS).done:
                self._raise_if_stopped()
            yield future.result()[0]
