"""What a finished run leaves in its folder."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Real

from jaxgraph_sts.evaluation.metrics import Metrics, metrics, predictions
from jaxgraph_sts.evaluation.plots import plot_run
from jaxgraph_sts.io.cells import as_text
from jaxgraph_sts.io.storage import atomic_write, write_json
from jaxgraph_sts.tasks import Task
from jaxgraph_sts.training.checkpoints import Progress
from jaxgraph_sts.training.examples import TrainingData
from jaxgraph_sts.training.pairs import predict
from jaxgraph_sts.training.run import HISTORY, METRICS, PLOTS


def report(folder: Path | None, model: Any, progress: Progress, data: TrainingData) -> dict[str, Metrics]:
    """The test and dev metrics. A host without a folder writes nothing."""
    (task,) = model.config.tasks
    probabilities = {split: predict(model, data, data.splits[split])[task.name] for split in ("test", "dev")}
    gold = {split: data.labels(split) for split in probabilities}
    found = {split: metrics(probabilities[split], gold[split], task) for split in probabilities}
    if folder is None:
        return found
    for split in probabilities:
        _write_predictions(folder / f"predictions-{split}.csv", data, task, split, probabilities[split])
    predicted = predictions(probabilities["test"], task)
    write_history(folder, progress, predicted, gold["test"], task, dev_coverage=data.coverage("dev"))
    write_json(folder / METRICS, found)
    return found


def write_history(
    folder: Path,
    progress: Progress,
    predicted: Real[np.ndarray, " pairs"],
    gold: Real[np.ndarray, " pairs"],
    task: Task,
    **more: float,
) -> None:
    """Writes the learning curves as numbers, and as plots beside the predictions for pairs that were not trained on."""
    write_json(folder / HISTORY, {"best_epoch": progress.best_epoch, "epochs": progress.history, **more})
    with atomic_write(folder / PLOTS) as partial:
        plot_run(partial, progress.history, progress.best_epoch, predicted, gold, task)


def read_predictions(folder: Path, split: str) -> list[dict[str, str]]:
    """The rows of a finished run's predictions for "dev" or "test"."""
    with (folder / f"predictions-{split}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _write_predictions(
    path: Path, data: TrainingData, task: Task, split: str, probabilities: Float[np.ndarray, "pairs values"]
) -> None:
    classes = task.classes
    # The byte-order mark makes spreadsheets read the file as UTF-8.
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sentence_a", "sentence_b", "gold", "predicted", *(f"p_{name}" for name in classes)])
        rows = zip(data.splits[split], predictions(probabilities, task), probabilities, strict=True)
        for index, predicted, row in rows:
            pair = data.pairs[index]
            cells = [classes[int(pair.label)], classes[predicted], *row] if classes else [pair.label, predicted]
            writer.writerow([as_text(pair.a.text), as_text(pair.b.text), *cells])
