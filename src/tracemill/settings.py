"""The base class and the value types that every part's settings are made of."""

import re
from datetime import timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


class Settings(BaseModel):
    # Deferred, so that a command pays only for the models it uses.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)


_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if written := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", str(value).strip()):
        return timedelta(seconds=float(written[1]) * _UNIT_SECONDS[written[2]])
    raise ValueError(f"{value!r} is not a duration. Write a number and a unit, such as 30s, 15m, 12h or 7d")


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Write a name such as Europe/Berlin or UTC") from None
    return name


def listed(value: object) -> object:
    """Lets users write `key: id` for `key: [id]`."""
    return value if isinstance(value, list | tuple) else [value]


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
DateOrder = Literal["day-first", "month-first"]
