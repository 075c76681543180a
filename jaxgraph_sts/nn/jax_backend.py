"""`jax.numpy`, with the other operations that the pure functions use. `numpy_backend` has the same names."""

from functools import partial, reduce
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int, Shaped


@jax.custom_jvp
def _embed(table: Float[Array, "rows width"], ids: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
    """Rows of a small table. A negative id gives zeros."""
    return jnp.pad(table, ((1, 0), (0, 0))).at[ids + 1].get(mode="clip", wrap_negative_indices=False)


@_embed.defjvp
def _embed_as_product(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The JVP as a one-hot product, whose gradient is far quicker on the CPU than that of a gather."""
    table, ids = primals
    chosen = jax.nn.one_hot(ids.ravel(), len(table))
    return _embed(table, ids), (chosen @ tangents[0]).reshape(*ids.shape, -1)


@jax.custom_jvp
def _sum_of_pieces(
    table: Shaped[Array, "rows width"], scales: Float[Array, "rows 1"] | None, pieces: Int[Array, "*words pieces"]
) -> Float[Array, "*words width"]:
    """The sum of the table's rows, each times its scale if it has one, for each word's pieces. Id 0 adds nothing."""

    def rows(ids: Int[Array, "*words"]) -> Float[Array, "*words width"]:
        found = table.at[ids].get(mode="clip") * (1 if scales is None else scales.at[ids].get(mode="clip"))
        return jnp.where((ids > 0)[..., None], found, 0)

    # One gather for each place, which XLA fuses into the sum. A single one would be written out in full.
    return reduce(jnp.add, map(rows, jnp.unstack(pieces, axis=-1)))


@_sum_of_pieces.defjvp
def _as_one_gather(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The JVP as one gather, so that the gradient takes one scatter. A table that is trained has no scales."""
    pieces = primals[2]
    return _sum_of_pieces(*primals), jnp.where((pieces > 0)[..., None], tangents[0][pieces], 0).sum(-2)


@jax.custom_vjp
def _half_product(
    x: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"]
) -> Float[Array, "rows outputs"]:
    return jnp.dot(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)


def _half_gradients(factors: tuple[Array, Array], dy: Float[Array, "rows outputs"]) -> tuple[Array, Array]:
    """The VJP with 16-bit factors too. The automatic one would multiply the cotangent in float32."""
    x, kernel = factors
    return _half_product(dy, kernel.T).astype(x.dtype), _half_product(x.T, dy.astype(kernel.dtype)).astype(kernel.dtype)


_half_product.defvjp(lambda *factors: (_half_product(*factors), factors), _half_gradients)


def _product(x: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"]) -> Float[Array, "rows outputs"]:
    """A product in the kernel's precision, summed in float32."""
    return _half_product(x, kernel) if kernel.dtype == jnp.bfloat16 else jnp.dot(x.astype(kernel.dtype), kernel)


def _segment_sum(x: Float[Array, "rows n width"], ids: Int[Array, "rows n"]) -> Float[Array, "rows n width"]:
    """In each row, the sum of the items that have each id. An id past the row is dropped."""
    return jax.vmap(partial(jraph.segment_sum, num_segments=x.shape[1]))(x, ids)


def _round_to_half(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The values that 16 bits can hold. The gradient passes straight through."""
    return x + jax.lax.stop_gradient(jax.lax.reduce_precision(x, 5, 10) - x)


OPERATIONS = SimpleNamespace(
    **vars(jnp)
    | {
        "GraphsTuple": jraph.GraphsTuple,
        "embed": _embed,
        "gather": jax.vmap(lambda row, places: row[places]),
        "gelu": jax.nn.gelu,
        "log_softmax": jax.nn.log_softmax,
        "named_scope": jax.named_scope,
        "product": _product,
        "random": jax.random,
        "relu": jax.nn.relu,
        "round_to_half": _round_to_half,
        "row_dot": lambda a, b: (a * b).sum(-1),
        "row_max": lambda x: x.max(-1),
        "row_sum": lambda x: x.sum(-1),
        "rsqrt": jax.lax.rsqrt,
        "scan": jax.lax.scan,
        "segment_sum": _segment_sum,
        "sigmoid": jax.nn.sigmoid,
        "softmax": jax.nn.softmax,
        "stop_gradient": jax.lax.stop_gradient,
        "sum_of_pieces": _sum_of_pieces,
        "vmap": jax.vmap,
        "while_loop": jax.lax.while_loop,
        "with_row": lambda x, row, value: x.at[row].set(value),
    }
)
