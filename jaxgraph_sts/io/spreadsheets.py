"""The rows of an xlsx file."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import Row
from jaxgraph_sts.io.files import BinaryFile

logger = logging.getLogger(__name__)

_CONTROL_ESCAPE = re.compile("(?<!_x005F)_x(00[01][0-9A-Fa-f])_")
# The parts of a number format: text that is shown as it stands, a note in brackets, or a code.
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|([-+() ])|\[[^\]]*\]|(.)')
_LONGEST_ID = 1e30
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, SyntaxError, OSError, EOFError)


class Formula(str):
    """A formula's own text, in a cell for which the file holds no value."""


def chosen_sheet(book: Any, name: str | None) -> Any:
    """The sheet of that name, or the first that is not hidden."""
    shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or book.worksheets
    return shown[0] if name is None else book[name]


def sheet_rows(source: BinaryFile, name: str | None) -> Iterator[Row]:
    """The rows of the chosen sheet."""
    import openpyxl

    try:
        with source.open() as content:
            book = openpyxl.load_workbook(content, True, data_only=True)
            titles = [sheet.title for sheet in book.worksheets]
            if name is not None and name not in titles:
                raise InputError(f"{source.path} has no sheet {name!r}: it has {', '.join(map(repr, titles))}")
            sheet = chosen_sheet(book, name)
            if name is None and len(titles) > 1:
                logger.warning("reading the sheet %r alone; --sheet chooses another", sheet.title)
            yield from _rows(sheet, lambda: openpyxl.load_workbook(content, True)[sheet.title])
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{source.path} is not a whole xlsx file: {error}") from None


def _rows(sheet: Any, with_formulas: Any) -> Iterator[Row]:
    """openpyxl gives values or formulas, so a second pass follows as far as there are cells without a value."""
    from openpyxl.cell.read_only import EMPTY_CELL

    def numbered(worksheet: Any) -> Iterator[tuple[int, tuple]]:
        worksheet.reset_dimensions()  # Many programs state the size wrongly.
        return enumerate(worksheet.iter_rows(), 1)

    second = None
    for number, cells in numbered(sheet):
        values = [_shown(cell) for cell in cells]
        # A formula that gave an empty text has the type of a text.
        if lacking := [x for x in cells if x is not EMPTY_CELL and x.value is None and x.data_type == "n"]:
            second = second or numbered(with_formulas())
            formulas = next(row for line, row in second if line == number)
            for cell in (x for blank in lacking if (x := formulas[blank.column - 1]).data_type == "f"):
                values[cell.column - 1] = Formula(getattr(cell.value, "text", cell.value))
        yield Row(number, values)


def _shown(cell: Any) -> Any:
    """A cell's value as its owner knows it: a code with its leading zeros, an id in full, and a date with no time."""
    value = cell.value
    if type(value) is float and value.is_integer() and abs(value) < _LONGEST_ID:
        value = int(Decimal(repr(value)))
    if type(value) is int and value >= 0 and cell.number_format != "General":
        return _padded(value, cell.number_format)
    if isinstance(value, datetime) and value.time() == time():
        shows_hours = any(code in ("h", "H") for *_, code in _FORMAT_PART.findall(cell.number_format))
        return value if shows_hours else value.date()
    return _unescaped(value)


def _padded(number: int, number_format: str) -> int | str:
    """The number as a format of zeros shows it, such as 00000-0000 or "INV-"0000. Any other format leaves it alone."""
    parts = _FORMAT_PART.findall(number_format.removesuffix(";@"))
    codes = [code for *_, code in parts if code]
    if set(codes) != {"0"} or len(codes) == 1:
        return number
    digits = str(number).zfill(len(codes))
    spare = len(digits) - len(codes) + 1  # The first zero shows the digits that the format has no place for.
    places = iter([digits[:spare], *digits[spare:]])
    shown = "".join(next(places) if code else "".join(text) for *text, code in parts)
    return number if shown == str(number) else shown


def _unescaped(value: Any) -> Any:
    """The cell with its control characters, which Excel writes as _x000D_ and the like.

    Any other such run was typed, since openpyxl has already removed the escape in front of it.
    """
    return _CONTROL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if isinstance(value, str) else value
