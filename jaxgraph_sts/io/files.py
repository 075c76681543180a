"""Text files, gzipped or not, as numbered lines and rows."""

import codecs
import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import BinaryIO, cast

from jaxgraph_sts.errors import InputError

MAX_LINE = 1_000_000
SEPARATORS = "\t,;|"
HEADER_WITHIN = 20
# How a spreadsheet saves a tab-separated cell that holds quotes.
_ESCAPED_CELL = re.compile(r'"([^"]*(?:""[^"]*)+)"')


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Each line with its number and its ending. The path `-` is standard input."""
    number = 0
    try:
        codec = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        "".encode(codec)
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}") from None
    try:
        # Bad bytes are let through here and refused below, where their line is known.
        with io.TextIOWrapper(opened(path), encoding=codec, errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters")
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


def read_rows(path: Path, columns: tuple[str, ...], *, quoted: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The named columns of each row under the header, with the row's line number.

    The header is the first line that names them all, in any case and order, and it settles the separator. Tabs go
    without quoting unless `quoted` is set or the header itself is quoted, since sentences hold unbalanced quotes.
    """
    lines = read_lines(path)
    for header_line, line in islice(lines, HEADER_WITHIN):
        for separator in SEPARATORS:
            names = [column_key(name) for name in line.split(separator)]
            if all(column_key(column) in names for column in columns):
                chosen = [_only_index(names, column, f"{path}, line {header_line}") for column in columns]
                quoted = quoted or separator != "\t" or '"' in line
                for number, row in _split(path, lines, separator, quoted):
                    if len(row) <= max(chosen) or any(field.strip() for field in row[len(names) :]):
                        raise InputError(f"{path}, line {number}: {len(row)} fields, but the header has {len(names)}")
                    yield number, [row[index].strip() for index in chosen]
                return
    raise InputError(f"{path}: no header with the columns {', '.join(columns)} in the first {HEADER_WITHIN} lines")


def read_headerless_rows(path: Path, sizes: tuple[int, ...]) -> Iterator[tuple[int, list[str]]]:
    """The first `sizes[0]` fields of each row, with its line number. A row has one of `sizes` fields.

    The first row settles the separator, and turns quoting on if its first field is quoted as a whole.
    """
    lines = dropwhile(lambda line: not line[1].strip(f"{SEPARATORS} \n"), read_lines(path))
    for first in islice(lines, 1):
        separator = next((mark for mark in "\t;|," if first[1].count(mark) >= sizes[0] - 1), "\t")
        quoted = separator != "\t" or bool(re.match(r'"(?:[^"\t]|"")*"\t.*"', first[1]))
        if separator != "\t":
            sizes = sizes[:1]  # Further fields could as well be the parts of an unquoted sentence.
        for number, row in _split(path, chain([first], lines), separator, quoted):
            while len(row) > sizes[0] and len(row) not in sizes and not row[-1].strip():
                row.pop()
            if len(row) not in sizes:
                raise InputError(f"{path}, line {number}: expected {sizes[0]} fields, found {len(row)}")
            yield number, [field.strip() for field in row[: sizes[0]]]


def opened(path: Path) -> BinaryIO | gzip.GzipFile:
    if str(path) != "-":
        return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
    stdin = cast(io.BufferedReader, sys.stdin.buffer)
    return gzip.GzipFile(fileobj=stdin) if stdin.peek(2).startswith(b"\x1f\x8b") else stdin


def column_key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _only_index(names: list[str], column: str, where: str) -> int:
    if names.count(column_key(column)) > 1:
        raise InputError(f"{where}: the header names the column {column} twice")
    return names.index(column_key(column))


def _split(
    path: Path, lines: Iterator[tuple[int, str]], separator: str, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        # A quoted field may go on over the lines that follow, which the reader then takes from the same iterator.
        reader = csv.reader(
            chain([line], (text for _, text in lines)),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            row = next(reader)
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: malformed row ({error})") from None
        if reader.line_num > 1 and any(field.count(separator) >= len(row) - 1 for field in row if "\n" in field):
            raise InputError(f"{path}, line {number}: a quote opens here, and swallows the rows that follow")
        if any(field.strip() for field in row):
            yield number, row if quoted or '""' not in line else [_unescaped(field) for field in row]


def _unescaped(field: str) -> str:
    match = _ESCAPED_CELL.fullmatch(field)
    return match[1].replace('""', '"') if match else field
