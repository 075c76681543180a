"""What the devices at hand can do, and how arrays are laid over them."""

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxgraph_sts.errors import InputError

Precision = Literal["auto", "float32", "bfloat16"]
"""The type of the factors in the layers' products. Sums, and everything else, are always in float32.

On a CPU, "auto" also gives a two-stage model's frozen transformer 8-bit factors.
"""


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def resolve_precision(precision: str) -> Precision:
    """Turns "auto" into bfloat16 where the hardware multiplies it, since emulating it is slower than float32."""
    if precision not in get_args(Precision):
        raise InputError(f"the precision must be one of {', '.join(get_args(Precision))}, not {precision!r}")
    return "bfloat16" if precision == "bfloat16" or (precision == "auto" and _has_bfloat16()) else "float32"


def _has_bfloat16() -> bool:
    if not on_cpu():
        return float(getattr(jax.local_devices()[0], "compute_capability", "inf")) >= 8
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text()


def shardings(devices: Sequence[jax.Device]) -> tuple[NamedSharding, NamedSharding]:
    """Two shardings: one that splits an array's rows over the devices, and one that replicates it on each."""
    mesh = Mesh(np.array(devices), ("rows",))
    return NamedSharding(mesh, PartitionSpec("rows")), NamedSharding(mesh, PartitionSpec())


def release_freed_memory() -> None:
    """Has glibc hand back what is free in its heaps, where each compilation leaves tens of megabytes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
