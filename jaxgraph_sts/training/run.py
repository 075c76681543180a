"""A run's folder: claiming it, describing it, and opening its model."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from flax import nnx

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.models.hgat import Hgat, HgatConfig
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.nn.weights import load_weights, with_weights
from jaxgraph_sts.storage import read_description, write_json
from jaxgraph_sts.syntax.parser import BUNDLED
from jaxgraph_sts.training.settings import Settings

FORMAT_VERSION = 1
DESCRIPTION = "run.json"
METRICS = "metrics.json"
"""Written last, so it marks a finished run."""
WEIGHTS = "model.safetensors"
PARSER = "parser"


@dataclass(frozen=True)
class Description:
    settings: Settings
    task: Task
    model: HgatConfig
    pairs: dict[str, int]
    data_fingerprint: str
    encoder_fingerprint: str

    @classmethod
    def read(cls, folder: Path) -> "Description":
        stored = read_description(folder / DESCRIPTION, FORMAT_VERSION)
        try:
            parts: dict[str, Any] = {
                "settings": Settings(**stored["settings"]),
                "task": Task(stored["task"]["name"], tuple(stored["task"]["values"])),
                "model": HgatConfig(**stored["model"]),
            }
            return cls(**stored | parts)
        except (KeyError, TypeError, InputError) as error:
            raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None

    def write(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **asdict(self)})


def load_model(folder: Path) -> tuple[Description, Hgat]:
    description = Description.read(folder)
    if not (folder / METRICS).exists():
        raise InputError(f"the run in {folder} has not finished: continue it with --resume")
    build = VARIANTS[description.settings.variant]
    return description, with_weights(lambda: build(description.model, rngs=nnx.Rngs(0)), load_weights(folder / WEIGHTS))


def default_folder(settings: Settings, *, resume: bool) -> Path:
    """The first free name under `runs`, or the last one taken if the run is to be continued."""
    name = f"{settings.dataset}-{settings.variant}"
    free = next(number for number in count(1) if not _is_used(Path("runs", f"{name}-{number}")))
    return Path("runs", f"{name}-{max(1, free - resume)}")


def _is_used(folder: Path) -> bool:
    """A lock or a part-written file, which is all that an early kill leaves, does not count."""
    return folder.is_dir() and any(not path.name.startswith((".lock", ".partial-")) for path in folder.iterdir())


@contextmanager
def claimed(folder: Path, *, resume: bool) -> Iterator[None]:
    """Holds the folder against other processes. One with anything in it is only ever continued."""
    if _is_used(folder) and not (folder / DESCRIPTION).exists():
        raise InputError(f"{folder} holds other files: give --out a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            if (folder / DESCRIPTION).exists() and not resume:
                raise InputError(f"{folder} already holds a run: continue it with --resume, or give another --out")
            yield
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
