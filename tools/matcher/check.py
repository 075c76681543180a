"""The second stage's recipe: the graph check trains by itself, over the text encoder's table."""

import random
from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from tqdm import trange

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.graphs.batches import BucketedPairs
from jaxgraph_sts.graphs.constituency import NO_PHRASES
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.models.modules import CheckAlone, TwoStage
from jaxgraph_sts.models.two_stage import TASKS
from jaxgraph_sts.tasks import NLI, ZERO_TO_FIVE, task_scores
from jaxgraph_sts.text.reconciling import reconciled
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.values import canonical_words
from jaxgraph_sts.training.checkpoints import Checkpoints
from jaxgraph_sts.training.losses import Targets, sparse_targets
from jaxgraph_sts.training.pairs import TrainingData, fit_pairs
from jaxgraph_sts.training.settings import Settings
from tools.matcher.broad import some
from tools.matcher.corpus import Example, figure, task_of

SETTINGS = {"variant": "align", "batch_size": 128, "l2": 0.05, "averaging": 0.0, "contrastive_weight": 0.0}
LEARNING_RATE, EPOCHS = 3e-3, 4
LONGEST = 56
_DEV_PAIRS = 2500
_SHARD = 20_000


def targets_of(examples: Sequence[Example]) -> Targets:
    labels = np.array([(x.similarity, x.duplicate, x.entailment, x.conflict) for x in examples], float).T
    labels[0] *= ZERO_TO_FIVE.values[-1]
    return Targets(
        pair={task.name: sparse_targets(task_labels, task) for task, task_labels in zip(TASKS, labels, strict=True)},
        phrases=np.zeros((len(examples), 2, len(NLI.values)), np.float32),
        matches=np.zeros(len(examples), np.float32),
    )


def read_pairs(examples: Sequence[Example]) -> dict[Example, tuple[Words, Words]]:
    """As `predict` reads them."""
    words = {text: canonical_words(text) for text in {text for x in examples for text in (x.a, x.b)}}
    return {x: reconciled(words[x.a], words[x.b]) for x in set(examples)}


def trainable(read: dict[Example, tuple[Words, Words]]) -> dict[Example, tuple[Words, Words]]:
    """Without the pairs that are then the same, or too long."""
    return {x: (a, b) for x, (a, b) in read.items() if a != b and 0 < len(a) <= LONGEST and 0 < len(b) <= LONGEST}


def training_data(train: Sequence[Example], dev: Sequence[Example], engine: TwoStageEngine) -> TrainingData:
    read = read_pairs(dev) | (trained := trainable(read_pairs(train)))
    train = [x for x in train if x in trained]
    examples = [*train, *dev]
    texts, records = sorted({text for x in examples for text in read[x]}, key=len), {}
    for start in trange(0, len(texts), _SHARD, desc="parsing", mininterval=30):
        records |= engine.read(texts[start : start + _SHARD])
    return TrainingData(
        [Pair(Sentence(x.a), Sentence(x.b), np.nan, x.source) for x in examples],
        targets_of(examples),
        BucketedPairs([(records[read[x][0]], records[read[x][1]]) for x in examples], NO_PHRASES),
        dict(zip(("train", "dev"), np.split(np.arange(len(examples)), [len(train)]), strict=True)),
    )


def dev_sets(dev: dict[str, list[Example]]) -> dict[str, list[Example]]:
    return {name: some(pairs, _DEV_PAIRS, random.Random(0)) for name, pairs in dev.items()}


def fit_check(model: TwoStage, data: TrainingData, dev: dict[str, list[Example]], folder: Path) -> None:
    places = dict(zip(dev, pairwise(accumulate(map(len, dev.values()), initial=0)), strict=True))

    def evaluate(probabilities: dict[str, np.ndarray]) -> dict[str, float | None]:
        scores = {task.name: task_scores(probabilities[task.name], task) for task in TASKS}
        figures = {name: figure(pairs, scores[task_of(pairs)][slice(*places[name])]) for name, pairs in dev.items()}
        return {"mean": float(np.mean(list(figures.values()))), **figures}

    settings = Settings.of(SETTINGS | {"learning_rate": LEARNING_RATE, "epochs": EPOCHS})
    with closing(Checkpoints(folder)) as checkpoints:
        model.check = fit_pairs(CheckAlone(model), data, evaluate, settings, checkpoints)[0].check
