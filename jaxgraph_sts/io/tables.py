"""The one reader of users' files: delimited text, plain lines, JSON Lines, Parquet and xlsx."""

import json
import logging
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.columns import ColumnSpec
from jaxgraph_sts.io.delimited import delimited_rows, line_cells
from jaxgraph_sts.io.files import HEADER_WITHIN, SEPARATORS, opened, read_lines

logger = logging.getLogger(__name__)

FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx", "lines")
_BY_SUFFIX = {name: name for name in FORMATS} | {"tab": "tsv", "ndjson": "jsonl", "json": "jsonl", "xlsm": "xlsx"}
_SENTENCE_WORDS = 4
Numbered = Iterator[tuple[int, list[Any]]]


class Row(NamedTuple):
    line: int
    cells: list[Any]
    """One for each of the table's names. Text files give only text."""
    record: dict[str, Any] | None = None
    """A line of JSON as it was, whose keys need not be the first line's."""


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool = True


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    places: tuple[int, ...]
    """Of the needed columns, in their order."""
    rows: Iterator[Row]
    """Read as they are asked for. Empty ones are left out."""
    unit: str = "line"

    def where(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.line}"


def read_table(path: Path, needs: Sequence[ColumnSpec], reading: ReadOptions) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if suffix in ("xls", "ods", "numbers") and not reading.format:
        raise InputError(f"{path} is in a format that is not read: save it as xlsx or CSV")
    kind = reading.format or _BY_SUFFIX.get(suffix)
    if kind in ("parquet", "xlsx"):
        return _parquet(path, needs) if kind == "parquet" else _workbook(path, needs, reading)
    lines = dropwhile(lambda line: not line[1].strip(f"{SEPARATORS} \n"), read_lines(path, reading.encoding))
    opening = list(islice(lines, HEADER_WITHIN))
    if not opening:
        raise InputError(f"{path} is empty")
    if kind == "jsonl" or (kind is None and opening[0][1].lstrip().startswith('{"')):
        return _json_lines(path, chain(opening, lines), needs)
    return _delimited(path, kind, opening, lines, needs, reading)


def _places(names: Sequence[str], needs: Sequence[ColumnSpec]) -> tuple[int, ...]:
    return tuple(place for need in needs for place in need.places(names))


