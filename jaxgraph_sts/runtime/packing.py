"""Several texts in a row, for networks that keep them apart. One shape then serves all lengths, with little padding."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, Shaped

from jaxgraph_sts.ragged import runs
from jaxgraph_sts.runtime.hardware import on_cpu

# Up to this many small batches are quicker than a large one.
_MOST_SMALL = 3
# An accelerator's first large shape has so many times the rows.
_ACCELERATOR_FACTOR = 16


class Shape(NamedTuple):
    """The size of a packed batch."""

    rows: int
    length: int
    texts: int
    """The most texts that a row holds."""


class Packed(NamedTuple):
    """One packed batch: the texts that it holds, with the row and the offset of each."""

    members: Int[np.ndarray, " members"]
    rows: Int[np.ndarray, " members"]
    numbers: Int[np.ndarray, " members"]
    """Each member's place among its row's texts, from 0."""
    offsets: Int[np.ndarray, " members"]
    shape: Shape

    def arrays(
        self, items: Shaped[np.ndarray, "items ..."], starts: Int[np.ndarray, " all"], lengths: Int[np.ndarray, " all"]
    ) -> tuple[Shaped[np.ndarray, "rows length ..."], Int[np.ndarray, "rows length"]]:
        """The members' runs of `items`, and the texts' ids, which count from 1 in each row. Padding is 0 in both."""
        size, own = self.shape[:2], lengths[self.members]
        placed, ids = np.zeros((size[0] * size[1], *items.shape[1:]), items.dtype), np.zeros(size, np.int32)
        places = runs(self.rows * self.shape.length + self.offsets, own)
        placed[places] = items[runs(starts[self.members], own)]
        ids.reshape(-1)[places] = np.repeat(self.numbers + 1, own)
        return placed.reshape(size + items.shape[1:]), ids


@dataclass(frozen=True)
class Packing:
    """The shapes of packed batches on one CPU device.

    A text takes the first of `large` that it fits, unless the whole call fits a few batches of `small`.
    """

    small: Shape
    large: tuple[Shape, ...]

    def up_to(self, longest: int) -> list[Shape]:
        """Every shape that texts of up to `longest` items can take."""
        first, *rest = self.large[: sum(shape.length < longest for shape in self.large) + 1]
        first = first if on_cpu() else first._replace(rows=first.rows * _ACCELERATOR_FACTOR)
        return [shape._replace(rows=shape.rows * jax.local_device_count()) for shape in (self.small, first, *rest)]

    def batches(self, members: Int[np.ndarray, " members"], lengths: Int[np.ndarray, " all"]) -> list[Packed]:
        if not len(members):
            return []
        own = lengths[members]
        small, *large = self.up_to(own.max())
        if own.max() <= small.length and own.sum() <= _MOST_SMALL * small.rows * small.length:
            return _packed(members, own, small)
        chosen = np.searchsorted([shape.length for shape in large], own)
        return [
            x for kind in np.unique(chosen) for x in _packed(members[chosen == kind], own[chosen == kind], large[kind])
        ]


def _packed(members: Int[np.ndarray, " members"], lengths: Int[np.ndarray, " members"], shape: Shape) -> list[Packed]:
    """The members packed into batches of one shape.

    Rows of one pattern take all the texts that they can, and the next pattern is made of those that are left.
    """
    if len(members) <= shape.texts and lengths.sum() <= shape.length:
        return [Packed(members, 0 * members, np.arange(len(members)), lengths.cumsum() - lengths, shape)]
    left, order = np.bincount(lengths, minlength=1).tolist(), np.argsort(lengths, kind="stable")
    ends, total = list(accumulate(left)), 0
    slots: list[tuple[int, int, int, int, int]] = []
    while pattern := _pattern(left, shape):
        count = min(left[length] // pattern.count(length) for length in pattern)
        for number, (length, offset) in enumerate(zip(pattern, accumulate(pattern, initial=0), strict=False)):
            slots.append((count, ends[length] - left[length], total, number, offset))
            left[length] -= count
        total += count
    counts, firsts, first_rows, numbers, offsets = np.array(slots).T
    columns = members[order[runs(firsts, counts)]], runs(first_rows, counts), *np.repeat([numbers, offsets], counts, 1)
    table = np.array(columns)[:, np.argsort(columns[1], kind="stable")]
    parts = np.split(table, table[1].searchsorted(np.arange(shape.rows, total, shape.rows)), axis=1)
    return [Packed(own, rows % shape.rows, numbers, offsets, shape) for own, rows, numbers, offsets in parts]


def _pattern(left: list[int], shape: Shape) -> list[int]:
    """The lengths for one row, each the longest that still fits."""
    pattern, room = list[int](), shape.length
    for length in range(len(left) - 1, 0, -1):
        count = min(left[length], room // length, shape.texts - len(pattern))
        pattern += [length] * count
        room -= length * count
    return pattern
