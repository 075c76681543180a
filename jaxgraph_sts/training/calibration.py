"""Calibration: the threshold that gives a wanted precision on labelled pairs."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.intervals import TAIL, proportion_interval
from jaxgraph_sts.evaluation.labelled import scores_with_progress
from jaxgraph_sts.inference.inputs import checked_labelled
from jaxgraph_sts.inference.matcher import Matcher, checked_matcher

logger = logging.getLogger(__name__)


_LOW_RECALL = 0.2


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
        matcher: The model, which stays as it is.
        pairs: Rows of two texts, which the model has not trained on.
        labels: Whether each pair is a duplicate.
        precision: The share of accepted pairs that must be duplicates.
        task: Whose score the threshold is for: "duplicate" if the model has it, or "similarity".

    Raises:
        ValueError: If the labels are all alike, or no threshold reaches the precision.

    Examples:
        >>> from jaxgraph_sts import Matcher, calibrate
        >>> pairs = [("Is the shop open?", "is the shop open"), ("Is the shop open?", "Is the shop closed?")]
        >>> calibrated = calibrate(Matcher.from_pretrained(), pairs * 4, [1, 0] * 4, precision=0.3)
        >>> (calibrated.predict(pairs, task="duplicate") >= calibrated.threshold).tolist()
        [True, False]
    """
    from sklearn.metrics import precision_recall_curve

    engine = checked_matcher(matcher).engine
    task = task or ("duplicate" if "duplicate" in matcher.tasks else "similarity")
    if task in ("nli", "conflict") or not (isinstance(precision, Real) and 0 < float(precision) <= 1):
        raise InputError("calibration is for duplicate or similarity, and a precision above 0 and up to 1")
    rows, gold, _ = checked_labelled(pairs, labels, "duplicate", None)
    if gold.min() == gold.max():
        raise InputError("calibration needs both duplicates and pairs that are none")
    scores = scores_with_progress(engine, task, rows)
    precisions, recalls, thresholds = precision_recall_curve(gold, scores)
    if not (reached := np.flatnonzero((precisions[:-1] >= precision) & (thresholds > 0))).size:
        raise InputError(f"no threshold reaches a precision of {precision:g}: the best is {precisions[:-1].max():.3f}")
    # Of those with the same recall, the highest has the best precision. Halfway down, rounding moves no pair across.
    place = reached[recalls[reached] == recalls[reached[0]]][-1]
    threshold = float(thresholds[max(place - 1, 0) : place + 1].astype(np.float64).mean())
    logger.info("threshold %.4f: precision %.3f and recall %.3f", threshold, precisions[place], recalls[place])
    for doubt in _doubts(gold[scores >= thresholds[place]], int(gold.sum()), float(precision)):
        warnings.warn(doubt, stacklevel=2)
    calibration = replace(engine.bundle.calibration, threshold=threshold, task=task, search_threshold=None)
    return Matcher(replace(engine.bundle, calibration=calibration))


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
