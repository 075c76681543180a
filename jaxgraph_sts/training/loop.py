"""The one training loop, which trains every model."""

import logging
import math
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.tree_util import Partial, PyTreeDef
from jaxtyping import Array, Float, Int, PRNGKeyArray
from tqdm import tqdm

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.runtime.compilation_cache import keep_compilations
from jaxgraph_sts.runtime.compiled import in_precision, shardings
from jaxgraph_sts.runtime.hardware import refuse_if_forked
from jaxgraph_sts.runtime.hosts import all_gather_json, broadcast_from_first, compile_alike, shard
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress, TrainState
from jaxgraph_sts.training.monitor import Monitor

logger = logging.getLogger(__name__)

Module = TypeVar("Module", bound=nnx.Module)
Loss = Callable[[Any, Any, PRNGKeyArray], Float[Array, ""]]
"""From a model, a batch and the key for dropout."""
Leaves = list[Array]
"""A `TrainState`, flattened. Flattening it anew would take longer than the rest of a call."""
AS_GIVEN = Partial(lambda batch: batch)
# A loss is read this many calls late, so that the device never waits for the host.
_CALLS_IN_FLIGHT = 4
# The moving average covers at most about this share of the steps so far, so that the random start does not linger.
_AVERAGE_WARMUP = 9


class DivergedError(InputError):
    """The loss or the predictions are no longer finite."""


class Step(NamedTuple):
    """What one call trains on: a batch, or `steps` of them along a first axis."""

    batch: Any
    size: int = 1
    """The number of examples."""
    steps: int = 1
    origin: Callable[[int], str] = lambda place: "its batch"
    """What an error message calls the batch in that place."""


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
    gather: Partial = AS_GIVEN
    """Turns a step's batch into the loss's, on the device. The arrays that it holds stay there."""
    precision: str = "float32"
    """That of the layers' products. The weights and their updates are always in float32."""


def fit(
    model: Module,
    objective: Objective,
    updater: optax.GradientTransformation,
    epochs: int = 1,
    seed: int = 0,
    averaging: float = 0.0,
    checkpoints: Checkpoints | None = None,
    monitor: Monitor | None = None,
) -> tuple[Module, Progress]:
    """Trains from the latest checkpoint on, and returns the model of the epoch that did best on dev.

    `averaging` is the decay of the moving average of the weights, which is what is evaluated and returned. Among
    several hosts, only the first has checkpoints, and all start as it does. Ctrl-C saves a checkpoint before it stops.
    """
    refuse_if_forked()
    keep_compilations()
    compile_alike()
    graph, params, fixed = nnx.split(model, nnx.Param, ...)  # type: ignore[misc]
    start = TrainState(params, updater.init(params), params), params, fixed
    start, progress = checkpoints.restore(start) if checkpoints else (start, Progress())
    progress, count = Progress(**all_gather_json(asdict(progress))[0]), objective.steps_per_epoch
    # A step donates its state's buffers, so no two trees may share one.
    state, best, fixed = shard(_copy(broadcast_from_first(start)), shardings(jax.devices())[1])
    leaves, structure = jax.tree.flatten(state)
    call = train_steps(graph, structure, fixed, objective, updater.update, seed, averaging)
    running = deque[tuple[int, Step, Array]]()
    if progress.step:
        place = f"in epoch {len(progress.history) + 1} of {epochs}" if progress.step < epochs * count else "at the end"
        logger.info("continuing after step %d of %d, %s", progress.step, epochs * count, place)

    def read_losses(leaving: int) -> None:
        while len(running) > leaving:
            first, step, found = running.popleft()
            for place, loss in enumerate(losses := np.asarray(found).ravel().tolist()):
                progress.epoch_loss += loss * (objective.step_weight or 1 / count)
                if not math.isfinite(progress.epoch_loss):
                    where = f"epoch {epoch}, step {first + place + 1}, in {step.origin(place)}"
                    raise DivergedError(f"the loss diverged in {where}")
            watcher.after_steps(first + step.steps, losses, step.size)
            bar.update(step.steps)

    def save() -> None:
        read_losses(0)
        if checkpoints:
            checkpoints.save((jax.tree.unflatten(structure, leaves), best, fixed), progress)
        if stopping.is_set():
            logger.info("stopped after step %d of %d, and saved a checkpoint", progress.step, epochs * count)
            raise KeyboardInterrupt

    with closing(monitor or Monitor()) as watcher, _deferred_interrupt(bool(checkpoints)) as stopping:
        watcher.start(progress.step, objective.unit)
        for epoch in range(len(progress.history) + 1, epochs + 1):
            left, examples = epoch * count - progress.step, 0
            with tqdm(total=left, desc=f"epoch {epoch}/{epochs}", unit=" steps", leave=False, mininterval=1) as bar:
                for step in objective.steps(epoch, count - left):
                    watcher.before_steps(epoch * count - progress.step, step.steps)
                    leaves, losses = call(leaves, step.batch, progress.step, step.steps)
                    running.append((progress.step, step._replace(batch=None), losses))
                    progress.step, examples = progress.step + step.steps, examples + step.size
                    read_losses(_CALLS_IN_FLIGHT)
                    if progress.step < epoch * count and checkpoints and (checkpoints.due or stopping.is_set()):
                        save()
                read_losses(0)
                rate = f"{examples / max(bar.format_dict['elapsed'], 1e-6):.0f} {objective.unit}/s"
            watcher.end_steps(progress.step)

            average = jax.tree.unflatten(structure, leaves).average
            dev = objective.evaluate(nnx.merge(graph, average, fixed)) if objective.evaluate else {}
            progress.history.append({"epoch": epoch, "loss": progress.epoch_loss, "dev": dev})
            shown = f"dev {_shown(dev)}, " * bool(dev)
            logger.info("epoch %d: loss %.4f, %s%s", epoch, progress.epoch_loss, shown, rate)
            progress.epoch_loss, progress.best_epoch = 0.0, max(progress.history, key=_merit)["epoch"]
            if progress.best_epoch == epoch:
                best = _copy(average)
            watcher.after_epoch(progress.step, progress.history[-1])
            save()
    return nnx.merge(graph, best, fixed), progress


