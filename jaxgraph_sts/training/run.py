"""A run's folder: claiming it, describing it, and its results. Once the run has finished, it is a saved bundle too."""

import csv
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Real

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.evaluation.metrics import Metrics, metrics, predictions
from jaxgraph_sts.evaluation.plots import plot_run
from jaxgraph_sts.inference.bundle import PARSER
from jaxgraph_sts.io.cells import as_text
from jaxgraph_sts.io.locks import contents, folder_lock
from jaxgraph_sts.io.storage import PARTIAL, atomic_write, publish, read_description, write_json
from jaxgraph_sts.models.variants import ModelConfig, variant_named
from jaxgraph_sts.syntax.parser import BUNDLED
from jaxgraph_sts.tasks import Task
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress
from jaxgraph_sts.training.monitor import TENSORBOARD, Monitor
from jaxgraph_sts.training.pairs import TrainingData, predict
from jaxgraph_sts.training.settings import Settings

FORMAT_VERSION = 1
DESCRIPTION = "run.json"
METRICS = "metrics.json"
"""Written last, so it marks a finished run."""
CHECKPOINTS, HISTORY, PLOTS = "checkpoints", "history.json", "plots.png"
SEED_PREFIX = "seed-"
SEEN = "seen-pairs.safetensors"
_CLAIM = ".settings.json"


@dataclass(frozen=True)
class RunDescription:
    """What `run.json` holds."""

    settings: Settings
    model: ModelConfig
    pairs: dict[str, int]
    data_fingerprint: str
    encoder_fingerprint: str

    @classmethod
    def read(cls, folder: Path) -> "RunDescription":
        stored = read_description(folder / DESCRIPTION, FORMAT_VERSION)
        try:
            variant = variant_named(stored["settings"]["variant"])
            with error_location(f"{folder / DESCRIPTION} is damaged"):
                settings = Settings.from_flat(stored.pop("settings"))
                return cls(settings, variant.stored_config(stored.pop("model")), **stored)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None

    def with_settings(self, settings: Settings) -> "RunDescription":
        return replace(self, settings=settings, model=replace(self.model, **settings.model))

    def write(self, folder: Path) -> None:
        fields = asdict(self) | {"settings": self.settings.flat()}
        write_json(folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **fields})
        (folder / _CLAIM).unlink(missing_ok=True)


def stored_settings(folder: Path) -> Settings | None:
    """The settings of the run in `folder`, even one that was stopped before it could describe itself."""
    if (folder / DESCRIPTION).exists():
        return RunDescription.read(folder).settings
    return Settings.from_flat(read_description(folder / _CLAIM, FORMAT_VERSION)) if (folder / _CLAIM).exists() else None


def default_folder(settings: Settings, *, resume: bool, seeds: bool = False) -> Path:
    """A new folder under `runs` or, to resume, the latest one there with these settings."""
    name = f"{re.sub(r'[^a-zA-Z0-9_]+', '-', Path(settings.data.dataset).name.partition('.')[0])}-{settings.variant}"
    numbered = (path for path in Path("runs").glob(f"{name}-*") if path.name.removeprefix(f"{name}-").isdecimal())
    used = {int(path.name.rpartition("-")[2]): path for path in numbered if _is_used(path)}
    firsts = {number: path / f"{SEED_PREFIX}{settings.seed}" if seeds else path for number, path in used.items()}
    same = [number for number, path in firsts.items() if resume and stored_settings(path) == settings]
    return used[max(same)] if same else Path("runs", f"{name}-{max(used, default=0) + 1}")


def seed_folders(folder: Path) -> list[Path]:
    """The subfolders that `--seeds` has made there, in the order of their seeds."""
    found = {path.name.removeprefix(SEED_PREFIX): path for path in folder.glob(f"{SEED_PREFIX}*") if path.is_dir()}
    return [found[seed] for seed in sorted(filter(str.isdecimal, found), key=int)]


def _is_used(folder: Path) -> bool:
    return folder.is_dir() and bool(contents(folder))


@contextmanager
def claimed(folder: Path, settings: Settings, *, resume: bool) -> Iterator[None]:
    """Holds the folder against other processes. One that holds a run is only ever continued."""
    if _is_used(folder) and not stored_settings(folder):
        raise InputError(f"{folder} holds other files: give --out a new or empty folder")
    with folder_lock(folder, if_busy=f"another process is training in {folder}"):
        if (folder / DESCRIPTION).exists() and not resume:
            raise InputError(f"{folder} already holds a run: continue it with --resume, or give another --out")
        if not (folder / DESCRIPTION).exists():
            write_json(folder / _CLAIM, {"format_version": FORMAT_VERSION, **settings.flat()})
        try:
            yield
        except InputError:
            (folder / _CLAIM).unlink(missing_ok=True)  # A corrected command may have the folder.
            raise


@contextmanager
def recording(
    folder: Path | None, stage: str = "", profile: Path | None = None
) -> Iterator[tuple[Checkpoints | None, Monitor]]:
    """The last two arguments of one `fit`. Without a folder, they keep nothing."""
    with closing(Checkpoints(folder / CHECKPOINTS / stage)) if folder else nullcontext() as checkpoints:
        yield checkpoints, Monitor(folder and folder / TENSORBOARD / stage, profile)


def keep_parser(folder: Path) -> None:
    """Copies the bundled parser into the run, so that the run does not change when that one does."""
    if not (folder / PARSER).exists():
        partial = folder / f"{PARTIAL}{PARSER}"
        shutil.copytree(BUNDLED, partial, dirs_exist_ok=True, copy_function=shutil.copyfile)
        publish(partial, folder / PARSER)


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
