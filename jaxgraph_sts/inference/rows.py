"""The texts and labels in a table's rows, checked so that an error names the file and the line."""

import logging
import pickle
from bisect import bisect
from collections.abc import Iterator
from itertools import islice
from tempfile import TemporaryFile

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_text
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.io.cells import Row, cell_text, is_nan
from jaxgraph_sts.io.labels import label_values, task_of
from jaxgraph_sts.io.tables import Table
from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.text.tokenizer import CHARACTERS_A_WORD, MAX_TEXT_WORDS, split_words

logger = logging.getLogger(__name__)

_ROWS, _CHARACTERS = 8192, 4_000_000


def text_in(table: Table, row: Row, side: int = 0, *, truncate: bool | None = None, limit: int = MAX_TEXT_WORDS) -> str:
    """The text in a row's needed column number `side`. `truncate` is None for a command without that flag."""
    cell = row.cells[table.places[side]]
    if isinstance(cell, list | dict | bytes):
        raise InputError(f"{table.where(row)}: {table.names[table.places[side]]!r} holds no text")
    text = "" if is_nan(cell) else cell_text(cell)
    if len(text) <= limit:
        return text
    try:
        return checked_text(text, table.where(row), limit=limit)
    except InputError as error:
        if truncate is None:
            raise
        if not truncate:
            raise InputError(f"{error}. To cut such texts, give --truncate") from None
        logger.warning("%s, so it is cut", error)
        return _start_of(text[: CHARACTERS_A_WORD * limit], limit)


def _start_of(text: str, words: int) -> str:
    """As much of the text as has at most so many words, as it was typed."""
    return text[: bisect(range(len(text) + 1), words, key=lambda end: len(split_words(text[:end]))) - 1]


def scored_rows(
    matcher: Matcher, table: Table, rows: Iterator[Row], task: str, *, truncate: bool, across_hosts: bool
) -> Iterator[tuple[Row, Float[np.ndarray, "..."]]]:
    """Each of a table's rows with its score. All are checked before the first is scored.

    They wait in a temporary file, a chunk at a time, so a table may be of any length and may come through a pipe.
    """

    def next_chunk() -> Iterator[tuple[Row, tuple[str, str]]]:
        size = 0
        for row in islice(rows, _ROWS):
            yield row, (text_in(table, row, 0, truncate=truncate), text_in(table, row, 1, truncate=truncate))
            if (size := size + sum(len(cell) for cell in row.cells if isinstance(cell, str))) > _CHARACTERS:
                return

    with TemporaryFile() as waiting:
        sizes = []
        while chunk := list(next_chunk()):
            pickle.dump(chunk, waiting)
            sizes.append(len(chunk))
        waiting.seek(0)
        with progress_bar("scoring", "pairs", sum(sizes)) as bar:
            for size in sizes:
                rows_of_chunk, pairs = zip(*pickle.load(waiting), strict=True)
                yield from zip(rows_of_chunk, matcher.predict(pairs, task=task, across_hosts=across_hosts), strict=True)
                bar.update(size)


def labelled_rows(
    table: Table, task: str | None, scale: tuple[float, float] | None, binary: str, limit: int = MAX_TEXT_WORDS
) -> tuple[list[Row], list[tuple[str, str]], Float[np.ndarray, " pairs"], str]:
    """The rows, their pairs, their labels as numbers, and the task."""
    if not (rows := list(table.rows)):
        raise InputError(f"{table.path} has no pairs")
    pairs = [(text_in(table, row, 0, limit=limit), text_in(table, row, 1, limit=limit)) for row in rows]
    for row, pair in zip(rows, pairs, strict=True):
        if not all(map(str.strip, pair)):
            raise InputError(f"{table.where(row)}: a labelled pair has an empty text")
    labels = [cell_text(row.cells[table.places[2]]) for row in rows]
    task = task or ("similarity" if scale else task_of(labels, binary))
    return rows, pairs, label_values(labels, task, scale, lambda index: table.where(rows[index])), task


def grouped_rows(table: Table, limit: int) -> tuple[list[str], list[str]]:
    """The texts and their groups. Letter case and spaces around it do not make another group."""
    texts, groups = [], []
    for row in table.rows:
        texts.append(text_in(table, row, limit=limit))
        groups.append(cell_text(row.cells[table.places[1]]).strip().casefold())
        if not (texts[-1].strip() and groups[-1]):
            raise InputError(f"{table.where(row)}: the {'text' if groups[-1] else 'group'} is empty")
    return texts, groups
