"""The one reader of users' files: delimited text, plain lines, JSON, Parquet and xlsx."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import accumulate, chain, dropwhile, islice, takewhile, tee
from pathlib import Path

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.cells import Row
from jaxgraph_sts.io.columns import ColumnSpec, alternative_columns
from jaxgraph_sts.io.delimited import SEPARATORS, Layout, MalformedRowError, delimited_rows, sniff, unshifted
from jaxgraph_sts.io.files import MAX_LINE, BinaryFile, Lines, ReadOptions, TextFile, format_suffix, split_ending
from jaxgraph_sts.io.headers import HEADER_WITHIN, filled, header_among, is_sentence, names_in, note_title, trimmed
from jaxgraph_sts.io.json_records import MAX_DOCUMENT, Document, arrays_in, line_rows, whole_document
from jaxgraph_sts.io.parquet import parquet_rows
from jaxgraph_sts.io.spreadsheets import Formula, sheet_rows
from jaxgraph_sts.io.workbooks import Sheet

FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx", "lines")
_BY_SUFFIX = {name: name for name in FORMATS} | {"tab": "tsv", "ndjson": "jsonl", "json": "jsonl", "xlsm": "xlsx"}
_STARTS_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_RECORDS_FOR_NAMES = 1000
_ROWS_FOR_DOUBTS = 100
_LINE_BREAK = re.compile(r"\r\n?|\n")
_HEADER_FLAGS = "If the header is further down, give --header-line; if there is none, --no-header"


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
    kind: str = "csv"
    """One of `FORMATS`, where "csv" stands for any separator."""
    form: Layout | Document | Sheet | BinaryFile | None = None
    """What it takes, beside the rows, to write the file again as it was."""
    encoding: str = "utf-8"
    mark: str = ""
    """The byte-order mark, if it has one."""

    def where(self, row: Row) -> str:
        """The file and the row's place in it, for a message."""
        return f"{self.path}, {self.unit} {row.line}"

    def what_is_read(self) -> str:
        """The needed columns, for a message."""
        names = ", ".join(repr(self.names[place]) for place in self.places)
        return "each line" if self.kind == "lines" else f"the column{'s' * (len(self.places) > 1)} {names}"


def read_table(path: Path, needs: Sequence[ColumnSpec], options: ReadOptions) -> Table:
    """Opens a file that must have the columns `needs`, of which the first holds the texts."""
    table = _opened(path, needs, options)
    others = [place for place in range(len(table.names)) if place not in table.places]
    if needs[0].chosen or not options.header or not others:
        return table
    opening = list(islice(table.rows, _ROWS_FOR_DOUBTS))
    for place in table.places[: needs[0].count]:
        if alternatives := alternative_columns(table.names, place, others, opening):
            names = " or ".join(repr(table.names[column]) for column in (place, *alternatives[:5]))
            raise InputError(f"{path}: {needs[0].what} could be in {names}: choose with {needs[0].flag}")
    return replace(table, rows=chain(opening, table.rows))


def spreadsheet_numbers(table: Table, rows: Sequence[Row]) -> list[int]:
    """The numbers that a spreadsheet shows for all of a table's rows. There, a cell's line breaks start no row."""
    if not isinstance(table.form, Layout):
        return [row.line for row in rows]
    breaks = accumulate(map(_line_breaks, (table.form.header or Row(0, []), *rows)))
    return [row.line - extra for row, extra in zip(rows, breaks, strict=False)]


def _line_breaks(row: Row) -> int:
    return len(_LINE_BREAK.findall("\0".join(filter(None, row.cells))))


