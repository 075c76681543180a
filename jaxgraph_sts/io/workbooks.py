"""Rows written as an xlsx file: a new one, or the user's own less some rows."""

import io
import logging
import math
import re
from bisect import bisect
from collections.abc import Container, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import Numeral, Results, cell_text
from jaxgraph_sts.io.files import BinaryFile
from jaxgraph_sts.io.spreadsheets import chosen_sheet

logger = logging.getLogger(__name__)

# Excel's limits.
_MOST_ROWS, _MOST_CHARACTERS, _MOST_DIGITS, _FIRST_YEAR = 1_048_576, 32_767, 15, 1900
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def check_fits(number: int, cells: Iterable[Any]) -> None:
    """Refuses the row of that number under a header, if a sheet could not hold it. openpyxl would cut a long cell."""
    if number >= _MOST_ROWS:
        raise InputError(f"a sheet ends at {_MOST_ROWS:,} rows: write another format")
    if any(len(_escaped(cell)) > _MOST_CHARACTERS for cell in cells):
        raise InputError(f"a cell is past a sheet's limit of {_MOST_CHARACTERS:,} characters: write another format")


def new_workbook(rows: Iterable[Sequence[Any]]) -> bytes:
    """A workbook with these rows on its one sheet."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for row in rows:
            sheet.append([_fill(WriteOnlyCell(sheet), value) for value in row])
    finally:
        book.save(content := io.BytesIO())  # Only this removes openpyxl's temporary file.
    return content.getvalue()


@dataclass(frozen=True)
class Sheet:
    """A table's place in a workbook."""

    source: BinaryFile
    name: str | None
    header: int
    """The number of its row, or 0 if there is none."""
    width: int

    def rewritten(self, added: Sequence[str], results: Results, *, macros: bool) -> bytes:
        """The workbook with only these of the table's rows, and with the added columns."""
        import openpyxl

        ours = {row.line: values for row, values in results}
        with self.source.open() as content:
            book = openpyxl.load_workbook(content, keep_vba=macros, rich_text=True)
            sheet = chosen_sheet(book, self.name)
            filled = {cell.row for cell in _cells(sheet) if cell_text(cell.value).strip()}
            removed = {number for number in filled if number > self.header} - ours.keys()
            _settle_formulas(book, sheet, openpyxl.load_workbook(content, True, data_only=True), bool(removed))
        merges = self._parted(sheet, removed, ours)
        for number, values in (ours | {self.header: added} if self.header else ours).items():
            for column, value in enumerate(values, self.width + 1):
                cell = _fill(sheet.cell(number, column), value)
                if number == self.header:
                    cell._style = copy(sheet.cell(number, self.width)._style)
        _remove_rows(sheet, removed)
        for merged in merges:
            sheet.merge_cells(merged)
        self._fit_ranges(sheet, added, removed)
        for cell in (cell for tab in book.worksheets for cell in _cells(tab) if type(cell.value) in (int, float)):
            _set_number(cell, cell.value)
        book.save(content := io.BytesIO())
        return content.getvalue()

    def _parted(self, sheet: Any, removed: set[int], kept: Container[int]) -> list[str]:
        """Parts the merged cells that move or that cover our columns, and gives the ranges to merge afterwards."""
        from openpyxl.worksheet.cell_range import CellRange

        lost, merges = sorted(removed), []
        for merged in [*sheet.merged_cells.ranges]:
            left, top, right, bottom = merged.bounds
            if bottom < self.header or (right <= self.width and not bisect(lost, bottom)):
                continue
            sheet.unmerge_cells(merged.coord)
            rows = [number for number in range(top, bottom + 1) if number not in removed]
            if left > self.width or (top in removed and not any(number in kept for number in rows)):
                continue
            # Only the top cell holds the value that all the rows show.
            cell = sheet._cells[rows[0], left] = sheet._cells.pop((top, left))
            cell.row, top, right = rows[0], rows[0] - bisect(lost, rows[0]), min(right, self.width)
            if len(rows) > 1 or right > left:
                merges.append(CellRange(None, left, top, right, top + len(rows) - 1).coord)
        return merges

    def _fit_ranges(self, sheet: Any, added: Sequence[str], removed: set[int]) -> None:
        """Fits filters and Excel's tables to the rows and to our columns, which sorting would else leave behind."""
        from openpyxl.worksheet.cell_range import CellRange
        from openpyxl.worksheet.table import TableColumn

        tables = [*sheet.tables.values()]
        for part in (sheet.auto_filter, *tables, *(table.autoFilter for table in tables)):
            if part is None or not part.ref or not re.fullmatch(r"[A-Z]+\d+:[A-Z]+\d+", part.ref):
                continue
            if (cells := CellRange(part.ref)).min_row == self.header and cells.max_col == self.width:
                cells.expand(right=len(added), down=-sum(number <= cells.max_row for number in removed))
                part.ref = cells.coord
                for name in added if hasattr(part, "tableColumns") else ():
                    part.tableColumns.append(TableColumn(max(x.id for x in part.tableColumns) + 1, name=name))


