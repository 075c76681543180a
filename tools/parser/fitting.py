"""The loss and the optimiser that teacher and student share."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray
from tqdm import tqdm

from jaxgraph_sts.nn.layers import IMPOSSIBLE
from jaxgraph_sts.storage import replacing
from jaxgraph_sts.syntax.network import ParserNetwork, Words, same_sentence
from tools.parser.batches import UNKNOWN, Batch, Example, endless_batches

ROWS = 32
STEPS_PER_CHECKPOINT = 1000


class Learner(nnx.Module):
    """A parser network behind the word vectors that it trains on."""

    network: ParserNetwork

    def __call__(self, batch: Batch, key: PRNGKeyArray | None) -> Float[Array, "rows words width"]:
        raise NotImplementedError


def words_of(batch: Batch) -> Words:
    return Words(*jnp.moveaxis(batch.inputs, -1, 0))


def _cross_entropy(logits: Float[Array, "*items classes"], targets: Int[Array, "*items"]) -> Float[Array, ""]:
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(targets, logits.shape[-1])).sum()


def loss(learner: Learner, batch: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
    """Summed over the layers that each sentence has, for each word slot. UNKNOWN targets add nothing."""
    network, x = learner.network, learner(batch, key)
    tags, penn_tags, heads, relations = jnp.moveaxis(batch.targets, -1, 0)
    together = same_sentence(words_of(batch).sentence_ids)
    positions = jnp.broadcast_to(jnp.arange(x.shape[1]), x.shape[:2])
    total = 0.5 * (_cross_entropy(network.tags(x), tags) + _cross_entropy(network.penn_tags(x), penn_tags))
    total += _cross_entropy(jnp.where(together, network.arcs.scores(x), IMPOSSIBLE), heads)
    total += _cross_entropy(network.arcs.label_scores(x, positions, jnp.maximum(heads, 0)), relations)

    firsts, lasts, chains = jnp.moveaxis(batch.spans, -1, 0)
    is_phrase = jnp.zeros(together.shape).at[jnp.arange(len(x))[:, None], firsts, lasts].max(chains != UNKNOWN)
    candidates = jnp.triu(together & batch.bracketed[:, :, None])
    total += 0.5 * (optax.sigmoid_binary_cross_entropy(network.brackets.scores(x), is_phrase) * candidates).sum()
    total += 0.5 * _cross_entropy(network.brackets.label_scores(x, firsts, lasts), chains)
    return total / heads.size


def _optimizer(steps: int, peak: float) -> optax.GradientTransformation:
    """Muon for the blocks' matrices and Adam for the rest, at a rate that falls in a straight line."""
    warmup = min(100, steps // 2)
    rate = optax.join_schedules(
        [optax.linear_schedule(0, peak, warmup), optax.linear_schedule(peak, 0, steps - warmup)], [warmup]
    )

    def kinds(params: nnx.State) -> nnx.State:
        def kind(path: tuple, _: Array) -> str:
            name = jax.tree_util.keystr(path)
            return "muon" if "blocks" in name and "kernel" in name else "adam"

        return jax.tree.map_with_path(kind, params)

    muon = optax.contrib.muon(rate, weight_decay=0.1, consistent_rms=0.2, ns_steps=4)
    adam = optax.adamw(rate, b2=0.98, weight_decay=0.02)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.partition({"muon": muon, "adam": adam}, kinds))


def fit(
    learner: Learner,
    examples: Sequence[Example],
    *,
    steps: int,
    peak: float,
    checkpoint: Path,
    report: Callable[[], object],
) -> None:
    """Trains `learner` in place, going on from `checkpoint` where that exists."""
    graph, params, fixed = nnx.split(learner, nnx.Param, ...)
    optimizer = _optimizer(steps, peak)
    state, done = (params, optimizer.init(params)), 0
    if checkpoint.exists():
        leaves, done = pickle.loads(checkpoint.read_bytes())
        state = jax.tree.unflatten(jax.tree.structure(state), [jnp.asarray(leaf) for leaf in leaves])

    @jax.jit(donate_argnums=0)
    def step(state: tuple, fixed: nnx.State, batch: Batch, number: int) -> tuple[tuple, Array]:
        params, moments = state
        key = jax.random.fold_in(jax.random.key(0), number)
        value, gradients = jax.value_and_grad(lambda p: loss(nnx.merge(graph, p, fixed), batch, key))(params)
        updates, moments = optimizer.update(gradients, moments, params)
        return (optax.apply_updates(params, updates), moments), value

    nnx.update(learner, jax.tree.map(jnp.copy, state[0]))
    batches = endless_batches(examples, ROWS, np.random.default_rng(done))
    losses = []
    for number in tqdm(range(done + 1, steps + 1), desc=checkpoint.stem, mininterval=30):
        state, value = step(state, fixed, next(batches), number)
        losses.append(float(value))
        if number % STEPS_PER_CHECKPOINT == 0 or number == steps:
            with replacing(checkpoint) as partial:
                partial.write_bytes(pickle.dumps((jax.device_get(jax.tree.leaves(state)), number)))
            nnx.update(learner, jax.tree.map(jnp.copy, state[0]))
            tqdm.write(f"step {number}: loss {np.mean(losses[-200:]):.3f}, dev {report()}")
