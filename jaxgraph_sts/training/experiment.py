"""The whole line, from a data set to a finished run, for one seed or several."""

import hashlib
import json
import logging
import shlex
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np

from jaxgraph_sts.datasets.catalog import SOURCES, Dataset, load_dataset
from jaxgraph_sts.datasets.splits import random_split
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics, metrics
from jaxgraph_sts.evaluation.significance import mean_and_spread
from jaxgraph_sts.features.encoder import WordVectors, open_encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.graphs.batches import BucketedPairs
from jaxgraph_sts.graphs.constituency import PhraseNodes
from jaxgraph_sts.inference.bundle import PARSER, Bundle, write_bundle
from jaxgraph_sts.io.locks import contents
from jaxgraph_sts.io.storage import absolute_if_local, check_writable
from jaxgraph_sts.io.weights import Weights, save_weights
from jaxgraph_sts.models.tuned_encoder import WithEncoder
from jaxgraph_sts.models.variant import flag
from jaxgraph_sts.models.variants import Model, variant_named
from jaxgraph_sts.runtime.hardware import Precision
from jaxgraph_sts.runtime.hosts import all_gather_json, failing_together
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.parser import BUNDLED, Parser
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.syntax.treebanks import read_conllu_file
from jaxgraph_sts.tasks import Calibration, Task
from jaxgraph_sts.training import run
from jaxgraph_sts.training.checkpoints import Progress, epochs_begun, has_checkpoint
from jaxgraph_sts.training.losses import targets_of
from jaxgraph_sts.training.pairs import Evaluator, TrainingData, fit_pairs
from jaxgraph_sts.training.settings import PATHS, Settings, as_setting
from jaxgraph_sts.training.start import fitted_weights, inherited_weights, seen_pairs, starting_model
from jaxgraph_sts.training.table_dataset import table_dataset

logger = logging.getLogger(__name__)

_DEMONSTRATION = (
    "This is a demonstration on 400 model-labelled sample pairs, and its figures are no benchmark. "
    "For the real figure, add --dataset sick (and --data-dir DIR if you have the files)."
)


def run_experiment(
    chosen: dict[str, Any],
    *,
    out: str | PathLike[str] | None = None,
    data_dir: str | PathLike[str] | None = None,
    resume: bool = False,
    profile: str | PathLike[str] | None = None,
) -> dict[str, Metrics]:
    """Trains a model as `experiments/train.py` does, and returns its "dev" and "test" metrics.

    Args:
        chosen: Settings by name, such as `{"variant": "gcn", "batch_size": 64}`. The rest have their defaults.
        out: The run's folder. By default it is a new one under `runs`.
        data_dir: A folder with a subfolder for each data set. Without it, the set is downloaded.
        resume: Continue the run in `out`. `chosen` must agree with its settings, but for the number of epochs.
        profile: A folder for a trace of some steps, which XProf or Perfetto opens.

    Raises:
        ValueError: If a setting, the data or the folder cannot be used, or the loss diverges.
    """
    out, data_dir, profile = (None if x is None else Path(x) for x in (out, data_dir, profile))
    if jax.process_index():
        return _assist(data_dir)
    with ExitStack() as held:
        with failing_together():
            if profile:
                check_writable(profile)
            folder, settings = _claim(held, chosen, out, resume)
            finished = _finished(folder, settings)
        all_gather_json([settings.flat(), finished])
        if finished:
            logger.info("the run in %s has already finished: to go on, give it as --out, with more --epochs", folder)
            return finished
        if settings.data.dataset == "sample":
            logger.info(_DEMONSTRATION)
        try:
            found = _train(settings, folder, data_dir, profile)
        except KeyboardInterrupt:
            logger.warning("to continue, run the command again with: --resume --out %s", shlex.quote(str(folder)))
            raise
    logger.info("the run is in %s", folder)
    if settings.data.dataset == "sample":
        logger.info(_DEMONSTRATION)
    return found


