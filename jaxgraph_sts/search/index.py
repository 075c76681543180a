"""Stored texts, and the lookup of a new one among them."""

import dataclasses
import json
import pickle
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.bundle import load_for_index
from jaxgraph_sts.inference.engine import Encoding, Engine, chunk_slices, ranking_scores
from jaxgraph_sts.inference.inputs import checked_text, checked_texts
from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default
from jaxgraph_sts.io.generations import read_generation, write_generation
from jaxgraph_sts.parallel import FairLock
from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.search.changes import Item, read_changes, refuse_if_served
from jaxgraph_sts.search.duplicates import CANDIDATES
from jaxgraph_sts.search.index_files import (
    DESCRIPTION,
    FORMAT_VERSION,
    GRAPH,
    MATCHER,
    Entry,
    read_entries,
    write_entries,
)
from jaxgraph_sts.search.items import Hit, Id, checked_ids, checked_payloads
from jaxgraph_sts.search.neighbours import Neighbours
from jaxgraph_sts.search.stripped_texts import StrippedTexts
from jaxgraph_sts.search.thresholds import CROWD, match_policy
from jaxgraph_sts.text.exact import ids_in, values_differ, values_of
from jaxgraph_sts.text.greetings import unsigned
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.verbatim import have_one_form, normal_form

_EXPANSION = 96
RERANKED = 20
"""The fewest texts that a search scores."""
_CHANGED_AT_ONCE = 64
_QUERIES_AT_ONCE = 2048


