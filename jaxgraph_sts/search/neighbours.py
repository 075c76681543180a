"""The nearest of a namespace's vectors, by an inverted file (IVF) that lives in the index's own database.

A namespace starts as one cell, and a cell that grows too large is split by k-means. A query searches the cells with the
nearest centres, and so all of them while they are few. The cells change in the same transaction as the rows, so there
is nothing to load, to keep in step or to train. Equal vectors are one point, so copies crowd out no other result.
"""

import secrets
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from jaxtyping import Float, Int

from jaxgraph_sts.runtime.threads import single_threaded_blas
from jaxgraph_sts.search.clustering import kmeans, nearest_centres
from jaxgraph_sts.search.database import Sql

LARGEST_CELL, PROBES = 512, 32
SCHEMA = (
    "CREATE TABLE sts_cells (cell {key}, namespace TEXT NOT NULL, size INTEGER, revision BIGINT, centre {blob})",
    "CREATE INDEX sts_cells_namespace ON sts_cells (namespace, cell, revision)",
    "CREATE TABLE sts_points (cell BIGINT, point BIGINT, code {code}, PRIMARY KEY (cell, point)) {clustered}",
    "CREATE UNIQUE INDEX sts_points_point ON sts_points (point)",
)
TABLES = ("sts_cells", "sts_points")
_SPLIT_ROUNDS = 4
_CACHED_BYTES, _ENTRY_BYTES = 64 << 20, 1000
Points = Int[np.ndarray, " _points"]
Codes = Int[np.ndarray, "_points width"]


class _Cell(NamedTuple):
    """A cell's vectors, as they were at its `revision`."""

    revision: int
    points: Points
    codes: Codes
    lengths: Float[np.ndarray, " points"]


class _Centres(NamedTuple):
    """A namespace's cells, as they were at its `revision`."""

    revision: tuple
    cells: Int[np.ndarray, " cells"]
    centres: Float[np.ndarray, "cells width"]


def quantized(vectors: Float[np.ndarray, "points width"]) -> Codes:
    """The vectors in 8 bits, each stretched to the whole range, which leaves its cosines as they are."""
    vectors = vectors.astype(np.float32)
    return np.round(vectors * (127 / np.abs(vectors).max(1, keepdims=True, initial=1e-6))).astype(np.int8)


class Neighbours:
    """The cells of one database, of which the lately used are kept in memory."""

    def __init__(self) -> None:
        self._cache: Any = LRUCache(_CACHED_BYTES, lambda entry: _ENTRY_BYTES + entry[2].nbytes)
        self._lock = threading.Lock()

    def nearest(self, sql: Sql, namespace: str, query: Float[np.ndarray, " width"], count: int) -> list[tuple]:
        """Up to `count` points with their cosines, nearest first."""
        cells = sql("SELECT cell, revision FROM sts_cells WHERE namespace = ? LIMIT ?", namespace, PROBES + 1)
        with single_threaded_blas():  # A fork beside its threads would leave this one waiting for good.
            if len(cells) > PROBES:
                _, every, centres = self._centres(sql, namespace)
                near = every[np.argpartition(-(centres @ query), PROBES)[:PROBES]]
                cells = sql.among("SELECT cell, revision FROM sts_cells WHERE cell IN ({})", near.tolist())
            if not cells:
                return []
            if sql.is_postgres:
                return sql(
                    "SELECT point, 1 - (code <=> ?::halfvec) AS cosine FROM sts_points WHERE cell = ANY(?) "
                    "ORDER BY cosine DESC, point LIMIT ?",
                    *(_halfvec(query), [cell for cell, _ in cells], count),
                )
            read = [self._cell(sql, *cell) for cell in cells]
            cosines = np.concatenate([x.codes.astype(np.float32) @ query / x.lengths for x in read])
        points = np.concatenate([x.points for x in read])
        best = np.argpartition(-cosines, min(count, len(points) - 1))[:count]
        best = best[np.lexsort((points[best], -cosines[best]))]
        return [*zip(points[best].tolist(), cosines[best].tolist(), strict=True)]

    def add(self, sql: Sql, namespace: str, points: Points, codes: Codes) -> None:
        """Files the points that are new. Those of a cell that overflows are filed again, among its parts too."""
        known = sql.among("SELECT point FROM sts_points WHERE point IN ({})", points.tolist())
        firsts = np.unique(points, return_index=True)[1]
        firsts = firsts[~np.isin(points[firsts], [point for (point,) in known])] if known else firsts
        points, codes = points[firsts], codes[firsts]
        if not self.has_any(sql, namespace):
            _new_cells(sql, namespace, np.zeros((1, codes.shape[1]), np.float32))
        for rounds_left in reversed(range(_SPLIT_ROUNDS)):
            layout = self._centres(sql, namespace)
            homes = layout.cells[nearest_centres(codes, layout.centres)]
            sizes = sql.among("SELECT cell, size FROM sts_cells WHERE cell IN ({})", np.unique(homes).tolist())
            arriving = Counter(homes.tolist())
            full = [cell for cell, size in sizes if size + arriving[cell] > LARGEST_CELL and rounds_left]
            waits = np.isin(homes, full)
            _file(sql, homes, points, codes, np.flatnonzero(~waits))
            if not full:
                break
            parts = [_split(sql, namespace, cell, points[homes == cell], codes[homes == cell]) for cell in full]
            points, codes = map(np.concatenate, zip(*parts, strict=True))
        if rounds_left < _SPLIT_ROUNDS - 1:
            sql("DELETE FROM sts_cells WHERE namespace = ? AND size = 0", namespace)

    def remove(self, sql: Sql, points: Sequence[int]) -> None:
        """Drops the points, and the cells that this empties."""
        leaving = Counter(cell for (cell,) in sql.among("SELECT cell FROM sts_points WHERE point IN ({})", points))
        sql.among("DELETE FROM sts_points WHERE point IN ({})", points)
        _resize(sql, {cell: -count for cell, count in leaving.items()})
        sql.among("DELETE FROM sts_cells WHERE cell IN ({}) AND size = 0", [*leaving])

    def has_any(self, sql: Sql, namespace: str) -> bool:
        return bool(sql("SELECT 1 FROM sts_cells WHERE namespace = ? LIMIT 1", namespace))

    def _centres(self, sql: Sql, namespace: str) -> _Centres:
        (revision,) = sql("SELECT COUNT(*), SUM(cell >> 24) FROM sts_cells WHERE namespace = ?", namespace)
        if not (found := self._cached(namespace, revision)):
            cells, blobs = zip(*sql("SELECT cell, centre FROM sts_cells WHERE namespace = ?", namespace), strict=True)
            centres = np.frombuffer(b"".join(blobs), "<f4").reshape(len(cells), -1)
            self._keep(namespace, found := _Centres(revision, np.array(cells), centres))
        return found

    def _cell(self, sql: Sql, cell: int, revision: int) -> _Cell:
        if not (found := self._cached(cell, revision)):
            points, codes = _members(sql, cell)
            lengths = np.sqrt(np.vecdot(wide := codes.astype(np.float32), wide)).clip(1e-9)
            self._keep(cell, found := _Cell(revision, points, codes, lengths))
        return found

    def _cached(self, key: int | str, revision: Any) -> Any:
        with self._lock:
            return found if (found := self._cache.get(key)) and found.revision == revision else None

    def _keep(self, key: int | str, entry: _Cell | _Centres) -> None:
        with self._lock:
            if self._cache.getsizeof(entry) <= _CACHED_BYTES:
                self._cache[key] = entry


