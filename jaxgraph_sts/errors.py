"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, text or setting cannot be used. The message names the cause, and commands print it alone."""


@contextmanager
def error_location(where: str) -> Iterator[None]:
    """Puts a file and line, or an index, in front of any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
