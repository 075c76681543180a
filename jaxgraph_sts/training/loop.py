"""The one training loop."""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Float, Int
from tqdm import tqdm

from jaxgraph_sts.data.pairs import Pair
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.graphs.batches import BatchPlan, BucketedPairs, PairBatch
from jaxgraph_sts.models.variants import Model
from jaxgraph_sts.nn.compilation_cache import keep_compilations
from jaxgraph_sts.nn.hardware import shardings
from jaxgraph_sts.nn.hosts import arrays_of_first, compile_alike, messages, placed
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress, TrainState
from jaxgraph_sts.training.losses import Targets
from jaxgraph_sts.training.optimizers import optimizer
from jaxgraph_sts.training.settings import Settings
from jaxgraph_sts.training.steps import predict, prefetched, training_step

logger = logging.getLogger(__name__)

# A loss is read this many steps late, so that the device never waits for the host.
_STEPS_IN_FLIGHT = 4


class DivergedError(InputError):
    """The loss or the predictions are no longer finite."""


@dataclass(frozen=True)
class TrainingData:
    pairs: Sequence[Pair]
    targets: Targets
    buckets: BucketedPairs
    splits: dict[str, Int[np.ndarray, " _"]]
    """Indices into the other three."""

    def training_batch(self, plan: BatchPlan, rows: int) -> tuple[PairBatch, Targets]:
        def padded(x: np.ndarray) -> np.ndarray:
            return np.pad(x[plan.members], [(0, rows - len(plan.members))] + [(0, 0)] * (x.ndim - 1))

        return placed((self.buckets.batch(plan, rows), jax.tree.map(padded, self.targets)), shardings(jax.devices())[0])

    def coverage(self, split: str) -> float:
        """The share of words, punctuation aside, whose vector is not zero."""
        texts = (text for index in self.splits[split] for text in self.buckets.pairs[index])
        known = [text["vectors"][text["tags"] != UNIVERSAL_TAGS.index("PUNCT")].any(1) for text in texts]
        return float(np.concatenate(known).mean())

    def labels(self, split: str) -> Float[np.ndarray, " pairs"]:
        return np.array([self.pairs[index].label for index in self.splits[split]])


Judge = Callable[[dict[str, Float[np.ndarray, "dev _"]]], Metrics]
"""From each task's probabilities on dev to its figures. The first figure chooses the epoch."""


def fit(
    model: Model, data: TrainingData, judge: Judge, settings: Settings, checkpoints: Checkpoints | None = None
) -> tuple[Model, Progress]:
    """Trains from the latest checkpoint on, and returns the model of the epoch that did best on dev.

    Each batch is dealt out to the devices of all hosts. Only the first host has checkpoints, and all start as it does.
    """
    keep_compilations()
    compile_alike()
    graph, params, fixed = nnx.split(model, nnx.Param, ...)  # type: ignore[misc]
    rows = settings.batch_size
    if rows % jax.device_count():
        raise InputError(f"--batch-size {rows} must be a multiple of the {jax.device_count()} devices")
    steps_per_epoch = len(data.buckets.plan(data.splits["train"], rows))
    updater = optimizer(settings, steps_per_epoch)
    start = TrainState(params, updater.init(params), params), params, fixed
    start, progress = checkpoints.restore(start) if checkpoints else (start, Progress())
    progress = Progress(**messages(asdict(progress))[0])
    # A step gives its state's buffers away, so no two trees may share one.
    state, best, fixed = placed(_copy(arrays_of_first(start)), shardings(jax.devices())[1])
    step = training_step(graph, fixed, updater.update, settings)
    if progress.step:
        logger.info("continuing after step %d of %d", progress.step, settings.epochs * steps_per_epoch)

    for epoch in range(len(progress.history) + 1, settings.epochs + 1):
        plans = data.buckets.plan(data.splits["train"], rows, np.random.default_rng([settings.seed, epoch]))
        plans = plans[progress.step - (epoch - 1) * steps_per_epoch :]
        total = sum(len(plan.members) for plan in plans)
        with tqdm(
            total=total, desc=f"epoch {epoch}/{settings.epochs}", unit=" pairs", leave=False, mininterval=1
        ) as bar:
            running = deque[tuple[int, BatchPlan, jax.Array]]()
            for plan, batch in zip(plans, prefetched(lambda plan: data.training_batch(plan, rows), plans), strict=True):
                state, loss = step(state, *batch, progress.step)
                progress.step += 1
                running.append((progress.step, plan, loss))
                saving = plan is not plans[-1] and checkpoints and checkpoints.due
                while len(running) > (0 if saving or plan is plans[-1] else _STEPS_IN_FLIGHT):
                    number, done, loss = running.popleft()
                    progress.epoch_loss += float(loss) * rows / len(data.splits["train"])
                    if not math.isfinite(progress.epoch_loss):
                        where = f"step {number}, in the batch that starts with {data.pairs[done.members[0]].source}"
                        raise _diverged(epoch, where, settings)
                    bar.update(len(done.members))
                if saving and checkpoints:
                    checkpoints.save((state, best, fixed), progress)
            rate = total / bar.format_dict["elapsed"]

        probabilities = predict(nnx.merge(graph, state.average, fixed), data.buckets, data.splits["dev"])
        if not all(np.isfinite(of_task).all() for of_task in probabilities.values()):
            raise _diverged(epoch, "as its last step shows on dev", settings)
        dev = judge(probabilities)
        progress.history.append({"epoch": epoch, "loss": progress.epoch_loss, "dev": dev})
        logger.info("epoch %d: loss %.4f, dev %s, %.0f pairs/s", epoch, progress.epoch_loss, describe(dev), rate)
        progress.epoch_loss = 0.0
        progress.best_epoch = max(progress.history, key=lambda row: _or_worst(row["dev"][next(iter(dev))]))["epoch"]
        if progress.best_epoch == epoch:
            best = _copy(state.average)
        if checkpoints:
            checkpoints.save((state, best, fixed), progress)
    return nnx.merge(graph, best, fixed), progress


def describe(figures: Metrics) -> str:
    return ", ".join(f"{name} {'undefined' if value is None else f'{value:.4f}'}" for name, value in figures.items())


def _or_worst(value: float | None) -> float:
    return -math.inf if value is None else value


def _copy(arrays: Any) -> Any:
    return jax.tree.map(np.array, arrays)


def _diverged(epoch: int, where: str, settings: Settings) -> DivergedError:
    return DivergedError(
        f"the loss diverged in epoch {epoch}, {where}. Try a --learning-rate below {settings.learning_rate:g}"
    )
