"""Training a model on labelled pairs, through the one loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real
from scipy.special import softmax

from jaxgraph_sts.datasets.pairs import Pair
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.graphs.batches import BucketedPairs, PairBatch
from jaxgraph_sts.inference.scoring import Scorer
from jaxgraph_sts.models.variants import Model
from jaxgraph_sts.parallel import prefetch
from jaxgraph_sts.runtime.batching import Batch
from jaxgraph_sts.runtime.compiled import shardings
from jaxgraph_sts.runtime.hosts import map_across_hosts, shard
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress
from jaxgraph_sts.training.loop import DivergedError, Objective, Step, fit
from jaxgraph_sts.training.losses import Targets, batch_loss
from jaxgraph_sts.training.optimizers import optimizer
from jaxgraph_sts.training.settings import Settings

_PREDICTION_ROWS = 64
Evaluator = Callable[[dict[str, Float[np.ndarray, "dev _"]]], Metrics]
"""From each task's probabilities on dev to its metrics. The first metric chooses the epoch."""


@dataclass(frozen=True)
class TrainingData:
    """Labelled pairs with their features, and which of them belong to each split."""

    pairs: Sequence[Pair]
    targets: Targets
    buckets: BucketedPairs
    splits: dict[str, Int[np.ndarray, " _"]]
    """Indices into the other three."""

    def training_batch(self, plan: Batch) -> tuple[PairBatch, Targets]:
        """The planned pairs with their targets, sharded over all devices."""

        def padded(x: np.ndarray) -> np.ndarray:
            return np.pad(x[plan.members], [(0, plan.shape[0] - len(plan.members))] + [(0, 0)] * (x.ndim - 1))

        return shard((self.buckets.batch(plan), jax.tree.map(padded, self.targets)), shardings(jax.devices())[0])

    def coverage(self, split: str) -> float:
        """The share of words, punctuation aside, whose vector is not zero."""
        texts = (text for index in self.splits[split] for text in self.buckets.pairs[index])
        known = [text["vectors"][text["tags"] != UNIVERSAL_TAGS.index("PUNCT")].any(1) for text in texts]
        return float(np.concatenate(known).mean())

    def labels(self, split: str) -> Real[np.ndarray, " pairs"]:
        return np.array([self.pairs[index].label for index in self.splits[split]])


def fit_pairs(
    model: Model, data: TrainingData, evaluate: Evaluator, settings: Settings, checkpoints: Checkpoints | None = None
) -> tuple[Model, Progress]:
    """The model of the epoch that does best on dev, and the run's history. All hosts must call it."""
    recipe, train, seed = settings.optimizer, data.splits["train"], settings.seed
    if recipe.batch_size % jax.device_count():
        raise InputError(f"--batch-size {recipe.batch_size} must be a multiple of the {jax.device_count()} devices")

    def loss(model: Model, batch: tuple[PairBatch, Targets], key: PRNGKeyArray) -> Float[Array, ""]:
        return batch_loss(model(batch[0], key), batch[1], settings.loss)

    def step_of(plan: Batch) -> Step:
        origin = f"the batch that starts with {data.pairs[plan.members[0]].source}"
        return Step(data.training_batch(plan), len(plan.members), origin)

    def steps(epoch: int, done: int) -> Iterator[Step]:
        return prefetch(
            step_of, data.buckets.plan(train, recipe.batch_size, np.random.default_rng([seed, epoch]))[done:]
        )

    def on_dev(model: Model) -> Metrics:
        probabilities = predict(model, data.buckets, data.splits["dev"])
        if not all(np.isfinite(of_task).all() for of_task in probabilities.values()):
            raise DivergedError("the loss diverged, as an epoch's last step shows on dev")
        return evaluate(probabilities)

    count = len(data.buckets.plan(train, recipe.batch_size))
    objective = Objective(loss, steps, count, on_dev, recipe.batch_size / len(train), "pairs")
    try:
        return fit(model, objective, optimizer(recipe, count), recipe.epochs, seed, recipe.averaging, checkpoints)
    except DivergedError as error:
        raise DivergedError(f"{error}. Try a --learning-rate below {recipe.learning_rate:g}") from None


def predict(
    model: Model, pairs: BucketedPairs, indices: Int[np.ndarray, " chosen"]
) -> dict[str, Float[np.ndarray, "chosen _"]]:
    """The probabilities of each task's values, by its name. All hosts must call it."""
    scorer, rows = Scorer(model, "float32"), _PREDICTION_ROWS * jax.local_device_count()

    def of_share(share: Sequence[int]) -> dict[str, np.ndarray]:
        chosen = np.array(share, int)
        return {name: softmax(x[chosen], 1) for name, x in scorer.logits(pairs.pairs, pairs.plan(chosen, rows)).items()}

    return map_across_hosts(of_share, indices.tolist())
