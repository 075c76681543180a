"""Flax layers that the parser, the encoder and the models share."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jaxgraph_sts.nn.functional import dense, feed_forward, self_attention


class Projection(nnx.Module):
    """A fixed linear map of centred vectors. It is set once from the training words, and never trained.

    Args:
        inputs: The config's `encoder_width`.
        width: Its `sentence_width`.
    """

    def __init__(self, inputs: int, width: int) -> None:
        self.mean = nnx.Variable(jnp.zeros(inputs))
        self.axes = nnx.Variable(jnp.eye(inputs, width))

    def __call__(self, x: Float[Array, "*nodes inputs"]) -> Float[Array, "*nodes width"]:
        return ((x.reshape(-1, x.shape[-1]) - self.mean[...][None]) @ self.axes[...]).reshape(*x.shape[:-1], -1)


def principal_projection(
    vectors: Float[np.ndarray, "words inputs"], width: int
) -> tuple[Float[np.ndarray, " inputs"], Float[np.ndarray, "inputs width"]]:
    """A `Projection`'s mean and leading principal axes, scaled so that the output's mean variance is 1.

    An encoder narrower than `width` leaves the last columns zero.
    """
    mean = vectors.mean(0, dtype=np.float64)
    centred = vectors - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(vectors))
    variances, axes = variances[::-1][:width], axes[:, ::-1][:, :width]
    axes = np.pad(axes, ((0, 0), (0, width - axes.shape[1]))) / np.sqrt(max(variances.sum() / width, 1e-12))
    return mean.astype(np.float32), axes.astype(np.float32)


class FixedTable(nnx.Module):
    """Word-piece vectors that are fitted apart, and never trained with the rest."""

    def __init__(self, pieces: int, width: int) -> None:
        self.embedding = nnx.Variable(jnp.zeros((pieces, width)))


class Dense(nnx.Linear):
    """A linear layer that multiplies in its kernel's precision, and sums in float32."""

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:  # type: ignore[override]
        return dense(self, x)


class FeedForward(nnx.Module):
    """Two linear layers with an activation between them."""

    def __init__(self, width: int, hidden: int, activation: Callable[[Array], Array], *, rngs: nnx.Rngs) -> None:
        self.expand = Dense(width, hidden, rngs=rngs)
        self.contract = Dense(hidden, width, rngs=rngs)
        self.activation = activation

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        return feed_forward(self, x, self.activation)


class SelfAttention(nnx.Module):
    """Scaled dot-product attention."""

    def __init__(self, width: int, heads: int, *, rngs: nnx.Rngs) -> None:
        self.query = Dense(width, width, rngs=rngs)
        self.key = Dense(width, width, rngs=rngs)
        self.value = Dense(width, width, rngs=rngs)
        self.output = Dense(width, width, rngs=rngs)
        self.heads = heads

    def __call__(
        self, x: Float[Array, "batch length width"], bias: Float[Array, "#batch #heads #length length"]
    ) -> Float[Array, "batch length width"]:
        return self_attention(self, x, bias, self.heads)
