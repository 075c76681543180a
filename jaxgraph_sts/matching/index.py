"""Stored texts, and the lookup of a new one among them."""

import copy
import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.matching.duplicates import CANDIDATES, LEAST_COSINE
from jaxgraph_sts.matching.engine import chunks, one_number
from jaxgraph_sts.matching.generations import read_generation, write_generation
from jaxgraph_sts.matching.inputs import checked_sequence, checked_text, checked_texts, checked_threshold, words_of
from jaxgraph_sts.matching.matcher import Matcher, engine_of
from jaxgraph_sts.matching.neighbours import Neighbours
from jaxgraph_sts.nn.weights import load_weights, save_weights
from jaxgraph_sts.progress import progress_bar

FORMAT_VERSION = 1
DESCRIPTION = "index.json"
_ROWS, _VECTORS, _GRAPH, _MATCHER = "rows.jsonl", "vectors.safetensors", "graph.usearch", "matcher"
_PARSES = "parses.npz"
_UNPARSED = empty_records(0, 0)
_BREADTH = 96
_RERANKED = 20
Id = int | str


@dataclass(frozen=True)
class Hit:
    """A stored text, with its id, its payload, and its score against the query."""

    id: Id
    text: str
    score: float
    payload: Any


@dataclass(frozen=True, slots=True)
class _Entry:
    id: Id
    text: str
    payload: Any
    vector: Float[np.ndarray, " width"]
    records: Records
    """Kept so that a query parses only itself. If they are empty, the text is read when it is needed."""


class Index:
    """Texts to search, by default with the bundled "fast" matcher. Several threads may share one."""

    def __init__(self, matcher: Matcher | None = None) -> None:
        self._matcher = Matcher.from_pretrained() if matcher is None else matcher
        self._engine = engine_of(self._matcher)
        self._neighbours = Neighbours(self._engine.width, breadth=_BREADTH)
        self._entries: dict[int, _Entry] = {}
        self._key_of: dict[Id, int] = {}
        # The graph may miss a text, but one that is stored word for word must be found.
        self._keys_of_text: dict[str, list[int]] = {}
        self._next_key = self._next_id = 0
        self._lock = threading.RLock()

    @property
    def matcher(self) -> Matcher:
        return self._matcher

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, id: object) -> bool:
        return id in self._key_of

    def add(
        self, texts: Iterable[str], *, ids: Iterable[Id] | None = None, payloads: Iterable[Any] | None = None
    ) -> list[Id]:
        """Adds all the texts or, on an error, none, and returns their ids.

        Ids are strings or whole numbers, and by default count up from 0. Payloads must be fit for JSON.
        """
        rows = checked_texts(texts, "texts", truncate=False)
        loads = [None] * len(rows) if payloads is None else _checked_payloads(payloads, len(rows))
        with self._lock:
            new = [*range(self._next_id, self._next_id + len(rows))] if ids is None else _checked_ids(ids, len(rows))
            if taken := [id for id in new if id in self]:
                raise InputError(f"the index already has the id {taken[0]!r}: remove it first")
            vectors = np.zeros((len(rows), self._engine.width), np.float16)
            records: list[Records] = []
            with progress_bar("encoding", "texts", len(rows)) as bar:
                for chunk in chunks([len(text) for text in rows]):
                    words = [words_of(text) for text in rows[chunk]]
                    found = self._engine.vectors(read := self._engine.read(words))
                    vectors[chunk] = [found[text] for text in words]
                    # With an encoder's vector for each word, they would take twenty times the room.
                    records += [_UNPARSED if self._engine.parts.encoder else read[text] for text in words]
                    bar.update(len(rows[chunk]))
            keys = np.arange(self._next_key, self._next_key + len(rows))
            self._neighbours.add(keys, vectors.astype(np.float32))
            self._enter(keys.tolist(), map(_Entry, new, rows, loads, vectors, records))
        return list(new)

    def remove(self, ids: Iterable[Id]) -> None:
        """Removes all or, if one is not there, none."""
        old = _checked_ids(ids)
        with self._lock:
            if unknown := [id for id in old if id not in self]:
                raise InputError(f"the index has no id {unknown[0]!r}")
            keys = [self._key_of.pop(id) for id in old]
            self._neighbours.remove(np.array(keys, np.int64))
            for key in keys:
                self._keys_of_text[text := self._entries.pop(key).text].remove(key)
                if not self._keys_of_text[text]:
                    del self._keys_of_text[text]

    def search(self, query: str, *, top_k: int = 10, task: str | None = None) -> list[Hit]:
        """The best of the nearest texts by the score of `task`, which is by default the model's first."""
        if not (isinstance(top_k, Integral) and top_k >= 0):
            raise InputError(f"top_k must be a whole number from 0, not {top_k!r}")
        return self._ranked(query, max(_RERANKED, 2 * top_k), -1, task or self._matcher.tasks[0])[:top_k]

    def lookup(self, query: str, *, threshold: float | None = None) -> Hit | None:
        """The stored text that the matcher confirms as a duplicate, if there is one."""
        least = checked_threshold(self._matcher.threshold if threshold is None else threshold)
        hits = self._ranked(query, CANDIDATES, LEAST_COSINE, self._engine.parts.calibration.task)
        return hits[0] if hits and hits[0].score >= least else None

    def reencoded(self, matcher: Matcher) -> "Index":
        """A new index with the same texts, ids and payloads, for another model."""
        with self._lock:
            entries, index = list(self._entries.values()), Index(matcher)
            index._next_id = self._next_id
        index.add([x.text for x in entries], ids=[x.id for x in entries], payloads=[x.payload for x in entries])
        return index

    def save(self, folder: str | PathLike[str]) -> None:
        """To a new or empty folder, or over an index, which stays whole until the new one is."""
        with self._lock:
            write_generation(Path(folder) / DESCRIPTION, FORMAT_VERSION, {"next_id": self._next_id}, self._write)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Index":
        """Opens it with the matcher that it was saved with."""
        return read_generation(Path(folder) / DESCRIPTION, FORMAT_VERSION, cls._read)

    def _ranked(self, query: str, count: int, least_cosine: float, task: str) -> list[Hit]:
        head, words = self._engine.task(task), words_of(checked_text(query, "query"))
        known = self._engine.read([words])
        vector = self._engine.vectors(known)[words][None].astype(np.float32)
        with self._lock:
            keys, cosines = self._neighbours.search(vector, max(1, min(count, len(self))))
            found = dict.fromkeys(self._keys_of_text.get(query, [])[:count] + keys[cosines >= least_cosine].tolist())
            entries = [self._entries[key] for key in found]
        texts = [words_of(entry.text) for entry in entries]
        known |= {text: entry.records for text, entry in zip(texts, entries, strict=True) if len(entry.records)}
        scores = []
        for chunk in chunks([len(query) + len(entry.text) for entry in entries]):
            scores += one_number(self._engine.word_scores(head, [(words, x) for x in texts[chunk]], known)).tolist()
        hits = (Hit(x.id, x.text, score, copy.deepcopy(x.payload)) for x, score in zip(entries, scores, strict=True))
        return sorted(hits, key=lambda hit: -hit.score)

    def _enter(self, keys: list[int], entries: Iterable[_Entry]) -> None:
        for key, entry in zip(keys, entries, strict=True):
            self._entries[key], self._key_of[entry.id], self._next_key = entry, key, key + 1
            self._keys_of_text.setdefault(entry.text, []).append(key)
            if isinstance(entry.id, int):
                self._next_id = max(self._next_id, entry.id + 1)

    def _write(self, folder: Path) -> None:
        with (folder / _ROWS).open("w", encoding="utf-8") as file:
            file.writelines(json.dumps([key, x.id, x.text, x.payload]) + "\n" for key, x in self._entries.items())
        vectors = np.array([entry.vector for entry in self._entries.values()], np.float16)
        save_weights(folder / _VECTORS, {"vectors": vectors.reshape(len(self), self._engine.width)})
        _save_parses(folder / _PARSES, [entry.records for entry in self._entries.values()])
        self._neighbours.save_graph(folder / _GRAPH)
        self._matcher.save_pretrained(folder / _MATCHER)

    @classmethod
    def _read(cls, folder: Path, description: dict[str, Any]) -> "Index":
        index, vectors = cls(Matcher.from_pretrained(folder / _MATCHER)), load_weights(folder / _VECTORS)["vectors"]
        with (folder / _ROWS).open(encoding="utf-8") as file:
            rows = [json.loads(line) for line in file]
        keys, index._next_id = [row[0] for row in rows], description["next_id"]
        stored = zip(rows, vectors, _load_parses(folder / _PARSES, len(rows)), strict=True)
        index._enter(keys, (_Entry(row[1], row[2], row[3], vector, records) for row, vector, records in stored))
        if not index._neighbours.open_graph(folder / _GRAPH):
            index._neighbours.add(np.array(keys, np.int64), vectors.astype(np.float32))
        return index


