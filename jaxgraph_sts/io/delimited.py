"""Rows of CSV and TSV, as users' and publishers' programs write them."""

import csv
import io
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import Results, Row, as_text, cell_text
from jaxgraph_sts.io.columns import ColumnSpec
from jaxgraph_sts.io.files import MAX_LINE, Lines, ReadOptions, split_ending
from jaxgraph_sts.io.headers import HEADER_WITHIN, filled, header_among, note_title

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;|"
QUOTES = ("csv", "text")
_TWO_WAYS = "%s: lines %d to %d are read as with --quotes %s, and could be read as with --quotes %s"
_QUOTED_CELL = '"(?:[^"]|"")*+"'
_ALL_QUOTED = re.compile(rf"{_QUOTED_CELL}(?:\t{_QUOTED_CELL})*+[\r\n]*")
_LEADING_ID = re.compile(r"^[\w-]*\d(?=[,;]\D)")
_SENTENCE_END = re.compile(r"(?:[?!]|\b[a-z]+\.)(?=[,;])")
# A reader could drop the mark, or take a cell's further lines for rows.
_NEEDS_QUOTED_ROW = re.compile(r"^\ufeff|[\r\n]")


class MalformedRowError(InputError):
    """A quote is out of place, or the separator is the wrong one."""


def sniff(
    path: Path, lines: Lines, expected: str | None, texts: ColumnSpec, needed: int, options: ReadOptions
) -> tuple[str, Row | None, int]:
    """A file's separator, header and width, from its first rows as each of `SEPARATORS` would cut them.

    `lines` must come from `tee`, and are not used up. `expected` is the separator that the file's ending suggests.
    """
    marks = sorted(SEPARATORS, key=lambda mark: mark != (expected or "\t"))
    openings = {mark: _opening(path, copy(lines), mark, options.quotes) for mark in marks}
    headers = {mark: row for mark, rows in openings.items() if (row := header_among(rows, texts, options, mark))}

    def header_rank(mark: str) -> tuple[int, ...]:
        """A header of several names is best, then an early one, then an expected one, and then a wide one."""
        header, names = headers[mark], filled(headers[mark].cells)
        return names > 1, -header.line, names > 1 and mark == expected, names, len(header.cells)

    def regularity(mark: str) -> tuple[bool, bool]:
        """Without a header, most rows must have one width that is enough. Failing that, any tab is a separator."""
        widths = [len(row.cells) for row in openings[mark]] or [1]
        return widths[0] >= max(needed, 2) and 2 * widths.count(widths[0]) > len(widths), mark == "\t" and widths[0] > 1

    if headers:
        mark = max(headers, key=header_rank)
        note_title(headers[mark], openings[mark][0])
        return mark, headers[mark], len(headers[mark].cells)
    mark = max(marks, key=regularity)
    return mark, None, len(openings[mark][0].cells) if any(regularity(mark)) else 1


def _opening(path: Path, lines: Lines, separator: str, quotes: str | None) -> list[Row]:
    """The first filled rows, as far as they are well formed under this separator."""
    rows, opening = delimited_rows(path, lines, separator, None, quotes), []
    with suppress(MalformedRowError):
        for row in islice((row for row in rows if filled(row.cells)), HEADER_WITHIN):
            opening.append(row)
    return opening


