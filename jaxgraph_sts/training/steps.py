"""The two compiled functions of a run: one training step, and prediction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.graphs.batches import BucketedPairs, PairBatch
from jaxgraph_sts.models.variants import Model
from jaxgraph_sts.nn.compiled import Compiled
from jaxgraph_sts.nn.hardware import shardings
from jaxgraph_sts.nn.hosts import shared_out
from jaxgraph_sts.parallel import pipelined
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
        yield from pipelined(lambda item: pool.submit(prepare, item), items, _AHEAD)


def training_step(
    graph: nnx.GraphDef[Model], fixed: nnx.State, update: optax.TransformUpdateFn, settings: Settings
) -> Callable[[TrainState, PairBatch, Targets, int], tuple[TrainState, Float[Array, ""]]]:
    def loss(params: nnx.State, fixed: nnx.State, batch: PairBatch, targets: Targets, key: PRNGKeyArray) -> Array:
        return batch_loss(nnx.merge(graph, params, fixed)(batch, key), targets, settings)

    @jax.jit(donate_argnums=2, out_shardings=shardings(jax.devices())[1])
    def step(
        fixed: nnx.State, seed: Int[Array, " 2"], state: TrainState, batch: PairBatch, targets: Targets, number: int
    ) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.wrap_key_data(seed), number)
        with jax.default_matmul_precision("highest"):  # A GPU would otherwise round the factors to TF32.
            value, gradients = jax.value_and_grad(loss)(state.params, fixed, batch, targets, key)
            updates, moments = update(gradients, state.moments, state.params)
        params = optax.apply_updates(state.params, updates)
        # The average follows closely at first, so that a short run is not held back by its random start.
        share = jnp.maximum(1 - settings.averaging, 9 / (9 + number))
        return TrainState(params, moments, optax.incremental_update(params, state.average, share)), value

    # As arguments, the fixed tables are not copied into each compiled program, and all seeds share the programs.
    return partial(step, fixed, np.asarray(jax.random.key_data(jax.random.key(settings.seed))))


def _probabilities(model: Model, batch: PairBatch) -> dict[str, Float[Array, "pairs _"]]:
    return jax.tree.map(jax.nn.softmax, model(batch).logits)


def predict(
    model: Model, pairs: BucketedPairs, indices: Int[np.ndarray, " chosen"]
) -> dict[str, Float[np.ndarray, "chosen _"]]:
    """The probabilities of each task's values, by its name. All hosts must call it."""
    compiled, rows = Compiled(model, "float32"), _PREDICTION_ROWS * jax.local_device_count()

    def of_share(share: Sequence[int]) -> dict[str, np.ndarray]:
        own = np.array(share, int)
        plans = pairs.plan(own, rows)
        results = compiled.map(_probabilities, (pairs.batch(plan, rows) for plan in plans))
        found: dict[str, np.ndarray]
        found = {task.name: np.zeros((len(pairs.pairs), len(task.values)), np.float32) for task in model.config.tasks}
        for plan, result in zip(plans, results, strict=True):
            for name, probabilities in result.items():
                found[name][plan.members] = probabilities[: len(plan.members)]
        return {name: probabilities[own] for name, probabilities in found.items()}

    return shared_out(of_share, indices.tolist())
