"""A project as the server holds it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from tracemill.errors import SettingsError
from tracemill.project.project import SETTINGS_FILE, Project
from tracemill.project.settings import ProjectSettings
from tracemill.project.settings_file.editing import Change, edit_settings, previewed
from tracemill.server.edit_policy import check_edit, stored_passwords
from tracemill.server.uploads.batching import Intake
from tracemill.server.workers import Workers
from tracemill.store.records import audit
from tracemill.store.records.passwords import Passwords

log = logging.getLogger(__name__)


class Room:
    def __init__(self, folder: Path) -> None:
        self.file = folder.resolve() / SETTINGS_FILE
        self._stamp = self._file_stamp()
        self._project = Project.open(folder)
        self._reloading = threading.RLock()
        self.name = self._project.name
        self.problem: str | None = None
        """Why the settings file cannot be used. The last good settings then still hold, and schedules wait."""
        self.workers = Workers(self._project.folder)
        self._passwords = Passwords(self._project.folder)
        self.intake = Intake(lambda: self.project)
        if not self.name.strip(".") or not self.name.isprintable() or set(self.name) & set("/\\"):
            raise SettingsError(f"{self.name!r} cannot stand in an address. Set another `name` in {self.file}.")
        self._note_privacy(None)

    @property
    def project(self) -> Project:
        """The project, with the settings as they are in the file now."""
        if self._file_stamp() != self._stamp:
            self.reload()
        return self._project

    @property
    def is_shared(self) -> bool:
        """Whether other machines share the project, so that its catalog and folder are remote. This reads neither."""
        return self._project.settings.catalog is not None

    def reload(self, edited_by: str | None = None) -> None:
        with self._reloading:
            stamp = self._file_stamp()
            if stamp == self._stamp:
                return
            try:
                replaced, self._project, self.problem = self._project, Project.open(self._project.folder), None
                replaced.close()  # Only its idle connections: requests under way can go on with it.
                self._note_privacy(edited_by)
            except SettingsError as error:
                self.problem = str(error)
                log.warning("%s keeps its last good settings, and its schedules wait: %s", self.name, error)
            self._stamp = stamp

    def edit(self, change: Change, revision: str | None, edited_by: str) -> str:
        """Changes the settings file and returns its new revision. With no `revision`, any version may be changed.

        It refuses what a browser may not change, and deletes the stored passwords that the change leaves unused.
        """
        unused = set[str]()

        def tracked(document: Any) -> None:
            before = stored_passwords(document)
            self._apply(change, document)
            unused.update(before - stored_passwords(document))

        with self._reloading:
            self.reload()
            saved = edit_settings(self.file, ProjectSettings, tracked, revision)
            self.reload(edited_by)
        for password_id in unused:
            self._passwords.discard(password_id)
        return saved

    def preview(self, change: Change, revision: str | None) -> Any:
        """Returns the document that `edit` would write, and refuses what that would refuse."""
        return previewed(self.file, ProjectSettings, lambda document: self._apply(change, document), revision)

    @contextmanager
    def storing(self, password: str) -> Iterator[str]:
        """Stores a password and yields its id. Afterwards it stays only if the settings file names it."""
        password_id = self._passwords.add(password)
        try:
            yield password_id
        finally:
            if password_id.encode() not in self.file.read_bytes():
                self._passwords.discard(password_id)

    def close(self) -> None:
        self.intake.close()
        self.workers.stop()
        self._project.close()

    def _apply(self, change: Change, document: Any) -> None:
        before = deepcopy(document)
        change(document)
        check_edit(before, document, self.file.parent)

    def _file_stamp(self) -> tuple[int, ...]:
        try:
            status = self.file.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _note_privacy(self, edited_by: str | None) -> None:
        for name, pipeline in self._project.settings.pipelines.items():
            if (privacy := pipeline.audited_privacy()) is not None:
                audit.note_privacy(self._project.store.catalog, name, privacy, edited_by)
