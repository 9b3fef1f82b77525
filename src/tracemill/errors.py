"""Every error that tracemill raises on purpose. A message gives the place, the value and the remedy."""

import difflib
from collections.abc import Iterable


class TracemillError(Exception):
    """The root. `retryable` says whether the same call can succeed later with nothing changed."""

    retryable = False
    exit_status = 1


class SettingsError(TracemillError):
    """The settings or the arguments are wrong."""

    exit_status = 2


class DataError(TracemillError):
    """The input holds something that cannot be loaded faithfully."""


class SourceError(TracemillError):
    """A source refused a logon, a table or a query."""


class SourceUnavailableError(SourceError):
    """A source could not be reached, or the connection was lost."""

    retryable = True


class TargetError(TracemillError):
    """A target database could not be brought up to date. What is published stays published."""

    retryable = True


class QueryError(TracemillError):
    """SQL on the published tables failed."""


class StoreError(TracemillError):
    """The project's data folder could not be read or written."""


class VersionExpiredError(StoreError):
    """A query outlived the published version that it was reading."""

    retryable = True


class AlreadyRunningError(TracemillError):
    """Another process holds the pipeline's lease."""

    retryable = True
    exit_status = 3


class LeaseLostError(TracemillError):
    """This process stalled for so long that another one took the pipeline over."""

    retryable = True


class RunCancelledError(TracemillError):
    """Someone stopped the run."""

    retryable = True


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "there is no such name": the nearest known one, or else the choice."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
