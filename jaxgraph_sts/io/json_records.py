"""The objects of a JSON Lines file, or of an array in a JSON document."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import Results, Row, json_text, parse_float, parse_int
from jaxgraph_sts.io.files import Lines, split_ending

MAX_DOCUMENT = 1 << 28
"""The characters of a document, which is read whole."""
_DECODER = json.JSONDecoder(parse_float=parse_float, parse_int=parse_int)


@dataclass(frozen=True)
class Document:
    """A whole JSON file, and the array in it that holds the rows."""

    text: str
    value: Any
    array: list[Any]

    def rows(self, path: Path) -> Iterator[Row]:
        for number, record in enumerate(self.array, 1):
            if not isinstance(record, dict):
                raise InputError(f"{path}, item {number}: not a JSON object")
            yield Row(number, [], record)

    def rewritten(self, added: Sequence[str], results: Results, encoding: str) -> str:
        """The document in its own layout, with these rows in its array."""
        self.array[:] = [(row.record or {}) | dict(zip(added, values, strict=True)) for row, values in results]
        indent = re.search(r"\n([ \t]*)\S", self.text)
        separators = ("," if indent else ", ", ": ") if '": ' in self.text else (",", ":")
        ascii_only = self.text.isascii() or not encoding.startswith("utf")
        text = json_text(
            self.value, ensure_ascii=ascii_only, allow_nan=True, indent=indent and indent[1], separators=separators
        )
        return (text.replace("\n", "\r\n") if "\r\n" in self.text else text) + split_ending(self.text)[1]


def line_rows(path: Path, lines: Lines) -> Iterator[Row]:
    """The object on each filled line."""
    for number, line in (line for line in lines if line[1].strip()):
        if not isinstance(record := _parsed(line, f"{path}, line {number}: not one whole JSON object"), dict):
            raise InputError(f"{path}, line {number}: not a JSON object; JSON Lines has one on each line")
        yield Row(number, [], record, line)


def rewritten_lines(added: Sequence[str], results: Results) -> Iterator[str]:
    """Each row's own line, with the added keys before its last brace."""
    for row, values in results:
        ours = json_text(dict(zip(added, values, strict=True)), ensure_ascii=True)
        start, _, ending = row.typed.rpartition("}")
        yield f"{start}{', ' * bool(added)}{ours[1:]}{ending}"


def whole_document(path: Path, lines: Lines) -> tuple[str, Any]:
    """The text of the lines, and the one value in it."""
    parts, size = [], 0
    for _, line in lines:
        parts.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise InputError(f"{path} is past the limit of {MAX_DOCUMENT:,} characters for JSON: save it as JSON Lines")
    text = "".join(parts)
    return text, _parsed(text, f"{path} is not one whole JSON {'array' if text.lstrip()[0] == '[' else 'object'}")


def arrays_in(record: dict[str, Any]) -> dict[str, list[Any]]:
    """The arrays of objects in an object, at any depth, each under its keys joined by dots."""
    found, waiting = {}, [*record.items()]
    for key, value in waiting:
        if isinstance(value, dict):
            waiting.extend((f"{key}.{inner}", child) for inner, child in value.items())
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            found[key] = value
    return found


def _parsed(text: str, complaint: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{complaint} ({str(error)[:80]})") from None
