"""The tables that users pass in Python: data frames, Arrow tables, Hugging Face data sets, and lists of dicts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import cell_text, is_nan
from jaxgraph_sts.io.columns import text_column
from jaxgraph_sts.io.sequences import listed


def readable(rows: Any) -> Any:
    """The rows in a form that can be read twice."""
    return list(rows) if isinstance(rows, Iterator) else rows


def names_of(rows: Any) -> list[Any] | None:
    """A table's column names, or None for anything else."""
    if isinstance(rows, list | tuple):
        is_table = rows and all(isinstance(row, Mapping) for row in rows)
        return [*{name: None for row in rows for name in row}] if is_table else None
    names = getattr(rows, "column_names", None) if type(rows).__name__ != "DataFrame" else rows.columns
    return None if names is None or isinstance(rows, Mapping) else [*names]


def chosen_names(rows: Any, chosen: str | Iterable[str] | None) -> list[Any]:
    """The columns to compare. Plain texts have none."""
    names, wanted = names_of(rows), None if chosen is None else [chosen] if isinstance(chosen, str | int) else [*chosen]
    if wanted is not None and (not wanted or (names is None and np.size(rows) != 0)):
        raise InputError("columns must name some of a table's, and this is for a table alone")
    if wanted or names is None or len(names) == 1:
        return [*dict.fromkeys(wanted or names or [])]
    (place,) = replace(text_column(), flag="columns=").places([*map(str, names)])
    return [names[place]]


def column(rows: Any, name: Any) -> list[Any]:
    """A table's column, with None for each missing value."""
    if isinstance(rows, list | tuple) and not rows:
        return []
    if (names := names_of(rows) or []).count(name) != 1:
        raise InputError(
            f"there is not just one column {name!r}: the columns are {', '.join(map(repr, names)) or 'none'}"
        )
    return _filled([row.get(name) for row in rows] if isinstance(rows, list | tuple) else rows[name])


def text_columns(rows: Any, names: list[Any], title: str) -> dict[str, Any]:
    """The texts to compare, by what an error calls them. Numbers and dates in a table become text."""
    if names_of(rows) is None and not (names and isinstance(rows, list | tuple) and not rows):
        is_ordered = isinstance(rows, Iterable) and not isinstance(rows, str | bytes | Mapping | set | frozenset)
        return {title: ["" if x is None else x for x in _filled(rows)] if is_ordered else rows}
    return {f"{title}[{name!r}]": [*map(_text, column(rows, name))] for name in names}


def take(rows: Any, places: Int[np.ndarray, " kept"], count: int) -> Any:
    """Some of the `count` rows, in the same kind of container."""
    if not hasattr(rows, "__len__") or len(rows) != count:
        raise InputError(f"give the {count:,} rows that were deduplicated")
    library = type(rows).__module__.partition(".")[0]
    if library in ("pandas", "pyarrow"):
        return rows.take(places)
    if library == "datasets" and hasattr(rows, "select"):
        return rows.select(places)
    if library in ("polars", "numpy"):
        return rows[places]
    kept = [rows[place] for place in places.tolist()]
    return tuple(kept) if isinstance(rows, tuple) else kept


def _filled(cells: Iterable[Any]) -> list[Any]:
    def is_missing(cell: Any) -> bool:
        return type(cell).__name__ in ("NAType", "NaTType") or is_nan(cell)

    return [None if type(cell) is not str and is_missing(cell) else cell for cell in listed(cells)]


def _text(cell: Any) -> Any:
    """A list or a dict stays as it is, to be refused."""
    return cell if isinstance(cell, str | list | dict | bytes | np.ndarray) else cell_text(cell)
