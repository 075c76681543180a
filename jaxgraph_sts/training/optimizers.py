"""The optimisers that a run can choose."""

import jax
import optax
from flax import nnx
from jaxtyping import Array

from jaxgraph_sts.training.settings import OptimizerSettings


def optimizer(settings: OptimizerSettings, steps_per_epoch: int) -> optax.GradientTransformation:
    if settings.optimizer == "muon":
        return muon(settings.epochs * steps_per_epoch, settings.learning_rate, settings.l2)
    return _penalized_adam(settings, steps_per_epoch)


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
