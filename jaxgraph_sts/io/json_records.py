"""The objects of a JSON Lines file, or of a JSON array."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.delimited import Lines

MAX_ARRAY = 1 << 28
"""The characters of an array, which is read whole."""
NumberedRecords = Iterator[tuple[int, dict[str, Any]]]


def line_records(path: Path, lines: Lines) -> NumberedRecords:
    """The object on each filled line, with the line's number."""
    for number, line in (line for line in lines if line[1].strip()):
        if not isinstance(record := _parsed(line, f"{path}, line {number}: not one whole JSON object"), dict):
            raise InputError(f"{path}, line {number}: not a JSON object; JSON Lines has one on each line")
        yield number, record


def array_records(path: Path, lines: Lines) -> NumberedRecords:
    """Each object of the one array in the lines, numbered from 1."""
    parts, size = [], 0
    for _, line in lines:
        parts.append(line)
        if (size := size + len(line)) > MAX_ARRAY:
            raise InputError(
                f"{path} is past the limit of {MAX_ARRAY:,} characters for an array: save it as JSON Lines"
            )
    for number, record in enumerate(_parsed("".join(parts), f"{path} is not one whole JSON array"), 1):
        if not isinstance(record, dict):
            raise InputError(f"{path}, item {number}: not a JSON object")
        yield number, record


def _parsed(text: str, complaint: str) -> Any:
    try:
        value = json.loads(text)
        if "\\u" in text:  # An escape can spell a lone surrogate, which no output could hold.
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"{complaint} ({str(error)[:80]})") from None
    return value
