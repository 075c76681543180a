"""Clocks, memory, and processes to measure in."""

import os
import platform
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

BASELINE = ", baseline"


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm_seconds(work: Callable[[], object], rounds: int = 5) -> float:
    """The median, after a first call that does not count."""
    work()
    return statistics.median(seconds_of(work) for _ in range(rounds))


def peak_megabytes() -> float:
    if sys.platform == "linux":  # There, getrusage counts the parent's peak too.
        return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def checkouts(baseline: Path | None) -> dict[str, Path | None]:
    """By the ending of their figures' names."""
    return {"": None} | ({BASELINE: baseline} if baseline else {})


def _import_from(checkout: Path | None) -> None:
    sys.path[:0] = [str(checkout.resolve())] if checkout else []


def worker_process(checkout: Path | None = None) -> ProcessPoolExecutor:
    """One that imports the product from `checkout`, if that is given."""
    return ProcessPoolExecutor(1, get_context("spawn"), _import_from, (checkout,))


def apart(function: Callable[..., Any], *arguments: Any, checkout: Path | None = None) -> Any:
    with worker_process(checkout) as process:
        return process.submit(function, *arguments).result()


def machine() -> dict[str, str | int]:
    import jax

    from jaxgraph_sts.runtime.hardware import resolve_precision

    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    return {
        "processor": (re.findall(r"model name\s*: (.*)", details) or [platform.processor()])[0],
        "cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1,
        "device": jax.devices()[0].device_kind,
        "precision": resolve_precision("auto"),
        "jax": jax.__version__,
    }
