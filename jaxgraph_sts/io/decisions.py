"""The file that the review page saves: the groups that a person left, and the pairs that they judged.

It names a row by a hash of its cells, so that rows may be added or reordered before it is applied.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import Row, cell_text
from jaxgraph_sts.io.storage import read_description
from jaxgraph_sts.io.tables import Table

FORMAT, FORMAT_VERSION = "jaxgraph-sts decisions", 1


@dataclass(frozen=True)
class Decisions:
    """What such a file holds."""

    task: str
    columns: list[str]
    """Those that a flag chose, if any."""
    identified_by: list[str]
    """All the columns that the table had."""
    id_columns: list[str]
    """The id column with the compared ones, if there is one."""
    rows: int
    kept: list[str]
    """The keys of the rows that others were merged into."""
    removed: list[str]
    pairs: list[tuple[str, str]]
    labels: list[bool]

    @classmethod
    def read(cls, path: Path) -> "Decisions":
        stored = read_description(path, FORMAT_VERSION)
        try:
            return cls(
                str(stored["task"]),
                _texts(stored["columns"]),
                _texts(stored["identified_by"]),
                _texts(stored["id_columns"]),
                int(stored["rows"]),
                _texts([group["kept"] for group in stored["groups"] if group["kept"] is not None]),
                _texts([key for group in stored["groups"] for key in group["removed"]]),
                [(pair["a"], pair["b"]) for pair in stored["labels"]],
                [pair["label"] for pair in stored["labels"]],
            )
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path} is not a whole file of decisions from the review page") from None

    def rows_that_stay(self, table: Table, rows: Sequence[Row]) -> list[Row]:
        """The rows, less those that were removed. Every row that a group names must be there, as it was."""
        if absent := [name for name in self.id_columns or self.identified_by if name not in table.names]:
            raise InputError(f"the decisions do not fit {table.path}: it has no column {absent[0]!r}")
        keys = row_keys(table, rows, self.identified_by, self.id_columns)
        numbers = {part: number for number, key in enumerate(keys) for part in key.split("/")}
        named = {
            key: next((numbers[x] for x in key.split("/") if x in numbers), None) for key in (*self.kept, *self.removed)
        }
        if missing := [*named.values()].count(None):
            cause = f"{missing:,} of the {len(named):,} rows that they name are missing or have changed"
            raise InputError(f"the decisions do not fit {table.path}: {cause}")
        removed = {named[key] for key in self.removed} - {named[key] for key in self.kept}
        return [row for number, row in enumerate(rows) if number not in removed]


def row_keys(table: Table, rows: Sequence[Row], names: Sequence[str], id_columns: Sequence[str]) -> list[str]:
    """Each row's hash of the columns `names`, with its number among the rows that have the same.

    If no other row has its `id_columns`, their hash follows a slash. That still finds it when its other cells change.
    """
    seen, keys = Counter[str](), []
    for digest in _digests(table, rows, names):
        seen[digest] += 1
        keys.append(f"{digest}.{seen[digest]}")
    if not id_columns:
        return keys
    counts = Counter(ids := _digests(table, rows, id_columns))
    return [f"{key}/{id}" if counts[id] == 1 else key for key, id in zip(keys, ids, strict=True)]


def _digests(table: Table, rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    places: list[int] = []
    for name in names:  # A name may stand twice in a header.
        places += [place for place, other in enumerate(table.names) if other == name and place not in places][:1]
    cells = ([" ".join(cell_text(row.cells[place]).split()) for place in places] for row in rows)
    return [hashlib.blake2b(json.dumps(x).encode(), digest_size=8).hexdigest() for x in cells]


def is_decisions(path: Path) -> bool:
    """Whether a file starts as one of decisions does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(rb'\s*{\s*"format":\s*"%s"' % FORMAT.encode(), file.read(200)))


def labels_given(pairs: Any, labels: Any, task: str | None) -> tuple[Any, Any, str | None]:
    """The pairs, labels and task of a call that may name a file of decisions in place of the first two."""
    if labels is not None:
        return pairs, labels, task
    if not isinstance(pairs, str | PathLike):
        raise InputError("give labels for the pairs or, in place of both, the path of a file of decisions")
    if not (decisions := Decisions.read(Path(pairs))).labels:
        raise InputError(f"{pairs} has no labels: no pair was decided on the page")
    if task not in (None, decisions.task):
        raise InputError(f"the decisions are for the task {decisions.task!r}, not {task!r}")
    return decisions.pairs, decisions.labels, decisions.task


def _texts(values: Any) -> list[str]:
    if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
        raise TypeError("a list of texts is expected")
    return values