def _cells(sheet: Any) -> list[Any]:
    """The cells that exist. `iter_rows` would make all the others, up to a million rows of them."""
    return [*sheet._cells.values()]


def _settle_formulas(book: Any, sheet: Any, saved: Any, rows_move: bool) -> None:
    """Puts the saved value in place of each formula of the table's sheet, and of each that reads rows which move.

    openpyxl would write a formula without its value, and would not follow the rows.
    """
    count = 0
    for tab in book.worksheets:
        formulas = {x: str(getattr(x.value, "text", x.value)) for x in _cells(tab) if x.data_type == "f"}
        named = sheet.title.replace("'", "''")
        if not (formulas := {x: text for x, text in formulas.items() if tab is sheet or (rows_move and named in text)}):
            continue
        saved[tab.title].reset_dimensions()
        values = {(x.row, x.column): x for row in saved[tab.title].iter_rows() for x in row if hasattr(x, "row")}
        for cell, text in formulas.items():
            value = values[cell.row, cell.column]
            if value.value is not None or value.data_type != "n":
                cell.value, cell.data_type = value.value, "s" if value.value is None else value.data_type
            elif rows_move:
                _fill(cell, text)
            count += cell.data_type != "f"
    if count:
        logger.warning("formulas that are written as their values: %d", count)


def _remove_rows(sheet: Any, removed: set[int]) -> None:
    """Moves the other rows up in one pass, with their heights and links. `delete_rows` would take a pass for each."""
    lost = sorted(removed)
    cells, heights = _cells(sheet), [*sheet.row_dimensions.values()]
    sheet._cells.clear()
    sheet.row_dimensions.clear()
    for cell in (cell for cell in cells if cell.row not in removed):
        cell.row -= bisect(lost, cell.row)
        sheet._cells[cell.row, cell.column] = cell
        if cell.hyperlink:
            cell.hyperlink.ref = cell.coordinate
    for height in (height for height in heights if height.index not in removed):
        height.index -= bisect(lost, height.index)
        sheet.row_dimensions[height.index] = height


def _fill(cell: Any, value: Any) -> Any:
    """Gives the cell a value. It is text, and never a formula, unless a sheet can hold it unchanged as it is."""
    number = value.value() if isinstance(value, Numeral) else value
    if type(number) in (int, Decimal) and len(Decimal(number).as_tuple().digits) <= _MOST_DIGITS:
        cell.value = number
    elif type(number) is float and math.isfinite(number):
        _set_number(cell, number)
    elif value is None or isinstance(value, bool) or _is_plain_time(value):
        cell.value = value
    else:
        cell.value, cell.data_type = _escaped(value), "s"
    return cell


def _is_plain_time(value: Any) -> bool:
    """Whether it is a date, time or duration that a sheet can hold: with no zone, and no finer than a millisecond."""
    finer = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
    is_held = not (finer or getattr(value, "tzinfo", None)) and getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR
    return isinstance(value, date | time | timedelta) and is_held


def _set_number(cell: Any, number: float) -> None:
    cell.value, cell.data_type = repr(number), "n"  # openpyxl would round it to 16 digits.


def _escaped(value: Any) -> str:
    return _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell_text(value))
