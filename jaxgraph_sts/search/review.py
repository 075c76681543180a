"""The page on which a person decides the merges that `dedupe` has found."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxgraph_sts.io import decisions
from jaxgraph_sts.io.cells import Row, as_text, cell_text
from jaxgraph_sts.io.delimited import Layout
from jaxgraph_sts.io.pages import filled_page
from jaxgraph_sts.io.tables import Table
from jaxgraph_sts.search.duplicates import MARGIN, Forest
from jaxgraph_sts.search.groups import NONE
from jaxgraph_sts.search.thresholds import Policy, shifted


class Source(NamedTuple):
    """A file's rows, as their owner knows them."""

    table: Table
    rows: Sequence[Row]
    compared: Sequence[int]
    id_place: int | None
    ids: Sequence[str | int]
    """From the id column, or else the rows' numbers."""


def review_page(
    own: Source, other: Source | None, forest: Forest, policy: Policy, columns: Sequence[str], flags: str
) -> str:
    """The HTML, which holds the whole file. `columns` are those that a flag chose, and `flags` how the file is read."""
    table, (parents, scores, lowest, merged, _) = own.table, forest.links
    linked, names = forest.order[parents[forest.order] != NONE], _all_names(own)
    fields = linked, parents[linked], scores[linked].astype(float).round(6), lowest[linked], merged[linked].astype(int)
    id_columns = [] if own.id_place is None else [table.names[x] for x in dict.fromkeys([own.id_place, *own.compared])]
    keys = decisions.row_keys(table, own.rows, table.names, id_columns)
    shown, cells = {*linked.tolist(), *parents[linked].tolist()}, [_cells(row, names) for row in own.rows]
    data: dict[str, Any] = {
        "name": "the input" if table.path.name == "-" else table.path.name,
        "flags": flags,
        "threshold": policy.threshold,
        "sure": shifted(policy.threshold, MARGIN),
        "names": names,
        "compared": own.compared,
        "byNumber": own.id_place is None,
        "idPlace": own.id_place,
        "ids": own.ids,
        "cells": cells,
        "keys": {row: keys[row] for row in shown if row < len(keys)},
        "links": [*zip(*(field.tolist() for field in fields), strict=True)],
        "other": other and _others(other, {row: row - len(keys) for row in shown if row >= len(keys)}),
        "csv": _csv_form(table, names, cells),
        "decisions": {
            "format": decisions.FORMAT,
            "format_version": decisions.FORMAT_VERSION,
            "task": policy.task.name,
            "columns": columns,
            "identified_by": table.names,
            "id_columns": id_columns,
            "rows": len(keys),
        },
    }
    return filled_page("review", data, ("elements", "groups", "difference", "saving", "cards"))


def _all_names(source: Source) -> list[str]:
    """The columns, with the keys that only later objects of a JSON file have."""
    later = {key: None for row in source.rows for key in row.record or ()}
    return source.table.names + [key for key in later if key not in source.table.names]


def _cells(row: Row, names: Sequence[str]) -> list[str]:
    return [*map(cell_text, row.cells if row.record is None else map(row.record.get, names))]


def _others(other: Source, rows: dict[int, int]) -> dict[str, Any]:
    def shown(row: int) -> dict[str, Any]:
        return {"id": other.ids[row], "texts": [cell_text(other.rows[row].cells[place]) for place in other.compared]}

    found = {number: shown(row) for number, row in rows.items()}
    return {"name": other.table.path.name, "byNumber": other.id_place is None, "rows": found}


def _csv_form(table: Table, names: list[str], cells: list[list[str]]) -> dict[str, Any]:
    """How the page writes its CSV file. `formulas` are the rows and places of the cells that need an apostrophe."""
    layout = table.form if isinstance(table.form, Layout) else None
    return {
        "separator": layout.separator if layout and layout.separator in ",;" else ",",
        "header": None if layout and not layout.header else [as_text(cell_text(name)) for name in names],
        "formulas": [f"{row},{k}" for row, line in enumerate(cells) for k, x in enumerate(line) if as_text(x) != x],
    }
