"""Our figures over the seeds, and the papers' own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxgraph_sts.reproduction.plan import Run
from jaxgraph_sts.reproduction.runs import Results

_ROWS = ("mean", "lstm", "bilstm", "ws", "cp", "npvp")
_COLUMNS = {
    ("sick", "pearson"): ("76.24", "84.32", "85.68", "86.31", "86.92", "87.73"),
    ("sick", "spearman"): ("70.31", "78.27", "79.45", "79.51", "80.43", "82.34"),
    ("sick", "mse"): ("0.4321", "0.2866", "0.2756", "0.2712", "0.2582", "0.2343"),
    ("sick", "long"): ("62.75", "75.74", "77.38", "77.72", "79.53", "80.07"),
    ("sick", "short"): ("82.37", "87.82", "87.96", "88.36", "89.33", "89.46"),
    ("stsb", "pearson"): ("62.31", "72.36", "73.82", "79.31", "80.23", "81.35"),
    ("stsb", "long"): ("48.26", "60.74", "62.13", "61.94", "64.87", "65.61"),
    ("stsb", "short"): ("72.37", "85.47", "86.18", "86.81", "88.13", "88.62"),
    ("snli", "accuracy"): ("", "", "", "86.3", "89.6", "90.5"),
}
QUOTED = {key: dict(zip(_ROWS, column, strict=True)) for key, column in _COLUMNS.items()}
"""Tables 2 to 5 of the HGAT-CP paper, by set and figure, then by variant. The second paper gives no such figures."""


class Estimate(NamedTuple):
    """A metric's mean over the seeds, and its spread."""

    mean: float
    spread: float
    """The standard deviation over the seeds. For one seed's accuracy, two standard errors over the test pairs."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.mean - other.mean, float(np.hypot(self.spread, other.spread)))


class ResultsTable:
    """The finished runs on one set, by row."""

    def __init__(self, name: str, plan: Sequence[Run], results: Results) -> None:
        self.name = name
        self.rows: dict[str, list[dict[str, Any]]] = {}
        for run in plan:
            if run.table == name and run.name in results["runs"]:
                self.rows.setdefault(run.row, []).append(results["runs"][run.name])

    def estimate(self, row: str, metric: str) -> Estimate | None:
        """A row's test metric over its seeds, times 100 but for the mean squared error. None if it was not measured."""
        runs = self.rows.get(row, [])
        values = [run["test"].get(metric) for run in runs]
        if not values or None in values:
            return None
        scale, mean = 1 if metric == "mse" else 100, float(np.mean(values))
        if len(values) > 1:
            return Estimate(scale * mean, scale * float(np.std(values, ddof=1)))
        spread = 2 * np.sqrt(mean * (1 - mean) / runs[0]["pairs"]["test"]) if metric == "accuracy" else np.nan
        return Estimate(scale * mean, scale * float(spread))
