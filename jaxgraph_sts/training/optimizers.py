"""The optimisers that a run can choose."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array

from jaxgraph_sts.training.settings import OptimizerSettings

_ENCODER_DECAY = 0.01
# Adagrad's first step on a row would otherwise be a whole one, however small its gradient.
_FIRST_SQUARES = 1e-6


def optimizer(settings: OptimizerSettings, steps_per_epoch: int) -> optax.GradientTransformation:
    """The run's optimiser. With `tune_encoder`, it is for a `WithEncoder`, whose encoder gets AdamW."""
    steps, is_muon = settings.epochs * steps_per_epoch, settings.optimizer == "muon"
    network = (
        muon(steps, settings.learning_rate, settings.l2) if is_muon else _penalized_adam(settings, steps_per_epoch)
    )
    if not settings.tune_encoder:
        return network
    rate = warmup_linear_decay(steps, settings.encoder_learning_rate)
    encoder = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=_ENCODER_DECAY))
    return by_attribute(network=network, encoder=encoder)


def by_attribute(**parts: optax.GradientTransformation) -> optax.GradientTransformation:
    """An optimiser for each of a module's attributes, by its name."""
    return optax.partition(parts, lambda params: jax.tree.map_with_path(lambda path, _: path[0].key, params))


def _penalized_adam(settings: OptimizerSettings, steps_per_epoch: int) -> optax.GradientTransformation:
    """Adam, after the gradient of equation 11's penalty on the weight matrices."""
    rate = optax.exponential_decay(
        settings.learning_rate, steps_per_epoch, settings.learning_rate_decay, staircase=True
    )

    def penalized(gradient: Array, weight: Array) -> Array:
        # Adam would drive a weight that only the penalty reaches to zero, such as a masked step's or a rare tag's.
        return gradient + settings.l2 * weight * (gradient != 0) if weight.ndim > 1 else gradient

    return optax.chain(optax.stateless_with_tree_map(penalized), optax.adam(rate))


def warmup_linear_decay(steps: int, peak: float) -> optax.Schedule:
    """A learning rate that rises to `peak` in up to 100 steps, and falls in a straight line to zero."""
    warmup = min(100, steps // 2)
    return optax.join_schedules(
        [optax.linear_schedule(0, peak, warmup), optax.linear_schedule(peak, 0, steps - warmup)], [warmup]
    )


def row_adagrad(rate: optax.Schedule) -> optax.GradientTransformation:
    """Adagrad with one sum of squares for each row of a table. A row that a batch does not read stays as it is."""

    def update(gradients: Any, squares: Any, _: Any = None) -> tuple[Any, Any]:
        squares = jax.tree.map(lambda x, sums: sums + (x**2).sum(1, keepdims=True), gradients, squares)
        return jax.tree.map(lambda x, sums: x * jax.lax.rsqrt(sums), gradients, squares), squares

    start = partial(jax.tree.map, lambda table: jnp.full((len(table), 1), _FIRST_SQUARES, table.dtype))
    return optax.chain(optax.GradientTransformation(start, update), optax.scale_by_learning_rate(rate))


def muon(steps: int, peak: float, decay: float) -> optax.GradientTransformation:
    """Muon for the hidden layers' matrices and Adam for the rest. Weight decay reaches those and the piece tables."""

    def kind(path: tuple, weight: Array) -> str:
        name = jax.tree_util.keystr(path)
        return "matrix" if "kernel" in name and min(weight.shape) > 8 else "table" if "embedding" in name else "other"

    def kinds(params: nnx.State) -> nnx.State:
        return jax.tree.map_with_path(kind, params)

    rate = warmup_linear_decay(steps, peak)
    parts = {
        "matrix": optax.contrib.muon(rate, weight_decay=decay, consistent_rms=0.2, ns_steps=4),
        "table": optax.adamw(rate, weight_decay=decay),
        "other": optax.adam(rate, b2=0.98),
    }
    return optax.chain(optax.clip_by_global_norm(1.0), optax.partition(parts, kinds))
