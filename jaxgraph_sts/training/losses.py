"""What a model is trained towards: equation 11, and the paper's augmentation with phrase pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jaxgraph_sts.data.pairs import NLI_CLASSES, Pair, Task
from jaxgraph_sts.models.hgat import Outputs

CONTRADICTION, ENTAILMENT, NEUTRAL = (NLI_CLASSES.index(name) for name in ("contradiction", "entailment", "neutral"))
# Where a set has no entailment labels, a pair's place on its scale from 0 to 1 stands in for one.
ENTAILS_FROM = 0.8
CONTRADICTS_UP_TO = 0.2


class Targets(NamedTuple):
    """Distributions to match. A row of zeros, as for padding or a phrase pair that is not trained, adds no loss."""

    pair: Float[Array | np.ndarray, "pairs values"]
    phrases: Float[Array | np.ndarray, "pairs 2 classes"]


def sparse_targets(labels: Float[np.ndarray, " pairs"], task: Task) -> Float[np.ndarray, "pairs values"]:
    """Tai et al.'s target: mass on the two whole scores beside the label, which is its mean. One-hot for a class."""
    return np.maximum(0, 1 - np.abs(labels[:, None] - np.array(task.values)[None, :])).astype(np.float32)


def entailment_of(pair: Pair, task: Task) -> int:
    if pair.entailment is not None:
        return pair.entailment
    place = (pair.label - task.values[0]) / (task.values[-1] - task.values[0])
    return ENTAILMENT if place >= ENTAILS_FROM else CONTRADICTION if place <= CONTRADICTS_UP_TO else NEUTRAL


def targets_of(pairs: Sequence[Pair], task: Task) -> Targets:
    """Entailment trains the NP pair and the VP pair, contradiction the VP pair, and neutral neither."""
    entailments = np.array([entailment_of(pair, task) for pair in pairs])
    trained = np.stack([entailments == ENTAILMENT, entailments != NEUTRAL], axis=1)
    return Targets(
        pair=sparse_targets(np.array([pair.label for pair in pairs]), task),
        phrases=trained[:, :, None] * np.eye(len(NLI_CLASSES), dtype=np.float32)[entailments][:, None],
    )


def kl_loss(logits: Float[Array, "*pairs values"], targets: Float[Array, "*pairs values"]) -> Float[Array, "*pairs"]:
    """KL(target || prediction), which is the cross-entropy when the target is one class."""
    return optax.kl_divergence(jax.nn.log_softmax(logits), targets)


def phrase_loss(outputs: Outputs, targets: Targets) -> Float[Array, "pairs 2"]:
    return kl_loss(outputs.phrase_logits, jnp.asarray(targets.phrases)) * outputs.phrase_links


def batch_loss(outputs: Outputs, targets: Targets, phrase_weight: float) -> Float[Array, ""]:
    """Divided by all the rows, so that a pair in a part-filled batch weighs as much as any other."""
    return (
        kl_loss(outputs.logits, jnp.asarray(targets.pair)) + phrase_weight * phrase_loss(outputs, targets).sum(1)
    ).mean()
