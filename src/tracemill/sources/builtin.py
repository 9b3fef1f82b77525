"""Registers the built-in kinds of source. Each imports its drivers only when a source is opened."""

from pathlib import Path

from tracemill.secrets import expand
from tracemill.sources.protocol import Source
from tracemill.sources.registry import SourceKind
from tracemill.sources.settings import AgentSourceSettings, FilesSettings, JdbcSettings, SapSettings, SqlSettings


def _open_sql(settings: SqlSettings, folder: Path) -> Source:
    from tracemill.sources.sql import open_database

    return open_database(settings.url, folder, settings.stored_password)


def _open_jdbc(settings: JdbcSettings, folder: Path) -> Source:
    from tracemill.sources.sql import open_jdbc

    return open_jdbc(settings.url, settings.jars, settings.driver, settings.user, settings.password, folder)


def _open_sap(settings: SapSettings, folder: Path) -> Source:
    from tracemill.sources.sap import open_system

    return open_system(settings, folder)


def _open_files(settings: FilesSettings, folder: Path) -> Source:
    from tracemill.sources.files import Folder

    return Folder(folder / Path(expand(settings.path)).expanduser())


SQL = SourceKind(settings=SqlSettings, open=_open_sql)
JDBC = SourceKind(settings=JdbcSettings, open=_open_jdbc)
SAP = SourceKind(settings=SapSettings, open=_open_sap)
FILES = SourceKind(settings=FilesSettings, open=_open_files)
AGENT = SourceKind(settings=AgentSourceSettings, open=None)
