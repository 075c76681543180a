"""Orbax checkpoints of a run in progress."""

import shutil
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.storage import PARTIAL, make_folder, publish

SECONDS_BETWEEN = 60


class TrainState(NamedTuple):
    """The weights, the optimiser's state, and the moving average of the weights."""

    params: nnx.State
    moments: optax.OptState
    average: nnx.State


@dataclass
class Progress:
    """How far a run has come. The order of the pairs and the dropout masks follow from the seed and `step`."""

    step: int = 0
    epoch_loss: float = 0.0
    best_epoch: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)


def has_checkpoint(folder: Path) -> bool:
    """Whether a save has finished there. Until then, its name is more than the step's number."""
    return any(path.name.isdecimal() for path in folder.glob("*"))


def epochs_begun(folder: Path) -> int:
    """The epochs of which the latest checkpoint there holds any step."""
    if not has_checkpoint(folder):
        return 0
    with _manager(folder) as manager:
        progress = Progress(**_restored(manager)["progress"])
    return len(progress.history) + bool(progress.epoch_loss)


class Checkpoints:
    """A run's latest checkpoint. The one before it is deleted only once it is whole and on the disk."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self._folder, self._manager = folder, _manager(folder)
        self._saved_at = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN

    def save(self, arrays: Any, progress: Progress) -> None:
        items = {"arrays": ocp.args.StandardSave(_packed(arrays)), "progress": ocp.args.JsonSave(asdict(progress))}
        # Orbax would rename the new checkpoint and delete the old one with no fsync between, so it saves to one side.
        drafts, name = self._folder / f"{PARTIAL}checkpoint", str(progress.step)
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir(exist_ok=True)
        with _manager(drafts) as manager:
            manager.save(progress.step, args=ocp.args.Composite(**items), force=True)
        publish(drafts / name, self._folder / name)
        for old in [drafts, *(path for path in self._folder.iterdir() if path.name.isdecimal() and path.name != name)]:
            shutil.rmtree(old, ignore_errors=True)
        self._saved_at = time.monotonic()

    def restore(self, arrays: Any) -> tuple[Any, Progress]:
        """The latest checkpoint in the shape of `arrays`, or `arrays` itself when there is none."""
        self._manager.reload()
        if self._manager.latest_step() is None:
            return arrays, Progress()
        restored = _restored(self._manager, arrays=ocp.args.StandardRestore(_packed(arrays)))
        paths = jax.tree.leaves_with_path(arrays)
        leaves = [restored["arrays"][_name(path)] for path, _ in paths]
        return jax.tree.unflatten(jax.tree.structure(arrays), leaves), Progress(**restored["progress"])

    def close(self) -> None:
        self._manager.close()


def _restored(manager: ocp.CheckpointManager, **items: Any) -> Any:
    """The latest checkpoint's "progress", and its other `items`."""
    wanted = ocp.args.Composite(**items, progress=ocp.args.JsonRestore())
    try:
        return manager.restore(manager.latest_step(), args=wanted)
    except Exception as error:  # Orbax passes on whatever its storage layers raise.
        raise InputError(f"the checkpoint in {manager.directory} is damaged ({type(error).__name__})") from None


def _manager(folder: Path) -> ocp.CheckpointManager:
    options = ocp.CheckpointManagerOptions(
        enable_async_checkpointing=False,
        cleanup_tmp_directories=True,
        create=False,
        # Every host has all the weights, so the first saves them alone.
        multiprocessing_options=ocp.options.MultiprocessingOptions(active_processes={0}),
    )
    return ocp.CheckpointManager(folder.resolve(), options=options)


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _packed(arrays: Any) -> dict[str, np.ndarray]:
    """The arrays by name and on the host, so that a checkpoint says nothing of the devices that it came from."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(arrays)}
