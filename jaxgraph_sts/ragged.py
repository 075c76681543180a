"""Sequences of different lengths that stand end to end in one array."""

import numpy as np
from jaxtyping import Int


def runs(starts: Int[np.ndarray, " runs"], lengths: Int[np.ndarray, " runs"]) -> Int[np.ndarray, " places"]:
    """The indices `start` to `start + length - 1` of each run, concatenated."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