def train_steps(
    graph: nnx.GraphDef,
    structure: PyTreeDef,
    fixed: nnx.State,
    objective: Objective,
    update: optax.TransformUpdateFn,
    seed: int,
    averaging: float,
) -> Callable[[Leaves, Any, int, int], tuple[Leaves, Float[Array, "..."]]]:
    """The compiled function from the state, a `Step`'s batch, number and `steps` to the next state and the losses."""
    key_data = np.asarray(jax.random.key_data(jax.random.key(seed)))
    # As arguments, the fixed tables are not copied into each compiled program, and all seeds share the programs.
    constants, their_structure = jax.tree.flatten((fixed, objective.gather, key_data))

    def step(constants: Leaves, state: TrainState, given: tuple[Any, Array]) -> tuple[TrainState, Float[Array, ""]]:
        (fixed, gather, key_data), (batch, number) = jax.tree.unflatten(their_structure, constants), given
        key, batch = jax.random.fold_in(jax.random.wrap_key_data(key_data), number), gather(batch)

        def loss(params: nnx.State) -> Float[Array, ""]:
            return objective.loss(nnx.merge(graph, in_precision(params, objective.precision), fixed), batch, key)

        # A GPU would otherwise round the factors of float32 products to TF32.
        with jax.default_matmul_precision("highest" if objective.precision == "float32" else "default"):
            value, gradients = jax.value_and_grad(loss)(state.params)
            updates, moments = update(gradients, state.moments, state.params)
        params = optax.apply_updates(state.params, updates)
        share = jnp.maximum(1 - averaging, _AVERAGE_WARMUP / (_AVERAGE_WARMUP + number))
        return TrainState(params, moments, optax.incremental_update(params, state.average, share)), value

    @jax.jit(donate_argnums=1, static_argnums=4, out_shardings=shardings(jax.devices())[1])
    def steps(constants: Leaves, leaves: Leaves, batch: Any, first: Int[Array, ""], count: int) -> tuple[Leaves, Array]:
        state = jax.tree.unflatten(structure, leaves)
        if count == 1:
            state, losses = step(constants, state, (batch, first))
        else:
            state, losses = jax.lax.scan(partial(step, constants), state, (batch, first + jnp.arange(count)))
        return jax.tree.leaves(state), losses

    return partial(steps, constants)


@contextmanager
def _deferred_interrupt(wanted: bool) -> Iterator[threading.Event]:
    """Turns the first Ctrl-C into an event. A second one interrupts as usual."""
    pressed, usual = threading.Event(), signal.default_int_handler
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not (wanted and in_main_thread and signal.getsignal(signal.SIGINT) is usual):
        yield pressed
        return

    def note(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        pressed.set()

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed.is_set():
        raise KeyboardInterrupt


def _shown(metrics: Metrics) -> str:
    return ", ".join(f"{name} {'undefined' if value is None else f'{value:.4f}'}" for name, value in metrics.items())


def _merit(epoch: dict[str, Any]) -> float:
    first = next(iter(epoch["dev"].values()), epoch["epoch"])
    return -math.inf if first is None else first


def _copy(arrays: Any) -> Any:
    return jax.tree.map(np.array, arrays)
