"""Layers that the parser, the encoder and the models share."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

# Finite, so that a row with nothing to attend to gives no NaN.
MASKED_LOGIT = -1e9


def dropout(
    x: Float[Array, "*shape"], rate: float, key: PRNGKeyArray | None, shared_axis: int | None = None
) -> Float[Array, "*shape"]:
    """Dropout, or `x` itself without a key. One mask serves all of `shared_axis`, which saves drawing random bits."""
    if key is None or rate == 0:
        return x
    shape = tuple(1 if axis == shared_axis else size for axis, size in enumerate(x.shape))
    return x * (jax.random.bernoulli(key, 1 - rate, shape) / (1 - rate))


def pair_dropout(
    x: Float[Array, "texts words width"], rate: float, key: PRNGKeyArray | None
) -> Float[Array, "texts words width"]:
    """Dropout with one mask for all words of texts 2k and 2k + 1, so that noise is not read as a difference."""
    return dropout(x.reshape(len(x) // 2, -1, x.shape[2]), rate, key, shared_axis=1).reshape(x.shape)


def weighted_mean(
    x: Float[Array, "texts words width"], weights: Float[Array, "texts words"]
) -> Float[Array, "texts width"]:
    return (x * weights[..., None]).sum(1) / (weights.sum(1, keepdims=True) + 1e-6)


def split_key(key: PRNGKeyArray | None, count: int) -> list[PRNGKeyArray | None]:
    """`count` new keys, or as many Nones if there is no key."""
    return [None] * count if key is None else list(jax.random.split(key, count))


def shifted(x: Array, offset: int) -> Array:
    """At each position of the second axis, the item `offset` places on, or zero beyond the row."""
    # Nearby offsets slice the same padded array, which XLA vectorises where it would not a padding of their own.
    margin = max(abs(offset), 2)
    padded = jnp.pad(x, [(0, 0), (margin, margin)] + [(0, 0)] * (x.ndim - 2))
    return padded[:, margin + offset : margin + offset + x.shape[1]]


def embed_ids(table: nnx.Param, ids: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
    """Rows of a small table. A negative id gives zeros."""
    return _rows(table[...], ids)


@jax.custom_jvp
def _rows(table: Float[Array, "rows width"], ids: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
    return jnp.pad(table, ((1, 0), (0, 0))).at[ids + 1].get(mode="clip", wrap_negative_indices=False)


@_rows.defjvp
def _rows_as_product(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The JVP of `_rows` as a one-hot product, whose gradient is far quicker on the CPU than that of a gather."""
    table, ids = primals
    chosen = jax.nn.one_hot(ids.ravel(), len(table))
    return _rows(table, ids), (chosen @ tangents[0]).reshape(*ids.shape, -1)


def l2_normalize(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """`x` scaled to unit length along its last axis. A zero vector stays zero."""
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-9)


class Projection(nnx.Module):
    """A fixed linear map of centred vectors. It is set once from the training words, and never trained."""

    def __init__(self, inputs: int, width: int) -> None:
        self.mean = nnx.Variable(jnp.zeros(inputs))
        self.axes = nnx.Variable(jnp.eye(inputs, width))

    def __call__(self, x: Float[Array, "*nodes inputs"]) -> Float[Array, "*nodes width"]:
        return ((x.reshape(-1, x.shape[-1]) - self.mean[...][None]) @ self.axes[...]).reshape(*x.shape[:-1], -1)


class Dense(nnx.Linear):
    """A linear layer that runs as one two-dimensional product, whose gradient XLA computes fastest on the CPU.

    It multiplies in its kernel's precision, and sums in float32.
    """

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:  # type: ignore[override]
        kernel = self.kernel[...]
        y = jnp.dot(x.reshape(-1, x.shape[-1]).astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)
        return (y if self.bias is None else y + self.bias[...][None]).reshape(*x.shape[:-1], self.out_features)


class FeedForward(nnx.Module):
    """Two linear layers with an activation between them."""

    def __init__(self, width: int, hidden: int, activation: Callable[[Array], Array], *, rngs: nnx.Rngs) -> None:
        self.expand = Dense(width, hidden, rngs=rngs)
        self.contract = Dense(hidden, width, rngs=rngs)
        self.activation = activation

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        return self.contract(self.activation(self.expand(x)))


class SelfAttention(nnx.Module):
    """Scaled dot-product attention. Masks and position biases both arrive through `bias`."""

    def __init__(self, width: int, heads: int, *, rngs: nnx.Rngs) -> None:
        self.query = Dense(width, width, rngs=rngs)
        self.key = Dense(width, width, rngs=rngs)
        self.value = Dense(width, width, rngs=rngs)
        self.output = Dense(width, width, rngs=rngs)
        self.heads = heads

    def __call__(
        self, x: Float[Array, "batch length width"], bias: Float[Array, "#batch #heads #length length"]
    ) -> Float[Array, "batch length width"]:
        query, key, value = (
            layer(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scores = jnp.einsum("bhqd,bhkd->bhqk", query * query.shape[-1] ** -0.5, key) + bias
        mixed = jnp.einsum("bhqk,bhkd->bhqd", jax.nn.softmax(scores), value)
        return self.output(mixed.swapaxes(1, 2).reshape(x.shape))
