"""Stores together what desktops send together: a group costs much the same whatever its size."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

from tracemill.errors import ServerUnavailableError, TracemillError
from tracemill.pipelines.taskmining.admission import Admission
from tracemill.pipelines.taskmining.privacy import buried, person
from tracemill.pipelines.taskmining.uploads import Receipt, Upload, store_uploads
from tracemill.project.project import Project
from tracemill.server.upload_formats import read_upload
from tracemill.store.desktops import Desktop, Desktops

MAX_WAITING_BYTES = 200_000_000
# Each group also makes a file that a run must open.
_GROUP_EVERY_SECONDS = 0.5
# Once unpacked. Small bodies can stand for a great deal.
_GROUP_BYTES = 32_000_000
# What an open request holds, besides its body.
_REQUEST_BYTES = 20_000

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Intake:
    """Its methods are for the event loop's thread."""

    def __init__(self, project: Callable[[], Project]) -> None:
        self._project = project
        self._lines: dict[tuple[str, str], _Line[Any, Any]] = {}

    def submit(self, pipeline: str, body: bytes) -> Future[Receipt]:
        """Done once the events would survive a crash."""
        if (key := ("uploads", pipeline)) not in self._lines:
            self._lines[key] = _Line(_Uploads(pipeline, self._project).store)
        return self._lines[key].join(body, len(body))

    def check_in(self, pipeline: str, desktop: Desktop) -> Future[None]:
        """It still has its names, which are not stored."""
        if (key := ("check-ins", pipeline)) not in self._lines:
            self._lines[key] = _Line(partial(self._store_check_ins, pipeline))
        return self._lines[key].join(desktop)

    def close(self) -> None:
        for line in self._lines.values():
            line.close()

    def _store_check_ins(self, pipeline: str, named: list[Desktop]) -> Iterator[None]:
        project = self._project()
        key, tombstones = project.around.pseudonym_key(), project.around.tombstones(pipeline).all()
        desktops = (replace(one, machine=person(key, one.machine), account=person(key, one.account)) for one in named)
        Desktops(project.store.catalog, pipeline).check_in(
            *(desktop for desktop in desktops if not buried([desktop.account], tombstones))
        )
        return (None for _ in named)


class _Uploads:
    """Bodies are read here too: on the requests' own threads, handing the interpreter round doubled their cost."""

    def __init__(self, pipeline: str, project: Callable[[], Project]) -> None:
        self._pipeline = pipeline
        self._project = project
        self._ready: tuple[Project, Admission] | None = None

    def store(self, bodies: list[bytes]) -> Iterator[Receipt | Exception]:
        group: list[Upload | Exception] = []
        size = 0
        for body in bodies:
            try:
                group.append(upload := read_upload(body))
                size += sum(chunk.get_total_buffer_size() for chunk in upload)
            except Exception as error:
                group.append(error)
            if size > _GROUP_BYTES:
                yield from self._stored(group)
                group, size = [], 0
        yield from self._stored(group)

    def _stored(self, group: list[Upload | Exception]) -> list[Receipt | Exception]:
        uploads = [() if isinstance(upload, Exception) else upload for upload in group]
        try:
            project, admission = self._current()
            receipts = store_uploads(uploads, admission, project.store.inbox(self._pipeline))
        except Exception as error:
            if isinstance(error, TracemillError) or len(group) == 1:
                return [error] * len(group)
            # One sender's upload must not fail another's.
            half = len(group) // 2
            return self._stored(group[:half]) + self._stored(group[half:])
        return [one if isinstance(one, Exception) else receipt for one, receipt in zip(group, receipts, strict=True)]

    def _current(self) -> tuple[Project, Admission]:
        project = self._project()
        if self._ready is None or self._ready[0] is not project:
            pipeline = project.settings.task_mining(self._pipeline)
            self._ready = project, Admission(self._pipeline, pipeline, project.around)
        return self._ready


class _Line(Generic[Item, Outcome]):
    """One thread, which gives all that is waiting to `store`. That has an outcome for each item, in order."""

    def __init__(self, store: Callable[[list[Item]], Iterator[Outcome | Exception]]) -> None:
        self._store = store
        self._waiting: dict[Future[Outcome], Item] = {}
        self._waiting_bytes = 0
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name="intake", daemon=True)
        self._thread.start()

    def join(self, item: Item, size: int = 0) -> Future[Outcome]:
        answer = Future[Outcome]()
        answer.set_running_or_notify_cancel()  # A sender who leaves cancels nothing.
        with self._changed:
            if self._closed or self._waiting_bytes > MAX_WAITING_BYTES:
                raise ServerUnavailableError("Too many uploads are waiting. Send it again in a minute.")
            self._waiting[answer] = item
            self._waiting_bytes += size + _REQUEST_BYTES
            self._changed.notify()
        return answer

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                group, self._waiting, self._waiting_bytes = self._waiting, {}, 0
            if not group:
                return
            next_at = time.monotonic() + _GROUP_EVERY_SECONDS
            self._answer(group)
            time.sleep(max(next_at - time.monotonic(), 0))

    def _answer(self, group: dict[Future[Outcome], Item]) -> None:
        try:
            for answer, outcome in zip(group, self._store(list(group.values())), strict=True):
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
        except Exception as error:
            for answer in (answer for answer in group if not answer.done()):
                answer.set_exception(error)
