"""The one training loop, which trains the matchers, the parsers and the adapter."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray
from tqdm import tqdm

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.runtime.compilation_cache import keep_compilations
from jaxgraph_sts.runtime.compiled import shardings
from jaxgraph_sts.runtime.forks import refuse_if_forked
from jaxgraph_sts.runtime.hosts import all_gather_json, broadcast_from_first, compile_alike, shard
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress, TrainState

logger = logging.getLogger(__name__)

Module = TypeVar("Module", bound=nnx.Module)
Loss = Callable[[Any, Any, PRNGKeyArray], Float[Array, ""]]
"""From a model, a batch and the key for dropout."""
# A loss is read this many steps late, so that the device never waits for the host.
_STEPS_IN_FLIGHT = 4
# The moving average covers at most about this share of the steps so far, so that the random start does not linger.
_AVERAGE_WARMUP = 9


class DivergedError(InputError):
    """The loss or the predictions are no longer finite."""


class Step(NamedTuple):
    """A batch, with its number of examples and what an error message calls it."""

    batch: Any
    size: int = 1
    origin: str = "its batch"


@dataclass(frozen=True)
class Objective:
    """What a model is trained on."""

    loss: Loss
    steps: Callable[[int, int], Iterable[Step]]
    """The rest of an epoch, from its number and that of its steps which are done. Epochs count from 1."""
    steps_per_epoch: int
    evaluate: Callable[[Any], Metrics] | None = None
    """A model's metrics on dev, of which the first chooses the epoch. Without it, the last epoch is kept."""
    step_weight: float | None = None
    """The share of a step's loss in its epoch's. By default that is the mean."""
    unit: str = "batches"


def fit(
    model: Module,
    objective: Objective,
    updater: optax.GradientTransformation,
    epochs: int = 1,
    seed: int = 0,
    averaging: float = 0.0,
    checkpoints: Checkpoints | None = None,
) -> tuple[Module, Progress]:
    """Trains from the latest checkpoint on, and returns the model of the epoch that did best on dev.

    `averaging` is the decay of the moving average of the weights, which is what is evaluated and returned. Among
    several hosts, only the first has checkpoints, and all start as it does.
    """
    refuse_if_forked()
    keep_compilations()
    compile_alike()
    graph, params, fixed = nnx.split(model, nnx.Param, ...)  # type: ignore[misc]
    start = TrainState(params, updater.init(params), params), params, fixed
    start, progress = checkpoints.restore(start) if checkpoints else (start, Progress())
    progress = Progress(**all_gather_json(asdict(progress))[0])
    # A step donates its state's buffers, so no two trees may share one.
    state, best, fixed = shard(_copy(broadcast_from_first(start)), shardings(jax.devices())[1])
    step, count = train_step(graph, fixed, objective.loss, updater.update, seed, averaging), objective.steps_per_epoch
    if progress.step:
        logger.info("continuing after step %d of %d", progress.step, epochs * count)

    for epoch in range(len(progress.history) + 1, epochs + 1):
        done, examples, running = progress.step - (epoch - 1) * count, 0, deque[tuple[int, str, jax.Array]]()
        with tqdm(total=count - done, desc=f"epoch {epoch}/{epochs}", unit=" steps", leave=False, mininterval=1) as bar:
            for batch, size, origin in objective.steps(epoch, done):
                state, loss = step(state, batch, progress.step)
                progress.step, examples = progress.step + 1, examples + size
                running.append((progress.step, origin, loss))
                is_last = progress.step == epoch * count
                saving = not is_last and checkpoints and checkpoints.due
                while len(running) > (0 if saving or is_last else _STEPS_IN_FLIGHT):
                    number, origin, loss = running.popleft()
                    progress.epoch_loss += float(loss) * (objective.step_weight or 1 / count)
                    if not math.isfinite(progress.epoch_loss):
                        raise DivergedError(f"the loss diverged in epoch {epoch}, step {number}, in {origin}")
                    bar.update()
                if saving and checkpoints:
                    checkpoints.save((state, best, fixed), progress)
            rate = f"{examples / bar.format_dict['elapsed']:.0f} {objective.unit}/s"

        dev = objective.evaluate(nnx.merge(graph, state.average, fixed)) if objective.evaluate else {}
        progress.history.append({"epoch": epoch, "loss": progress.epoch_loss, "dev": dev})
        logger.info("epoch %d: loss %.4f, %s%s", epoch, progress.epoch_loss, f"dev {_shown(dev)}, " * bool(dev), rate)
        progress.epoch_loss = 0.0
        progress.best_epoch = max(progress.history, key=_merit)["epoch"]
        if progress.best_epoch == epoch:
            best = _copy(state.average)
        if checkpoints:
            checkpoints.save((state, best, fixed), progress)
    return nnx.merge(graph, best, fixed), progress


def train_step(
    graph: nnx.GraphDef, fixed: nnx.State, loss: Loss, update: optax.TransformUpdateFn, seed: int, averaging: float
) -> Callable[[TrainState, Any, int], tuple[TrainState, Float[Array, ""]]]:
    """The compiled function from the state, a batch and the step's number to the next state and the loss."""

    @jax.jit(donate_argnums=2, out_shardings=shardings(jax.devices())[1])
    def step(
        fixed: nnx.State, key_data: Array, state: TrainState, batch: Any, number: Int[Array, ""]
    ) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.wrap_key_data(key_data), number)
        with jax.default_matmul_precision("highest"):  # A GPU would otherwise round the factors to TF32.
            value, gradients = jax.value_and_grad(lambda x: loss(nnx.merge(graph, x, fixed), batch, key))(state.params)
            updates, moments = update(gradients, state.moments, state.params)
        params = optax.apply_updates(state.params, updates)
        share = jnp.maximum(1 - averaging, _AVERAGE_WARMUP / (_AVERAGE_WARMUP + number))
        return TrainState(params, moments, optax.incremental_update(params, state.average, share)), value

    # As arguments, the fixed tables are not copied into each compiled program, and all seeds share the programs.
    return partial(step, fixed, np.asarray(jax.random.key_data(jax.random.key(seed))))


def _shown(metrics: Metrics) -> str:
    return ", ".join(f"{name} {'undefined' if value is None else f'{value:.4f}'}" for name, value in metrics.items())


def _merit(epoch: dict[str, Any]) -> float:
    first = next(iter(epoch["dev"].values()), epoch["epoch"])
    return -math.inf if first is None else first


def _copy(arrays: Any) -> Any:
    return jax.tree.map(np.array, arrays)
