"""Masks text, replaces people by pseudonyms and drops erased people, before an event is stored."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.pipelines.taskmining.columns import CONTENT, PERSONAL, RAW
from tracemill.pipelines.taskmining.dictionary_arrays import decoded, encoded, is_encoded, with_values
from tracemill.pipelines.taskmining.privacy_rules.masks import (
    BUILT_IN_MASKS,
    IDS,
    MASK,
    NEEDS_BUILT_IN_MASKS,
    NEVER_MASKED,
    SENSITIVE_MASKS,
    other_spellings,
    redactions,
    whole_word,
    without_domain,
)
from tracemill.pipelines.taskmining.privacy_rules.settings import Privacy
from tracemill.pipelines.taskmining.sorted_arrays import flat
from tracemill.sources.pseudonyms import pseudonym


def person(key: bytes, name: str) -> str:
    """Returns the pseudonym of an account. Letter case does not count, as in Windows."""
    return pseudonym(key, pc.utf8_lower(name.strip()).as_py())


def tombstone(person: str) -> str:
    return hashlib.sha256(person.encode()).hexdigest()


def erased_users(people: Iterable[str | None], tombstones: set[str]) -> list[str]:
    return [user for user in people if user and tombstone(user) in tombstones] if tombstones else []


def without_erased_users(events: pa.Table, tombstones: set[str]) -> pa.Table:
    for column in {"UserId", "SystemUser"}.intersection(events.column_names) if tombstones else ():
        if people := erased_users(events[column].unique().cast(pa.string()).to_pylist(), tombstones):
            events = events.filter(pc.invert(pc.is_in(events[column], pa.array(people))))
    return events


def protect(db: duck.Connection, events: pa.Table, privacy: Privacy, key: bytes) -> pa.Table:
    """Drops content, masks text and hashes people. The result is dictionary-encoded."""
    columns = _masked(db, events, privacy, key)
    for name in columns.keys() & PERSONAL:
        hashes = map(_pseudonyms(key), columns[name].dictionary.to_pylist())
        columns[name] = with_values(columns[name], pa.array(hashes, pa.string()))
    return pa.table(columns)


@lru_cache(1)
def _pseudonyms(key: bytes) -> Callable[[str], str]:
    """Returns a function that hashes each name once, since the same people come back in chunk after chunk."""
    return lru_cache(100_000)(lambda name: name and pseudonym(key, name))


def masked(db: duck.Connection, events: pa.Table, privacy: Privacy, key: bytes | None = None) -> pa.Table:
    """Drops content and masks text. Without `key`, a name inside an id stays, for the server to replace."""
    return decoded(pa.table(_masked(db, events, privacy, key)))


def _masked(db: duck.Connection, events: pa.Table, privacy: Privacy, key: bytes | None) -> dict[str, pa.Array]:
    kept = [name for name in events.column_names if privacy.keep_text or name not in CONTENT]
    columns = dict(zip(kept, map(flat, encoded(events.select(kept)).columns), strict=True))
    personal = [name for name in PERSONAL if name in columns]
    columns |= {name: with_values(columns[name], pc.utf8_lower(columns[name].dictionary)) for name in personal}
    texts = [name for name in kept if events[name].type == pa.string() and name not in NEVER_MASKED]
    values = dict(zip(texts, _at_once([columns[name].dictionary for name in texts], _redactor(privacy)), strict=True))
    texts.remove("EventType")  # An account called User must not change `User Idle Started`.
    if not all(redaction.replacement for redaction in privacy.redact):  # An empty cell is NULL, however it got so.
        values |= {name: pc.if_else(pc.equal(values[name], ""), None, values[name]) for name in RAW.keys() & texts}
    columns |= {name: with_values(columns[name], values[name]) for name in values}
    ids = [name for name in IDS if name in columns and key]
    sought = [variant for name in personal for variant in _name_variants(columns[name], machine=name == "MachineName")]
    for index, names in enumerate(sought):
        if not any(names.equals(earlier) for earlier in sought[:index]):
            columns |= _without_names(db, {name: columns[name] for name in (*texts, *ids)}, names, key)
    return columns


def mask_sensitive(text: str) -> str:
    return str(_replaced(pa.array([text]), SENSITIVE_MASKS)[0].as_py())


def name_pattern(name: str) -> str:
    """Returns an RE2 pattern for an account's name as a whole word, with or without its domain."""
    return rf"(?i)(^|[^\pL\pN])\Q{without_domain(name.strip())}\E($|[^\pL\pN])"


