"""JSON in one spelling, in which the order of keys and the spacing are gone, and nothing else is."""

import json
from typing import Any


class _Canonical(str):
    """A JSON value that is already written out. A number stays as it was typed, since 1 and 1.0 may differ."""


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return value if isinstance(value, _Canonical) else json.dumps(value)


def _written_object(members: list[tuple[str, Any]]) -> _Canonical:
    members = sorted(members, key=lambda member: member[0])  # Repeated keys keep their order.
    return _Canonical("{" + ",".join(f"{json.dumps(key)}:{_written(value)}" for key, value in members) + "}")


_DECODER = json.JSONDecoder(object_pairs_hook=_written_object, parse_int=_Canonical, parse_float=_Canonical)


def json_at(text: str, start: int) -> tuple[str, int] | None:
    """The canonical form of the JSON that starts here, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        return _written(value), end
    except (ValueError, RecursionError):
        return None


def whole_json(text: str) -> str | None:
    """The canonical form of a text that is all JSON, or None."""
    found = json_at(text, 0) if (text := text.strip()).startswith(("{", "[")) else None
    return found[0] if found and found[1] == len(text) else None
