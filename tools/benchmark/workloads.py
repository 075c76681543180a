"""The pairs that are timed, and how their scores are judged."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxgraph_sts.data.datasets import load_dataset

Pairs = list[tuple[str, str]]


@dataclass(frozen=True)
class Workload:
    name: str
    task: str
    pairs: Pairs
    labels: list[float]
    """Of the first pairs. Any others are numbered copies."""

    @property
    def metric(self) -> str:
        return "Spearman" if self.task == "similarity" else "AUC"

    def accuracy(self, scores: np.ndarray) -> float:
        from scipy.stats import spearmanr
        from sklearn.metrics import roc_auc_score

        own = scores[: len(self.labels)]
        return 100 * float(
            spearmanr(self.labels, own).statistic if self.task == "similarity" else roc_auc_score(self.labels, own)
        )


def numbered(pairs: Pairs, start: int, count: int) -> Pairs:
    """Rows of endless copies of `pairs`. From the second copy on, a number makes each text a new one."""
    rows = (divmod(row, len(pairs)) for row in range(start, start + count))
    return [(f"{copy} {pairs[row][0]}", f"{copy} {pairs[row][1]}") if copy else pairs[row] for copy, row in rows]


def workload(name: str, data_dir: Path | None, count: int | None = None) -> Workload:
    """A set's test split, cut or copied to `count` pairs."""
    dataset = load_dataset(name, data_dir)
    test = dataset.splits["test"][:count]
    pairs = numbered([(pair.a.text, pair.b.text) for pair in test], 0, count or len(test))
    return Workload(name, dataset.task.name, pairs, [pair.label for pair in test])


def add_workload_arguments(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument("--data-dir", type=Path, help="the data sets; without it, the bundled sample is timed")
    arguments.add_argument("--pairs", type=int, help="cut each set to this many pairs, or add numbered copies")


def chosen_workloads(options: argparse.Namespace) -> list[Workload]:
    counts = {"stsb": None, "paws": 500} if options.data_dir else {"sample": None}
    return [workload(name, options.data_dir, options.pairs or count) for name, count in counts.items()]
