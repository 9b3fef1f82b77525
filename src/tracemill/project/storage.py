"""Where a project keeps its data and its catalog, and copies of both."""

import shutil
from pathlib import Path

from tracemill.errors import SettingsError, StoreError
from tracemill.project.builder.uploads import FOLDER as UPLOADS
from tracemill.project.settings import ProjectSettings
from tracemill.store.backup import Backup
from tracemill.store.catalog import copying
from tracemill.store.catalog.database import Database
from tracemill.store.folders import DATA_FOLDER, Folders
from tracemill.store.store import Retention, Store
from tracemill.system.disk import sync


def open_store(folder: Path, settings: ProjectSettings) -> Store:
    return Store(
        folder / DATA_FOLDER,
        settings.memory_limit,
        database=_postgres_catalog(settings.catalog) if settings.catalog else None,
        retention=Retention(settings.keep_runs, settings.keep_audit),
    )


def move_catalog(folder: Path, settings: ProjectSettings) -> None:
    if not settings.catalog:
        raise SettingsError(
            "tracemill.yaml has no `catalog`. Set it to the PostgreSQL database to move the catalog to."
        )
    copying.move_catalog(Folders(folder / DATA_FOLDER), _postgres_catalog(settings.catalog))


def back_up(store: Store, settings_file: Path, settings: ProjectSettings, into: Path) -> None:
    """Copies the data, and then the settings file, so that an unfinished backup cannot be opened as a project."""
    data = Folders(into / DATA_FOLDER)
    if into.is_relative_to(store.folders.root.resolve()) or into.is_file() or any(into.glob("*")):
        raise SettingsError(f"Give the backup a new or empty folder outside {store.folders.root}, not {into}.")
    try:
        data.root.mkdir(mode=0o700, parents=True)
        try:
            with store.making_room():
                Backup(store.catalog, store.folders, data).write()
            _copy_models(settings_file.parent, settings, into)
            if (uploads := settings_file.parent / UPLOADS).is_dir() and not into.is_relative_to(uploads.resolve()):
                # The builder's files came through a browser, and may exist nowhere else.
                shutil.copytree(uploads, into / UPLOADS, copy_function=_copy, dirs_exist_ok=True)
            _copy(settings_file, into)
            sync(into)
        except BaseException:
            # The folder was empty, so all that it holds is from this attempt.
            for copied in into.iterdir():
                if copied.is_dir():
                    shutil.rmtree(copied, ignore_errors=True)
                else:
                    copied.unlink()
            raise
    except OSError as error:
        raise StoreError(f"The backup could not be written to {into}: {error}") from error


def _copy_models(folder: Path, settings: ProjectSettings, into: Path) -> None:
    """Copies the process models in the project's folder. One that was uploaded may exist nowhere else."""
    from tracemill.pipelines.eventlog.settings import EventLog

    for name in {log.model.file for log in settings.pipelines_of(EventLog).values() if log.model}:
        if (copy := (into / name).resolve()).is_relative_to(into) and (folder / name).is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            _copy(folder / name, copy)


def _copy(file: Path | str, to: Path | str) -> None:
    # An extract tells from a file's time whether it has changed.
    sync(Path(shutil.copy2(file, to)))


def _postgres_catalog(template: str) -> Database:
    from tracemill.sources.sql.urls import libpq_uri, place, resolve
    from tracemill.store.catalog.postgres import PostgresDatabase

    url = resolve(template)
    if url.get_backend_name() != "postgresql":
        raise SettingsError("`catalog` must be a postgresql:// URL. Without it, the catalog is a file in the project.")
    return PostgresDatabase(libpq_uri(url), place(url))
