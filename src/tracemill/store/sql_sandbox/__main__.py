"""The sandboxed process, which runs the query in each of some folders, and writes its result or error there."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from tracemill import duck
from tracemill.duck import quote_literal
from tracemill.store.sql_sandbox import DONE, MAX_RESULT_BYTES
from tracemill.system.processes import watch_input


def answer(request: dict[str, Any], folder: Path) -> None:
    # DuckDB gets half of the memory. The rest is for Python, Arrow and the allocations that DuckDB does not count.
    db = duck.connect(spill=folder / "spill", memory_limit=f"{request['memory'] // 2}B")
    db.execute(f"""
        set max_temp_directory_size = '{request["memory"] * 4}B';
        set allowed_paths = [{", ".join(map(quote_literal, request["files"]))}];
        set enable_external_access = false;
        set lock_configuration = true""")
    for name in request["tables"]:
        db.register(name, pa.ipc.open_file(pa.memory_map(str(folder.with_name(f"{name}.arrow")))).read_all())
    for view in request["views"]:
        db.execute(view)
    batches = db.sql(request["sql"], params=request["parameters"]).to_arrow_reader(10_000)
    rows_left, size = request["rows"], 0
    with pa.ipc.new_stream(str(folder / "result.arrows"), batches.schema) as result:
        for batch in batches:
            kept = batch.slice(0, rows_left)
            if (size := size + kept.nbytes) > MAX_RESULT_BYTES:
                raise OSError(f"The result is over {MAX_RESULT_BYTES / 1e6:.0f} MB. Narrow it, or download the table.")
            result.write_batch(kept)
            if not (rows_left := rows_left - len(kept)):
                break


def end_with_caller(folder: Path) -> None:
    """Exits because the caller, which enforces the limits, has ended and so closed this process's input."""
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    folders = list(map(Path, json.loads(sys.stdin.buffer.readline() or "[]")))
    if not folders:  # A spare process that was never needed.
        sys.exit()
    watch_input(lambda _: end_with_caller(folders[0].parent))
    for scratch in folders:
        try:
            answer(json.loads((scratch / "request.json").read_bytes()), scratch)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            (scratch / "error.txt").write_text(str(error), encoding="utf-8", errors="replace")
        (scratch / DONE).touch()
