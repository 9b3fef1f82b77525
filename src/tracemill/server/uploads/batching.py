"""Serves together what desktops send together: a batch costs much the same whatever its size."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from tracemill.errors import StoreError
from tracemill.pipelines.taskmining.intake.privacy import erased_users, person
from tracemill.pipelines.taskmining.intake.uploads import Receipt
from tracemill.project.project import Project
from tracemill.server.batch_queue import BatchQueue
from tracemill.server.uploads.worker import UploadWorker
from tracemill.store.records.accounts import Account
from tracemill.store.records.desktops import Desktop, Desktops

# Each batch of uploads also makes a file that a run must open.
_STORING = {"min_seconds": 0.5, "max_seconds": 1.0}


class Intake:
    """Queues the requests of a room's desktops."""

    def __init__(self, project: Callable[[], Project]) -> None:
        self._project = project
        self._worker = UploadWorker()
        self._tokens = BatchQueue(self._look_up_tokens, min_seconds=0, max_seconds=0.2)
        self._uploads: dict[str, BatchQueue[bytes, Receipt]] = {}
        self._check_ins: dict[str, BatchQueue[Desktop, None]] = {}

    async def bearer(self, token: str) -> tuple[Project, Account | None]:
        """Returns the project and a token's account, as they are at some instant after the call."""
        return await self._tokens.put(token)

    async def submit(self, pipeline: str, body: bytes) -> Receipt:
        """Stores an upload, and returns once the events would survive a crash."""
        if pipeline not in self._uploads:
            self._uploads[pipeline] = BatchQueue(partial(self._store_uploads, pipeline), **_STORING)
        return await self._uploads[pipeline].put(body, len(body))

    async def check_in(self, pipeline: str, desktop: Desktop) -> None:
        """Stores a desktop's check-in, with pseudonyms for its machine and account."""
        if pipeline not in self._check_ins:
            self._check_ins[pipeline] = BatchQueue(partial(self._store_check_ins, pipeline), **_STORING)
        await self._check_ins[pipeline].put(desktop)

    def close(self) -> None:
        queues: list[BatchQueue[Any, Any]] = [self._tokens, *self._uploads.values(), *self._check_ins.values()]
        for queue in queues:
            queue.close()
        self._worker.close()

    def _look_up_tokens(self, tokens: list[str]) -> list[tuple[Project, Account | None]]:
        project = self._project()
        return [(project, account) for account in project.accounts.bearers(tokens)]

    def _store_uploads(self, pipeline: str, bodies: list[bytes]) -> list[Receipt | Exception]:
        project = self._project()
        outcomes = self._worker.store(project, pipeline, bodies)
        if any(isinstance(outcome, Receipt) and outcome.accepted for outcome in outcomes):
            # The events are safe, so a catalog that is down must not make desktops send them again.
            with suppress(StoreError):
                Desktops(project.store.catalog, pipeline).note_upload()
        return outcomes

    def _store_check_ins(self, pipeline: str, named: list[Desktop]) -> list[None]:
        project = self._project()
        key, tombstones = project.pipeline_context.pseudonym_key(), project.pipeline_context.tombstones(pipeline).all()
        desktops = (
            replace(desktop, machine=person(key, desktop.machine), account=person(key, desktop.account))
            for desktop in named
        )
        Desktops(project.store.catalog, pipeline).check_in(
            *(desktop for desktop in desktops if not erased_users([desktop.account], tombstones))
        )
        return [None] * len(named)
