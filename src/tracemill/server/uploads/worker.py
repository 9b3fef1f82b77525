"""The process that reads and stores a room's uploads.

Inside the server's interpreter, this work and the requests together cannot keep up with 250 uploads a second.
"""

import gc
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress

from tracemill.errors import ServerUnavailableError, TracemillError
from tracemill.pipelines.taskmining.intake.admission import Admission
from tracemill.pipelines.taskmining.intake.uploads import Receipt, Upload, store_uploads
from tracemill.project.project import Project
from tracemill.server.uploads.formats import read_upload
from tracemill.system.processes import reply_stream, start_python

# The most that is stored at once, measured after unpacking, since a small body can unpack to a great deal.
_GROUP_BYTES = 32_000_000


class UploadWorker:
    """The server's handle on the process, which starts with the first upload and always ends with the server."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._sent_project: Project | None = None
        self._lock = threading.Lock()

    def store(self, project: Project, pipeline: str, bodies: list[bytes]) -> list[Receipt | Exception]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = start_python(__name__, detached=True)
            assert self._process.stdin and self._process.stdout
            # The settings are sent, since the file may be invalid while the server keeps its last good ones.
            new_project = None if project is self._sent_project else (project.folder, project.settings)
            try:
                pickle.dump((new_project, pipeline, bodies), self._process.stdin)
                self._process.stdin.flush()
                outcomes: list[Receipt | Exception] = pickle.load(self._process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.close()
                raise ServerUnavailableError("The process that stores uploads ended. Send it again.") from None
            self._sent_project = project
            return outcomes

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:  # Which closes its input, and waits.
                pass
        self._process = self._sent_project = None


class _UploadWriter:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._admissions: dict[str, Admission] = {}

    def close(self) -> None:
        for admission in self._admissions.values():
            admission.close()
        self._project.close()

    def store(self, pipeline: str, bodies: list[bytes]) -> Iterator[Receipt | Exception]:
        group: list[Upload | Exception] = []
        size = 0
        for body in bodies:
            try:
                group.append(upload := read_upload(body))
                size += sum(chunk.get_total_buffer_size() for chunk in upload)
            except Exception as error:
                group.append(_picklable(error))
            if size > _GROUP_BYTES:
                yield from self._stored(pipeline, group)
                group, size = [], 0
        yield from self._stored(pipeline, group)

    def _stored(self, pipeline: str, group: list[Upload | Exception]) -> list[Receipt | Exception]:
        project, uploads = self._project, [() if isinstance(upload, Exception) else upload for upload in group]
        try:
            if pipeline not in self._admissions:
                rules = project.settings.task_mining(pipeline)
                self._admissions[pipeline] = Admission.of(pipeline, rules, project.pipeline_context)
            receipts = store_uploads(uploads, self._admissions[pipeline], project.store.inbox(pipeline))
        except Exception as error:
            if isinstance(error, TracemillError) or len(group) < 2:
                return [_picklable(error)] * len(group)
            # One sender's upload must not fail another's.
            half = len(group) // 2
            return self._stored(pipeline, group[:half]) + self._stored(pipeline, group[half:])
        return [item if isinstance(item, Exception) else receipt for item, receipt in zip(group, receipts, strict=True)]


def _picklable(error: Exception) -> Exception:
    return error if isinstance(error, TracemillError) else RuntimeError("".join(traceback.format_exception(error)))


def main() -> None:
    replies = reply_stream()
    writer = None
    gc.freeze()  # Full collections need not go through all that was imported.
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:  # The server is gone.
        while True:
            new_project, pipeline, bodies = pickle.load(sys.stdin.buffer)
            if new_project:
                if writer:
                    writer.close()
                writer = _UploadWriter(Project(*new_project))
            assert writer
            pickle.dump(list(writer.store(pipeline, bodies)), replies)
            replies.flush()


if __name__ == "__main__":
    main()
