"""The whole line, from a named data set to a finished run."""

import hashlib
import json
import logging
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np

from jaxgraph_sts.datasets.catalog import Dataset, load_dataset
from jaxgraph_sts.datasets.splits import random_split
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics, metrics
from jaxgraph_sts.features.encoder import WordVectors, open_encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.graphs.batches import BucketedPairs
from jaxgraph_sts.graphs.constituency import PhraseNodes
from jaxgraph_sts.inference.bundle import PARSER, Bundle, write_bundle
from jaxgraph_sts.io.storage import absolute_if_local
from jaxgraph_sts.io.weights import Weights, save_weights
from jaxgraph_sts.models.variant import flag
from jaxgraph_sts.models.variants import Model, variant_named
from jaxgraph_sts.runtime.hardware import Precision
from jaxgraph_sts.runtime.hosts import all_gather_json, failing_together
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.conllu import read_conllu_file
from jaxgraph_sts.syntax.parser import BUNDLED, Parser
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.tasks import Calibration, Task
from jaxgraph_sts.training import run
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress, has_checkpoint
from jaxgraph_sts.training.losses import targets_of
from jaxgraph_sts.training.pairs import Evaluator, TrainingData, fit_pairs
from jaxgraph_sts.training.report import report
from jaxgraph_sts.training.settings import Settings
from jaxgraph_sts.training.start import fitted_weights, inherited_weights, seen_pairs, starting_model

logger = logging.getLogger(__name__)

_PATHS = ("encoder", "conllu", "init_from")
_DEMONSTRATION = (
    "This is a demonstration on 400 model-labelled sample pairs, and its figures are no benchmark. "
    "For the real figure, add --dataset sick (and --data-dir DIR if you have the files)."
)


def run_experiment(
    chosen: dict[str, Any], *, out: Path | None = None, data_dir: Path | None = None, resume: bool = False
) -> dict[str, Metrics]:
    """Trains a model as `experiments/train.py` does, and returns its "dev" and "test" metrics.

    Args:
        chosen: Settings by name, such as `{"variant": "gcn", "batch_size": 64}`. The rest have their defaults.
        out: The run's folder. By default it is a new one under `runs`.
        data_dir: A folder with a subfolder for each data set. Without it, the set is downloaded.
        resume: Continue the run in `out`. It keeps its own settings, and `chosen` must agree with them.

    Raises:
        ValueError: If a setting, the data or the folder cannot be used, or the loss diverges.
    """
    if jax.process_index():
        return _assist(data_dir)
    with ExitStack() as held:
        with failing_together():
            folder, settings = _claim(held, chosen, out, resume)
        finished = (folder / run.METRICS).exists() and json.loads((folder / run.METRICS).read_text(encoding="utf-8"))
        all_gather_json([settings.flat(), finished])
        if finished:
            logger.info("the run in %s has already finished", folder)
            return finished
        if settings.data.dataset == "sample":
            logger.info(_DEMONSTRATION)
        found = _train(settings, folder, data_dir)
    logger.info("the run is in %s", folder)
    if settings.data.dataset == "sample":
        logger.info(_DEMONSTRATION)
    return found


def _claim(held: ExitStack, chosen: dict[str, Any], out: Path | None, resume: bool) -> tuple[Path, Settings]:
    chosen = _with_absolute_paths(chosen)
    folder = out or run.default_folder(Settings.of(chosen), resume=resume)
    stored = run.stored_settings(folder) if resume else None
    if resume and not stored:
        logger.warning("there is no run to continue in %s, so a new one starts there", folder)
    settings = _continued(stored, chosen, folder) if stored else Settings.of(chosen)
    held.enter_context(run.claimed(folder, settings, resume=resume))
    return folder, settings


def _with_absolute_paths(flat: dict[str, Any]) -> dict[str, Any]:
    """So that a run can be continued from any folder."""
    return flat | {name: absolute_if_local(x) for name in _PATHS if isinstance(x := flat.get(name), str)}


def _assist(data_dir: Path | None) -> dict[str, Metrics]:
    """The part of every host but the first, which alone has the run's folder."""
    with failing_together():
        logger.info("waiting for process 0")
    stored, finished = all_gather_json(None)[0]
    if finished:
        return finished
    settings = Settings.from_flat(stored)
    with failing_together():
        dataset, encoder, description = _inputs(settings, data_dir)
        data = _featurized(description, dataset, BUNDLED, encoder)
    return report(None, *_fit(description, data, {}, None), data)


def _train(settings: Settings, folder: Path, data_dir: Path | None) -> dict[str, Metrics]:
    with failing_together():
        dataset, encoder, description = _inputs(settings, data_dir)
        if (folder / run.DESCRIPTION).exists() and (earlier := run.RunDescription.read(folder)) != description:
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
        weights = weights or fitted_weights(description, data)
    model, progress = _fit(description, data, weights, folder)
    spacy = SpacyParser() if settings.features.parser == "spacy" else None
    parser = Parser.load(folder / PARSER)
    write_bundle(
        Bundle(settings.variant, model.config, weights_of(model), parser, encoder, Calibration(), "float32", spacy),
        folder,
    )
    return report(folder, model, progress, data)