def _replaced(texts: pa.Array, masks: Iterable[tuple[str, str]]) -> pa.Array:
    for pattern, rewrite in masks:
        texts = pc.replace_substring_regex(texts, pattern, rewrite)
    return texts


def _at_once(parts: list[pa.Array], change: Callable[[pa.Array], pa.Array]) -> Iterator[pa.Array]:
    """Changes all `parts` in one call, because a pattern can take longer to compile than to run."""
    changed, start = change(pa.concat_arrays(parts)), 0
    for part in parts:
        yield changed[start : start + len(part)]
        start += len(part)


def _redactor(privacy: Privacy) -> Callable[[pa.Array], pa.Array]:
    def redacted(texts: pa.Array) -> pa.Array:
        texts = _replaced(texts, redactions(privacy))
        # Matching is several times faster than replacing.
        found = pc.match_substring_regex(texts, NEEDS_BUILT_IN_MASKS)
        if not found.true_count:
            return texts
        return pc.replace_with_mask(texts, found, _replaced(texts.filter(found), BUILT_IN_MASKS))

    return redacted


def _name_variants(names: pa.DictionaryArray, *, machine: bool) -> Iterator[pa.DictionaryArray]:
    """Yields the names, then their URL-encoded forms and machines' names without a domain, where those differ."""
    yield names
    spellings = [other_spellings(name, machine=machine) for name in names.dictionary.to_pylist()]
    for others in ([in_url for in_url, _ in spellings], [host for _, host in spellings]):
        if any(others):
            yield with_values(names, pa.array(others, pa.string()))


@dataclass(frozen=True)
class _Pairs:
    """The distinct pairs of a column's text and its row's name, which is given by its place in the dictionary."""

    texts: pa.Array
    names: pa.Array
    of_row: pa.Array | None
    """Each row's pair. It is None for a column that does not repeat, where each row is a pair."""

    @classmethod
    def of(cls, cells: pa.Array, names: pa.DictionaryArray) -> "_Pairs":
        if not is_encoded(cells):
            return cls(cells, names.indices, None)
        size = len(names.dictionary) + 1  # 0 stands for no name.
        codes = pc.add(pc.multiply(cells.indices.cast(pa.int64()), size), pc.add(names.indices, 1).fill_null(0))
        pairs = codes.dictionary_encode()
        texts = pc.divide(pairs.dictionary, size)
        own = pc.subtract(pairs.dictionary, pc.multiply(texts, size))
        return cls(cells.dictionary.take(texts), pc.if_else(pc.equal(own, 0), None, pc.subtract(own, 1)), pairs.indices)

    def cells(self, texts: pa.Array) -> pa.Array:
        return texts if self.of_row is None else texts.dictionary_encode().take(self.of_row)


def _without_names(
    db: duck.Connection, columns: dict[str, pa.Array], names: pa.DictionaryArray, key: bytes | None
) -> dict[str, pa.Array]:
    """Masks in each row its own name, and returns the columns that held one."""
    short = pa.array([without_domain(name) for name in names.dictionary.to_pylist()], pa.string())
    # An id is full of words like 7 and u1.
    wordy = pc.if_else(pc.match_substring_regex(short, r"^(\d*|.{0,2})$"), None, short)
    pairs = {column: _Pairs.of(cells, names) for column, cells in columns.items()}
    sought = pa.concat_tables(
        pa.table({"text": own.texts, "name": (wordy if column in IDS else short).take(own.names)})
        for column, own in pairs.items()
    )
    found = db.from_arrow(sought).project("coalesce(contains(lower(text), name), false)").to_arrow_table().column(0)
    changed, start = {}, 0
    for column, own in pairs.items():
        suspects = flat(found[start : start + len(own.texts)])
        start += len(own.texts)
        if suspects.true_count:
            # An id must stay distinct from other people's.
            mask = cache(lambda word: pseudonym(key, word)[:8]) if key and column in IDS else (lambda _: MASK)
            theirs = names.dictionary.take(own.names.filter(suspects)).to_pylist()
            texts = map(partial(_without_name, mask), own.texts.filter(suspects).to_pylist(), theirs)
            changed[column] = own.cells(pc.replace_with_mask(own.texts, suspects, pa.array(texts, pa.string())))
    return changed


def _without_name(mask: Callable[[str], str], text: str, name: str) -> str:
    return whole_word(name).sub(lambda found: mask(found[0].lower()), text)
