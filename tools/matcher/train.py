"""Rebuilds a bundled matcher: python -m tools.matcher.train --model fast --data-dir DATA --work runs/matcher

Run it again with the same arguments to continue after a stop.
"""

import argparse
import logging
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from jaxgraph_sts.cli.process import keep_freed_memory
from jaxgraph_sts.data.pairs import DUPLICATE, NLI, ZERO_TO_FIVE, Pair, Sentence
from jaxgraph_sts.features.encoder import ENCODERS, Encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.graphs.batches import BucketedPairs
from jaxgraph_sts.graphs.constituency import NO_PHRASES
from jaxgraph_sts.matching.scoring import task_scores
from jaxgraph_sts.matching.stored import BUNDLED_MATCHERS, Parts, check_empty, save_parts
from jaxgraph_sts.models.align import AlignConfig
from jaxgraph_sts.nn.weights import Weights, load_weights, save_weights
from jaxgraph_sts.syntax.parser import BUNDLED, bundled_parser
from jaxgraph_sts.training.checkpoints import Checkpoints
from jaxgraph_sts.training.loop import TrainingData, fit
from jaxgraph_sts.training.losses import Targets, sparse_targets
from jaxgraph_sts.training.settings import Settings
from jaxgraph_sts.training.start import starting_model
from jaxgraph_sts.training.steps import predict
from tools.matcher.corpus import full_corpus
from tools.matcher.examples import NON_COMMERCIAL, Example
from tools.matcher.leaks import LeakFilter, word_set
from tools.matcher.meanings import fit_meanings
from tools.matcher.mixture import mixture
from tools.matcher.polarities import fit_polarities
from tools.matcher.scoring import calibration_of, figure, task_of
from tools.matcher.warm_start import weights_from_fast

TASKS = (ZERO_TO_FIVE, DUPLICATE, NLI)
SETTINGS = {"variant": "align", "batch_size": 128, "l2": 0.05, "dropout": 0.05, "averaging": 0.0}
LEARNING_RATES = {"fast": 3e-3, "accurate": 1.5e-3}
POLARITY_WIDTH = 64
DEV_PAIRS = 3000


def targets_of(examples: Sequence[Example]) -> Targets:
    similarity, duplicate, entailment = np.array([(e.similarity, e.duplicate, e.entailment) for e in examples], float).T
    labels = similarity * ZERO_TO_FIVE.values[-1], duplicate, entailment
    return Targets(
        pair={task.name: sparse_targets(own, task) for task, own in zip(TASKS, labels, strict=True)},
        phrases=np.zeros((len(examples), 2, len(NLI.values)), np.float32),
        matches=(duplicate == 1).astype(np.float32),
    )


def training_data(train: Sequence[Example], dev: Sequence[Example], encoder: Encoder | None) -> TrainingData:
    examples = [*train, *dev]
    pairs = [Pair(Sentence(e.a), Sentence(e.b), np.nan, e.source) for e in examples]
    splits = dict(zip(("train", "dev"), np.split(np.arange(len(pairs)), [len(train)]), strict=True))
    return TrainingData(
        pairs, targets_of(examples), BucketedPairs(Featurizer(BUNDLED, encoder)(pairs), NO_PHRASES), splits
    )


def _kept(path: Path, name: str, compute: Callable[[], np.ndarray]) -> Weights:
    if not path.exists():
        save_weights(path, {name: compute()})
    return load_weights(path)


def tables(train: Sequence[Example], config: AlignConfig, work: Path, build: str) -> Weights:
    tokenizer = bundled_parser().tokenizer
    real = [pair for pair in train if pair.kind == "labelled"]
    texts = list(dict.fromkeys(text for pair in real for text in (pair.a, pair.b)))
    matches = list(dict.fromkeys((pair.a, pair.b) for pair in real if pair.duplicate and pair.source != "paws"))
    return _kept(
        work / f"polarities-{build}.safetensors",
        "polarities.embedding",
        lambda: fit_polarities(set().union(*map(word_set, texts)), tokenizer, config.polarity_width, 1200),
    ) | _kept(
        work / f"meanings-{build}.safetensors",
        "meanings.embedding",
        lambda: fit_meanings(texts, matches, tokenizer, config.meaning_width, 600, work),
    )


