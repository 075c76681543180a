"""The rows of an xlsx file."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.delimited import NumberedRows
from jaxgraph_sts.io.files import seekable

logger = logging.getLogger(__name__)

_CONTROL_ESCAPE = re.compile("(?<!_x005F)_x(00[01][0-9A-Fa-f])_")


class Formula(str):
    """A formula's own text, in a cell for which the file holds no value."""


def sheet_rows(path: Path, name: str | None) -> NumberedRows:
    """The numbered rows of that sheet, or of the first that is not hidden."""
    import openpyxl

    try:
        with seekable(path) as source:
            sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(source, True, data_only=True).worksheets}
            if name is not None and name not in sheets:
                raise InputError(f"{path} has no sheet {name!r}: it has {', '.join(map(repr, sheets))}")
            shown = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"] or [*sheets]
            if name is None and len(sheets) > 1:
                logger.warning("reading the sheet %r alone; --sheet chooses another", shown[0])
            yield from _rows(sheets[name or shown[0]], lambda: openpyxl.load_workbook(source, True)[name or shown[0]])
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        ValueError,
        TypeError,
        SyntaxError,
        OSError,
        EOFError,
    ) as error:
        raise InputError(f"{path} is not a whole xlsx file: {error}") from None


def _rows(sheet: Any, with_formulas: Any) -> NumberedRows:
    """openpyxl gives values or formulas, so a second pass follows as far as there are cells without a value."""
    from openpyxl.cell.read_only import EMPTY_CELL

    def numbered(own: Any) -> Iterator[tuple[int, tuple]]:
        own.reset_dimensions()  # Many programs state the size wrongly.
        return enumerate(own.iter_rows(), 1)

    second = None
    for number, cells in numbered(sheet):
        values = [_unescaped(cell.value) for cell in cells]
        # A formula that gave an empty text has the type of a text.
        if lacking := [x for x in cells if x is not EMPTY_CELL and x.value is None and x.data_type == "n"]:
            second = second or numbered(with_formulas())
            formulas = next(row for own, row in second if own == number)
            for cell in (x for own in lacking if (x := formulas[own.column - 1]).data_type == "f"):
                values[cell.column - 1] = Formula(getattr(cell.value, "text", cell.value))
        yield number, values


def _unescaped(value: Any) -> Any:
    """The cell with its control characters, which Excel writes as _x000D_ and the like.

    Any other such run was typed, since openpyxl has already removed the escape in front of it.
    """
    return _CONTROL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if isinstance(value, str) else value
