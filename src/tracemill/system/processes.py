"""Starts and stops Python processes, and identifies a process so that another can tell whether it is alive."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Self

import psutil


@dataclass(frozen=True)
class Process:
    """Identifies a process. The start time tells it apart from a later process with the same pid."""

    host: str
    pid: int
    started_at: datetime

    @classmethod
    def current(cls) -> Self:
        return cls(socket.gethostname(), os.getpid(), datetime.fromtimestamp(psutil.Process().create_time(), UTC))

    @property
    def died(self) -> bool:
        """Whether the process is known to have ended. It is always False for a process on another host."""
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            pid_reused = abs(process.create_time() - self.started_at.timestamp()) > 5
            return pid_reused or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True
        except psutil.AccessDenied:
            return False


def start_python(module: str, *arguments: str | Path, detached: bool = False) -> subprocess.Popen[bytes]:
    """Runs a module of this installation, with pipes for its input and output. Ctrl-C misses a `detached` process."""
    program, environment, flags = sys.executable, None, 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP if detached else 0
        if sys.prefix != sys.base_prefix:
            # A virtual environment's python.exe only launches the real one, which is the process to measure, kill
            # and wait for. The standard library's multiprocessing goes round the launcher in the same way.
            program = sys._base_executable  # type: ignore[attr-defined]
            environment = {**os.environ, "__PYVENV_LAUNCHER__": sys.executable}
    return subprocess.Popen(
        [program, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        start_new_session=detached,
        creationflags=flags,
    )


class Spares:
    """Starts a module's next process as soon as one has ended, so that a caller does not wait for its imports.

    The module must read its work from its input, and end if that is closed first.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, subprocess.Popen[bytes]] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def enabled(self) -> Iterator[None]:
        """Outside this block no spare is kept, as a short program would never use it."""
        waiting = self._waiting = {}
        try:
            yield
        finally:
            with self._lock:
                self._waiting = None
            for process in waiting.values():
                _end(process)

    @contextmanager
    def process(self, module: str) -> Iterator[subprocess.Popen[bytes]]:
        """Yields a process that has done no work yet, and kills it afterwards."""
        with self._lock:
            process = self._waiting.pop(module, None) if self._waiting else None
        if process and process.poll() is not None:
            _end(process)
            process = None
        process = process or start_python(module)
        try:
            yield process
        finally:
            _end(process)
            with self._lock:
                if self._waiting is not None and module not in self._waiting:
                    self._waiting[module] = start_python(module, detached=True)


SPARES = Spares()


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:  # Which closes its pipes, and waits.
        process.kill()


def run_python(module: str, request: bytes, *, timeout_seconds: float) -> subprocess.CompletedProcess[bytes]:
    """Runs a module to its end on `request`. Once the time is up, it kills the process and raises TimeoutExpired."""
    with SPARES.process(module) as process:
        reply, _ = process.communicate(request, timeout_seconds)
    return subprocess.CompletedProcess(process.args, process.returncode, reply)


def reply_stream() -> BinaryIO:
    """Returns a child's pipe to its parent. Whatever a library prints from now on goes to standard error instead."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return replies


def watch_input(react: Callable[[bytes], None]) -> None:
    """Calls `react` from another thread with the next byte of standard input, or with no bytes once that has ended."""
    # On Windows, a read that waits on standard input blocks the loading of any library that inspects that stream.
    private = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    threading.Thread(target=lambda: react(os.read(private, 1)), name="input watcher", daemon=True).start()


def interrupt_self() -> None:
    """Raises KeyboardInterrupt in the main thread, from any thread, if SIGTERM is handled as Ctrl-C is."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)  # There, os.kill ends a process on the spot.
    else:
        os.kill(os.getpid(), signal.SIGTERM)
