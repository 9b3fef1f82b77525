"""A hash of each case's events, which shows what changed in the entries that any row of any table can affect."""

from collections.abc import Sequence

from tracemill.duck import quote_identifier, quote_identifiers
from tracemill.pipelines.eventlog.entries import MappedEntry
from tracemill.store.catalog.publications import INTERNAL

FINGERPRINTS = f"{INTERNAL}fingerprints"


def event_hash(entry: MappedEntry) -> str:
    """Returns SQL for a hash of one of the entry's events, without its position. Sums of these rarely collide."""
    return f"hash(hash({quote_identifiers(name for name in entry.columns if name != entry.position_column)}))"


def fingerprints(entries: Sequence[MappedEntry]) -> str:
    """Returns a query for `case_id` and `fingerprint`.

    Any new row shifts the positions of others. So a position counts only as the rank among the events that it orders.
    """
    events = []
    for entry in entries:
        ties = ["case_id", "time", "__entry", *(name for name in entry.tie_breakers if name != entry.position_column)]
        position = quote_identifier(entry.position_column) if entry.position_column else "0"
        events.append(
            f"select case_id, {event_hash(entry)} as event, hash({quote_identifiers(ties)}) as tie, "
            f"{position} as position from ({entry.events()})"
        )
    return f"""
        with _hashed as materialized ({" union all ".join(events)}),
        _tied as (select tie from _hashed group by tie having count(*) > 1)
        select case_id, (sum(event) % {2**63})::bigint as fingerprint
        from (
            select case_id, event from _hashed anti join _tied using (tie)
            union all
            select case_id, hash(hash(event, row_number() over (partition by tie order by position, event)))
            from _hashed semi join _tied using (tie)
        )
        group by case_id"""
