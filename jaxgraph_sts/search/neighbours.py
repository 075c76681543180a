"""The nearest of many unit vectors: by exact products while they are few, and then through usearch's graph."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.runtime.threads import single_threaded_blas

EXACT_UP_TO = 20_000
# Readers wait while so many are linked.
_LINKED_AT_ONCE = 64
# A saved graph with a greater share of copies is built anew.
_MOST_COPIES = 0.01
Found = tuple[Int[np.ndarray, "queries count"], Float[np.ndarray, "queries count"]]
"""Keys and cosines, nearest first. Where there are too few, the cosine is minus infinity."""


def nearest(keys: Int[np.ndarray, "#queries all"], cosines: Float[np.ndarray, "queries all"], count: int) -> Found:
    """For each query, the `count` keys with the highest cosines."""
    keys, missing = np.broadcast_to(keys, cosines.shape), max(0, count - cosines.shape[1])
    if missing:
        keys, cosines = (
            np.pad(keys, ((0, 0), (0, missing))),
            np.pad(cosines, ((0, 0), (0, missing)), constant_values=-np.inf),
        )
    rows, best = np.arange(len(keys))[:, None], np.argpartition(cosines, -count, axis=1)[:, -count:]
    best = best[rows, np.argsort(-cosines[rows, best], axis=1, kind="stable")]
    return keys[rows, best], cosines[rows, best]


class Neighbours:
    """Vectors by key. New ones are searched exactly until `link_some` has moved them into the graph.

    Of equal vectors only the first is searched. Copies would crowd out the other results, and cut the graph apart.
    """

    def __init__(self, width: int, *, expansion: int) -> None:
        """A greater `expansion` of the search in the graph misses fewer neighbours, and is slower."""
        self._keys, self._vectors = np.zeros(0, np.int64), np.zeros((0, width), np.float32)
        self._expansion = expansion
        self._graph: Any = None
        self._digests: dict[int, bytes] = {}
        self._firsts: dict[bytes, int] = {}
        self._copies: dict[bytes, dict[int, None]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_graph": self.graph_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _graph=None)
        if state["_graph"] and not self._open_graph(state["_graph"]):
            raise InputError("this release of usearch cannot read the pickled index: use Index.save and Index.load")

    def add(self, keys: Int[np.ndarray, " new"], vectors: Float[np.ndarray, "new width"]) -> None:
        is_first = np.zeros(len(keys), bool)
        for row, (key, vector) in enumerate(zip(keys.tolist(), _quantized(vectors), strict=True)):
            self._digests[key] = digest = hashlib.blake2b(vector.tobytes(), digest_size=12).digest()
            is_first[row] = self._firsts.setdefault(digest, key) == key
            if not is_first[row]:
                self._copies.setdefault(digest, {})[key] = None
        self._keys = np.append(self._keys, keys[is_first])
        self._vectors = np.concatenate([self._vectors, vectors[is_first]])

    def copies(self, key: int) -> Iterator[int]:
        """A key that `search` gave, and then the others that have its vector."""
        if key in self._digests:
            yield key
            yield from self._copies.get(self._digests[key], ())

    def link_some(self) -> bool:
        """Moves a few vectors into the graph, if there are enough to need one. It returns whether it did."""
        if len(self._keys) <= (EXACT_UP_TO if self._graph is None else 0):
            return False
        self._graph = self._new_graph() if self._graph is None else self._graph
        keys, vectors = self._keys[:_LINKED_AT_ONCE], _quantized(self._vectors[:_LINKED_AT_ONCE])
        # With more threads the graph differs from run to run, and usearch can leave a vector unreachable.
        new = ~np.atleast_1d(self._graph.contains(keys))
        self._graph.add(keys[new], vectors[new], threads=1) if new.any() else None
        self._keys, self._vectors = self._keys[_LINKED_AT_ONCE:], self._vectors[_LINKED_AT_ONCE:]
        if not len(self._keys):  # An empty view would keep all the vectors in memory.
            self._vectors = self._vectors.copy()
        return True

    def remove(self, keys: Int[np.ndarray, " old"]) -> None:
        # Copies go first, so that only one that stays takes the place of a first.
        for key in sorted(keys.tolist(), key=lambda key: self._firsts[self._digests[key]] == key):
            digest = self._digests.pop(key)
            if not (copies := self._copies.get(digest)):
                del self._firsts[digest]
                continue
            del copies[heir := key if key in copies else next(iter(copies))]
            if not copies:
                del self._copies[digest]
            if heir != key:
                self._firsts[digest] = self._keys[self._keys == key] = heir
                if self._graph is not None and key in self._graph:
                    self._graph.rename(key, heir)
        if self._graph is not None:
            self._graph.remove(keys.astype(np.uint64))
        kept = ~np.isin(self._keys, keys)
        self._keys, self._vectors = self._keys[kept], self._vectors[kept]

    def search(self, query: Float[np.ndarray, " width"], count: int) -> Found:
        """The nearest vectors, as one row."""
        with single_threaded_blas():  # A fork beside its threads would leave this one waiting for good.
            keys, cosines = self._keys, self._vectors @ query
        if self._graph is not None:
            found = self._graph.search(_quantized(query[None]), count, threads=1)
            keys, cosines = np.append(keys, found.keys.astype(np.int64)), np.append(cosines, 1 - found.distances)
        return nearest(keys[None], cosines[None], count)

    def graph_bytes(self) -> bytearray | None:
        """The graph as usearch saves it. Written by usearch itself, a full disk would be no `OSError`."""
        return None if self._graph is None else self._graph.save()

    def restore(self, keys: Int[np.ndarray, " all"], vectors: Float[np.ndarray, "all width"], graph: Path) -> None:
        """Adds the first vectors. Those in the saved graph, if there is a usable one, need not be linked again."""
        if not (graph.exists() and self._open_graph(graph)):
            self.add(keys, vectors)
            return
        is_linked = np.isin(keys, linked := np.asarray(self._graph.keys).astype(np.int64))
        order = np.argsort(~is_linked, kind="stable")
        self.add(keys[order], vectors[order])
        if len(copies := np.setdiff1d(linked, self._keys)) > _MOST_COPIES * len(linked):
            self._graph = None
            return
        self._graph.remove(copies.astype(np.uint64))
        waiting = ~np.isin(self._keys, linked)
        self._keys, self._vectors = self._keys[waiting], self._vectors[waiting]

    def _open_graph(self, saved: Path | bytearray) -> bool:
        """Takes a saved graph. It returns False if this release of usearch cannot read it."""
        try:
            (graph := self._new_graph()).load(str(saved) if isinstance(saved, Path) else saved)
        except (RuntimeError, ValueError):
            return False
        graph.expansion_add = graph.expansion_search = self._expansion
        self._graph = graph
        return True

    def _new_graph(self) -> Any:
        from usearch.index import Index

        expansions: dict[str, Any] = {"expansion_add": self._expansion, "expansion_search": self._expansion}
        return Index(ndim=self._vectors.shape[1], metric="cos", dtype="i8", connectivity=16, **expansions)


def _quantized(vectors: Float[np.ndarray, "rows width"]) -> Int[np.ndarray, "rows width"]:
    """The vectors in 8 bits, each stretched to the whole range, which leaves its cosines as they are."""
    return np.round(vectors * (127 / np.abs(vectors).max(1, keepdims=True, initial=1e-6))).astype(np.int8)
