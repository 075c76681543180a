"""A matcher against labelled pairs: its figures, and the threshold for a wanted precision."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.data.labels import BINARY_TASKS
from jaxgraph_sts.data.pairs import NLI_CLASSES
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.intervals import TAIL, Interval, class_intervals, proportion_interval, score_intervals
from jaxgraph_sts.evaluation.metrics import Metrics, class_metrics, score_metrics
from jaxgraph_sts.matching.engine import Engine, chunks
from jaxgraph_sts.matching.inputs import checked_labelled
from jaxgraph_sts.matching.matcher import Matcher, engine_of
from jaxgraph_sts.progress import progress_bar

logger = logging.getLogger(__name__)

CONFLICT_THRESHOLD = 0.5
_LOW_RECALL = 0.2


def evaluate(
    matcher: Matcher,
    pairs: Iterable[Sequence[str]],
    labels: Iterable[Any],
    *,
    task: str | None = None,
    scale: tuple[float, float] | None = None,
    worst: int = 10,
) -> dict[str, Any]:
    """The task's figures by name, then their 95% "intervals" and the "worst" errors. An undefined figure is None.

    Args:
        labels: Numbers; 0 and 1, no and yes, or false and true; or the names of the NLI classes.
        task: By default it follows from the labels. "conflict" must be named, and counts from a score of 0.5 on.
        scale: The lowest and highest similarity. Without it, "mse" is given only for labels from 0 to 1.
        worst: How many errors to list.
    """
    engine = engine_of(matcher)
    rows, gold, task = checked_labelled(pairs, labels, task, scale)
    if not (isinstance(worst, int) and worst >= 0):
        raise InputError(f"worst must be a whole number from 0, not {worst!r}")
    scores = _scores(engine, engine.parts.calibration.task if task == "duplicate" else task, rows)
    threshold = CONFLICT_THRESHOLD if task == "conflict" else matcher.threshold
    found = figures(task, scores, gold, threshold)
    intervals = {
        name: x for name, x in _intervals(task, scores, gold, threshold).items() if found.get(name) is not None
    }
    if task == "nli":
        errors = (1 - scores[np.arange(len(rows)), gold.astype(int)]) * (scores.argmax(1) != gold)
        shown = [np.take(NLI_CLASSES, classes) for classes in (gold.astype(int), scores.argmax(1))]
    elif task in BINARY_TASKS:
        errors, shown = np.abs(scores - gold) * ((scores >= threshold) != gold), [gold.astype(int), scores]
    else:
        placed = gold if _is_unit(gold) else (gold - gold.min()) / (np.ptp(gold) or 1)
        errors, shown = np.abs(scores - placed), [gold * (scale[1] - scale[0]) + scale[0] if scale else gold, scores]
    order = [row for row in np.argsort(-errors, kind="stable")[:worst].tolist() if errors[row]]
    listed = [
        {
            "row": row,
            "a": rows[row][0],
            "b": rows[row][1],
            "label": shown[0][row].item(),
            "predicted": shown[1][row].item(),
        }
        for row in order
    ]
    return {"task": task, "pairs": len(rows), **found, "intervals": intervals, "worst": listed}


def figures(
    task: str, scores: Float[np.ndarray, "pairs ..."], gold: Float[np.ndarray, " pairs"], threshold: float
) -> Metrics:
    if task == "nli":
        return class_metrics(scores, scores.argmax(1), gold.astype(int))
    if task == "similarity":
        found = score_metrics(scores.astype(np.float64), gold)
        return found if _is_unit(gold) else found | {"mse": None}
    accepted = scores >= threshold
    return class_metrics(np.stack([1 - scores, scores], axis=1), accepted.astype(int), gold.astype(int)) | {
        "precision": float(gold[accepted].mean()) if accepted.any() else None,
        "recall": float(accepted[gold == 1].mean()) if gold.any() else None,
    }


def _intervals(
    task: str, scores: Float[np.ndarray, "pairs ..."], gold: Float[np.ndarray, " pairs"], threshold: float
) -> dict[str, Interval]:
    if task == "nli":
        return class_intervals(scores, scores.argmax(1), gold.astype(int))
    if task == "similarity":
        return score_intervals(scores.astype(np.float64), gold)
    return class_intervals(np.stack([1 - scores, scores], axis=1), (scores >= threshold).astype(int), gold.astype(int))


def calibrate(
    matcher: Matcher,
    pairs: Iterable[Sequence[str]],
    labels: Iterable[Any],
    *,
    precision: float = 0.99,
    task: str | None = None,
) -> Matcher:
    """A new matcher whose `threshold` is the lowest that reaches `precision` on these pairs.

    `deduplicate`, `Index.lookup` and `evaluate` then use it, and `evaluate` gives the recall that it leaves.
    It warns when that recall is under 20%, and when too few pairs reach the threshold to show such a precision.

    Args:
        labels: Whether each pair is a duplicate.
        task: Whose score the threshold is for: "duplicate" if the model has it, or "similarity".
    """
    from sklearn.metrics import precision_recall_curve

    engine = engine_of(matcher)
    task = task or ("duplicate" if "duplicate" in matcher.tasks else "similarity")
    if task in ("nli", "conflict") or not (isinstance(precision, Real) and 0 < float(precision) <= 1):
        raise InputError("calibration is for duplicate or similarity, and a precision above 0 and up to 1")
    rows, gold, _ = checked_labelled(pairs, labels, "duplicate", None)
    if gold.min() == gold.max():
        raise InputError("calibration needs both duplicates and pairs that are none")
    scores = _scores(engine, task, rows)
    precisions, recalls, thresholds = precision_recall_curve(gold, scores)
    if not (reached := np.flatnonzero((precisions[:-1] >= precision) & (thresholds > 0))).size:
        raise InputError(f"no threshold reaches a precision of {precision:g}: the best is {precisions[:-1].max():.3f}")
    # Of those with the same recall, the highest has the best precision. Halfway down, rounding moves no pair across.
    place = reached[recalls[reached] == recalls[reached[0]]][-1]
    threshold = float(thresholds[max(place - 1, 0) : place + 1].astype(np.float64).mean())
    logger.info("threshold %.4f: precision %.3f and recall %.3f", threshold, precisions[place], recalls[place])
    for doubt in _doubts(gold[scores >= thresholds[place]], int(gold.sum()), float(precision)):
        warnings.warn(doubt, stacklevel=2)
    calibration = replace(engine.parts.calibration, threshold=threshold, task=task, search_threshold=None)
    return Matcher(replace(engine.parts, calibration=calibration))


def _doubts(accepted: Float[np.ndarray, " accepted"], duplicates: int, precision: float) -> Iterator[str]:
    """The reasons not to rely on a threshold, from the labels of the pairs that reach it."""
    right = int(accepted.sum())
    if right < _LOW_RECALL * duplicates:
        yield (
            f"at a precision of {precision:g} the recall is only {right / duplicates:.1%} ({right:,} of "
            f"{duplicates:,} duplicates): ask for a lower precision, or fine-tune first"
        )
    # With fewer, the interval would reach below the precision even if every one of them were right.
    needed = math.ceil(math.log(TAIL) / math.log(precision)) if precision < 1 else math.inf
    if len(accepted) < needed:
        remedy = f"that takes at least {needed:,}" if precision < 1 else "no number of pairs can show it"
        yield (
            f"too few pairs reach the threshold ({len(accepted):,}) to show a precision of {precision:g}: {remedy}. "
            f"On new pairs it could be {proportion_interval(right, len(accepted))[0]:.3f} or lower"
        )


def _is_unit(gold: Float[np.ndarray, " pairs"]) -> bool:
    return bool(gold.min() >= 0 and gold.max() <= 1)


def _scores(engine: Engine, task: str, rows: Sequence[tuple[str, str]]) -> Float[np.ndarray, "pairs ..."]:
    head, parts = engine.task(task), []
    with progress_bar("scoring", "pairs", len(rows)) as bar:
        for chunk in chunks([len(a) + len(b) for a, b in rows]):
            parts.append(engine.predict(head, rows[chunk]))
            bar.update(len(parts[-1]))
    return np.concatenate(parts)