def _save_parses(path: Path, texts: list[Records]) -> None:
    # Joined as bytes, since NumPy compares the fields of every two arrays that it joins.
    words = np.frombuffer(b"".join(text.tobytes() for text in texts), _UNPARSED.dtype)
    np.savez(path, words=words, edges=np.cumsum([0, *map(len, texts)]))


def _load_parses(path: Path, count: int) -> list[Records]:
    """They only save time, so an index opens without them, or with those of another layout."""
    if path.exists():
        with np.load(path) as stored:
            if (words := stored["words"]).dtype == _UNPARSED.dtype:
                return [words[start:end] for start, end in pairwise(stored["edges"].tolist())]
    return [_UNPARSED] * count


def _checked_ids(ids: Any, count: int | None = None) -> list[Id]:
    checked: dict[Id, None] = {}
    for place, id in enumerate(checked_sequence(ids, "ids", count)):
        if isinstance(id, bool) or not isinstance(id, str | Integral):
            raise InputError(f"ids[{place}] is {id!r}, not a string or a whole number")
        if id in checked:
            raise InputError(f"ids[{place}] repeats the id {id!r}")
        checked[str(id) if isinstance(id, str) else int(id)] = None
    return list(checked)


def _checked_payloads(payloads: Any, count: int) -> list[Any]:
    """Copies, which are as they will be after saving and loading."""
    copies = []
    for place, payload in enumerate(checked_sequence(payloads, "payloads", count)):
        try:
            copies.append(json.loads(json.dumps(payload, allow_nan=False, default=np.generic.item)))
        except (TypeError, ValueError, RecursionError):
            raise InputError(f"payloads[{place}] cannot be stored as JSON") from None
        if copies[-1] != payload:
            raise InputError(f"payloads[{place}] would change in JSON, which has no tuples and only text as keys")
    return copies
