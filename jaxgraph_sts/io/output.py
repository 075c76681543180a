"""A table's rows with added columns, in the form of their own file or in another."""

import codecs
import gzip
import io
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, cast

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.cells import Results, Row, cell_text, json_text, json_value
from jaxgraph_sts.io.delimited import Layout
from jaxgraph_sts.io.files import BinaryFile, format_suffix
from jaxgraph_sts.io.json_records import Document, rewritten_lines
from jaxgraph_sts.io.parquet import rewrite_parquet, write_parquet
from jaxgraph_sts.io.storage import atomic_file, check_writable
from jaxgraph_sts.io.tables import Table
from jaxgraph_sts.io.workbooks import Sheet, check_fits, new_workbook

logger = logging.getLogger(__name__)

FORMATS = ("table", "csv", "tsv", "jsonl")
SAME_FORMAT = "own"
"""The format of the file that was read, in that file's form."""
_BY_SUFFIX = {"tsv": "tsv", "tab": "tsv", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}
_BINARY = ("xlsx", "parquet")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WIDEST = 60


def printable(cell: Any) -> str:
    """The cell on one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], cell_text(cell))


def output_format(chosen: str | None, path: Path | None, source: Path | None = None) -> str:
    """The format to write for the file `source`. It checks the path too, so that no long job ends in that error."""
    if path is None:
        return chosen or ("table" if sys.stdout.isatty() else "csv")
    check_destination(path)
    if (suffix := format_suffix(path)) and not chosen and source and format_suffix(source) == suffix:
        return SAME_FORMAT
    if suffix in ("xls", "xlsm", "ods", "numbers"):
        raise InputError(f"cannot write {path}: name a .csv, .tsv, .jsonl, .xlsx or .parquet file")
    if chosen and suffix in _BINARY:
        raise InputError(f"cannot write {path} as --format {chosen}: give one of the two")
    return chosen or (suffix if suffix in _BINARY else _BY_SUFFIX.get(suffix, "csv"))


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
    _write_lines(path, [text], "utf-8")


def writable(table: Table, added: Sequence[str], kind: str) -> Iterator[Row]:
    """The table's rows. One that this format could not hold is refused now, and not once the work is done."""
    ours = {*_distinct([*table.names, *added])[len(table.names) :]}
    for number, row in enumerate(table.rows, 1):
        _check(table, row, number, ours, kind)
        yield row


def write_table(table: Table, added: Sequence[str], results: Results, kind: str, path: Path | None) -> None:
    """Writes the rows with their added columns: to standard output as they come, or to a file whole or not at all."""
    names = _distinct([*table.names, *added])
    if (ours := names[len(table.names) :]) != list(added):
        logger.warning("the input has such a column already, so the new ones are %s", ", ".join(ours))

    def checked(results: Results) -> Results:
        for number, (row, values) in enumerate(results, 1):
            _check(table, row, number, {*ours}, kind)
            yield row, values

    results, form = checked(results), table.form
    rows = ([*row.cells, *values] for row, values in results)
    if path and (table.kind if kind == SAME_FORMAT else kind) in _BINARY:
        with _destination(path) as file:
            if isinstance(form, Sheet) and kind != "parquet":
                file.write(form.rewritten(ours, results, macros=format_suffix(path) == "xlsm"))
            elif isinstance(form, BinaryFile) and kind != "xlsx":
                rewrite_parquet(file, form, ours, results)
            elif kind == "xlsx":
                file.write(new_workbook(chain([[*table.names, *ours]], rows)))
            else:
                write_parquet(file, names, rows, all_text=len(table.names) * (table.kind in ("csv", "lines")))
    elif kind == SAME_FORMAT and (lines := _source_lines(table, ours, results)):
        _write_lines(path, chain([table.mark], lines), table.encoding)
    elif kind == "jsonl":
        _write_lines(path, (_json_line(table, names, row, values) for row, values in results), "utf-8")
    elif kind == "table":
        _write_lines(path, aligned(chain([[*table.names, *ours]], rows)), "utf-8")
    else:
        if path is None and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(newline="")  # The rows have their own endings, which Windows would double.
        is_tabbed = kind == "tsv" or (kind == SAME_FORMAT and _BY_SUFFIX.get(format_suffix(table.path)) == "tsv")
        layout = Layout("\t" if is_tabbed else ",", Row(0, table.names))
        _write_lines(path, layout.lines(ours, results, as_typed=False), None)


