"""The items of the containers that users pass."""

from collections.abc import Iterable
from typing import Any


def listed(items: Iterable[Any]) -> list[Any]:
    """The items as a list, with Python's own values in place of Arrow's."""
    rows = list(items)
    if not any(hasattr(kind, "as_py") for kind in {*map(type, rows)}):
        return rows
    return [x.as_py() if hasattr(x, "as_py") else x for x in rows]
