"""What a forked child may do. NumPy works there, but JAX would wait for good on threads that were not copied."""

import ctypes
import os
import sys

_parent_started_jax = False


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
