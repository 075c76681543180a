"""The one reader of users' files: delimited text, plain lines, JSON, Parquet and xlsx."""

import logging
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, takewhile, tee
from pathlib import Path
from typing import Any, NamedTuple

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.columns import ColumnSpec
from jaxgraph_sts.io.delimited import SEPARATORS, Lines, MalformedRowError, NumberedRows, delimited_rows
from jaxgraph_sts.io.files import MAX_LINE, format_suffix, read_lines
from jaxgraph_sts.io.headers import HEADER_WITHIN, filled, header_among, is_sentence, names_in, trimmed
from jaxgraph_sts.io.json_records import MAX_ARRAY, NumberedRecords, array_records, line_records
from jaxgraph_sts.io.parquet import parquet_rows
from jaxgraph_sts.io.spreadsheets import Formula, sheet_rows

logger = logging.getLogger(__name__)

FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx", "lines")
_BY_SUFFIX = {name: name for name in FORMATS} | {"tab": "tsv", "ndjson": "jsonl", "json": "jsonl", "xlsm": "xlsx"}
_STARTS_JSON = re.compile(r'\s*(?:\[\s*\{\s*|\{)"')
_RECORDS_FOR_NAMES = 1000
_HEADER_FLAGS = "If the header is further down, give --header-line; if there is none, --no-header"
Opening = list[tuple[int, list[Any]]]
"""A table's first filled rows, with their numbers."""


class Row(NamedTuple):
    """A table's row, with its number in the file."""

    line: int
    cells: list[Any]
    """One for each of the table's names. Text files give only text."""
    record: dict[str, Any] | None = None
    """A JSON object as it was, whose keys need not be the first object's."""


@dataclass(frozen=True)
class ReadOptions:
    """What the flags say about a file. None leaves it to the reader."""

    format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool = True
    header_line: int | None = None
    quotes: str | None = None


@dataclass(frozen=True)
class Table:
    """An open file: its column names, and its rows."""

    path: Path
    names: list[str]
    places: tuple[int, ...]
    """Of the needed columns, in their order."""
    rows: Iterator[Row]
    """Read as they are asked for. Empty ones are left out."""
    unit: str = "line"

    def where(self, row: Row) -> str:
        """The file and the row's place in it, for a message."""
        return f"{self.path}, {self.unit} {row.line}"


def read_table(path: Path, needs: Sequence[ColumnSpec], options: ReadOptions) -> Table:
    """Opens a file that must have the columns `needs`, of which the first holds the texts."""
    suffix = format_suffix(path)
    if suffix in ("xls", "ods", "numbers") and not options.format:
        raise InputError(f"{path} is in a format that is not read: save it as xlsx or CSV")
    kind = options.format or _BY_SUFFIX.get(suffix)
    if kind == "parquet":
        rows = parquet_rows(path)
        return _under_header(path, str(path), next(rows), enumerate(rows, 1), needs, "row")
    if kind == "xlsx":
        return _workbook(path, needs, options)
    lines = read_lines(path, options.encoding, keep_endings=True, limit=MAX_ARRAY if suffix == "json" else MAX_LINE)
    lines = dropwhile(
        lambda line: line[0] < (options.header_line or 0) or not line[1].strip(f"{SEPARATORS} \r\n"), lines
    )
    if not (opening := list(islice(lines, 3))):
        raise InputError(f"{path} is empty")
    start, lines = "".join(line for _, line in opening), chain(opening, lines)
    if kind == "jsonl" or (kind is None and _STARTS_JSON.match(start)):
        if start.lstrip().startswith("["):
            return _of_records(path, array_records(path, lines), needs, "item")
        return _of_records(path, line_records(path, lines), needs, "line")
    return _delimited(path, kind, lines, needs, options)


