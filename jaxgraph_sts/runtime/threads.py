"""The threads that run batches side by side, since one batch is too small to keep several cores busy."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock, local
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from jaxgraph_sts.parallel import pipelined

Item = TypeVar("Item")
Result = TypeVar("Result")
IN_FLIGHT = 8
_thread = local()


def thread_pool() -> ThreadPoolExecutor:
    """The pool for the calling thread's batches. By default all threads share one."""
    return getattr(_thread, "pool", None) or _shared_pool()


def use_separate_pool() -> None:
    """Gives the calling thread a `thread_pool` of its own, so that its batches never queue behind another's."""
    _thread.pool = _new_pool()


def map_in_numpy(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` for NumPy's batches, of which each gets one thread."""
    with single_threaded_blas():
        if len(items) < 2:
            yield from map(function, items)
        else:
            yield from pipelined(lambda item: thread_pool().submit(function, item), items, IN_FLIGHT)


class _SingleThreadedBlas:
    """A context without BLAS's threads, which wait for each other: on a busy machine, a small call took 80 ms, not 2.

    The setting is the whole process's, so the first caller makes it and the last one restores it.
    """

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock, self._callers, self._before = Lock(), 0, list[int]()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._before = [library.num_threads for library in self._libraries]
                self._set([1] * len(self._before))
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            library.set_num_threads(count)
            if hasattr(library, "clear_controlling_thread"):  # Else no other thread could change it again.
                library.clear_controlling_thread()


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, IN_FLIGHT), "jaxgraph-sts")


_shared_pool, single_threaded_blas = cache(_new_pool), cache(_SingleThreadedBlas)
if hasattr(os, "register_at_fork"):  # A child has none of the threads.
    for _made in (_shared_pool, single_threaded_blas):
        os.register_at_fork(after_in_child=_made.cache_clear)
