"""Which row of a table is its header."""

import logging
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import Any

from jaxgraph_sts.io.cells import Row
from jaxgraph_sts.io.columns import ColumnSpec
from jaxgraph_sts.io.files import ReadOptions

logger = logging.getLogger(__name__)

HEADER_WITHIN = 20
"""The filled rows that are looked at."""
_SENTENCE_WORDS = 4
_STOPS = (".", "?", "!")


def filled(cells: Iterable[Any]) -> int:
    """How many of the cells hold anything but white space."""
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def names_in(cells: Iterable[Any]) -> list[str]:
    """A row's cells as column names."""
    return ["" if cell is None else str(cell).strip() for cell in cells]


def is_sentence(cell: str) -> bool:
    """Whether a cell reads more like a text than like a column's name."""
    return len(cell.split()) >= _SENTENCE_WORDS or cell.endswith(_STOPS)


def trimmed(cells: list[Any]) -> list[str]:
    """A row's cells as names, without the empty ones at its end."""
    return [*dropwhile(lambda name: not name, names_in(cells)[::-1])][::-1]


def header_among(rows: Sequence[Row], texts: ColumnSpec, options: ReadOptions, separator: str = "") -> Row | None:
    """The header among a table's first filled rows: the first that names the texts, with at most a title above it."""
    naming = [place for place, row in enumerate(rows) if texts.is_named_in(names_in(row.cells))]
    if options.header_line:
        return rows[0] if 0 in naming else None
    if not options.header:
        return None
    naming = [place for place in naming if texts.chosen or not _is_data(rows[place], separator)]
    first_names = 0 in naming
    for place in naming[first_names:]:
        if _is_under_title(rows, place, first_names, separator):
            return rows[place]
        has_values = any(is_sentence(name) or name.isdigit() for name in names_in(rows[place].cells))
        if texts.chosen and not first_names and not has_values:
            return rows[place]
    return rows[0] if first_names else None


def note_title(header: Row, first: Row) -> None:
    if header.line > first.line:
        logger.warning("the header is on line %d, and what stands above it is not read as rows", header.line)


def _is_prose(row: Row, separator: str) -> bool:
    """Whether a space follows a separator in the row's first line, as it follows a sentence's comma."""
    return separator in (",", ";") and f"{separator} " in row.typed.partition("\n")[0]


def _is_data(row: Row, separator: str) -> bool:
    """Whether a row that holds a usual name is data all the same."""
    names = names_in(row.cells)
    return any(map(is_sentence, names)) and (_is_prose(row, separator) or any(map(str.isdigit, names)))


def _is_under_title(rows: Sequence[Row], place: int, first_names: bool, separator: str) -> bool:
    """Whether the rows above `place` are a title, and not the start of a column of texts.

    A title is narrower than the header. Each sign that it is a text asks for more of the rows below to have several
    cells: half of them with no such sign, and all with one.
    """
    above, names, below = [trimmed(row.cells) for row in rows[:place]], trimmed(rows[place].cells), rows[place + 1 :]
    ends_sentence = any(row[-1].endswith(_STOPS) for row in above)
    if len(names) == 1:
        return place == 1 == len(above[0]) and " " in above[0][0] and not (first_names or ends_sentence)
    if max(map(len, above)) >= len(names) or (first_names and (place > 1 or len(above[0]) > 1)):
        return False
    signs = first_names + ends_sentence + _is_prose(rows[place], separator)
    wide = sum(len(row.cells) > 1 for row in below)
    return 2 * wide >= len(below) if signs == 0 else signs == 1 and 0 < wide == len(below)