def _filled(cells: Iterable[Any]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def _names(cells: Iterable[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _header(path: Path, rows: Sequence[list[Any]], need: ColumnSpec) -> int | None:
    """The first row that names the texts. One that holds nothing else is a title if a fuller one follows."""
    with error_location(str(path)):
        naming = (place for place, cells in enumerate(rows) if need.choices(_names(cells)))
        first = next(naming, None)
        if first is None or _filled(rows[first]) > 1:
            return first
        return next((place for place in naming if _filled(rows[place]) > 1), first)


def _delimited(
    path: Path,
    kind: str | None,
    opening: list[tuple[int, str]],
    rest: Iterator[tuple[int, str]],
    needs: Sequence[ColumnSpec],
    reading: ReadOptions,
) -> Table:
    wanted, first = sum(need.count for need in needs), opening[0][1]
    separators = sorted(SEPARATORS, key=lambda mark: mark != ("," if kind == "csv" else "\t"))
    readings = [(place, mark) for place in range(len(opening)) for mark in separators]
    # A line counts as split by the mark that gives it most cells.
    readings.sort(key=lambda way: (way[0], -len(line_cells(opening[way[0]][1], way[1]))))
    split = [line_cells(opening[place][1], mark) for place, mark in readings]
    found = _header(path, split, needs[0]) if reading.header and kind != "lines" else None
    is_lines = kind is None and not needs[0].chosen and (found is None or len(split[found]) == 1)
    if wanted == 1 and (kind == "lines" or is_lines):
        texts = ((number, [line.rstrip("\n")]) for number, line in chain(opening, rest))
        return Table(path, ["text"], (0,), _rows(path, texts, 1, (0,)))
    if found is not None:
        (place, mark), names = readings[found], _names(split[found])
        _note_title(place, opening[place][0])
        body = delimited_rows(path, chain(opening[place + 1 :], rest), mark, len(names))
        return _under_header(path, opening[place][0], names, body, needs)

    def fit(mark: str) -> tuple[bool, bool]:
        widths = [len(line_cells(line, mark)) for _, line in opening if line.strip()]
        return widths[0] >= max(wanted, 2) and widths.count(widths[0]) > len(
            widths
        ) // 2, mark == "\t" and mark in first

    mark = max(separators, key=fit)
    width = len(line_cells(first, mark)) if any(fit(mark)) else 1
    return _without_header(path, delimited_rows(path, chain(opening, rest), mark, width), needs, reading)


def _note_title(above: int, line: int) -> None:
    if above:
        logger.warning("the header is on line %d, and what stands above it is left out", line)


def _under_header(
    path: Path, line: int, names: list[str], body: Numbered, needs: Sequence[ColumnSpec], unit: str = "line"
) -> Table:
    while names and not names[-1]:
        names = names[:-1]
    with error_location(f"{path}, {unit} {line}"):
        places = _places(names, needs)
    return Table(path, names, places, _rows(path, body, len(names), places, unit), unit)


def _without_header(
    path: Path, rows: Numbered, needs: Sequence[ColumnSpec], reading: ReadOptions, unit: str = "line"
) -> Table:
    """Columns go by their numbers. Unless the user has said so, only a first row of sentences shows that it is data."""
    first = next(rows)
    cells, wanted = _names(first[1]), sum(need.count for need in needs)
    is_data = any(len(cell.split()) >= _SENTENCE_WORDS or cell.endswith((".", "?", "!")) for cell in cells)
    if reading.header and not (is_data and len(cells) == wanted and not any(need.chosen for need in needs)):
        with error_location(f"{path}, {unit} {first[0]}"):
            try:
                _places(cells, needs)
            except InputError as error:
                raise InputError(f"{error}. If the file has no header, give --no-header") from None
    names, places = [str(number + 1) for number in range(len(cells))], list[int]()
    with error_location(str(path)):
        for need in needs:
            places += need.places(names) if need.chosen else range(len(places), len(places) + need.count)
        if max(places) >= len(names):
            raise InputError(f"{wanted} columns are needed, and the first row has {len(names)}")
    return Table(path, names, tuple(places), _rows(path, chain([first], rows), len(names), places, unit), unit)


def _rows(path: Path, rows: Numbered, width: int, places: Sequence[int], unit: str = "line") -> Iterator[Row]:
    least = max(places) + 1
    for number, cells in rows:
        if not _filled(cells):
            continue
        if (len(cells) < least and unit == "line") or _filled(cells[width:]):
            raise InputError(f"{path}, {unit} {number}: {len(cells)} cells, but the table has {width} columns")
        yield Row(number, cells[:width] + [None] * (width - len(cells)))


def _json_lines(path: Path, lines: Iterable[tuple[int, str]], needs: Sequence[ColumnSpec]) -> Table:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in (line for line in lines if line[1].strip()):
            try:
                record = json.loads(line)
                json.dumps(record, ensure_ascii=False).encode() if "\\u" in line else None
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number}: not one whole JSON object ({str(error)[:80]})") from None
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {number}: not a JSON object; JSON Lines has one on each line")
            yield number, record

    found = records()
    opening = list(islice(found, 1000))
    names = list(dict.fromkeys(key for _, record in opening for key in record))
    with error_location(f"{path}, line {opening[0][0]}"):
        places = _places(names, needs)

    def rows() -> Iterator[Row]:
        for number, record in chain(opening, found):
            if missing := [names[place] for place in places if names[place] not in record]:
                raise InputError(f"{path}, line {number}: the key {missing[0]!r} is missing")
            yield Row(number, [record.get(name) for name in names], record)

    return Table(path, names, places, rows())


def _seekable(path: Path) -> Any:
    try:
        if path.is_file() and path.suffix.lower() != ".gz":
            return path.open("rb")
        with opened(path) as file:
            return BytesIO(file.read())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _parquet(path: Path, needs: Sequence[ColumnSpec]) -> Table:
    import pyarrow.parquet

    def rows() -> Iterator[list[Any]]:
        """The names first."""
        try:
            with _seekable(path) as source, pyarrow.parquet.ParquetFile(source) as file:
                yield file.schema_arrow.names
                for batch in file.iter_batches(4096):
                    yield from map(list, zip(*(column.to_pylist() for column in batch.columns), strict=True))
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file: {error}") from None

    found = rows()
    names = next(found)
    with error_location(str(path)):
        places = _places(names, needs)
    return Table(path, names, places, _rows(path, enumerate(found, 1), len(names), places, "row"), "row")


def _workbook(path: Path, needs: Sequence[ColumnSpec], reading: ReadOptions) -> Table:
    rows = (row for row in _sheet_rows(path, reading.sheet) if _filled(row[1]))
    if not (opening := list(islice(rows, HEADER_WITHIN))):
        raise InputError(f"{path} is empty")
    found = _header(path, [cells for _, cells in opening], needs[0]) if reading.header else None
    if found is None:
        return _without_header(path, chain(opening, rows), needs, reading, "row")
    number, cells = opening[found]
    _note_title(found, number)
    return _under_header(path, number, _names(cells), chain(opening[found + 1 :], rows), needs, "row")


def _sheet_rows(path: Path, name: str | None) -> Numbered:
    import openpyxl

    try:
        with _seekable(path) as source:
            sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(source, True, data_only=True).worksheets}
            if name is not None and name not in sheets:
                raise InputError(f"{path} has no sheet {name!r}: it has {', '.join(map(repr, sheets))}")
            sheet = sheets[name or next(iter(sheets))]
            if name is None and len(sheets) > 1:
                logger.warning("reading the sheet %r alone; --sheet chooses another", sheet.title)
            sheet.reset_dimensions()  # Many programs state the size wrongly.
            yield from enumerate(map(list, sheet.iter_rows(values_only=True)), 1)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{path} is not a whole xlsx file: {error}") from None
