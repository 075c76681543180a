"""Layers as pure functions of their parameters, in NumPy or JAX. `layers` has the Flax modules that hold them.

In NumPy `x += y` changes `x`, so it is used only on an array that the function has made itself.
"""

from collections.abc import Callable
from typing import Any

from jaxtyping import Float, Int, Shaped

from jaxgraph_sts.nn.backend import Array, Key, namespace

# Finite, so that a row with nothing to attend to gives no NaN.
MASKED_LOGIT = -1e9
NEIGHBOURS = (-2, -1, 1, 2)


def dense(params: Any, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
    """A linear layer, as one two-dimensional product, whose gradient XLA computes fastest on the CPU."""
    kernel = params.kernel[...]
    y = namespace(kernel).product(x.reshape(-1, x.shape[-1]), kernel)
    if params.bias is not None:
        y += params.bias[...][None]
    return y.reshape(*x.shape[:-1], kernel.shape[1])


def rms_norm(params: Any, x: Float[Array, "rows words width"]) -> Float[Array, "rows words width"]:
    """RMSNorm, as Flax defines it."""
    xp = namespace(x)
    y = x * xp.rsqrt(xp.row_dot(x, x) / x.shape[2] + 1e-6)[..., None]
    y *= params.scale[...][None, None]
    return y


def feed_forward(
    params: Any, x: Float[Array, "*batch width"], activation: Callable[[Array], Array]
) -> Float[Array, "*batch width"]:
    """Two linear layers with an activation between them."""
    return dense(params.contract, activation(dense(params.expand, x)))


def split_heads(x: Float[Array, "batch length width"], heads: int) -> Float[Array, "batch heads length head_width"]:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def self_attention(
    params: Any, x: Float[Array, "batch length width"], bias: Float[Array, "#batch #heads #length length"], heads: int
) -> Float[Array, "batch length width"]:
    """Scaled dot-product attention. Masks and position biases both arrive through `bias`."""
    query, key, value = (split_heads(dense(layer, x), heads) for layer in (params.query, params.key, params.value))
    scores = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
    scores += bias
    return dense(params.output, (namespace(scores).softmax(scores) @ value).swapaxes(1, 2).reshape(x.shape))


def neighbour_masks(text_ids: Int[Array, "rows words"]) -> Float[Array, "neighbours rows words 1"]:
    """For each of the `NEIGHBOURS`, 1 where it has the word's text id, and else 0."""
    return (namespace(text_ids).stack(_neighbours(text_ids)) == text_ids[None]).astype("float32")[..., None]


def depthwise_convolution(
    weights: Any, x: Float[Array, "rows words width"], masks: Float[Array, "neighbours rows words 1"]
) -> Float[Array, "rows words width"]:
    """x_i + sum_k w_k x_{i+k}, over the neighbours that `neighbour_masks` lets through."""
    weights = weights[...][:, None, None]
    for index, neighbour in enumerate(_neighbours(x)):
        message = neighbour * weights[index]
        message *= masks[index]
        message += x
        x = message
    return x


def _neighbours(x: Shaped[Array, "rows words ..."]) -> list[Array]:
    # All offsets slice one padded array, which XLA vectorises where it would not a padding for each.
    length, margin = x.shape[1], max(NEIGHBOURS)
    padded = namespace(x).pad(x, [(0, 0), (margin, margin)] + [(0, 0)] * (x.ndim - 2))
    return [padded[:, margin + offset : margin + offset + length] for offset in NEIGHBOURS]


def embed_ids(table: Any, ids: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
    """Rows of a small table. A negative id gives zeros."""
    return namespace(table[...]).embed(table[...], ids)


def sum_of_pieces(table: Any, pieces: Int[Array, "*words pieces"]) -> Float[Array, "*words width"]:
    """The sum of the rows of a `table.embedding` for each word's pieces. Id 0 is padding, and adds nothing."""
    rows = table.embedding[...]
    return namespace(rows).sum_of_pieces(rows, getattr(table, "scales", None), pieces)


def embed_pieces(table: Any, ids: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
    """Rows of a `table.embedding`, which may be in 8 bits with a scale for each row."""
    rows, scales = table.embedding[...][ids], getattr(table, "scales", None)
    return rows if scales is None else rows * scales[ids]


def l2_normalize(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """`x` scaled to unit length along its last axis. A zero vector stays zero."""
    xp = namespace(x)
    return x * xp.rsqrt(xp.row_dot(x, x) + 1e-9)[..., None]


def weighted_mean(
    x: Float[Array, "texts words width"], weights: Float[Array, "texts words"]
) -> Float[Array, "texts width"]:
    return (x * weights[..., None]).sum(1) / (weights.sum(1, keepdims=True) + 1e-6)


def dropout(x: Float[Array, "*shape"], rate: float, key: Key, shared_axis: int | None = None) -> Float[Array, "*shape"]:
    """Dropout, or `x` itself without a key. One mask serves all of `shared_axis`, which saves drawing random bits."""
    if key is None or rate == 0:
        return x
    shape = tuple(1 if axis == shared_axis else size for axis, size in enumerate(x.shape))
    return x * (namespace(key).random.bernoulli(key, 1 - rate, shape) / (1 - rate))


def pair_dropout(x: Float[Array, "texts words width"], rate: float, key: Key) -> Float[Array, "texts words width"]:
    """Dropout with one mask for all words of texts 2k and 2k + 1, so that noise is not read as a difference."""
    return dropout(x.reshape(len(x) // 2, -1, x.shape[2]), rate, key, shared_axis=1).reshape(x.shape)


def split_key(key: Key, count: int) -> list[Key]:
    """`count` new keys, or as many Nones if there is no key."""
    return [None] * count if key is None else list(namespace(key).random.split(key, count))
