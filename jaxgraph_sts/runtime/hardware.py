"""What the devices at hand can do. On a machine that has only a CPU, asking needs no JAX."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.runtime.forks import jax_can_run

Precision = Literal["auto", "float32", "bfloat16"]
"""The type of the factors in a compiled program's products. Sums, and all that NumPy runs, are always in float32.

On a CPU, "auto" also gives a two-stage model's frozen transformer 8-bit factors.
"""


@cache
def may_have_accelerator() -> bool:
    """Whether JAX has a plugin for a GPU or a TPU, and may use it."""
    return os.environ.get("JAX_PLATFORMS") != "cpu" and any(map(find_spec, ("jax_plugins", "libtpu")))


def on_cpu() -> bool:
    if not (may_have_accelerator() and jax_can_run()):
        return True
    import jax

    return jax.default_backend() == "cpu"


def device_count() -> int:
    """How many devices this host has."""
    import jax

    return jax.local_device_count()


def checked_precision(precision: Precision) -> Precision:
    if precision not in get_args(Precision):
        raise InputError(f"the precision must be one of {', '.join(get_args(Precision))}, not {precision!r}")
    return precision


def resolve_precision(precision: Precision) -> Precision:
    """Turns "auto" into bfloat16 where the hardware multiplies it, since emulating it is slower than float32."""
    return ("bfloat16" if _has_bfloat16() else "float32") if checked_precision(precision) == "auto" else precision


def _has_bfloat16() -> bool:
    if on_cpu():
        return (flags := Path("/proc/cpuinfo")).exists() and "avx512_bf16" in flags.read_text()
    import jax

    return float(getattr(jax.local_devices()[0], "compute_capability", "inf")) >= 8
