"""The refusal to run in a forked child, in which JAX would wait for good on threads that were not copied."""

import os

from jax._src.xla_bridge import backends_are_initialized

_parent_has_threads = _is_broken = False


def refuse_if_forked() -> None:
    """Raises `RuntimeError` in a process that was forked from one in which JAX had started."""
    if _is_broken:
        raise RuntimeError(
            "JAX cannot run in a process that was forked after it had started. Start the workers with "
            'multiprocessing.get_context("spawn"), to which a Matcher or an Index can be passed, or load the model '
            "only after the fork (in gunicorn, without --preload)"
        )


def _before() -> None:
    global _parent_has_threads
    _parent_has_threads = _is_broken or backends_are_initialized()


def _in_child() -> None:
    global _is_broken
    _is_broken = _parent_has_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
