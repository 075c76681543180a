"""Settings of the whole process, which a command may make and a library call may not."""

import argparse
import atexit
import ctypes
import gc
import os
import platform

from jaxgraph_sts.errors import InputError

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def collect_garbage_rarely() -> None:
    """Spares the second that the collector would spend on the objects that JAX makes on import."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def take_gpu_memory_as_needed() -> None:
    """Keeps JAX from taking three quarters of the card at once."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def keep_freed_memory() -> None:
    """Has glibc keep freed buffers. Getting them anew from the kernel takes as long as a training step's sums."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        for setting, value in ((_TRIM_THRESHOLD, 2**30), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


def add_host_arguments(arguments: argparse.ArgumentParser) -> None:
    group = arguments.add_argument_group("several hosts", "Give each the same command. Process 0 writes the results.")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
    group.add_argument("--processes", type=int, metavar="N", help="how many there are")
    group.add_argument("--process-id", type=int, metavar="I", help="this one's number, from 0")


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    if (coordinator, processes, process_id) == (None, None, None):
        return
    if coordinator is None or processes is None or process_id is None:
        raise InputError("give --coordinator, --processes and --process-id together")
    if not 0 <= process_id < processes:
        raise InputError(f"--process-id must be from 0 to {processes - 1}, not {process_id}")
    if not coordinator.rpartition(":")[2].isdecimal():
        raise InputError(f"--coordinator must be HOST:PORT, not {coordinator!r}")
    import jax

    jax.distributed.initialize(coordinator, processes, process_id, coordinator_bind_address=coordinator)
