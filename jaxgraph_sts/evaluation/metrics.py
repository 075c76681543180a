"""Metrics and their 95% intervals. A metric that is undefined, such as a correlation with constant scores, is None.

The bootstrap can only redraw the pairs that it has, so on few or perfectly separated ones it shows no doubt at all.
Shares therefore get exact intervals, and each bootstrap interval is widened to hold one from a formula.
"""

from collections.abc import Callable, Iterable

import numpy as np
from jaxtyping import Float, Int, Real

from jaxgraph_sts.tasks import Task, expected_score

Metrics = dict[str, float | None]
Interval = tuple[float, float]
TAIL = 0.025
"""The chance that is left on each side."""
_Z = 1.96
# The mean squared difference of two unrelated numbers from 0 to 1.
_CHANCE_MSE = 1 / 6


def predictions(probabilities: Float[np.ndarray, "pairs values"], task: Task) -> Real[np.ndarray, " pairs"]:
    """A score on the task's scale, or the likeliest class."""
    return expected_score(probabilities, task) if task.graded else probabilities.argmax(1)


def metrics(probabilities: Float[np.ndarray, "pairs values"], gold: Real[np.ndarray, " pairs"], task: Task) -> Metrics:
    predicted = predictions(probabilities, task)
    if task.graded:
        return score_metrics(predicted.astype(np.float64), gold)
    return class_metrics(probabilities, predicted, gold.astype(int))


def score_metrics(predicted: Float[np.ndarray, " pairs"], gold: Real[np.ndarray, " pairs"]) -> Metrics:
    from scipy import stats

    varies = np.ptp(predicted) > 0 and np.ptp(gold) > 0
    return {
        "pearson": float(stats.pearsonr(predicted, gold).statistic) if varies else None,
        "spearman": float(stats.spearmanr(predicted, gold).statistic) if varies else None,
        "mse": float(np.mean((predicted - gold) ** 2)),
    }


def class_metrics(
    probabilities: Float[np.ndarray, "pairs classes"], predicted: np.ndarray, gold: np.ndarray
) -> Metrics:
    """Accuracy, F1 and AUC. The last two are those of class 1 among two classes, and else the mean over all."""
    from sklearn.metrics import f1_score

    classes = _scored_classes(probabilities.shape[1])
    return {
        "accuracy": float(np.mean(predicted == gold)),
        "f1": float(f1_score(gold, predicted, labels=classes, average="macro", zero_division=0)),
        "auc": _mean_auc(probabilities, gold),
    }


def _mean_auc(probabilities: Float[np.ndarray, "pairs classes"], gold: Int[np.ndarray, " pairs"]) -> float | None:
    """The area under the ROC curve, which is undefined unless every class occurs."""
    from sklearn.metrics import roc_auc_score

    count = probabilities.shape[1]
    if len(np.unique(gold)) != count:
        return None
    return float(np.mean([roc_auc_score(gold == c, probabilities[:, c]) for c in _scored_classes(count)]))


def _scored_classes(count: int) -> list[int]:
    """The classes that F1 and AUC are averaged over."""
    return [1] if count == 2 else list(range(count))


def proportion_interval(successes: int, trials: int) -> Interval:
    """Clopper and Pearson's exact interval."""
    from scipy import stats

    if not trials:
        return 0.0, 1.0
    low, high = stats.binomtest(int(successes), int(trials)).proportion_ci(1 - 2 * TAIL)
    return float(low), float(high)


