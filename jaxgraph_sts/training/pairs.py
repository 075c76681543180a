"""Training a model on labelled pairs, through the one loop.

Batches are gathered on the device where the whole set fits there, and else streamed to it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real
from scipy.special import softmax

from jaxgraph_sts.datasets.pairs import Pair
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.graphs.batches import BucketedPairs, PackedPairs, PaddedPairs, PairBatch, with_padding_rows
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.parallel import prefetch
from jaxgraph_sts.runtime.batching import Batch
from jaxgraph_sts.runtime.compiled import shardings
from jaxgraph_sts.runtime.hardware import on_cpu
from jaxgraph_sts.runtime.hosts import all_gather_json, shard
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress
from jaxgraph_sts.training.loop import AS_GIVEN, DivergedError, Module, Objective, Step, fit
from jaxgraph_sts.training.losses import Targets, batch_loss
from jaxgraph_sts.training.monitor import Monitor
from jaxgraph_sts.training.optimizers import optimizer
from jaxgraph_sts.training.settings import Settings

# The set may take this share of an accelerator's memory. A CPU has no memory of its own, so it copies only a small set.
_SHARE_OF_DEVICE, _BYTES_ON_CPU = 0.4, 500_000_000
# For each device, unless a training batch has more.
_PREDICTION_ROWS = 64
Evaluator = Callable[[dict[str, Float[np.ndarray, "dev _"]]], Metrics]
"""From each task's probabilities on dev to its metrics. The first metric chooses the epoch."""


class PaddedExamples(NamedTuple):
    """A batch of pairs with their targets."""

    words: PaddedPairs
    pieces: PaddedPairs | None
    targets: Targets
    layout: Layout

    @property
    def inputs(self) -> tuple[PairBatch] | tuple[PairBatch, PaddedPairs]:
        """A model's arguments. One that holds the encoder also takes the pieces."""
        batch = self.words.batch(self.layout)
        return (batch,) if self.pieces is None else (batch, self.pieces)


class PackedExamples(NamedTuple):
    """Pairs with their targets, of which the last is padding."""

    words: PackedPairs
    pieces: PackedPairs | None
    targets: Targets

    def padded(self, chosen: tuple[Int[Array | np.ndarray, "*members"], Layout]) -> PaddedExamples:
        """Those members in that layout, in NumPy or on the device."""
        members, layout = chosen
        pieces = None if self.pieces is None else self.pieces.padded(members, layout.piece_slots)
        targets = jax.tree.map(lambda x: x[members], self.targets)
        return PaddedExamples(self.words.padded(members, layout.word_slots), pieces, targets, layout)


@dataclass(frozen=True)
class TrainingData:
    """Labelled pairs with their features, and which of them belong to each split."""

    pairs: Sequence[Pair]
    targets: Targets
    buckets: BucketedPairs
    splits: dict[str, Int[np.ndarray, " _"]]
    """Indices into the other three."""

    @cached_property
    def gather(self) -> Partial:
        """The function from one of `batches` to its `PaddedExamples`. All hosts must ask for it."""
        texts = {id(x): x.nbytes for x in chain(*self.buckets.pairs, *self.buckets.pieces)}
        if not all(all_gather_json(sum(texts.values()) <= _room_on_device())):
            return AS_GIVEN
        packed = self._packed(np.arange(len(self.pairs)))
        return Partial(PackedExamples.padded, shard(packed, shardings(jax.devices())[1]))

    def batches(self, runs: Sequence[Sequence[Batch]]) -> Iterator[Any]:
        """What the devices get of each run of batches. Several stand along a first axis."""
        streamed, by_rows = self.gather is AS_GIVEN, [shardings(jax.devices(), axis)[0] for axis in (0, 1)]

        def sent(run: Sequence[Batch]) -> Any:
            rows, *slots = run[0].shape
            members = np.stack([with_padding_rows(batch.members, rows) for batch in run])
            members, layout = members if len(run) > 1 else members[0], Layout(*slots)
            batch: Any = members, layout
            if streamed:
                places = np.where(members < 0, -1, np.cumsum(members >= 0).reshape(members.shape) - 1)
                batch = self._packed(members[members >= 0]).padded((places, layout))
            return shard(batch, by_rows[len(run) > 1]) if streamed or jax.device_count() > 1 else batch

        return prefetch(sent, runs) if streamed else map(sent, runs)

    def coverage(self, split: str) -> float:
        """The share of words, punctuation aside, whose vector is not zero."""
        texts = (text for index in self.splits[split] for text in self.buckets.pairs[index])
        known = [text["vectors"][text["tags"] != UNIVERSAL_TAGS.index("PUNCT")].any(1) for text in texts]
        return float(np.concatenate(known).mean())

    def labels(self, split: str) -> Real[np.ndarray, " pairs"]:
        return np.array([self.pairs[index].label for index in self.splits[split]])

    def _packed(self, members: Int[np.ndarray, " members"]) -> PackedExamples:
        words, pieces = (
            PackedPairs.of([pairs[member] for member in members.tolist()]) if pairs else None
            for pairs in (self.buckets.pairs, self.buckets.pieces)
        )
        assert words is not None
        targets = jax.tree.map(lambda x: np.concatenate([x[members], np.zeros_like(x[:1])]), self.targets)
        return PackedExamples(words, pieces, targets)


def _room_on_device() -> float:
    memory = jax.local_devices()[0].memory_stats() or {}
    return _SHARE_OF_DEVICE * memory["bytes_limit"] if "bytes_limit" in memory else _BYTES_ON_CPU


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
