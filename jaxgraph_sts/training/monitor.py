"""What shows of a run while it goes on: TensorBoard's files, and a profiler's trace."""

import logging
import time
from pathlib import Path
from typing import Any

import jax

logger = logging.getLogger(__name__)

TENSORBOARD = "tensorboard"
_SECONDS_BETWEEN = 1.0
_TRACED_CALLS = 8


class Monitor:
    """Writes TensorBoard's events to `folder`, and a trace to `profile`. Without either, it does nothing."""

    def __init__(self, folder: Path | None = None, profile: Path | None = None) -> None:
        self._folder, self._profile, self._unit = folder, profile, ""
        self._writer: Any = None
        self._losses, self._examples, self._since = list[float](), 0, time.monotonic()
        self._tracing = False

    def start(self, step: int, unit: str) -> None:
        """Begins after `step`. TensorBoard hides what an earlier process wrote past that."""
        if self._folder:
            from tensorboardX import SummaryWriter

            self._writer = SummaryWriter(str(self._folder.absolute()), purge_step=step + 1, flush_secs=5)
        self._unit, self._since = unit, time.monotonic()

    def before_steps(self, left: int, count: int) -> None:
        """Starts the trace for an epoch's last calls of `count` steps, which have seldom anything left to compile."""
        if self._profile and not self._tracing and left <= _TRACED_CALLS * count:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0
            jax.profiler.start_trace(self._profile, profiler_options=options)
            self._tracing = True

    def after_steps(self, step: int, losses: list[float], examples: int) -> None:
        """Takes the losses of the steps up to `step`. Their mean and the rate are written once a second."""
        self._losses, self._examples = self._losses + losses, self._examples + examples
        if time.monotonic() - self._since >= _SECONDS_BETWEEN:
            self._write_steps(step)

    def end_steps(self, step: int) -> None:
        """Follows an epoch's last step."""
        self._write_steps(step)
        self._end_trace()

    def after_epoch(self, step: int, epoch: dict[str, Any]) -> None:
        """Takes an entry of the run's history."""
        self._write(step, {"train/epoch_loss": epoch["loss"]} | {f"dev/{x}": y for x, y in epoch["dev"].items()})
        self._since = time.monotonic()

    def close(self) -> None:
        self._end_trace()
        if self._writer:
            self._writer.close()

    def _write_steps(self, step: int) -> None:
        if self._losses:
            rate = self._examples / max(time.monotonic() - self._since, 1e-6)
            loss = sum(self._losses) / len(self._losses)
            self._write(step, {"train/loss": loss, f"train/{self._unit}_a_second": rate})
        self._losses, self._examples, self._since = [], 0, time.monotonic()

    def _write(self, step: int, figures: dict[str, float | None]) -> None:
        for name, value in figures.items():
            if self._writer and value is not None:
                self._writer.add_scalar(name, value, step)

    def _end_trace(self) -> None:
        if self._tracing:
            jax.profiler.stop_trace()
            logger.info("the trace is in %s", self._profile)
            self._profile, self._tracing = None, False
