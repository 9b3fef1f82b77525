"""The `sources` section. Each kind opens itself, and imports its drivers only then.

A source's `identity` tells the system behind it from another one, whatever the password.
"""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from tracemill.secrets import expand, redact
from tracemill.settings import Duration, Names, Settings, Zone
from tracemill.sources.protocol import Source


class SqlSettings(Settings):
    type: Literal["sql"]
    url: str = Field(repr=False)
    timezone: Zone | None = None

    @property
    def identity(self) -> str:
        return redact(self.url)

    def open(self, folder: Path) -> Source:
        from tracemill.sources.sql import open_database

        return open_database(self.url, folder)


class JdbcSettings(Settings):
    type: Literal["jdbc"]
    url: str = Field(repr=False)
    jars: Names = Field(min_length=1)
    driver: str | None = None
    """Default: the one in `jars` that accepts `url`."""
    user: str | None = None
    password: str | None = Field(None, repr=False)
    timezone: Zone | None = None

    @property
    def identity(self) -> str:
        return redact(self.url)

    def open(self, folder: Path) -> Source:
        from tracemill.sources.sql import open_jdbc

        return open_jdbc(self.url, self.jars, self.driver, self.user, self.password, folder)


class SapSettings(Settings):
    type: Literal["sap"]
    url: str = Field(repr=False)
    """`https://host:port` for SOAP-RFC, `rfc://host?sysnr=00` for native RFC."""
    client: str
    user: str
    password: str = Field(repr=False)
    ca_file: str | None = None
    timeout: Duration = timedelta(minutes=10)
    timezone: Zone | None = None

    @property
    def identity(self) -> str:
        return f"{redact(self.url)} client {self.client.zfill(3)}"

    def open(self, folder: Path) -> Source:
        from tracemill.sources.sap import open_system

        return open_system(self, folder)


class FilesSettings(Settings):
    type: Literal["files"]
    path: str
    timezone: Zone | None = None

    @property
    def identity(self) -> str:
        return self.path

    def open(self, folder: Path) -> Source:
        from tracemill.sources.files import Folder

        return Folder(folder / Path(expand(self.path)).expanduser())


class AgentSourceSettings(Settings):
    """The source of the same name in that agent's settings."""

    type: Literal["agent"]
    agent: str
    agent_wait: Duration | None = None
    timezone: Zone | None = None

    @property
    def identity(self) -> str:
        return f"agent {self.agent}"


_Direct = SqlSettings | JdbcSettings | SapSettings | FilesSettings
DirectSourceSettings = Annotated[_Direct, Field(discriminator="type")]
SourceSettings = Annotated[_Direct | AgentSourceSettings, Field(discriminator="type")]
