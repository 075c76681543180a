"""The whole line, from a named data set to a finished run."""

import hashlib
import json
import logging
from contextlib import ExitStack, closing, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np

from jaxgraph_sts.data.datasets import Dataset, load_dataset
from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.data.splits import dealt
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics, metrics
from jaxgraph_sts.features.encoder import WordVectors, open_encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.graphs.batches import BucketedPairs
from jaxgraph_sts.graphs.constituency import PhraseNodes
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.nn.hardware import Precision
from jaxgraph_sts.nn.hosts import failing_together, messages
from jaxgraph_sts.nn.weights import Weights, save_weights
from jaxgraph_sts.syntax.conllu import read_conllu_file
from jaxgraph_sts.syntax.parser import BUNDLED
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.training import run
from jaxgraph_sts.training.checkpoints import Checkpoints, has_checkpoint
from jaxgraph_sts.training.loop import Judge, TrainingData, fit
from jaxgraph_sts.training.losses import targets_of
from jaxgraph_sts.training.report import report
from jaxgraph_sts.training.settings import Settings, flag
from jaxgraph_sts.training.start import fitted_weights, inherited_weights, seen_pairs, starting_model

logger = logging.getLogger(__name__)

_DEMONSTRATION = (
    "This is a demonstration on 400 model-labelled sample pairs, and its figures are no benchmark. "
    "For the real figure, add --dataset sick (and --data-dir DIR if you have the files)."
)


def run_experiment(
    chosen: dict[str, Any], *, out: Path | None = None, data_dir: Path | None = None, resume: bool = False
) -> dict[str, Metrics]:
    """Trains and evaluates with the `chosen` settings. A continued run keeps its own, and `chosen` must agree."""
    if jax.process_index():
        return _assist(data_dir)
    with ExitStack() as held:
        with failing_together():
            folder, settings = _claim(held, chosen, out, resume)
        finished = (folder / run.METRICS).exists() and json.loads((folder / run.METRICS).read_text(encoding="utf-8"))
        messages([asdict(settings), finished])
        if finished:
            logger.info("the run in %s has already finished", folder)
            return finished
        if settings.dataset == "sample":
            logger.info(_DEMONSTRATION)
        figures = _train(settings, folder, data_dir)
    logger.info("the run is in %s", folder)
    if settings.dataset == "sample":
        logger.info(_DEMONSTRATION)
    return figures


def _claim(held: ExitStack, chosen: dict[str, Any], out: Path | None, resume: bool) -> tuple[Path, Settings]:
    folder = out or run.default_folder(Settings.of(chosen), resume=resume)
    stored = run.stored_settings(folder) if resume else None
    if resume and not stored:
        logger.warning("there is no run to continue in %s, so a new one starts there", folder)
    settings = _continued(stored, chosen, folder) if stored else Settings.of(chosen)
    held.enter_context(run.claimed(folder, settings, resume=resume))
    return folder, settings


def _assist(data_dir: Path | None) -> dict[str, Metrics]:
    """The part of every host but the first, which alone has the run's folder."""
    with failing_together():
        logger.info("waiting for process 0")
    stored, finished = messages(None)[0]
    if finished:
        return finished
    settings = Settings(**stored)
    with failing_together():
        dataset, encoder, description = _inputs(settings, data_dir)
        data = _featurized(description, dataset, BUNDLED, encoder)
    return _fit(description, data, {}, None)


def _train(settings: Settings, folder: Path, data_dir: Path | None) -> dict[str, Metrics]:
    with failing_together():
        dataset, encoder, description = _inputs(settings, data_dir)
        if (folder / run.DESCRIPTION).exists() and (earlier := run.Description.read(folder)) != description:
            changed = "data" if earlier.data_fingerprint != description.data_fingerprint else "encoder"
            raise InputError(f"the run in {folder} was started with other {changed} files, so it cannot be continued")
        # A checkpoint holds every weight, so from then on the run needs nothing from where it started.
        is_new = not has_checkpoint(folder / "checkpoints")
        weights = inherited_weights(description) if is_new and settings.init_from else {}
        data = _featurized(description, dataset, run.parser_for(folder), encoder)
    if is_new:
        description.write(folder)
        run.keep_parser(folder)
        save_weights(folder / run.SEEN, {"hashes": seen_pairs(dataset, settings.init_from)})
        weights = weights or fitted_weights(description.model, data)
    return _fit(description, data, weights, folder)


def without_test(settings: Settings, data_dir: Path | None) -> tuple[run.Description, TrainingData]:
    dataset, encoder, description = _inputs(settings, data_dir)
    dataset = replace(dataset, splits={split: dataset.splits[split] for split in ("train", "dev")})
    return description, _featurized(description, dataset, BUNDLED, encoder)


