"""Runs a project in a child process that meets a fault at its n-th step, or at the first of some name."""

import errno
import functools
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from deltalake import DeltaTable
from deltalake.table import TableAlterer

from tracemill import Project, TracemillError
from tracemill.store.catalog import publications
from tracemill.store.catalog.database import Catalog
from tracemill.store.runs import protocol
from tracemill.store.tables import delta
from tracemill.store.tables.staging import StagedTable

# Forked from a process that has only imported, so that a child starts in milliseconds.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "tests.store.preloaded"])

_BEFORE = [
    (StagedTable, "write"),
    (StagedTable, "finish"),
    (Path, "replace"),
    (DeltaTable, "create_write_transaction"),
    (DeltaTable, "restore"),
    (TableAlterer, "add_columns"),
    (delta, "create_table_with_add_actions"),
    (delta.DeltaFolder, "_synced"),
    (protocol, "sweep_tables"),
]


def _full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "ctrl-c": lambda: signal.raise_signal(signal.SIGINT),
    "full disk": _full_disk,
    "pause": lambda: os.kill(os.getpid(), signal.SIGSTOP),
}


def start(folder, fault, at, action="run", pipeline="raw"):
    """The child, and a pipe on which it names the step of its fault, and then how it ended."""
    ours, theirs = _processes.Pipe(duplex=False)
    child = _processes.Process(target=_child, args=(folder, fault, at, action, pipeline, theirs), daemon=True)
    child.start()
    theirs.close()
    return child, ours


def _child(folder, fault, at, action, pipeline, pipe):
    gc.disable()  # A collection would copy every page that it shares with its parent.
    steps, met = itertools.count(), []

    def step(name):
        if at in (next(steps), name) and not met:
            met.append(name)
            pipe.send(name)
            FAULTS[fault]()

    def preceded(function, name):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            step(name)
            return function(*args, **kwargs)

        return wrapper

    # A process paused inside a catalog transaction keeps other writers waiting: nobody can take over there.
    inside_the_publish = [(publications, "expire")] if fault != "pause" else []
    for owner, name in _BEFORE + inside_the_publish:
        setattr(owner, name, preceded(getattr(owner, name), name))
    writing = Catalog.writing

    @contextmanager
    def stepped_writing(catalog):
        # A heartbeat comes whenever the machine is slow, and would shift the numbers of the steps.
        if threading.current_thread() is threading.main_thread():
            step("catalog")
        with writing(catalog) as connection:
            yield connection

    with Project.open(folder) as project:
        project.status()
        Catalog.writing = stepped_writing
        try:
            getattr(project, action)(pipeline)
            outcome = "done"
        except (TracemillError, KeyboardInterrupt, OSError) as error:
            outcome = type(error).__name__
    if not met:
        pipe.send(None)
    pipe.send(outcome)
    sys.exit()
