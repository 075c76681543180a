"""The rows of the data sets' tab-separated files, whose columns their publishers have fixed."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.columns import named_columns
from jaxgraph_sts.io.delimited import SEPARATORS, Lines, delimited_rows
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.io.headers import HEADER_WITHIN, filled

Rows = Iterator[tuple[str, list[str]]]
"""Each row's file and line, for messages, and its fields."""
# How a spreadsheet saves a tab-separated cell that holds quotes.
_ESCAPED_CELL = re.compile(r'"([^"]*(?:""[^"]*)+)"')


def read_rows(path: Path, columns: tuple[str, ...], *, quoted: bool = False) -> Rows:
    """The named columns of each row under the header.

    The header is the first line that names them all, in any case and order, and it settles the separator. Tabs go
    without quoting unless `quoted` is set or the header itself is quoted, since sentences hold unbalanced quotes.
    """
    lines, wanted = read_lines(path), named_columns(columns)
    for header_line, line in islice(lines, HEADER_WITHIN):
        for separator in SEPARATORS:
            with error_location(f"{path}, line {header_line}"):
                choices = wanted.choices(names := line.split(separator))
            if not choices:
                continue
            for where, row in _filled_rows(path, lines, separator, len(names), quoted or '"' in line):
                if len(row) <= max(choices[0]) or filled(row[len(names) :]):
                    raise InputError(f"{where}: {len(row)} fields, but the header has {len(names)}")
                yield where, [row[index].strip() for index in choices[0]]
            return
    raise InputError(f"{path}: no header with the columns {', '.join(columns)} in the first {HEADER_WITHIN} lines")


def read_headerless_rows(path: Path, sizes: tuple[int, ...]) -> Rows:
    """The first `sizes[0]` fields of each row. A row has one of `sizes` fields.

    The first row settles the separator, and turns quoting on if its first field is quoted as a whole.
    """
    lines = dropwhile(lambda line: not line[1].strip(f"{SEPARATORS} \n"), read_lines(path))
    for first in islice(lines, 1):
        separator = next((mark for mark in "\t;|," if first[1].count(mark) >= sizes[0] - 1), "\t")
        quoted = bool(re.match(r'"(?:[^"\t]|"")*"\t.*"', first[1]))
        if separator != "\t":
            sizes = sizes[:1]  # Further fields could as well be the parts of an unquoted sentence.
        for where, row in _filled_rows(path, chain([first], lines), separator, sizes[0], quoted):
            while len(row) > sizes[0] and len(row) not in sizes and not row[-1].strip():
                row.pop()
            if len(row) not in sizes:
                raise InputError(f"{where}: expected {sizes[0]} fields, found {len(row)}")
            yield where, [field.strip() for field in row[: sizes[0]]]


def _filled_rows(path: Path, lines: Lines, separator: str, width: int, quoted: bool) -> Rows:
    plain = separator == "\t" and not quoted
    for number, row, *_ in delimited_rows(path, lines, separator, (width, width), "text" if plain else "csv"):
        where = f"{path}, line {number}"
        if any(field.count(separator) >= width - 1 for field in row if "\n" in field):
            raise InputError(f"{where}: a quote opens here, and swallows the rows that follow")
        if filled(row):
            yield where, [_unescaped(field) if plain and '""' in field else field for field in row]


def _unescaped(field: str) -> str:
    match = _ESCAPED_CELL.fullmatch(field.lstrip(" "))
    return match[1].replace('""', '"') if match else field
