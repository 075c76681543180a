"""The items of the containers that users pass."""

from collections.abc import Iterable
from typing import Any


def listed(items: Iterable[Any]) -> list[Any]:
    """The items as a list, with Python's own values in place of Arrow's."""
    rows = list(items)
    return (
        [getattr(x, "as_py", lambda x=x: x)() for x in rows]
        if any(hasattr(x, "as_py") for x in {*map(type, rows)})
        else rows
    )
