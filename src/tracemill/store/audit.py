"""Who reached personal desktop data over HTTP, and when privacy settings changed."""

from collections.abc import Mapping

import sqlalchemy as sa

from tracemill.store import facts
from tracemill.store.catalog import Catalog, audit, now


def record(catalog: Catalog, *, account: str, action: str, pipeline: str, detail: str = "") -> None:
    with catalog.writing() as connection:
        _insert(connection, account=account, action=action, pipeline=pipeline, detail=detail)


def note_privacy(catalog: Catalog, pipeline: str, settings: Mapping[str, str], account: str | None = None) -> None:
    """Records those `settings` that are not as last noted. With no `account`, someone edited the file."""
    name = f"privacy of {pipeline}"
    with catalog.reading() as connection:
        if facts.get(connection, name) == settings:
            return
    with catalog.writing() as connection:
        before = facts.get(connection, name) or {}
        if changes := [f"{key}: {value}" for key, value in settings.items() if before.get(key) != value]:
            action = "privacy changed" if before else "privacy set"
            _insert(connection, account=account, action=action, pipeline=pipeline, detail="; ".join(changes))
        facts.put(connection, name, settings)


def _insert(connection: sa.Connection, **entry: str | None) -> None:
    connection.execute(audit.insert().values(recorded_at=now(), **entry))
