"""The settings of the built-in kinds of source, as they stand under `sources`."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from tracemill.secrets import redact
from tracemill.settings import Duration, Names, SettingPathError
from tracemill.sources.registry import SourceSettings
from tracemill.store.records.passwords import PasswordId


class SqlSettings(SourceSettings):
    type: Literal["sql"]
    url: str = Field(repr=False)
    stored_password: PasswordId | None = None
    """Names a password that was typed in the browser. The source then logs on with that and nothing else."""

    @property
    def identity(self) -> str:
        # Moving a password from the URL into the store must not make it another database.
        return redact(self.url.replace("@", ":***@", 1) if self.stored_password else self.url)


class JdbcSettings(SourceSettings):
    type: Literal["jdbc"]
    url: str = Field(repr=False)
    jars: Names = Field(min_length=1)
    driver: str | None = None
    """The driver's class. By default, it is the one in `jars` that accepts `url`."""
    user: str | None = None
    password: str | None = Field(None, repr=False)

    @property
    def identity(self) -> str:
        return redact(self.url)


class SapSettings(SourceSettings):
    type: Literal["sap"]
    url: str = Field(repr=False)
    """`https://host:port` for SOAP-RFC, `rfc://host?sysnr=00` for native RFC."""
    client: str
    user: str
    password: str | None = Field(None, repr=False)
    stored_password: PasswordId | None = None
    """Names a password that was typed in the browser."""
    ca_file: str | None = None
    timeout: Duration = timedelta(minutes=10)

    @model_validator(mode="after")
    def _has_one_password(self) -> Self:
        if self.password is None and self.stored_password is None:
            raise SettingPathError((), "`password` is missing")
        if self.password is not None and self.stored_password is not None:
            raise SettingPathError(("stored_password",), "`password` is set too. Remove one of them")
        return self

    @property
    def identity(self) -> str:
        return f"{redact(self.url)} client {self.client.zfill(3)}"


class FilesSettings(SourceSettings):
    has_files = True

    type: Literal["files"]
    path: str

    @property
    def identity(self) -> str:
        return self.path


class AgentSourceSettings(SourceSettings):
    """Stands for the source that has the same name in the settings of `agent`."""

    type: Literal["agent"]
    agent: str
    agent_wait: Duration | None = None

    @property
    def identity(self) -> str:
        return f"agent {self.agent}"
