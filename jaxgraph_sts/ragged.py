"""Sequences of different lengths that stand end to end in one array."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # Reading a text need not wait for it.
    from jaxtyping import Int, Shaped


def runs(starts: Int[np.ndarray, " runs"], lengths: Int[np.ndarray, " runs"]) -> Int[np.ndarray, " places"]:
    """The indices `start` to `start + length - 1` of each run, concatenated."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def run_sums(values: Shaped[np.ndarray, " items"], lengths: Int[np.ndarray, " runs"]) -> Shaped[np.ndarray, " runs"]:
    """The sum of each run of whole numbers or truth values. An empty one has 0."""
    before = np.zeros(len(values) + 1, np.uint64 if values.dtype == np.uint64 else int)
    np.cumsum(values, out=before[1:])
    ends = lengths.cumsum()
    return before[ends] - before[ends - lengths]