def _opened(path: Path, needs: Sequence[ColumnSpec], options: ReadOptions) -> Table:
    suffix = format_suffix(path)
    if suffix in ("xls", "ods", "numbers") and not options.format:
        raise InputError(f"{path} is in a format that is not read: save it as xlsx or CSV")
    kind = options.format or _BY_SUFFIX.get(suffix)
    if kind == "parquet":
        names = next(cells := parquet_rows(source := BinaryFile(path)))
        table = _under_header(path, str(path), names, (Row(*row) for row in enumerate(cells, 1)), needs)
        return replace(table, kind=kind, form=source)
    if kind == "xlsx":
        return _workbook(path, needs, options)
    file = TextFile(path, options.encoding, keep_endings=True, limit=MAX_DOCUMENT if suffix == "json" else MAX_LINE)
    everything, rest = tee(file)
    first = options.header_line or 0
    lines: Lines = dropwhile(lambda line: line[0] < first or not line[1].strip(f"{SEPARATORS} \r\n"), rest)
    if not (opening := list(islice(lines, 3))):
        raise InputError(f"{path} is empty")
    above = "".join(line for _, line in islice(everything, opening[0][0] - 1))
    start, lines = "".join(line for _, line in opening), chain(opening, lines)
    if kind == "jsonl" or (kind is None and _STARTS_JSON.match(start)):
        table = _json(path, lines, needs, options)
    else:
        table = _delimited(path, kind, above, lines, needs, options)
    return replace(table, encoding=file.encoding, mark=file.mark)


def _delimited(
    path: Path, kind: str | None, above: str, source: Lines, needs: Sequence[ColumnSpec], options: ReadOptions
) -> Table:
    (lines,), needed = tee(source, 1), sum(need.count for need in needs)
    seeking = replace(options, header=False, header_line=None) if kind == "lines" else options
    mark, header, width = sniff(path, lines, {"csv": ",", "tsv": "\t"}.get(kind or ""), needs[0], needed, seeking)
    has_columns = needs[0].chosen or options.header_line or (header and width > 1)
    if needed == 1 and (kind == "lines" or not (kind or has_columns)):
        texts = (Row(number, [line.rstrip("\r\n")], typed=line) for number, line in lines)
        return Table(path, ["text"], (0,), _rows(path, texts, ["text"], (0,)), kind="lines")
    newline = split_ending(next(copy(lines))[1])[1] or "\n"
    if not header:
        table = _without_header(path, _body(path, lines, mark, (width, width), options), needs, options)
        return replace(table, form=Layout(mark, None, newline))
    above += "".join(line for _, line in takewhile(lambda line: line[0] < header.line, copy(lines)))
    names, where, end = trimmed(header.cells), f"{path}, line {header.line}", header.line + _line_breaks(header)
    places = _places(where, names, needs)
    widths = max(places) + 1, len(names) if len(names) > 1 else width
    body = _body(path, (line for line in lines if line[0] > end), mark, widths, options)
    rows = _rows(path, unshifted(path, body, width, mark, ids=0 not in places), names, places)
    return Table(path, names, places, rows, form=Layout(mark, _fitted(header, len(names)), newline, above))


def _body(path: Path, lines: Lines, mark: str, widths: tuple[int, int], options: ReadOptions) -> Iterator[Row]:
    try:
        yield from delimited_rows(path, lines, mark, widths, options.quotes)
    except MalformedRowError as error:
        raise InputError(f"{error}. If quotes are ordinary characters in this file, give --quotes text") from None


def _workbook(path: Path, needs: Sequence[ColumnSpec], options: ReadOptions) -> Table:
    source, first = BinaryFile(path), options.header_line or 0
    rows = (row for row in sheet_rows(source, options.sheet) if row.line >= first and filled(row.cells))
    if not (opening := list(islice(rows, HEADER_WITHIN))):
        raise InputError(f"{path} is empty")
    width = max(len(row.cells) for row in opening)  # A sheet leaves out the empty cells at a row's end.
    if header := header_among([_fitted(row, width) for row in opening], needs[0], options):
        note_title(header, opening[0])
        body = (row for row in chain(opening, rows) if row.line > header.line)
        table = _under_header(path, f"{path}, row {header.line}", trimmed(header.cells), body, needs)
    else:
        table = _without_header(path, chain(opening, rows), needs, options, "row")
    return replace(
        table, kind="xlsx", form=Sheet(source, options.sheet, header.line if header else 0, len(table.names))
    )


def _places(where: str, names: Sequence[str], needs: Sequence[ColumnSpec]) -> tuple[int, ...]:
    with error_location(where):
        return tuple(place for need in needs for place in need.places(names))


def _under_header(path: Path, where: str, names: list[str], body: Iterator[Row], needs: Sequence[ColumnSpec]) -> Table:
    places = _places(where, names, needs)
    return Table(path, names, places, _rows(path, body, names, places, "row"), "row")


