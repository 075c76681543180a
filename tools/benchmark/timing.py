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


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with own_process() as process:
        return process.submit(function, *arguments).result()


def machine() -> dict[str, str | int]:
    import jax

    from jaxgraph_sts.nn.hardware import resolved

    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    return {
        "processor": (re.findall(r"model name\s*: (.*)", details) or [platform.processor()])[0],
        "cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1,
        "device": jax.devices()[0].device_kind,
        "precision": resolved("auto"),
        "jax": jax.__version__,
    }
