"""What a model is trained towards: equation 11, the paper's augmentation with phrase pairs, and a contrastive loss."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, Real

from jaxgraph_sts.datasets.pairs import Pair
from jaxgraph_sts.models.variant import Outputs
from jaxgraph_sts.nn.functional import MASKED_LOGIT, l2_normalize
from jaxgraph_sts.tasks import NLI_CLASSES, Task
from jaxgraph_sts.training.settings import LossSettings

CONTRADICTION, ENTAILMENT, NEUTRAL = (NLI_CLASSES.index(name) for name in ("contradiction", "entailment", "neutral"))
# Where a set has no entailment labels, a pair's place on its scale from 0 to 1 stands in for one.
ENTAILS_FROM = 0.8
CONTRADICTS_UP_TO = 0.2
TEMPERATURE = 0.05
GROUP_TEMPERATURE = 0.07


class Targets(NamedTuple):
    """Distributions to match. A row of zeros, as for padding or a phrase pair that is not trained, adds no loss."""

    pair: dict[str, Float[Array | np.ndarray, "pairs _"]]
    """By the task's name."""
    phrases: Float[Array | np.ndarray, "pairs 2 classes"]
    matches: Float[Array | np.ndarray, " pairs"]
    """1 where each sentence should find the other among the batch's, and else 0."""


def sparse_targets(labels: Real[np.ndarray, " pairs"], task: Task) -> Float[np.ndarray, "pairs values"]:
    """Tai et al.'s target: mass on the two scores beside the label, which is its mean. One-hot for a class.

    A label that is NaN gives zeros.
    """
    distances = np.abs(labels[:, None] - np.array(task.values)[None, :]) / (task.values[1] - task.values[0])
    return np.fmax(0, 1 - distances).astype(np.float32)


def entailment_of(pair: Pair, task: Task) -> int:
    """The pair's NLI class: its own, or one that stands in for its score."""
    if pair.entailment is not None:
        return pair.entailment
    place = (pair.label - task.values[0]) / (task.values[-1] - task.values[0])
    return ENTAILMENT if place >= ENTAILS_FROM else CONTRADICTION if place <= CONTRADICTS_UP_TO else NEUTRAL


def targets_of(pairs: Sequence[Pair], task: Task) -> Targets:
    """The pairs' targets. Entailment trains the NP pair and the VP pair, contradiction the VP pair, neutral neither."""
    entailments = np.array([entailment_of(pair, task) for pair in pairs])
    trained = np.stack([entailments == ENTAILMENT, entailments != NEUTRAL], axis=1)
    return Targets(
        pair={task.name: sparse_targets(np.array([pair.label for pair in pairs]), task)},
        phrases=trained[:, :, None] * np.eye(len(NLI_CLASSES), dtype=np.float32)[entailments][:, None],
        matches=(entailments == ENTAILMENT).astype(np.float32),
    )


def kl_loss(logits: Float[Array, "*pairs values"], targets: Float[Array, "*pairs values"]) -> Float[Array, "*pairs"]:
    """KL(target || prediction), which is the cross-entropy when the target is one class."""
    return optax.kl_divergence(jax.nn.log_softmax(logits), targets)


def phrase_loss(outputs: Outputs, targets: Targets) -> Float[Array, "pairs 2"]:
    """The loss on each pair's NP pair and VP pair. It is zero for a model or a pair without them."""
    if outputs.phrase_logits is None or outputs.phrase_links is None:
        return jnp.zeros(outputs.sentences.shape[:2])
    return kl_loss(outputs.phrase_logits, jnp.asarray(targets.phrases)) * outputs.phrase_links


def contrastive_loss(
    sentences: Float[Array, "pairs 2 width"], is_pair: Bool[Array, " pairs"]
) -> Float[Array, " pairs"]:
    """The cross-entropy of finding each sentence's counterpart on the other side, by cosine, in both directions."""
    vectors = l2_normalize(sentences)
    scores = jnp.where(is_pair[:, None] & is_pair[None, :], vectors[:, 0] @ vectors[:, 1].T / TEMPERATURE, MASKED_LOGIT)
    return -(jnp.diagonal(jax.nn.log_softmax(scores, 0)) + jnp.diagonal(jax.nn.log_softmax(scores, 1))) / 2


def batch_loss(outputs: Outputs, targets: Targets, settings: LossSettings) -> Float[Array, ""]:
    """The sum of a batch's losses over all its rows' count, so that a pair weighs the same in a part-filled batch."""
    losses = settings.phrase_weight * phrase_loss(outputs, targets).sum(1)
    for name, target in targets.pair.items():
        losses += kl_loss(outputs.logits[name], jnp.asarray(target))
    if settings.contrastive_weight:
        is_pair = jnp.concatenate(list(targets.pair.values()), axis=1).any(1)
        losses += settings.contrastive_weight * contrastive_loss(outputs.sentences, is_pair) * targets.matches
    return losses.mean()


def group_loss(
    vectors: Float[Array, "texts width"], groups: Int[Array, " texts"], temperature: float = TEMPERATURE
) -> Float[Array, ""]:
    """The supervised contrastive loss: each unit vector should find those of its group. Group -1 takes no part."""
    others = (groups >= 0)[:, None] & (groups >= 0)[None, :] & ~jnp.eye(len(groups), dtype=bool)
    matches = others & (groups[:, None] == groups[None, :])
    found = jax.nn.log_softmax(jnp.where(others, vectors @ vectors.T / temperature, MASKED_LOGIT))
    losses = -jnp.where(matches, found, 0).sum(1) / jnp.maximum(matches.sum(1), 1)
    return losses.sum() / jnp.maximum(matches.any(1).sum(), 1)


def anchored_group_loss(
    vectors: Float[Array, "texts width"],
    groups: Int[Array, " grouped"],
    anchors: Float[Array, "texts width"],
    weight: float,
) -> Float[Array, ""]:
    """`group_loss` on the first texts, plus the weighted cosine distance of all from their anchors."""
    drift = 1 - (vectors * anchors).sum(1).mean()
    return group_loss(vectors[: len(groups)], groups, GROUP_TEMPERATURE) + weight * drift
