"""Rows of CSV and TSV, as users' and publishers' programs write them."""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.files import MAX_LINE

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;|"
QUOTES = ("csv", "text")
Lines = Iterable[tuple[int, str]]
NumberedRows = Iterator[tuple[int, list]]
_TWO_WAYS = "%s: lines %d to %d are read as with --quotes %s, and could be read as with --quotes %s"
_READINGS = ("text", "csv")
_QUOTED_CELL = '"(?:[^"]|"")*+"'
_ALL_QUOTED = re.compile(rf"{_QUOTED_CELL}(?:\t{_QUOTED_CELL})*+[\r\n]*")


class MalformedRowError(InputError):
    """A quote is out of place, or the separator is the wrong one."""


def delimited_rows(
    path: Path, lines: Lines, separator: str, widths: tuple[int, int] | None = None, quotes: str | None = None
) -> NumberedRows:
    """Each row's cells, with the number of its first line.

    Args:
        path: For messages.
        lines: Numbered, and with their endings.
        separator: One of `SEPARATORS`.
        widths: The fewest cells that a row may have and the number of columns, or None while the header is sought.
        quotes: "csv" if they enclose cells, and "text" if they are ordinary characters. Programs differ on that between
            tabs, so there the default is whichever gives a whole row.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    source, again, taken = iter(lines), deque[tuple[int, str]](), list[tuple[int, str]]()
    least, width = widths or (MAX_LINE, 0)
    either_way, warned = separator == "\t" and not quotes, False

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, None):
            taken.append(line)
            yield line[1]

    while first := next(feed(), None):
        number, cells = taken[0][0], first.rstrip("\r\n").split(separator)
        if '"' in first and quotes != "text":
            again.appendleft(taken.pop())
            try:
                quoted = next(csv.reader(feed(), delimiter=separator, skipinitialspace=separator != "\t", strict=True))
            except csv.Error as error:
                if not either_way and (width != 1 or len(taken) > 1):
                    raise MalformedRowError(f"{path}, line {number}: {_cause(error, len(taken))}") from None
                quoted = []
            own = [line for _, line in taken]
            if quoted and either_way and not (len(quoted) >= max(width, 2) and _ALL_QUOTED.fullmatch("".join(own))):
                # Wrong quotes swallow the tabs of other cells.
                swallows = any("\t" in cell for cell in quoted if len(own) == 1 or "\n" in cell or "\r" in cell)
                if len(own) == 1 or not width:
                    quoted = [] if swallows and not 0 < width <= len(quoted) else quoted
                elif len(quoted) < least or any(quoted[width:]):
                    quoted = []
                elif (swallows or width == 1) and all(x.count("\t") + 1 >= least for x in own if x.strip()):
                    indented = any(line.startswith("\t") and line.strip() for line in own[1:])
                    if not warned:
                        logger.warning(_TWO_WAYS, path, number, taken[-1][0], *_READINGS[:: -1 if indented else 1])
                    quoted, warned = quoted if indented else [], True
            cells = quoted or cells
            again.extendleft(() if quoted else reversed(taken[1:]))
        taken.clear()
        if width == 1 and any(cells[1:]):
            cells = [first.rstrip("\r\n")]  # With one column, a comma needs no quotes.
        yield number, cells


def _cause(error: csv.Error, lines: int) -> str:
    if "limit" in str(error):
        return f"a quote is never closed, or its cell is past the limit of {MAX_LINE:,} characters"
    return "a quote opens here and is not closed" if lines > 1 else f"a stray quote ({error})"
