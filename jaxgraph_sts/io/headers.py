"""Which row of a table is its header, and which mark separates its cells."""

from collections.abc import Container, Iterable, Sequence
from itertools import dropwhile
from typing import Any

from jaxgraph_sts.io.columns import ColumnSpec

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


def header_among(rows: Sequence[list[Any]], texts: ColumnSpec, prose: Container[int] = ()) -> int | None:
    """The place of the header among a table's first filled rows, or None if they show none.

    It is the first row that names the texts, if only a title stands above it. `prose` has the places of the rows in
    which a space follows a separator, as it follows a sentence's comma.
    """
    naming = [place for place, row in enumerate(rows) if texts.is_named_in(names_in(row))]
    naming = [place for place in naming if not _is_data(names_in(rows[place]), texts, place in prose)]
    first_names = 0 in naming
    for place in naming[first_names:]:
        if _is_under_title(rows, place, first_names, place in prose):
            return place
        if texts.chosen and not first_names and not any(_is_value(name) for name in names_in(rows[place])):
            return place
    return 0 if first_names else None


def _is_value(cell: str) -> bool:
    return is_sentence(cell) or cell.isdigit()


def _is_data(names: list[str], texts: ColumnSpec, is_prose: bool) -> bool:
    """Whether a row that holds a usual name is data all the same."""
    return not texts.chosen and any(map(is_sentence, names)) and (is_prose or any(map(str.isdigit, names)))


def _is_under_title(rows: Sequence[list[Any]], place: int, first_names: bool, is_prose: bool) -> bool:
    """Whether the rows above `place` are a title, and not the start of a column of texts."""
    above, names, below = [*map(trimmed, rows[:place])], trimmed(rows[place]), rows[place + 1 :]
    ends_sentence = any(row[-1].endswith(_STOPS) for row in above)
    if len(names) == 1:
        return place == 1 == len(above[0]) and " " in above[0][0] and not (first_names or ends_sentence)
    if max(map(len, above)) >= len(names) or (first_names and (place > 1 or len(above[0]) > 1)):
        return False
    doubts, wide = first_names + ends_sentence + is_prose, sum(len(row) > 1 for row in below)
    return 2 * wide >= len(below) if doubts == 0 else doubts == 1 and 0 < wide == len(below)