def delimited_rows(
    path: Path, lines: Lines, separator: str, widths: tuple[int, int] | None = None, quotes: str | None = None
) -> Iterator[Row]:
    """Each row, with the number of its first line.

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
    least, width = widths or (0, 0)
    either_way, warned = separator == "\t" and not quotes, False

    def feed() -> Iterator[str]:
        """The lines, of which those that were `taken` for a row that is given up come `again`."""
        while line := again.popleft() if again else next(source, None):
            taken.append(line)
            yield line[1]

    while first := next(feed(), None):
        number, cells, typed = taken[0][0], first.rstrip("\r\n").split(separator), first
        if '"' in first and quotes != "text":
            reader = csv.reader(
                chain([first], feed()), delimiter=separator, skipinitialspace=separator != "\t", strict=True
            )
            try:
                quoted = next(reader)
            except csv.Error as error:
                if not either_way and (width != 1 or len(taken) > 1):
                    raise MalformedRowError(f"{path}, line {number}: {_cause(error, len(taken))}") from None
                quoted = []
            row_lines, encloses = [line for _, line in taken], bool(quoted)
            if quoted and either_way:
                encloses, is_sure = _quotes_between_tabs(quoted, row_lines, least, width)
                if not (is_sure or warned):
                    logger.warning(_TWO_WAYS, path, number, taken[-1][0], *(QUOTES if encloses else QUOTES[::-1]))
                    warned = True
            if encloses:
                typed = "".join(row_lines)
                cells = quoted if separator == "\t" else [*_with_leading_spaces(quoted, typed)]
            else:
                again.extendleft(reversed(taken[1:]))
        taken.clear()
        if width == 1 and (any(cells[1:]) or (cells[1:] and separator == "," and cells[0] and '"' not in first)):
            cells, typed = [first.rstrip("\r\n")], ""  # With one column, a comma needs no quotes.
        yield Row(number, cells, typed=typed)


def _quotes_between_tabs(cells: list[str], lines: list[str], least: int, width: int) -> tuple[bool, bool]:
    """Whether quotes enclose the `cells` that `csv` made of these lines, and whether the other reading is ruled out."""
    if len(cells) >= max(width, 2) and (not width or _ALL_QUOTED.fullmatch("".join(lines))):
        return True, True
    swallows_tabs = any("\t" in cell for cell in cells if len(lines) == 1 or "\n" in cell or "\r" in cell)
    if len(lines) == 1 or not width:
        return not swallows_tabs or 0 < width <= len(cells), True
    if len(cells) < least or any(cells[width:]):
        return False, True
    if (swallows_tabs or width == 1) and all(line.count("\t") + 1 >= least for line in lines if line.strip()):
        # Each line could be a whole row. One that starts with a tab is more likely indented code.
        return any(line.startswith("\t") and line.strip() for line in lines[1:]), False
    return True, True


def _with_leading_spaces(cells: list[str], typed: str) -> Iterator[str]:
    """To see a quote after a space, `csv` skips the spaces before every cell. Those of unquoted cells are put back."""
    start = 0
    for cell in cells:
        end = start
        while typed.startswith(" ", end):
            end += 1
        is_quoted = typed.startswith('"', end)
        yield cell if is_quoted else typed[start:end] + cell
        start = end + len(cell) + 1 + is_quoted * (cell.count('"') + 2)


def unshifted(path: Path, rows: Iterator[Row], width: int, separator: str = "", *, ids: bool = False) -> Iterator[Row]:
    """The rows, none of which may have more cells than the `width` of the header and than its neighbours.

    Some programs end every row but the header with a `separator`. A cut text before an empty last column looks the
    same, so one row must show that it is not that. `ids` says that the first column is not a needed one.
    """
    rows = (row for row in rows if "".join(row.cells).strip())
    opening = [*islice(rows, HEADER_WITHIN)] if width > 1 else []
    whole = [row for row in opening if len(row.cells) >= width]
    least = min((len(row.cells) for row in whole), default=width)
    most = least if least > width and any(_is_uncut(row, separator, ids) for row in whole) else width
    for row in chain(opening, rows):
        if width > 1 and len(row.cells) > most:
            is_ambiguous = least > most and not "".join(row.cells[width:]).strip()
            advice = "A cell that holds the separator needs quotes around it"
            if is_ambiguous:
                advice += ". If the rows only end with a spare separator, end the header in the same way"
            raise InputError(
                f"{path}, line {row.line}: {len(row.cells)} cells, but the table has {width} columns. {advice}"
            )
        yield row


def _is_uncut(row: Row, separator: str, ids: bool) -> bool:
    """Whether none of the row's separators could be part of a text, as in "Hello, you", "Hello,you" or "1,200"."""
    if any(cell.startswith(" ") and cell.strip() for cell in row.cells[1:]):
        return False
    # Texts seldom hold a tab or a bar, and a program that quotes one separator quotes them all.
    if separator not in (",", ";") or any(separator in cell for cell in row.cells):
        return True
    # No text goes on after a quoted cell, an id or the end of a sentence.
    bare = re.sub(_QUOTED_CELL, "", _LEADING_ID.sub("", row.typed) if ids else row.typed)
    parts = _SENTENCE_END.sub(separator, bare).rstrip().split(separator)
    return not any(left and right for left, right in pairwise(parts))


@dataclass(frozen=True)
class Layout:
    """How a delimited file is written."""

    separator: str
    header: Row | None
    newline: str = "\r\n"
    title: str = ""
    """The lines above the header."""

    def lines(self, added: Sequence[str], results: Results, *, as_typed: bool) -> Iterator[str]:
        """The file's text. Rows stay `as_typed` unless they hold a formula, or their quotes could be misread."""
        yield self.title
        guarded = 0
        for row, values in chain([(self.header, added)] if self.header else [], results):
            texts = [cell_text(cell) for cell in (*row.cells, *values)]
            cells = [*map(as_text, texts)]
            guarded += sum(map(str.__ne__, cells, texts))
            ours = self._line(cells[len(row.cells) :])
            # A spreadsheet takes off the quotes that were ordinary characters here.
            is_safe = cells == texts and all(as_text(x := text.lstrip('"')) == x for text in texts if '"' in text)
            if as_typed and row.typed and is_safe and not (self.separator == "\t" and '"' in ours):
                yield split_ending(row.typed)[0] + (self.separator + ours if values else self.newline)
            else:
                hides_separator = row is self.header and any(mark in "".join(cells) for mark in SEPARATORS)
                yield self._line(cells, quote_all=hides_separator)
        if guarded:
            logger.warning("cells that got a ' in front, so that no spreadsheet runs them as formulas: %d", guarded)

    def _line(self, cells: list[str], *, quote_all: bool = False) -> str:
        line, quote_all = io.StringIO(), quote_all or any(map(_NEEDS_QUOTED_ROW.search, cells))
        quoting: Any = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
        csv.writer(line, delimiter=self.separator, lineterminator=self.newline, quoting=quoting).writerow(cells)
        return line.getvalue()


def _cause(error: csv.Error, lines: int) -> str:
    if "limit" in str(error):
        return f"a quote is never closed, or its cell is past the limit of {MAX_LINE:,} characters"
    return "a quote opens here and is not closed" if lines > 1 else f"a stray quote ({error})"
