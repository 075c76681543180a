"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The error for a file, text or setting that cannot be used. Commands print its message, the cause, alone."""


class StoreError(OSError):
    """The error for an index's database that cannot be reached or written to. It quotes no text and no password."""


@contextmanager
def error_location(where: str) -> Iterator[None]:
    """Puts a file and line, or an index, in front of any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
