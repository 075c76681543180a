"""One reader for each publisher's format. A reader yields None for a row that the publisher left unusable."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.columns import named_columns
from jaxgraph_sts.io.delimited import SEPARATORS, Lines, delimited_rows
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.io.headers import HEADER_WITHIN, filled
from jaxgraph_sts.io.labels import label_value
from jaxgraph_sts.tasks import DUPLICATE, NLI, ONE_TO_FIVE, ZERO_TO_FIVE, Task

PairRows = Iterator[Pair | None]
Rows = Iterator[tuple[str, list[str]]]
"""Each row's file and line, for messages, and its fields."""
# How a spreadsheet saves a tab-separated cell that holds quotes.
_ESCAPED_CELL = re.compile(r'"([^"]*(?:""[^"]*)+)"')


def read_sick(path: Path) -> PairRows:
    """SICK's pairs, each with its relatedness score and its entailment class."""
    for where, fields in read_rows(path, ("sentence_A", "sentence_B", "relatedness_score", "entailment_judgment")):
        yield _pair(where, ONE_TO_FIVE, *fields)


def read_sample(path: Path, split: str) -> PairRows:
    """The pairs of one split of the bundled sample."""
    for where, (part, *fields) in read_rows(path, ("split", "sentence_a", "sentence_b", "score", "entailment")):
        if part == split:
            yield _pair(where, ONE_TO_FIVE, *fields)


def read_stsb(path: Path, origin: str | None = None) -> PairRows:
    """STS Benchmark's pairs: all of them, or those that came from the corpus `origin`."""
    for where, (_, corpus, _, _, score, a, b) in read_headerless_rows(path, (7, 9)):
        if origin is None or corpus.lower() == origin.lower():
            yield _pair(where, ZERO_TO_FIVE, a, b, score)


def read_snli(path: Path) -> PairRows:
    """SNLI's pairs, with their Penn trees where the file has them."""
    for line, text in read_lines(path):
        if not text.strip():
            continue
        where = f"{path}, line {line}"
        try:
            row = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: not JSON ({getattr(error, 'msg', 'nested too deeply')})") from None
        label, a, b = (_text_field(row, key, where) for key in ("gold_label", "sentence1", "sentence2"))
        if label == "-":  # The annotators did not agree.
            yield None
            continue
        parses = "sentence1_parse", "sentence2_parse"
        trees = [_text_field(row, key, where) if row.get(key) else None for key in parses]
        yield _pair(where, NLI, a, b, label, label, trees=trees)


def read_quora(path: Path) -> PairRows:
    """The pairs of Quora's own file, which has a header and a few empty questions."""
    for where, fields in read_rows(path, ("question1", "question2", "is_duplicate"), quoted=True):
        yield _pair(where, DUPLICATE, *fields, skip_empty=True)


def read_quora_split(path: Path) -> PairRows:
    """The pairs of a Quora dev or test file, which has three columns and no header."""
    for where, fields in read_headerless_rows(path, (3,)):
        yield _pair(where, DUPLICATE, *fields)


def read_paws(path: Path) -> PairRows:
    for where, fields in read_rows(path, ("sentence1", "sentence2", "label")):
        yield _pair(where, DUPLICATE, *fields)


def read_mrpc(path: Path) -> PairRows:
    for where, fields in read_rows(path, ("#1 String", "#2 String", "Quality")):
        yield _pair(where, DUPLICATE, *fields)


def _pair(
    where: str,
    task: Task,
    a: str,
    b: str,
    label: str,
    judgment: str | None = None,
    *,
    trees: Sequence[str | None] = (None, None),
    skip_empty: bool = False,
) -> Pair | None:
    """A row's pair. `label` is the task's, and `judgment` names an NLI class."""
    with error_location(where):
        value = label_value(label, task.name, (task.values[0], task.values[-1]))
        entailment = None if judgment is None else int(label_value(judgment, NLI.name))
    if not (a and b):
        if skip_empty:
            return None
        raise InputError(f"{where}: the {'second' if a else 'first'} sentence is empty")
    return Pair(Sentence(a, trees[0]), Sentence(b, trees[1]), value if task.graded else int(value), where, entailment)


def _text_field(row: object, key: str, where: str) -> str:
    value = row.get(key) if isinstance(row, dict) else None
    if not isinstance(value, str):
        raise InputError(f"{where}: the field {key} is missing or is not text")
    return value.strip()


def read_rows(path: Path, columns: tuple[str, ...], *, quoted: bool = False) -> Rows:
    """The named columns of each row under the header.

    The header is the first line that names them all, in any case and order, and it settles the separator. Tabs go
    without quoting unless `quoted` is set or the header itself is quoted, since sentences hold unbalanced quotes.
    """
    lines, wanted = read_lines(path), named_columns(columns)
    for header_line, line in islice(lines, HEADER_WITHIN):
        for separator in SEPARATORS:
            with error_location(f"{path}, line {header_line}"):
                choices = wanted.choices(names := line.split(separator))
            if not choices:
                continue
            for where, row in _filled_rows(path, lines, separator, len(names), quoted or '"' in line):
                if len(row) <= max(choices[0]) or filled(row[len(names) :]):
                    raise InputError(f"{where}: {len(row)} fields, but the header has {len(names)}")
                yield where, [row[index].strip() for index in choices[0]]
            return
    raise InputError(f"{path}: no header with the columns {', '.join(columns)} in the first {HEADER_WITHIN} lines")


def read_headerless_rows(path: Path, sizes: tuple[int, ...]) -> Rows:
    """The first `sizes[0]` fields of each row. A row has one of `sizes` fields.

    The first row settles the separator, and turns quoting on if its first field is quoted as a whole.
    """
    lines = dropwhile(lambda line: not line[1].strip(f"{SEPARATORS} \n"), read_lines(path))
    for first in islice(lines, 1):
        separator = next((mark for mark in "\t;|," if first[1].count(mark) >= sizes[0] - 1), "\t")
        quoted = bool(re.match(r'"(?:[^"\t]|"")*"\t.*"', first[1]))
        if separator != "\t":
            sizes = sizes[:1]  # Further fields could as well be the parts of an unquoted sentence.
        for where, row in _filled_rows(path, chain([first], lines), separator, sizes[0], quoted):
            while len(row) > sizes[0] and len(row) not in sizes and not row[-1].strip():
                row.pop()
            if len(row) not in sizes:
                raise InputError(f"{where}: expected {sizes[0]} fields, found {len(row)}")
            yield where, [field.strip() for field in row[: sizes[0]]]


def _filled_rows(path: Path, lines: Lines, separator: str, width: int, quoted: bool) -> Rows:
    plain = separator == "\t" and not quoted
    for number, row, *_ in delimited_rows(path, lines, separator, (width, width), "text" if plain else "csv"):
        where = f"{path}, line {number}"
        if any(field.count(separator) >= width - 1 for field in row if "\n" in field):
            raise InputError(f"{where}: a quote opens here, and swallows the rows that follow")
        if filled(row):
            yield where, [_unescaped(field) if plain and '""' in field else field for field in row]


def _unescaped(field: str) -> str:
    match = _ESCAPED_CELL.fullmatch(field.lstrip(" "))
    return match[1].replace('""', '"') if match else field
