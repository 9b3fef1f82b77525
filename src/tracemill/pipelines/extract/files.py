"""Extracts from a folder: a changed file replaces its rows, and with a key the newest file's row wins."""

from dataclasses import replace

import pyarrow as pa

from tracemill import duck
from tracemill.duck import quote_identifier, quote_identifiers, quote_literal
from tracemill.errors import DataError, SettingsError, SourceError, SourceUnavailableError, suggestion
from tracemill.pipelines.extract.intake import Intake
from tracemill.pipelines.extract.settings import FILE_KEYS, Extract
from tracemill.pipelines.protocol import PipelineContext, fingerprint
from tracemill.sources.conditions import Verbatim
from tracemill.sources.protocol import FILE_COLUMN, ROW_COLUMN, FileSource, Selection, SourceFile
from tracemill.store.runs.run import Run
from tracemill.store.tables.staging import Matching, same

_Known = dict[str, dict[str, str | float]]
"""What is remembered of each file that the table holds rows of."""


def matching_files(source: FileSource, name: str, pattern: str | None) -> list[SourceFile]:
    """Returns the table's files.

    With no `from`, the table `orders` is the file `orders.csv`, or that name with any other extension.
    """
    return source.files(pattern) if pattern else source.files(name) or source.files(f"{name}.*")


def no_files(source: FileSource, name: str, pattern: str | None) -> SourceError:
    hint = suggestion(pattern or name, (table.name for table in source.tables()))
    return SourceError(f"{name}: no file matches {pattern or name!r}. {hint}")


