"""Each vector's nearest earlier ones: by exact products while they are few, and then within k-means cells (IVF)."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.search.clustering import kmeans, unit
from jaxgraph_sts.search.groups import NONE

EXACT_UP_TO = 10_000
PROBES = 10
"""How many of its nearest cells a vector searches."""
_BLOCK = 1024
Rows = Int[np.ndarray, " _"]
Found = tuple[Int[np.ndarray, "queries count"], Float[np.ndarray, "queries count"]]
"""Rows and cosines, nearest first. Where there are too few, the cosine is minus infinity."""


def nearest_earlier(vectors: Float[np.ndarray, "rows width"], count: int, others: int | None = None) -> Found:
    """Each row's nearest earlier rows, or `NONE` where it has too few. The same vectors always give the same.

    With `others`, only so many rows at the start are searched, and only for the rest.
    """
    keys, cosines = np.full((len(vectors), count), NONE, np.int32), np.full((len(vectors), count), -np.inf, np.float32)
    cells = list(_cells(vectors))
    with progress_bar("finding candidates", "cells", len(cells)) as bar:
        for members, queries in cells:
            for stored in _blocks(members if others is None else members[members < others]):
                matrix = unit(vectors[stored])
                for asked in _blocks(queries[queries >= max(stored[0] + 1, others or 0)]):
                    found = np.where(stored[None] < asked[:, None], unit(vectors[asked]) @ matrix.T, -np.inf)
                    _keep_best(keys, cosines, asked, stored, found)
            bar.update()
    return keys, cosines


def _keep_best(
    keys: Int[np.ndarray, "rows count"],
    cosines: Float[np.ndarray, "rows count"],
    asked: Rows,
    stored: Rows,
    found: Float[np.ndarray, "asked stored"],
) -> None:
    """Each row's best takes the place of its worst so far, until none is better. Most rows drop out at once."""
    while len(asked):
        best = found.argmax(1)
        values = found[np.arange(len(asked)), best]
        better = np.flatnonzero(values > cosines[asked, -1])
        asked, found, best = asked[better], found[better], best[better]
        found[np.arange(len(asked)), best] = -np.inf
        keys[asked, -1], cosines[asked, -1] = stored[best], values[better]
        order = asked[:, None], np.argsort(-cosines[asked], axis=1, kind="stable")
        keys[asked], cosines[asked] = keys[order], cosines[order]


def _cells(vectors: Float[np.ndarray, "rows width"]) -> Iterator[tuple[Rows, Rows]]:
    """Each cell's members, and the rows that search it, both in order."""
    rows = np.arange(len(vectors))
    if len(vectors) <= EXACT_UP_TO:
        yield rows, rows
        return
    centres = kmeans(vectors, int(1.5 * len(vectors) ** 0.5))
    distances = (-vectors[block].astype(np.float32) @ centres.T for block in _blocks(rows))
    probed = np.concatenate(
        [np.argpartition(x, range(min(PROBES, len(centres))))[:, :PROBES].copy() for x in distances]
    )

    def by_cell(chosen: Int[np.ndarray, "rows cells"]) -> list[Rows]:
        ends = np.bincount(chosen.ravel(), minlength=len(centres)).cumsum()
        return np.split(np.argsort(chosen.ravel(), kind="stable") // chosen.shape[1], ends[:-1])

    yield from zip(by_cell(probed[:, :1]), by_cell(probed), strict=True)


def _blocks(rows: Rows) -> list[Rows]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]
