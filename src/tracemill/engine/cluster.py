"""Runs jobs on a Dask cluster whose workers can reach the project's folder."""

import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, KilledWorker

from tracemill.engine import worker
from tracemill.engine.jobs import Job, JobRunner, Result
from tracemill.engine.settings import EngineSettings
from tracemill.errors import EngineError

_POLL_SECONDS = 0.25
# This extra wait lets Dask report its own reason first, if it has one.
_GRACE_SECONDS = 2


@contextmanager
def connected(settings: EngineSettings, runner: JobRunner, raise_if_stopped: Callable[[], None]) -> Iterator["Cluster"]:
    """Connects to the cluster. When the block ends or this process dies, the scheduler drops the jobs not yet begun."""
    client = _client(settings, raise_if_stopped)
    try:
        cluster = Cluster(client, settings, runner, raise_if_stopped)
        cluster.check_workers()
        yield cluster
    finally:
        client.close()


def _client(settings: EngineSettings, raise_if_stopped: Callable[[], None]) -> Client:
    """Connects in a thread, because Dask's timeout omits the handshake and a silent port would block for ever."""
    seconds = settings.wait.total_seconds()
    connecting: futures.Future[Client] = futures.Future()

    def connect() -> None:
        try:
            connecting.set_result(Client(settings.dask, timeout=seconds, set_as_default=False))
        except Exception as error:
            connecting.set_exception(error)

    threading.Thread(target=connect, name="dask connection", daemon=True).start()
    deadline = time.monotonic() + seconds + _GRACE_SECONDS
    try:
        while not futures.wait([connecting], _POLL_SECONDS).done:
            raise_if_stopped()
            if time.monotonic() > deadline:
                raise EngineError(
                    f"No Dask scheduler has answered at {settings.dask} for {seconds:g} s. "
                    "Check that it runs, and that `engine` has its port and not its dashboard's."
                )
    except BaseException:
        connecting.add_done_callback(lambda late: late.exception() or late.result().close())
        raise
    try:
        return connecting.result()
    except (OSError, RuntimeError, TypeError) as error:
        raise EngineError(
            f"The Dask scheduler at {settings.dask} cannot be reached: {error}. Start it, or correct `engine`."
        ) from error


class Cluster:
    """The `Engine` that submits jobs to a Dask scheduler."""

    def __init__(
        self, client: Client, settings: EngineSettings, runner: JobRunner, raise_if_stopped: Callable[[], None]
    ) -> None:
        self._client = client
        self._settings = settings
        self._runner = runner
        self._raise_if_stopped = raise_if_stopped
        self._requirements = (worker.versions(), str(runner.folder))
        self.slots = self._await_workers()

    def check_workers(self) -> None:
        with self._reaching_scheduler():
            answers = self._client.run(worker.check, *self._requirements, on_error="return")
        for address, problem in sorted(answers.items()):
            if isinstance(problem, ImportError):
                problem = f"{problem}. Install the same tracemill everywhere."
            # An OSError means that the worker has just died, which the scheduler deals with.
            if problem and not isinstance(problem, OSError):
                raise EngineError(f"The Dask worker {address} cannot be used: {problem}")

    def perform(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        payloads = [pickle.dumps((self._runner, job)) for job in jobs]
        with self._reaching_scheduler():
            submitted = [
                self._client.submit(worker.perform, *self._requirements, payload, pure=False, priority=-number)
                for number, payload in enumerate(payloads)
            ]
        for future in submitted:
            result: Result = self._result(future)
            future.release()  # Otherwise Dask would run the job again if its worker died.
            yield result

    def _result(self, future: Future) -> Any:
        while True:
            self._raise_if_stopped()
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                # The job itself may have timed out, as on a network file system, rather than this wait.
                if future.status == "error" and isinstance(job_error := future.exception(), TimeoutError):
                    raise job_error from None
            except CancelledError as error:
                raise self._lost() from error
            except KilledWorker as error:
                raise EngineError(
                    f"One job ended {error.allowed_failures + 1} Dask workers in turn, perhaps for lack of memory. "
                    "Give them more, or lower `memory_limit`."
                ) from error
            except EngineError as error:
                raise EngineError(f"A Dask worker cannot be used: {error}") from error
            self._await_workers()

    def _await_workers(self) -> int:
        """Waits until the cluster has a worker, and returns the number of threads of all workers."""
        seconds = self._settings.wait.total_seconds()
        deadline = time.monotonic() + seconds
        while True:
            with self._reaching_scheduler():
                if threads := sum(self._client.nthreads().values()):
                    return int(threads)
            if time.monotonic() > deadline:
                raise EngineError(
                    f"The Dask scheduler at {self._settings.dask} has had no workers for {seconds:g} s. "
                    f"Start some with `dask worker {self._settings.dask}`."
                )
            self._raise_if_stopped()
            time.sleep(_POLL_SECONDS)

    @contextmanager
    def _reaching_scheduler(self) -> Iterator[None]:
        if self._client.status != "running":
            raise self._lost()
        try:
            yield
        except (OSError, CancelledError) as error:
            raise self._lost() from error

    def _lost(self) -> EngineError:
        return EngineError(f"The Dask scheduler at {self._settings.dask} went away or dropped the jobs. Run again.")
