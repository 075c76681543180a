"""Adapts a matcher to a user's pairs, through the one training loop, or to their groups of texts."""

import hashlib
import logging
import math
import random
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.datasets.splits import hold_out_enough
from jaxgraph_sts.datasets.written_groups import TRAINING_FILES, written_pairs
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.labelled import classified, task_metrics
from jaxgraph_sts.evaluation.metrics import Metrics
from jaxgraph_sts.graphs.batches import BucketedPairs
from jaxgraph_sts.graphs.constituency import NO_PHRASES
from jaxgraph_sts.inference.bundle import bundled_calibration, check_empty
from jaxgraph_sts.inference.engine import Engine
from jaxgraph_sts.inference.inputs import checked_labelled, checked_texts, is_sequence
from jaxgraph_sts.inference.matcher import Matcher, checked_matcher
from jaxgraph_sts.inference.scoring import Scorer
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.io.decisions import labels_given
from jaxgraph_sts.io.labels import BINARY_TASKS
from jaxgraph_sts.io.locks import folder_lock
from jaxgraph_sts.io.sequences import listed
from jaxgraph_sts.io.storage import PARTIAL, publish
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.tasks import EQUIVALENT, MATCH_TASKS, Calibration, Task, task_scores
from jaxgraph_sts.text.tokenizer import words_of
from jaxgraph_sts.training.checkpoints import Progress
from jaxgraph_sts.training.group_tuning import ROW_LENGTH, with_adapted_encoder, with_fitted_duplicates
from jaxgraph_sts.training.grouped import distinct_rows, group_numbers, held_out, nearest_pairs
from jaxgraph_sts.training.losses import Targets, sparse_targets
from jaxgraph_sts.training.output_layer import output_weights, with_output_weights
from jaxgraph_sts.training.pairs import TrainingData, fit_pairs
from jaxgraph_sts.training.run import CHECKPOINTS, recording, write_history
from jaxgraph_sts.training.settings import Settings

logger = logging.getLogger(__name__)

FEWEST_PAIRS = 20
LONGEST = 256
HELD_OUT = 0.2
EPOCHS, LEARNING_RATE = 4, 7e-4
_MOST_REHEARSED = 3000
_MOST_EVALUATED = 2000
_UNFINISHED = f"{PARTIAL}training-"


@dataclass(frozen=True)
class Finetuned:
    """A fine-tuned matcher, with its metrics on the held-out data before and after."""

    matcher: Matcher
    task: str
    trained: int
    held_out: int
    before: Metrics
    after: Metrics
    unit: str = "pairs"


def finetune(
    matcher: Matcher,
    pairs: Iterable[Sequence[str]] | Iterable[str] | PathLike[str],
    labels: Iterable[Any] | None = None,
    *,
    task: str | None = None,
    scale: tuple[float, float] | None = None,
    epochs: int = EPOCHS,
    learning_rate: float = LEARNING_RATE,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
) -> Matcher:
    """A new matcher, trained further on labelled pairs or on texts in groups. A fifth of them is held out.

    Args:
        matcher: The model to start from, which stays as it is.
        pairs: At least 20 rows of two texts. Or at least 20 single texts. Or the path of the review page's file of
            decisions, which has the labels and the task too.
        labels: Numbers; 0 and 1, no and yes, or false and true; or the names of the NLI classes. For single texts, the
            name or number of each one's group, such as its intent. One group is one meaning.
        task: By default it follows from the labels: yes and no train the matcher's `default_task`, and groups
            "duplicate". "equivalent" or "duplicate" becomes the new matcher's `default_task`.
        scale: The lowest and highest similarity, unless they are 0 and 1.
        epochs: Passes over the data. With pairs, the epoch that does best on the held-out ones is kept.
        learning_rate: The highest rate.
        seed: Of the order of the data, and of dropout.
        out: A new or empty folder for the model, with the history, plots and checkpoints of its training. After a
            stop, the same call goes on from the last checkpoint.

    Raises:
        ValueError: If there is too little data, a text has over 256 words, or a label cannot be used.

    Examples:
        >>> from jaxgraph_sts import Matcher, finetune
        >>> pairs = [(f"Where is order {n}?", f"{do} order {n}.") for n in range(1, 16) for do in ("Track", "Cancel")]
        >>> tuned = finetune(Matcher.from_pretrained(), pairs, ["yes", "no"] * 15)
        >>> tuned.predict(pairs, task=tuned.default_task).shape
        (30,)
    """
    checked_matcher(matcher)
    pairs, labels, task = labels_given(pairs, labels, task)
    options = {"epochs": epochs, "learning_rate": learning_rate, "seed": seed}
    folder = None if out is None else Path(out)
    rows: Any = listed(pairs) if is_sequence(pairs) else pairs
    if isinstance(rows, list) and rows and isinstance(rows[0], str):
        if task not in (None, *MATCH_TASKS) or scale is not None:
            raise InputError(
                'texts with groups train "duplicate" or "equivalent": any other needs pairs, as in [(a, b)]'
            )
        texts = checked_texts(rows, "texts", truncate=False)
        return finetune_on_groups(matcher, texts, group_numbers(labels, texts), task, options, folder).matcher
    rows, gold, task = checked_labelled(rows, labels, task, scale, matcher.engine.match_task)
    return finetune_on_pairs(matcher, rows, gold, task, options, folder).matcher


