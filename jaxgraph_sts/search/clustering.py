"""k-means over the directions of vectors."""

import numpy as np
from jaxtyping import Float, Int, Real

_SAMPLED_A_CELL, _FEWEST_SAMPLED, _ROUNDS = 40, 1024, 6
_BLOCK = 2048


def kmeans(vectors: Real[np.ndarray, "rows width"], count: int) -> Float[np.ndarray, "centres width"]:
    """Up to `count` centres of unit length, by Lloyd's algorithm on a sample. The same vectors give the same."""
    drawn = np.random.default_rng(0).permutation(len(vectors))[: max(_FEWEST_SAMPLED, _SAMPLED_A_CELL * count)]
    centres = (sample := unit(vectors[drawn]))[:count]
    for _ in range(_ROUNDS):
        order = np.argsort(homes := nearest_centres(sample, centres), stable=True)
        centres = unit(np.add.reduceat(sample[order], np.unique(homes[order], return_index=True)[1]))
    return centres


def nearest_centres(
    vectors: Real[np.ndarray, "rows width"], centres: Float[np.ndarray, "centres width"]
) -> Int[np.ndarray, " rows"]:
    """For each vector, the centre with the highest cosine."""
    blocks = (vectors[start : start + _BLOCK].astype(np.float32) for start in range(0, len(vectors), _BLOCK))
    return np.concatenate([np.zeros(0, int), *((block @ centres.T).argmax(1) for block in blocks)])


def unit(vectors: Real[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows width"]:
    """The vectors in float32, at unit length."""
    vectors = vectors.astype(np.float32)
    return vectors / np.sqrt(np.vecdot(vectors, vectors)).clip(1e-9)[:, None]
