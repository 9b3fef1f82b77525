"""What an error may tell the server."""

from collections.abc import Iterator
from contextlib import contextmanager

from tracemill.errors import DataError, as_plain
from tracemill.secrets import redact
from tracemill.store.exchange import Message


def for_the_server(error: Exception) -> Message:
    plain = as_plain(error)
    return plain | {"message": redact(plain["message"])}


@contextmanager
def quoting_no_cell(file: str, has_private_cells: bool) -> Iterator[None]:
    """In a broken line of a file, nobody can tell which column a value belongs to."""
    try:
        yield
    except DataError as error:
        if not has_private_cells:
            raise
        withheld = DataError(f"{file} cannot be read. The reason may quote a private value, so see the agent's log.")
        raise withheld from error.__cause__ or error
