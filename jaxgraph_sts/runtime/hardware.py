"""What the devices at hand can do. On a machine that has only a CPU, asking needs no JAX.

In a forked child NumPy works, but JAX would wait for good on threads that were not copied.
"""

import ctypes
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from jaxgraph_sts.errors import InputError

Precision = Literal["auto", "float32", "bfloat16"]
"""The type of the factors in a compiled program's products. Sums, and all that NumPy runs, are always in float32.

On a CPU, "auto" also gives a two-stage model's frozen transformer 8-bit factors.
"""
_parent_started_jax = False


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


def jax_can_run() -> bool:
    """False in a process that was forked from one in which JAX had started."""
    return not _parent_started_jax


def refuse_if_forked() -> None:
    """Raises `RuntimeError` where JAX cannot run."""
    if _parent_started_jax:
        raise RuntimeError(
            "training and the papers' models need JAX, which cannot run in a process that was forked after it had "
            'started. Start the workers with multiprocessing.get_context("spawn"), or load the model after the fork'
        )


def _in_child() -> None:
    global _parent_started_jax
    # ONNX Runtime's static destructors would join a thread of the parent's. Python has finished by then.
    if "onnxruntime" in sys.modules and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)
    if backends := getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
        _parent_started_jax = True
        # At exit, JAX's destructors would wait for the parent's threads. With a reference that stays, none runs.
        modules = [vars(module).copy() for name, module in sys.modules.items() if name.startswith("jax._src.")]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([*backends.values(), modules]))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
