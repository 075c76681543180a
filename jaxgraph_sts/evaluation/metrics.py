"""The metrics of a run. One that is undefined, such as a correlation with constant scores, is None."""

import numpy as np
from jaxtyping import Float, Int, Real

from jaxgraph_sts.tasks import Task, expected_score

Metrics = dict[str, float | None]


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

    classes = scored_classes(probabilities.shape[1])
    return {
        "accuracy": float(np.mean(predicted == gold)),
        "f1": float(f1_score(gold, predicted, labels=classes, average="macro", zero_division=0)),
        "auc": mean_auc(probabilities, gold),
    }


def mean_auc(probabilities: Float[np.ndarray, "pairs classes"], gold: Int[np.ndarray, " pairs"]) -> float | None:
    """The area under the ROC curve, which is undefined unless every class occurs."""
    from sklearn.metrics import roc_auc_score

    count = probabilities.shape[1]
    if len(np.unique(gold)) != count:
        return None
    return float(np.mean([roc_auc_score(gold == c, probabilities[:, c]) for c in scored_classes(count)]))


def scored_classes(count: int) -> list[int]:
    """The classes that F1 and AUC are averaged over."""
    return [1] if count == 2 else list(range(count))