def records_of(table: Table, rows: Iterable[Row]) -> list[dict[str, Any]]:
    """Each row as an object that is fit for JSON."""
    names = _distinct(table.names)
    return [json_value(row.record or dict(zip(names, row.cells, strict=True))) for row in rows]


def aligned(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """The rows as lines of aligned text. The first rows set the widths, and a longer cell is never cut."""
    texts = ([printable(cell) for cell in row] for row in rows)
    opening = list(islice(texts, 100))
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*opening, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in chain(opening, texts))


def _source_lines(table: Table, added: Sequence[str], results: Results) -> Iterable[str] | None:
    """The text of the table's own file with these rows. A file of plain lines has no form for added columns."""
    if isinstance(table.form, Layout):
        return table.form.lines(added, results, as_typed=True)
    if isinstance(table.form, Document):
        return [table.form.rewritten(added, results, table.encoding)]
    if table.kind == "jsonl":
        return rewritten_lines(added, results)
    return None if added else (row.typed for row, _ in results)


def _check(table: Table, row: Row, number: int, added: set[str], kind: str) -> None:
    """Refuses the output's row of that number, if the format could not hold it."""
    if row.record and kind in ("jsonl", SAME_FORMAT):
        if clash := added & row.record.keys():
            raise InputError(f"{table.where(row)}: the key {min(clash)!r} would be overwritten")
    elif row.record and (new := row.record.keys() - table.names):
        raise InputError(f"{table.where(row)}: the first rows lack the key {min(new)!r}, so give --format jsonl")
    elif kind in ("csv", "tsv") and any(isinstance(cell, str) and "\0" in cell for cell in row.cells):
        raise InputError(f"{table.where(row)}: a cell holds a NUL, which ends a text file: give --format jsonl")
    elif kind == "xlsx":
        with error_location(table.where(row)):
            check_fits(number, row.cells)


def _distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number after each that has come before."""
    taken, numbers, made = set(names), dict[str, Iterator[int]](), []
    for name in names:
        if name in numbers:
            taken.add(name := next(other for number in numbers[name] if (other := f"{name}_{number}") not in taken))
        numbers[name] = count(2)
        made.append(name)
    return made


def _json_line(table: Table, names: list[str], row: Row, values: Sequence[Any]) -> str:
    added = dict(zip(names[len(table.names) :], values, strict=True))
    return json_text((row.record or dict(zip(names, row.cells, strict=False))) | added) + "\n"


def _write_lines(path: Path | None, lines: Iterable[str], encoding: str | None) -> None:
    """With no `encoding`, a file that is not all ASCII gets the byte-order mark that spreadsheets need."""
    if path is None:
        sys.stdout.writelines(lines)
    elif encoding or _is_pipe(path):
        with _destination(path) as file:
            file.writelines(codecs.iterencode(lines, encoding or "utf-8"))
    else:
        with TemporaryFile("w+", encoding="utf-8", newline="", dir=path.resolve().parent) as draft:
            draft.writelines(lines)
            draft.seek(0)
            is_ascii = all(line.isascii() for line in draft)
            draft.seek(0)
            _write_lines(path, draft, "utf-8" if is_ascii else "utf-8-sig")


def _is_pipe(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextmanager
def _destination(path: Path) -> Iterator[BinaryIO]:
    """The file to write to, which is gzipped if its name says so."""
    with (
        path.open("wb") if _is_pipe(path) else atomic_file(path.resolve()) as file,
        gzip.open(file, "wb") if path.suffix.lower() == ".gz" else nullcontext(file) as sink,
    ):
        yield cast(BinaryIO, sink)