def class_intervals(
    probabilities: Float[np.ndarray, "pairs classes"],
    predicted: Int[np.ndarray, " pairs"],
    gold: Int[np.ndarray, " pairs"],
) -> dict[str, Interval]:
    """The intervals of `class_metrics`, and of class 1's precision and recall.

    A mean over classes gets the mean of their ends, which holds however their errors are related.
    """
    classes, right = _scored_classes(probabilities.shape[1]), predicted == gold
    f1 = _mean(_f1_interval(right[gold == c].sum(), ((gold == c) | (predicted == c)).sum()) for c in classes)
    found = {"accuracy": proportion_interval(right.sum(), len(gold)), "f1": f1}
    if _mean_auc(probabilities, gold) is not None:
        drawn = _bootstrap(lambda rows: {"auc": _mean_auc(probabilities[rows], gold[rows])}, len(gold))
        found["auc"] = _hull(*_mean(_auc_interval(probabilities[:, c], gold == c) for c in classes), *drawn["auc"])
    for name, among in (("precision", predicted == 1), ("recall", gold == 1)):
        found[name] = proportion_interval(right[among].sum(), among.sum())
    return found


def score_intervals(predicted: Float[np.ndarray, " pairs"], gold: Float[np.ndarray, " pairs"]) -> dict[str, Interval]:
    """The intervals of those `score_metrics` that are defined.

    Each allows for as large a share of pairs as the sample could have missed, on which the scores are mere chance.
    """
    count = len(gold)
    drawn = _bootstrap(lambda rows: score_metrics(predicted[rows], gold[rows]), count)
    missed, found = proportion_interval(0, count)[1], {}
    for name, value in score_metrics(predicted, gold).items():
        if value is not None:
            rest = (1 - missed) * value
            ends = (rest + missed * _CHANCE_MSE,) if name == "mse" else _correlation_interval(value, count)
            found[name] = _hull(value, rest, *ends, *drawn[name])
    return found


def _f1_interval(both: int, either: int) -> Interval:
    """F1's interval. F1 is 2J / (1 + J), where J is the true positives' share of all predicted or real ones."""
    low, high = proportion_interval(both, either)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _auc_interval(scores: Float[np.ndarray, " pairs"], positive: np.ndarray) -> Interval:
    """Newcombe's score interval (2006, method 5): the areas from which the observed one is no surprise."""
    from scipy.optimize import brentq
    from sklearn.metrics import roc_auc_score

    observed, comparisons = float(roc_auc_score(positive, scores)), int(positive.sum()) * int((~positive).sum())

    def lower_end(seen: float) -> float:
        def surprise(area: float) -> float:
            shared = (len(scores) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
            return seen - area - _Z * np.sqrt(area * (1 - area) * (1 + shared) / comparisons)

        # At an area of 1 there is no variance, which makes a false root.
        return brentq(surprise, 0, min(seen, 1 - 1e-12)) if seen else 0.0

    return lower_end(observed), 1 - lower_end(1 - observed)


def _correlation_interval(correlation: float, count: int) -> Interval:
    """Fisher's interval. A perfect correlation counts as that of a ranking with two neighbours swapped."""
    if count <= 3:
        return -1.0, 1.0
    highest = 1 - max(12 / (count**3 - count), 1e-12)
    centre, reach = np.arctanh(np.clip(correlation, -highest, highest)), _Z / np.sqrt(count - 3)
    return np.tanh(centre - reach), np.tanh(centre + reach)


def _bootstrap(measure: Callable[[Int[np.ndarray, " rows"]], Metrics], count: int) -> dict[str, list[float]]:
    """The ends of the middle 95% of each metric over rows drawn anew, or none if it is never defined."""
    rng = np.random.default_rng(0)
    drawn = [measure(rng.integers(count, size=count)) for _ in range(500 if count <= 20_000 else 100)]
    defined = {name: [x for draw in drawn if (x := draw[name]) is not None] for name in drawn[0]}
    return {
        name: np.quantile(samples, (TAIL, 1 - TAIL)).tolist() if samples else [] for name, samples in defined.items()
    }


def _mean(intervals: Iterable[Interval]) -> Interval:
    low, high = np.mean(list(intervals), axis=0).tolist()
    return low, high


def _hull(*values: float) -> Interval:
    return float(min(values)), float(max(values))
