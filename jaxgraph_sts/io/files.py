"""Files, gzipped or not, as numbered lines or as bytes."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import webencodings

from jaxgraph_sts.errors import InputError

MAX_LINE = 1 << 24
"""In characters. It is the limit of a cell too."""
_BLOCK = 1 << 16
Lines = Iterable[tuple[int, str]]
"""Lines with their numbers."""


@dataclass(frozen=True)
class ReadOptions:
    """What the flags say about a file. None leaves it to the reader."""

    format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool = True
    header_line: int | None = None
    quotes: str | None = None


class TextFile:
    """A text file's numbered lines. They end in a line feed or, with `keep_endings`, as they did. `-` is stdin.

    Attributes:
        encoding: The one that is named or, once a line is read, the one that a byte-order mark shows.
        mark: That mark as text, if there is one.
    """

    def __init__(
        self, path: Path, encoding: str | None = None, *, keep_endings: bool = False, limit: int = MAX_LINE
    ) -> None:
        try:
            self.encoding, self.mark = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig"), ""
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"there is no text encoding {encoding!r}") from None
        self._path, self._keep_endings, self._limit = path, keep_endings, limit
        self._advice = "name its --encoding, such as cp1252 or utf-16-le" if encoding else "save the file as UTF-8"

    def __iter__(self) -> Iterator[tuple[int, str]]:
        number = 0
        try:
            with _reading(self._path) as file:
                for number, line in enumerate(self._lines(self._decoded(file)), 1):
                    if len(line) > self._limit:
                        cause = f"longer than the limit of {self._limit:,} characters"
                        raise InputError(f"{self._path}, line {number}: {cause}")
                    if "\0" in line:
                        raise UnicodeError
                    line.encode()
                    yield number, line
        except UnicodeError:
            cause = f"not {self.encoding.upper()} text, or it holds a NUL"
            raise InputError(f"{self._path}, line {max(number, 1)}: {cause}; {self._advice}") from None

    def _decoded(self, file: BinaryIO) -> Iterator[str]:
        """Bad bytes are let through here, and refused where their line is known."""
        blocks = iter(partial(file.read, _BLOCK), b"")
        if self.encoding == "utf-32":  # webencodings would take its mark for that of UTF-16.
            return codecs.iterdecode(blocks, self.encoding)
        named = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        text, found = webencodings.iter_decode(blocks, named, "surrogateescape")
        self.encoding, self.mark = found.name, "" if found is named else "\ufeff"
        return cast(Iterator[str], text)

    def _lines(self, blocks: Iterable[str]) -> Iterator[str]:
        """A line that is past the limit comes out unfinished, so that it is never held whole."""
        endings, line = io.IncrementalNewlineDecoder(None, translate=not self._keep_endings), ""
        for block in blocks:
            for piece in io.StringIO(endings.decode(block), newline=""):
                line += piece
                if piece.endswith(("\n", "\r")) or len(line) > self._limit:
                    yield line
                    line = ""
        if line := line + endings.decode("", final=True):
            yield line


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line of a text file, with its number."""
    return iter(TextFile(path))


class BinaryFile:
    """A file of a format that cannot be streamed. What is gzipped or piped is read into memory."""

    def __init__(self, path: Path) -> None:
        with _reading(path) as file:
            self.path, self._content = path, None if path.is_file() and path.suffix.lower() != ".gz" else file.read()

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self._content is None else io.BytesIO(self._content)


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        if str(path) == "-":
            stdin = cast(io.BufferedReader, sys.stdin.buffer)
            file = gzip.GzipFile(fileobj=stdin) if stdin.peek(2).startswith(b"\x1f\x8b") else stdin
        else:
            file = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
        with file:
            yield cast(BinaryIO, file)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def format_suffix(path: Path) -> str:
    """The ending that tells a file's format, in lower case and without its dot or a ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix[1:]


def split_ending(line: str) -> tuple[str, str]:
    """A line without its ending, and the ending."""
    return (text := line.rstrip("\r\n")), line[len(text) :]
