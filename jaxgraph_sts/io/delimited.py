"""Rows of CSV and TSV, as users' programs write them."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxgraph_sts.errors import InputError

Lines = Iterable[tuple[int, str]]


def line_cells(line: str, separator: str) -> list[str]:
    """Of one line by itself, leniently, as when a header is sought."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line.rstrip("\n")]


def delimited_rows(path: Path, lines: Lines, separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line. Between tabs, quotes that give no sound row of `width` cells are plain text."""
    source, again, taken = iter(lines), deque[tuple[int, str]](), list[tuple[int, str]]()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, None):
            taken.append(line)
            yield line[1]

    while first := next(feed(), None):
        number, cells = taken[0][0], first.rstrip("\n").split(separator)
        if '"' in first:
            again.appendleft(taken.pop())
            try:
                quoted = next(csv.reader(feed(), delimiter=separator, skipinitialspace=separator != "\t", strict=True))
            except csv.Error as error:
                if separator != "\t" and (width > 1 or len(taken) > 1):
                    raise InputError(f"{path}, line {number}: {_cause(error, len(taken))}") from None
                quoted = []
            if quoted and (separator != "\t" or _is_sound(quoted, width, len(taken))):
                cells = quoted
            else:
                again.extendleft(reversed(taken[1:]))
        taken.clear()
        if width == 1 and len(cells) > 1 and any(cells[1:]):
            cells = [first.rstrip("\n")]  # With one column, a comma needs no quotes.
        yield number, cells


def _is_sound(cells: list[str], width: int, lines: int) -> bool:
    """A cell that has swallowed rows holds their tabs."""
    if lines == 1:
        return len(cells) >= width or not any("\t" in cell for cell in cells)
    return len(cells) == width > 1 and not any("\t" in cell for cell in cells if "\n" in cell)


def _cause(error: csv.Error, lines: int) -> str:
    if "limit" in str(error):
        return f"a quote is never closed, or its cell is past the limit of {csv.field_size_limit():,} characters"
    return "a quote opens here and is not closed" if lines > 1 else f"a stray quote ({error})"
