"""Text files, gzipped or not, as numbered lines."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from jaxgraph_sts.errors import InputError

MAX_LINE = 1 << 24
"""In characters. It is the limit of a cell too."""


def read_lines(
    path: Path, encoding: str | None = None, *, keep_endings: bool = False, limit: int = MAX_LINE
) -> Iterator[tuple[int, str]]:
    """Each line with its number. It ends in a line feed or, with `keep_endings`, as it did. `-` is standard input."""
    number = 0
    try:
        codec = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        "".encode(codec)
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}") from None
    try:
        # Bad bytes are let through here and refused below, where their line is known.
        with io.TextIOWrapper(
            opened(path), encoding=codec, errors="surrogateescape", newline="" if keep_endings else None
        ) as file:
            for number, line in enumerate(iter(lambda: file.readline(limit + 2), ""), 1):
                if len(line) > limit:
                    raise InputError(f"{path}, line {number}: longer than the limit of {limit:,} characters")
                if "\0" in line:
                    raise UnicodeError
                line.encode()
                yield number, line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        advice = "name its --encoding, such as cp1252 or utf-16" if encoding else "save the file as UTF-8"
        raise InputError(
            f"{path}, line {max(number, 1)}: not {codec.upper()} text, or it holds a NUL; {advice}"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def opened(path: Path) -> BinaryIO | gzip.GzipFile:
    if str(path) != "-":
        return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
    stdin = cast(io.BufferedReader, sys.stdin.buffer)
    return gzip.GzipFile(fileobj=stdin) if stdin.peek(2).startswith(b"\x1f\x8b") else stdin


def seekable(path: Path) -> BinaryIO:
    """The file's bytes, for a format that cannot be streamed. What is gzipped or piped is read into memory."""
    try:
        if path.is_file() and path.suffix.lower() != ".gz":
            return path.open("rb")
        with opened(path) as file:
            return io.BytesIO(file.read())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def format_suffix(path: Path) -> str:
    """The ending that tells a file's format, in lower case and without its dot or a ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix[1:]
