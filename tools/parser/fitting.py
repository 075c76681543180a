"""The loss and the optimiser that teacher and student share."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.nn.functional import MASKED_LOGIT
from jaxgraph_sts.syntax.modules import ParserNetwork
from jaxgraph_sts.syntax.network import ParserInputs, label_scores, link_scores, same_sentence
from jaxgraph_sts.training.checkpoints import Checkpoints
from jaxgraph_sts.training.loop import Module, Objective, Step, fit
from jaxgraph_sts.training.optimizers import warmup_linear_decay
from tools.parser.batches import UNKNOWN, Batch, Example, endless_batches

ROWS = 32
MOST_STEPS_PER_EPOCH = 1000


class Learner(nnx.Module):
    """A parser network behind the word vectors that it trains on."""

    network: ParserNetwork

    def __call__(self, batch: Batch, key: PRNGKeyArray | None) -> Float[Array, "rows words width"]:
        raise NotImplementedError


def words_of(batch: Batch) -> ParserInputs:
    return ParserInputs(*jnp.moveaxis(batch.inputs, -1, 0))


def _cross_entropy(logits: Float[Array, "*items classes"], targets: Int[Array, "*items"]) -> Float[Array, ""]:
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(targets, logits.shape[-1])).sum()


def loss(learner: Learner, batch: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
    """Summed over the layers that each sentence has, for each word slot. UNKNOWN targets add nothing."""
    network, x = learner.network, learner(batch, key)
    tags, penn_tags, heads, relations = jnp.moveaxis(batch.targets, -1, 0)
    together = same_sentence(words_of(batch).sentence_ids)
    positions = jnp.broadcast_to(jnp.arange(x.shape[1]), x.shape[:2])
    total = 0.5 * (_cross_entropy(network.tags(x), tags) + _cross_entropy(network.penn_tags(x), penn_tags))
    total += _cross_entropy(jnp.where(together, link_scores(network.arcs, x), MASKED_LOGIT), heads)
    total += _cross_entropy(label_scores(network.arcs, x, positions, jnp.maximum(heads, 0)), relations)

    firsts, lasts, chains = jnp.moveaxis(batch.spans, -1, 0)
    is_phrase = jnp.zeros(together.shape).at[jnp.arange(len(x))[:, None], firsts, lasts].max(chains != UNKNOWN)
    candidates = jnp.triu(together & batch.bracketed[:, :, None])
    total += 0.5 * (optax.sigmoid_binary_cross_entropy(link_scores(network.brackets, x), is_phrase) * candidates).sum()
    total += 0.5 * _cross_entropy(label_scores(network.brackets, x, firsts, lasts), chains)
    return total / heads.size


def _optimizer(steps: int, peak: float) -> optax.GradientTransformation:
    """Muon for the blocks' matrices and Adam for the rest, at a rate that falls in a straight line."""
    rate = warmup_linear_decay(steps, peak)

    def kinds(params: nnx.State) -> nnx.State:
        def kind(path: tuple, _: Array) -> str:
            name = jax.tree_util.keystr(path)
            return "muon" if "blocks" in name and "kernel" in name else "adam"

        return jax.tree.map_with_path(kind, params)

    muon = optax.contrib.muon(rate, weight_decay=0.1, consistent_rms=0.2, ns_steps=4)
    adam = optax.adamw(rate, b2=0.98, weight_decay=0.02)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.partition({"muon": muon, "adam": adam}, kinds))


def fit_learner(
    learner: Module,
    examples: Sequence[Example],
    *,
    steps: int,
    peak: float,
    checkpoints: Path,
    evaluate: Callable[[Module], Metrics],
) -> Module:
    """The learner after about `steps` steps, going on from the folder `checkpoints` where that has any."""
    epochs = math.ceil(steps / MOST_STEPS_PER_EPOCH)
    count, batches = steps // epochs, None

    def rest_of_epoch(epoch: int, done: int) -> Iterator[Step]:
        nonlocal batches  # One stream runs through all epochs, which are shorter than a pass over the examples.
        batches = batches or endless_batches(examples, ROWS, np.random.default_rng((epoch - 1) * count + done))
        return map(Step, islice(batches, count - done))

    with closing(Checkpoints(checkpoints)) as kept:
        objective = Objective(loss, rest_of_epoch, count, evaluate)
        return fit(learner, objective, _optimizer(epochs * count, peak), epochs, checkpoints=kept)[0]