def finetune_on_pairs(
    matcher: Matcher,
    rows: Sequence[tuple[str, str]],
    gold: Float[np.ndarray, " pairs"],
    name: str,
    options: dict[str, Any],
    out: Path | None = None,
) -> Finetuned:
    """`finetune` for checked pairs, their labels as numbers, and the name of their task."""
    engine = matcher.engine
    task, bundle = engine.task(name), engine.bundle
    settings = _settings(engine, options)
    if task.graded and not 0 <= gold.min() <= gold.max() <= 1:
        raise InputError(f"the labels run from {gold.min():g} to {gold.max():g}: state their scale, such as 0 to 5")
    train, dev = _split(rows, gold)
    data = _data(engine, task, train + _rehearsed(engine, len(train), settings.seed), dev)
    dev_pairs, dev_gold = [(pair.a.text, pair.b.text) for pair in dev], data.labels("dev")

    def evaluate(probabilities: dict[str, np.ndarray]) -> Metrics:
        found = task_metrics(name, task_scores(probabilities[name], task), dev_gold, Calibration.threshold)
        if task.graded:  # A correlation would not show whether the user's scale has been learned.
            return {"closeness": 1 - (found["mse"] or 0)} | found
        # On so few pairs, the ranking is a steadier guide than accuracy.
        return ({"auc": found["auc"]} if found.get("auc") else {}) | found

    with _work_folder(out, matcher, rows, gold.tolist(), name, settings) as work:
        with recording(work) as kept:
            model, progress = fit_pairs(bundle.model, data, evaluate, settings, *kept)
        tuned = Matcher(replace(bundle.with_model(model), calibration=_calibration_after(engine, name)))
        before, _ = _scored(matcher, name, dev_pairs, dev_gold)
        after, scores = _scored(tuned, name, dev_pairs, dev_gold)
        if work:
            _save(work, tuned, progress, task, scores, dev_gold)
    return Finetuned(tuned, name, len(train), len(dev), before, after)


