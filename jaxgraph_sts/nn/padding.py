"""Host-side grouping of sequences into a few fixed shapes, so that little is compiled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, Shaped

from jaxgraph_sts.nn.hardware import on_cpu
from jaxgraph_sts.ragged import runs

# The words in a large and in a small batch. On a CPU, the large one is what stays in a core's cache.
_CPU_WORDS, _ACCELERATOR_WORDS = (768, 0), (16_384, 2048)
# Up to this many small batches are quicker than a large one.
_MOST_SMALL = 5
_BULK_FROM = 200
# Attention's cost grows with the square of the length, so past this one a batch holds fewer words.
_SHORT = 64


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
        texts = (max(2, words * min(length, _SHORT) // length**2) for words in sizes)
        large, small = (count // self.texts_a_row * jax.local_device_count() for count in texts)
        return small if on_cpu() and length > _SHORT else large, small

    def up_to(self, longest: int) -> list[tuple[int, int]]:
        """Every shape that texts of up to `longest` items can take."""
        lengths = self.lengths[: np.searchsorted(self.lengths, longest) + 1]
        return [(rows, length) for length in lengths for rows in dict.fromkeys(self.row_counts(length))]

    def batches(self, lengths: Sequence[int] | Int[np.ndarray, " rows"], *, bulk: bool = False) -> list[Batch]:
        """A CPU's `bulk` work takes only large batches, since small ones would not repay their compiling."""
        batches, bucket_of = [], np.searchsorted(self.lengths, lengths)
        bulk = on_cpu() and (bulk or len(lengths) > _BULK_FROM)
        for bucket in sorted(set(bucket_of.tolist()), reverse=True):
            members, length = np.flatnonzero(bucket_of == bucket), self.lengths[bucket]
            large, small = self.row_counts(length)
            while len(members):
                rows = large if bulk or len(members) > min(_MOST_SMALL * small, large // 2) else small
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
    padded[: len(lengths)][np.arange(shape[1])[None, :] < lengths[:, None]] = items.take(runs(starts, lengths), axis=0)
    return padded


def pad_rows(
    rows: Sequence[Shaped[np.ndarray, "_ ..."]], shape: tuple[int, int]
) -> Shaped[np.ndarray, "rows length ..."]:
    padded = np.zeros(shape + rows[0].shape[1:], rows[0].dtype)
    for target, row in zip(padded, rows, strict=False):
        target[: len(row)] = row
    return padded
