"""Fits the few weights that turn a two-stage model's cosine and check into scores."""

from collections.abc import Collection, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from scipy.optimize import minimize

from jaxgraph_sts.models.two_stage import TwoStage, corrected_logits

ByTask = Mapping[str, Float[np.ndarray, "pairs _"]]
# Without a pull to their start, the weights would grow without bound on pairs that they can separate.
_PULL = 1e-5


def with_fitted_scales(
    model: TwoStage, names: Collection[str], cosines: Float[np.ndarray, " pairs"], checked: ByTask, targets: ByTask
) -> TwoStage:
    """A copy in which the scales in `names` minimise the cross-entropy. A row of `targets` sums to its weight."""
    scales = model.scales.weights()
    start, unravel = ravel_pytree({name: scales[name] for name in names})

    @jax.jit
    @jax.value_and_grad
    def loss(flat: Float[Array, " weights"]) -> Float[Array, ""]:
        logits = corrected_logits(model.config, scales | unravel(flat), jnp.asarray(cosines), checked)
        entropies = [-(jax.nn.log_softmax(logits[task]) * own).sum() / own.sum() for task, own in targets.items()]
        return jnp.stack(entropies).sum() + _PULL * ((flat - start) ** 2).sum()

    def on_host(flat: Float[np.ndarray, " weights"]) -> tuple[float, Float[np.ndarray, " weights"]]:
        value, gradient = loss(jnp.asarray(flat, jnp.float32))
        return float(value), np.asarray(gradient, np.float64)

    best, fitted = minimize(on_host, np.asarray(start, np.float64), jac=True, method="BFGS").x, nnx.clone(model)
    fitted.scales.assign(unravel(jnp.asarray(best, jnp.float32)))
    return fitted
