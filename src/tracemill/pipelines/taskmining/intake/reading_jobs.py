"""Has the engine read files of events side by side.

A job reads the source's folder itself, because unmasked rows may neither be written nor cross a cluster's network.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tracemill import duck
from tracemill.engine.engine import LOCAL_SLOTS, started
from tracemill.engine.jobs import raise_if_ended
from tracemill.errors import DataError, SourceError
from tracemill.pipelines.protocol import PipelineContext
from tracemill.pipelines.taskmining.intake.admission import Admission
from tracemill.pipelines.taskmining.intake.file_reading import CHUNK_ROWS, FileReader, NewFile
from tracemill.pipelines.taskmining.intake.parcels import Parcel
from tracemill.pipelines.taskmining.privacy_rules.settings import IntakeRules
from tracemill.sources.files import Folder
from tracemill.sources.settings import FilesSettings
from tracemill.store.folders import DATA_FOLDER
from tracemill.store.records.pseudonym_key import KEY_FILE, KeyReference, key_fingerprint
from tracemill.store.runs.run import Run

_BYTES_PER_JOB = 8_000_000
# Opening and admitting a file costs as much as this many bytes of it, however small it is.
_BYTES_TO_OPEN = 300_000
_CHUNKS_PER_JOB = 5
_CHUNK_COPIES_IN_MEMORY = 5
_BYTES_ADDED_TO_A_ROW = 150
_FILES_TO_MEASURE = 4


@dataclass(frozen=True)
class FilePart:
    new: NewFile
    rows: range | None = None
    """The rows to read, counted from 0. None means the whole file."""


@dataclass(frozen=True)
class Reading:
    """What a job made of one part of a file."""

    parcel: Parcel
    unknown_columns: set[str]
    warnings: list[str]


def read_in_jobs(
    run: Run, context: PipelineContext, source_name: str, files: Sequence[NewFile], admission: Admission
) -> dict[NewFile, list[Reading]]:
    """Returns the readings of each file that jobs were given. A file of which any part failed has none.

    No file is given to a job unless there is work for several. The caller reads the others, and those that failed.
    """
    settings, rules = context.sources[source_name], admission.rules
    source = settings.open(context.folder) if isinstance(settings, FilesSettings) else None
    if not isinstance(source, Folder) or len(groups := list(_parts_for_jobs(source, files, rules))) < 2:
        return {}
    side_by_side = run.memory.in_arrow(_bytes_per_job(source, groups, rules), at_most=LOCAL_SLOTS)
    if side_by_side == 1 and not context.engine:
        return {}
    key = KeyReference(context.folder / DATA_FOLDER / KEY_FILE, key_fingerprint(context.pseudonym_key()))
    erased = context.tombstones(run.pipeline).all()
    jobs = [ReadingJob(source.path, parts, rules, key, erased, admission.users_from_files) for parts in groups]
    readings, failed, rows = defaultdict[NewFile, list[Reading]](list), set[NewFile](), run.rows_read["events"]
    with started(context.engine, run, side_by_side=side_by_side) as engine:
        for parts, results in zip(groups, engine.perform(jobs), strict=True):
            for part, reading in zip(parts, results, strict=True):
                if reading:
                    readings[part.new].append(reading)
                    rows += reading.parcel.rows_read
                else:
                    failed.add(part.new)
            run.report("events", rows)
    return dict(readings) | {new: [] for new in failed}


@dataclass(frozen=True)
class ReadingJob:
    """Reads some files, or one part of a large one.

    It returns None for a part that it cannot read, as on a worker that lacks the source's folder or the key. It gives
    no reason, since that may quote unmasked text.
    """

    folder: Path
    parts: Sequence[FilePart]
    rules: IntakeRules
    key: KeyReference
    tombstones: set[str]
    users_from_files: bool

    def __call__(self, db: duck.Connection, out: Path) -> list[Reading | None]:
        if not (key := self.key.read()):
            return [None] * len(self.parts)
        with closing(Admission(self.rules, key, self.tombstones.copy, users_from_files=self.users_from_files)) as own:
            return [self._read(part, own, out) for part in self.parts]

    def _read(self, part: FilePart, admission: Admission, out: Path) -> Reading | None:
        source, warnings = Folder(self.folder, rows=part.rows), list[str]()
        reader = FileReader(source, admission, out, warnings.append, lambda _: raise_if_ended(out), read_ahead=False)
        try:
            parcel = reader.read(part.new)
            # Otherwise the parts of one file could be of different versions, or a worker's file a different one.
            is_as_listed = source.files(part.new.file.name) == [part.new.file]
        except (DataError, SourceError):
            return None
        return Reading(parcel, set(admission.unknown_columns), warnings) if is_as_listed else None


def _parts_for_jobs(source: Folder, files: Sequence[NewFile], rules: IntakeRules) -> Iterator[list[FilePart]]:
    """Yields the parts for each job. Files that are read into memory whole are left out, to be read one at a time."""
    group, size = list[FilePart](), 0
    for new in files:
        if (file_bytes := source.streamed_bytes(new.file.name)) is None:
            continue
        # With a default user, the person of a row that names none depends on all rows before it.
        ranges = [] if rules.default_user else source.row_ranges(new.file.name, _CHUNKS_PER_JOB * CHUNK_ROWS)
        if len(ranges) > 1:
            yield from ([FilePart(new, rows)] for rows in ranges)
            continue
        group.append(FilePart(new))
        if (size := size + _BYTES_TO_OPEN + file_bytes) >= _BYTES_PER_JOB:
            yield group
            group, size = [], 0
    if group:
        yield group


def _bytes_per_job(source: Folder, groups: Sequence[Sequence[FilePart]], rules: IntakeRules) -> float:
    """Estimates the memory that a job takes, from the first rows of the largest files."""
    names = sorted({part.new.file.name for parts in groups for part in parts})
    largest = heapq.nlargest(_FILES_TO_MEASURE, names, key=lambda name: source.streamed_bytes(name) or 0)
    widest = max(source.row_bytes(name, rules.file_format) for name in largest)
    return (widest + _BYTES_ADDED_TO_A_ROW) * CHUNK_ROWS * _CHUNK_COPIES_IN_MEMORY
