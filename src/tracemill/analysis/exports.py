"""Finds what a name means among the published tables, and writes it to a file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tracemill.analysis.process.filters import Filter
from tracemill.analysis.process.log import Log
from tracemill.duck import quote_identifier
from tracemill.store.snapshot import Snapshot
from tracemill.targets.exports import TABLE_EXTENSIONS, export_table, extension_of


def export(
    published: Snapshot,
    name: str,
    file: Path,
    filters: Sequence[Filter],
    open_log: Callable[[str], Log],
    noise: float | None = None,
) -> None:
    """Writes an event log, or a table named `pipeline.table`. `open_log` must refuse a name that is not a log's."""
    pipeline, _, table = name.partition(".")
    if filters or (not table and (file.suffix.lower() not in TABLE_EXTENSIONS or _is_log(published, name))):
        export_log(open_log(pipeline).filter(*filters), table, file, noise)
    else:
        found = published.named(name)
        with published.reading() as db:
            published.expose(db, [found])
            export_table(db, quote_identifier(*found), file)


def export_log(log: Log, table: str, file: Path, noise: float | None = None) -> None:
    """Writes one of a log's tables, or the log itself if `table` is empty."""
    if table:
        extension_of(file, TABLE_EXTENSIONS, "a table")
    log.export(file, table or "events", noise=noise)


def _is_log(published: Snapshot, name: str) -> bool:
    return name in published.publications and published.publications[name].type == "eventlog"
