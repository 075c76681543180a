"""A table's rows with added columns, as aligned text, CSV, TSV or JSON Lines."""

import csv
import gzip
import json
import logging
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.storage import atomic_write
from jaxgraph_sts.io.tables import Row, Table

logger = logging.getLogger(__name__)

FORMATS = ("table", "csv", "tsv", "jsonl")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WIDEST = 60
Results = Iterable[tuple[Row, Sequence[Any]]]


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if runs and not _NUMBER.fullmatch(cell) else cell


def cell_text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def printable(cell: Any) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], cell_text(cell))


def output_format(chosen: str | None, path: Path | None) -> str:
    """Checks the path too, so that no long job ends in an error that was known at its start."""
    if path is None:
        return chosen or ("table" if sys.stdout.isatty() else "csv")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder is missing'}")
    if suffix in ("xlsx", "xls", "parquet"):
        raise InputError(f"cannot write {path}: name a .csv, .tsv or .jsonl file")
    return chosen or {"tsv": "tsv", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}.get(suffix, "csv")


def write_table(table: Table, added: Sequence[str], results: Results, kind: str, path: Path | None) -> None:
    """To standard output as the rows come, or to a file whole or not at all."""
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
            writer = csv.writer(file, delimiter="," if kind == "csv" else "\t")
            writer.writerows([as_text(cell_text(cell)) for cell in row] for row in rows)


def record_of(table: Table, row: Row) -> dict[str, Any]:
    """Fit for JSON: a date, for one, becomes text."""
    record = dict(zip(_distinct(table.names), row.cells, strict=True)) if row.record is None else row.record
    return json.loads(json.dumps(record, default=str), parse_constant=lambda _: None)


def aligned(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """The first rows set the widths. A longer cell is never cut."""
    texts = ([printable(cell) for cell in row] for row in rows)
    opening = list(islice(texts, 100))
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*opening, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in chain(opening, texts))


def _distinct(names: Sequence[str]) -> list[str]:
    made: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in count(2))
        made.append(next(other for other in numbered if other not in (*names, *made)) if name in made else name)
    return made


def _json_line(table: Table, names: list[str], row: Row, values: Sequence[Any]) -> str:
    added = dict(zip(names[len(table.names) :], values, strict=True))
    if row.record is not None and (clash := added.keys() & row.record.keys()):
        raise InputError(f"{table.where(row)}: the key {min(clash)!r} would be overwritten")
    cells = (None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in row.cells)
    own = dict(zip(names, cells, strict=False)) if row.record is None else row.record
    return json.dumps(own | added, ensure_ascii=False, default=str) + "\n"


def _flat(table: Table, results: Results) -> Iterator[list[Any]]:
    for row, values in results:
        if row.record and (new := row.record.keys() - table.names):
            raise InputError(f"{table.where(row)}: the first rows lack the key {min(new)!r}, so give --format jsonl")
        yield [*row.cells, *values]


@contextmanager
def _destination(path: Path | None, *, marked: bool) -> Iterator[TextIO]:
    """A `marked` file that is not all ASCII gets a byte-order mark, without which spreadsheets misread it."""
    if path is None:
        yield sys.stdout
    elif path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="") as pipe:
            yield pipe
    else:
        with TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as draft:
            yield draft
            draft.seek(0)
            is_ascii = all(line.isascii() for line in draft)
            draft.seek(0)
            opener = gzip.open if path.suffix.lower() == ".gz" else open
            encoding = "utf-8-sig" if marked and not is_ascii else "utf-8"
            with atomic_write(path.resolve()) as partial, opener(partial, "wt", encoding=encoding, newline="") as file:
                file.writelines(draft)
