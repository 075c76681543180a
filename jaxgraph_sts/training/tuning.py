"""Bayesian optimisation of a variant's settings. It never reads a test pair's features."""

import logging
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.locks import contents, folder_lock
from jaxgraph_sts.io.storage import read_description, write_json
from jaxgraph_sts.models.variant import Range
from jaxgraph_sts.models.variants import variant_named
from jaxgraph_sts.training.experiment import dev_evaluator, without_test
from jaxgraph_sts.training.loop import DivergedError
from jaxgraph_sts.training.pairs import TrainingData, fit_pairs
from jaxgraph_sts.training.run import RunDescription
from jaxgraph_sts.training.settings import Settings
from jaxgraph_sts.training.start import fitted_weights, inherited_weights, starting_model

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
BEST = "best.json"
_DESCRIPTION = "tuning.json"
_RANDOM_TRIALS = 5
Space = dict[str, BaseDistribution]
_ANY_VARIANT = {"learning_rate": Range(1e-4, 1e-2, log=True), "dropout": Range(0, 0.5)}


def search_space(chosen: dict[str, Any]) -> Space:
    """The settings to search: all but the chosen ones, and the sizes of a model that starts from another run."""
    settings = Settings.of(chosen)
    ranges = {**_ANY_VARIANT, **({} if settings.init_from else variant_named(settings.variant).search)}
    return {
        name: IntDistribution(int(low), int(high), step=step) if step else FloatDistribution(low, high, log=log)
        for name, (low, high, step, log) in ranges.items()
        if name not in chosen
    }


def tune(chosen: dict[str, Any], *, out: Path, trials: int, data_dir: Path | None = None) -> dict[str, Any]:
    """Runs trials until `out` holds that many, and returns the best one's settings. The first has the defaults."""
    space = search_space(chosen)
    if trials < 1 or not space:
        raise InputError("--trials must be at least 1" if space else "every setting that could be tuned is fixed")
    if not (out / _DESCRIPTION).exists() and contents(out):
        raise InputError(f"{out} holds other files: give --out a new or empty folder")
    with folder_lock(out, if_busy=f"another process is tuning in {out}"):
        return _search(chosen, space, out, trials, data_dir)


def _search(chosen: dict[str, Any], space: Space, out: Path, trials: int, data_dir: Path | None) -> dict[str, Any]:
    settings = Settings.of(chosen)
    description, data = without_test(settings, data_dir)
    identity = {"settings": chosen, "data": description.data_fingerprint, "encoder": description.encoder_fingerprint}
    done: list[dict[str, Any]] = []
    if (out / _DESCRIPTION).exists():
        stored = read_description(out / _DESCRIPTION, FORMAT_VERSION)
        done = stored.pop("trials", [])
        if stored != identity:
            raise InputError(f"the search in {out} was started with other settings or data: give another --out")
    while len(done) < trials:
        tried = _next(space, done, settings.seed) if done else {name: settings.flat()[name] for name in space}
        done.append({"settings": tried, "dev": _dev_metric(chosen, description, data, tried)})
        write_json(out / _DESCRIPTION, {"format_version": FORMAT_VERSION, **identity, "trials": done})
        logger.info("trial %d of %d: %s", len(done), trials, done[-1])
    if not (finished := [trial for trial in done if trial["dev"] is not None]):
        raise InputError("no trial gave a figure on dev")
    best = chosen | max(finished, key=lambda trial: trial["dev"])["settings"]
    write_json(out / BEST, best)
    return best


def _next(space: Space, done: list[dict[str, Any]], seed: int) -> dict[str, Any]:
    """The next trial's settings. They follow from the finished trials and the seed, so a stop changes nothing."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=(1000 * seed + len(done)) % 2**32)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in done:
        state = TrialState.PRUNED if trial["dev"] is None else TrialState.COMPLETE
        study.add_trial(
            optuna.trial.create_trial(params=trial["settings"], distributions=space, value=trial["dev"], state=state)
        )
    return study.ask(space).params


def _dev_metric(
    chosen: dict[str, Any], base: RunDescription, data: TrainingData, tried: dict[str, Any]
) -> float | None:
    description = base.with_settings(Settings.of(chosen | tried))
    weights = inherited_weights(description) if description.settings.init_from else fitted_weights(description, data)
    model = starting_model(description.model, description.settings, weights)
    (task,) = description.model.tasks
    try:
        _, progress = fit_pairs(model, data, dev_evaluator(data, task), description.settings)
    except DivergedError:
        return None
    return next(iter(progress.history[progress.best_epoch - 1]["dev"].values()))  # The one that chose the epoch.
