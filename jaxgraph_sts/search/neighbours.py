"""The nearest of many unit vectors: by exact products while they are few, and then through usearch's graph."""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

EXACT_UP_TO = 20_000
_QUERIES = 512
Found = tuple[Int[np.ndarray, "queries count"], Float[np.ndarray, "queries count"]]
"""Keys and cosines, nearest first. Where there are too few, the cosine is minus infinity."""


def nearest(keys: Int[np.ndarray, "#queries all"], cosines: Float[np.ndarray, "queries all"], count: int) -> Found:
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
    def __init__(self, width: int, *, expansion: int) -> None:
        """A greater `expansion` of the search in the graph misses fewer neighbours, and is slower."""
        self._keys, self._vectors = np.zeros(0, np.int64), np.zeros((0, width), np.float32)
        self._expansion = expansion
        self._graph: Any = None

    def add(self, keys: Int[np.ndarray, " new"], vectors: Float[np.ndarray, "new width"]) -> None:
        if self._graph is None:
            self._keys, self._vectors = np.append(self._keys, keys), np.concatenate([self._vectors, vectors])
            if len(self._keys) <= EXACT_UP_TO:
                return
            self._graph, keys, vectors = self._new_graph(), self._keys, self._vectors
            self._keys, self._vectors = keys[:0].copy(), vectors[:0].copy()
        if len(keys):
            # With more threads the graph differs from run to run, and usearch can leave a vector unreachable.
            self._graph.add(keys, _in_8_bits(vectors), threads=1)

    def remove(self, keys: Int[np.ndarray, " old"]) -> None:
        if self._graph is not None:
            self._graph.remove(keys.astype(np.uint64))
        kept = ~np.isin(self._keys, keys)
        self._keys, self._vectors = self._keys[kept], self._vectors[kept]

    def search(self, queries: Float[np.ndarray, "queries width"], count: int) -> Found:
        if self._graph is None:
            blocks = (queries[start : start + _QUERIES] for start in range(0, len(queries), _QUERIES))
            keys, cosines = zip(*(nearest(self._keys[None], x @ self._vectors.T, count) for x in blocks), strict=True)
            return np.concatenate(keys), np.concatenate(cosines)
        found = self._graph.search(_in_8_bits(queries), count, threads=int(len(queries) == 1))
        if len(queries) == 1:
            return nearest(found.keys.astype(np.int64)[None], 1 - found.distances[None], count)
        exists = np.arange(count)[None] < found.counts[:, None]
        return np.where(exists, found.keys.astype(np.int64), 0), np.where(exists, 1 - found.distances, -np.inf)

    def save_graph(self, path: Path) -> None:
        if self._graph is not None:
            self._graph.save(str(path))

    def open_graph(self, path: Path) -> bool:
        """False if there is none, or if this release of usearch cannot read it."""
        if not path.exists():
            return False
        try:
            (graph := self._new_graph()).load(str(path))
        except (RuntimeError, ValueError):
            return False
        graph.expansion_add = graph.expansion_search = self._expansion
        self._graph = graph
        return True

    def _new_graph(self) -> Any:
        from usearch.index import Index

        expansions: dict[str, Any] = {"expansion_add": self._expansion, "expansion_search": self._expansion}
        return Index(ndim=self._vectors.shape[1], metric="cos", dtype="i8", connectivity=16, **expansions)


def _in_8_bits(vectors: Float[np.ndarray, "rows width"]) -> Int[np.ndarray, "rows width"]:
    """Each is stretched to the whole range, which leaves its cosines as they are."""
    return np.round(vectors * (127 / np.abs(vectors).max(1, keepdims=True, initial=1e-6))).astype(np.int8)
