"""Host-side grouping of sequences into a few fixed shapes, so that little is compiled."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int, Shaped


def length_batches(
    lengths: Sequence[int], buckets: Sequence[int], slots: int
) -> Iterator[tuple[Int[np.ndarray, " members"], tuple[int, int]]]:
    """Yields the indices of each batch with its padded shape (rows, length), which holds about `slots` items."""
    bucket_of = np.searchsorted(buckets, lengths)
    for bucket in np.unique(bucket_of):
        members = np.flatnonzero(bucket_of == bucket)
        rows = max(1, slots // buckets[bucket])
        for start in range(0, len(members), rows):
            yield members[start : start + rows], (rows, buckets[bucket])


def pad_rows(
    rows: Sequence[Shaped[np.ndarray, "_ ..."]], shape: tuple[int, int]
) -> Shaped[np.ndarray, "rows length ..."]:
    padded = np.zeros(shape + rows[0].shape[1:], rows[0].dtype)
    for target, row in zip(padded, rows, strict=False):
        target[: len(row)] = row
    return padded
