"""Tracks which pipelines hold desktop data. Each run records it, since tables outlast their settings."""

from collections.abc import Iterable

from tracemill.pipelines.taskmining.tables import LABELED
from tracemill.store.catalog import key_values, publications
from tracemill.store.catalog.database import Catalog
from tracemill.store.catalog.publications import ORIGINS_KEY, Publication, State
from tracemill.store.snapshot import Snapshot

_QUOTING = "pipelines whose runs may quote desktop data"


def origins(published: Snapshot, name: str) -> set[str]:
    """Returns the task-mining pipelines whose events its published tables hold, directly or through event logs."""
    return _origins_of(published.publications[name]) if name in published.publications else set()


def copies(catalog: Catalog, origin: str) -> set[str]:
    """Returns the other pipelines that hold events of `origin`, in their published or a kept earlier version."""
    with catalog.reading() as connection:
        return {kept.pipeline for kept in publications.kept(connection) if origin in _origins_of(kept)} - {origin}


def _origins_of(publication: Publication) -> set[str]:
    return {publication.pipeline} if LABELED in publication.pins else set(publication.state.get(ORIGINS_KEY, ()))


def pass_on(published: Snapshot, read: Iterable[str], state: State) -> None:
    """Notes in an event log's `state` the origins of the pipelines that it has `read`."""
    state[ORIGINS_KEY] = sorted({origin for name in read for origin in origins(published, name)})


def quoting(catalog: Catalog) -> set[str]:
    """Returns the pipelines that have ever run on desktop data. Their errors and warnings outlast their tables."""
    with catalog.reading() as connection:
        return set(key_values.get(connection, _QUOTING) or ())


def note_quoting(catalog: Catalog, name: str) -> None:
    if name not in quoting(catalog):
        with catalog.writing() as connection:
            key_values.put(connection, _QUOTING, [*(key_values.get(connection, _QUOTING) or ()), name])