def run_seeds(
    chosen: dict[str, Any], count: int, *, out: Path | None, data_dir: Path | None, resume: bool, profile: Path | None
) -> dict[str, Any]:
    """Trains `count` seeds in subfolders of `out`. Returns each metric's mean, standard deviation and values."""
    if count < 1:
        raise InputError(f"--seeds must be at least 1, not {count}")
    chosen, first_host = _with_absolute_paths(chosen), not jax.process_index()
    folder = out or run.default_folder(Settings.of(chosen), resume=resume, seeds=True)
    earlier = run.seed_folders(folder) if first_host else []
    if first_host and len(contents(folder)) > len(earlier):
        raise InputError(f"{folder} holds other files than the runs of --seeds: give --out a new or empty folder")
    if earlier and not resume:
        raise InputError(f"{folder} already holds runs: continue them with --resume, or give another --out")
    if earlier and (stored := run.stored_settings(earlier[0])):  # The seeds that have not begun must be like it.
        chosen = _continued(stored, chosen | {"seed": stored.seed}, earlier[0]).flat() | chosen
    first, found = Settings.of(chosen).seed, list[dict[str, Any]]()
    for seed in range(first, first + count):
        logger.info("seed %d, number %d of %d", seed, len(found) + 1, count)
        place = folder / f"{run.SEED_PREFIX}{seed}"
        options = {"data_dir": data_dir, "profile": None if found else profile}
        try:
            found.append(run_experiment(chosen | {"seed": seed}, out=place, resume=place in earlier, **options))
        except KeyboardInterrupt:
            logger.warning("or, for all the seeds: --seeds %d --resume --out %s", count, shlex.quote(str(folder)))
            raise
    return {
        split: {name: mean_and_spread([each[split][name] for each in found]) for name in names}
        for split, names in found[0].items()
    }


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
    """The settings with each file named in full, so that a run can be continued from any folder."""
    flat = {name: as_setting(x) for name, x in flat.items()}
    for name in PATHS:
        if isinstance(flat.get(name), str) and not (name == "dataset" and flat[name] in SOURCES):
            flat[name] = absolute_if_local(flat[name])
    return flat


def _finished(folder: Path, settings: Settings) -> dict[str, Metrics] | None:
    """The run's metrics, if it has done all that the settings ask."""
    if not (folder / run.METRICS).exists():
        return None
    if run.stored_settings(folder) == settings:
        return json.loads((folder / run.METRICS).read_bytes())
    if not has_checkpoint(folder / run.CHECKPOINTS):
        raise InputError(f"the run in {folder} has no checkpoint left. To go on from its weights, use --init-from")
    return None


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
    return run.report(None, *_fit(description, data, {}, None, None), data)


def _train(settings: Settings, folder: Path, data_dir: Path | None, profile: Path | None) -> dict[str, Metrics]:
    with failing_together():
        dataset, encoder, description = _inputs(settings, data_dir)
        earlier = run.RunDescription.read(folder) if (folder / run.DESCRIPTION).exists() else description
        if earlier.with_settings(settings) != description:
            changed = "data" if earlier.data_fingerprint != description.data_fingerprint else "encoder"
            raise InputError(f"the run in {folder} was started with other {changed} files, so it cannot be continued")
        # A checkpoint holds every weight, so from then on the run needs nothing from where it started.
        is_new = not has_checkpoint(folder / run.CHECKPOINTS)
        weights = inherited_weights(description) if is_new and settings.init_from else {}
        data = _featurized(description, dataset, folder / PARSER if (folder / PARSER).exists() else BUNDLED, encoder)
    if is_new or earlier != description:
        (folder / run.METRICS).unlink(missing_ok=True)  # First, since it would mark the longer run as finished.
        description.write(folder)
    if is_new:
        run.keep_parser(folder)
        save_weights(folder / run.SEEN, {"hashes": seen_pairs(dataset, settings.init_from)})
        weights = weights or fitted_weights(description, data)
    model, progress = _fit(description, data, weights, folder, profile)
    trained = weights_of(model.network if isinstance(model, WithEncoder) else model)
    if isinstance(model, WithEncoder):
        encoder = open_encoder(encoder.spec, tuned=model.tuned_weights)
    spacy = SpacyParser() if settings.features.parser == "spacy" else None
    parser = Parser.load(folder / PARSER)
    bundle = Bundle(settings.variant, model.config, trained, parser, encoder, Calibration(), "float32", spacy)
    write_bundle(bundle, folder)
    return run.report(folder, model, progress, data)


def without_test(settings: Settings, data_dir: Path | None) -> tuple[run.RunDescription, TrainingData]:
    """A run's description and its data, with no test split, for tuning."""
    dataset, encoder, description = _inputs(settings, data_dir)
    dataset = replace(dataset, splits={split: dataset.splits[split] for split in ("train", "dev")})
    return description, _featurized(description, dataset, BUNDLED, encoder)


def dev_evaluator(data: TrainingData, task: Task) -> Evaluator:
    return lambda probabilities: metrics(probabilities[task.name], data.labels("dev"), task)


