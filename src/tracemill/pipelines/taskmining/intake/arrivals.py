"""Gathers what is new, from files and uploads, as admitted rows in the run's scratch folder."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tracemill.errors import DataError, SettingsError, SourceError
from tracemill.pipelines.protocol import PipelineContext, fingerprint
from tracemill.pipelines.taskmining.intake.admission import Admission
from tracemill.pipelines.taskmining.intake.caveats import Caveat, caveat_warnings
from tracemill.pipelines.taskmining.intake.file_reading import FileReader, NewFile
from tracemill.pipelines.taskmining.intake.parcels import ARRIVAL_NUMBER, Parcel
from tracemill.pipelines.taskmining.intake.privacy import mask_sensitive, without_erased_users
from tracemill.pipelines.taskmining.intake.reading_jobs import Reading, read_in_jobs
from tracemill.pipelines.taskmining.intake.spool import Spool
from tracemill.pipelines.taskmining.intake.uploads import UPLOAD
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.pipelines.taskmining.tables import SET_ASIDE_SCHEMA
from tracemill.sources.protocol import FileSource, Source, SourceFile
from tracemill.sources.pseudonyms import pseudonym
from tracemill.store.runs.run import Run
from tracemill.store.tables.staging import Matching, StagedTable

EVENT_BYTES = "event_bytes"
"""The state key for the mean size of an event in memory, in the widest chunk that ever arrived."""
USERS_FROM_FILES = "users_from_files"
"""The state key that is false if rows with no user were stored under the default user, and must stay there."""

# Raise it when rows that were set aside become readable. Files with such rows are then read once more.
_READER_VERSION = 2
_UPLOAD_ROWS_PER_FILE = 100_000
_INTAKE_SETTINGS = {"columns", "defaults", "encoding", "delimiter", "header_line", "sheet", "privacy"}
_VIEWING = {"privacy": {"min_group", "per_person"}}


def recordings(source: Source, pipeline: TaskMining) -> list[SourceFile]:
    if not isinstance(source, FileSource):
        raise SettingsError(f"The source {pipeline.source} has no files. Set `source` to one of the type `files`.")
    return source.files(pipeline.origin)


class Arrivals:
    """Reads the new files and uploads once. Good rows go to `events`, and the others to the table `Set_Aside`."""

    def __init__(
        self, pipeline: TaskMining, run: Run, context: PipelineContext, set_aside: StagedTable, name: str
    ) -> None:
        self.events = Spool(run.scratch / name)
        self.processes: dict[str, None] = {}
        """The values of ProcessName, in order of first arrival."""
        self._pipeline = pipeline
        self._run = run
        self._context = context
        self._set_aside = set_aside
        self._problems: list[pa.Table] = []
        self._origins: list[str] = []
        self._caveats = Counter[Caveat]()

    def gather(self, *, files: bool) -> None:
        if files and self._pipeline.source:
            with self._context.open_source(self._pipeline.source, self._run) as source:
                self._read_files(source, self._pipeline.source)
        self._take_uploads()
        self._set_aside.write(pa.concat_tables([SET_ASIDE_SCHEMA.empty_table(), *self._problems]))
        self._run.db.register("_origins", pa.table({"OriginId": pa.array(self._origins, pa.string())}))
        self._set_aside.supersede(Matching(["OriginId"], "from _origins"))
        self._set_aside.settle()
        if count := sum(map(len, self._problems)):
            self._run.warn(f"{count:,} rows or files were set aside. `tracemill status` tells why.")
        for warning in caveat_warnings(self._caveats):
            self._run.warn(warning)

    def _read_files(self, source: Source, source_name: str) -> None:
        pipeline, run = self._pipeline, self._run
        shaping = pipeline.model_dump(mode="json", include=_INTAKE_SETTINGS, exclude=_VIEWING, exclude_defaults=True)
        settings = fingerprint(shaping, pipeline.time_spelling("", self._context))
        reread = run.state.get("intake", settings) != settings
        key = self._context.pseudonym_key()
        # A file's name may be a person's.
        present = {pseudonym(key, file.name): file for file in recordings(source, pipeline)}
        known = {} if reread else {id: seen for id, seen in run.state.get("files", {}).items() if id in present}
        if run.state.get("reader_version") != _READER_VERSION:
            for (id,) in run.db.sql(f"select distinct OriginId from {self._set_aside.all_rows}").fetchall():
                known.pop(id, None)
        changed = [(id, file) for id, file in present.items() if known.get(id) != file.fingerprint]
        files = [NewFile(file, id, number, reread) for number, (id, file) in enumerate(changed, 1)]
        self._origins += [new.id for new in files]
        admission = Admission.of(run.pipeline, pipeline, self._context, users_from_files=run.state[USERS_FROM_FILES])
        with closing(admission):
            known |= {new.id: new.file.fingerprint for new in self._read(source, source_name, files, admission)}
            if admission.unknown_columns:
                names = ", ".join(sorted(admission.unknown_columns)[:20])
                run.warn(f"These columns are unknown and were left out: {names}. Map them under `columns`.", keep=False)
        run.state |= {"intake": settings, "files": known, "reader_version": _READER_VERSION}
        # A refused file leaves nothing behind but the complaint, which ends when the file is taken away.
        refused = run.db.sql(f"select OriginId from {self._set_aside.all_rows} where Row is null").fetchall()
        self._origins += [id for (id,) in refused if id and id not in present]

    def _read(self, source: Source, source_name: str, files: list[NewFile], admission: Admission) -> Iterator[NewFile]:
        """Reads the files, and yields those that the next run need not try again."""
        run = self._run
        warn, count = partial(run.warn, keep=False), partial(run.count_read, "events")
        here = FileReader(source, admission, self.events.folder, warn, count, read_ahead=True)
        readings, left_by_jobs = read_in_jobs(run, self._context, source_name, files, admission), 0
        for new in files:
            try:
                self._take_file(new, self._parcels(readings[new], admission) if readings.get(new) else [here.read(new)])
                left_by_jobs += readings.get(new) == []
            except (DataError, SourceError) as error:
                warn(str(error))
                self._problems.append(_file_problem(new.file.name, new.id, error))
                if not isinstance(error, DataError):
                    continue
            yield new
        if left_by_jobs and self._context.engine:
            run.warn(
                f"Dask's workers could not read {left_by_jobs:,} files, so this process did, which is slower. Give "
                f"them the folder of the source {source_name} at the same path, and the project's pseudonym key."
            )

    def _parcels(self, readings: list[Reading], admission: Admission) -> list[Parcel]:
        """Returns the parcels that jobs made of one file, and reports what reading it here would have."""
        for warning in dict.fromkeys(warning for reading in readings for warning in reading.warnings):
            self._run.warn(warning, keep=False)
        for reading in readings:
            admission.unknown_columns.update(reading.unknown_columns)
            self._run.rows_read["events"] += reading.parcel.rows_read
        return [reading.parcel for reading in readings]

    def _take_file(self, new: NewFile, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            self._take(parcel)
        if any(parcel.set_aside for parcel in parcels):
            self._run.warn(f"{new.file.name} has rows that cannot be used. `tracemill status` tells why.", keep=False)

    def _take(self, parcel: Parcel) -> None:
        self._run.raise_if_stopped()
        for file, rows in parcel.events.items():
            self.events.adopt(file, rows)
        self._problems += [pq.ParquetFile(file).read() for file in parcel.set_aside]
        self._caveats += parcel.caveats
        self.processes |= parcel.processes
        if parcel.event_bytes:
            self._run.state[EVENT_BYTES] = max(self._run.state.get(EVENT_BYTES, 0), parcel.event_bytes)

    def _take_uploads(self) -> None:
        tombstones = self._context.tombstones(self._run.pipeline).all()
        for uploads in self._uploads():
            rows = pa.concat_tables(uploads, promote_options="default")
            remaining = without_erased_users(rows, tombstones)
            if len(remaining) < len(rows):
                self._run.erase_history()  # Or the inbox would keep the upload for a rollback.
            self._run.count_read("events", len(remaining))
            parcel = Parcel(self.events.folder)
            parcel.add(self._run.db, remaining)
            self._take(parcel)

    def _uploads(self) -> Iterator[list[pa.Table]]:
        """Yields the pending uploads in groups, so that many small ones are written as one file."""
        group, size, arrival_number = [], 0, len(self._origins) + 1
        for file in self._run.take_uploads():
            try:
                rows = pq.ParquetFile(file).read()
            except (pa.ArrowException, OSError) as error:
                self._problems.append(_file_problem(f"upload {file.name}", None, error))
                continue
            group.append(rows.drop_columns(UPLOAD).append_column(ARRIVAL_NUMBER, pc.add(rows[UPLOAD], arrival_number)))
            arrival_number += pc.max(rows[UPLOAD]).as_py() + 1
            if (size := size + len(rows)) >= _UPLOAD_ROWS_PER_FILE:
                yield group
                group, size = [], 0
        if group:
            yield group


def _file_problem(name: str, id: str | None, error: Exception) -> pa.Table:
    """Returns the `Set_Aside` row for a whole file. Quoted values are removed, as no privacy rule has seen them."""
    reason = re.sub(r"""(?<!\w)('[^']*'|"[^"]*")""", "(a value)", str(error).removeprefix(name).lstrip(":, "))
    row = {"Origin": mask_sensitive(name), "Reason": mask_sensitive(reason), "OriginId": id}
    return pa.Table.from_pylist([row | {"SetAsideAt": datetime.now(UTC)}], SET_ASIDE_SCHEMA)
