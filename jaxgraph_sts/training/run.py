"""A run's folder: claiming it and describing it. Once the run has finished, it is a saved bundle too."""

import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.inference.bundle import PARSER
from jaxgraph_sts.io.locks import contents, folder_lock
from jaxgraph_sts.io.storage import PARTIAL, publish, read_description, write_json
from jaxgraph_sts.models.variants import ModelConfig, variant_named
from jaxgraph_sts.syntax.parser import BUNDLED
from jaxgraph_sts.training.checkpoints import Checkpoints
from jaxgraph_sts.training.monitor import TENSORBOARD, Monitor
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