def _options() -> argparse.Namespace:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--model", choices=BUNDLED_MATCHERS, default="fast")
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--work", type=Path, required=True, help="a folder for the stages' results")
    arguments.add_argument("--out", type=Path, help="the model's folder (default: the package's own)")
    arguments.add_argument(
        "--cases", type=Path, help="more test pairs to keep out: kind, duplicate, sentence1, sentence2"
    )
    arguments.add_argument("--commercial", action="store_true", help="leave out Quora and Microsoft's texts")
    arguments.add_argument("--no-syntax", action="store_true", help="word order in place of the parse")
    arguments.add_argument("--epochs", type=int, default=3)
    arguments.add_argument("--limit", type=int, default=0, help="train on this many pairs; 0 takes all")
    options = arguments.parse_args()
    if options.model == "accurate" and (options.commercial or options.no_syntax):
        arguments.error("accurate starts from the bundled fast, so --commercial and --no-syntax are for fast alone")
    return options


def main() -> None:
    keep_freed_memory()
    options = _options()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("jaxgraph_sts").setLevel(logging.INFO)
    if options.out:
        check_empty(options.out)
    options.work.mkdir(parents=True, exist_ok=True)
    left_out = NON_COMMERCIAL if options.commercial else ()
    build = "commercial" if options.commercial else "full"

    corpus = full_corpus(options.data_dir, options.cases)
    train = [pair for pair in mixture(corpus, options.work) if pair.source not in left_out]
    tests = LeakFilter(replace(corpus, dev={}))
    dev = {
        name: [pair for pair in tests(pairs) if pair.source not in left_out][:DEV_PAIRS]
        for name, pairs in corpus.dev.items()
    }
    dev = {name: pairs for name, pairs in dev.items() if pairs}
    places = dict(zip(dev, pairwise(accumulate(map(len, dev.values()), initial=0)), strict=True))

    rate = {"learning_rate": LEARNING_RATES[options.model]}
    settings = Settings.of(SETTINGS | rate | {"epochs": options.epochs, "syntax": not options.no_syntax})
    encoder = Encoder(ENCODERS["minilm"], "auto") if options.model == "accurate" else None
    encoder_width = encoder.width if encoder else 0
    config = AlignConfig(TASKS, encoder_width, polarity_width=POLARITY_WIDTH, **settings.model_settings)
    weights = {} if encoder else tables(train, config, options.work, build)
    if options.limit:
        train = random.Random(0).sample(train, options.limit)
    print(f"{len(train):,} pairs an epoch: {dict(Counter(pair.source for pair in train))}", flush=True)
    data = training_data(train, [pair for pairs in dev.values() for pair in pairs], encoder)
    if encoder:
        weights = weights_from_fast(config, data)

    def by_set(probabilities: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        scores = {task.name: task_scores(probabilities[task.name], task) for task in TASKS}
        return {name: scores[task_of(dev[name])][slice(*places[name])] for name in dev}

    def judge(probabilities: dict[str, np.ndarray]) -> dict[str, float | None]:
        figures = {name: figure(dev[name], scores) for name, scores in by_set(probabilities).items()}
        return {"mean": float(np.mean(list(figures.values()))), **figures}

    run = f"{options.model}-{build}-{'order' if options.no_syntax else 'syntax'}-{options.epochs}x{len(train)}"
    with closing(Checkpoints(options.work / run)) as checkpoints:
        model, _ = fit(starting_model(config, settings, weights), data, judge, settings, checkpoints)
    scores = by_set(predict(model, data.buckets, data.splits["dev"]))
    calibration = calibration_of([(dev[name], scores[name]) for name in dev if task_of(dev[name]) == "duplicate"])
    parts = Parts("align", model, bundled_parser(), encoder, calibration)
    save_parts(parts, options.out or BUNDLED_MATCHERS[options.model], bundled=options.out is None)


if __name__ == "__main__":
    main()
