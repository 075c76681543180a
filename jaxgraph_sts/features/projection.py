"""The one fixed projection from the encoder's width to the model's."""

import numpy as np
from jaxtyping import Float


def principal_projection(
    vectors: Float[np.ndarray, "words inputs"], width: int
) -> tuple[Float[np.ndarray, " inputs"], Float[np.ndarray, "inputs width"]]:
    """The mean and the leading principal axes, scaled so that the output's mean variance is 1.

    An encoder narrower than `width` leaves the last columns zero.
    """
    mean = vectors.mean(0, dtype=np.float64)
    centred = vectors - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(vectors))
    variances, axes = variances[::-1][:width], axes[:, ::-1][:, :width]
    axes = np.pad(axes, ((0, 0), (0, width - axes.shape[1]))) / np.sqrt(max(variances.sum() / width, 1e-12))
    return mean.astype(np.float32), axes.astype(np.float32)