def _without_header(
    path: Path, rows: Iterator[Row], needs: Sequence[ColumnSpec], options: ReadOptions, unit: str = "line"
) -> Table:
    """A table whose columns go by number. Unless a flag says so, only a first row of sentences shows it is data."""
    opening = list(islice(rows, HEADER_WITHIN))
    cells, wanted = names_in(opening[0].cells), sum(need.count for need in needs)
    is_data = any(map(is_sentence, cells)) and len(cells) == wanted and not any(need.chosen for need in needs)
    has_names = (names_in(row) for _, row, *_ in opening if len(row) > 1 and not any(map(is_sentence, names_in(row))))
    if options.header and (options.header_line or not is_data or any(map(needs[0].is_named_in, has_names))):
        where = f"{path}, {unit} {opening[0].line}"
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
    rows = unshifted(path, chain(opening, rows), len(names)) if unit == "line" else chain(opening, rows)
    return Table(path, names, tuple(places), _rows(path, rows, names, places, unit), unit)


def _rows(
    path: Path, rows: Iterator[Row], names: list[str], places: Sequence[int], unit: str = "line"
) -> Iterator[Row]:
    least, width = max(places) + 1, len(names)
    for row in rows:
        number, cells, *_ = row
        if not filled(cells):
            continue
        if (len(cells) < least and unit == "line") or filled(cells[width:]):
            raise InputError(f"{path}, {unit} {number}: {len(cells)} cells, but the table has {width} columns")
        row = _fitted(row, width)
        if unsaved := [names[place] for place in places if isinstance(row.cells[place], Formula)]:
            raise InputError(
                f"{path}, {unit} {number}: {unsaved[0]!r} holds a formula with no saved value. "
                "Open the file in a spreadsheet program, and save it there"
            )
        yield row


def _fitted(row: Row, width: int) -> Row:
    """The row with just so many cells."""
    return row if len(row.cells) == width else Row(row.line, (row.cells + [None] * width)[:width])


def _json(path: Path, source: Lines, needs: Sequence[ColumnSpec], options: ReadOptions) -> Table:
    (lines,) = tee(source, 1)
    first, *more = islice((line.strip() for _, line in copy(lines) if line.strip()), 2)
    if more and not first.startswith("[") and not first.endswith(("{", "[", ",", ":")):
        return _of_records(path, line_rows(path, lines), needs, "line")
    number = next(copy(lines))[0]
    text, value = whole_document(path, lines)
    if (array := _array_in(path, value, needs[0], options)) is None:
        return _of_records(path, line_rows(path, [(number, text)]), needs, "line")
    document = Document(text, value, array)
    return replace(_of_records(path, document.rows(path), needs, "item"), form=document)


def _array_in(path: Path, value: object, texts: ColumnSpec, options: ReadOptions) -> list | None:
    """The array that holds a JSON document's rows, or None if the document is itself the one row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    arrays = arrays_in(value)
    named = [key for key, array in arrays.items() if texts.is_named_in([*array[0]])]
    # One object that has the needed keys is a row, unless the file's ending or an array with such keys says otherwise.
    ending = options.format or format_suffix(path)
    could_be_row = ending in ("jsonl", "ndjson") or not (named or ending == "json")
    if could_be_row and options.sheet is None and texts.is_named_in([*value]):
        return None
    keys = (named or [*arrays]) if options.sheet is None else [options.sheet]
    if len(keys) > 1 or not arrays.keys() >= {*keys}:
        raise InputError(f"{path} has the arrays {', '.join(map(repr, arrays)) or 'none'}: choose with --sheet")
    return arrays[keys[0]] if keys else None


def _of_records(path: Path, records: Iterator[Row], needs: Sequence[ColumnSpec], unit: str) -> Table:
    if not (opening := list(islice(records, _RECORDS_FOR_NAMES))):
        raise InputError(f"{path} is empty")
    names = list(dict.fromkeys(key for row in opening for key in row.record or ()))
    places = _places(f"{path}, {unit} {opening[0].line}", names, needs)
    required = [names[place] for need in needs if not need.may_be_absent for place in need.places(names)]

    def rows() -> Iterator[Row]:
        for row in chain(opening, records):
            record = row.record or {}
            if missing := [name for name in required if name not in record]:
                raise InputError(f"{path}, {unit} {row.line}: the key {missing[0]!r} is missing")
            yield row._replace(cells=[record.get(name) for name in names])

    return Table(path, names, places, rows(), unit, "jsonl")
