"""The audit log, which records access to personal desktop data over HTTP, and changes to privacy and accounts."""

from collections.abc import Mapping
from datetime import timedelta

import sqlalchemy as sa

from tracemill.store.catalog import key_values
from tracemill.store.catalog.database import Catalog, audit, now

_SET, _CHANGED = "privacy set", "privacy changed"
# Subtracting a longer time from today could overflow `datetime`.
_LONGEST = timedelta(days=365_000)


def record(catalog: Catalog, *, account: str, action: str, pipeline: str, detail: str = "") -> None:
    with catalog.writing() as connection:
        _insert(connection, account=account, action=action, pipeline=pipeline, detail=detail)


def note_account(catalog: Catalog, by: str | None, action: str, detail: str) -> None:
    """Logs a change to who may sign in. `by` is None for the command line."""
    with catalog.writing() as connection:
        _insert(connection, account=by, action=action, pipeline="", detail=detail)


def has_recent(catalog: Catalog, within: timedelta, **entry: str) -> bool:
    """Returns whether an entry with these values was recorded no longer ago than `within`."""
    query = sa.select(audit.c.id).filter_by(**entry).where(audit.c.recorded_at >= now() - within).limit(1)
    with catalog.reading() as connection:
        return connection.scalar(query) is not None


def note_privacy(catalog: Catalog, pipeline: str, settings: Mapping[str, str], account: str | None = None) -> None:
    """Logs the privacy `settings` that have changed since the last call. No `account` means an edit of the file."""
    name = f"privacy of {pipeline}"
    with catalog.reading() as connection:
        if key_values.get(connection, name) == settings:
            return
    with catalog.writing() as connection:
        before = key_values.get(connection, name) or {}
        if changes := [f"{key}: {value}" for key, value in settings.items() if before.get(key) != value]:
            action = _CHANGED if before else _SET
            _insert(connection, account=account, action=action, pipeline=pipeline, detail="; ".join(changes))
        key_values.put(connection, name, settings)


def forget_old(connection: sa.Connection, kept_for: timedelta) -> None:
    """Deletes old entries, except privacy changes: those are few, and show which rules applied to the stored data."""
    old = audit.c.recorded_at < now() - min(kept_for, _LONGEST)
    connection.execute(audit.delete().where(old, audit.c.action.not_in((_SET, _CHANGED))))


def _insert(connection: sa.Connection, **entry: str | None) -> None:
    connection.execute(audit.insert().values(recorded_at=now(), **entry))