class _Near(NamedTuple):
    """A query as it was read, and its nearest stored texts."""

    query: str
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
        self._matcher = matcher_or_default(matcher)
        self._neighbours = Neighbours(self._engine.width, expansion=_EXPANSION)
        self._stripped = StrippedTexts(self._matcher)
        self._entries: dict[int, Entry] = {}
        self._key_of: dict[Id, int] = {}
        # The graph may miss a text, but one that is stored word for word must be found.
        self._keys_of_text: dict[str, list[int]] = {}
        self._keys_of_exact: dict[Hashable, dict[int, None]] = {}
        self._next_key = self._next_id = 0
        self._generations: dict[Path, tuple[str, int]] = {}
        """For each folder that it was loaded from or saved to: the generation then, and its revision."""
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

    def texts(self) -> list[tuple[Id, str]]:
        """Each stored text after its id, in the order in which they were added."""
        with self._lock:
            return [(entry.id, entry.text) for entry in self._entries.values()]

    def add(
        self,
        texts: Iterable[str],
        *,
        ids: Iterable[Id] | None = None,
        payloads: Iterable[Any] | None = None,
        replace: bool = False,
    ) -> list[Id]:
        """Adds texts, and returns their ids.

        Args:
            texts: Any ordered container of strings.
            ids: A new string or whole number for each. By default they count up from 0.
            payloads: Anything for each that JSON can hold unchanged.
            replace: Let a text take the place of the one that has its id, where that would be an error.
        """
        rows = checked_texts(texts, "texts", truncate=False)
        loads = [None] * len(rows) if payloads is None else checked_payloads(payloads, len(rows))
        with self._writing:
            new = [*range(self._next_id, self._next_id + len(rows))] if ids is None else checked_ids(ids, len(rows))
            if (taken := [id for id in new if id in self]) and not replace:
                raise InputError(f"the index already has the id {taken[0]!r}: remove it first")
            keyed = [*enumerate(rows, self._next_key)]
            try:
                stale = sorted(self._changed_parts(self._stripped.add, keyed) & self._entries.keys())
                encodings = self._encodings(rows + [self._entries[key].text for key in stale])
            except BaseException:
                self._changed_parts(self._stripped.remove, keyed)
                raise
            keys, vectors = [key for key, _ in keyed], self._vectors(encodings[: len(rows)])
            self._renew(stale, encodings[len(rows) :])
            with self._lock:
                replaced = self._take_out(taken)
                self._neighbours.add(np.array(keys, np.int64), vectors)
                self._enter(zip(keys, map(Entry, new, rows, loads, encodings), strict=True))
            self._forget_parts(replaced)
        return list(new)

    def remove(self, ids: Iterable[Id]) -> None:
        """Removes texts.

        Args:
            ids: Their ids, which must all be in the index.
        """
        old = checked_ids(ids)
        with self._writing:
            if unknown := [id for id in old if id not in self]:
                raise InputError(f"the index has no id {unknown[0]!r}")
            with self._lock:
                keyed = self._take_out(old)
            self._forget_parts(keyed)

    def search(self, query: str, *, top_k: int = 10, task: str | None = None) -> list[Hit]:
        """The stored texts that score best against a query, best first, from among the nearest by cosine.

        Args:
            query: An English text.
            top_k: How many to give.
            task: Whose score ranks them. By default it is the model's first.
        """
        if not (isinstance(top_k, Integral) and top_k >= 0):
            raise InputError(f"top_k must be a whole number from 0, not {top_k!r}")
        count = max(RERANKED, min(2 * top_k, len(self)))
        near = self._nearest([checked_text(query, "query")], count)
        return self._ranked(near, count, top_k, task or self._matcher.tasks[0])[0]

    def lookup(self, query: str, *, threshold: float | None = None, task: str | None = None) -> Hit | None:
        """The stored text that the matcher confirms as a match for the query, or None.

        Args:
            query: A text. One that is not English is found only as it was stored.
            threshold: The least score, from 0 to 1. By default it is the matcher's own for the task.
            task: "equivalent" if one answer must serve both texts, as in a cache, or "duplicate" if one intent is
                enough, as in an FAQ. By default it is the matcher's `default_task`.
        """
        return self.lookup_many([checked_text(query, "query")], threshold=threshold, task=task)[0]

    def lookup_many(
        self, queries: Iterable[str], *, threshold: float | None = None, task: str | None = None
    ) -> list[Hit | None]:
        """What `lookup` gives for each query. They are encoded and checked in batches, which is quicker.

        Args:
            queries: Any ordered container of strings.
            threshold: As for `lookup`.
            task: As for `lookup`.
        """
        rows, found = checked_texts(queries, "queries", truncate=False), list[Hit | None]()
        policy = match_policy(self._matcher, task, threshold)
        for start in range(0, len(rows), _QUERIES_AT_ONCE):
            near = self._nearest(rows[start : start + _QUERIES_AT_ONCE], CROWD)
            thresholds = [policy.threshold_among(x.cosines[-1]) for x in near]
            ranked = self._ranked(
                near, CANDIDATES, 1, policy.task.name, min(thresholds), policy.least_cosine, same_values=True
            )
            found += [x[0] if x and x[0].score >= limit else None for x, limit in zip(ranked, thresholds, strict=True)]
        return found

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
            ValueError: If the folder holds other files, has changed since this index was loaded from it, or is in
                use by a server.
        """
        with self._writing:
            self._link()
            description, fields = Path(folder) / DESCRIPTION, {"next_id": self._next_id}
            name = write_generation(description, FORMAT_VERSION, fields, self._write, self._refuse_to_lose)
            self._generations[Path(folder).resolve()] = name, 0

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Index":
        """Opens a saved index, with the matcher that it was saved with and any changes that a server made.

        An untouched bundled model from before the task "equivalent" gives way to today's. No file is changed.

        Args:
            folder: One that `save` has written.

        Raises:
            ValueError: If a file is missing or damaged, or is from a later release.
        """
        return read_generation(Path(folder) / DESCRIPTION, FORMAT_VERSION, cls._read)

    def _nearest(self, queries: Sequence[str], count: int) -> list[_Near]:
        read, found = [], []
        for query in queries:
            with self._lock:
                read.append(self._stripped.words(query))
        known = self._engine.encode(stripped for _, stripped in read)
        for query, (words, stripped) in zip(queries, read, strict=True):
            with self._lock:
                keys, cosines = self._neighbours.search(self._vectors([known[stripped]])[0], count)
            found.append(_Near(query, words, {stripped: known[stripped]}, keys[0], cosines[0]))
        return found

    def _ranked(
        self,
        asked: Sequence[_Near],
        count: int,
        top_k: int,
        task: str,
        least: float = 0,
        least_cosine: float = -1,
        *,
        same_values: bool = False,
    ) -> list[list[Hit]]:
        """Each query's best hits among its `count` nearest texts. A score under `least` may be any that is."""
        head, known = self._engine.task(task), dict[Words, Encoding]()
        candidates, pairs = [], []
        for near in asked:
            with self._lock:
                entries = self._candidates(near, count, top_k, least_cosine) if near.words else []
                if same_values and (values := values_of(unsigned(near.query))).values:
                    entries = [
                        x
                        for x in entries
                        if not values_differ(values, values_of(unsigned(x.text))) or have_one_form(near.query, x.text)
                    ]
                entries = [x for x in entries if x.encoding.readable or self._engine.words(x.text)]
                texts = [self._stripped.words(entry.text) for entry in entries]
            known |= {part: entry.encoding for (_, part), entry in zip(texts, entries, strict=True)} | near.known
            pairs += [(near.query, entry.text) for entry in entries]
            candidates.append(entries)
        best_only = top_k if len(asked) == 1 else None  # One query's best says nothing of another's.
        scores = iter(ranking_scores(self._engine.predict(head, pairs, known, least, best_only)).tolist())
        ranked = (sorted(zip(items, scores, strict=False), key=lambda found: -found[1]) for items in candidates)
        return [
            [Hit(x.id, x.text, score, json.loads(json.dumps(x.payload))) for x, score in scored[:top_k]]
            for scored in ranked
        ]

    def _candidates(self, near: _Near, count: int, top_k: int, least_cosine: float) -> list[Entry]:
        """The stored rows to score against a query, with at most `top_k` of each text. The caller holds the lock."""
        texts = {near.query: None}
        for key in near.keys[(near.cosines >= least_cosine) & (near.cosines > -np.inf)][:count].tolist():
            room = len(texts) + count
            for copy in self._neighbours.copies(key):
                texts[self._entries[copy].text] = None
                if len(texts) == room:
                    break
        for exact in _exact_keys(near.query):
            for key in islice(reversed(self._keys_of_exact.get(exact, {})), CANDIDATES):
                texts[self._entries[key].text] = None
        return [self._entries[key] for text in texts for key in self._keys_of_text.get(text, [])[:top_k]]

    def _take_out(self, ids: Sequence[Id]) -> list[tuple[int, str]]:
        """Makes the ids unfindable, and returns their keys and texts. The caller holds both locks."""
        taken = [(key := self._key_of.pop(id), self._entries.pop(key)) for id in ids]
        if taken:
            self._neighbours.remove(np.array([key for key, _ in taken], np.int64))
        for key, entry in taken:
            self._keys_of_text[entry.text].remove(key)
            if not self._keys_of_text[entry.text]:
                del self._keys_of_text[entry.text]
            for exact in _exact_keys(entry.text):
                del self._keys_of_exact[exact][key]
                if not self._keys_of_exact[exact]:
                    del self._keys_of_exact[exact]
        return [(key, entry.text) for key, entry in taken]

    def _forget_parts(self, keyed: list[tuple[int, str]]) -> None:
        """Takes removed texts out of the boilerplate, and renews the vectors that this changes."""
        stale = sorted(self._changed_parts(self._stripped.remove, keyed) & self._entries.keys())
        self._renew(stale, self._encodings([self._entries[key].text for key in stale]))

    def _encodings(self, texts: Sequence[str]) -> list[Encoding]:
        encodings: list[Encoding] = []
        with progress_bar("encoding", "texts", len(texts)) as bar:
            for chunk in chunk_slices([len(text) for text in texts]):
                parts = [self._stripped.words(text)[1] for text in texts[chunk]]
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
                    key: dataclasses.replace(self._entries[key], encoding=x)
                    for key, x in zip(keys, encodings, strict=True)
                }
        self._link()

    def _link(self) -> None:
        while True:
            with self._lock:
                if not self._neighbours.link_some():
                    return

    def _enter(self, keyed: Iterable[tuple[int, Entry]]) -> None:
        for key, entry in keyed:
            self._entries[key], self._key_of[entry.id], self._next_key = entry, key, key + 1
            self._keys_of_text.setdefault(entry.text, []).append(key)
            for exact in _exact_keys(entry.text):
                self._keys_of_exact.setdefault(exact, {})[key] = None
            if isinstance(entry.id, int):
                self._next_id = max(self._next_id, entry.id + 1)

    def _refuse_to_lose(self, generation: Path) -> None:
        """Refuses to save over a generation that has, or could get, changes that this index lacks."""
        refuse_if_served(generation)
        expected = self._generations.get(generation.parent.resolve())
        if expected and expected != (generation.name, read_changes(generation).revision):
            raise InputError(
                f"{generation.parent} has been saved to since this index was read from it, and those changes would be "
                "lost: load it again and repeat yours, or save to another folder"
            )

    def _write(self, folder: Path) -> None:
        write_entries(folder, self._entries, self._engine.width)
        if graph := self._neighbours.graph_bytes():
            (folder / GRAPH).write_bytes(graph)
        self._matcher.save_pretrained(folder / MATCHER)

    @classmethod
    def _read(cls, folder: Path, description: dict[str, Any]) -> "Index":
        changes = read_changes(folder)
        index = cls(Matcher(load_for_index(folder / MATCHER)))
        index._next_id = description["next_id"]
        index._enter(read_entries(folder))
        index._stripped.add((key, entry.text) for key, entry in index._entries.items())
        index._generations[folder.parent.resolve()] = folder.name, changes.revision
        vectors = index._vectors([entry.encoding for entry in index._entries.values()])
        index._neighbours.restore(np.array([*index._entries], np.int64), vectors, folder / GRAPH)
        index._link()
        apply_changes(index, changes.items)
        return index


def _exact_keys(text: str) -> list[Hashable]:
    """What finds a text's matches where its vector cannot.

    Texts that differ only in an id have nearly one vector, and in another script a space or a mark changes it wholly.
    """
    return [key for key in (ids_in(text), "" if text.isascii() else normal_form(text)) if key]


def apply_changes(index: Index, items: Mapping[Id, Item | None]) -> None:
    """Puts each item under its id, and removes the ids that have None."""
    if puts := {id: item for id, item in items.items() if item}:
        texts, payloads = zip(*puts.values(), strict=True)
        index.add(texts, ids=[*puts], payloads=payloads, replace=True)
    if deleted := [id for id, item in items.items() if not item and id in index]:
        index.remove(deleted)
