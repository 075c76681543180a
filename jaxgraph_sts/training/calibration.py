"""Calibration: the threshold that gives a wanted precision on labelled pairs."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.labelled import scores_with_progress
from jaxgraph_sts.evaluation.metrics import TAIL, proportion_interval
from jaxgraph_sts.inference.inputs import checked_labelled
from jaxgraph_sts.inference.matcher import Matcher, checked_matcher
from jaxgraph_sts.io.decisions import labels_given
from jaxgraph_sts.text.verbatim import normal_form
from jaxgraph_sts.training.grouped import nearest_pairs

logger = logging.getLogger(__name__)

_LOW_RECALL = 0.2
_MOST_LOOKUPS, _CANDIDATES = 4000, 5


def calibrate(
    matcher: Matcher,
    pairs: Iterable[Sequence[str]] | str | PathLike[str],
    labels: Iterable[Any] | None = None,
    *,
    precision: float = 0.99,
    task: str | None = None,
) -> Matcher:
    """A new matcher whose thresholds are the lowest that reach `precision` on these pairs.

    `threshold` is for single pairs, and `evaluate` gives the recall that it leaves. `search_threshold` is for
    `Index.lookup` and `deduplicate`, and comes from looking each text up among all the others. There, two texts count
    as a match only if the labels link them. It warns when the recall is under 20%, and when too few pairs reach the
    threshold to show such a precision.

    Args:
        matcher: The model, which stays as it is.
        pairs: Rows of two texts, which the model has not trained on. Or the review page's file of decisions, which
            has the labels and the task too.
        labels: Whether each pair is a match.
        precision: The share of accepted pairs that must be matches.
        task: Whose score the thresholds are for, which becomes the `default_task`: "equivalent", "duplicate" or
            "similarity". By default it is the model's own.

    Raises:
        ValueError: If the labels are all alike, or no threshold reaches the precision.

    Examples:
        >>> from jaxgraph_sts import Matcher, calibrate
        >>> pairs = [("Is the shop open?", "is the shop open"), ("Is the shop open?", "Is the shop closed?")]
        >>> calibrated = calibrate(Matcher.from_pretrained(), pairs * 4, [1, 0] * 4, precision=0.3)
        >>> (calibrated.predict(pairs, task="equivalent") >= calibrated.threshold).tolist()
        [True, False]
    """
    engine, (pairs, labels, task) = checked_matcher(matcher).engine, labels_given(pairs, labels, task)
    task = task or (engine.match_task if engine.match_task in matcher.tasks else "similarity")
    if task in ("nli", "conflict") or not (isinstance(precision, Real) and 0 < float(precision) <= 1):
        raise InputError("calibration is for equivalent, duplicate or similarity, and a precision above 0 and up to 1")
    rows, gold, _ = checked_labelled(pairs, labels, "duplicate", None, "duplicate")
    if gold.min() == gold.max():
        raise InputError("calibration needs both duplicates and pairs that are none")
    scores = scores_with_progress(engine, task, rows)
    if (threshold := _lowest_threshold(scores, gold, precision)) is None:
        best = max(gold[scores >= x].mean() for x in np.unique(scores[gold == 1]))
        raise InputError(f"no threshold reaches a precision of {precision:g}: the best is {best:.3f}")
    for doubt in _doubts(gold[scores >= threshold], int(gold.sum()), float(precision)):
        warnings.warn(doubt, stacklevel=2)
    best_scores, right = _lookups(matcher, task, rows, gold)
    # If none does, only a text that is stored as it is asked is safe.
    searching = max(threshold, _lowest_threshold(best_scores, right, precision) or 1.0)
    before = engine.bundle.calibration
    if (best_scores >= searching).sum() < _fewest_to_show(float(precision)):
        searching = max(searching, before.search_thresholds.get(task, 0))  # Too few lookups to loosen it by.
    logger.info("threshold %.4f for pairs, and %.4f for the best of many", threshold, searching)
    calibration = replace(
        before, threshold=threshold, task=task, search_thresholds=before.search_thresholds | {task: searching}
    )
    return Matcher(replace(engine.bundle, calibration=calibration))


def _lowest_threshold(scores: Float[np.ndarray, " n"], gold: Float[np.ndarray, " n"], precision: float) -> float | None:
    from sklearn.metrics import precision_recall_curve

    if not gold.any():
        return None
    precisions, recalls, thresholds = precision_recall_curve(gold, scores)
    if not (reached := np.flatnonzero((precisions[:-1] >= precision) & (thresholds > 0))).size:
        return None
    # Of those with the same recall, the highest has the best precision. Halfway down, rounding moves no pair across.
    place = reached[recalls[reached] == recalls[reached[0]]][-1]
    return float(thresholds[max(place - 1, 0) : place + 1].astype(np.float64).mean())


def _lookups(
    matcher: Matcher, task: str, rows: Sequence[tuple[str, str]], gold: Float[np.ndarray, " pairs"]
) -> tuple[Float[np.ndarray, " lookups"], Float[np.ndarray, " lookups"]]:
    """The score of each lookup's best candidate, and whether it is right.

    Each text is looked up with no match stored and, if it has one, with one. A cache meets both.
    """
    from scipy.cluster.hierarchy import DisjointSet

    texts = [*dict.fromkeys(chain.from_iterable(rows))]
    places, first = {text: place for place, text in enumerate(texts)}, dict[str, int]()
    linked, partners = DisjointSet(range(len(texts))), dict[int, int]()
    for text, place in places.items():
        linked.merge(place, first.setdefault(normal_form(text), place))
    for a, b in ((places[a], places[b]) for a, b in compress(rows, gold)):
        linked.merge(a, b)
        partners |= {a: b, b: a}
    groups, vectors = np.array([linked[place] for place in range(len(texts))]), matcher.encode(texts)
    asked = np.random.default_rng(0).permutation(len(texts))[:_MOST_LOOKUPS].tolist()
    nearest = nearest_pairs(vectors, groups, np.array(asked), np.arange(len(texts)), _CANDIDATES)
    others = nearest[np.not_equal(*groups[nearest.T])]
    found = scores_with_progress(matcher.engine, task, [(texts[a], texts[b]) for a, b in others.tolist()])
    wrong = np.zeros(len(texts), np.float32)
    np.maximum.at(wrong, others[:, 0], found)
    answerable = [place for place in asked if place in partners]
    own = scores_with_progress(matcher.engine, task, [(texts[x], texts[partners[x]]) for x in answerable])
    scores = np.concatenate([wrong[asked], np.maximum(own, wrong[answerable])])
    return scores, np.concatenate([np.zeros(len(asked)), own > wrong[answerable]])


def _fewest_to_show(precision: float) -> float:
    """With fewer answers, the interval would reach below the precision even if every one of them were right."""
    return math.ceil(math.log(TAIL) / math.log(precision)) if precision < 1 else math.inf


def _doubts(accepted: Float[np.ndarray, " accepted"], duplicates: int, precision: float) -> Iterator[str]:
    """The reasons not to rely on a threshold, from the labels of the pairs that reach it."""
    right = int(accepted.sum())
    if right < _LOW_RECALL * duplicates:
        yield (
            f"at a precision of {precision:g} the recall is only {right / duplicates:.1%} ({right:,} of "
            f"{duplicates:,} duplicates): ask for a lower precision, or fine-tune first"
        )
    if len(accepted) < (needed := _fewest_to_show(precision)):
        remedy = f"that takes at least {needed:,}" if precision < 1 else "no number of pairs can show it"
        yield (
            f"too few pairs reach the threshold ({len(accepted):,}) to show a precision of {precision:g}: {remedy}. "
            f"On new pairs it could be {proportion_interval(right, len(accepted))[0]:.3f} or lower"
        )
