"""Keeps private values out of errors. Whoever quotes the input in one says so, with `TracemillError.quoting`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tracemill.errors import TracemillError


def among(columns: Sequence[str]) -> Callable[[str], bool] | None:
    """A selection's `private`, for `withholding`."""
    return (lambda column: column.casefold() in map(str.casefold, columns)) if columns else None


@contextmanager
def withholding(is_private: Callable[[str], bool] | None) -> Iterator[None]:
    """`is_private` tells of a column, and is None if no column is. A quote of no known column may be of any."""
    try:
        yield
    except TracemillError as error:
        column = error.quoted_column
        if not (is_private and error.quotes and (column is None or is_private(column))):
            raise
        message = str(error)
        for quote in sorted(filter(None, error.quotes), key=len, reverse=True):
            message = message.replace(quote, "[private]" if column is None else "a private value")
        raise type(error)(message) from None
