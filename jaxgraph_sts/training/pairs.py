"""Training a model on labelled pairs, through the one loop."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.special import softmax

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.runtime.batching import Batch
from jaxgraph_sts.runtime.compiled import shardings
from jaxgraph_sts.runtime.hardware import on_cpu
from jaxgraph_sts.runtime.hosts import shard
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress
from jaxgraph_sts.training.examples import PaddedExamples, TrainingData
from jaxgraph_sts.training.loop import DivergedError, Module, Objective, Step, fit
from jaxgraph_sts.training.losses import batch_loss
from jaxgraph_sts.training.monitor import Monitor
from jaxgraph_sts.training.optimizers import optimizer
from jaxgraph_sts.training.settings import Settings

# For each device, unless a training batch has more.
_PREDICTION_ROWS = 64
Evaluator = Callable[[dict[str, Float[np.ndarray, "dev _"]]], Metrics]
"""From each task's probabilities on dev to its metrics. The first metric chooses the epoch."""


def fit_pairs(
    model: Module,
    data: TrainingData,
    evaluate: Evaluator,
    settings: Settings,
    checkpoints: Checkpoints | None = None,
    monitor: Monitor | None = None,
) -> tuple[Module, Progress]:
    """The model of the epoch that does best on dev, and the run's history. All hosts must call it."""
    recipe, train, seed = settings.optimizer, data.splits["train"], settings.seed
    if recipe.batch_size % jax.device_count():
        raise InputError(f"--batch-size {recipe.batch_size} must be a multiple of the {jax.device_count()} devices")

    def loss(model: Any, examples: PaddedExamples, key: PRNGKeyArray) -> Float[Array, ""]:
        return batch_loss(model(*examples.inputs, key), examples.targets, settings.loss)

    def origin(run: Sequence[Batch], place: int) -> str:
        return f"the batch that starts with {data.pairs[run[place].members[0]].source}"

    def steps(epoch: int, done: int) -> Iterator[Step]:
        runs = data.buckets.plan(train, recipe.batch_size, np.random.default_rng([seed, epoch]), recipe.steps_per_call)
        runs = [run for run, end in zip(runs, accumulate(map(len, runs)), strict=True) if end > done]
        for run, batch in zip(runs, data.batches(runs), strict=True):
            yield Step(batch, sum(len(x.members) for x in run), len(run), partial(origin, run))

    def on_dev(model: Module) -> Metrics:
        probabilities = predict(model, data, data.splits["dev"], recipe.batch_size)
        if not all(np.isfinite(of_task).all() for of_task in probabilities.values()):
            raise DivergedError("the loss diverged, as an epoch's last step shows on dev")
        return evaluate(probabilities)

    count, weight = len(data.buckets.plan(train, recipe.batch_size)), recipe.batch_size / len(train)
    objective = Objective(loss, steps, count, on_dev, weight, "pairs", data.gather, recipe.precision)
    updater = optimizer(recipe, count)
    try:
        return fit(model, objective, updater, recipe.epochs, seed, recipe.averaging, checkpoints, monitor)
    except DivergedError as error:
        raise DivergedError(f"{error}. Try a --learning-rate below {recipe.learning_rate:g}") from None


def predict(
    model: nnx.Module, data: TrainingData, indices: Int[np.ndarray, " chosen"], batch_size: int = 0
) -> dict[str, Float[np.ndarray, "chosen _"]]:
    """The probabilities of each task's values, by its name, in float32. All hosts must call it."""
    graph, state = nnx.split(model)
    if jax.process_count() > 1:
        state = jax.tree.map(np.asarray, state)
    state = shard(state, shardings(jax.devices())[1])
    runs = data.buckets.plan(indices, max(_PREDICTION_ROWS * jax.device_count(), 0 if on_cpu() else batch_size))
    running = []
    for batch in data.batches(runs):
        running.append(_logits_program()(graph, state, data.gather, batch))
        jax.block_until_ready(running[-5:-4])  # Streamed batches would otherwise pile up on the device.
    places, found = np.zeros(len(data.pairs), int), jax.device_get(running)
    for number, ((members, (rows, *_)),) in enumerate(runs):
        places[members] = number * rows + np.arange(len(members))
    return jax.tree.map(lambda *parts: softmax(np.concatenate(parts)[places[indices]], axis=1), *found)


@cache
def _logits_program() -> Callable[..., dict[str, Array]]:
    @jax.jit(static_argnums=0, out_shardings=shardings(jax.devices())[1])
    def logits(graph: nnx.GraphDef, state: nnx.State, gather: Partial, batch: Any) -> dict[str, Array]:
        with jax.default_matmul_precision("highest"):
            return nnx.merge(graph, state)(*gather(batch).inputs).logits

    return logits