def _delimited(path: Path, kind: str | None, source: Lines, needs: Sequence[ColumnSpec], options: ReadOptions) -> Table:
    (lines,), wanted = tee(source, 1), sum(need.count for need in needs)
    marks = sorted(SEPARATORS, key=lambda mark: mark != ("," if kind == "csv" else "\t"))
    openings = {mark: _opening(path, copy(lines), mark, options) for mark in marks if kind != "lines" or wanted > 1}
    headers = {
        mark: (place, *rows[place])
        for mark, rows in openings.items()
        if kind != "lines" and (place := _header(rows, needs[0], options, _prose(copy(lines), mark, rows))) is not None
    }

    def merit(mark: str) -> tuple[bool, int, bool, int, int]:
        """A header of several cells is best, then an early one, then one that the file's ending suggests."""
        _, number, cells = headers[mark]
        return (
            filled(cells) > 1,
            -number,
            filled(cells) > 1 and bool(kind) and mark == marks[0],
            filled(cells),
            len(cells),
        )

    mark = max(headers, key=merit, default="")
    is_lines = (
        kind is None and not (needs[0].chosen or options.header_line) and (not mark or len(headers[mark][2]) == 1)
    )
    if wanted == 1 and (kind == "lines" or (is_lines)):
        texts = ((number, [line.rstrip("\r\n")]) for number, line in lines)
        return Table(path, ["text"], (0,), _rows(path, texts, ["text"], (0,)))
    if mark:
        place, number, cells = headers[mark]
        _note_title(place, number)
        last = number + sum(len(re.findall(r"\r\n?|\n", cell)) for cell in cells)
        names, where = trimmed(cells), f"{path}, line {number}"
        widths = max(_places(where, names, needs)) + 1, len(names) if len(names) > 1 else len(cells)
        return _under_header(
            path, where, names, _body(path, (x for x in lines if x[0] > last), mark, widths, options.quotes), needs
        )

    def fit(mark: str) -> tuple[bool, bool]:
        widths = [len(cells) for _, cells in openings[mark]] or [1]
        return widths[0] >= max(wanted, 2) and 2 * widths.count(widths[0]) > len(widths), mark == "\t" and widths[0] > 1

    mark = max(marks, key=fit)
    width = len(openings[mark][0][1]) if any(fit(mark)) else 1
    return _without_header(path, _body(path, lines, mark, (width, width), options.quotes), needs, options)


def _body(path: Path, lines: Lines, mark: str, widths: tuple[int, int], quotes: str | None) -> NumberedRows:
    try:
        yield from delimited_rows(path, lines, mark, widths, quotes)
    except MalformedRowError as error:
        raise InputError(f"{error}. If quotes are ordinary characters in this file, give --quotes text") from None


def _opening(path: Path, lines: Lines, mark: str, options: ReadOptions) -> Opening:
    """The first filled rows, as far as they are well formed under this separator."""
    rows: Opening = []
    with suppress(MalformedRowError):
        for row in islice(
            (x for x in delimited_rows(path, lines, mark, None, options.quotes) if filled(x[1])), HEADER_WITHIN
        ):
            rows.append(row)
    return rows


def _prose(lines: Lines, mark: str, rows: Opening) -> set[int]:
    """The places of the rows in whose first line a space follows the separator."""
    opening = takewhile(lambda line: bool(rows) and line[0] <= rows[-1][0], lines)
    spaced = {number for number, line in opening if mark in ",;" and f"{mark} " in line}
    return {place for place, (number, _) in enumerate(rows) if number in spaced}


def _header(rows: Opening, texts: ColumnSpec, options: ReadOptions, prose: Container[int] = ()) -> int | None:
    if options.header_line:
        return 0 if rows and texts.is_named_in(names_in(rows[0][1])) else None
    return header_among([cells for _, cells in rows], texts, prose) if options.header else None


def _workbook(path: Path, needs: Sequence[ColumnSpec], options: ReadOptions) -> Table:
    rows = (row for row in sheet_rows(path, options.sheet) if row[0] >= (options.header_line or 0) and filled(row[1]))
    if not (opening := list(islice(rows, HEADER_WITHIN))):
        raise InputError(f"{path} is empty")
    width = max(len(cells) for _, cells in opening)  # A sheet leaves out the empty cells at a row's end.
    if (place := _header([(n, x + [None] * (width - len(x))) for n, x in opening], needs[0], options)) is None:
        return _without_header(path, chain(opening, rows), needs, options, "row")
    number, cells = opening[place]
    _note_title(place, number)
    return _under_header(path, f"{path}, row {number}", trimmed(cells), chain(opening[place + 1 :], rows), needs, "row")


