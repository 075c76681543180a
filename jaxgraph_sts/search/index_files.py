"""The files in which an index keeps its rows and their encodings."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.inference.engine import Encoding
from jaxgraph_sts.io.weights import load_weights, save_weights
from jaxgraph_sts.search.items import Id

FORMAT_VERSION = 2
"""Version 2 adds the server's changes, which a reader of version 1 would overlook."""
DESCRIPTION, ROWS, GRAPH, MATCHER = "index.json", "rows.jsonl", "graph.usearch", "matcher"
_VECTORS, _PARSES = "vectors.safetensors", "parses.npz"
_UNPARSED = empty_records(0, 0)


@dataclass(frozen=True, slots=True)
class Entry:
    """One row of an index."""

    id: Id
    text: str
    payload: Any
    encoding: Encoding
    """Of the text without its boilerplate."""


def write_entries(folder: Path, entries: Mapping[int, Entry], width: int) -> None:
    """Writes the entries with their keys. `width` is that of their vectors."""
    with (folder / ROWS).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps([key, x.id, x.text, x.payload]) + "\n" for key, x in entries.items())
    encodings = [entry.encoding for entry in entries.values()]
    vectors = np.array([x.vector for x in encodings], np.float16).reshape(len(entries), width)
    unreadable = np.flatnonzero([not x.readable for x in encodings])
    save_weights(folder / _VECTORS, {"vectors": vectors, "unreadable": unreadable})
    _save_parses(folder / _PARSES, [_UNPARSED if x.records is None else x.records for x in encodings])


def read_entries(folder: Path) -> Iterator[tuple[int, Entry]]:
    """The keys and entries that `write_entries` wrote."""
    arrays = load_weights(folder / _VECTORS)
    vectors, unreadable = arrays["vectors"], set(arrays.get("unreadable", ()))
    with (folder / ROWS).open(encoding="utf-8") as file:
        stored = zip(map(json.loads, file), vectors, _load_parses(folder / _PARSES, len(vectors)), strict=True)
        for row, ((key, id, text, payload), vector, records) in enumerate(stored):
            encoding = Encoding(vector, records if len(records) else None, row not in unreadable)
            yield key, Entry(id, text, payload, encoding)


def _save_parses(path: Path, texts: list[Records]) -> None:
    # Joined as bytes, since NumPy compares the fields of every two arrays that it joins.
    words = np.frombuffer(b"".join(text.tobytes() for text in texts), _UNPARSED.dtype)
    np.savez(path, words=words, edges=np.cumsum([0, *map(len, texts)]))


def _load_parses(path: Path, count: int) -> list[Records]:
    """Each row's stored parse. Parses only save time, so missing ones, or those of another layout, are empty."""
    if path.exists():
        with np.load(path) as stored:
            if (words := stored["words"]).dtype == _UNPARSED.dtype:
                return [words[start:end] for start, end in pairwise(stored["edges"].tolist())]
    return [_UNPARSED] * count
