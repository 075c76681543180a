"""Host-side grouping of sequences into a few fixed shapes, so that little is compiled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, Shaped

from jaxgraph_sts.nn.hardware import on_cpu

# The words in a large and in a small batch. On a CPU, the large one is what stays in a core's cache.
_CPU_WORDS, _ACCELERATOR_WORDS = (1024, 0), (131_072, 2048)
# The part of a large batch from which it is quicker than small ones.
_CPU_SHARE, _ACCELERATOR_SHARE = 0.4, 0.05
# Two longer texts keep a core busy by themselves.
_LONGEST_IN_LARGE_BATCHES = 32


class Batch(NamedTuple):
    members: Int[np.ndarray, " members"]
    shape: tuple[int, int]
    """Rows and length, with padding."""


@dataclass(frozen=True)
class Shapes:
    """A text's padded length follows from its own alone, so that no neighbour changes how its sums are rounded."""

    lengths: tuple[int, ...]
    texts_a_row: int = 1

    def row_counts(self, length: int) -> tuple[int, int]:
        """Of the large and of the small batch."""
        sizes = _CPU_WORDS if on_cpu() else _ACCELERATOR_WORDS
        large, small = (max(2, words // length) // self.texts_a_row * jax.local_device_count() for words in sizes)
        return small if on_cpu() and length > _LONGEST_IN_LARGE_BATCHES else large, small

    def up_to(self, longest: int) -> list[tuple[int, int]]:
        """Every shape that texts of up to `longest` items can take."""
        lengths = self.lengths[: np.searchsorted(self.lengths, longest) + 1]
        return [(rows, length) for length in lengths for rows in dict.fromkeys(self.row_counts(length))]

    def batches(self, lengths: Sequence[int] | Int[np.ndarray, " rows"]) -> list[Batch]:
        batches, bucket_of = [], np.searchsorted(self.lengths, lengths)
        share = _CPU_SHARE if on_cpu() else _ACCELERATOR_SHARE
        for bucket in sorted(set(bucket_of.tolist()), reverse=True):
            members, length = np.flatnonzero(bucket_of == bucket), self.lengths[bucket]
            large, small = self.row_counts(length)
            while len(members):
                rows = large if len(members) >= share * large else small
                batches.append(Batch(members[:rows], (rows, length)))
                members = members[rows:]
        return batches


def gathered(
    items: Shaped[np.ndarray, "items ..."],
    starts: Int[np.ndarray, " members"],
    lengths: Int[np.ndarray, " members"],
    shape: tuple[int, int],
) -> Shaped[np.ndarray, "rows length ..."]:
    """Runs of `items` as rows, padded with zeros."""
    padded = np.zeros(shape + items.shape[1:], items.dtype)
    rows, places = np.nonzero(np.arange(shape[1])[None, :] < lengths[:, None])
    padded[rows, places] = items[starts[rows] + places]
    return padded


def pad_rows(
    rows: Sequence[Shaped[np.ndarray, "_ ..."]], shape: tuple[int, int]
) -> Shaped[np.ndarray, "rows length ..."]:
    padded = np.zeros(shape + rows[0].shape[1:], rows[0].dtype)
    for target, row in zip(padded, rows, strict=False):
        target[: len(row)] = row
    return padded