def _inputs(settings: Settings, data_dir: Path | None) -> tuple[Dataset, WordVectors, run.RunDescription]:
    name = settings.data.dataset
    dataset = load_dataset(name, data_dir) if name in SOURCES else table_dataset(name, settings.table)
    if settings.data.split == "random":
        dataset = replace(dataset, splits=random_split(dataset.splits, settings.seed))
    train = dataset.splits["train"]
    if 0 < settings.data.limit < len(train):
        logger.info("training on %d of the %d pairs", settings.data.limit, len(train))
        drawn = np.sort(np.random.default_rng(settings.seed).permutation(len(train))[: settings.data.limit])
        dataset = replace(dataset, splits=dataset.splits | {"train": [train[index] for index in drawn]})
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
    data = training_data(dataset, featurizer, description.model.phrase_nodes, pieces=settings.optimizer.tune_encoder)
    if settings.features.conllu:
        found = sum(bool(featurizer.dependency_parse(text)) for pair in data.pairs for text in (pair.a, pair.b))
        if not found:
            raise InputError(f"{settings.features.conllu} has none of the sentences of {settings.data.dataset}")
        logger.info("%d of %d sentences are in %s", found, 2 * len(data.pairs), settings.features.conllu)
    if settings.features.features == "word2vec":
        logger.info("%.1f%% of the dev words, punctuation aside, have a vector", 100 * data.coverage("dev"))
    return data


def _fit(
    description: run.RunDescription, data: TrainingData, weights: Weights, folder: Path | None, profile: Path | None
) -> tuple[Model | WithEncoder, Progress]:
    inputs = [description.data_fingerprint, description.encoder_fingerprint, data.buckets.slots.tolist()]
    if any(other != inputs for other in all_gather_json(inputs)):
        raise InputError("the hosts do not all have the same data, encoder and parser")
    (task,), settings = description.model.tasks, description.settings
    model = starting_model(description.model, settings, weights)
    with run.recording(folder, profile=profile) as (checkpoints, monitor):
        model, progress = fit_pairs(model, data, dev_evaluator(data, task), settings, checkpoints, monitor)
    logger.info("epoch %d did best on dev", progress.best_epoch)
    return model, progress


def training_data(
    dataset: Dataset, featurizer: Featurizer, phrases: PhraseNodes, *, pieces: bool = False
) -> TrainingData:
    """All of a data set's splits with their features and targets, and with `pieces` what a trained encoder reads."""
    pairs = [pair for split in dataset.splits.values() for pair in split]
    if featurizer.given_trees:
        with_trees = sum(bool(pair.a.tree and pair.b.tree) for pair in pairs)
        logger.info("%d of %d pairs come with trees", with_trees, len(pairs))
    ends = np.cumsum([len(split) for split in dataset.splits.values()])
    splits = dict(zip(dataset.splits, np.split(np.arange(len(pairs)), ends[:-1]), strict=True))
    buckets = BucketedPairs(featurizer(pairs), phrases, featurizer.piece_records(pairs) if pieces else ())
    return TrainingData(pairs, targets_of(pairs, dataset.task), buckets, splits)


def _continued(settings: Settings, chosen: dict[str, Any], folder: Path) -> Settings:
    """A stored run's settings, with the chosen number of epochs if it has begun no more. The rest must agree."""
    if isinstance(epochs := chosen.get("epochs"), int) and epochs != settings.optimizer.epochs:
        begun = settings.optimizer.epochs if (folder / run.METRICS).exists() else epochs_begun(folder / run.CHECKPOINTS)
        if epochs >= max(begun, 1):
            settings = replace(settings, optimizer=replace(settings.optimizer, epochs=epochs))
    for name, stored in _with_absolute_paths(settings.flat()).items():
        if chosen.get(name, stored) != stored:
            raise InputError(
                f"the run in {folder} has {flag(name)} {stored!r}, not {chosen[name]!r}. "
                "To go on from it with other settings, use --init-from"
            )
    return settings


def _describe(settings: Settings, dataset: Dataset, encoder: WordVectors) -> run.RunDescription:
    digest = hashlib.sha256(Path(settings.features.conllu).read_bytes() if settings.features.conllu else b"")
    for split, pairs in dataset.splits.items():
        for pair in pairs:
            row = [split, pair.a.text, pair.b.text, pair.a.tree, pair.b.tree, pair.label, pair.entailment]
            digest.update(json.dumps(row).encode())
    model = variant_named(settings.variant).config(tasks=(dataset.task,), encoder_width=encoder.width, **settings.model)
    counts = {split: len(pairs) for split, pairs in dataset.splits.items()}
    return run.RunDescription(settings, model, counts, digest.hexdigest(), encoder.fingerprint)