def finetune_on_groups(
    matcher: Matcher,
    texts: Sequence[str],
    groups: Int[np.ndarray, " texts"],
    task: str | None,
    options: dict[str, Any],
    out: Path | None = None,
) -> Finetuned:
    """`finetune` for checked texts and the numbers of their groups.

    A first run without the held-out texts gives the metrics and the score's scale. The result learns from all.
    """
    engine = matcher.engine
    name, settings = engine.task(task or "duplicate").name, _settings(engine, options)
    for place, text in enumerate(texts):
        _check_length(text, f"texts[{place}]")
    rows = distinct_rows(texts, groups)
    texts, groups = [texts[row] for row in rows], groups[rows]

    def pairs_by(judged: Matcher, asked: np.ndarray, stored: np.ndarray) -> tuple[list[tuple[str, str]], np.ndarray]:
        found = nearest_pairs(judged.encode(texts), groups, asked, stored)
        return [(texts[a], texts[b]) for a, b in found.tolist()], np.equal(*groups[found.T]).astype(float)

    if not isinstance(engine, TwoStageEngine) or name == EQUIVALENT.name:
        every = np.arange(len(texts))
        return finetune_on_pairs(matcher, *pairs_by(matcher, every, every), name, options, out)
    held = held_out(groups, min(HELD_OUT, _MOST_EVALUATED / len(texts)), settings.seed)
    dev, train, words = np.flatnonzero(held), np.flatnonzero(~held), [*map(engine.words, texts)]
    if cut := sum(len(text) > ROW_LENGTH for text in words):
        cause = f"{cut:,} of the texts have over {ROW_LENGTH} words, and tuning on groups learns only from their start"
        warnings.warn(f"{cause}: to learn from whole texts, give labelled pairs", stacklevel=3)
    engine = TwoStageEngine(replace(engine.bundle, calibration=_calibration_after(engine, name)))

    with _work_folder(out, matcher, texts, groups.tolist(), name, settings) as work:
        with recording(work, "without-held-out") as kept:
            first, _ = with_adapted_encoder(engine, [words[row] for row in train], groups[train], settings, *kept)
        pairs, same = pairs_by(Matcher(first), dev, train)
        read = [(engine.words(a), engine.words(b)) for a, b in pairs]
        first = with_fitted_duplicates(TwoStageEngine(first), read, same)
        with recording(work, "all-texts") as kept:
            last, progress = with_adapted_encoder(engine, words, groups, settings, *kept)
        tuned = Matcher(with_output_weights(last, output_weights(first)))
        before, _ = _scored(matcher, name, *pairs_by(matcher, dev, train))
        after, scores = _scored(Matcher(first), name, pairs, same)
        if work:
            _save(work, tuned, progress, engine.task(name), scores, same)
    return Finetuned(tuned, name, len(train), len(dev), before, after, "texts")


def _settings(engine: Engine, options: dict[str, Any]) -> Settings:
    # The two-stage network trains as align does.
    variant = engine.bundle.variant if engine.bundle.variant in VARIANTS else "align"
    fixed = {"variant": variant, "optimizer": "muon", "l2": 0.0, "averaging": 0.0, "contrastive_weight": 0.0}
    settings = Settings.of(fixed | {"epochs": EPOCHS, "learning_rate": LEARNING_RATE} | options)
    rows = jax.device_count() * math.ceil(settings.optimizer.batch_size / jax.device_count())
    return replace(settings, optimizer=replace(settings.optimizer, batch_size=rows))


def _calibration_after(engine: Engine, trained: str) -> Calibration:
    """The calibration that holds once a task is trained. Thresholds that were calibrated lapse with their scores."""
    before = engine.bundle.calibration
    if trained not in (*MATCH_TASKS, before.task):
        return before
    searching = dict(before.search_thresholds)
    if before.threshold != Calibration.threshold:
        logger.warning("fine-tuning changes the scores, so the calibrated thresholds are dropped: calibrate again")
        searching = {}
    if isinstance(engine, TwoStageEngine):
        bundled = bundled_calibration(engine.bundle).search_thresholds
        searching = {task: x for task, x in bundled.items() if task in engine.tasks} | searching
    task = trained if trained in MATCH_TASKS else engine.match_task
    after = replace(before, threshold=Calibration.threshold, task=task, search_thresholds=searching)
    # What corrected the trained score would now overrule what the network has learned.
    if trained == "duplicate":
        return replace(after, slope=1.0, shift=0.0, contradiction_veto=0.0)
    return replace(after, cross_encoder="") if trained == "equivalent" else after


def _scored(
    matcher: Matcher, task: str, pairs: Sequence[tuple[str, str]], gold: Float[np.ndarray, " pairs"]
) -> tuple[Metrics, Float[np.ndarray, "pairs ..."]]:
    scores = matcher.predict(pairs, task=task)
    return task_metrics(task, scores, gold, matcher.bundle.calibration.threshold_of(task)), scores


def _check_length(text: str, where: str) -> None:
    if not 0 < len(words_of(text)) <= LONGEST:
        raise InputError(f"{where}: a text to train on must have from 1 to {LONGEST} words")


