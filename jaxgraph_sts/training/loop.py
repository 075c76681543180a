"""The one training loop."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float, Int
from tqdm import tqdm

from jaxgraph_sts.data.pairs import Pair, Task
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics, metrics, selection_metric
from jaxgraph_sts.graphs.batches import BatchPlan, BucketedPairs, PairBatch
from jaxgraph_sts.models.hgat import Hgat
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress, TrainState
from jaxgraph_sts.training.losses import Targets, targets_of
from jaxgraph_sts.training.settings import Settings
from jaxgraph_sts.training.steps import optimizer, predict, prefetched, training_step

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    task: Task
    pairs: Sequence[Pair]
    buckets: BucketedPairs
    splits: dict[str, Int[np.ndarray, " _"]]
    """Indices into `pairs` and `buckets`."""

    @cached_property
    def labels(self) -> Float[np.ndarray, " pairs"]:
        return np.array([pair.label for pair in self.pairs])

    def training_batch(self, plan: BatchPlan, rows: int) -> tuple[PairBatch, Targets]:
        targets = targets_of([self.pairs[member] for member in plan.members], self.task)
        padded = jax.tree.map(lambda x: np.pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1)), targets)
        return jax.device_put((self.buckets.batch(plan, rows), padded))


def fit(model: Hgat, data: TrainingData, settings: Settings, checkpoints: Checkpoints) -> tuple[Hgat, Progress]:
    """Trains from the latest checkpoint on, and returns the model of the epoch that did best on dev."""
    graph, params, fixed = nnx.split(model, nnx.Param, ...)
    rows = settings.batch_size
    steps_per_epoch = len(data.buckets.plan(data.splits["train"], rows))
    adam = optimizer(settings, steps_per_epoch)
    # A step gives its state's buffers away, so no two trees may share one.
    (state, best, fixed), progress = checkpoints.restore(
        (TrainState(_copy(params), adam.init(params), _copy(params)), params, fixed)
    )
    step = training_step(graph, fixed, adam.update, settings)
    if progress.step:
        logger.info("continuing after step %d of %d", progress.step, settings.epochs * steps_per_epoch)
    metric = selection_metric(data.task)

    for epoch in range(len(progress.history) + 1, settings.epochs + 1):
        plans = data.buckets.plan(data.splits["train"], rows, np.random.default_rng([settings.seed, epoch]))
        plans = plans[progress.step - (epoch - 1) * steps_per_epoch :]
        total = sum(len(plan.members) for plan in plans)
        with tqdm(
            total=total, desc=f"epoch {epoch}/{settings.epochs}", unit=" pairs", leave=False, mininterval=1
        ) as bar:
            for plan, batch in zip(plans, prefetched(lambda plan: data.training_batch(plan, rows), plans), strict=True):
                state, loss = step(state, *batch, progress.step)
                progress.step += 1
                progress.epoch_loss += float(loss) * rows / len(data.splits["train"])
                if not math.isfinite(progress.epoch_loss):
                    where = f"step {progress.step}, in the batch that starts with {data.pairs[plan.members[0]].source}"
                    raise _diverged(epoch, where, settings)
                bar.update(len(plan.members))
                if plan is not plans[-1] and checkpoints.due:
                    checkpoints.save((state, best, fixed), progress)
            rate = total / bar.format_dict["elapsed"]

        probabilities = predict(nnx.merge(graph, state.average, fixed), data.buckets, data.splits["dev"])
        if not np.isfinite(probabilities).all():
            raise _diverged(epoch, "as its last step shows on dev", settings)
        dev = metrics(probabilities, data.labels[data.splits["dev"]], data.task)
        progress.history.append({"epoch": epoch, "loss": progress.epoch_loss, "dev": dev})
        logger.info("epoch %d: loss %.4f, dev %s, %.0f pairs/s", epoch, progress.epoch_loss, describe(dev), rate)
        progress.epoch_loss = 0.0
        progress.best_epoch = max(progress.history, key=lambda row: _or_worst(row["dev"][metric]))["epoch"]
        if progress.best_epoch == epoch:
            best = _copy(state.average)
        checkpoints.save((state, best, fixed), progress)
    return nnx.merge(graph, best, fixed), progress


def describe(figures: Metrics) -> str:
    return ", ".join(f"{name} {'undefined' if value is None else f'{value:.4f}'}" for name, value in figures.items())


def _or_worst(value: float | None) -> float:
    return -math.inf if value is None else value


def _copy(params: nnx.State) -> nnx.State:
    return jax.tree.map(jnp.copy, params)


def _diverged(epoch: int, where: str, settings: Settings) -> InputError:
    return InputError(
        f"the loss diverged in epoch {epoch}, {where}. Try a --learning-rate below {settings.learning_rate:g}"
    )