class FileTable:
    """Loads one table's new and changed files, and stages its next version."""

    def __init__(self, pipeline: Extract, name: str, run: Run, context: PipelineContext) -> None:
        self._name = name
        self._run = run
        self._settings = settings = pipeline.tables[name]
        self._key = settings.key or ()
        self._selection = Selection(
            table=name,
            columns=settings.columns and tuple({c.lower(): c for c in (*settings.columns, *self._key)}.values()),
            condition=Verbatim(settings.where) if settings.where else None,
            private=settings.pseudonymize,
            chunk_rows=pipeline.chunk_rows,
            file_format=settings.file_format(*pipeline.time_spelling(name, context)),
        )

    def load(self, source: FileSource) -> None:
        run = self._run
        run.begin_reading(f"{run.pipeline}.{self._name}")
        present = matching_files(source, self._name, self._settings.origin)
        known = self._files_loaded_before(present)
        if not present and not known:
            raise no_files(source, self._name, self._settings.origin)
        found_by = [FILE_COLUMN, *(column for column in self._key if not self._settings.is_pseudonymized(column))]
        self._staged = (run.amend if known else run.replace)(self._name, key=self._key, found_by=found_by)
        changed = [file for file in present if known.get(file.name, {}).get("fingerprint") != file.fingerprint]
        self._read(source, changed)
        if self._key and known and changed and self._keys_vanished_from(changed):
            # An older file may hold a row that the vanished one had hidden.
            self._read(source, [file for file in present if file not in changed])
            changed = present
        self._refuse_files_being_written(source, changed)
        for file in changed:
            known[file.name] = {"fingerprint": file.fingerprint, "modified": file.modified_at.timestamp()}
        self._warn_once_of_missing_files(known, present)
        run.state[self._name] = {"settings": self._fingerprint, "reading": self._reading, "files": known}
        if changed:
            self._merge(changed, sorted(known, key=lambda name: (known[name]["modified"], name)))

    @property
    def _fingerprint(self) -> str:
        """The fingerprint of the settings that shape the rows already loaded."""
        shaping = {"columns", "key", "where", "pseudonymize", "types"}
        file_format = self._selection.file_format
        times = [file_format.timezone, file_format.date_order] if self._settings.types else None
        return fingerprint(self._settings.model_dump(mode="json", include=shaping, exclude_defaults=True), times)

    @property
    def _reading(self) -> str:
        """The fingerprint of the settings that may differ for files that are gone, such as the encoding."""
        return fingerprint(self._settings.model_dump(mode="json", include=FILE_KEYS, exclude_defaults=True))

    def _files_loaded_before(self, present: list[SourceFile]) -> _Known:
        remembered = self._run.state.get(self._name)
        if remembered is None or self._run.previous(self._name) is None:
            return {}
        known: _Known = remembered.get("files", {})
        gone = _missing(known, present)
        if remembered["settings"] != self._fingerprint:
            if gone:
                raise DataError(
                    f"The settings of {self._name} changed, but it holds rows of {gone[0]}, which is no longer among "
                    "its files. Put such files back, or use --full to drop their rows."
                )
            return {}
        if remembered.get("reading") != self._reading:
            return {name: {**file, "fingerprint": ""} for name, file in known.items()} if gone else {}
        return known

    def _warn_once_of_missing_files(self, known: _Known, present: list[SourceFile]) -> None:
        """Warns of files that are gone, because the rows of one that was only renamed now count twice."""
        if newly_missing := [name for name in _missing(known, present) if not known[name].get("missed")]:
            files = (
                newly_missing[0]
                if len(newly_missing) == 1
                else f"{newly_missing[0]} and {len(newly_missing) - 1:,} more"
            )
            self._run.warn(f"{self._staged.name} keeps the rows of {files}, no longer among its files, until --full.")
            for name in newly_missing:
                known[name]["missed"] = True

    def _read(self, source: FileSource, files: list[SourceFile]) -> None:
        earlier, columns = list(self._staged.schema.names), {}
        for file in files:
            intake = Intake(self._run, self._staged)
            source.read(replace(self._selection, table=file.name), intake)
            columns[file.name] = {name.casefold(): name for name in intake.columns}
            for column in self._key:
                if column.casefold() not in map(str.casefold, intake.columns):
                    raise DataError(f"{file.name} has no column {column!r}. {suggestion(column, intake.columns)}")
        # A misspelt name would leave the column readable.
        for column in self._settings.pseudonymize if files else ():
            if column.casefold() not in map(str.casefold, self._staged.schema.names):
                hint = suggestion(column, self._staged.schema.names)
                raise SettingsError(f"{self._name} has no column {column!r} to pseudonymize. {hint}")
            self._refuse_if_renamed(column, columns, earlier)

    def _refuse_if_renamed(self, private: str, columns: dict[str, dict[str, str]], earlier: list[str]) -> None:
        """A file that lacks a private column, and has a new one, may hold the same values in the clear."""
        usual = {name for names in columns.values() if private.casefold() in names for name in names}
        usual |= set(map(str.casefold, [*earlier, *self._settings.pseudonymize]))
        for file, names in columns.items():
            if private.casefold() not in names and (new := [names[name] for name in names if name not in usual]):
                raise DataError(
                    f"{file} has no column {private!r} to pseudonymize, but a new one, {new[0]!r}. If that is its "
                    f"new name, add it to `pseudonymize`. If not, give the file an empty column {private!r}."
                )

    def _keys_vanished_from(self, files: list[SourceFile]) -> bool:
        staged = self._staged
        old_rows_of_files = f"select * from {staged.old_rows} where {FILE_COLUMN} in ({_names(files)})"
        same_row = same("old", "new", [FILE_COLUMN, *self._key])
        vanished = f"({old_rows_of_files}) old anti join {staged.new_rows} new on {same_row}"
        return bool(duck.value(self._run.db, f"select true from {vanished} limit 1"))

    def _refuse_files_being_written(self, source: FileSource, read: list[SourceFile]) -> None:
        now = set(matching_files(source, self._name, self._settings.origin))
        for file in read:
            if file not in now:
                raise SourceUnavailableError(f"{file.name} changed while it was read. Run again once it is complete.")

    def _merge(self, changed: list[SourceFile], oldest_first: list[str]) -> None:
        staged, db = self._staged, self._run.db
        of_changed_files = Matching([FILE_COLUMN], f"select unnest([{_names(changed)}]) as {FILE_COLUMN}")
        if not self._key:
            staged.supersede(of_changed_files)
            return
        self._refuse_repeated_keys()
        db.register("_ages", pa.table({"name": oldest_first, "rank": range(len(oldest_first))}))
        arrived = staged.new_rows
        same_keys = (
            f"select * from {staged.old_rows} old semi join {arrived} new on {same('old', 'new', self._key)} "
            f"where old.{FILE_COLUMN} not in ({_names(changed)})"
        )
        key = ", ".join(quote_identifier("candidate", column) for column in self._key)
        staged.discard_new_rows()
        staged.write_query(
            f"select candidate.* from (from {arrived} union all {same_keys}) candidate "
            f"join _ages on _ages.name = candidate.{FILE_COLUMN} "
            f"qualify _ages.rank = max(_ages.rank) over (partition by {key})"
        )
        staged.supersede(of_changed_files, Matching(self._key, f"from {arrived}"))

    def _refuse_repeated_keys(self) -> None:
        repeated = duck.rows(
            self._run.db,
            f"select {quote_identifiers(self._key)}, {FILE_COLUMN}, min({ROW_COLUMN}, 2) as {ROW_COLUMN} "
            f"from {self._staged.new_rows} group by all having count(*) > 1 "
            f"order by {FILE_COLUMN}, {ROW_COLUMN} limit 1",
        )
        for found in repeated:
            file, (first, second) = found.pop(FILE_COLUMN), found.pop(ROW_COLUMN)
            key = ", ".join(f"{column} = {value!r}" for column, value in found.items())
            raise DataError(
                f"{file}: data rows {first} and {second} both have the key {key}. Remove one, or change `key`."
            )


def _names(files: list[SourceFile]) -> str:
    return ", ".join(quote_literal(file.name) for file in files)


def _missing(known: _Known, present: list[SourceFile]) -> list[str]:
    return sorted(known.keys() - {file.name for file in present})
