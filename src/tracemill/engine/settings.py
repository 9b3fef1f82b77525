"""`engine`."""

import re
from datetime import timedelta

from pydantic import field_validator

from tracemill.settings import Duration, Settings


class EngineSettings(Settings):
    dask: str
    wait: Duration = timedelta(seconds=30)
    """For the scheduler to answer, and for it to have a worker."""

    @field_validator("dask")
    @classmethod
    def _address(cls, address: str) -> str:
        written = re.fullmatch(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
        if not written or int(written[1]) > 65535:
            raise ValueError(f"{address!r} is not a scheduler's address. Write it like tcp://scheduler:8786")
        return address
