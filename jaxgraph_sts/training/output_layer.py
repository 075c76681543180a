"""Fits a two-stage model's output layer: the few weights that turn its cosine and its check into scores."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.models.two_stage import Logits, task_logits
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.tasks import COSINE_GAIN

# Without a pull to their start, the weights would grow without bound on pairs that they can separate.
_PULL = 1e-5


def output_weights(bundle: Bundle) -> dict[str, Float[np.ndarray, "..."]]:
    """The output layer's weights by name, as the equations of `task_logits` have them."""
    return {name: COSINE_GAIN * x for name, x in Params(None, bundle.weights).output.arrays.items()}


def with_output_weights(bundle: Bundle, weights: Mapping[str, ArrayLike]) -> Bundle:
    """The bundle with some of its `output_weights` replaced."""
    stored = {f"output.{name}": np.asarray(np.divide(x, COSINE_GAIN), np.float32) for name, x in weights.items()}
    return replace(bundle, weights=bundle.weights | stored)


def with_fitted_output(
    bundle: Bundle, names: Collection[str], cosines: Float[np.ndarray, " pairs"], checked: Logits, targets: Logits
) -> Bundle:
    """The bundle in which the weights in `names` minimise the cross-entropy. A row of `targets` sums to its weight."""
    weights = output_weights(bundle)
    start, unravel = ravel_pytree({name: weights[name] for name in names})

    @jax.jit
    @jax.value_and_grad
    def loss(flat: Float[Array, " weights"]) -> Float[Array, ""]:
        params = Params(bundle.config, {f"output.{x}": w / COSINE_GAIN for x, w in (weights | unravel(flat)).items()})
        total = _PULL * ((flat - start) ** 2).sum()
        for task in (task for task in bundle.config.tasks if task.name in targets):
            logits, target = task_logits(params, task, jnp.asarray(cosines), checked), targets[task.name]
            total -= (jax.nn.log_softmax(logits) * target).sum() / target.sum()
        return total

    def on_host(flat: Float[np.ndarray, " weights"]) -> tuple[float, Float[np.ndarray, " weights"]]:
        value, gradient = loss(jnp.asarray(flat, jnp.float32))
        return float(value), np.asarray(gradient, np.float64)

    best = minimize(on_host, np.asarray(start, np.float64), jac=True, method="BFGS").x
    return with_output_weights(bundle, unravel(jnp.asarray(best, jnp.float32)))
