"""Adapts a matcher to a user's pairs, through the one training loop."""

import logging
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from jaxgraph_sts.data.pairs import Pair, Sentence, Task
from jaxgraph_sts.data.splits import hold_out
from jaxgraph_sts.data.written_groups import TRAINING_FILES, written_pairs
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.graphs.batches import BucketedPairs
from jaxgraph_sts.matching.engine import Engine, Words
from jaxgraph_sts.matching.inputs import checked_labelled, words_of
from jaxgraph_sts.matching.judging import figures
from jaxgraph_sts.matching.matcher import Matcher, engine_of
from jaxgraph_sts.matching.scoring import task_scores
from jaxgraph_sts.matching.stored import Calibration
from jaxgraph_sts.training.loop import TrainingData, fit
from jaxgraph_sts.training.losses import Targets, sparse_targets
from jaxgraph_sts.training.settings import Settings

logger = logging.getLogger(__name__)

FEWEST_PAIRS = 20
LONGEST = 256
HELD_OUT = 0.2
EPOCHS, LEARNING_RATE = 4, 7e-4
_MOST_REHEARSED = 3000


@dataclass(frozen=True)
class Finetuned:
    matcher: Matcher
    task: str
    trained: int
    held_out: int
    before: Metrics
    after: Metrics


def finetune(
    matcher: Matcher,
    pairs: Iterable[Sequence[str]],
    labels: Iterable[Any],
    *,
    task: str | None = None,
    scale: tuple[float, float] | None = None,
    epochs: int = EPOCHS,
    learning_rate: float = LEARNING_RATE,
    seed: int = 0,
) -> Matcher:
    """A new matcher, trained further on at least 20 pairs. A fifth of them is held out, and chooses the epoch.

    Args:
        labels: Numbers; 0 and 1, no and yes, or false and true; or the names of the NLI classes.
        task: By default it follows from the labels.
        scale: The lowest and highest similarity, unless they are 0 and 1.
    """
    options = {"epochs": epochs, "learning_rate": learning_rate, "seed": seed}
    return finetuned(matcher, *checked_labelled(pairs, labels, task, scale), options).matcher


def finetuned(
    matcher: Matcher,
    rows: Sequence[tuple[str, str]],
    gold: Float[np.ndarray, " pairs"],
    name: str,
    options: dict[str, Any],
) -> Finetuned:
    engine = engine_of(matcher)
    task, parts = engine.task(name), engine.parts
    fixed = {"variant": parts.variant, "optimizer": "muon", "l2": 0.0, "averaging": 0.0, "contrastive_weight": 0.0}
    settings = Settings.of(fixed | {"epochs": EPOCHS, "learning_rate": LEARNING_RATE} | options)
    if task.graded and not 0 <= gold.min() <= gold.max() <= 1:
        raise InputError(f"the labels run from {gold.min():g} to {gold.max():g}: state their scale, such as 0 to 5")
    train, dev = _split(rows, gold)
    data = _data(engine, task, train + _rehearsed(engine, len(train), settings.seed), dev)

    def judged(scores: np.ndarray, threshold: float) -> Metrics:
        return figures(name, scores, data.labels("dev"), threshold)

    def judge(probabilities: dict[str, np.ndarray]) -> Metrics:
        found = judged(task_scores(probabilities[name], task), Calibration.threshold)
        if task.graded:  # A correlation would not show whether the user's scale has been learned.
            return {"closeness": 1 - (found["mse"] or 0)} | found
        # On so few pairs, the ranking is a steadier guide than accuracy.
        return ({"auc": found["auc"]} if found.get("auc") else {}) | found

    model, _ = fit(parts.model, data, judge, settings)
    calibration = parts.calibration if parts.calibration.task != name else Calibration()
    tuned, held = Matcher(replace(parts, model=model, calibration=calibration)), [(x.a.text, x.b.text) for x in dev]
    before, after = (judged(own.predict(held, task=name), own.threshold) for own in (matcher, tuned))
    return Finetuned(tuned, name, len(train), len(dev), before, after)


def _split(rows: Sequence[tuple[str, str]], gold: Float[np.ndarray, " pairs"]) -> tuple[list[Pair], list[Pair]]:
    if len(rows) < FEWEST_PAIRS or gold.min() == gold.max():
        raise InputError(f"fine-tuning needs at least {FEWEST_PAIRS} pairs, and more than one kind of label")
    pairs = [
        Pair(Sentence(a), Sentence(b), label, f"pairs[{row}]")
        for row, ((a, b), label) in enumerate(zip(rows, gold.tolist(), strict=True))
    ]
    for pair in pairs:
        if not all(0 < len(words_of(side.text)) <= LONGEST for side in (pair.a, pair.b)):
            raise InputError(f"{pair.source}: a text to train on must have from 1 to {LONGEST} words")
    train, dev = hold_out(pairs, HELD_OUT)
    if len(dev) >= HELD_OUT * len(pairs) / 2:
        return train, dev
    logger.warning("the pairs share too many texts to hold any out whole, so the held-out figures flatter the model")
    shuffled, count = random.Random(0).sample(pairs, len(pairs)), int(HELD_OUT * len(pairs))
    return shuffled[count:], shuffled[:count]


def _rehearsed(engine: Engine, count: int, seed: int) -> list[Pair]:
    """Pairs without a label, on which a bundled matcher is held to its own answers so that it does not forget."""
    if len(engine.tasks) == 1:
        return []
    written = [pair for path in TRAINING_FILES for pair in written_pairs(path)]
    chosen = random.Random(seed).sample(written, min(count, _MOST_REHEARSED))
    return [Pair(Sentence(a), Sentence(b), np.nan, "a rehearsed pair") for a, b, _ in chosen]


def _data(engine: Engine, task: Task, train: list[Pair], dev: list[Pair]) -> TrainingData:
    pairs = train + dev
    words: list[tuple[Words, Words]] = [(words_of(pair.a.text), words_of(pair.b.text)) for pair in pairs]
    read = engine.read(text for both in words for text in both)
    records, labels = [(read[a], read[b]) for a, b in words], np.array([pair.label for pair in pairs])
    logits = engine.scorer.logits(records)
    if task.name == "duplicate":  # The new model has no calibration apart from its weights.
        logits["duplicate"] = engine.parts.calibration.applied(logits["duplicate"])
    targets = {name: softmax(own, axis=1) for name, own in logits.items()}
    if task.graded:
        labels = task.values[0] + labels * (task.values[-1] - task.values[0])
    # Rehearsed similarities would be on another scale than the user's.
    targets[task.name] = sparse_targets(labels, task) + targets[task.name] * (
        np.isnan(labels)[:, None] & (not task.graded)
    )
    nothing = np.zeros((len(pairs), 2, 3), np.float32), np.zeros(len(pairs), np.float32)
    splits = {"train": np.arange(len(train)), "dev": np.arange(len(train), len(pairs))}
    buckets = BucketedPairs(records, engine.parts.model.config.phrase_nodes)
    return TrainingData(pairs, Targets(targets, *nothing), buckets, splits)
