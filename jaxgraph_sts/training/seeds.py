"""One experiment, repeated with several seeds."""

import logging
import shlex
from pathlib import Path
from typing import Any

import jax

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.significance import mean_and_spread
from jaxgraph_sts.io.locks import contents
from jaxgraph_sts.training import run
from jaxgraph_sts.training.experiment import continued, run_experiment, with_absolute_paths
from jaxgraph_sts.training.settings import Settings

logger = logging.getLogger(__name__)


def run_seeds(
    chosen: dict[str, Any], count: int, *, out: Path | None, data_dir: Path | None, resume: bool, profile: Path | None
) -> dict[str, Any]:
    """Trains `count` seeds in subfolders of `out`. Returns each metric's mean, standard deviation and values."""
    if count < 1:
        raise InputError(f"--seeds must be at least 1, not {count}")
    chosen, first_host = with_absolute_paths(chosen), not jax.process_index()
    folder = out or run.default_folder(Settings.of(chosen), resume=resume, seeds=True)
    earlier = run.seed_folders(folder) if first_host else []
    if first_host and len(contents(folder)) > len(earlier):
        raise InputError(f"{folder} holds other files than the runs of --seeds: give --out a new or empty folder")
    if earlier and not resume:
        raise InputError(f"{folder} already holds runs: continue them with --resume, or give another --out")
    if earlier and (stored := run.stored_settings(earlier[0])):  # The seeds that have not begun must be like it.
        chosen = continued(stored, chosen | {"seed": stored.seed}, earlier[0]).flat() | chosen
    first, found = Settings.of(chosen).seed, list[dict[str, Any]]()
    for seed in range(first, first + count):
        logger.info("seed %d, number %d of %d", seed, len(found) + 1, count)
        place = folder / f"{run.SEED_PREFIX}{seed}"
        options = {"data_dir": data_dir, "profile": None if found else profile}
        try:
            found.append(run_experiment(chosen | {"seed": seed}, out=place, resume=place in earlier, **options))
        except KeyboardInterrupt:
            logger.warning("or, for all the seeds: --seeds %d --resume --out %s", count, shlex.quote(str(folder)))
            raise
    return {
        split: {name: mean_and_spread([each[split][name] for each in found]) for name in metrics}
        for split, metrics in found[0].items()
    }
