"""Stores the uploads that arrive together in one go, on one thread for each pipeline."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing

from tracemill.errors import ServerUnavailableError
from tracemill.pipelines.taskmining.admission import Admission
from tracemill.pipelines.taskmining.uploads import Receipt, Upload, store_uploads
from tracemill.project.project import Project

MAX_WAITING_BYTES = 200_000_000
# A group costs much the same whatever its size, and each makes a file that a run must open.
_GROUP_EVERY_SECONDS = 0.25


class Intake:
    def __init__(self, project: Callable[[], Project]) -> None:
        self._project = project
        self._lines: dict[str, _Line] = {}
        self._opening = threading.Lock()

    def submit(self, pipeline: str, upload: Upload) -> Future[Receipt]:
        """Done once the events would survive a crash."""
        with self._opening:
            if pipeline not in self._lines:
                self._lines[pipeline] = _Line(pipeline, self._project)
        return self._lines[pipeline].join(upload)

    def close(self) -> None:
        for line in self._lines.values():
            line.close()


class _Line:
    def __init__(self, pipeline: str, project: Callable[[], Project]) -> None:
        self._pipeline = pipeline
        self._project = project
        self._waiting: dict[Future[Receipt], Upload] = {}
        self._waiting_bytes = 0
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name=f"intake of {pipeline}", daemon=True)
        self._thread.start()

    def join(self, upload: Upload) -> Future[Receipt]:
        receipt = Future[Receipt]()
        receipt.set_running_or_notify_cancel()  # A sender who leaves cancels nothing.
        with self._changed:
            if self._closed or self._waiting_bytes > MAX_WAITING_BYTES:
                raise ServerUnavailableError("Too many uploads are waiting. Send it again in a minute.")
            self._waiting[receipt] = upload
            self._waiting_bytes += sum(chunk.nbytes for chunk in upload)
            self._changed.notify()
        return receipt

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
            for receipt, outcome in zip(group, self._store(list(group.values())), strict=True):
                if isinstance(outcome, Exception):
                    receipt.set_exception(outcome)
                else:
                    receipt.set_result(outcome)
            time.sleep(max(next_at - time.monotonic(), 0))

    def _store(self, uploads: list[Upload]) -> list[Receipt | Exception]:
        try:
            project = self._project()
            rules = project.settings.task_mining(self._pipeline)
            with closing(Admission(self._pipeline, rules, project.around)) as admission:
                return list(store_uploads(uploads, admission, project.store.inbox(self._pipeline)))
        except Exception as error:
            # One sender's upload must not fail another's.
            return [error] if len(uploads) == 1 else [self._store([upload])[0] for upload in uploads]
