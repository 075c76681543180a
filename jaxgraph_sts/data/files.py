"""Text files, gzipped or not, as numbered lines and rows."""

import csv
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from jaxgraph_sts.errors import InputError

MAX_LINE = 1_000_000
_SEPARATORS = "\t,;|"
_HEADER_WITHIN = 20


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number and its ending. The path `-` is standard input."""
    number = 0
    try:
        # Bad bytes are let through here and refused below, where their line is known.
        with io.TextIOWrapper(_open(path), encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters")
                if "\0" in line:
                    raise UnicodeError
                line.encode()
                yield number, line
    except UnicodeError:
        raise InputError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def read_rows(path: Path, columns: tuple[str, ...], *, quoted: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The named columns of each row under the header, with the row's line number.

    The header is the first line that names them all, in any case and order, and it settles the separator. Tabs go
    without quoting unless `quoted` is set or the header itself is quoted, since sentences hold unbalanced quotes.
    """
    lines = read_lines(path)
    for header_line, line in islice(lines, _HEADER_WITHIN):
        for separator in _SEPARATORS:
            names = [_column_key(name) for name in line.split(separator)]
            if all(_column_key(column) in names for column in columns):
                chosen = [_only_index(names, column, f"{path}, line {header_line}") for column in columns]
                quoted = quoted or separator != "\t" or '"' in line
                for number, row in _split(path, lines, separator, quoted):
                    if len(row) <= max(chosen) or any(field.strip() for field in row[len(names) :]):
                        raise InputError(f"{path}, line {number}: {len(row)} fields, but the header has {len(names)}")
                    yield number, [row[index].strip() for index in chosen]
                return
    raise InputError(f"{path}: no header with the columns {', '.join(columns)} in the first {_HEADER_WITHIN} lines")


def read_headerless_rows(path: Path, fields: int, *, more: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The first `fields` tab-separated fields of each row, with its line number. Further ones need `more`."""
    for number, row in _split(path, read_lines(path), "\t", quoted=False):
        if len(row) < fields or (not more and any(field.strip() for field in row[fields:])):
            raise InputError(f"{path}, line {number}: expected {fields} tab-separated fields, found {len(row)}")
        yield number, [field.strip() for field in row[:fields]]


def _open(path: Path) -> BinaryIO | gzip.GzipFile:
    if str(path) == "-":
        return sys.stdin.buffer
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _column_key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _only_index(names: list[str], column: str, where: str) -> int:
    if names.count(_column_key(column)) > 1:
        raise InputError(f"{where}: the header names the column {column} twice")
    return names.index(_column_key(column))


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
        if any(field.strip() for field in row):
            yield number, row
