"""Runs untrusted SQL in a separate process, which can open the files of the queried tables and no others.

DuckDB's own limits do not cover every allocation, and not every function can be interrupted. A process can be killed.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import pyarrow as pa

from tracemill.errors import QueryError, TracemillError
from tracemill.system.processes import SPARES

if TYPE_CHECKING:
    from tracemill.store.snapshot import Snapshot

MAX_RESULT_BYTES = 200_000_000
DONE = "done"
"""The file that marks a query's folder once its result or its error is complete."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    time: timedelta
    memory_bytes: int
    rows: int
    """The most rows wanted. One extra row is returned if there are more, so that the caller can tell."""


@dataclass(frozen=True)
class Query:
    published: "Snapshot"
    sql: str
    parameters: object = None
    """Must be serializable as JSON."""
    setup: Sequence[str] = ()
    """Trusted statements, which run before the query."""
    tables: Mapping[str, Callable[[], pa.Table]] = field(default_factory=dict)
    """Further tables for the query and its setup. Those of one name must be equal, and only one of them is made."""


def query(published: "Snapshot", sql: str, limits: Limits, *, parameters: object = None) -> pa.Table:
    """Runs `sql` on the published tables within `limits`, and returns its result."""
    (result,) = query_each([Query(published, sql, parameters)], limits)
    if isinstance(result, TracemillError):
        raise result
    return result


def query_each(queries: Sequence[Query], limits: Limits) -> list[pa.Table | TracemillError]:
    """Runs queries one after another in one process, each within `limits`. Returns each one's result or error.

    If a query gets the process killed, another process takes those that are left.
    """
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracemill-")))
        folders = [scratch / str(number) for number in range(len(queries))]
        failures: dict[Path, TracemillError] = {}
        for one, folder in zip(queries, folders, strict=True):
            stack.enter_context(one.published.held())
            try:
                _write_request(one, limits, folder)
            except TracemillError as error:
                failures[folder] = error
        while waiting := [folder for folder in folders if folder not in failures and not (folder / DONE).exists()]:
            try:
                with SPARES.process(__name__) as process:
                    _send(process, waiting)
                    _enforce_limits(process, limits, waiting)
            except QueryError as error:
                failures |= dict.fromkeys(waiting[:1], error)
        return [failures.get(folder) or _read_result(folder) for folder in folders]


def _write_request(one: Query, limits: Limits, folder: Path) -> None:
    folder.mkdir()
    views, files = one.published.views(one.published.read_by(one.sql), folder)
    request = {"views": [*views, *one.setup], "files": files, "sql": one.sql, "parameters": one.parameters}
    request |= {"rows": limits.rows + 1, "memory": limits.memory_bytes, "tables": list(one.tables)}
    for name, make in one.tables.items():
        if not (file := folder.with_name(f"{name}.arrow")).exists():
            with pa.ipc.new_file(str(file), (table := make()).schema) as writer:
                writer.write_table(table)
    (folder / "request.json").write_text(json.dumps(request), encoding="ascii")


def _send(process: subprocess.Popen[bytes], folders: list[Path]) -> None:
    assert process.stdin
    with suppress(OSError):  # The process has ended, which `_enforce_limits` reports.
        process.stdin.write(f"{json.dumps(list(map(str, folders)))}\n".encode())
        process.stdin.flush()


def _read_result(folder: Path) -> pa.Table | TracemillError:
    from tracemill.store.snapshot import explaining_query_errors  # The child process starts faster without it.

    try:
        with explaining_query_errors():
            if (folder / "error.txt").exists():
                raise OSError((folder / "error.txt").read_text(encoding="utf-8"))
            with pa.OSFile(str(folder / "result.arrows")) as result:
                return pa.ipc.open_stream(result).read_all()
    except TracemillError as error:
        return error


def _enforce_limits(process: subprocess.Popen[bytes], limits: Limits, waiting: list[Path]) -> None:
    """Waits for the process, and takes each answered query off `waiting`. An error is that of the first one left."""
    deadline = time.monotonic() + limits.time.total_seconds()
    while True:
        has_ended = process.poll() is not None
        while waiting and (waiting[0] / DONE).exists():
            del waiting[0]
            deadline = time.monotonic() + limits.time.total_seconds()
        if has_ended or not waiting:
            break
        if time.monotonic() > deadline:
            raise QueryError(
                f"The query took over {limits.time.total_seconds():g} s. Narrow it, or raise `server.query_time`."
            )
        if _resident_bytes(process) > limits.memory_bytes:
            raise QueryError(
                f"The query needed over {limits.memory_bytes / 1e6:,.0f} MB. Narrow it, or raise `server.query_memory`."
            )
        time.sleep(0.01)
    if waiting:
        raise QueryError(
            f"The query's process ended with status {process.returncode}. Narrow the query, and try again."
        )


def _resident_bytes(process: subprocess.Popen[bytes]) -> int:
    with suppress(psutil.NoSuchProcess):  # The process has just ended.
        return psutil.Process(process.pid).memory_info().rss
    return 0
