"""Finished runs side by side: their metrics over seeds, and whether they differ."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.significance import holm, mean_and_spread, welch_p, wilcoxon_p
from jaxgraph_sts.training.run import METRICS, RunDescription, read_predictions, seed_folders

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Group:
    """Runs that differ in nothing but their seed."""

    name: str
    metrics: dict[str, dict[str, Any]]
    pairs: list[tuple[str, str, str]] | None
    """The split's texts and labels, if all the runs have the same."""
    errors: Float[np.ndarray, " pairs"]
    """Each pair's mean error over the runs."""


def compare_runs(folders: Sequence[Path], split: str = "test") -> dict[str, Any]:
    """Each group's metrics, and the differences in the first metric. A folder holds a run, or those of `--seeds`.

    "p_over_seeds" is Welch's test of that metric. "p_over_pairs" is Wilcoxon's of the pairs' errors, where both groups
    have the same pairs. Each has Holm's correction, and is None where it cannot be had.
    """
    groups = [_group(name, runs, split) for name, runs in _grouped(folders).items()]
    if other := next((group for group in groups if [*group.metrics] != [*groups[0].metrics]), None):
        raise InputError(f"{groups[0].name} and {other.name} have different kinds of task, so no metric in common")
    metric, differences = next(iter(groups[0].metrics)), list[dict[str, Any]]()
    for first, second in combinations(groups, 2):
        a, b = first.metrics[metric], second.metrics[metric]
        paired = first.pairs is not None and first.pairs == second.pairs
        if not paired:
            logger.warning("warning: %s and %s do not have the same %s pairs", first.name, second.name, split)
        differences.append(
            {
                "first": first.name,
                "second": second.name,
                "difference": None if None in (a["mean"], b["mean"]) else b["mean"] - a["mean"],
                "p_over_seeds": welch_p(a["values"], b["values"]),
                "p_over_pairs": wilcoxon_p(first.errors - second.errors) if paired else None,
            }
        )
    for test in ("p_over_seeds", "p_over_pairs"):
        tested = [row for row in differences if row[test] is not None]
        for row, corrected in zip(tested, holm([row[test] for row in tested]), strict=True):
            row[test] = corrected
    return {"split": split, "metric": metric, "runs": {x.name: x.metrics for x in groups}, "differences": differences}


def _grouped(folders: Sequence[Path]) -> dict[str, list[Path]]:
    """The runs, under the first folder that has their settings. A run that repeats a seed starts a new group."""
    groups: dict[str, dict[int, Path]] = {}
    settings_of: dict[str, Any] = {}
    for folder in dict.fromkeys(folders):
        for run in seed_folders(folder) or [folder]:
            if not (run / METRICS).exists():
                raise InputError(f"{run} holds no finished run of experiments/train.py")
            description = RunDescription.read(run)
            settings = description.settings.flat() | {"encoder files": description.encoder_fingerprint}
            if settings["split"] != "random" and not settings["limit"]:  # Else the seed draws the pairs.
                settings["pairs"] = description.data_fingerprint
            seed = int(settings.pop("seed"))
            alike = (name for name in groups if settings_of[name] == settings and seed not in groups[name])
            name = next(alike, str(run if str(folder) in groups else folder))
            groups.setdefault(name, {})[seed], settings_of[name] = run, settings
    return {name: [*runs.values()] for name, runs in groups.items()}


def _group(name: str, runs: Sequence[Path], split: str) -> _Group:
    try:
        figures = [json.loads((run / METRICS).read_bytes())[split] for run in runs]
        tables = [read_predictions(run, split) for run in runs]
        pairs = [[(row["sentence_a"], row["sentence_b"], row["gold"]) for row in rows] for rows in tables]
        same = pairs.count(pairs[0]) == len(pairs)
        errors = np.mean([[*map(_error, rows)] for rows in (tables if same else tables[:1])], axis=0)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the results in {name} are damaged: {error!r}") from None
    metrics = {metric: mean_and_spread([each[metric] for each in figures]) for metric in figures[0]}
    return _Group(name, metrics, pairs[0] if same else None, errors)


def _error(row: dict[str, str]) -> float:
    """The distance from the gold score, or the probability that the other classes got."""
    right = row.get(f"p_{row['gold']}")
    return abs(float(row["gold"]) - float(row["predicted"])) if right is None else 1 - float(right)
