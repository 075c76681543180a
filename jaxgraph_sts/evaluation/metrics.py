"""The figures of a run. One that is undefined, such as a correlation with constant scores, is None."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.models.head import expected_score

Metrics = dict[str, float | None]


def predictions(probabilities: Float[np.ndarray, "pairs values"], task: Task) -> Float[np.ndarray, " pairs"]:
    """A score on the task's scale, or the likeliest class."""
    return expected_score(probabilities, task) if task.graded else probabilities.argmax(1)


def selection_metric(task: Task) -> str:
    return "pearson" if task.graded else "accuracy"


def metrics(probabilities: Float[np.ndarray, "pairs values"], gold: Float[np.ndarray, " pairs"], task: Task) -> Metrics:
    predicted = predictions(probabilities, task)
    if task.graded:
        return score_metrics(predicted.astype(np.float64), gold)
    return class_metrics(probabilities, predicted, gold.astype(int))


def score_metrics(predicted: Float[np.ndarray, " pairs"], gold: Float[np.ndarray, " pairs"]) -> Metrics:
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
    """F1 and AUC are those of class 1 when there are two classes, and the mean over the classes otherwise."""
    from sklearn.metrics import f1_score, roc_auc_score

    classes = [1] if probabilities.shape[1] == 2 else list(range(probabilities.shape[1]))
    every_class_occurs = len(np.unique(gold)) == probabilities.shape[1]
    areas = [roc_auc_score(gold == c, probabilities[:, c]) for c in classes if every_class_occurs]
    return {
        "accuracy": float(np.mean(predicted == gold)),
        "f1": float(f1_score(gold, predicted, labels=classes, average="macro", zero_division=0)),
        "auc": float(np.mean(areas)) if areas else None,
    }


def with_intervals(
    figures: Callable[[Int[np.ndarray, " rows"]], Metrics], count: int
) -> tuple[Metrics, dict[str, tuple[float, float]]]:
    """The figures of all rows, and the middle 95% of those of rows drawn anew (the bootstrap)."""
    rng, whole = np.random.default_rng(0), figures(np.arange(count))
    drawn = [figures(rng.integers(count, size=count)) for _ in range(500 if count <= 20_000 else 100)]
    defined = {name: [x for own in drawn if (x := own[name]) is not None] for name in whole if whole[name] is not None}
    return whole, {name: tuple(np.percentile(own, (2.5, 97.5)).tolist()) for name, own in defined.items() if own}
