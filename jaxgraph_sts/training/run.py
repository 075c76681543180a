"""A run's folder: claiming it, describing it, and opening its model."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.models.variants import VARIANTS, Model, ModelConfig
from jaxgraph_sts.nn.weights import load_weights
from jaxgraph_sts.storage import read_description, write_json
from jaxgraph_sts.syntax.parser import BUNDLED
from jaxgraph_sts.training.settings import Settings

FORMAT_VERSION = 1
DESCRIPTION = "run.json"
METRICS = "metrics.json"
"""Written last, so it marks a finished run."""
WEIGHTS = "model.safetensors"
PARSER = "parser"
SEEN = "seen-pairs.safetensors"
_CLAIM = ".settings.json"


@dataclass(frozen=True)
class Description:
    settings: Settings
    model: ModelConfig
    pairs: dict[str, int]
    data_fingerprint: str
    encoder_fingerprint: str

    @classmethod
    def read(cls, folder: Path) -> "Description":
        stored = read_description(folder / DESCRIPTION, FORMAT_VERSION)
        try:
            settings = Settings(**stored.pop("settings"))
            return cls(settings, VARIANTS[settings.variant].stored_config(stored.pop("model")), **stored)
        except (KeyError, TypeError, AttributeError, InputError) as error:
            raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None

    def with_settings(self, settings: Settings) -> "Description":
        return replace(self, settings=settings, model=replace(self.model, **settings.model_settings))

    def write(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **asdict(self)})
        (folder / _CLAIM).unlink(missing_ok=True)


def load_model(folder: Path) -> tuple[Description, Model]:
    description = Description.read(folder)
    if not (folder / METRICS).exists():
        raise InputError(f"the run in {folder} has not finished: continue it with --resume")
    return description, VARIANTS[description.settings.variant].restore(
        description.model, load_weights(folder / WEIGHTS)
    )


def stored_settings(folder: Path) -> Settings | None:
    """The settings of the run in `folder`, even one that was stopped before it could describe itself."""
    if (folder / DESCRIPTION).exists():
        return Description.read(folder).settings
    return Settings(**read_description(folder / _CLAIM, FORMAT_VERSION)) if (folder / _CLAIM).exists() else None


def default_folder(settings: Settings, *, resume: bool) -> Path:
    """A new folder under `runs` or, to resume, the latest one there with these very settings."""
    name = f"{settings.dataset}-{settings.variant}"
    numbered = (path for path in Path("runs").glob(f"{name}-*") if path.name.removeprefix(f"{name}-").isdecimal())
    used = {int(path.name.rpartition("-")[2]): path for path in numbered if _is_used(path)}
    same = [number for number, path in used.items() if resume and stored_settings(path) == settings]
    return used[max(same)] if same else Path("runs", f"{name}-{max(used, default=0) + 1}")


def _is_used(folder: Path) -> bool:
    return folder.is_dir() and any(not path.name.startswith((".lock", ".partial-")) for path in folder.iterdir())


@contextmanager
def claimed(folder: Path, settings: Settings, *, resume: bool) -> Iterator[None]:
    """Holds the folder against other processes. One that holds a run is only ever continued."""
    if _is_used(folder) and not stored_settings(folder):
        raise InputError(f"{folder} holds other files: give --out a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            if (folder / DESCRIPTION).exists() and not resume:
                raise InputError(f"{folder} already holds a run: continue it with --resume, or give another --out")
            if not (folder / DESCRIPTION).exists():
                write_json(folder / _CLAIM, {"format_version": FORMAT_VERSION, **asdict(settings)})
            try:
                yield
            except InputError:
                (folder / _CLAIM).unlink(missing_ok=True)  # A corrected command may have the folder.
                raise
    except Timeout:
        raise InputError(f"another process is training in {folder}") from None


def parser_for(folder: Path) -> Path:
    return folder / PARSER if (folder / PARSER).exists() else BUNDLED


def keep_parser(folder: Path) -> None:
    """A run has its own parser, so that it does not change when the bundled one does."""
    if not (folder / PARSER).exists():
        partial = folder / f".partial-{PARSER}"
        shutil.copytree(BUNDLED, partial, dirs_exist_ok=True, copy_function=shutil.copyfile)
        partial.rename(folder / PARSER)
