"""Turns incoming rows into events that may be stored. All of it happens in memory."""

import hmac
from collections.abc import Callable
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.pipelines.protocol import PipelineContext
from tracemill.pipelines.taskmining.dictionary_arrays import decoded
from tracemill.pipelines.taskmining.intake.privacy import protect, without_erased_users
from tracemill.pipelines.taskmining.intake.screening import (
    CONTENT_HASH,
    COPY,
    DIGEST,
    MARKS,
    PROBLEM,
    Screening,
)
from tracemill.pipelines.taskmining.privacy_rules.settings import SCREENED_BY, IntakeRules
from tracemill.pipelines.taskmining.settings import TaskMining


def screened_by(chunk: pa.Table) -> str | None:
    """Returns the fingerprint of the rules that a desktop applied to all these rows, or None."""
    if SCREENED_BY not in chunk.schema.names:
        return None
    # The recorder gives each event an Id, so it needs neither a digest nor a copy's number.
    marks = {field for field in chunk.schema if field.name in MARKS.names}
    if marks != set(MARKS) and not (marks == {MARKS.field(SCREENED_BY)} and "Id" in chunk.schema.names):
        return None
    fingerprints = chunk[SCREENED_BY].unique()
    return fingerprints[0].as_py() if len(fingerprints) == 1 else None


class Admission:
    def __init__(
        self, rules: IntakeRules, key: bytes, tombstones: Callable[[], set[str]], *, users_from_files: bool = False
    ) -> None:
        self.rules = rules
        self.users_from_files = users_from_files
        self._key = key
        self._read_tombstones = tombstones
        self.recall_tombstones()
        self.db = duck.connect()  # It has no folder to spill to, so unmasked rows stay off the disk.
        self._raw = Screening(self.db, self.rules, users_from_files=users_from_files)
        # A desktop has mapped the columns. And what it masked must not be redacted twice.
        self._screened = Screening(self.db, IntakeRules(privacy=self.rules.privacy.model_copy(update={"redact": ()})))
        self._screened_by_older_rules = Screening(self.db, IntakeRules(privacy=self.rules.privacy))

    @classmethod
    def of(cls, name: str, pipeline: TaskMining, context: PipelineContext, *, users_from_files: bool = False) -> Self:
        rules, tombstones = pipeline.intake_rules(context), context.tombstones(name)
        return cls(rules, context.pseudonym_key(), tombstones.all, users_from_files=users_from_files)

    @property
    def unknown_columns(self) -> set[str]:
        return self._raw.unknown_columns

    @property
    def not_allowed_without_address(self) -> int:
        return self._raw.not_allowed_without_address

    def close(self) -> None:
        self.db.close()

    def recall_tombstones(self) -> None:
        self._tombstones = self._read_tombstones()

    def has_plain_times(self, chunk: pa.Table) -> bool:
        return self._screening(chunk).has_plain_times(chunk)

    def admit(self, chunk: pa.Table, origin: str) -> pa.Table:
        """Returns the rows of `chunk` that the privacy rules let through, masked. `chunk` must have the column `_row`.

        Raises DataError if none of the file or upload can be used.
        """
        return decoded(self.admit_encoded(chunk, origin))

    def admit_encoded(self, chunk: pa.Table, origin: str) -> pa.Table:
        """Returns what `admit` does, dictionary-encoded. The dictionaries may hold values of rows that were dropped."""
        screening = self._screening(chunk)
        events = screening.events(chunk, origin)
        if screening is not self._raw and DIGEST in chunk.schema.names:
            digests = pc.coalesce(chunk[DIGEST], events[CONTENT_HASH])
            events = events.drop_columns(CONTENT_HASH).append_column(CONTENT_HASH, digests)
            events = events.append_column(COPY, chunk[COPY])
        if screening is not self._screened:  # What a desktop has masked may no longer meet `allow`.
            events = screening.allowed(events)
        # Also for a desktop's events, because an older client sends the titles of unknown pages.
        events = protect(self.db, screening.without_unknown_pages(events), screening.rules.privacy, self._key)
        return without_erased_users(self._keyed(events), self._tombstones)

    def _screening(self, chunk: pa.Table) -> Screening:
        if not (fingerprint := screened_by(chunk)):
            return self._raw
        return self._screened if fingerprint == self.rules.privacy_fingerprint else self._screened_by_older_rules

    def _keyed(self, events: pa.Table) -> pa.Table:
        """Mixes the project's key into generated Ids. Otherwise, guesses at masked text could be tried against them."""
        if events[CONTENT_HASH].null_count < len(events):
            salt = hmac.digest(self._key, b"event ids", "sha256").hex()
            keyed = f"md5('{salt}' || hex({CONTENT_HASH}))[:24]"
            changes = f"unhex({keyed}) as {CONTENT_HASH}"
            if COPY in events.column_names:  # As `merging` numbers the equal rows of a whole file.
                changes += f", coalesce(Id, if({PROBLEM} is null, {keyed} || '-' || {COPY}, null)) as Id"
            changed = self.db.from_arrow(events).project(changes).to_arrow_table()
            for name in changed.column_names:
                events = events.set_column(events.column_names.index(name), name, changed[name])
        return events.select([name for name in events.column_names if name != COPY])
