"""Training of the adapter over a frozen transformer's vectors, on groups of one meaning."""

from collections.abc import Iterable

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.models.relatedness import Adapter
from jaxgraph_sts.training.losses import anchored_group_loss


def trained_adapter(
    adapter: Adapter,
    batches: Iterable[tuple[Float[np.ndarray, "texts inputs"], Int[np.ndarray, " grouped"]]],
    rate: optax.Schedule,
    anchor: float,
) -> Adapter:
    """A batch's first texts are in groups. All are held, with the weight `anchor`, to where they were at the start."""
    graph, params = nnx.split(adapter)
    updater, start = optax.adam(rate), params

    def loss(params: nnx.State, inputs: Array, groups: Array) -> Array:
        return anchored_group_loss(nnx.merge(graph, params)(inputs), groups, nnx.merge(graph, start)(inputs), anchor)

    @jax.jit
    def step(params: nnx.State, moments: optax.OptState, inputs: Array, groups: Array) -> tuple:
        updates, moments = updater.update(jax.grad(loss)(params, inputs, groups), moments)
        return optax.apply_updates(params, updates), moments

    moments = updater.init(params)
    for inputs, groups in batches:
        params, moments = step(params, moments, inputs, groups)
    return nnx.merge(graph, params)
