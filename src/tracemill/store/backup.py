"""Backs up the data folder as it was at one instant, while runs and uploads go on.

Data files never change, but a run may delete one before it is copied. The backup then starts again from a later instant
and keeps the files that it has already copied, so each attempt has less to do.
"""

import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tracemill.errors import StoreError, VersionExpiredError
from tracemill.store.catalog import catalog_binding, publications, readers
from tracemill.store.catalog.copying import copy_catalog
from tracemill.store.catalog.database import Catalog
from tracemill.store.catalog.sqlite import SqliteDatabase
from tracemill.store.folders import Folders
from tracemill.store.records.passwords import PASSWORDS_FOLDER
from tracemill.store.records.pseudonym_key import KEY_FILE
from tracemill.system.disk import sync
from tracemill.system.filenames import path_for

_ATTEMPTS = 10


class Backup:
    """Copies a data folder into another folder, which then opens on any operating system.

    The copy's catalog is always an SQLite file, even if the original's is in PostgreSQL.
    """

    def __init__(self, catalog: Catalog, folders: Folders, into: Folders) -> None:
        self._catalog = catalog
        self._folders = folders
        self._into = into
        self._needed: set[Path] = set()

    def write(self) -> None:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                self._attempt()
                break
            except (FileNotFoundError, VersionExpiredError) as error:
                if not attempts_left:
                    raise StoreError(
                        f"The backup missed a file in each of {_ATTEMPTS} attempts: {error}. "
                        "Try again when fewer runs are under way."
                    ) from error
        if (key := self._folders.root / KEY_FILE).exists():
            self._copy(key, self._into.root)
        for password in (self._folders.root / PASSWORDS_FOLDER).glob("*"):
            with suppress(FileNotFoundError):  # It was stored only while a source was tried.
                self._copy(password, self._into.root / PASSWORDS_FOLDER)
        for path in sorted(self._into.root.rglob("*"), reverse=True):
            if path.is_file() and path.parent != self._into.root and path not in self._needed:
                path.unlink()
            else:
                sync(path)
        sync(self._into.root)

    def _attempt(self) -> None:
        self._needed.clear()
        self._into.catalog_file.unlink(missing_ok=True)
        with closing(Catalog(SqliteDatabase(self._into.catalog_file))) as copy, ExitStack() as held:
            copy.prepare(lambda _: None)
            with copy.writing() as target:
                with ExitStack() as view:
                    # The write lock keeps runs from publishing between the listing and the read transaction, so each
                    # upload is either in the listing or in a published table.
                    with self._catalog.writing():
                        uploads = sorted(self._folders.inbox.glob("*/*.parquet"))
                        source = view.enter_context(self._catalog.reading())
                        published = publications.current(source)
                    held.enter_context(readers.holding(self._folders, published))
                    for upload in uploads:
                        self._copy(upload, path_for(upload.parent.name, self._into.inbox))
                    copy_catalog(source, target)
                catalog_binding.bind(target, self._into, shared=False)
                for pipeline in published:
                    publications.expire(target, pipeline, spare=0)
                    kept = [pins for _, pins in publications.kept_pins(target, pipeline)]
                    for table in {table for pins in kept for table in pins}:
                        self._copy_table(pipeline, table, {pins[table].version for pins in kept if table in pins})

    def _copy_table(self, pipeline: str, table: str, versions: set[int]) -> None:
        original = self._folders.table(pipeline, table)
        copy = self._into.table(pipeline, table)
        # A table that was deleted and created again reuses the file names of its old Delta log.
        shutil.rmtree(copy.log, ignore_errors=True)
        for entry in original.log_of(versions):
            self._copy(entry, copy.log)
        for version in versions:
            for file in copy.read(version).files:
                self._copy(original.path / file.path.name, copy.path)

    def _copy(self, file: Path, folder: Path) -> None:
        copy = folder / file.name
        if not copy.exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        self._needed.add(copy)
