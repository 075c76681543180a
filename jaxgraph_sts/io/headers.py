"""Which row of a table is its header, and which mark separates its cells."""

from collections.abc import Iterable, Sequence
from typing import Any

from jaxgraph_sts.io.columns import ColumnSpec

HEADER_WITHIN = 20
"""The filled rows that are looked at."""
_SENTENCE_WORDS = 4


def filled(cells: Iterable[Any]) -> int:
    """How many of the cells hold anything but white space."""
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def names_in(cells: Iterable[Any]) -> list[str]:
    """A row's cells as column names."""
    return ["" if cell is None else str(cell).strip() for cell in cells]


def is_sentence(cell: str) -> bool:
    """Whether a cell reads more like a text than like a column's name."""
    return len(cell.split()) >= _SENTENCE_WORDS or cell.endswith((".", "?", "!"))


def header_among(rows: Sequence[list[Any]], texts: ColumnSpec) -> int | None:
    """The place of the header among a table's first filled rows, or None if none names the column of the texts.

    It is the first row, unless that is a title. Rows are a title when each fills fewer cells than a row below them
    which names the texts, and most rows under that one fill several cells too. Unless a flag named the column, such a
    header must also hold no sentence and no number, which would show that it is data.
    """
    counts = [*map(filled, rows)]
    for place in range(1, len(rows)):
        below, names = counts[place + 1 :], names_in(rows[place])
        if counts[place] <= max(counts[:place]) or 2 * sum(count > 1 for count in below) < max(len(below), 1):
            continue
        is_data = not texts.chosen and any(is_sentence(name) or name.replace(".", "").isdigit() for name in names)
        if (
            not is_data
            and (max(counts[:place]) == 1 or not texts.is_named_in(names_in(rows[0])))
            and texts.is_named_in(names)
        ):
            return place
    return 0 if rows and texts.is_named_in(names_in(rows[0])) else None
