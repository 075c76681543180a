"""Host-side grouping of sequences into a few fixed shapes, so that little is compiled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, Shaped

from jaxgraph_sts.ragged import runs
from jaxgraph_sts.runtime.hardware import on_cpu

# The words in a large and in a small batch. On a CPU, the large one is what stays in a core's cache.
_CPU_WORDS, _ACCELERATOR_WORDS = (768, 0), (16_384, 2048)
# Up to this many small batches are quicker than a large one.
_MOST_SMALL = 5
_BULK_FROM = 200
# Attention's cost grows with the square of the length, so past this one a batch holds fewer words.
_SHORT = 64


class Batch(NamedTuple):
    """Which rows go through a network together."""

    members: Int[np.ndarray, " members"]
    shape: tuple[int, ...]
    """The padded shape: the number of rows, and then the slots of each row."""


def batches_by_bucket(
    members: Int[np.ndarray, " members"],
    needs: Int[np.ndarray, "members kinds"],
    buckets: Int[np.ndarray, "buckets kinds"],
    rows_for: Callable[[int, int], int],
) -> list[Batch]:
    """Batches in which each member has the first bucket with all the slots that it needs, of each kind.

    `rows_for(length, waiting)` gives a batch's rows, from its first kind of slots and the members still waiting there.
    """
    batches, bucket_of = [], (needs[:, None] <= buckets[None]).all(2).argmax(1)
    for bucket in sorted(set(bucket_of.tolist())):
        waiting, slots = members[bucket_of == bucket], buckets[bucket].tolist()
        while len(waiting):
            rows = rows_for(slots[0], len(waiting))
            batches.append(Batch(waiting[:rows], (rows, *slots)))
            waiting = waiting[rows:]
    return batches


@dataclass(frozen=True)
class Buckets:
    """The lengths to which texts are padded, and the batch shapes for each.

    A text's padded length follows from its own alone, so that no neighbour changes how its sums are rounded.
    """

    lengths: tuple[int, ...]
    texts_a_row: int = 1

    def row_counts(self, length: int) -> tuple[int, int]:
        """The number of rows in the large and in the small batch of this length."""
        sizes = _CPU_WORDS if on_cpu() else _ACCELERATOR_WORDS
        texts = (max(2, words * min(length, _SHORT) // length**2) for words in sizes)
        large, small = (count // self.texts_a_row * jax.local_device_count() for count in texts)
        return small if on_cpu() and length > _SHORT else large, small

    def up_to(self, longest: int) -> list[tuple[int, int]]:
        """Every shape that texts of up to `longest` items can take."""
        lengths = self.lengths[: np.searchsorted(self.lengths, longest) + 1]
        return [(rows, length) for length in lengths for rows in dict.fromkeys(self.row_counts(length))]

    def batches(self, lengths: Sequence[int] | Int[np.ndarray, " rows"], *, bulk: bool = False) -> list[Batch]:
        """Batches of the rows, longest first. On a CPU, `bulk` work takes only large ones, which repay compiling."""
        bulk = on_cpu() and (bulk or len(lengths) > _BULK_FROM)

        def rows_for(length: int, waiting: int) -> int:
            large, small = self.row_counts(length)
            return large if bulk or waiting > min(_MOST_SMALL * small, large // 2) else small

        needs, buckets = np.array(lengths, int)[:, None], np.array(self.lengths)[:, None]
        return sorted(batches_by_bucket(np.arange(len(needs)), needs, buckets, rows_for), key=lambda x: -x.shape[1])


def gather_rows(
    items: Shaped[np.ndarray, "items ..."],
    starts: Int[np.ndarray, " members"],
    lengths: Int[np.ndarray, " members"],
    shape: tuple[int, ...],
) -> Shaped[np.ndarray, "rows length ..."]:
    """Runs of `items` as rows, padded with zeros."""
    padded = np.zeros(shape + items.shape[1:], items.dtype)
    padded[: len(lengths)][np.arange(shape[1])[None, :] < lengths[:, None]] = items.take(runs(starts, lengths), axis=0)
    return padded


def pad_rows(
    rows: Sequence[Shaped[np.ndarray, "_ ..."]], shape: tuple[int, ...]
) -> Shaped[np.ndarray, "rows length ..."]:
    """The rows stacked into one array of `shape`, padded with zeros."""
    padded = np.zeros(shape + rows[0].shape[1:], rows[0].dtype)
    for target, row in zip(padded, rows, strict=False):
        target[: len(row)] = row
    return padded
