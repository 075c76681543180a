"""Stored texts, and the lookup of a new one among them."""

import copy
import json
import pickle
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.inference.engine import Encoding, Engine, chunk_slices, ranking_scores
from jaxgraph_sts.inference.inputs import checked_sequence, checked_text, checked_texts
from jaxgraph_sts.inference.matcher import Matcher, checked_matcher
from jaxgraph_sts.io.generations import read_generation, write_generation
from jaxgraph_sts.io.weights import load_weights, save_weights
from jaxgraph_sts.parallel import FairLock
from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.search.duplicates import CANDIDATES
from jaxgraph_sts.search.neighbours import Neighbours
from jaxgraph_sts.search.own_parts import OwnParts
from jaxgraph_sts.search.thresholds import CROWD, crowded_threshold, search_limits
from jaxgraph_sts.text.tokenizer import Words

FORMAT_VERSION = 1
DESCRIPTION = "index.json"
_ROWS, _VECTORS, _GRAPH, _MATCHER = "rows.jsonl", "vectors.safetensors", "graph.usearch", "matcher"
_PARSES = "parses.npz"
_UNPARSED = empty_records(0, 0)
_EXPANSION = 96
_RERANKED = 20
_CHANGED_AT_ONCE = 64
Id = int | str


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


@dataclass(frozen=True, slots=True)
class _Entry:
    id: Id
    text: str
    payload: Any
    encoding: Encoding
    """Of the text's own part."""


class _Near(NamedTuple):
    """A query as it was read, and its nearest stored texts."""

    words: Words
    known: dict[Words, Encoding]
    keys: Int[np.ndarray, " count"]
    cosines: Float[np.ndarray, " count"]


