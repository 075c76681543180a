"""Trains the plan's runs, and keeps what the page needs of each in one small file."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy.stats import pearsonr

from jaxgraph_sts.datasets.catalog import SOURCES, load_dataset
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.significance import compare_errors
from jaxgraph_sts.io.storage import read_description, write_json
from jaxgraph_sts.reproduction.plan import Run
from jaxgraph_sts.training.experiment import run_experiment
from jaxgraph_sts.training.run import HISTORY, METRICS, RunDescription, read_predictions

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RESULTS = "results.json"
SHORT, LONG = 6, 13
BINS = 20
Results = dict[str, Any]


def run_plan(plan: Sequence[Run], data_dir: Path | None, work: Path, out: Path) -> Iterator[Results]:
    """Trains the plan's runs, and yields the results so far at the start and after each.

    A run whose results are in `out` is not repeated, even if its folder in `work` is gone.
    """
    out.mkdir(parents=True, exist_ok=True)
    path = out / RESULTS
    results = read_description(path, FORMAT_VERSION) if path.exists() else {"runs": {}, "significance": {}}
    for run in plan:
        if results["runs"].get(run.name, {}).get("settings", _portable(run)) != _portable(run):
            raise InputError(f"{path} has {run.name} with other settings: give another --out")
    yield results
    # The tests of significance need every pair's score, so their runs count as done only with them.
    compared = [run for run in plan if run.table in ("qqp", "sample") and not run.settings.get("seed")]
    for number, run in enumerate(plan, 1):
        if run.name in results["runs"] and (run not in compared or results["significance"]):
            continue
        logger.info("run %d of %d: %s", number, len(plan), run.name)
        results["runs"][run.name] = _summary(run, _trained(run, data_dir, work), data_dir)
        if run is compared[-1]:
            errors = {each.row: np.abs(np.subtract(*_gold_and_scores(work / each.name))) for each in compared}
            results["significance"] = compare_errors(errors)
        write_json(path, {"format_version": FORMAT_VERSION, **results})
        yield results


def _portable(run: Run) -> dict[str, Any]:
    return run.settings | ({"encoder": Path(run.settings["encoder"]).name} if "encoder" in run.settings else {})


def _trained(run: Run, data_dir: Path | None, work: Path) -> Path:
    start = {"init_from": str(_trained(run.start, data_dir, work))} if run.start else {}
    folder, began = work / run.name, time.perf_counter()
    run_experiment(run.settings | start, out=folder, data_dir=data_dir, resume=folder.exists())
    logger.info("%s took %.0f s", run.name, time.perf_counter() - began)
    jax.clear_caches()  # The compiled programs of a hundred runs would fill the memory.
    return folder


def _gold_and_scores(folder: Path) -> Float[np.ndarray, "2 pairs"]:
    """A run's gold labels on test, and its scores: the predicted similarity, or the probability of a duplicate."""
    rows = read_predictions(folder, "test")
    if "p_duplicate" in rows[0]:
        return np.array([(row["gold"] == "duplicate", row["p_duplicate"]) for row in rows], object).astype(float).T
    return np.array([(row["gold"], row["predicted"]) for row in rows], float).T


@cache
def _groups(dataset: str, data_dir: Path | None) -> dict[str, Bool[np.ndarray, " pairs"]]:
    """Masks of the short and the long test pairs, and for STS Benchmark of those from MSRvid.

    A pair's length is the mean of its two sentences', in words between spaces.
    """
    test = load_dataset(dataset, data_dir).splits["test"]
    lengths = np.array([len(f"{pair.a.text} {pair.b.text}".split()) / 2 for pair in test])
    groups = {"short": lengths < SHORT, "long": lengths > LONG}
    if dataset == "stsb":
        videos = {pair.source for pair in load_dataset("msrvid", data_dir).splits["test"]}
        groups["msrvid"] = np.array([pair.source in videos for pair in test])
    return groups


def _summary(run: Run, folder: Path, data_dir: Path | None) -> dict[str, Any]:
    figures, history = (json.loads((folder / name).read_bytes()) for name in (METRICS, HISTORY))
    summary = {
        "settings": _portable(run),
        "pairs": RunDescription.read(folder).pairs,
        "coverage": history["dev_coverage"],
        **figures,
    }
    task = SOURCES[run.settings["dataset"]].task
    if task.graded:
        gold, scores = _gold_and_scores(folder)
        groups = {name: rows for name, rows in _groups(run.settings["dataset"], data_dir).items() if rows.sum() > 2}
        summary["pairs"] |= {name: int(rows.sum()) for name, rows in groups.items()}
        summary["test"] |= {name: float(pearsonr(gold[rows], scores[rows]).statistic) for name, rows in groups.items()}
    elif task.name == "duplicate":
        gold, scores = _gold_and_scores(folder)
        summary["histograms"] = [np.histogram(scores[gold == label], BINS, (0, 1))[0].tolist() for label in (0, 1)]
    return summary