def dev_judge(data: TrainingData, task: Task) -> Judge:
    return lambda probabilities: metrics(probabilities[task.name], data.labels("dev"), task)


def _inputs(settings: Settings, data_dir: Path | None) -> tuple[Dataset, WordVectors, run.Description]:
    dataset = load_dataset(settings.dataset, data_dir)
    if settings.split == "random":
        dataset = replace(dataset, splits=dealt(dataset.splits, settings.seed))
    dataset = _limited(dataset, settings)
    encoder = open_encoder(settings.encoder_spec, cast(Precision, settings.encoder_precision))
    return dataset, encoder, _describe(settings, dataset, encoder)


def _featurized(description: run.Description, dataset: Dataset, parser: Path, encoder: WordVectors) -> TrainingData:
    settings = description.settings
    featurizer = Featurizer(
        parser,
        encoder,
        given_trees=settings.trees == "given",
        spacy=SpacyParser() if settings.parser == "spacy" else None,
        dependencies=read_conllu_file(Path(settings.conllu)) if settings.conllu else None,
    )
    data = training_data(dataset, featurizer, description.model.phrase_nodes)
    if settings.conllu:
        found = sum(bool(featurizer.dependency_parse(text)) for pair in data.pairs for text in (pair.a, pair.b))
        if not found:
            raise InputError(f"{settings.conllu} has none of the sentences of {settings.dataset}")
        logger.info("%d of %d sentences are in %s", found, 2 * len(data.pairs), settings.conllu)
    if settings.features == "word2vec":
        logger.info("%.1f%% of the dev words, punctuation aside, have a vector", 100 * data.coverage("dev"))
    return data


def _fit(description: run.Description, data: TrainingData, weights: Weights, folder: Path | None) -> dict[str, Metrics]:
    inputs = messages([description.data_fingerprint, description.encoder_fingerprint, repr(data.buckets.layouts)])
    if any(other != inputs[0] for other in inputs):
        raise InputError("the hosts do not all have the same data, encoder and parser")
    (task,), settings = description.model.tasks, description.settings
    model = starting_model(description.model, settings, weights)
    with closing(Checkpoints(folder / "checkpoints")) if folder else nullcontext() as checkpoints:
        model, progress = fit(model, data, dev_judge(data, task), settings, checkpoints)
    logger.info("epoch %d did best on dev", progress.best_epoch)
    return report(folder, model, data, progress)


def training_data(dataset: Dataset, featurizer: Featurizer, phrases: PhraseNodes) -> TrainingData:
    pairs = [pair for split in dataset.splits.values() for pair in split]
    if featurizer.given_trees:
        logger.info(
            "%d of %d pairs come with trees", sum(bool(pair.a.tree and pair.b.tree) for pair in pairs), len(pairs)
        )
    ends = np.cumsum([len(split) for split in dataset.splits.values()])
    splits = dict(zip(dataset.splits, np.split(np.arange(len(pairs)), ends[:-1]), strict=True))
    return TrainingData(pairs, targets_of(pairs, dataset.task), BucketedPairs(featurizer(pairs), phrases), splits)


def _continued(settings: Settings, chosen: dict[str, Any], folder: Path) -> Settings:
    for name, stored in asdict(settings).items():
        if chosen.get(name, stored) != stored:
            raise InputError(
                f"the run in {folder} has {flag(name)} {stored!r}, not {chosen[name]!r}. "
                "To go on from it with other settings, use --init-from"
            )
    return settings


def _limited(dataset: Dataset, settings: Settings) -> Dataset:
    train = dataset.splits["train"]
    if not 0 < settings.limit < len(train):
        return dataset
    logger.info("training on %d of the %d pairs", settings.limit, len(train))
    drawn = np.sort(np.random.default_rng(settings.seed).permutation(len(train))[: settings.limit])
    return replace(dataset, splits=dataset.splits | {"train": [train[index] for index in drawn]})


def _describe(settings: Settings, dataset: Dataset, encoder: WordVectors) -> run.Description:
    digest = hashlib.sha256(Path(settings.conllu).read_bytes() if settings.conllu else b"")
    for split, pairs in dataset.splits.items():
        for pair in pairs:
            digest.update(
                json.dumps(
                    [split, pair.a.text, pair.b.text, pair.a.tree, pair.b.tree, pair.label, pair.entailment]
                ).encode()
            )
    model = VARIANTS[settings.variant].config(
        tasks=(dataset.task,), encoder_width=encoder.width, **settings.model_settings
    )
    counts = {split: len(pairs) for split, pairs in dataset.splits.items()}
    return run.Description(settings, model, counts, digest.hexdigest(), encoder.fingerprint)
