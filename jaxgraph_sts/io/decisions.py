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
            if stored["format"] != FORMAT:
                raise KeyError("format")
            return cls(
                *(str(stored["task"]), _texts(stored["columns"]), _texts(stored["identified_by"]), int(stored["rows"])),
                _texts([group["kept"] for group in stored["groups"] if group["kept"] is not None]),
                _texts([key for group in stored["groups"] for key in group["removed"]]),
                [(pair["a"], pair["b"]) for pair in stored["labels"]],
                [pair["label"] for pair in stored["labels"]],
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole file of decisions from the review page: {error!r}") from None

    def rows_that_stay(self, table: Table, rows: Sequence[Row]) -> list[Row]:
        """The rows, less those that were removed. Every row that a group names must be there, as it was."""
        keys = row_keys(table, rows, self.identified_by)
        if missing := {*self.kept, *self.removed} - {*keys}:
            raise InputError(
                f"the decisions do not fit {table.path}: {len(missing):,} of the "
                f"{len(self.kept) + len(self.removed):,} rows that they name are missing or have changed"
            )
        removed = {*self.removed} - {*self.kept}
        return [row for row, key in zip(rows, keys, strict=True) if key not in removed]


def row_keys(table: Table, rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    """Each row's hash of the columns `names`, with its number among the rows that have the same."""
    seen, keys, places = Counter[str](), [], []
    for name in names:  # A name may stand twice in a header.
        free = [place for place, other in enumerate(table.names) if other == name and place not in places]
        if not free:
            raise InputError(f"the decisions do not fit {table.path}: it has no column {name!r}")
        places.append(free[0])
    for row in rows:
        cells = [" ".join(cell_text(row.cells[place]).split()) for place in places]
        seen[digest := hashlib.blake2b(json.dumps(cells).encode(), digest_size=8).hexdigest()] += 1
        keys.append(f"{digest}.{seen[digest]}")
    return keys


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
