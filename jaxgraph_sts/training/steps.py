"""The two compiled functions of a run: one training step, and prediction."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.graphs.batches import BucketedPairs, PairBatch
from jaxgraph_sts.models.hgat import Hgat
from jaxgraph_sts.training.checkpoints import TrainState
from jaxgraph_sts.training.losses import Targets, batch_loss
from jaxgraph_sts.training.settings import Settings

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")
_AHEAD = 4
_PREDICTION_ROWS = 64


def prefetched(prepare: Callable[[Item], Prepared], items: Iterable[Item]) -> Iterator[Prepared]:
    """`map`, with a thread that stays a few items ahead."""
    with ThreadPoolExecutor(1) as pool:
        waiting: deque[Future[Prepared]] = deque()
        for item in items:
            waiting.append(pool.submit(prepare, item))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def optimizer(settings: Settings, steps_per_epoch: int) -> optax.GradientTransformation:
    """Adam, after the gradient of equation 11's penalty on the weight matrices."""
    rate = optax.exponential_decay(
        settings.learning_rate, steps_per_epoch, settings.learning_rate_decay, staircase=True
    )

    def penalized(gradient: Array, weight: Array) -> Array:
        # Adam would drive a weight that only the penalty reaches to zero, such as a masked step's or a rare tag's.
        return gradient + settings.l2 * weight * (gradient != 0) if weight.ndim > 1 else gradient

    return optax.chain(optax.stateless_with_tree_map(penalized), optax.adam(rate))


def training_step(
    graph: nnx.GraphDef[Hgat], fixed: nnx.State, update: optax.TransformUpdateFn, settings: Settings
) -> Callable[[TrainState, PairBatch, Targets, int], tuple[TrainState, Float[Array, ""]]]:
    def loss(params: nnx.State, batch: PairBatch, targets: Targets, key: PRNGKeyArray) -> Float[Array, ""]:
        return batch_loss(nnx.merge(graph, params, fixed)(batch, key), targets, settings.phrase_weight)

    @jax.jit(donate_argnums=0)
    def step(state: TrainState, batch: PairBatch, targets: Targets, number: int) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.key(settings.seed), number)
        value, gradients = jax.value_and_grad(loss)(state.params, batch, targets, key)
        updates, moments = update(gradients, state.moments, state.params)
        params = optax.apply_updates(state.params, updates)
        # The average follows closely at first, so that a short run is not held back by its random start.
        share = jnp.maximum(1 - settings.averaging, 9 / (9 + number))
        return TrainState(params, moments, optax.incremental_update(params, state.average, share)), value

    return step


@jax.jit(static_argnums=0)
def _probabilities(graph: nnx.GraphDef[Hgat], state: nnx.State, batch: PairBatch) -> Float[Array, "pairs values"]:
    return jax.nn.softmax(nnx.merge(graph, state)(batch).logits)


def predict(
    model: Hgat, pairs: BucketedPairs, indices: Int[np.ndarray, " chosen"]
) -> Float[np.ndarray, "chosen values"]:
    graph, state = nnx.split(model)
    plans = pairs.plan(indices, _PREDICTION_ROWS)
    batches = prefetched(lambda plan: jax.device_put(pairs.batch(plan, _PREDICTION_ROWS)), plans)
    probabilities = np.zeros((len(pairs.pairs), len(model.config.task.values)), np.float32)
    for plan, batch in zip(plans, batches, strict=True):
        probabilities[plan.members] = np.asarray(_probabilities(graph, state, batch))[: len(plan.members)]
    return probabilities[indices]
