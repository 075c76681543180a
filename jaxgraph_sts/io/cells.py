"""A table's rows, and their cells as text or JSON."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import simplejson

_CURRENCY = "[$€£¥₹]"
_AMOUNT = rf"[+-] ?{_CURRENCY}? ?[.,]?\d[\d.,' \xa0\u202f]*+(?:[eE][+-]?\d+)?(?:%|{_CURRENCY}|°[CF]?)?"
_WORDS = r" ?(?<= )(?:[^\W\d_]|[ ,.!?])+"
_PHONE_NUMBER = r"\+(?=(?:\D*\d){7})[\d(][\d ()./-]*"
_TIME_OFFSET = r"[+-]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_MARKS = "[-+=@ /<>.]+"
# None of these can call a function or name a cell, so they may start as formulas do.
_NO_FORMULA = re.compile(f"{_AMOUNT}(?:{_WORDS})?|{_PHONE_NUMBER}|{_TIME_OFFSET}|{_MARKS}")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Row(NamedTuple):
    """A table's row, with its number in the file."""

    line: int
    cells: list[Any]
    """One for each of the table's names. Text files give only text."""
    record: dict[str, Any] | None = None
    """A JSON object as it was, whose keys need not be the first object's."""
    typed: str = ""
    """The row's own text in a text file, if more cells can be put after it."""


Results = Iterable[tuple[Row, Sequence[Any]]]
"""The rows to write, in the file's order, each with its added cells."""


class Numeral:
    """A JSON number as it was typed, where a float would be written otherwise."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    def value(self) -> float | str:
        """The number as a float, or as text if a float would lose digits."""
        if self.text == "-0":
            return 0  # A column of integers stays one.
        if not math.isfinite(number := float(self.text)):
            return self.text
        digits = len(self.text.lower().partition("e")[0].replace(".", "").strip("-0"))
        kept = digits == 0 or (number != 0 and Decimal(f"{number:.{digits - 1}e}") == Decimal(self.text))
        return number if kept else self.text


def parse_float(text: str) -> float | Numeral:
    return number if repr(number := float(text)) == text else Numeral(text)


def parse_int(text: str) -> int | Numeral:
    return Numeral(text) if text == "-0" else int(text)


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would run it as a formula."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if runs and not _NO_FORMULA.fullmatch(cell.strip(" ")) else cell


def is_nan(cell: Any) -> bool:
    """Whether the cell is the NaN that data frames, and the files that they write, have for a missing value."""
    return isinstance(cell, float | np.floating) and math.isnan(cell)


def cell_text(cell: Any) -> str:
    """Any cell as text. A list or an object becomes JSON, and half an emoji becomes U+FFFD."""
    if type(cell) is str and cell.isascii():
        return cell
    if isinstance(cell, list | dict):
        return json_text(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").replace("\0", r"\x00")
    return "" if cell is None else _SURROGATE.sub("\ufffd", str(cell))


def json_text(value: Any, *, ensure_ascii: bool = False, **layout: Any) -> str:
    """The value as JSON, with numbers as they were typed. NaN and infinity become null, unless `allow_nan`."""
    text = _encoder(_typed, ensure_ascii=ensure_ascii, **layout).encode(value)
    return text if text.isascii() else _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)


def json_value(value: Any) -> Any:
    """The value in the types that JSON has: a date, for one, becomes text."""
    return simplejson.loads(cell_text(_encoder(_plain, ensure_ascii=False).encode(value)))


@cache
def _encoder(default: Callable[[Any], Any], *, allow_nan: bool = False, **layout: Any) -> Any:
    return simplejson.JSONEncoder(
        default=default, encoding=None, use_decimal=False, allow_nan=allow_nan, ignore_nan=not allow_nan, **layout
    )


def _typed(cell: Any) -> Any:
    return simplejson.RawJSON(cell.text) if isinstance(cell, Numeral) else cell_text(cell)


def _plain(cell: Any) -> Any:
    return cell.value() if isinstance(cell, Numeral) else cell_text(cell)
