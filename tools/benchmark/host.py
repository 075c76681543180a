"""The host's time for a pair, with the device stubbed: the most that an accelerator could be fed."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from tools.benchmark.throughput import forget
from tools.benchmark.timing import apart, checkouts, seconds_of, worker_process
from tools.benchmark.training import epoch_rate
from tools.benchmark.workloads import Pairs

_BATCH_SIZES = (32, 512)
_held: dict[str, Any] = {}


@contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Has the product choose a GPU's shapes, on any device."""
    has_plugin = patch("jaxgraph_sts.runtime.hardware.may_have_accelerator", lambda: True, create=True)
    with patch("jax.default_backend", lambda: "gpu"), has_plugin:  # A baseline may have no such function.
        yield


def _stub(pairs: Pairs, workers: int) -> None:
    """Leaves this process with a matcher whose programs never run. Their floats are 1, so every pair is checked."""
    import jax

    from jaxgraph_sts import Matcher
    from jaxgraph_sts.runtime.compiled import Compiled

    os.environ["JAXGRAPH_STS_WORKERS"], results = str(workers), {}

    def replayed(compiled: Any, function: Callable[..., Any], batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            if (key := (function, *(x.shape for x in jax.tree.leaves(batch)))) not in results:
                shapes = jax.eval_shape(partial(compiled, function), batch)
                results[key] = jax.tree.map(lambda x: np.full(x.shape, x.dtype.kind == "f", x.dtype), shapes)
            yield results[key]

    _held["patches"] = patches = ExitStack()
    patches.enter_context(patch.object(Compiled, "map", replayed))
    patches.enter_context(as_on_a_gpu())
    _held["matcher"] = matcher = Matcher.from_pretrained()
    if hasattr(stages := getattr(matcher.engine, "stages", None), "network"):  # A baseline may have no NumPy.
        stages.network.always_jit = stages.parser.always_jit = True
    matcher.predict(pairs, task="duplicate")


def _scoring_seconds(pairs: Pairs) -> tuple[float, float]:
    """With no word known, and then with all."""
    forget(_held["matcher"])
    score = partial(_held["matcher"].predict, pairs, task="duplicate")
    return seconds_of(score), seconds_of(score)


def _accelerator_workers() -> int:
    from jaxgraph_sts.text.workers import worker_count

    return worker_count(networks_on_cpu=False)


def scoring_host_time(pairs: Pairs, rounds: int, baseline: Path | None) -> dict[str, float]:
    """Microseconds for a scored pair: in one process, and with the workers that a GPU would get. All take turns."""
    runs = {name: (0, folder) for name, folder in checkouts(baseline).items()}
    count = apart(_accelerator_workers)
    runs |= {f", {workers} workers": (workers, None) for workers in (count // 3, count) if workers > 1}
    with ExitStack() as stack:
        processes = [stack.enter_context(worker_process(folder)) for _, folder in runs.values()]
        for process, (workers, _) in zip(processes, runs.values(), strict=True):
            process.submit(_stub, pairs, workers).result()
        turns = [[process.submit(_scoring_seconds, pairs).result() for process in processes] for _ in range(rounds)]
    medians = (1e6 * np.median(turns, axis=0) / len(pairs)).tolist()
    return {
        f"µs a scored pair, {words}{name}": value
        for name, both in zip(runs, medians, strict=True)
        for words, value in zip(("new words", "known words"), both, strict=True)
    }


def _training_microseconds(batch_size: int, steps: int, data_dir: Path | None) -> float:
    """The real loop and its real calls, around a program that hands its state back untouched."""
    import jax.numpy as jnp
    import optax

    def idle_optimizer(*_: Any) -> optax.GradientTransformation:
        return optax.GradientTransformation(optax.adam(1).init, lambda gradients, moments, _: (gradients, moments))

    with (
        as_on_a_gpu(),
        patch("jaxgraph_sts.training.pairs.batch_loss", lambda *_: jnp.zeros(())),
        patch("jaxgraph_sts.training.pairs.optimizer", idle_optimizer),
        patch("optax.apply_updates", lambda params, _: params),
        patch("optax.incremental_update", lambda _, average, share: average),
    ):
        return 1e6 / epoch_rate({"variant": "npvp", "batch_size": batch_size}, steps, data_dir)


def training_host_time(pairs: int, data_dir: Path | None, baseline: Path | None) -> dict[str, float]:
    """Microseconds for a training pair of `npvp`, with a GPU's defaults."""
    return {
        f"µs a training pair, batches of {size}{name}": apart(
            _training_microseconds, size, max(2, pairs // size), data_dir, checkout=folder
        )
        for size in _BATCH_SIZES
        for name, folder in checkouts(baseline).items()
    }
