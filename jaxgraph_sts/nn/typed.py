"""Linear layers in which each node's type chooses its matrix."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.nn.functional import embed_ids
from jaxgraph_sts.nn.layers import Dense

_SMALLEST_TILE, _FULL_TILES = 16, 24


class Tiles(NamedTuple):
    """Nodes sorted into tiles of one type each, so that a node costs one product however many types there are."""

    nodes: Int[Array, "tiles size"]
    """The node at each place of each tile. An unused place names a node past the last."""
    places: Int[Array, " nodes"]
    """Each node's place in the flattened tiles. Padding has a place past the last."""
    types: Int[Array, " tiles"]
    used: Int[Array, ""]


def tiles_of(types: Int[Array, " nodes"], count: int) -> Tiles:
    """The `Tiles` for nodes of `count` types. A negative type marks padding."""
    size = max(_SMALLEST_TILE, len(types) // _FULL_TILES)
    most = len(types) // size + count
    members = jax.nn.one_hot(types, count, dtype=jnp.int32)
    needed = -(-members.sum(0) // size)
    ends = jnp.cumsum(needed)
    ranks = size * (ends - needed)[None] + jnp.cumsum(members, 0) - 1
    places = jnp.where(types >= 0, (members * ranks).sum(1), most * size)
    nodes = jnp.full(most * size, len(types)).at[places].set(jnp.arange(len(types)), mode="drop")
    return Tiles(nodes.reshape(most, size), places, (ends[None] <= jnp.arange(most)[:, None]).sum(1), ends[-1])


def _rows(x: Float[Array, "all width"], rows: Int[Array, "*chosen"]) -> Float[Array, "*chosen width"]:
    return x.at[rows].get(mode="fill", fill_value=0)


@jax.custom_vjp
def typed_product(
    x: Float[Array, "nodes inputs"], kernels: Float[Array, "types inputs outputs"], tiles: Tiles
) -> Float[Array, "nodes outputs"]:
    """Each row of `x` times its type's matrix. Padding gives zeros."""
    tiled = _rows(x, tiles.nodes).astype(kernels.dtype)

    def multiply(tile: Array, y: Array) -> Array:
        return y.at[tile].set(jnp.dot(tiled[tile], kernels[tiles.types[tile]], preferred_element_type=jnp.float32))

    def multiply_all() -> Float[Array, "tiles size outputs"]:
        chosen = kernels.at[tiles.types].get(mode="clip")
        return jnp.einsum("tni,tio->tno", tiled, chosen, preferred_element_type=jnp.float32)

    # A CPU is quicker looping over the used tiles, but a GPU would wait for the host at each.
    y = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.fori_loop(0, tiles.used, multiply, jnp.zeros((*tiles.nodes.shape, kernels.shape[2]))),
        default=multiply_all,
    )
    return _rows(y.reshape(-1, kernels.shape[2]), tiles.places)


def _forward(x: Array, kernels: Array, tiles: Tiles) -> tuple[Array, tuple[Array, Array, Tiles]]:
    return typed_product(x, kernels, tiles), (x, kernels, tiles)


def _backward(kept: tuple[Array, Array, Tiles], dy: Array) -> tuple[Array, Array, None]:
    """The VJP of `typed_product`. The automatic one would add up a gradient for all the matrices at every tile."""
    x, kernels, tiles = kept
    inputs, outputs = _rows(x, tiles.nodes), _rows(dy, tiles.nodes)

    def accumulate(tile: Array, total: Array) -> Array:
        kind = tiles.types[tile]
        return jax.lax.dynamic_update_index_in_dim(total, total[kind] + inputs[tile].T @ outputs[tile], kind, 0)

    def accumulate_all() -> Float[Array, "types inputs outputs"]:
        members = jax.nn.one_hot(tiles.types, len(kernels))
        return jnp.einsum("tk,tio->kio", members, jnp.einsum("tni,tno->tio", inputs, outputs))

    d_kernels = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.fori_loop(0, tiles.used, accumulate, jnp.zeros(kernels.shape)),
        default=accumulate_all,
    )
    return typed_product(dy, kernels.swapaxes(1, 2), tiles), d_kernels.astype(kernels.dtype), None


typed_product.defvjp(_forward, _backward)


class TypedDense(nnx.Module):
    """A linear layer with a matrix for each type. They start alike, so a rare type starts in the others' space."""

    def __init__(self, types: int, inputs: int, outputs: int, *, rngs: nnx.Rngs) -> None:
        matrix = nnx.initializers.orthogonal()(rngs.params(), (inputs, outputs))
        self.kernel = nnx.Param(jnp.tile(matrix, (types, 1, 1)))

    def __call__(self, x: Float[Array, "nodes inputs"], types: Int[Array, " nodes"]) -> Float[Array, "nodes outputs"]:
        return typed_product(x, self.kernel[...], tiles_of(types, self.kernel.shape[0]))


class BasisDense(nnx.Module):
    """A linear layer whose types mix shared bases: W_type = sum_b c_type,b V_b (Schlichtkrull et al. 2018)."""

    def __init__(self, types: int, inputs: int, outputs: int, bases: int, *, rngs: nnx.Rngs) -> None:
        self.bases = Dense(inputs, bases * outputs, use_bias=False, rngs=rngs)
        self.shares = nnx.Param((1 + 0.1 * jax.random.normal(rngs.params(), (types, bases))) * bases**-0.5)

    def __call__(self, x: Float[Array, "nodes inputs"], types: Int[Array, " nodes"]) -> Float[Array, "nodes outputs"]:
        shares = embed_ids(self.shares, types)
        return (self.bases(x).reshape(*shares.shape, -1) * shares[..., None]).sum(-2)
