"""Finds the cases whose rows changed since the last build, and all the rows that those cases now have."""

from collections.abc import Mapping, Sequence

from tracemill import duck
from tracemill.pipelines.eventlog.delta.baseline import Baseline, FileChanges, NoDeltaError, reading_earlier_rows
from tracemill.pipelines.eventlog.delta.fingerprints import FINGERPRINTS, event_hash
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.pipelines.eventlog.rows import FILE_NUMBER
from tracemill.store.runs.run import Run
from tracemill.store.snapshot import TableName
from tracemill.store.tables.parquet import DataFile

CHANGED_CASES = "_changed_cases"
"""The temporary table of the ids of the cases that are new, different or gone."""

# With fewer, a delta and a rebuild are both quick.
_FEWEST_TO_REBUILD = 50_000


class Changes:
    def __init__(
        self, run: Run, baseline: Baseline, files: Mapping[TableName, FileChanges], entries: Sequence[MappedEntry]
    ) -> None:
        """Fills CHANGED_CASES, or raises NoDeltaError. The run must have staged its fingerprints."""
        self._run, self._db, self._files = run, run.db, files
        self._db.execute(f"""
            create temp table _found (case_id varchar);
            create temp table _no_longer_rejected as from ({entries[0].rejected()}) limit 0""")
        for entry, signature in zip(entries, baseline.signatures, strict=True):
            if entry.signature != signature:
                raise NoDeltaError(f"the columns or the time formats of {entry.rows.origin} changed")
        self.new_rows = [self._compare(entry) for entry in entries]
        """Each entry, over the rows that no earlier build has checked."""
        if FINGERPRINTS in run.tables:
            old, new = self._published(FINGERPRINTS), run.tables[FINGERPRINTS].all_rows
            self._db.execute(f"""
                insert into _found select case_id from {old} old full join {new} new using (case_id)
                where old.fingerprint is distinct from new.fingerprint""")
        self._db.execute(f"create temp table {CHANGED_CASES} as select distinct case_id from _found; drop table _found")
        known = f"{self._published('cases')} semi join {CHANGED_CASES} using (case_id)"
        changed, since = duck.rows(self._db, f"select count(*), epoch_us(min(started_at)) from {known}")[0].values()
        if changed > max(run.published.pins[run.pipeline, "cases"].rows / 2, _FEWEST_TO_REBUILD):
            raise NoDeltaError(f"most of its cases changed ({changed:,})")
        self.since: int | None = since
        """In microseconds since 1970. No published event of a changed case is older. It is None if all are new."""
        self.entries = [self._of_changed_cases(entry) for entry in entries]
        """Each entry, over the rows of the changed cases."""

    def rejected(self) -> str:
        """Returns a query for all the rows that the log now rejects."""
        tracked = [entry.number + 1 for entry in self.entries if entry.tracked_table]
        kept = f"(from {self._published('rejected')} where entry in {tracked} except all from _no_longer_rejected)"
        return " union all ".join([*(entry.rejected() for entry in self.new_rows), kept])

    def _published(self, table: str) -> str:
        return self._run.published.scan((self._run.pipeline, table))

    def _compare(self, entry: MappedEntry) -> MappedEntry:
        """Notes the cases that differ between the entry's added and removed files, and returns it over the added."""
        if not entry.tracked_table:
            return entry
        files = self._files[entry.tracked_table]
        added = entry.over(entry.rows.in_files(files.added, "added"))
        if not (files.added or files.removed):
            return added
        with reading_earlier_rows(entry.tracked_table):
            removed = entry.over(entry.rows.in_files(files.removed, "removed"))
            # A rewritten file moves to the table's end. Where positions break ties, that alone can change a case.
            differs = "true" if entry.position_column else "sum(event) <> 0"
            self._db.execute(f"""
                insert into _no_longer_rejected {removed.rejected()};
                insert into _found select case_id from (
                    select case_id, {event_hash(entry)}::hugeint as event from ({added.events()})
                    union all
                    select case_id, -({event_hash(entry)}::hugeint) from ({removed.events()})
                ) group by case_id having {differs}""")
        return added

    def _of_changed_cases(self, entry: MappedEntry) -> MappedEntry:
        rows, is_changed = entry.rows, f"{entry.case} in (from {CHANGED_CASES})"
        if entry.tracked_table:
            files = self._files[entry.tracked_table]
            wanted = [*files.added, *self._holding(entry, files.kept, is_changed)]
            rows = rows.in_files(sorted(wanted, key=lambda file: file.path), "near")
        return entry.over(rows.where(is_changed, "changed"))

    def _holding(self, entry: MappedEntry, files: list[DataFile], is_changed: str) -> list[DataFile]:
        """Returns those of the unchanged files that hold events of a changed case. It reads few of their columns."""
        if self.since is None:
            return []
        rows, is_recent = entry.rows.in_files(files, "kept"), entry.may_be_since(self.since)
        numbers = f"select distinct {FILE_NUMBER} from {rows.relation} where {is_recent} and {is_changed}"
        return [files[number] for (number,) in self._db.sql(numbers).fetchall()]
