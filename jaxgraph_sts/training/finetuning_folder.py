"""The folder of a fine-tuning: its checkpoints while it runs, and then the model with its history."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.bundle import check_empty
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.io.locks import folder_lock
from jaxgraph_sts.io.storage import PARTIAL, publish
from jaxgraph_sts.tasks import Task
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress
from jaxgraph_sts.training.monitor import TENSORBOARD, Monitor
from jaxgraph_sts.training.report import write_history
from jaxgraph_sts.training.run import CHECKPOINTS

logger = logging.getLogger(__name__)

_UNFINISHED = f"{PARTIAL}training-"


@dataclass(frozen=True)
class FinetuningFolder:
    """Where a fine-tuning keeps its files. Without `work` it keeps none."""

    work: Path | None = None
    """A hidden folder inside the model's, so that this counts as empty until the model is whole."""

    @contextmanager
    def stage(self, name: str = "") -> Iterator[tuple[Checkpoints | None, Monitor | None]]:
        """The last two arguments of one `fit`."""
        if self.work is None:
            yield None, None
            return
        with closing(Checkpoints(self.work / CHECKPOINTS / name)) as checkpoints:
            yield checkpoints, Monitor(self.work / TENSORBOARD / name)

    def finish(
        self, tuned: Matcher, progress: Progress, task: Task, scores: Float[np.ndarray, "pairs ..."], gold: np.ndarray
    ) -> None:
        """Saves the model with its history, and plots the scores of the held-out pairs against their labels."""
        if self.work is None:
            return
        if task.graded:
            write_history(self.work, progress, scores, gold, Task(task.name, (0, 1)))
        else:
            threshold = tuned.bundle.calibration.threshold_of(task.name)
            classes = scores.argmax(1) if scores.ndim == 2 else (scores >= threshold).astype(int)
            write_history(self.work, progress, classes, gold, task)
        tuned.save_pretrained(self.work.parent)
        for path in [*self.work.iterdir()]:
            publish(path, self.work.parent / path.name)
        self.work.rmdir()


@contextmanager
def finetuning_folder(out: Path | None, matcher: Matcher, *inputs: Any) -> Iterator[FinetuningFolder]:
    """Holds `out`. A stopped fine-tuning there goes on if it had the same matcher and inputs."""
    if out is None:
        yield FinetuningFolder()
        return
    check_empty(out)
    work = out / f"{_UNFINISHED}{hashlib.sha256(repr((matcher.bundle.fingerprint, inputs)).encode()).hexdigest()[:16]}"
    with folder_lock(out, if_busy=f"another process is training in {out}"):
        for other in {*out.glob(f"{_UNFINISHED}*")} - {work}:
            if any(other.glob(f"{CHECKPOINTS}/**/[0-9]*")):
                raise InputError(f"a stopped fine-tuning had other data or settings: repeat those, or remove {other}")
            shutil.rmtree(other)
        try:
            yield FinetuningFolder(work)
        except KeyboardInterrupt:
            logger.warning("to continue, run the same command again")
            raise
        except InputError:
            shutil.rmtree(work, ignore_errors=True)
            raise
