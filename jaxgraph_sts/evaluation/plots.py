"""Pictures of a model's quality: a run's curves and predictions, and precision against recall."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float, Real

from jaxgraph_sts.tasks import Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_run(
    path: Path,
    history: list[dict[str, Any]],
    best_epoch: int,
    predicted: Real[np.ndarray, " pairs"],
    gold: Real[np.ndarray, " pairs"],
    task: Task,
) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(13, 4), layout="constrained")
    curves = {"Training loss": [row["loss"] for row in history]}
    curves |= {f"Dev {metric}": [row["dev"].get(metric) for row in history] for metric in [*history[0]["dev"]][:1]}
    *learning, test = figure.subplots(1, len(curves) + 1)
    for axes, (title, values) in zip(learning, curves.items(), strict=True):
        axes.plot([row["epoch"] for row in history], np.array(values, float), marker="o")
        axes.axvline(best_epoch, color="grey", linestyle=":", label="chosen epoch")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    learning[-1].legend()
    (_scatter if task.graded else _confusion)(test, predicted, gold, task)
    test.set(title="Held-out pairs", xlabel="gold", ylabel="predicted")
    figure.savefig(path, dpi=110)


def plot_precision_recall(
    path: Path,
    scores: Float[np.ndarray, " pairs"],
    positive: Bool[np.ndarray, " pairs"],
    threshold: float | None,
    title: str,
) -> None:
    """Draws the curve with the model's threshold on it, and beside it both metrics against the threshold."""
    from matplotlib.figure import Figure
    from sklearn.metrics import average_precision_score, precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(positive, scores)
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    figure.suptitle(f"{title}, {len(scores):,} pairs")
    curve, both = figure.subplots(1, 2)
    area = average_precision_score(positive, scores)
    curve.step(recall, precision, where="post", label=f"average precision {area:.3f}")
    curve.axhline(positive.mean(), color="grey", linestyle="--", label="chance")
    for name, values in (("precision", precision), ("recall", recall)):
        both.step([0, *thresholds], [values[0], *values[:-1]], where="pre", label=name)
    if threshold is not None and (place := np.searchsorted(thresholds, threshold)) < len(thresholds):
        curve.plot(recall[place], precision[place], "ko", label=f"at the threshold, {threshold:.3f}")
        both.axvline(threshold, color="black", linestyle=":")
    for axes, (x, y) in ((curve, ("Recall", "Precision")), (both, ("Threshold", ""))):
        axes.set(xlabel=x, ylabel=y, xlim=(0, 1.02), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def _scatter(axes: "Axes", predicted: np.ndarray, gold: np.ndarray, task: Task) -> None:
    axes.scatter(gold, predicted, s=12, alpha=float(np.clip(800 / len(gold), 0.15, 0.8)), linewidths=0)
    axes.plot(task.values, task.values, color="grey", linewidth=1)


def _confusion(axes: "Axes", predicted: np.ndarray, gold: np.ndarray, task: Task) -> None:
    counts = np.zeros((len(task.values),) * 2, int)
    np.add.at(counts, (predicted.astype(int), gold.astype(int)), 1)
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * counts.max(), origin="lower")
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center")
    axes.set_xticks(task.values, task.classes)
    axes.set_yticks(task.values, task.classes)
