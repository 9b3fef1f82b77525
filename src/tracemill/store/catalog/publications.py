"""Publications, which record the published version of each of a pipeline's tables, and the cursors that go with them.

A publication is one row of the catalog, so all tables and cursors change together.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from tracemill.store.catalog.database import now, publications

KEPT_RUNS = 3
KEPT_AFTER_REPLACEMENT = timedelta(hours=1)
"""How long one of the latest publications stays once it is replaced, and how long a reader's hold lasts."""
SPARE = 10
"""How many publications count as the latest. They serve readers that cannot register a hold, such as Spark."""

INTERNAL = "@"
"""Begins the name of a table that a pipeline keeps for its own later runs. No user's table can have such a name.

It is published, rolled back and erased with the other tables, but never listed, queried or mirrored. A run that does
not stage it drops it.
"""

State = dict[str, Any]
"""What a pipeline remembers from one run to the next, as JSON."""
TYPE_KEY = ":type"
"""The key under which a state records its pipeline's type. It cannot clash with a table name, which has no colon."""
ORIGINS_KEY = "desktop data from"
"""The key under which a log's state lists the task-mining pipelines whose events it holds."""
# Format version 1 did not record the type. Each type but `extract` had a key of its own that held text.
_TYPE_BY_LEGACY_KEY = {"read_at": "workload", "rules": "taskmining", "settings": "eventlog"}


@dataclass(frozen=True)
class Pin:
    """The published version of one table."""

    version: int
    """The version of the Delta table. Restoring and compacting change it, although the rows stay the same."""
    rows: int
    changed_by: str
    """The last run that changed the rows."""
    key: list[str]


@dataclass(frozen=True, kw_only=True)
class Publication:
    """The tables and the state that one run of a pipeline published."""

    id: int
    pipeline: str
    run_id: str
    token: str
    """The token of the lease under which the new files were written: the run's, or a later compaction's."""
    published_at: datetime
    replaced_at: datetime | None
    restorable: bool
    """Whether a rollback can return to it. That ends once it is rolled back or replaced by a compacted copy."""
    erased_by: str
    """The last run that erased history in this pipeline or one that it reads, or empty. Run ids sort by time."""
    pins: dict[str, Pin]
    state: State

    @property
    def tables(self) -> dict[str, Pin]:
        """The pins of the tables that users see."""
        return {table: pin for table, pin in self.pins.items() if not table.startswith(INTERNAL)}

    @property
    def type(self) -> str:
        """The `type` that the pipeline had in the settings when this was published."""
        implied = (kind for key, kind in _TYPE_BY_LEGACY_KEY.items() if isinstance(self.state.get(key), str))
        return str(self.state.get(TYPE_KEY) or next(implied, "extract"))


def current(connection: sa.Connection) -> dict[str, Publication]:
    """Returns the current publication of each pipeline, by the pipeline's name."""
    return {found.pipeline: found for found in _select(connection, publications.c.replaced_at.is_(None))}


def of_run(connection: sa.Connection, pipeline: str, run_id: str) -> dict[str, Publication]:
    """Returns one run's publication in the same form as `current`, or an empty dict if it is no longer kept."""
    chosen = (publications.c.pipeline == pipeline) & (publications.c.run_id == run_id)
    return {found.pipeline: found for found in _select(connection, chosen)}


def kept(connection: sa.Connection) -> list[Publication]:
    """Returns the publications of all pipelines that are still on the disk, oldest first."""
    return _select(connection, sa.true())


def kept_pins(connection: sa.Connection, pipeline: str) -> list[tuple[str, dict[str, Pin]]]:
    """Returns the token and the pins of each of the pipeline's kept publications, oldest first."""
    query = sa.select(publications.c.token, publications.c.pins).where(publications.c.pipeline == pipeline)
    return [(token, _pins(pins)) for token, pins in connection.execute(query.order_by(publications.c.id))]


def publish(
    connection: sa.Connection, pipeline: str, run_id: str, pins: dict[str, Pin], state: State, *, erased_by: str
) -> None:
    """Makes `pins` and `state` the pipeline's current publication, inside the caller's transaction."""
    if erased_by == run_id:
        erase(connection, pipeline)
    _retire(connection, pipeline, restorable=True)
    _insert(
        connection, pipeline, pins, run_id=run_id, token=run_id, state=state, published_at=now(), erased_by=erased_by
    )