def _members(sql: Sql, cell: int) -> tuple[Points, Codes]:
    """The points of a cell that has some, and their codes."""
    if sql.is_postgres:
        points, blobs = zip(*sql("SELECT point, halfvec_send(code) FROM sts_points WHERE cell = ?", cell), strict=True)
        codes = np.frombuffer(b"".join(blobs), ">f2").reshape(len(points), -1)[:, 2:]  # Each starts with a header.
        return np.array(points), codes.astype(np.int8)
    # As one row, since Python would take longer over the rows than the search does.
    joined = "GROUP_CONCAT(point), CAST(GROUP_CONCAT(code, '') AS BLOB)"
    ((listed, blob),) = sql(f"SELECT {joined} FROM sts_points WHERE cell = ?", cell)
    return (numbers := np.fromstring(listed, np.int64, sep=",")), np.frombuffer(blob, np.int8).reshape(len(numbers), -1)


def _file(sql: Sql, homes: Points, points: Points, codes: Codes, chosen: Int[np.ndarray, " chosen"]) -> None:
    stored, rows = _halfvec if sql.is_postgres else np.ndarray.tobytes, chosen[np.argsort(homes[chosen], stable=True)]
    filed = zip(homes[rows].tolist(), points[rows].tolist(), (stored(codes[row]) for row in rows), strict=True)
    sql.many("INSERT INTO sts_points VALUES (?, ?, ?)", filed)
    _resize(sql, Counter(homes[rows].tolist()))


def _split(sql: Sql, namespace: str, cell: int, points: Points, codes: Codes) -> tuple[Points, Codes]:
    """Puts empty cells in the place of one to which these points would come. It returns them, and the cell's own."""
    if sql("SELECT 1 FROM sts_points WHERE cell = ? LIMIT 1", cell):
        points, codes = map(np.concatenate, zip((points, codes), _members(sql, cell), strict=True))
    for table in TABLES:
        sql(f"DELETE FROM {table} WHERE cell = ?", cell)
    order = np.argsort(points)
    _new_cells(sql, namespace, kmeans(codes := codes[order], max(2, 2 * len(points) // LARGEST_CELL)))
    return points[order], codes


def _new_cells(sql: Sql, namespace: str, centres: Float[np.ndarray, "cells width"]) -> None:
    rows = ((_token(), namespace, centre.astype("<f4").tobytes()) for centre in centres)
    sql.many("INSERT INTO sts_cells VALUES (?, ?, 0, 0, ?)", rows)


def _resize(sql: Sql, growth: dict[int, int]) -> None:
    rows = ((count, _token(), cell) for cell, count in growth.items())
    sql.many("UPDATE sts_cells SET size = size + ?, revision = ? WHERE cell = ?", rows)


def _token() -> int:
    """A number that never comes again, as a count could after a failed transaction or in a copy."""
    return secrets.randbits(62)


def _halfvec(vector: np.ndarray) -> str:
    return str(vector.tolist())
