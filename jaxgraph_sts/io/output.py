"""A table's rows with added columns, as aligned text, CSV, TSV or JSON Lines."""

import codecs
import csv
import gzip
import io
import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.delimited import SEPARATORS
from jaxgraph_sts.io.files import format_suffix
from jaxgraph_sts.io.storage import atomic_file, check_writable
from jaxgraph_sts.io.tables import Row, Table

logger = logging.getLogger(__name__)

FORMATS = ("table", "csv", "tsv", "jsonl")
_BY_SUFFIX = {"tsv": "tsv", "tab": "tsv", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}
# Neither can call a function or name a cell, so both may start with a sign.
_CURRENCY = "[$€£¥₹]"
_AMOUNT = re.compile(
    rf"[+-] ?{_CURRENCY}? ?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][+-]?\d+)?(?:%|{_CURRENCY}|(?<= )[A-Z]{{3}})?"
)
_PHONE_NUMBER = re.compile(r"\+(?=(?:\D*\d){7})[\d(][\d ()./-]*")
# A reader trims these spaces, and could take a cell's further lines for rows.
_NEEDS_QUOTED_ROW = re.compile(r"^[ \ufeff]|[\r\n]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WIDEST = 60
Results = Iterable[tuple[Row, Sequence[Any]]]


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would run it as a formula."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if runs and not (_AMOUNT.fullmatch(cell) or _PHONE_NUMBER.fullmatch(cell)) else cell


def cell_text(cell: Any) -> str:
    """Any cell as text. A list or an object becomes JSON."""
    if isinstance(cell, list | dict):
        return _json(cell)
    return "" if cell is None else str(cell)


def printable(cell: Any) -> str:
    """The cell on one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], cell_text(cell))


def output_format(chosen: str | None, path: Path | None) -> str:
    """The format to write. It checks the path too, so that no long job ends in an error that was known before."""
    if path is None:
        return chosen or ("table" if sys.stdout.isatty() else "csv")
    check_destination(path)
    if (suffix := format_suffix(path)) in ("xlsx", "xls", "parquet"):
        raise InputError(f"cannot write {path}: name a .csv, .tsv or .jsonl file")
    return chosen or _BY_SUFFIX.get(suffix, "csv")


def check_destination(path: Path, *, apart_from: Iterable[Path | None] = ()) -> None:
    """Refuses a file that could not be written, or that is one of the command's other files."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder is missing'}")
    if any(other and other.resolve() == path.resolve() for other in apart_from):
        raise InputError(f"cannot write {path}: the command also reads or writes that file")
    if not path.exists() or path.is_file():
        check_writable(path.resolve().parent)


def write_text(path: Path, text: str) -> None:
    """Writes a file in UTF-8, whole or not at all."""
    with _destination(path, marked=False) as file:
        file.write(text)


def write_table(table: Table, added: Sequence[str], results: Results, kind: str, path: Path | None) -> None:
    """Writes the rows with their added columns: to standard output as they come, or to a file whole or not at all."""
    names = _distinct([*table.names, *added])
    if (ours := names[len(table.names) :]) != list(added):
        logger.warning("the input has such a column already, so the new ones are %s", ", ".join(ours))
    with _destination(path, marked=kind in ("csv", "tsv")) as file:
        if kind == "jsonl":
            file.writelines(_json_line(table, names, row, values) for row, values in results)
            return
        rows = chain([[*table.names, *ours]], _flat(table, results))
        if kind == "table":
            file.writelines(aligned(rows))
        else:
            _write_delimited(file, rows, "," if kind == "csv" else "\t")


def records_of(table: Table, rows: Iterable[Row]) -> list[dict[str, Any]]:
    """Each row as an object that is fit for JSON: a date, for one, becomes text."""
    names = _distinct(table.names)
    return [json.loads(_json(row.record or dict(zip(names, row.cells, strict=True)))) for row in rows]


def aligned(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """The rows as lines of aligned text. The first rows set the widths, and a longer cell is never cut."""
    texts = ([printable(cell) for cell in row] for row in rows)
    opening = list(islice(texts, 100))
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*opening, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in chain(opening, texts))


def _write_delimited(file: TextIO, rows: Iterable[Sequence[Any]], separator: str) -> None:
    """A row that a reader could mistake has all its cells quoted."""
    minimal, quoted = (csv.writer(file, delimiter=separator, quoting=x) for x in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    for number, row in enumerate(rows):
        cells = [as_text(cell_text(cell)) for cell in row]
        if "\0" in (joined := "".join(cells)):
            raise InputError(
                f"row {number} of the output would hold a NUL, which ends a text file: give --format jsonl"
            )
        hides_separator = not number and any(mark in joined for mark in SEPARATORS)
        (quoted if hides_separator or any(map(_NEEDS_QUOTED_ROW.search, cells)) else minimal).writerow(cells)


def _distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number after each that has come before."""
    taken, numbers, made = set(names), dict[str, Iterator[int]](), []
    for name in names:
        if name in numbers:
            taken.add(name := next(other for number in numbers[name] if (other := f"{name}_{number}") not in taken))
        numbers[name] = count(2)
        made.append(name)
    return made


def _json(value: Any) -> str:
    """JSON has no NaN and no infinity, so they become null."""
    try:
        return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False)
    except ValueError:
        return _json(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def _json_line(table: Table, names: list[str], row: Row, values: Sequence[Any]) -> str:
    added = dict(zip(names[len(table.names) :], values, strict=True))
    if row.record is not None and (clash := added.keys() & row.record.keys()):
        raise InputError(f"{table.where(row)}: the key {min(clash)!r} would be overwritten")
    return _json((row.record or dict(zip(names, row.cells, strict=False))) | added) + "\n"


def _flat(table: Table, results: Results) -> Iterator[list[Any]]:
    for row, values in results:
        if row.record and (new := row.record.keys() - table.names):
            raise InputError(f"{table.where(row)}: the first rows lack the key {min(new)!r}, so give --format jsonl")
        yield [*row.cells, *values]


@contextmanager
def _destination(path: Path | None, *, marked: bool) -> Iterator[TextIO]:
    """The file to write to. A `marked` one that is not all ASCII gets the byte-order mark that spreadsheets need."""
    if path is None:
        if marked and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(newline="")  # The rows have their own endings, which Windows would double.
        yield sys.stdout
    elif path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="") as pipe:
            yield pipe
    else:
        with TemporaryFile("w+", encoding="utf-8", newline="", dir=path.resolve().parent) as draft:
            yield draft
            draft.seek(0)
            is_ascii = all(line.isascii() for line in draft)
            draft.seek(0)
            encoding = "utf-8-sig" if marked and not is_ascii else "utf-8"
            packed = path.suffix.lower() == ".gz"
            with atomic_file(path.resolve()) as file, gzip.open(file, "wb") if packed else nullcontext(file) as sink:
                sink.writelines(codecs.iterencode(draft, encoding))
