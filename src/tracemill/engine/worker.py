"""The functions that run on a Dask worker. It may have another release, so their arguments are plain values."""

import pickle
from importlib.metadata import version
from pathlib import Path

from tracemill.errors import EngineError
from tracemill.system.disk import sync


def versions() -> dict[str, str]:
    """Returns the versions that all workers must share. DuckDB is included because its hashes identify variants."""
    return {package: version(package) for package in ("tracemill", "duckdb")}


def check(wanted: dict[str, str], folder: str) -> None:
    """Raises EngineError unless this worker has the `wanted` versions and can write to `folder`."""
    for package, installed in versions().items():
        if installed != wanted[package]:
            raise EngineError(
                f"it has {package} {installed}, and this run has {wanted[package]}. "
                "Install the same version everywhere."
            )
    probe = Path(folder, "probe")
    try:
        probe.touch()
    except OSError as error:
        raise EngineError(
            f"it cannot write to {folder} ({error.strerror}). Mount the project's folder on every worker, "
            "at the same path, and run them as the same user."
        ) from None


def perform(wanted: dict[str, str], folder: str, payload: bytes) -> object:
    """Runs the pickled job in `payload`, and returns its result."""
    check(wanted, folder)  # This worker may have joined since the run began.
    runner, job = pickle.loads(payload)
    result, out = runner.attempt(job)
    for file in filter(Path.is_file, out.iterdir()):
        sync(file)  # Another machine reads the file next, and this worker may be gone by then.
    return result
