"""What users store in an index and get back: ids, namespaces, payloads, hits and counts."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_sequence, is_sequence

Id = int | str
Value = TypeVar("Value")
LONGEST_NAMESPACE = 512
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Hit:
    """A stored text that was found.

    Attributes:
        id: Its id in its namespace.
        text: The text as it was added.
        score: Its score against the query.
        payload: A copy of what was stored with it, or None.
        namespace: The one that was searched. The default one is "".
    """

    id: Id
    text: str
    score: float
    payload: Any
    namespace: str = ""


@dataclass(frozen=True)
class Item:
    """A stored text.

    Attributes:
        id: Its id in its namespace.
        text: The text as it was added.
        payload: A copy of what was stored with it, or None.
        namespace: The one that it is in.
        number: Its place in the order of adding, from which `Index.items` can go on.
        expires: When it will, in seconds as `time.time` gives them, or None.
    """

    id: Id
    text: str
    payload: Any
    namespace: str
    number: int
    expires: float | None


@dataclass(frozen=True)
class Stats:
    """An index's size, and its counts since it was made, over all the processes that share it.

    Attributes:
        items: The texts that it holds.
        namespaces: Those that hold any.
        hits: The lookups that gave a text.
        misses: Those that gave none.
        expired: The texts that outlived their `ttl`.
        evicted: Those that made room under `max_items`.
        right: The hits that `feedback` has confirmed.
        wrong: Those that it has refused.
        threshold: The score that a lookup needs now. It is None for a task that has no default.
    """

    items: int
    namespaces: int
    hits: int
    misses: int
    expired: int
    evicted: int
    right: int
    wrong: int
    threshold: float | None


def checked_id(id: Any, name: str = "id") -> Id:
    """The id as a string or a plain integer."""
    if isinstance(id, bool) or not isinstance(id, str | Integral):
        raise InputError(f"{name} is {id!r}, not a string or a whole number")
    return str(id) if isinstance(id, str) else int(id)


def checked_ids(ids: Any, namespaces: list[str] | None = None) -> list[Id]:
    """The ids, which must be distinct within a namespace. With `namespaces`, there must be one for each."""
    checked: dict[tuple[str, Id], None] = {}
    for place, id in enumerate(checked_sequence(ids, "ids", None if namespaces is None else len(namespaces))):
        if (name := (namespaces[place] if namespaces else "", checked_id(id, f"ids[{place}]"))) in checked:
            raise InputError(f"ids[{place}] repeats the id {id!r}")
        checked[name] = None
    return [id for _, id in checked]


def checked_namespace(namespace: Any) -> str:
    """The namespace as a string. None is the default one."""
    if namespace is None:
        return ""
    if not isinstance(namespace, str) or len(namespace) > LONGEST_NAMESPACE or _UNSTORABLE.search(namespace):
        raise InputError(f"a namespace must be a text of up to {LONGEST_NAMESPACE} characters, not {namespace!r:.40}")
    return str(namespace)


def checked_ttl(ttl: Any) -> float | None:
    """The seconds for which a text is kept, or None."""
    if ttl is not None and (isinstance(ttl, bool) or not (isinstance(ttl, Real) and float(ttl) > 0)):
        raise InputError(f"ttl must be a number of seconds above 0, not {ttl!r}")
    return None if ttl is None else float(ttl)


def checked_count(count: Any, name: str, least: int) -> int:
    if isinstance(count, bool) or not (isinstance(count, Integral) and int(count) >= least):
        raise InputError(f"{name} must be a whole number from {least}, not {count!r}")
    return int(count)


def for_each(given: Any, name: str, count: int, check: Callable[[Any], Value]) -> list[Value]:
    """The checked values for so many rows, from one for all or one for each."""
    return [*map(check, checked_sequence(given, name, count))] if is_sequence(given) else [check(given)] * count


def checked_payloads(payloads: Any, count: int) -> list[str]:
    """The payloads as JSON, which must give them back unchanged."""
    encoded = []
    for place, payload in enumerate(checked_sequence(payloads, "payloads", count)):
        try:
            encoded.append(json.dumps(payload, allow_nan=False, default=np.generic.item))
            copy = json.loads(encoded[-1])
        except (TypeError, ValueError, RecursionError):
            raise InputError(f"payloads[{place}] cannot be stored as JSON") from None
        if copy != payload:
            raise InputError(f"payloads[{place}] would change in JSON, which has no tuples and only text as keys")
    return encoded
