"""A matcher's metrics on labelled pairs."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import Metrics, class_intervals, class_metrics, score_intervals, score_metrics
from jaxgraph_sts.evaluation.plots import plot_precision_recall
from jaxgraph_sts.inference.engine import Engine, chunk_slices, ranking_scores
from jaxgraph_sts.inference.inputs import checked_labelled
from jaxgraph_sts.inference.matcher import Matcher, checked_matcher
from jaxgraph_sts.io.output import check_destination
from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.tasks import MATCH_TASKS, NLI_CLASSES


def evaluate(
    matcher: Matcher,
    pairs: Iterable[Sequence[str]],
    labels: Iterable[Any],
    *,
    task: str | None = None,
    scale: tuple[float, float] | None = None,
    worst: int = 10,
    plot: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """A matcher's metrics on labelled pairs, by name, with their 95% "intervals" and the "worst" errors.

    A metric that is undefined, such as the precision when nothing is accepted, is None.

    Args:
        matcher: The model to measure.
        pairs: Rows of two texts.
        labels: Numbers; 0 and 1, no and yes, or false and true; or the names of the NLI classes.
        task: By default it follows from the labels, and yes and no are for the matcher's `default_task`.
        scale: The lowest and highest similarity. Without it, "mse" is given only for labels from 0 to 1.
        worst: How many errors to list.
        plot: A PNG, SVG or PDF file in which to draw precision against recall. For "nli" it is that of entailment.

    Raises:
        ValueError: If a pair or a label cannot be used, or the model lacks the task.

    Examples:
        >>> from jaxgraph_sts import Matcher, evaluate
        >>> pairs = [("Is the shop open?", "is the shop open"), ("Is the shop open?", "Is the shop closed?")]
        >>> evaluate(Matcher.from_pretrained(), pairs, ["yes", "no"])["accuracy"]
        1.0
    """
    engine = checked_matcher(matcher).engine
    rows, gold, task = checked_labelled(pairs, labels, task, scale, engine.match_task)
    if not (isinstance(worst, int) and worst >= 0):
        raise InputError(f"worst must be a whole number from 0, not {worst!r}")
    positive = gold == (NLI_CLASSES.index("entailment") if task == "nli" else 1)
    if plot is not None:
        _check_plot(Path(plot), task, positive)
    scored = "similarity" if task in MATCH_TASKS and matcher.default_task == "similarity" else task
    scores, threshold = scores_with_progress(engine, scored, rows), engine.bundle.calibration.threshold_of(scored)
    if plot is not None:
        marked, title = (None, "entailment") if task == "nli" else (threshold, task)
        plot_precision_recall(Path(plot), ranking_scores(scores), positive, marked, title)
    if task == "similarity":
        intervals = score_intervals(scores.astype(np.float64), gold)
        placed = gold if _is_unit(gold) else (gold - gold.min()) / (np.ptp(gold) or 1)
        errors = np.abs(scores - placed)
        shown_gold, shown_scores = gold * (scale[1] - scale[0]) + scale[0] if scale else gold, scores
    else:
        (probabilities, predicted), classes = classified(scores, threshold), gold.astype(int)
        intervals = class_intervals(probabilities, predicted, classes)
        if task == "nli":
            errors = (1 - scores[np.arange(len(rows)), classes]) * (predicted != classes)
            shown_gold, shown_scores = np.take(NLI_CLASSES, classes), np.take(NLI_CLASSES, predicted)
        else:
            errors = np.abs(scores - gold) * (predicted != classes)
            shown_gold, shown_scores = classes, scores
    found = task_metrics(task, scores, gold, threshold)
    intervals = {name: x for name, x in intervals.items() if found.get(name) is not None}
    order = [row for row in np.argsort(-errors, kind="stable")[:worst].tolist() if errors[row]]
    listed = []
    for row in order:
        (a, b), label, score = rows[row], shown_gold[row].item(), shown_scores[row].item()
        listed.append({"row": row, "a": a, "b": b, "label": label, "predicted": score})
    return {"task": task, "pairs": len(rows), **found, "intervals": intervals, "worst": listed}


def _check_plot(path: Path, task: str, positive: Bool[np.ndarray, " pairs"]) -> None:
    if task == "similarity":
        raise InputError("precision and recall need labels that are classes, such as yes and no, and these are scores")
    if not positive.any():
        raise InputError("precision and recall need at least one pair that is labelled yes, or entailment")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot write {path}: name a .png, .svg or .pdf file")
    check_destination(path)


def task_metrics(
    task: str, scores: Float[np.ndarray, "pairs ..."], gold: Float[np.ndarray, " pairs"], threshold: float
) -> Metrics:
    """The metrics of a task's scores against the labels. `threshold` is for the tasks with two classes."""
    if task == "similarity":
        found = score_metrics(scores.astype(np.float64), gold)
        return found if _is_unit(gold) else found | {"mse": None}
    probabilities, predicted = classified(scores, threshold)
    found = class_metrics(probabilities, predicted, gold.astype(int))
    if task != "nli":
        found["precision"] = float(gold[predicted == 1].mean()) if predicted.any() else None
        found["recall"] = float(predicted[gold == 1].mean()) if gold.any() else None
    return found


def classified(
    scores: Float[np.ndarray, "pairs ..."], threshold: float
) -> tuple[Float[np.ndarray, "pairs classes"], Int[np.ndarray, " pairs"]]:
    """Each class's probability, and the predicted class, from NLI's scores or those of a task with two classes."""
    if scores.ndim == 2:
        return scores, scores.argmax(1)
    return np.stack([1 - scores, scores], axis=1), (scores >= threshold).astype(int)


def _is_unit(gold: Float[np.ndarray, " pairs"]) -> bool:
    return bool(gold.min() >= 0 and gold.max() <= 1)


def scores_with_progress(engine: Engine, task: str, rows: Sequence[tuple[str, str]]) -> Float[np.ndarray, "pairs ..."]:
    """The task's score for each pair, with a progress bar."""
    head = engine.task(task)
    parts = [engine.predict(head, [])]
    with progress_bar("scoring", "pairs", len(rows)) as bar:
        for chunk in chunk_slices([len(a) + len(b) for a, b in rows]):
            parts.append(engine.predict(head, rows[chunk]))
            bar.update(len(parts[-1]))
    return np.concatenate(parts)