def _split(rows: Sequence[tuple[str, str]], gold: Float[np.ndarray, " pairs"]) -> tuple[list[Pair], list[Pair]]:
    if len(rows) < FEWEST_PAIRS or gold.min() == gold.max():
        raise InputError(f"fine-tuning needs at least {FEWEST_PAIRS} pairs, and more than one kind of label")
    pairs = [
        Pair(Sentence(a), Sentence(b), label, f"pairs[{row}]")
        for row, ((a, b), label) in enumerate(zip(rows, gold.tolist(), strict=True))
    ]
    for pair in pairs:
        for side in (pair.a, pair.b):
            _check_length(side.text, pair.source)
    return hold_out_enough(pairs, HELD_OUT)


def _rehearsed(engine: Engine, count: int, seed: int) -> list[Pair]:
    """Pairs without a label, on which a bundled matcher is held to its own answers so that it does not forget."""
    if len(engine.tasks) == 1:
        return []
    written = [pair for path in TRAINING_FILES for pair in written_pairs(path)]
    chosen = random.Random(seed).sample(written, min(count, _MOST_REHEARSED))
    return [Pair(Sentence(a), Sentence(b), np.nan, "a rehearsed pair") for a, b, _ in chosen]


def _data(engine: Engine, task: Task, train: list[Pair], dev: list[Pair]) -> TrainingData:
    pairs = train + dev
    records = engine.training_records(task, [(engine.words(pair.a.text), engine.words(pair.b.text)) for pair in pairs])
    logits = Scorer(engine.bundle.model, engine.bundle.precision).logits(records)
    labels = np.array([pair.label for pair in pairs])
    rehearsed = np.isnan(labels)[:, None]
    if task.name == "duplicate":  # The new model has no calibration apart from its weights.
        logits["duplicate"] = engine.bundle.calibration.applied(task, logits["duplicate"])
    targets = {name: softmax(task_logits, axis=1) for name, task_logits in logits.items()}
    if task.name in BINARY_TASKS:  # A conflict vetoes a duplicate, so neither may hold the other back.
        targets = {name: x * (rehearsed | (name not in BINARY_TASKS)) for name, x in targets.items()}
    if task.graded:
        labels = task.values[0] + labels * (task.values[-1] - task.values[0])
    # Rehearsed similarities would be on another scale than the user's.
    targets[task.name] = sparse_targets(labels, task) + targets[task.name] * (rehearsed & (not task.graded))
    nothing = np.zeros((len(pairs), 2, 3), np.float32), np.zeros(len(pairs), np.float32)
    splits = {"train": np.arange(len(train)), "dev": np.arange(len(train), len(pairs))}
    buckets = BucketedPairs(records, getattr(engine.bundle.config, "phrase_nodes", NO_PHRASES))
    return TrainingData(pairs, Targets(targets, *nothing), buckets, splits)


@contextmanager
def _work_folder(out: Path | None, matcher: Matcher, *inputs: Any) -> Iterator[Path | None]:
    """Holds `out`, and yields a hidden folder inside it, so that it counts as empty until the model is whole.

    A stopped fine-tuning there goes on if it had the same matcher and inputs.
    """
    if out is None:
        yield None
        return
    check_empty(out)
    work = out / f"{_UNFINISHED}{hashlib.sha256(repr((matcher.bundle.fingerprint, inputs)).encode()).hexdigest()[:16]}"
    with folder_lock(out, if_busy=f"another process is training in {out}"):
        for other in {*out.glob(f"{_UNFINISHED}*")} - {work}:
            if any(other.glob(f"{CHECKPOINTS}/**/[0-9]*")):
                raise InputError(f"a stopped fine-tuning had other data or settings: repeat those, or remove {other}")
            shutil.rmtree(other)
        try:
            yield work
        except KeyboardInterrupt:
            logger.warning("to continue, run the same command again")
            raise
        except InputError:
            shutil.rmtree(work, ignore_errors=True)
            raise


def _save(
    work: Path, tuned: Matcher, progress: Progress, task: Task, scores: Float[np.ndarray, "pairs ..."], gold: np.ndarray
) -> None:
    """Saves the model with its history, and plots the scores of the held-out pairs against their labels."""
    if task.graded:
        write_history(work, progress, scores, gold, Task(task.name, (0, 1)))
    else:
        _, classes = classified(scores, tuned.bundle.calibration.threshold_of(task.name))
        write_history(work, progress, classes, gold, task)
    tuned.save_pretrained(work.parent)
    for path in [*work.iterdir()]:
        publish(path, work.parent / path.name)
    work.rmdir()