def erase(connection: sa.Connection, pipeline: str, *, keep_current: bool = False) -> None:
    """Removes a pipeline's publications. The next sweep deletes their files, even if a query is reading them."""
    chosen = publications.c.replaced_at.is_not(None) if keep_current else sa.true()
    connection.execute(publications.delete().where(publications.c.pipeline == pipeline, chosen))


def undoable_runs(connection: sa.Connection, pipeline: str) -> list[str]:
    """Returns the ids of the runs that a rollback can still undo."""
    query = sa.select(publications.c.run_id).where(publications.c.pipeline == pipeline, publications.c.restorable)
    return list(connection.scalars(query.order_by(publications.c.id)))[1:]


def publish_compacted(connection: sa.Connection, original: Publication, token: str, pins: dict[str, Pin]) -> None:
    """Publishes a compacted copy of `original`, which stays for running queries but is skipped by rollbacks."""
    _retire(connection, original.pipeline, restorable=False)
    same = {name: getattr(original, name) for name in ("run_id", "state", "published_at", "erased_by")}
    _insert(connection, original.pipeline, pins, token=token, **same)


def repin(connection: sa.Connection, publication: Publication, pins: dict[str, Pin]) -> None:
    """Points a publication at other Delta versions that hold the same rows, as after a restore."""
    connection.execute(publications.update().where(publications.c.id == publication.id).values(pins=_json(pins)))


def step_back(connection: sa.Connection, pipeline: str) -> Publication | None:
    """Publishes the run before the current one again. Returns None, having changed nothing, if none is kept."""
    ids = _restorable_ids(connection, pipeline, 2)
    if len(ids) < 2:
        return None
    _retire(connection, pipeline, restorable=False)
    connection.execute(publications.update().where(publications.c.id == ids[1]).values(replaced_at=None))
    return current(connection)[pipeline]


def expire(connection: sa.Connection, pipeline: str, held: Collection[int] = (), *, spare: int = SPARE) -> None:
    """Removes the publications that no rollback and no reader needs any more.

    It removes only from the old end, because the sweep relies on each kept publication building on a kept one.
    """
    of_pipeline = publications.c.pipeline == pipeline
    latest = connection.scalars(
        sa.select(publications.c.id).where(of_pipeline).order_by(publications.c.id.desc()).limit(spare)
    )
    recent = (publications.c.replaced_at > now() - KEPT_AFTER_REPLACEMENT) & publications.c.id.in_(list(latest))
    wanted = publications.c.id.in_([*_restorable_ids(connection, pipeline, KEPT_RUNS), *held]) | recent
    oldest = sa.select(sa.func.min(publications.c.id)).where(of_pipeline, wanted).scalar_subquery()
    connection.execute(publications.delete().where(of_pipeline, publications.c.id < oldest))


def _restorable_ids(connection: sa.Connection, pipeline: str, count: int) -> list[int]:
    query = sa.select(publications.c.id).where(publications.c.pipeline == pipeline, publications.c.restorable)
    return list(connection.scalars(query.order_by(publications.c.id.desc()).limit(count)))


def _retire(connection: sa.Connection, pipeline: str, *, restorable: bool) -> None:
    published = (publications.c.pipeline == pipeline) & publications.c.replaced_at.is_(None)
    connection.execute(publications.update().where(published).values(replaced_at=now(), restorable=restorable))


def _insert(connection: sa.Connection, pipeline: str, pins: dict[str, Pin], **values: object) -> None:
    connection.execute(publications.insert().values(pipeline=pipeline, pins=_json(pins), restorable=True, **values))


def _select(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Publication]:
    found = connection.execute(publications.select().where(condition).order_by(publications.c.id)).mappings()
    return [Publication(**{**row, "pins": _pins(row["pins"])}) for row in found]


def _pins(stored: dict[str, Any]) -> dict[str, Pin]:
    return {table: Pin(**pin) for table, pin in stored.items()}


def _json(pins: dict[str, Pin]) -> dict[str, Any]:
    return {table: asdict(pin) for table, pin in pins.items()}