class Index:
    """Stored texts in which to look up new ones. Threads may share it, and it can be pickled.

    Every method raises `ValueError` for input that it cannot use, and then changes nothing.

    Args:
        matcher: By default the bundled "fast".

    Examples:
        >>> from jaxgraph_sts import Index
        >>> index = Index()
        >>> index.add(["Is the shop open?", "The dog chased the cat."], payloads=[{"answer": "Yes."}, None])
        [0, 1]
        >>> index.lookup("is the shop open").payload
        {'answer': 'Yes.'}
        >>> index.lookup("The cat chased the dog.") is None
        True
        >>> index.search("The cat chased the dog.", top_k=1)[0].id
        1
    """

    def __init__(self, matcher: Matcher | None = None) -> None:
        self._matcher = Matcher.from_pretrained() if matcher is None else checked_matcher(matcher)
        self._neighbours = Neighbours(self._engine.width, expansion=_EXPANSION)
        self._parts = OwnParts(self._matcher)
        self._entries: dict[int, _Entry] = {}
        self._key_of: dict[Id, int] = {}
        # The graph may miss a text, but one that is stored word for word must be found.
        self._keys_of_text: dict[str, list[int]] = {}
        self._next_key = self._next_id = 0
        self._generations: dict[Path, str] = {}
        """For each folder that it was loaded from or saved to, the generation that was current then."""
        # Only the holder of the first changes anything. It takes the second, as readers do, for moments at a time.
        self._writing, self._lock = threading.RLock(), FairLock()

    def __getstate__(self) -> bytes:
        with self._writing:
            return pickle.dumps({name: x for name, x in vars(self).items() if name not in ("_writing", "_lock")})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state), _writing=threading.RLock(), _lock=FairLock())

    @property
    def _engine(self) -> Engine:
        return self._matcher.engine

    @property
    def matcher(self) -> Matcher:
        """The model that encodes and scores its texts."""
        return self._matcher

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, id: object) -> bool:
        return id in self._key_of

    def add(
        self, texts: Iterable[str], *, ids: Iterable[Id] | None = None, payloads: Iterable[Any] | None = None
    ) -> list[Id]:
        """Adds texts, and returns their ids.

        Args:
            texts: Any ordered container of strings.
            ids: A new string or whole number for each. By default they count up from 0.
            payloads: Anything for each that JSON can hold unchanged.
        """
        rows = checked_texts(texts, "texts", truncate=False)
        loads = [None] * len(rows) if payloads is None else _checked_payloads(payloads, len(rows))
        with self._writing:
            new = [*range(self._next_id, self._next_id + len(rows))] if ids is None else _checked_ids(ids, len(rows))
            if taken := [id for id in new if id in self]:
                raise InputError(f"the index already has the id {taken[0]!r}: remove it first")
            keyed = [*enumerate(rows, self._next_key)]
            try:
                stale = sorted(self._changed_parts(self._parts.add, keyed) & self._entries.keys())
                encodings = self._encodings(rows + [self._entries[key].text for key in stale])
            except BaseException:
                self._changed_parts(self._parts.remove, keyed)
                raise
            keys, vectors = [key for key, _ in keyed], self._vectors(encodings[: len(rows)])
            with self._lock:
                self._neighbours.add(np.array(keys, np.int64), vectors)
                self._enter(keys, map(_Entry, new, rows, loads, encodings))
            self._renew(stale, encodings[len(rows) :])
        return list(new)

    def remove(self, ids: Iterable[Id]) -> None:
        """Removes texts.

        Args:
            ids: Their ids, which must all be in the index.
        """
        old = _checked_ids(ids)
        with self._writing:
            if unknown := [id for id in old if id not in self]:
                raise InputError(f"the index has no id {unknown[0]!r}")
            with self._lock:
                keyed = [(key := self._key_of.pop(id), self._entries.pop(key).text) for id in old]
                self._neighbours.remove(np.array([key for key, _ in keyed], np.int64))
                for key, text in keyed:
                    self._keys_of_text[text].remove(key)
                    if not self._keys_of_text[text]:
                        del self._keys_of_text[text]
            stale = sorted(self._changed_parts(self._parts.remove, keyed) & self._entries.keys())
            self._renew(stale, self._encodings([self._entries[key].text for key in stale]))

    def search(self, query: str, *, top_k: int = 10, task: str | None = None) -> list[Hit]:
        """The stored texts that score best against a query, best first, from among the nearest by cosine.

        Args:
            query: An English text.
            top_k: How many to give.
            task: Whose score ranks them. By default it is the model's first.
        """
        if not (isinstance(top_k, Integral) and top_k >= 0):
            raise InputError(f"top_k must be a whole number from 0, not {top_k!r}")
        count = max(_RERANKED, min(2 * top_k, len(self)))
        return self._ranked(query, self._nearest(query, count), count, top_k, task or self._matcher.tasks[0])

    def lookup(self, query: str, *, threshold: float | None = None) -> Hit | None:
        """The stored text that the matcher confirms as a duplicate of the query, or None.

        Args:
            query: An English text.
            threshold: The least score, from 0 to 1. By default it is the matcher's `search_threshold`. Until it is
                calibrated, a bundled matcher raises that where many stored texts are near the query, and lowers it
                where few are.
        """
        calibration, (least, least_cosine) = self._engine.bundle.calibration, search_limits(self._matcher, threshold)
        near = self._nearest(query, CROWD)
        if threshold is None and calibration.search_threshold is not None:
            least = crowded_threshold(least, near.cosines[-1])
        hits = self._ranked(query, near, CANDIDATES, 1, calibration.task, least, least_cosine)
        return hits[0] if hits and hits[0].score >= least else None

    def reencoded(self, matcher: Matcher) -> "Index":
        """A new index with the same texts, ids and payloads, for another model."""
        with self._writing:
            entries, index = list(self._entries.values()), Index(matcher)
            index._next_id, index._generations = self._next_id, dict(self._generations)
        index.add([x.text for x in entries], ids=[x.id for x in entries], payloads=[x.payload for x in entries])
        return index

    def save(self, folder: str | PathLike[str]) -> None:
        """Saves the index with its matcher.

        Args:
            folder: A new or empty one, or one that holds an index, which stays whole until the new one is.

        Raises:
            ValueError: If the folder holds other files, or has been saved to since this index was loaded from it.
        """
        place = Path(folder).resolve()
        with self._writing:
            self._link()
            fields, expected = {"next_id": self._next_id}, self._generations.get(place)
            description = Path(folder) / DESCRIPTION
            self._generations[place] = write_generation(description, FORMAT_VERSION, fields, self._write, expected)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Index":
        """Opens a saved index, with the matcher that it was saved with.

        Args:
            folder: One that `save` has written.

        Raises:
            ValueError: If a file is missing or damaged, or is from a later release.
        """
        return read_generation(Path(folder) / DESCRIPTION, FORMAT_VERSION, cls._read)

    def _nearest(self, query: str, count: int) -> _Near:
        engine, _ = self._engine, checked_text(query, "query")
        with self._lock:
            words, own = self._parts.words(query)
        known = engine.encode([own])
        with self._lock:
            keys, cosines = self._neighbours.search(self._vectors([known[own]])[0], count)
        return _Near(words, known, keys[0], cosines[0])

    def _ranked(
        self, query: str, near: _Near, count: int, top_k: int, task: str, least: float = 0, least_cosine: float = -1
    ) -> list[Hit]:
        head, keys = self._engine.task(task), near.keys[near.cosines >= least_cosine][:count].tolist()
        with self._lock:
            found = dict.fromkeys(self._keys_of_text.get(query, [])[:count] + keys)
            entries = [self._entries[key] for key in found if key in self._entries]
            texts = [self._parts.words(entry.text) for entry in entries]
        known = {part: entry.encoding for (_, part), entry in zip(texts, entries, strict=True)} | near.known
        scores = []
        for chunk in chunk_slices([len(query) + len(entry.text) for entry in entries]):
            pairs = [(near.words, text) for text, _ in texts[chunk]]
            scores += ranking_scores(self._engine.word_scores(head, pairs, known, least, top_k)).tolist()
        best = sorted(zip(entries, scores, strict=True), key=lambda found: -found[1])[:top_k]
        return [Hit(x.id, x.text, score, copy.deepcopy(x.payload)) for x, score in best]

    def _encodings(self, texts: Sequence[str]) -> list[Encoding]:
        encodings: list[Encoding] = []
        with progress_bar("encoding", "texts", len(texts)) as bar:
            for chunk in chunk_slices([len(text) for text in texts]):
                parts = [self._parts.words(text)[1] for text in texts[chunk]]
                found = self._engine.encode(parts)
                for encoding in map(found.__getitem__, parts):
                    # With an encoder's vector for each word, records would take twenty times the room.
                    records = None if self._engine.bundle.encoder else encoding.records
                    encodings.append(Encoding(encoding.vector.astype(np.float16), records, encoding.readable))
                bar.update(len(parts))
        return encodings

    def _vectors(self, encodings: Sequence[Encoding]) -> Float[np.ndarray, "texts width"]:
        return np.array([x.vector for x in encodings], np.float32).reshape(len(encodings), self._engine.width)

    def _changed_parts(
        self, change: Callable[[list[tuple[int, str]]], set[int]], keyed: list[tuple[int, str]]
    ) -> set[int]:
        """Adds texts to the boilerplate or removes them, a few at a time. It returns the keys that this touches."""
        changed = set[int]()
        for start in range(0, len(keyed), _CHANGED_AT_ONCE):
            with self._lock:
                changed |= change(keyed[start : start + _CHANGED_AT_ONCE])
        return changed

    def _renew(self, keys: list[int], encodings: Sequence[Encoding]) -> None:
        """Gives new vectors to stored texts of which more, or less, has become boilerplate."""
        if keys:
            with self._lock:
                self._neighbours.remove(np.array(keys))
                self._neighbours.add(np.array(keys), self._vectors(encodings))
                self._entries |= {
                    key: replace(self._entries[key], encoding=x) for key, x in zip(keys, encodings, strict=True)
                }
        self._link()

    def _link(self) -> None:
        while True:
            with self._lock:
                if not self._neighbours.link_some():
                    return

    def _enter(self, keys: list[int], entries: Iterable[_Entry]) -> None:
        for key, entry in zip(keys, entries, strict=True):
            self._entries[key], self._key_of[entry.id], self._next_key = entry, key, key + 1
            self._keys_of_text.setdefault(entry.text, []).append(key)
            if isinstance(entry.id, int):
                self._next_id = max(self._next_id, entry.id + 1)

    def _write(self, folder: Path) -> None:
        with (folder / _ROWS).open("w", encoding="utf-8") as file:
            file.writelines(json.dumps([key, x.id, x.text, x.payload]) + "\n" for key, x in self._entries.items())
        encodings = [entry.encoding for entry in self._entries.values()]
        vectors = np.array([x.vector for x in encodings], np.float16).reshape(len(self), self._engine.width)
        unreadable = np.flatnonzero([not x.readable for x in encodings])
        save_weights(folder / _VECTORS, {"vectors": vectors, "unreadable": unreadable})
        _save_parses(folder / _PARSES, [_UNPARSED if x.records is None else x.records for x in encodings])
        if graph := self._neighbours.graph_bytes():
            (folder / _GRAPH).write_bytes(graph)
        self._matcher.save_pretrained(folder / _MATCHER)

    @classmethod
    def _read(cls, folder: Path, description: dict[str, Any]) -> "Index":
        index, arrays = cls(Matcher.from_pretrained(folder / _MATCHER)), load_weights(folder / _VECTORS)
        vectors, unreadable = arrays["vectors"], set(arrays.get("unreadable", ()))
        with (folder / _ROWS).open(encoding="utf-8") as file:
            rows = [json.loads(line) for line in file]
        keys, index._next_id = [row[0] for row in rows], description["next_id"]
        stored = enumerate(zip(vectors, _load_parses(folder / _PARSES, len(rows)), strict=True))
        encodings = (Encoding(x, own if len(own) else None, row not in unreadable) for row, (x, own) in stored)
        index._enter(keys, (_Entry(row[1], row[2], row[3], x) for row, x in zip(rows, encodings, strict=True)))
        index._parts.add((row[0], row[2]) for row in rows)
        index._generations[folder.parent.resolve()] = folder.name
        if not ((folder / _GRAPH).exists() and index._neighbours.open_graph(folder / _GRAPH)):
            index._neighbours.add(np.array(keys, np.int64), vectors.astype(np.float32))
            index._link()
        return index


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
