"""Adapts a two-stage matcher's first stage to texts in groups of one meaning."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.datasets.written_groups import TRAINING_FILES, written_pairs
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.inference.stages import Stages
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.text.tokenized import tokenize_texts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.word_table import MEANING_PIECES
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress
from jaxgraph_sts.training.encoder_steps import Drawn, EncoderWithRows, encoder_optimizer, trained_adapter
from jaxgraph_sts.training.loop import fit
from jaxgraph_sts.training.losses import anchored_group_loss
from jaxgraph_sts.training.monitor import Monitor
from jaxgraph_sts.training.optimizers import muon, warmup_linear_decay
from jaxgraph_sts.training.output_layer import with_fitted_output
from jaxgraph_sts.training.settings import Settings

# A batch has this many texts in groups, so many from each group, and so many of other domains, which stay in place.
_GROUPED, _FROM_A_GROUP, _REHEARSED = 192, 3, 64
_MOST_REHEARSED = 2000
# An epoch shows each text this often, and takes at least and at most so many steps.
_SHOWINGS, _FEWEST_STEPS, _MOST_STEPS = 6, 10, 500
_ANCHOR = 2.0
_TABLE_RATE_FACTOR = 150
ROW_LENGTH = 64
"""The encoder learns from so many words of each text."""


def with_adapted_encoder(
    engine: TwoStageEngine,
    texts: Sequence[Words],
    groups: Int[np.ndarray, " texts"],
    settings: Settings,
    checkpoints: Checkpoints | None,
    monitor: Monitor,
) -> tuple[Bundle, Progress]:
    """The bundle with its word table, text encoder and any adapter trained on groups, which count from 0.

    The history and the checkpoints are the encoder's.
    """
    rng, model = np.random.default_rng(settings.seed), nnx.clone(engine.bundle.model)
    others = sorted({a for path in TRAINING_FILES for a, _, _ in written_pairs(path)})
    texts = [*texts, *(engine.words(others[row]) for row in rng.permutation(len(others))[:_MOST_REHEARSED])]
    texts = [words[:ROW_LENGTH] for words in texts]
    per_epoch = int(np.clip(_SHOWINGS * len(groups) / _GROUPED, _FEWEST_STEPS, _MOST_STEPS))
    epochs, peak = settings.optimizer.epochs, settings.optimizer.learning_rate
    steps = epochs * per_epoch
    batches = [*islice(_batches(groups, len(texts), rng), steps)]
    if model.adapter is not None:
        frozen = engine.stages.frozen_vectors(texts)
        given = ((frozen[members], labels) for members, labels in batches)
        model.adapter = trained_adapter(model.adapter, given, steps, warmup_linear_decay(steps, peak), _ANCHOR)

    def loss(vectors: Array, present: Array, targets: tuple[Array, Array]) -> Array:
        labels, before = jnp.where(present[: len(targets[0])], targets[0], -1), targets[1]
        return anchored_group_loss(jnp.where(present[:, None], vectors, before), labels, before, _ANCHOR)

    pieces, before = [engine.table.rows(words)[:, MEANING_PIECES] for words in texts], _encoder_vectors(engine, texts)
    rows = max(sum(len(pieces[row]) for row in members) for members, _ in batches) / ROW_LENGTH
    rows = max(math.ceil(1.2 * rows), len(batches[0][0]) // 10)
    updater = encoder_optimizer(muon(steps, peak, 0.0), warmup_linear_decay(steps, _TABLE_RATE_FACTOR * peak))

    def drawn(epoch: int, done: int) -> Iterator[Drawn]:
        for members, labels in batches[(epoch - 1) * per_epoch + done : epoch * per_epoch]:
            yield members, (labels, before[members])

    start = EncoderWithRows(model.encoder, table := np.asarray(model.meanings.embedding[...]), pieces)
    objective = start.objective(loss, pieces, drawn, per_epoch, (rows, ROW_LENGTH))
    trained, progress = fit(start, objective, updater, epochs, checkpoints=checkpoints, monitor=monitor)
    model.encoder, model.meanings.embedding[...] = trained.encoder, jnp.asarray(trained.in_table(table))
    return engine.bundle.with_model(model), progress


def with_fitted_duplicates(
    engine: TwoStageEngine, pairs: Sequence[tuple[Words, Words]], same: Float[np.ndarray, " pairs"]
) -> Bundle:
    """The bundle with its duplicate score fitted to pairs that the encoder has not learned. Both labels weigh alike."""
    targets = np.stack([(1 - same) / (1 - same).sum(), same / same.sum()], axis=1, dtype=np.float32)
    names = "duplicate", "duplicate_check"
    return with_fitted_output(engine.bundle, names, *engine.cosines_and_logits(pairs), {"duplicate": targets})


def _encoder_vectors(engine: TwoStageEngine, texts: Sequence[Words]) -> Float[np.ndarray, "texts width"]:
    """The text encoder's vectors, without any transformer's share."""
    weights = {name: x for name, x in engine.bundle.weights.items() if not name.startswith("adapter.")}
    alone = replace(engine.bundle, weights=weights, encoder=None, precision="float32")
    return Stages(alone).vectors(tokenize_texts(engine.table, texts), np.arange(len(texts)))


def _batches(
    groups: Int[np.ndarray, " grouped"], count: int, rng: np.random.Generator
) -> Iterator[tuple[Int[np.ndarray, " texts"], Int[np.ndarray, " in_groups"]]]:
    """An endless stream of batches: the rows among `count`, and the groups of the first of them."""
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    each, wanted = max(_FROM_A_GROUP, math.ceil(_GROUPED / len(members))), min(_GROUPED, len(groups))
    while True:
        drawn = np.concatenate([rng.permutation(members[x])[:each] for x in rng.permutation(len(members))[:wanted]])
        drawn = drawn[:wanted]
        labels = np.pad(groups[drawn], (0, wanted - len(drawn)), constant_values=-1)
        yield np.append(drawn, rng.integers(len(groups), count, wanted - len(drawn) + _REHEARSED)), labels