def _note_title(above: int, line: int) -> None:
    if above:
        logger.warning("the header is on line %d, and what stands above it is left out", line)


def _places(where: str, names: Sequence[str], needs: Sequence[ColumnSpec]) -> tuple[int, ...]:
    with error_location(where):
        return tuple(place for need in needs for place in need.places(names))


def _under_header(
    path: Path, where: str, names: list[str], body: NumberedRows, needs: Sequence[ColumnSpec], unit: str = "line"
) -> Table:
    places = _places(where, names, needs)
    return Table(path, names, places, _rows(path, body, names, places, unit), unit)


def _without_header(
    path: Path, rows: NumberedRows, needs: Sequence[ColumnSpec], options: ReadOptions, unit: str = "line"
) -> Table:
    """A table whose columns go by number. Unless a flag says so, only a first row of sentences shows it is data."""
    opening = list(islice(rows, HEADER_WITHIN))
    cells, wanted = names_in(opening[0][1]), sum(need.count for need in needs)
    is_data = any(map(is_sentence, cells)) and len(cells) == wanted and not any(need.chosen for need in needs)
    has_names = (names_in(row) for _, row in opening if len(row) > 1 and not any(map(is_sentence, names_in(row))))
    if options.header and (options.header_line or not is_data or any(map(needs[0].is_named_in, has_names))):
        where = f"{path}, {unit} {opening[0][0]}"
        try:
            _places(where, cells, needs)
        except InputError as error:
            raise InputError(f"{error}. {_HEADER_FLAGS}") from None
        raise InputError(f"{where}: this looks like data. If it is the header, give {needs[0].flag}. {_HEADER_FLAGS}")
    names, places = [str(number + 1) for number in range(len(cells))], list[int]()
    with error_location(str(path)):
        for need in needs:
            places += need.places(names) if need.chosen else range(len(places), len(places) + need.count)
        if max(places) >= len(names):
            raise InputError(f"{wanted} columns are needed, and the first row has {len(names)}")
    return Table(path, names, tuple(places), _rows(path, chain(opening, rows), names, places, unit), unit)


def _rows(path: Path, rows: NumberedRows, names: list[str], places: Sequence[int], unit: str = "line") -> Iterator[Row]:
    least, width = max(places) + 1, len(names)
    for number, cells in rows:
        if not filled(cells):
            continue
        if (len(cells) < least and unit == "line") or filled(cells[width:]):
            raise InputError(f"{path}, {unit} {number}: {len(cells)} cells, but the table has {width} columns")
        cells = cells[:width] + [None] * (width - len(cells))
        if unsaved := [names[place] for place in places if isinstance(cells[place], Formula)]:
            raise InputError(
                f"{path}, {unit} {number}: {unsaved[0]!r} holds a formula with no saved value. "
                "Open the file in a spreadsheet program, and save it there"
            )
        yield Row(number, cells)


def _of_records(path: Path, records: NumberedRecords, needs: Sequence[ColumnSpec], unit: str) -> Table:
    if not (opening := list(islice(records, _RECORDS_FOR_NAMES))):
        raise InputError(f"{path} is empty")
    names = list(dict.fromkeys(key for _, record in opening for key in record))
    places = _places(f"{path}, {unit} {opening[0][0]}", names, needs)

    def rows() -> Iterator[Row]:
        for number, record in chain(opening, records):
            if missing := [names[place] for place in places if names[place] not in record]:
                raise InputError(f"{path}, {unit} {number}: the key {missing[0]!r} is missing")
            yield Row(number, [record.get(name) for name in names], record)

    return Table(path, names, places, rows(), unit)