def without_test(settings: Settings, data_dir: Path | None) -> tuple[run.RunDescription, TrainingData]:
    """A run's description and its data, with no test split, for tuning."""
    dataset, encoder, description = _inputs(settings, data_dir)
    dataset = replace(dataset, splits={split: dataset.splits[split] for split in ("train", "dev")})
    return description, _featurized(description, dataset, BUNDLED, encoder)


def dev_evaluator(data: TrainingData, task: Task) -> Evaluator:
    return lambda probabilities: metrics(probabilities[task.name], data.labels("dev"), task)


def _inputs(settings: Settings, data_dir: Path | None) -> tuple[Dataset, WordVectors, run.RunDescription]:
    dataset = load_dataset(settings.data.dataset, data_dir)
    if settings.data.split == "random":
        dataset = replace(dataset, splits=random_split(dataset.splits, settings.seed))
    dataset = _limited(dataset, settings)
    encoder = open_encoder(settings.features.encoder_spec, cast(Precision, settings.features.encoder_precision))
    return dataset, encoder, _describe(settings, dataset, encoder)


def _featurized(description: run.RunDescription, dataset: Dataset, parser: Path, encoder: WordVectors) -> TrainingData:
    settings = description.settings
    featurizer = Featurizer(
        parser,
        encoder,
        given_trees=settings.features.trees == "given",
        spacy=SpacyParser() if settings.features.parser == "spacy" else None,
        dependencies=read_conllu_file(Path(settings.features.conllu)) if settings.features.conllu else None,
    )
    data = training_data(dataset, featurizer, description.model.phrase_nodes)
    if settings.features.conllu:
        found = sum(bool(featurizer.dependency_parse(text)) for pair in data.pairs for text in (pair.a, pair.b))
        if not found:
            raise InputError(f"{settings.features.conllu} has none of the sentences of {settings.data.dataset}")
        logger.info("%d of %d sentences are in %s", found, 2 * len(data.pairs), settings.features.conllu)
    if settings.features.features == "word2vec":
        logger.info("%.1f%% of the dev words, punctuation aside, have a vector", 100 * data.coverage("dev"))
    return data


def _fit(
    description: run.RunDescription, data: TrainingData, weights: Weights, folder: Path | None
) -> tuple[Model, Progress]:
    inputs = all_gather_json(
        [description.data_fingerprint, description.encoder_fingerprint, data.buckets.slots.tolist()]
    )
    if any(other != inputs[0] for other in inputs):
        raise InputError("the hosts do not all have the same data, encoder and parser")
    (task,), settings = description.model.tasks, description.settings
    model = starting_model(description.model, settings, weights)
    with closing(Checkpoints(folder / "checkpoints")) if folder else nullcontext() as checkpoints:
        model, progress = fit_pairs(model, data, dev_evaluator(data, task), settings, checkpoints)
    logger.info("epoch %d did best on dev", progress.best_epoch)
    return model, progress


def training_data(dataset: Dataset, featurizer: Featurizer, phrases: PhraseNodes) -> TrainingData:
    """All of a data set's splits with their features and targets."""
    pairs = [pair for split in dataset.splits.values() for pair in split]
    if featurizer.given_trees:
        logger.info(
            "%d of %d pairs come with trees", sum(bool(pair.a.tree and pair.b.tree) for pair in pairs), len(pairs)
        )
    ends = np.cumsum([len(split) for split in dataset.splits.values()])
    splits = dict(zip(dataset.splits, np.split(np.arange(len(pairs)), ends[:-1]), strict=True))
    return TrainingData(pairs, targets_of(pairs, dataset.task), BucketedPairs(featurizer(pairs), phrases), splits)


def _continued(settings: Settings, chosen: dict[str, Any], folder: Path) -> Settings:
    for name, stored in _with_absolute_paths(settings.flat()).items():
        if chosen.get(name, stored) != stored:
            raise InputError(
                f"the run in {folder} has {flag(name)} {stored!r}, not {chosen[name]!r}. "
                "To go on from it with other settings, use --init-from"
            )
    return settings


def _limited(dataset: Dataset, settings: Settings) -> Dataset:
    train = dataset.splits["train"]
    if not 0 < settings.data.limit < len(train):
        return dataset
    logger.info("training on %d of the %d pairs", settings.data.limit, len(train))
    drawn = np.sort(np.random.default_rng(settings.seed).permutation(len(train))[: settings.data.limit])
    return replace(dataset, splits=dataset.splits | {"train": [train[index] for index in drawn]})


def _describe(settings: Settings, dataset: Dataset, encoder: WordVectors) -> run.RunDescription:
    digest = hashlib.sha256(Path(settings.features.conllu).read_bytes() if settings.features.conllu else b"")
    for split, pairs in dataset.splits.items():
        for pair in pairs:
            digest.update(
                json.dumps(
                    [split, pair.a.text, pair.b.text, pair.a.tree, pair.b.tree, pair.label, pair.entailment]
                ).encode()
            )
    model = variant_named(settings.variant).config(tasks=(dataset.task,), encoder_width=encoder.width, **settings.model)
    counts = {split: len(pairs) for split, pairs in dataset.splits.items()}
    return run.RunDescription(settings, model, counts, digest.hexdigest(), encoder.fingerprint)
