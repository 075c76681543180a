"""What users store in an index and get back: ids, payloads and hits."""

import json
import re
from collections.abc import Container
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_sequence

Id = int | str
_NUMBER = re.compile("0|-?[1-9][0-9]{0,99}")


@dataclass(frozen=True)
class Hit:
    """A stored text that was found.

    Attributes:
        id: Its id in the index.
        text: The text as it was added.
        score: Its score against the query.
        payload: A copy of what was stored with it, or None.
    """

    id: Id
    text: str
    score: float
    payload: Any


def checked_ids(ids: Any, count: int | None = None) -> list[Id]:
    """The ids as distinct strings and plain integers."""
    checked: dict[Id, None] = {}
    for place, id in enumerate(checked_sequence(ids, "ids", count)):
        if isinstance(id, bool) or not isinstance(id, str | Integral):
            raise InputError(f"ids[{place}] is {id!r}, not a string or a whole number")
        if id in checked:
            raise InputError(f"ids[{place}] repeats the id {id!r}")
        checked[str(id) if isinstance(id, str) else int(id)] = None
    return list(checked)


def checked_payloads(payloads: Any, count: int) -> list[Any]:
    """Copies of the payloads, as they will be after saving and loading."""
    copies = []
    for place, payload in enumerate(checked_sequence(payloads, "payloads", count)):
        try:
            copies.append(json.loads(json.dumps(payload, allow_nan=False, default=np.generic.item)))
        except (TypeError, ValueError, RecursionError):
            raise InputError(f"payloads[{place}] cannot be stored as JSON") from None
        if copies[-1] != payload:
            raise InputError(f"payloads[{place}] would change in JSON, which has no tuples and only text as keys")
    return copies


def id_named(name: str, stored: Container[Id]) -> Id:
    """The id that a URL's path stands for: the string, unless only the number it spells is stored."""
    return int(name) if _NUMBER.fullmatch(name) and name not in stored and int(name) in stored else name
